"""For each family of calls, a C++ kernel and its Python twin give equal bytes, findings and time."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.asc import TPosition
from npusim.runtime.run import program_of
from tests.ascendc.kit import assert_twins, kernel, rules

RNG = np.random.default_rng(0)


def gm(pointer):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(pointer)
    return tensor


def ub(dtype, address, count):
    return asc.LocalTensor(dtype, TPosition.VECCALC, address, count)


def drain():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def order_vector_calls():
    asc.pipe_barrier(asc.PipeID.PIPE_V)


def check(twin, *args, **keywords):
    assert rules(assert_twins(kernel("basic.asc", twin.__name__), asc.jit(twin), *args, **keywords)) == []


def test_copies():
    def copies(x, rows, ragged):
        first, second = ub(asc.half, 0, 256), ub(asc.half, 512, 256)
        asc.data_copy(first, gm(x), asc.DataCopyParams(4, 1, 1, 0))
        padding = asc.DataCopyPadExtParams(asc.half, True, 1, 10, 7)
        asc.data_copy_pad(second, gm(x)[3:], asc.DataCopyExtParams(2, 10, 54, 0), padding)
        drain()
        asc.data_copy(gm(rows), first, 64)
        asc.data_copy_pad(gm(ragged), second, asc.DataCopyExtParams(2, 14, 0, 0))

    x = np.arange(128, dtype=np.float16).reshape(4, 32)
    rows, ragged = np.zeros((4, 16), np.float16), np.zeros((2, 7), np.float16)
    check(copies, x, rows, ragged)
    assert np.array_equal(rows, x[:, :16])
    assert np.array_equal(ragged, np.pad(x[:2, 3:8], [(0, 0), (1, 1)], constant_values=7))


def test_arithmetic():
    def arithmetic(x, y):
        asc.init_soc_state()
        values, results = ub(asc.float32, 0, 128), ub(asc.float32, 512, 128)
        halves, bits = ub(asc.half, 1024, 128), ub(asc.uint8, 2048, 32)
        asc.data_copy(values, gm(x), 128)
        asc.duplicate(results, 1.0, 128)
        drain()
        asc.mul(results, values, values, [0x5555555555555555, 0], 2, asc.BinaryRepeatParams())
        asc.compare_scalar(bits, values, 0.0, asc.CMPMODE.GT, 128)
        order_vector_calls()
        asc.select(results, bits, results, values, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 128)
        order_vector_calls()
        asc.cast(halves, results, asc.RoundMode.CAST_RINT, 128)
        drain()
        asc.data_copy(gm(y), halves, 128)

    x, y = RNG.standard_normal(128, np.float32), np.zeros(128, np.float16)
    check(arithmetic, x, y)
    assert np.array_equal(y, np.where(x > 0, np.where(np.arange(128) % 2, 1, x * x), x).astype(np.float16))


def test_indices_and_a_rounding_shift():
    def integers(y):
        asc.init_soc_state()
        numbers, shifted = ub(asc.int32, 0, 128), ub(asc.int32, 512, 128)
        asc.create_vec_index(numbers, -40, 128)
        order_vector_calls()
        asc.shift_right(shifted, numbers, 3, 64, 2, asc.UnaryRepeatParams(), round_en=True)
        order_vector_calls()
        asc.create_vec_index(shifted, 100, 3, 2, 1, 8)
        drain()
        asc.data_copy(gm(y), shifted, 128)

    y, expected = np.zeros(128, np.int32), (np.arange(-40, 88) + 4) // 8
    expected[[0, 1, 2, 64, 65, 66]] = 100, 101, 102, 164, 165, 166
    check(integers, y)
    assert np.array_equal(y, expected)


def test_reductions():
    def reductions(x, y):
        asc.init_soc_state()
        values, results = ub(asc.float32, 0, 512), ub(asc.float32, 2048, 128)
        asc.data_copy(values, gm(x), 512)
        asc.duplicate(results, 0.0, 128)
        drain()
        asc.reduce_data_block(results, values, 64, 1, 1, 1, 8, reduce_type=asc.ReduceType.MIN)
        asc.reduce_pair_elem(results[32:], values, 64, 1, 1, 1, 8)
        asc.reduce_repeat(results[64:], values, 64, 8, 1, 1, 8, reduce_type=asc.ReduceType.MAX)
        largest, index = asc.get_reduce_repeat_max_min_spr()
        asc.reduce_sum(results[80:], values, ub(asc.float32, 4096, 512), 512)
        results.set_value(88, asc.get_reduce_repeat_sum_spr())
        results.set_value(89, largest)
        results.set_value(90, index)
        drain()
        asc.data_copy(gm(y), results, 128)

    x, y = RNG.permutation(512).astype(np.float32), np.zeros(128, np.float32)
    check(reductions, x, y)
    assert np.array_equal(y[:8], x[:64].reshape(8, 8).min(axis=1))
    assert np.array_equal(y[32:64], x[:64].reshape(32, 2).sum(axis=1))
    assert np.array_equal(y[64:80:2], x.reshape(8, 64).max(axis=1))
    assert (y[80], y[88], y[89], y.view(np.uint32)[90]) == (x.sum(), x.sum(), x.max(), x.argmax())


def test_sorting():
    def sorting(x, y):
        asc.init_soc_state()
        values, indices = ub(asc.float32, 0, 64), ub(asc.int32, 512, 64)
        pairs, merged = ub(asc.float32, 1024, 128), ub(asc.float32, 2048, 128)
        asc.data_copy(values, gm(x), 64)
        asc.create_vec_index(indices, 0, 64)
        drain()
        asc.sort32(pairs, values, indices.reinterpret_cast(asc.uint32), 2)
        order_vector_calls()
        asc.mrg_sort(
            merged, asc.MrgSortSrcList(pairs, pairs[64:], pairs, pairs), [32, 32, 0, 0], [0] * 4, 3, 1
        )
        drain()
        asc.data_copy(gm(y), merged, 128)

    x, y = RNG.permutation(64).astype(np.float32), np.zeros(128, np.float32)
    check(sorting, x, y)
    assert np.array_equal(y.view(np.uint32)[1::2], np.argsort(-x))


def test_high_level_calls():
    def library(x, y):
        asc.init_soc_state()
        values, results, sums = ub(asc.float32, 0, 256), ub(asc.float32, 1024, 256), ub(asc.float32, 2048, 8)
        scratch = ub(asc.uint8, 4096, 8192)
        asc.data_copy(values, gm(x), 256)
        drain()
        asc.adv.sigmoid(results, values, 256, scratch)
        asc.adv.reduce_sum(sums, results, (8, 32), temp_buffer=scratch)
        asc.adv.broadcast(results, sums, (8, 32), (8, 1), temp_buffer=scratch)
        drain()
        asc.data_copy(gm(y), results, 256)

    x, y = RNG.standard_normal((8, 32), np.float32), np.zeros((8, 32), np.float32)
    check(library, x, y)
    np.testing.assert_allclose(y, (1 / (1 + np.exp(-x))).sum(axis=1, keepdims=True) + 0 * x, rtol=1e-6)


def test_the_cube():
    def cube(a, b, c):
        a1, b1 = (
            asc.LocalTensor(asc.half, TPosition.A1, 0, 512),
            asc.LocalTensor(asc.half, TPosition.B1, 1024, 512),
        )
        a2, b2 = (
            asc.LocalTensor(asc.half, TPosition.A2, 0, 512),
            asc.LocalTensor(asc.half, TPosition.B2, 0, 512),
        )
        total = asc.LocalTensor(asc.float32, TPosition.CO1, 0, 256)
        asc.data_copy(a1, gm(a), asc.Nd2NzParams(1, 16, 32, 0, 32, 16, 1, 0))
        asc.data_copy(b1, gm(b), asc.Nd2NzParams(1, 32, 16, 0, 16, 32, 1, 0))
        drain()
        asc.load_data(a2, a1, asc.LoadData2DParams(0, 2, 1, 0, 0, False, 0))
        asc.load_data(b2, b1, asc.LoadData2DParams(0, 2, 1, 0, 0, True, 0))
        drain()
        asc.mmad(total, a2, b2, asc.MmadParams(16, 16, 32))
        drain()
        asc.fixpipe(gm(c), total, asc.FixpipeParamsV220(16, 16, 16, 16, relu_en=True))

    a, b = (RNG.integers(-4, 5, shape).astype(np.float16) for shape in [(16, 32), (32, 16)])
    c = np.zeros((16, 16), np.float32)
    check(cube, a, b, c, kernel_type="AIC_ONLY")
    assert np.array_equal(c, np.maximum(a.astype(np.float32) @ b, 0))


def test_queues_pools_and_atomics():
    def queues(x, y):
        pipe, pool, through = asc.TPipe(), asc.TBufPool(), asc.TQueBind(TPosition.VECIN, TPosition.VECOUT, 1)
        pipe.init_buf_pool(pool, 1024)
        pool.init_buffer(through, 2, 256)
        asc.set_atomic_add(asc.float32)
        for start in range(0, 256, 64):
            tile = through.alloc_tensor(asc.float32)
            asc.data_copy(tile, gm(x)[start:], 64)
            through.enque(tile)
            tile = through.deque(asc.float32)
            asc.data_copy(gm(y)[start:], tile, 64)
            through.free_tensor(tile)
        asc.set_atomic_none()

    x, y = np.arange(256, dtype=np.float32), np.ones(256, np.float32)
    check(queues, x, y, blocks=2)
    assert np.array_equal(y, 2 * x + 1)


def test_a_cube_core_hands_over_to_its_vector_cores():
    def hand_over(x, middle, y):
        if asc.ascend_is_aic():
            l1 = asc.LocalTensor(asc.float32, TPosition.A1, 0, 128)
            asc.data_copy(l1, gm(x), 128)
            drain()
            asc.data_copy(gm(middle), l1, 128)
            asc.cross_core_set_flag(3, 2, asc.PipeID.PIPE_MTE3)
        else:
            asc.cross_core_wait_flag(3)
            asc.data_copy(ub(asc.float32, 0, 64), gm(middle)[64 * asc.get_sub_block_idx() :], 64)
            drain()
            asc.data_copy(gm(y)[64 - 64 * asc.get_sub_block_idx() :], ub(asc.float32, 0, 64), 64)

    x, middle, y = np.arange(128, dtype=np.float32), *np.zeros((2, 128), np.float32)
    check(hand_over, x, middle, y, kernel_type="MIX_AIC_1_2")
    assert np.array_equal(y, np.roll(x, 64))


def test_polls():
    def polls(flags, y):
        block, row = asc.get_block_idx(), ub(asc.int32, 0, 16)
        if block + 1 < asc.get_block_num():
            following = gm(flags)[16 * (block + 1) :]
            while True:
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, following)
                if following.get_value(0) != 0:
                    break
            asc.data_copy(row, gm(y)[16 * (block + 1) :], 16)
        else:
            asc.duplicate(row, 0, 16)
        drain()
        asc.adds(row, row, 1, 16)
        drain()
        asc.data_copy(gm(y)[16 * block :], row, 16)
        drain()
        asc.data_copy(gm(flags)[16 * block :], row, 16)

    flags, y = np.zeros((2, 4, 16), np.int32)
    check(polls, flags, y, blocks=4)
    assert y[:, 0].tolist() == [4, 3, 2, 1]


def test_a_pool_of_the_users_own_and_a_spill():
    workspace, y = np.zeros(32, np.float32), np.zeros(16, np.float32)
    assert rules(npusim.simulate(kernel("basic.asc", "own_pool"), workspace, y)) == []
    assert y.tolist() == workspace[16:].tolist() == [64 + 1024 - 64] * 16


@pytest.mark.parametrize("waits", [True, False])
def test_a_group_barrier_orders_the_stores_of_all_that_arrive(waits):
    y = np.zeros((2, 32), np.int32)
    run = npusim.simulate(kernel("basic.asc", "group_barrier"), np.zeros(1024, np.uint8), y, waits, blocks=3)
    assert set(rules(run)) == (set() if waits else {"core-race"})
    assert y[1].tolist() == ([1] * 16 + [2] * 16 if waits else [0] * 32)


@asc.jit
def repeats(y, to: int, origin: int, count: int, adds: bool, frees: bool):
    y_gm, pipe, queue = asc.GlobalTensor(), asc.TPipe(), asc.TQue(TPosition.VECOUT, 1)
    y_gm.set_global_buffer(y + 64, 192)
    pipe.init_buffer(queue, 1, 512)
    row = queue.alloc_tensor(asc.float32)
    for turn, (at, start, length) in enumerate([(0, 0, 64), (64, 0, 64), (to, origin, count)]):
        if turn == 2 and adds:
            asc.set_atomic_add(asc.float32)
        if turn == 2 and frees:
            queue.free_tensor(row)
        asc.data_copy(y_gm[at:], row[start:], length)
    asc.set_atomic_none()
    if not frees:
        queue.free_tensor(row)


@pytest.mark.parametrize(
    ("last_turn", "faults"),
    [
        ((128, 64, 64, False, False), 0),
        ((128, 0, 32, False, False), 0),
        ((128, 0, 64, True, False), 0),
        ((128, 0, 64, False, True), 1),
        ((136, 0, 64, False, False), 1),
        ((-72, 0, 64, False, False), 1),
        ((128, 72, 64, False, False), 1),
        ((128, -8, 64, False, False), 1),
        ((128, 1, 64, False, False), 1),
    ],
)
def test_a_repeated_call_is_checked_and_recorded_as_its_first_was(last_turn, faults):
    def outcome(chosen):
        run = npusim.estimate(chosen, npusim.empty((256,), "float32"), *last_turn)
        program = program_of(run)
        plans = [program.ops[index].plan for index in program.traces[0].ops]
        return rules(run), [plan and (plan.work, plan.atomic) for plan in plans], program.traces[0].args

    ours = outcome(kernel("basic.asc", "repeats"))
    assert ours == outcome(repeats)
    assert len(ours[0]) == faults
