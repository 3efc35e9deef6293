import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import (
    EVENT,
    PIPE,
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


def raise_by_scalar(flag):
    flag.set_value(0, 1)
    flush(flag)


def raise_by_copy(flag):
    asc.duplicate(ub(512), 1, count=8)
    sync(EVENT.V_MTE3)
    asc.data_copy(flag, ub(512), 8)


def fetch(flag):
    asc.data_copy(ub(256), flag, 8)
    sync(EVENT.MTE2_S)
    return ub(256).get_value(0)


def in_the_test(flag):
    while flag.get_value(0) != 1:  # @poll
        flush(flag)


def primed(flag):
    value = flag.get_value(0)
    while value != 1:
        flush(flag)
        value = flag.get_value(0)  # @poll


def with_a_break(flag):
    spins = 0
    while True:
        asc.data_copy(ub(256), flag, 8)
        if ub(256).get_value(0) == 1:  # @poll
            break
        spins += 1


def through_a_helper(flag):
    done = False
    while not done:
        if fetch(flag) == 1:
            done = True


def after_a_vector_step(flag):
    total = 0
    while total != 8:
        asc.data_copy(ub(256), flag, 8)
        sync(EVENT.MTE2_V)
        asc.muls(ub(288), ub(256), 8, count=8)
        total = ub(288).get_value(0)  # @poll


def with_a_few_tries(flag):
    for _ in range(50):
        flush(flag)
        if flag.get_value(0) == 1:
            break


@asc.jit
def compiled(flag):
    while fetch(flag) == 0:
        flush(flag)


_typed_in = {"flush": flush}
exec("def poll(flag):\n    while flag.get_value(0) != 1:\n        flush(flag)", _typed_in)

POLLS = [in_the_test, primed, with_a_break, through_a_helper, after_a_vector_step, with_a_few_tries, compiled]


@asc.jit
def hand_over(x, middle, y, flag, writer: int, announce: asc.ConstExpr, poll: asc.ConstExpr):
    if asc.get_block_idx() == writer:
        copy_block(gm(middle), gm(x))
        asc.pipe_barrier(PIPE.PIPE_ALL)
        announce(gm(flag))
    else:
        poll(gm(flag))
        copy_block(gm(y), gm(middle))


def hand(writer, announce, poll, run_with=npusim.simulate):
    y = zeros(8)
    return run_with(hand_over, ramp(8), zeros(8), y, zeros(16), writer, announce, poll, blocks=2), y


@pytest.mark.parametrize("poll", [*POLLS, _typed_in["poll"]])
@pytest.mark.parametrize("announce", [raise_by_scalar, raise_by_copy])
@pytest.mark.parametrize("writer", [0, 1])
def test_a_poll_orders_the_reader_after_the_writer(writer, announce, poll):
    run, y = hand(writer, announce, poll)
    assert rules(run) == []
    assert (y == ramp(8)).all()


@pytest.mark.parametrize("writer", [0, 1])
def test_the_wait_shows_in_the_estimate(writer):
    waited, _ = hand(writer, raise_by_copy, in_the_test, npusim.estimate)
    unordered, _ = hand(writer, raise_by_copy, lambda flag: None, npusim.estimate)
    assert waited.time_us > unordered.time_us


def once(flag):
    flag.get_value(0)


def in_a_counting_loop(flag):
    turn = total = 0
    while turn < 3:
        total += flag.get_value(0)
        turn += 1


def searching(flag):
    index = 0
    while index < 4 and flag.get_value(index) != 7:
        index += 1


@pytest.mark.parametrize("read", [once, fetch, in_a_counting_loop, searching])
@pytest.mark.parametrize("writer", [0, 1])
def test_a_read_that_is_no_poll_stays_a_race(writer, read):
    run, _ = hand(writer, raise_by_copy, read)
    assert rules(run) == ["core-race"] * 2


@pytest.mark.parametrize("writer", [0, 1])
def test_what_is_written_after_the_flag_stays_a_race(writer):
    @asc.jit
    def kernel(x, middle, y, flag):
        if asc.get_block_idx() == writer:
            raise_by_copy(gm(flag))
            copy_block(gm(middle), gm(x))
        else:
            in_the_test(gm(flag))
            copy_block(gm(y), gm(middle))

    only(npusim.simulate(kernel, ramp(), zeros(), zeros(), zeros(), blocks=2), "core-race")


def test_a_flag_that_is_never_flushed():
    run, _ = hand(1, lambda flag: flag.set_value(0, 1), in_the_test)  # @store
    assert mark(only(run, "poll-unflushed").location) == "store"


@pytest.mark.parametrize("poll", [in_the_test, primed, with_a_break, after_a_vector_step])
def test_a_poll_that_cannot_succeed_is_a_deadlock(poll):
    run, _ = hand(1, lambda flag: raise_by_copy(flag[8]), poll)
    finding = only(run, "deadlock")
    assert mark(finding.location) == "poll"
    assert "byte 0 of flag" in finding.message


def test_a_poll_of_a_copy_that_is_never_refreshed():
    def stale(flag):
        asc.data_copy(ub(256), flag, 8)
        while ub(256).get_value(0) == 0:  # @poll
            pass

    finding = only(hand(1, raise_by_copy, stale)[0], "deadlock")
    assert mark(finding.location) == "poll"
    assert "copy from GM inside the loop" in finding.message


def test_loops_that_end_by_themselves_are_no_deadlock():
    class Counter:
        turns = 0

    def body(limit):
        index = 0
        while index < limit.get_value(63):
            index += 1
        for _ in range(100):
            in_the_test(limit)
        counter = Counter()
        while counter.turns < limit.get_value(63):
            counter.turns += 1
        seen.append((index, counter.turns))

    @asc.jit
    def kernel(limit):
        body(gm(limit))

    seen = []
    assert rules(npusim.simulate(kernel, ramp(), blocks=2)) == []
    assert seen == [(64, 64)] * 2


def counter_barrier(work, turn):
    asc.duplicate(ub(512), 1, count=8)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    asc.set_atomic_add(asc.int32)
    asc.data_copy(work, ub(512), 8)
    asc.set_atomic_none()
    asc.pipe_barrier(PIPE.PIPE_ALL)
    while fetch(work) < turn * asc.get_block_num():
        pass


def slot_barrier(work, turn):
    cores = asc.get_block_num()
    asc.duplicate(ub(512), turn, count=8)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    asc.data_copy(work[8 * asc.get_block_idx()], ub(512), 8)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    arrived = 0
    while arrived < cores:
        asc.data_copy(ub(1024, 64), work, 8 * cores)
        arrived = 0
        for core in range(cores):
            arrived += ub(1024, 64).get_value(8 * core) >= turn


@pytest.mark.parametrize("barrier", [counter_barrier, slot_barrier])
def test_barriers_made_of_polls(barrier):
    @asc.jit
    def rotate(rows, work):
        me = asc.get_block_idx()
        for turn in range(3):
            copy_block(gm(rows)[40 * (turn + 1) + 8 * me], gm(rows)[40 * turn + 8 * ((me + 1) % 5)])
            barrier(gm(work), turn + 1)

    rows = ramp(160)
    assert rules(npusim.simulate(rotate, rows, zeros(), blocks=5)) == []
    assert (rows[120:].reshape(5, 8) == ramp(40).reshape(5, 8)[[3, 4, 0, 1, 2]]).all()


def test_a_chain_against_the_order_of_the_cores():
    @asc.jit
    def kernel(flags):
        me = asc.get_block_idx()
        if me < 47:
            in_the_test(gm(flags)[16 * (me + 1)])
        order.append(me)
        raise_by_scalar(gm(flags)[16 * me])

    order = []
    assert rules(npusim.simulate(kernel, zeros(16 * 48), blocks=48)) == []
    assert order == list(range(47, -1, -1))
