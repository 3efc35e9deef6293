import re

import pytest

from npusim.chip import Buffer, Constant, load_chip
from npusim.errors import InputError

PLATFORM = """\
# platform
[version]
SoC_version=Ascend910B4
Short_SoC_version=Ascend910B
AIC_version=AIC-C-220
NpuArch=2201

[SoCInfo]
ai_core_cnt=20
cube_core_cnt=20
vector_core_cnt=40
memory_size=34359738368
l2_size=100663296

[AICoreSpec]
cube_freq=1500
l0_a_size=65536
l0_b_size=65536
l0_c_size=131072
l1_size=524288
ub_size=196608
bt_size=1024
fb0_size=2048

[AICoreMemoryRates]
ddr_read_rate=32
l2_read_rate=110
l1_to_l0_a_rate=512
l1_to_l0_b_rate=256

[AICoreintrinsicDtypeMap]
0=Intrinsic_mmad|f16f16f32,100%
0=Intrinsic_vadd|float16
"""
AS_950 = {
    "SoC_version": "Ascend950PR_9589",
    "AIC_version": "AIC-C-310",
    "NpuArch": 3510,
    "cube_core_cnt": 32,
    "vector_core_cnt": 64,
    "memory_size": 128 * 2**30,
    "l2_size": 128 * 2**20,
    "cube_freq": 1650,
    "l0_c_size": 262144,
    "ub_size": 248 * 1024,
    "bt_size": 4096,
    "fb0_size": 4096,
    "ddr_read_rate": 31,
    "l2_read_rate": 100,
    "l1_to_l0_a_rate": 256,
}


@pytest.fixture
def load(tmp_path):
    def write_and_load(text=PLATFORM, **changes):
        for key, value in changes.items():
            text, found = re.subn(rf"(?m)^{key}=.*", f"{key}={value}", text)
            assert found
        path = tmp_path / "platform.INI"
        path.write_bytes(text.encode())
        return load_chip(path)

    return write_and_load


def test_the_file_of_a_built_in_part_gives_that_part(load):
    assert load() == load_chip("910B4")
    assert load(**AS_950) == load_chip("950PR_9589")


def test_the_on_chip_rates_of_2201_are_ignored(load):
    timing = load().timing
    assert (timing["l1_to_l0a_rate"].value, timing["l1_to_l0b_rate"].value) == (256, 128)
    assert load(l2_read_rate=55).timing == timing


def test_the_rates_of_other_architectures_are_taken(load):
    base = load_chip("950").timing
    timing = load(**AS_950 | {"l1_to_l0_b_rate": 64, "l2_read_rate": 50, "ddr_read_rate": 62}).timing
    assert timing["l1_to_l0b_rate"].value == 64
    assert timing["l2_rate"].value == base["l2_rate"].value / 2
    assert timing["hbm_rate"].value == base["hbm_rate"].value * 2


def test_a_size_that_leaves_out_the_reserve_means_the_whole_buffer(load):
    assert load(l1_size=524288 - 256, ub_size=196608 - 256) == load_chip("910B4")
    assert load(**AS_950).capacity(Buffer.UB) == 262144


def test_edited_figures_are_taken_and_can_be_saved(load, tmp_path):
    chip = load(cube_core_cnt=10, vector_core_cnt=20, ub_size=65536, memory_size=24_000_000_001)
    assert (chip.cube_cores, chip.capacity(Buffer.UB), chip.gm_bytes) == (10, 65536, 24_000_000_001)
    assert chip.figures["ub_kib"].origin == "user"
    (tmp_path / "saved.toml").write_text(chip.to_toml())
    assert load_chip(tmp_path / "saved.toml") == chip


def test_an_unknown_part_borrows_from_the_closest_and_says_so(load):
    chip = load(SoC_version="Ascend910B9", memory_size="")
    assert (chip.name, chip.part, chip.timing) == ("910B9", "910B4", load_chip("910B4").timing)
    assert chip.figures["gm_gib"] == Constant(32, "GiB", "assumed", "As the 910B4.")


def test_the_file_confirms_what_was_assumed(load):
    assert load(SoC_version="Ascend910B2C", memory_size=64 * 2**30).figures["gm_gib"].origin == "user"


@pytest.mark.parametrize(
    ("changes", "arch"),
    [
        ({"SoC_version": "Ascend910B9"}, 2201),
        ({"SoC_version": "Ascend950X", "AIC_version": "AIC-C-310"}, 3510),
        ({"SoC_version": "Ascend910B", "AIC_version": "other"}, 1001),
    ],
)
def test_the_architecture_without_npuarch(load, changes, arch):
    assert load(NpuArch="", **changes).arch == arch


def test_vector_only_cores_of_a_fused_chip_do_not_count(load):
    chip = load(SoC_version="Ascend310P3", NpuArch=2002, ai_core_cnt=8, cube_core_cnt="", vector_core_cnt=7)
    assert (chip.split, chip.cube_cores, chip.vector_cores) == (False, 8, 8)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLATFORM.replace("\n", "\r\n"),
        PLATFORM.upper(),
        PLATFORM.lower(),
        PLATFORM.replace("=", " = ").replace("\nl", "  # note\n\tl"),
        PLATFORM.replace("=1500", '="1500.0"'),
    ],
)
def test_another_way_to_save_it_gives_the_same_chip(load, text):
    assert load(text.replace("1500", "1400")) == load(cube_freq=1400)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"text": "a=1"}, "line 1 comes before any [section]: 'a=1'"),
        ({"text": "[version]\n\nNpuArch 2201"}, "line 3 is not key=value: 'NpuArch 2201'"),
        ({"text": "[version]\nNpuArch=2201"}, "give no sizes or counts"),
        ({"text": ""}, "[version] has no NpuArch"),
        ({"NpuArch": 3003}, "unknown architecture '3003'"),
        ({"ub_size": "192K"}, "[AICoreSpec] ub_size: expected a plain number, not '192K'"),
        ({"ub_size": 192}, "[AICoreSpec] ub_size is 0.1875 KiB, outside the range"),
        ({"ub_size": 0}, "[AICoreSpec] ub_size is 0 KiB, outside the range"),
        ({"cube_core_cnt": 0, "ai_core_cnt": 0}, "[SoCInfo] cube_core_cnt is 0 cores"),
        ({"cube_freq": -1}, "[AICoreSpec] cube_freq: the value must be finite and not negative"),
        ({"vector_core_cnt": 48}, "20 cube and 48 vector cores do not fit architecture 2201"),
    ],
)
def test_a_mistake_is_named_with_its_file(load, changes, message):
    with pytest.raises(InputError, match=r"platform\.INI: .*" + re.escape(message)):
        load(**changes)
