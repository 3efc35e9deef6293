import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import EVENT, PIPE, TYPE, copy_block, gm, mark, only, ramp, rules, sync, ub, zeros


def hardware_barrier(_):
    asc.sync_all()


def software_barrier(work):
    asc.sync_all(work, ub(1024, 64), 0)


def flag_barrier(mode):
    def barrier(_):
        asc.cross_core_set_flag(3, mode, PIPE.PIPE_MTE3)
        asc.cross_core_wait_flag(3, mode, PIPE.PIPE_S)

    return barrier


def ib_exchange(work):
    me = asc.get_block_idx()
    asc.ib_set(work, ub(1024), me, 1)
    asc.ib_wait(work, ub(1024), me ^ 1, 1)


@asc.jit
def swap_with_neighbour(x, middle, y, work, barrier: asc.ConstExpr):
    me = asc.get_block_idx()
    if asc.ascend_is_aiv():
        copy_block(gm(middle)[8 * me], gm(x)[8 * me])
    if asc.ascend_is_aiv() or barrier is whole_chip:
        barrier(gm(work))
    if asc.ascend_is_aiv():
        copy_block(gm(y)[8 * me], gm(middle)[8 * (me ^ 1)], 32)


def between_pipes(_):
    asc.sync_all(config=asc.SyncAllConfig(PIPE.PIPE_MTE3, PIPE.PIPE_MTE2))


def whole_chip(_):
    asc.sync_all(is_aiv_only=False)


@pytest.mark.parametrize(
    ("barrier", "kernel_type", "blocks", "chip"),
    [
        (hardware_barrier, TYPE.AIV_ONLY, 4, "910B1"),
        (hardware_barrier, TYPE.MIX_AIC_1_2, 2, "910B1"),
        (between_pipes, TYPE.MIX_AIV_1_0, 4, "950PR_9589"),
        (whole_chip, TYPE.MIX_AIC_1_2, 2, "910B1"),
        (whole_chip, TYPE.MIX_AIC_1_1, 4, "950PR_9589"),
        (software_barrier, TYPE.AIV_ONLY, 4, "310P3"),
        (software_barrier, TYPE.MIX_AIC_1_2, 2, "910B1"),
        (flag_barrier(0), TYPE.MIX_AIV_1_0, 4, "910B1"),
        (flag_barrier(1), TYPE.MIX_AIC_1_2, 2, "910B1"),
        (flag_barrier(1), TYPE.MIX_AIC_1_2, 2, "950PR_9589"),
        (ib_exchange, TYPE.AIV_ONLY, 4, "910B1"),
    ],
)
def test_each_barrier_orders_the_cores(barrier, kernel_type, blocks, chip):
    x, y = ramp(32), zeros(32)
    launch = {"kernel_type": kernel_type, "blocks": blocks, "chip": chip}
    assert rules(npusim.simulate(swap_with_neighbour, x, zeros(32), y, zeros(), barrier, **launch)) == []
    assert (y == x.reshape(2, 2, 8)[:, ::-1].ravel()).all()
    without = npusim.simulate(swap_with_neighbour, x, zeros(32), y, zeros(), lambda _: None, **launch)
    assert set(rules(without)) == {"core-race"}


def test_mode_2_needs_both_vector_cores_and_reaches_each():
    @asc.jit
    def kernel():
        for _ in range(2):
            if asc.ascend_is_aic():
                asc.cross_core_wait_flag(0, 0, PIPE.PIPE_S)  # the mode is ignored
                order.append("cube")
                asc.cross_core_set_flag(1, 2, PIPE.PIPE_FIX)
            else:
                order.append("vector")
                asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE3)
                asc.cross_core_wait_flag(1, 2, PIPE.PIPE_S)

    order = []
    assert rules(npusim.simulate(kernel, kernel_type=TYPE.MIX_AIC_1_2)) == []
    assert order == ["vector", "vector", "cube"] * 2


def test_on_3510_a_wait_blocks_its_pipe_alone_and_mode_4_reaches_one_core():
    @asc.jit
    def kernel(x, middle, y):
        if asc.ascend_is_aic():
            asc.cross_core_wait_flag(5 + 16, 4, PIPE.PIPE_FIX)
            asc.cross_core_set_flag(6, 4, PIPE.PIPE_FIX)
            order.append("cube")
        elif asc.get_sub_block_idx() == 0:
            asc.cross_core_wait_flag(6, 4, PIPE.PIPE_MTE2)
            copy_block(gm(y), gm(middle))
            order.append("reader")
        else:
            copy_block(gm(middle), gm(x))
            asc.cross_core_set_flag(5, 4, PIPE.PIPE_MTE3)
            order.append("writer")

    order, x, y = [], ramp(8), zeros(8)
    assert (
        rules(npusim.simulate(kernel, x, zeros(8), y, chip="950PR_9589", kernel_type=TYPE.MIX_AIC_1_2)) == []
    )
    assert order == ["cube", "reader", "writer"]
    assert (y == x).all()


@asc.jit
def signal_self(flag_id: asc.ConstExpr, mode: asc.ConstExpr, pipe: asc.ConstExpr, waits: asc.ConstExpr):
    asc.cross_core_set_flag(flag_id, mode, pipe)  # @set
    if waits:
        asc.cross_core_wait_flag(flag_id % 16, 0, PIPE.PIPE_S)


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ((16, 0, PIPE.PIPE_V, True), "cross-core-argument"),
        ((0, 3, PIPE.PIPE_V, False), "cross-core-argument"),
        ((0, 4, PIPE.PIPE_V, False), "cross-core-argument"),
        ((0, 0, PIPE.PIPE_S, True), "cross-core-argument"),
        ((0, 0, PIPE.PIPE_ALL, True), "cross-core-argument"),
        ((0, 0, PIPE.PIPE_FIX, True), "cross-core-argument"),
        ((15, 0, PIPE.PIPE_V, False), "cross-core-left-set"),
    ],
)
def test_a_wrong_set(arguments, rule):
    finding = only(npusim.simulate(signal_self, *arguments, kernel_type=TYPE.MIX_AIV_1_0), rule)
    assert mark(finding.location) == "set"


def test_flags_need_a_mix_kernel():
    run = npusim.simulate(signal_self, 0, 0, PIPE.PIPE_V, True)
    assert set(rules(run)) == {"cross-core-kernel-type"}
    assert "MIX_AIV_1_0" in run.findings[0].message


@pytest.mark.parametrize(
    ("work", "found"),
    [(zeros(32), []), (zeros(31), ["sync-workspace-size"]), (ramp(32), ["sync-workspace-dirty"])],
)
def test_a_software_barriers_workspace(work, found):
    @asc.jit
    def kernel(work):
        software_barrier(gm(work))

    assert rules(npusim.simulate(kernel, work, blocks=4)) == found


def test_ib_set_waits_for_the_last_one_to_be_taken():
    @asc.jit
    def kernel(work):
        for turn in range(3):
            call = asc.ib_wait if asc.get_block_idx() else asc.ib_set
            call(gm(work), ub(), 0, 0)
            order.append((asc.get_block_idx(), turn))

    order = []
    assert rules(npusim.simulate(kernel, zeros(), blocks=2)) == []
    assert order == [(block, turn) for turn in range(3) for block in range(2)]


def test_blocks_take_turns_in_order():
    @asc.jit
    def kernel(y, work):
        for _ in range(2):
            asc.wait_pre_block(gm(work), ub(1024, 64))
            asc.data_copy(ub(), gm(y), 8)
            ub().set_value(0, ub().get_value(0) * 10 + asc.get_block_idx() + 1)
            asc.data_copy(gm(y), ub(), 8)
            asc.notify_next_block(gm(work), ub(1024, 64))

    y = np.zeros(8, np.int32)
    assert rules(npusim.simulate(kernel, y, zeros(), blocks=3)) == []
    assert y[0] == 123123


ON_950 = {"chip": "950PR_9589", "kernel_type": TYPE.MIX_AIC_1_2}


@pytest.mark.parametrize("sent", [0, 1, 2])
@pytest.mark.parametrize(("named", "pipe"), [(0, PIPE.PIPE_S), (0, PIPE.PIPE_MTE2), (2, PIPE.PIPE_MTE2)])
def test_a_wait_on_the_950_takes_a_signal_of_any_shared_mode(sent, named, pipe):
    @asc.jit
    def kernel():
        if asc.ascend_is_aiv():
            asc.cross_core_set_flag(8, sent, PIPE.PIPE_MTE3)
        if asc.ascend_is_aic() == (sent == 2):
            asc.cross_core_wait_flag(8, named, pipe)

    assert rules(npusim.simulate(kernel, blocks=2, **ON_950)) == []


def test_a_wait_of_one_pipe_lets_the_others_answer():
    @asc.jit
    def kernel():
        asc.cross_core_wait_flag(1, 2, PIPE.PIPE_MTE2 if asc.ascend_is_aic() else PIPE.PIPE_S)
        asc.cross_core_set_flag(1, 2, PIPE.PIPE_FIX)  # a vector core drops this, and the cube core the next
        asc.cross_core_set_flag(1, 2, PIPE.PIPE_V)

    assert rules(npusim.simulate(kernel, **ON_950)) == []


@pytest.mark.parametrize(("flag_id", "found"), [(15, []), (16, ["cross-core-argument"])])
def test_mode_4_takes_the_scalar_pipe_and_16_ids(flag_id, found):
    @asc.jit
    def kernel():
        if asc.ascend_is_aiv():
            asc.cross_core_set_flag(flag_id, 4, PIPE.PIPE_S)
        else:
            asc.cross_core_wait_flag(flag_id % 16, 4)
            asc.cross_core_wait_flag(flag_id % 16 + 16, 4)

    assert rules(npusim.simulate(kernel, **ON_950)) == found


@pytest.mark.parametrize(
    ("mode", "kernel_type"), [(1, TYPE.MIX_AIV_1_0), (2, TYPE.MIX_AIV_1_0), (4, TYPE.MIX_AIC_1_1)]
)
def test_a_mode_that_the_kernel_type_excludes(mode, kernel_type):
    run = npusim.simulate(
        signal_self, 0, mode, PIPE.PIPE_V, False, chip="950PR_9589", kernel_type=kernel_type
    )
    assert [mark(found.location) for found in run.errors if found.rule == "cross-core-kernel-type"] == ["set"]


def test_an_old_chip_has_no_hardware_barrier():
    only(npusim.simulate(asc.jit(lambda: asc.sync_all()), chip="310P3"), "cross-core-kernel-type")


def test_a_prepared_workspace_needs_no_zeros():
    @asc.jit
    def kernel(space, prepare):
        if prepare:
            asc.init_determine_compute_workspace(gm(space), ub(0, 24))
        asc.wait_pre_block(gm(space), ub(0, 24))
        asc.notify_next_block(gm(space), ub(0, 24))

    assert rules(npusim.simulate(kernel, ramp(), 1, blocks=2)) == []
    only(npusim.simulate(kernel, ramp(), 0, blocks=2), "sync-workspace-dirty")


def test_a_mutex_is_no_barrier_within_a_pipe():
    @asc.jit
    def kernel(x, y):
        for turn in range(2):
            asc.mutex_lock(PIPE.PIPE_MTE2, 0)
            asc.data_copy(ub(), gm(x)[8 * turn :], 8)
            asc.mutex_unlock(PIPE.PIPE_MTE2, 0)
        sync(EVENT.MTE2_MTE3)
        asc.data_copy(gm(y), ub(), 8)

    only(npusim.simulate(kernel, ramp(), zeros(), chip="950PR_9589"), "missing-barrier")


@pytest.mark.parametrize(
    ("sets", "reply_every", "overflows"), [(15, 99, False), (16, 99, True), (45, 15, False), (48, 16, True)]
)
def test_a_counter_that_can_overflow_is_reported_however_slow_the_sender(sets, reply_every, overflows):
    @asc.jit(kernel_type=TYPE.MIX_AIC_1_1)
    def kernel(x):
        for turn in range(1, sets + 1):
            if asc.ascend_is_aiv():
                asc.data_copy(ub(0, 4096), gm(x), 4096)
                asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE2)  # @set
                if turn % reply_every == 0:
                    asc.cross_core_wait_flag(1)
            else:
                asc.cross_core_wait_flag(0)
                if turn % reply_every == 0:
                    asc.cross_core_set_flag(1, 2, PIPE.PIPE_FIX)

    found = [(each.rule, mark(each.related)) for each in npusim.simulate(kernel, zeros(4096)).findings]
    assert found == [("cross-core-overflow", "set")] * overflows


@pytest.mark.parametrize(
    ("sets", "waits", "reply_after", "overflows"),
    [(15, 3, None, False), (16, 3, None, True), (20, 10, 5, False), (20, 10, 4, True), (20, 4, 4, True)],
)
def test_signals_that_nothing_takes_can_overflow_a_counter_too(sets, waits, reply_after, overflows):
    @asc.jit(kernel_type=TYPE.MIX_AIC_1_1)
    def kernel():
        for turn in range(1, (sets if asc.ascend_is_aiv() else waits) + 1):
            if asc.ascend_is_aiv():
                asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE2)
                if turn == reply_after:
                    asc.cross_core_wait_flag(1)
            else:
                asc.cross_core_wait_flag(0)
                if turn == reply_after:
                    asc.cross_core_set_flag(1, 2, PIPE.PIPE_FIX)

    found = rules(npusim.simulate(kernel))
    assert found and found.count("cross-core-overflow") == overflows


@pytest.mark.parametrize(
    ("flag_id", "replies", "found"), [(14, False, ["cross-core-id-clash"]), (14, True, []), (3, False, [])]
)
def test_an_id_that_serves_two_modes_at_once(flag_id, replies, found):
    @asc.jit(kernel_type=TYPE.MIX_AIC_1_2)
    def kernel():
        if asc.ascend_is_aiv():
            asc.sync_all()
            if replies:
                asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE3)
            asc.cross_core_wait_flag(flag_id)
        else:
            if replies:
                asc.cross_core_wait_flag(0)
            asc.cross_core_set_flag(flag_id, 2, PIPE.PIPE_FIX)

    assert rules(npusim.simulate(kernel, blocks=2)) == found
