"""Whole kernels in the styles that pyasc programs are written in, faults included."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import POS, gm, rules

RANDOM = np.random.default_rng(0)


@asc.jit
def queued_add(x, y, z, per_core: int, tile: asc.ConstExpr[int], buffers: asc.ConstExpr[int] = 2):
    start = asc.get_block_idx() * per_core
    pipe = asc.TPipe()
    x_in, y_in, out = asc.TQue(POS.VECIN, 1), asc.TQue(POS.VECIN, 1), asc.TQue(POS.VECOUT, 1)
    for queue in (x_in, y_in, out):
        pipe.init_buffer(que=queue, num=buffers, len=tile * x.dtype.sizeof())
    for turn in range(per_core.ceildiv(tile)):
        load(x_in, gm(x + start)[turn * tile :], tile)
        load(y_in, gm(y + start)[turn * tile :], tile)
        left, right, total = x_in.deque(x.dtype), y_in.deque(y.dtype), out.alloc_tensor(z.dtype)
        asc.add(total, left, right, count=tile)
        x_in.free_tensor(left)
        y_in.free_tensor(right)
        store(gm(z + start)[turn * tile :], out, total, tile)


@asc.jit
def load(queue: asc.TQue, source: asc.GlobalAddress, count: asc.ConstExpr[int]):
    tensor = queue.alloc_tensor(source.dtype)
    asc.data_copy(tensor, source, count=count)
    queue.enque(tensor)


@asc.jit
def store(target, queue, tensor, count):
    queue.enque(tensor)
    tensor = queue.deque(target.dtype)
    asc.data_copy(target, tensor, count=count)
    queue.free_tensor(tensor)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int16", "int32"])
@pytest.mark.parametrize("shape", [(1,), (1000,), (37, 53)])
def test_tiles_rounded_up_past_the_arrays_are_reported_and_still_add_up(dtype, shape):
    x, y = RANDOM.uniform(-99, 99, (2, *shape)).astype(dtype)
    z = np.zeros_like(x)
    run = npusim.simulate(queued_add, x, y, z, asc.ceildiv(x=x.size, y=6), 128, blocks=6)
    np.testing.assert_array_equal(z, x + y)
    assert {"gm-out-of-bounds"} <= set(rules(run)) <= {"gm-out-of-bounds", "core-race"}


@asc.jit
def through_queues(x, z, size: int, compute):
    pipe, source, out = asc.TPipe(), asc.TQue(POS.VECIN, 1), asc.TQue(POS.VECOUT, 1)
    pipe.init_buffer(source, 1, size * x.dtype.sizeof())
    pipe.init_buffer(out, 1, size * z.dtype.sizeof())
    load(source, gm(x), size)
    operand, result = source.deque(x.dtype), out.alloc_tensor(z.dtype)
    compute(result, operand)
    source.free_tensor(operand)
    store(gm(z), out, result, size)


def computed(compute, x):
    z = np.zeros(x.size, x.dtype)
    assert rules(npusim.simulate(through_queues, x, z, x.size, compute)) == []
    return z


def scratch_queue(nbytes):
    queue = asc.TQue(POS.VECCALC, 1)
    asc.get_tpipe_ptr().init_buffer(queue, 1, nbytes)
    return queue


@pytest.mark.parametrize("dtype", ["float16", "int32"])
def test_a_mask_of_two_full_words_suits_any_width(dtype):
    def double(dst, src):
        asc.add(dst, src, src, [2**64 - 1] * 2, src.get_length() // 256, asc.BinaryRepeatParams())

    x = np.arange(512).astype(dtype)
    np.testing.assert_array_equal(computed(double, x), 2 * x)


@pytest.mark.parametrize("form", ["views", "addresses", "tables"])
def test_each_way_to_name_the_blocks_of_a_transpose(form):
    def transpose(dst, src):
        sides = [[dst[16 * row] for row in range(16)], [src[256 * row] for row in range(16)]]
        if form != "views":
            sides = [[view.get_phy_addr() for view in side] for side in sides]
        if form == "tables":
            queue = scratch_queue(256)
            table = queue.alloc_tensor(asc.uint64)
            for place, address in enumerate(sides[0] + sides[1]):
                table.set_value(place, address)
            sides = table, table[16:]
        asc.trans_data_to_5hd(*sides, asc.TransDataTo5HDParams(False, False, 16, 16, 1))
        if form == "tables":
            queue.free_tensor(table)

    x = RANDOM.random((16, 256)).astype(np.float16)
    np.testing.assert_array_equal(computed(transpose, x), x.T.ravel())


def test_a_size_may_be_the_quotient_of_two_constants():
    @asc.jit
    def scaled_tanh(dst, src):
        count = 1024 / 2
        queue = scratch_queue(count * 4)
        between = queue.alloc_tensor(asc.float32)
        asc.adv.tanh(between, src, count)
        asc.muls(dst, between, src.get_value(count / 2), count)
        queue.free_tensor(between)

    x = RANDOM.random(512, np.float32)
    np.testing.assert_allclose(computed(scaled_tanh, x), np.tanh(x) * x[256], rtol=1e-6)


class Tile(asc.Struct):
    length = asc.Field(asc.int32, default=0)
    slope = asc.Field(asc.float32, default=0.5)


class Tiling(asc.Struct):
    per_core = asc.Field(asc.uint32, default=0)
    tile = asc.StructField(Tile)


def test_automatic_tensors_sized_by_a_nested_struct():
    @asc.jit
    def leaky_relu(x, z, tiling: Tiling):
        length = tiling.tile.length
        for turn in asc.range(tiling.per_core / length):
            start = asc.get_block_idx() * tiling.per_core + turn * length
            source, result = (
                asc.LocalTensorAuto(x.dtype, length),
                asc.LocalTensorAuto(z.dtype, (2, length / 2)),
            )
            asc.data_copy(source, gm(x)[start:], length)
            asc.leaky_relu(result, source, tiling.tile.slope, count=length)
            asc.data_copy(gm(z)[start:], result, length)

    tiling = Tiling(per_core=512)
    tiling.tile.length = 128
    x = RANDOM.standard_normal(2048, np.float32)
    z = np.zeros_like(x)
    assert rules(npusim.simulate(leaky_relu, x, z, tiling=tiling, blocks=4)) == []
    np.testing.assert_array_equal(z, np.maximum(x, x / 2))
