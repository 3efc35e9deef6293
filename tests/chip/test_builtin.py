import dataclasses
import pickle
import tomllib

import pytest

from npusim.chip import Buffer, CoreKind, Pipe, chip_names, load_chip
from npusim.chip.files import CONFIGS
from npusim.errors import InputError

# From the vendor's platform files: architecture, cube and vector cores, MHz, L2 MiB, GM GiB, ddr_rate.
PARTS = {
    "910B1 910_9391 910_9392": (2201, 24, 48, 1850, 192, 64, 32),
    "910B2 910_9381 910_9382": (2201, 24, 48, 1800, 192, 64, 32),
    "910B3 910_9372": (2201, 20, 40, 1800, 192, 64, 32),
    "910B4": (2201, 20, 40, 1650, 96, 32, 32),
    "910B4-1": (2201, 20, 40, 1650, 168, 32, 32),  # both clocks are those of profiles
    "910_9363": (2201, 20, 40, 1500, 168, 32, 32),
    "910_9362": (2201, 20, 40, 1500, 168, 64, 32),
    "950PR_9579": (3510, 28, 56, 1650, 128, 128, 31),
    "950PR_9589": (3510, 32, 64, 1650, 128, 128, 31),
    "950PR_9599": (3510, 36, 72, 1800, 128, 128, 31),
    "950DT_9571": (3510, 28, 56, 1650, 128, 144, 80),
    "950DT_9581": (3510, 32, 64, 1650, 128, 144, 80),
    "950DT_9591": (3510, 36, 72, 1800, 128, 144, 80),
    "310P1": (2002, 10, 10, 1060, 16, 22.35, 17),
    "310P3": (2002, 8, 8, 1060, 16, 22.35, 17),
    "310B1": (3002, 1, 1, 1224, 4, 32, 17),
    "310B4": (3002, 1, 1, 500, 4, None, 8),
    "910A": (1001, 32, 32, 1000, 32, None, 32),
    "910B": (1001, 30, 30, 900, 32, None, 32),
    "MC62CM12AA": (5102, 16, 16, 1400, 32, 128, 31),
}
# KiB of L1, L0C, UB, UB left to a kernel, BT and FB. The last two are unknown on 3102.
BUFFERS = {
    1001: (1024, 256, 256, 248, 0, 0),
    2002: (1024, 256, 256, 248, 0, 0),
    2201: (512, 128, 192, 184, 1, 2),
    3002: (1024, 128, 248, 184, 1, 2),
    3102: (1024, 128, 256, 184),
    3510: (512, 256, 256, 248, 4, 4),
    5102: (1024, 256, 248, 248, 4, 4),
}


def assumed(chip):
    return {key for key, figure in chip.figures.items() if figure.origin == "assumed"}


@pytest.mark.parametrize(
    ("name", "row"), [(name, row) for names, row in PARTS.items() for name in names.split()]
)
def test_a_part_has_the_vendors_figures(name, row):
    *counts, l2_mib, gm_gib, ddr_rate = row
    chip = load_chip(name)
    assert chip.name == name
    assert [chip.arch, chip.cube_cores, chip.vector_cores, chip.clock_mhz] == counts
    assert (chip.l2_bytes, chip.ddr_rate) == (l2_mib * 2**20, ddr_rate)
    assert chip.split == (chip.arch in (2201, 3510))
    assert assumed(chip) == (set() if gm_gib else {"gm_gib"})
    if gm_gib:
        assert chip.gm_bytes == chip.capacity(Buffer.GM) == round(gm_gib * 2**30)


@pytest.mark.parametrize("name", chip_names())
def test_buffers_follow_the_architecture(name):
    chip = load_chip(name)
    sizes = [chip.capacity(buffer) for buffer in (Buffer.L1, Buffer.L0C, Buffer.UB)]
    sizes += [chip.usable(Buffer.UB), chip.capacity(Buffer.BT), chip.capacity(Buffer.FB)]
    expected = [kib * 1024 for kib in BUFFERS[chip.arch]]
    assert sizes[: len(expected)] == expected
    assert chip.capacity(Buffer.L0A) == chip.capacity(Buffer.L0B) == 65536
    assert all(chip.usable(buffer) == chip.capacity(buffer) for buffer in Buffer if buffer is not Buffer.UB)
    assert chip.flag_ids == (4 if chip.arch == 1001 else 8)


def test_what_no_source_gives_is_marked_assumed():
    unknown = {"cube_cores", "clock_mhz", "gm_gib", "l2_mib", "ddr_rate"}
    assert assumed(load_chip("910B2C")) == {"gm_gib"}
    assert assumed(load_chip("610Lite")) == unknown | {"bt_kib", "fb_kib"}


@pytest.mark.parametrize(
    ("name", "kind", "pipes"),
    [
        ("910B1", CoreKind.VECTOR, "S V MTE2 MTE3"),
        ("910B1", CoreKind.CUBE, "S M MTE1 MTE2 MTE3 FIX"),
        ("910B1", CoreKind.FUSED, ""),
        ("950", CoreKind.CUBE, "S M MTE1 MTE2 FIX"),
        ("910A", CoreKind.FUSED, "S V M MTE1 MTE2 MTE3"),
        ("310P", CoreKind.FUSED, "S V M MTE1 MTE2 MTE3"),
        ("310P", CoreKind.CUBE, ""),
        ("310B", CoreKind.FUSED, "S V M MTE1 MTE2 MTE3 FIX"),
    ],
)
def test_pipes(name, kind, pipes):
    assert load_chip(name).pipes(kind) == tuple(Pipe[pipe] for pipe in pipes.split())


@pytest.mark.parametrize(
    ("spelling", "part"),
    [
        ("ascend910b1", "910B1"),
        (" Ascend 910B3 ", "910B3"),
        ("Ascend910B4_1", "910B4-1"),
        ("Ascend910B2C", "910B2C"),
        ("Ascend910_9382", "910_9382"),
        ("Ascend950PR_9599", "950PR_9599"),
        ("Ascend910_9579", "950PR_9579"),
        ("Ascend910_9581", "950DT_9581"),
        ("950", "950PR_9589"),
        ("310p", "310P3"),
        ("Ascend310B", "310B1"),
        ("Ascend910B", "910B"),
        ("610LITE", "610Lite"),
    ],
)
def test_spellings(spelling, part):
    assert load_chip(spelling) is load_chip(part)
    assert load_chip(spelling).name == part


def test_an_unknown_name_gets_the_nearest_and_the_list():
    with pytest.raises(InputError, match=r"unknown chip 'Ascend610Light'. Did you mean '610Lite'\? .*910B1"):
        load_chip("Ascend610Light")


@pytest.mark.parametrize("chip", [None, 910, b"910B1", ""])
def test_what_names_no_chip_is_refused(chip):
    with pytest.raises(InputError, match="910B1"):
        load_chip(chip)


def test_a_chip_is_an_immutable_value():
    chip = load_chip("910B1")
    copy = pickle.loads(pickle.dumps(chip))
    assert load_chip(copy) is copy
    assert {chip: "found"}[copy] == "found"
    assert chip != load_chip("910_9391")
    with pytest.raises(dataclasses.FrozenInstanceError):
        chip.cube_cores = 1
    with pytest.raises(TypeError):
        chip.timing["hbm_rate"] = 1


@pytest.mark.parametrize("name", chip_names())
def test_a_variant_lists_only_its_differences(name):
    document = tomllib.loads((CONFIGS / f"{name}.toml").read_text())
    assert (document["format"], document["part"]) == (2, name)
    if "extends" in document:
        chip, base = load_chip(name), load_chip(document["extends"])
        assert all(chip.figures[key] != base.figures[key] for key in chip.figures if key in document)


def test_timing_files_name_only_parts_of_their_architecture():
    for path in (CONFIGS / "timing").glob("[0-9]*.toml"):
        parts = {name for name in chip_names() if load_chip(name).arch == int(path.stem)}
        assert tomllib.loads(path.read_text(encoding="utf-8")).get("parts", {}).keys() <= parts
