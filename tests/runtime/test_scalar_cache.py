import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import TYPE, copy_block, flush, gm, mark, only, ramp, rules, zeros


@asc.jit(kernel_type=TYPE.MIX_AIV_1_0)
def read_twice(x, y, between):
    reader = asc.get_block_idx() == 1
    if reader:
        gm(y).get_value(0)  # @first
    asc.sync_all()
    if not reader:
        copy_block(gm(y), gm(x))
    asc.sync_all()
    if reader:
        between(gm(y))
        gm(y).get_value(0)  # @second


@pytest.mark.parametrize("between", [lambda y: None, lambda y: flush(y[16])])
def test_a_changed_value_is_read_again_through_the_cache(between):
    finding = only(npusim.simulate(read_twice, ramp(), zeros(), between, blocks=2), "stale-cache-line")
    assert (mark(finding.location), mark(finding.related)) == ("second", "first")


@pytest.mark.parametrize(
    "between",
    [
        lambda y: flush(y[15]),
        lambda y: asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, y[16]),
        lambda y: y.set_value(0, 9),
        lambda y: [y.get_value(16 * line) for line in range(1, 257)],
    ],
)
def test_a_line_that_is_invalidated_overwritten_or_evicted_is_silent(between):
    assert rules(npusim.simulate(read_twice, ramp(), zeros(16 * 257), between, blocks=2)) == []


def test_an_unchanged_value_is_silent():
    assert rules(npusim.simulate(read_twice, zeros(), zeros(), lambda y: None, blocks=2)) == []
