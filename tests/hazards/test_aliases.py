import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import copy_block, flush, gm, only, ramp, rules


@asc.jit
def copy_own_block(x, y):
    at = 8 * asc.get_block_idx()
    copy_block(gm(y)[at], gm(x)[at])


@pytest.mark.parametrize(("x_at", "y_at"), [(0, 0), (0, 16), (16, 0)], ids=["in place", "above", "below"])
def test_views_that_coincide_or_keep_apart_are_silent(x_at, y_at):
    data = ramp()
    run = npusim.simulate(copy_own_block, data[x_at : x_at + 16], data[y_at : y_at + 16], blocks=2)
    assert rules(run) == []


@pytest.mark.parametrize(
    ("x_at", "y_at", "place"),
    [
        (0, 8, "bytes 32-63 of x (which shares memory with y)"),
        (2, 0, "bytes 32-39 of y (which shares memory with x)"),
    ],
)
def test_shifted_views_race(x_at, y_at, place):
    data = ramp()
    run = npusim.simulate(copy_own_block, data[x_at : x_at + 16], data[y_at : y_at + 16], blocks=2)
    assert place in only(run, "core-race").message


def test_a_flush_through_a_view_publishes_its_write():
    @asc.jit
    def kernel(whole, part, y, flushed):
        if asc.get_block_idx() == 0:
            gm(part).set_value(0, 7)
            if flushed:
                flush(gm(part))
        asc.sync_all()
        if asc.get_block_idx() == 1:
            copy_block(gm(y), gm(whole)[32])

    data = ramp()
    assert rules(npusim.simulate(kernel, data, data[32:], ramp(), True, blocks=2)) == []
    assert rules(npusim.simulate(kernel, data, data[32:], ramp(), False, blocks=2)) == ["missing-flush"]
