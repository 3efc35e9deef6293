import pytest

from npusim.chip import Constant
from npusim.chip.timing_files import read_timing
from npusim.errors import InputError

RATE = Constant(256, "B/cycle", "documented", "Manual.")
LATENCY = Constant(20, "cycles", "fitted")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "2201.toml").write_text("""
        [timing]
        rate = { value = 256, unit = "B/cycle", origin = "documented", note = "Manual." }
        latency = { value = 20, unit = "cycles", origin = "fitted" }
        [parts.910B4]
        rate = { value = 128, unit = "B/cycle", origin = "assumed" }
        [parts.910B4-1]
        rate = { value = 64, unit = "B/cycle", origin = "fitted" }
        [parts.910B3]
        rat = { value = 1, unit = "B/cycle", origin = "fitted" }
    """)
    (tmp_path / "3510.toml").write_text("""
        extends = "2201"
        [timing]
        latency = { value = 0, unit = "cycles", origin = "documented" }
    """)
    return tmp_path


def test_constants_are_read_with_their_standing(folder):
    assert read_timing(folder, 2201, ["910B1"]) == {"rate": RATE, "latency": LATENCY}


def test_a_missing_file_means_no_constants(folder):
    assert read_timing(folder, 1001) == {}


def test_the_most_specific_part_wins(folder):
    assert read_timing(folder, 2201, ["910B4"])["rate"] == Constant(128, "B/cycle", "assumed")
    assert read_timing(folder, 2201, ["910B4", "910B4-1"])["rate"] == Constant(64, "B/cycle", "fitted")


def test_what_another_architecture_lends_is_assumed(folder):
    assert read_timing(folder, 3510) == {
        "rate": Constant(256, "B/cycle", "assumed", "As on 2201. Manual."),
        "latency": Constant(0, "cycles", "documented"),
    }


def test_a_part_cannot_add_constants(folder):
    with pytest.raises(InputError, match=r"2201.toml: unknown timing constant 'rat'. Did you mean 'rate'"):
        read_timing(folder, 2201, ["910B3"])
