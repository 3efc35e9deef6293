import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import (
    EVENT,
    TYPE,
    copy_block,
    flush,
    gm,
    mark,
    only,
    ramp,
    rules,
    sync,
    ub,
    zeros,
)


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
        lambda y: [y.get_value(16 * line) for line in range(1, 257)],
    ],
)
def test_a_line_that_is_invalidated_or_evicted_is_silent(between):
    assert rules(npusim.simulate(read_twice, ramp(), zeros(16 * 257), between, blocks=2)) == []


def test_an_unchanged_value_is_silent():
    assert rules(npusim.simulate(read_twice, zeros(), zeros(), lambda y: None, blocks=2)) == []


@pytest.mark.parametrize("reader", [0, 1])
@pytest.mark.parametrize("flushes", [False, True])
def test_reading_a_neighbour_caches_the_whole_line(reader, flushes):
    @asc.jit(kernel_type=TYPE.MIX_AIV_1_0)
    def kernel(x, y):
        if asc.get_block_idx() == reader:
            gm(y).get_value(15)  # @first
        else:
            copy_block(gm(y), gm(x))
        asc.sync_all()
        if asc.get_block_idx() == reader:
            if flushes:
                flush(gm(y))
            gm(y).get_value(0)  # @second

    run = npusim.simulate(kernel, ramp(), zeros(), blocks=2)
    assert [(mark(f.location), mark(f.related)) for f in run.findings] == [("second", "first")] * (
        not flushes
    )


@pytest.mark.parametrize(("between", "value"), [(lambda y: None, 0), (flush, 1)])
def test_a_read_gets_the_bytes_that_the_cache_holds(between, value):
    seen = []

    @asc.jit
    def kernel(x, y):
        gm(y).get_value(15)
        copy_block(gm(y), gm(x))
        sync(EVENT.MTE3_S)
        between(gm(y))
        seen.append(gm(y).get_value(0))

    assert rules(npusim.simulate(kernel, ramp(), zeros())) == ["stale-cache-line"] * (not value)
    assert seen == [value]


def fill(x, y):
    asc.data_copy(ub(), x, 8)
    sync(EVENT.MTE2_MTE3)
    asc.data_copy(y, ub(), 8)  # @fill
    sync(EVENT.MTE3_S)


def look(x, y):
    y.get_value(15)  # @look


def patch(x, y):
    y.set_value(9, -1)  # @patch


def drop(x, y):
    flush(y)


def load(x, y):
    asc.data_copy(ub(64), y[8:], 8)  # @load


@asc.jit
def in_turn(x, y, steps):
    for step in steps:
        step(gm(x), gm(y))


@pytest.mark.parametrize(("steps", "cause"), [((look, fill, patch, drop), "look"), ((patch, fill), "fill")])
def test_a_write_back_undoes_a_newer_transfer(steps, cause):
    y = zeros(16)
    found = only(npusim.simulate(in_turn, ramp(), y, steps), "stale-write-back")
    assert (mark(found.location), mark(found.related)) == ("patch", cause)
    assert "bytes 0-31 of y" in found.message
    assert y.tolist() == [0] * 9 + [-1] + [0] * 6


@pytest.mark.parametrize("steps", [(fill, patch), (look, fill, drop, patch), (patch, drop, fill, load)])
def test_a_patch_of_a_fresh_line_is_silent(steps):
    y = zeros(16)
    assert rules(npusim.simulate(in_turn, ramp(), y, steps)) == []
    assert y.tolist() == [*range(1, 9), 0, -1] + [0] * 6


def test_a_transfer_does_not_see_its_cores_unflushed_write():
    found = only(npusim.simulate(in_turn, ramp(), zeros(), (patch, load)), "unflushed-source")
    assert (mark(found.location), mark(found.related)) == ("load", "patch")
    assert (
        rules(npusim.simulate(in_turn, ramp(), zeros(), (patch, lambda x, y: asc.data_copy(ub(), y, 8))))
        == []
    )


def test_accesses_past_the_cache_share_a_line_safely():
    @asc.jit(kernel_type=TYPE.MIX_AIV_1_0)
    def kernel(y):
        me = asc.get_block_idx()
        asc.write_gm_by_pass_dcache(y + me, me + 1)
        asc.sync_all()
        asc.write_gm_by_pass_dcache(y + 2 + me, asc.read_gm_by_pass_dcache(y + (1 - me)))

    y = zeros(16)
    assert rules(npusim.simulate(kernel, y, blocks=2)) == []
    assert y[:4].tolist() == [1, 2, 2, 1]


@asc.jit(kernel_type=TYPE.MIX_AIV_1_0)
def rounds(x, box, flag, y, sender, values, wait, clear):
    for turn, value in enumerate(values):
        if asc.get_block_idx() == sender:
            copy_block(gm(box), gm(x)[8 * turn :])
            sync(EVENT.MTE3_S)
            gm(flag).set_value(0, value)  # @raise
            flush(gm(flag))
        else:
            wait(gm(flag), value)
            copy_block(gm(y)[8 * turn :], gm(box))
        asc.sync_all()
        if clear and asc.get_block_idx() == sender:
            gm(flag).set_value(0, 0)
            flush(gm(flag))
        asc.sync_all()


def never_flushing(flag, value):
    while flag.get_value(0) != value:  # @poll
        pass


def flushing_after(flag, value):
    while flag.get_value(0) != value:  # @poll
        flush(flag)


def flushing_before(flag, value):
    flush(flag)
    flushing_after(flag, value)


def run_rounds(*arguments, flag=None):
    flag = zeros() if flag is None else flag
    return npusim.simulate(rounds, ramp(), zeros(), flag, zeros(), *arguments, blocks=2)


@pytest.mark.parametrize("sender", [0, 1])
class TestPolls:
    def test_one_that_never_invalidates(self, sender):
        assert (
            mark(only(run_rounds(sender, [1], never_flushing, 0), "poll-never-invalidates").location)
            == "poll"
        )

    def test_an_old_value_that_only_costs_a_turn_is_silent(self, sender):
        assert rules(run_rounds(sender, [1, 2, 3], flushing_after, 0)) == []

    def test_the_first_read_passes_on_a_cached_value(self, sender):
        run = run_rounds(sender, [1, 1], flushing_after, 1)
        assert [mark(found.location) for found in run.findings if found.rule == "stale-cache-line"] == [
            "poll"
        ]
        assert rules(run_rounds(sender, [1, 1], flushing_before, 1)) == []

    def test_a_flag_that_was_never_cleared_is_named_as_the_cause(self, sender):
        found = only(run_rounds(sender, [1, 1], flushing_before, 0), "core-race")
        assert mark(found.related) == "raise"
        assert "passed on an old value" in found.message
        assert "sync_all" not in found.message

    def test_so_is_one_that_was_up_at_the_launch(self, sender):
        found = only(run_rounds(sender, [1], flushing_before, 0, flag=ramp()), "core-race")
        assert "from before the launch" in found.message

    def test_one_on_unwritten_gm(self, sender):
        only(run_rounds(sender, [1], flushing_before, 0, flag=npusim.unwritten(zeros())), "undefined-scalar")


@pytest.mark.parametrize(
    ("offset", "value", "found"), [(60, 0, ["stale-cache-line"]), (64, 1, []), (4096, 1, [])]
)
def test_a_preload_caches_its_line(offset, value, found):
    @asc.jit
    def kernel(x, y):
        asc.data_cache_preload(gm(y), offset)
        copy_block(gm(y), gm(x))
        sync(EVENT.MTE3_S)
        seen.append(gm(y).get_value(0))

    seen = []
    assert (rules(npusim.simulate(kernel, ramp(), zeros())), seen) == (found, [value])
