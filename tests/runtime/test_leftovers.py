import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import TYPE, mark, only, rules, ub


@asc.jit
def steps(*calls):
    for call in calls:
        call()


def count():
    asc.set_mask_count()  # @mode


def narrow():
    asc.set_vector_mask(8, dtype=asc.int32)  # @mask


@pytest.mark.parametrize(
    ("calls", "line"),
    [([narrow], "mask"), ([count, narrow], "mode"), ([count, narrow, asc.set_mask_norm], "mask")],
)
def test_a_setting_left_in_force(calls, line):
    run = npusim.simulate(steps, *calls)
    assert mark(only(run, "register-not-reset").location) == line
    assert run.ok


@pytest.mark.parametrize(
    "calls",
    [
        [count, narrow, asc.set_mask_norm, asc.reset_mask],
        [narrow, lambda: asc.set_vector_mask(2**64 - 1, 2**64 - 1)],
        [count, narrow, lambda: asc.duplicate(ub(), 1, count=8)],
        [asc.set_mask_norm, lambda: asc.duplicate(ub(), 1, 8, 1, 1, 8)],
    ],
)
def test_a_setting_that_is_undone_or_a_calls_own_is_silent(calls):
    assert rules(npusim.simulate(steps, *calls)) == []


def test_a_cube_core_has_no_mask():
    assert rules(npusim.simulate(steps, count, kernel_type=TYPE.AIC_ONLY)) == []
