from npusim.chip import chip_names, load_chip


def rows(output):
    """Each line's words after the first, by that first word."""
    return {words[0]: words[1:] for words in map(str.split, output.splitlines()) if words}


def test_the_list_has_every_part_and_marks_what_is_assumed(cli):
    status, out, _ = cli("chips")
    table = rows(out)
    assert status == 0
    assert table.keys() >= set(chip_names())
    assert " ".join(table["910B4"]) == "2201 20 cube + 40 vector 1650 192 512 96 32"
    assert " ".join(table["610Lite"]) == "3102 1 fused* 1224* 256 1024 4* 32*"


def test_one_chip_shows_each_figure_with_its_unit_and_origin(cli):
    status, out, _ = cli("chips", "ascend610lite")
    table = rows(out)
    assert status == 0
    assert table["ub_kib"] == ["256", "KiB", "documented"]
    assert table["clock_mhz"][:3] == ["1224", "MHz", "assumed"]
    assert "MTE3 FIX (assumed)" in out
    for key, constant in load_chip("610Lite").timing.items():
        assert " ".join(table[key]).endswith(f"{constant.unit} {constant.origin} {constant.note}".strip())


def test_a_users_file_is_shown_with_its_text_as_written(cli, tmp_path):
    path = tmp_path / "chip.toml"
    path.write_text('extends = "910B1"\nname = "[/b] :smile:"\nl2_mib = { value = 48, note = "[red]half" }')
    status, out, _ = cli("chips", path)
    assert status == 0
    assert out.startswith("[/b] :smile:: architecture 2201")
    assert "based on the built-in 910B1" in out
    assert rows(out)["l2_mib"] == ["48", "MiB", "user", "[red]half"]


def test_an_unknown_chip_is_bad_input(cli):
    status, out, err = cli("chips", "310P33")
    assert (status, out) == (2, "")
    assert "Did you mean '310P3'?" in err
