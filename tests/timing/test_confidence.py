import pytest

import npusim.asc as asc
from benchmarks.workloads.streams import add
from npusim.chip import load_chip
from npusim.chip.constants import Constant
from npusim.timing.confidence import expected_errors
from tests.timing.kernels import KIB, loads, local, mmad, rows, run


@pytest.fixture(scope="module")
def usual():
    return add(128, 8192, blocks=1)


def test_a_kernel_like_the_measured_ones_has_no_notes(usual):
    assert usual.notes == add(128, 8192, blocks=1, chip="950").notes == []
    assert usual._timing.relative_error == expected_errors()["short"]
    assert add(1024, 8192, blocks=1)._timing.relative_error == expected_errors()["long"]


@pytest.mark.parametrize(
    ("chip", "note"),
    [
        ("310B1", "no measurements of 310B1 or its architecture"),
        ("950DT_9581", "no measurements of the HBM bandwidth of 950DT_9581"),
        ("310P3", "Only 2 of the"),
        (load_chip("310B1").with_timing(hbm_rate=Constant(150, "B/ns", "fitted")), "Only 1 of the"),
    ],
)
def test_a_chip_without_measurements_says_so(usual, chip, note):
    result = add(128, 8192, blocks=1, chip=chip)
    [found] = result._timing.notes
    assert found in result.notes and note in found
    assert result._timing.relative_error >= 2 * usual._timing.relative_error


def reductions(gm):
    for _ in range(100):
        asc.whole_reduce_sum(local(address=64 * KIB), local(), 128, 100, 1, 1, 8)


def scalar_writes(gm):
    for index in range(2000):
        local().set_value(index, 1.0)


@pytest.mark.parametrize(
    ("body", "launch", "note"),
    [
        (loads(1), {}, "The launch is"),
        (loads(8), {"blocks": 96}, "more blocks than cores"),
        (rows(32, 4096, tiles=128), {}, "GM bursts shorter than 128 B"),
        (reductions, {}, "vector reduce-repeat instructions"),
        (scalar_writes, {}, "scalar reads and writes"),
        (scalar_writes, {}, "arithmetic, which is not counted"),
        (
            lambda gm: [mmad(128, 128, 128, asc.int8) for _ in range(100)],
            {"cube": True},
            "8-bit matrix products",
        ),
    ],
)
def test_a_kernel_far_from_the_measured_ones_says_why(usual, body, launch, note):
    result = run(body, chip="910B1", **launch)
    assert any(note in found for found in result.notes), result.notes
    assert result._timing.relative_error > usual._timing.relative_error


def test_a_little_unmeasured_work_raises_no_doubt():
    assert run(lambda gm: (loads(64)(gm), rows(32, 4096)(gm)), chip="910B1").notes == []
