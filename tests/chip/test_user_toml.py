import re
from pathlib import Path

import pytest

from npusim.chip import Buffer, Constant, chip_names, load_chip
from npusim.chip.files import CONFIGS, MAX_CHARACTERS
from npusim.errors import InputError

EXTENDS = 'extends = "910B1"\n'
SAMPLE = f"format = 1\n{EXTENDS}ub_kib = 128\ncube_cores = 4\n\n[timing]\nhbm_rate = 123\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        path = tmp_path / "mine.toml"
        path.write_bytes(text.encode(encoding))
        return load_chip(str(path))

    return write_and_load


def test_a_file_extends_a_built_in(load):
    chip, base = load(SAMPLE), load_chip("910B1")
    assert (chip.name, chip.arch, chip.cube_cores, chip.vector_cores) == ("mine", 2201, 4, 8)
    assert (chip.capacity(Buffer.UB), chip.usable(Buffer.UB)) == (131072, 122880)
    assert chip.figures["ub_kib"].origin == "user"
    assert chip.figures["l1_kib"] == base.figures["l1_kib"]
    assert dict(chip.timing) == {**base.timing, "hbm_rate": Constant(123, "B/ns", "user")}


@pytest.mark.parametrize("name", ["my\u00a0card", "lab\u3000card", "card \U0001f469\u200d\U0001f527"])
def test_a_name_may_hold_any_space_or_joiner(load, name):
    assert load(f'{EXTENDS}name = "{name}"').name == name


@pytest.mark.parametrize("name", chip_names())
def test_a_copy_of_a_built_in_file_is_that_chip(load, name):
    chip, base = load((CONFIGS / f"{name}.toml").read_text()), load_chip(name)
    assert (chip.arch, chip.figures, chip.timing) == (base.arch, base.figures, base.timing)


@pytest.mark.parametrize(
    ("name", "old", "new", "key"),
    [
        ("910B1", "= 1850", "= 925", "clock_mhz"),
        ("910B1", "= 24", "= 12", "cube_cores"),
        ("910B4", "= 96", "= 48", "l2_mib"),
        ("610Lite", "= 1224", "= 612", "clock_mhz"),
    ],
)
def test_a_copy_with_one_number_halved(load, name, old, new, key):
    chip, base = load((CONFIGS / f"{name}.toml").read_text().replace(old, new)), load_chip(name)
    halved = Constant(base.figures[key].value / 2, base.figures[key].unit, "user")
    assert (dict(chip.figures), chip.timing) == ({**base.figures, key: halved}, base.timing)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.upper(),
        SAMPLE.replace("\n", " \t\n  ").replace("910B1", " ascend910b1 "),
        SAMPLE.replace("format = 1\n", "").rstrip(),
        SAMPLE.replace("cube_cores = 4", "vector_cores = 8"),
        SAMPLE.replace("cube_cores = 4", "cube_cores = 4.0\nvector_cores = 8"),
        SAMPLE.replace("123", '{ Value = 123, Unit = "b/NS" }'),
    ],
)
def test_another_way_to_write_it_gives_the_same_chip(load, text):
    assert load(text) == load(SAMPLE)


def test_gm_bandwidth_follows_ddr_rate_unless_given(load):
    rate = load(f"{EXTENDS}ddr_rate = 16").timing["hbm_rate"]
    assert (rate.value, rate.origin) == (load_chip("910B1").timing["hbm_rate"].value / 2, "assumed")
    assert load(f"{EXTENDS}ddr_rate = 16\ntiming.hbm_rate = 5").timing["hbm_rate"].value == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no built-in chip"),
        ('extend = "910B1"', "unknown key 'extend'. Did you mean 'extends'?"),
        ('extends = "310P33"', "extends: unknown chip '310P33'. Did you mean '310P3'?"),
        ("extends = 910B1", "line 1, column 14): 'extends = 910B1'"),
        ("arch = 2200", "unknown architecture 2200; known are 1001,"),
        ("arch = 2201\nl2_mib = 1", 'fb_kib not given; add extends = "910B1"'),
        (EXTENDS + "arch = 3510", "extends means 2201 but arch means 3510"),
        (EXTENDS + "format = 3\nnovelty = 1", "format is 3, but this npusim reads formats 1 to 2"),
        (EXTENDS + "clock = 1", "unknown key 'clock'. Did you mean 'clock_mhz'?"),
        (EXTENDS + "l2_mib = 1\nL2_MiB = 2", "'l2_mib' is given twice"),
        (EXTENDS + 'l2_mib = "96 MB"', "l2_mib: expected a number, with no quotes or unit, not '96 MB'"),
        (EXTENDS + "l2_mib = nan", "l2_mib: the value must be finite"),
        (EXTENDS + 'l2_mib = { note = "x" }', "l2_mib: the value is missing"),
        (EXTENDS + 'l2_mib = { value = 1, origin = "guess" }', "l2_mib: origin must be one of documented,"),
        (EXTENDS + "clock_mhz = 1.85", "clock_mhz is 1.85 MHz, outside the range 10 to 100,000 MHz"),
        (EXTENDS + "ub_kib = 196608", "ub_kib is 196,608 KiB, outside the range"),
        (EXTENDS + "ub_kib = 100.01", "not a multiple of 32 B"),
        (EXTENDS + "ub_kib = 8", "ub_reserved_kib (8) leaves nothing of ub_kib (8)"),
        (EXTENDS + "cube_cores = 2.5", "cube_cores must be a whole number"),
        (EXTENDS + "cube_cores = 20\nvector_cores = 48", "in the ratio 1:2"),
        (EXTENDS + "vector_cores = 7", "in the ratio 1:2"),
        (EXTENDS + 'name = "a\\nb"', "one line of text"),
        (EXTENDS + "hbm_rate = 1", "hbm_rate is a timing constant; put it below a [timing] line"),
        (EXTENDS + "[timing]\nclock_mhz = 900", "clock_mhz belongs above the [timing] line"),
        (EXTENDS + "[timing]\nhbm_rates = 1", "Did you mean 'hbm_rate'?"),
        (EXTENDS + "timing = 3", "timing must be a table"),
    ],
)
def test_a_mistake_is_named_with_its_file(load, text, message):
    with pytest.raises(InputError, match=r"mine\.toml: .*" + re.escape(message)):
        load(text)


@pytest.mark.parametrize(("inside", "outside"), [(1, 0), (1024, 1025)])
def test_limits_of_the_core_count(load, inside, outside):
    assert load(f"{EXTENDS}cube_cores = {inside}").cube_cores == inside
    with pytest.raises(InputError, match="outside the range 1 to 1,024 cores"):
        load(f"{EXTENDS}cube_cores = {outside}")


def test_limit_of_the_file_size(load):
    assert load(EXTENDS.ljust(MAX_CHARACTERS, "#")).arch == 2201
    with pytest.raises(InputError, match="at most 1,000,000 characters"):
        load(EXTENDS.ljust(MAX_CHARACTERS + 1, "#"))


def test_what_cannot_be_read(load, tmp_path):
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(SAMPLE, "utf-16")
    for path in ("absent.toml", tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match=re.escape(f"{path}: cannot read")):
            load_chip(path)


def test_a_name_wins_over_a_file_unless_written_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("910B1").write_text(SAMPLE)
    assert [load_chip(chip).cube_cores for chip in ("910B1", "./910B1", Path("910B1"))] == [24, 4, 4]


def test_the_example_in_the_manual(load):
    manual = (Path(__file__).parents[2] / "docs" / "chips.md").read_text(encoding="utf-8")
    chip = load(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert (chip.vector_cores, chip.timing["hbm_rate"].value) == (32, 1200)
    assert [name for name in chip_names() if f"`{name}`" not in manual] == []


# Every timing constant that format 1 had.
FORMAT_1_CONSTANTS = """launch launch_per_block block_start hbm_rate l2_rate hbm_write_cost l2_write_cost
misaligned_burst cube_same_address vector_same_address hit_latency miss_latency store_latency copy_interval
hit_burst bypass_cost fill_overlap store_burst cube_hit_rate nd2nz_rate cube_miss_rate cube_store_rate
vector_hit_rate vector_miss_rate vector_store_rate l1_to_l0a_rate l1_to_l0b_rate l1_to_l0b_transpose_rate
img2col_least_rate table_rate l0c_read_rate l0c_to_ub_rate l1_ub_rate ub_rate local_interval local_latency
cube_interval cube_latency cube_float32 vector_startup vector_transcendental vector_divide vector_multiply_add
vector_reduce vector_gather vector_shuffle bank_groups bank_read_write queue_depth issue vector_issue
scalar_access barrier flag_latency cross_core_latency"""


@pytest.mark.parametrize("part", ["910B1", "950PR_9589", "310P3"])
def test_a_file_of_format_1_keeps_every_constant_that_it_set(tmp_path, part):
    values = {key: number + 0.5 for number, key in enumerate(FORMAT_1_CONSTANTS.split(), 1)}
    path, entries = tmp_path / "old.toml", "".join(f"{key} = {value}\n" for key, value in values.items())
    path.write_text(f'format = 1\nextends = "{part}"\n[timing]\n{entries}')
    chip = load_chip(path)
    assert {key: chip.timing[key].value for key in values} == values
    path.write_text(chip.to_toml())
    assert "format = 2" in path.read_text() and load_chip(path) == chip


@pytest.mark.parametrize(
    ("version", "entries", "cube_start"),
    [
        (1, "launch = 3000", 0),
        (1, "Block_Start = 3000", 0),
        (1, "launch = 3000\ncube_start = 7", 7),
        (1, "hbm_rate = 900", None),
        (2, "launch = 3000", None),
    ],
)
def test_a_launch_cost_of_format_1_already_includes_the_start_of_a_cube_core(
    tmp_path, version, entries, cube_start
):
    path = tmp_path / "mine.toml"
    path.write_text(f"format = {version}\n{EXTENDS}[timing]\n{entries}\n")
    built_in = load_chip("910B1").timing["cube_start"].value
    assert load_chip(path).timing["cube_start"].value == (built_in if cube_start is None else cube_start)
