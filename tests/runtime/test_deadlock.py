import pytest

import npusim
import npusim.asc as asc
from npusim.runtime.options import Options
from tests.runtime.sync_kit import EVENT, PIPE, TYPE, copy_block, flush, gm, mark, only, ramp, sync, ub, zeros


@pytest.mark.parametrize("with_tpipe", [False, True])
def test_an_extra_wait_is_one_finding_whatever_waits_behind_it(with_tpipe):
    @asc.jit
    def kernel(x, y):
        if with_tpipe:
            asc.TPipe()
        asc.set_flag(EVENT.V_MTE2, 1)  # @set
        for _ in range(2):
            asc.wait_flag(EVENT.V_MTE2, 1)  # @wait
            copy_block(gm(y)[8 * asc.get_block_idx()], gm(x))

    run = npusim.simulate(kernel, ramp(), zeros(), blocks=4)
    finding = only(run, "deadlock")
    assert (mark(finding.location), mark(finding.related), finding.count) == ("wait", "set", 4)
    assert finding.message.startswith("MTE2 of vector core 0 waits for ever at wait_flag V_MTE2 id 1")
    assert run.time_us is None


def test_a_set_with_another_id_is_pointed_out():
    @asc.jit
    def kernel():
        asc.set_flag(EVENT.MTE2_S, 0)  # @set
        asc.wait_flag(EVENT.MTE2_S, 1)  # @wait

    finding = only(npusim.estimate(kernel), "deadlock")
    assert (mark(finding.location), mark(finding.related)) == ("wait", "set")


def test_a_cycle_of_pipes():
    @asc.jit
    def kernel():
        asc.wait_flag(EVENT.V_MTE2, 0)  # @first
        asc.wait_flag(EVENT.MTE2_V, 0)  # @second
        asc.set_flag(EVENT.V_MTE2, 0)
        asc.set_flag(EVENT.MTE2_V, 0)
        sync(EVENT.V_MTE3)

    finding = only(npusim.simulate(kernel), "deadlock")
    assert (mark(finding.location), mark(finding.related)) == ("first", "second")
    assert f"V of vector core 0 at wait_flag MTE2_V id 0 (line {finding.related.line})" in finding.message
    assert "cycle" in finding.message


def test_a_barrier_between_a_wait_and_its_set():
    @asc.jit
    def kernel():
        asc.wait_flag(EVENT.MTE2_V, 0)  # @wait
        asc.pipe_barrier(PIPE.PIPE_ALL)  # @barrier
        asc.set_flag(EVENT.MTE2_V, 0)

    finding = only(npusim.simulate(kernel), "deadlock")
    assert (mark(finding.location), mark(finding.related)) == ("wait", "barrier")


def test_a_cycle_of_cores():
    @asc.jit
    def kernel():
        if asc.ascend_is_aic():
            asc.cross_core_wait_flag(0, 2, PIPE.PIPE_S)  # @cube
            asc.cross_core_set_flag(1, 2, PIPE.PIPE_FIX)
        else:
            asc.cross_core_wait_flag(1, 2, PIPE.PIPE_S)  # @vector
            asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE3)

    finding = only(npusim.simulate(kernel, blocks=2, kernel_type=TYPE.MIX_AIC_1_2), "deadlock")
    assert (mark(finding.location), mark(finding.related)) == ("cube", "vector")


def test_only_one_vector_core_signals():
    @asc.jit
    def kernel():
        if asc.ascend_is_aic():
            asc.cross_core_wait_flag(0, 0, PIPE.PIPE_S)
        elif asc.get_sub_block_idx() == 0:
            asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE3)

    finding = only(npusim.simulate(kernel, kernel_type=TYPE.MIX_AIC_1_2), "deadlock")
    assert "the signal of vector core 0.1 never comes" in finding.message


@asc.jit
def barrier(skipper: int = -1, stuck: int = -1, aiv_only: asc.ConstExpr = True):
    if asc.get_block_idx() == stuck:
        asc.wait_flag(EVENT.V_S, 0)  # @flag
    if asc.get_block_idx() != skipper:
        asc.sync_all(aiv_only)  # @barrier


def test_a_core_that_skips_the_barrier_is_named():
    finding = only(npusim.simulate(barrier, 2, blocks=4), "deadlock")
    assert (mark(finding.location), finding.count) == ("barrier", 3)
    assert "vector core 2 never" in finding.message


def test_cores_behind_a_stuck_one_are_not_reported():
    assert mark(only(npusim.simulate(barrier, -1, 2, blocks=4), "deadlock").location) == "flag"


def test_more_blocks_than_cores():
    assert npusim.estimate(barrier, blocks=48).ok
    assert "launch at most 48" in only(npusim.estimate(barrier, blocks=49), "deadlock").message


def test_the_mixed_barrier_in_a_vector_kernel():
    assert "MIX_AIC_1_2" in only(npusim.estimate(barrier, aiv_only=False), "deadlock").message


def test_waits_that_anyone_could_end_make_one_finding():
    @asc.jit
    def kernel(work):
        if asc.get_block_idx():
            asc.ib_wait(gm(work), ub(), 0, 0)  # @second
        else:
            asc.ib_wait(gm(work), ub(), 1, 0)  # @first

    finding = only(npusim.simulate(kernel, zeros(), blocks=2), "deadlock")
    assert (mark(finding.location), mark(finding.related)) == ("first", "second")


@pytest.mark.parametrize("run_with", [npusim.simulate, npusim.estimate])
def test_the_instruction_limit_is_exact(run_with):
    @asc.jit
    def kernel(turns: int):
        for _ in range(turns):
            asc.set_flag(EVENT.V_S, 0)  # @set
            asc.wait_flag(EVENT.V_S, 0)

    options = Options(instruction_limit=100)
    assert run_with(kernel, 50, options=options).ok
    assert mark(only(run_with(kernel, 51, options=options), "runaway").location) == "set"


def test_a_loop_with_no_instruction_is_stopped():
    @asc.jit
    def kernel(n: int):
        while n > 0:  # @loop
            n = 1

    run = npusim.simulate(kernel, 1, options=Options(instruction_limit=1000))
    assert mark(only(run, "runaway").location) == "loop"


@asc.jit
def with_no_exit(n: int):
    while True:  # @loop
        n += 1


@asc.jit
def with_no_step(n: int):
    done = 0
    while done < 2 * n:  # @loop
        asc.pipe_barrier(asc.PipeID.PIPE_V)


@pytest.mark.parametrize("kernel", [with_no_exit, with_no_step])
def test_a_loop_that_nothing_can_end_is_stopped_long_before_the_limit(kernel):
    finding = only(npusim.simulate(kernel, 1), "runaway")
    assert mark(finding.location) == "loop"
    assert "after 10,000 turns" in finding.message


def test_long_loops_that_end_in_less_plain_ways_run_on():
    @asc.jit
    def kernel(n: int):
        work = [0] * n
        while work:
            work.pop()
        left = n
        while True:
            left -= 1
            if not left:
                break
        shared = n

        def step():
            nonlocal shared
            shared -= 1

        while shared:
            step()

    assert npusim.simulate(kernel, 10_010).findings == []


def test_a_pipeline_that_was_never_primed_is_blamed_on_its_first_wait():
    @asc.jit
    def kernel(x, y):
        for _ in range(2):
            asc.wait_flag(EVENT.MTE3_MTE2, 0)  # @unprimed
            copy_block(gm(y), gm(x))
            asc.set_flag(EVENT.MTE3_MTE2, 0)

    assert mark(only(npusim.simulate(kernel, ramp(), zeros()), "deadlock").location) == "unprimed"


@pytest.mark.parametrize(("flag_id", "mode"), [(3, 2), (1, 0)], ids=["another id", "another mode"])
def test_a_cross_core_set_that_misses_its_wait_is_pointed_out(flag_id, mode):
    @asc.jit(kernel_type=TYPE.MIX_AIC_1_2)
    def kernel():
        if asc.ascend_is_aic():
            asc.cross_core_set_flag(flag_id, mode, PIPE.PIPE_FIX)
            asc.cross_core_wait_flag(7)
        else:
            asc.cross_core_wait_flag(1)  # @wait
            asc.cross_core_set_flag(7, 2, PIPE.PIPE_MTE3)

    finding = only(npusim.simulate(kernel), "deadlock")
    assert mark(finding.location) == "wait"
    assert f"sets id {flag_id} in mode {mode}" in finding.message


def test_what_ran_before_a_deadlock_is_checked_for_races():
    @asc.jit
    def kernel(x, y):
        asc.data_copy(ub(), gm(x), 8)
        asc.data_copy(gm(y), ub(), 8)
        asc.wait_flag(EVENT.V_MTE2, 0)

    run = npusim.simulate(kernel, ramp(), zeros())
    assert [finding.rule for finding in run.findings] == ["deadlock", "read-after-write"]


def test_a_poll_that_succeeded_before_a_deadlock_still_orders_the_cores():
    @asc.jit
    def kernel(x, y):
        if asc.get_block_idx() == 1:
            copy_block(gm(y), gm(x))
        else:
            while gm(y).get_value(0) == 0:
                flush(gm(y))
            copy_block(gm(y)[8], gm(y))
            asc.wait_flag(EVENT.V_S, 0)  # @stuck

    assert mark(only(npusim.simulate(kernel, ramp(), zeros(), blocks=2), "deadlock").location) == "stuck"
