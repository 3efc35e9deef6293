"""Kernels that stream GM through the vector cores, in a ring of one or two slots."""

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm, in_ub, share
from npusim.asc import HardEvent


def stream(tiles, slots, load, compute, store):
    """Each stage is called with the slot and a tile's description."""
    for slot in range(slots):
        asc.set_flag(HardEvent.V_MTE2, slot)
        asc.set_flag(HardEvent.MTE3_V, slot)
    for number, tile in enumerate(tiles):
        slot = number % slots
        asc.wait_flag(HardEvent.V_MTE2, slot)
        load(slot, *tile)
        asc.set_flag(HardEvent.MTE2_V, slot)
        asc.wait_flag(HardEvent.MTE2_V, slot)
        asc.wait_flag(HardEvent.MTE3_V, slot)
        compute(slot, *tile)
        asc.set_flag(HardEvent.V_MTE2, slot)
        asc.set_flag(HardEvent.V_MTE3, slot)
        asc.wait_flag(HardEvent.V_MTE3, slot)
        store(slot, *tile)
        asc.set_flag(HardEvent.MTE3_V, slot)
    for slot in range(slots):
        asc.wait_flag(HardEvent.V_MTE2, slot)
        asc.wait_flag(HardEvent.MTE3_V, slot)


def flat_tiles(rows, columns, tile):
    """(start, length) of each tile in this core's band of rows."""
    top, height = share(rows, asc.get_block_num(), asc.get_block_idx())
    end = (top + height) * columns
    return ((start, min(tile, end - start)) for start in range(top * columns, end, tile))


@asc.jit
def add_kernel(x, y, z, rows, columns, tile, addresses: asc.ConstExpr, bypass):
    """`addresses` places x, y and z of each slot in UB."""
    x_gm, y_gm, z_gm = in_gm(x, bypass), in_gm(y, bypass), in_gm(z)
    xs, ys, zs = (in_ub(asc.float16, addresses[operand::3], tile) for operand in range(3))

    def load(slot, start, length):
        asc.data_copy(xs[slot], x_gm[start:], length)
        asc.data_copy(ys[slot], y_gm[start:], length)

    def compute(slot, start, length):
        asc.add(zs[slot], xs[slot], ys[slot], length)

    def store(slot, start, length):
        asc.data_copy(z_gm[start:], zs[slot], length)

    stream(flat_tiles(rows, columns, tile), len(xs), load, compute, store)


def add(
    rows=8192,
    columns=8192,
    *,
    tile=16384,
    slots=2,
    spacing=32768,
    addresses=None,
    bypass=False,
    blocks=48,
    shrink=1,
    runner=npusim.estimate,
    **launch,
):
    """z = x + y in float16. The defaults are the published `a2_add_16384_double`; `shrink` divides the rows."""
    addresses = addresses or tuple(range(0, 3 * slots * spacing, spacing))
    tensors = [npusim.empty((rows // shrink, columns), "float16") for _ in range(3)]
    return runner(
        add_kernel, *tensors, rows // shrink, columns, tile, addresses, bypass, blocks=blocks, **launch
    )


@asc.jit
def nd2nz_kernel(x, y, size, pitch, outputs: asc.ConstExpr, tiles_across):
    x_gm, y_gm = in_gm(x), in_gm(y)
    xs, ys = in_ub(asc.float16, (0, 36864), 144 * 128), in_ub(asc.float16, outputs, pitch * 128)
    core = asc.get_block_idx()
    first, count = share(asc.ceildiv(size, 144), asc.get_block_num() // 8, core // 8)
    tiles = (
        (144 * down, 1024 * (core % 8) + 128 * across, min(144, size - 144 * down))
        for down in range(first, first + count)
        for across in range(tiles_across)
    )

    def load(slot, row, column, height):
        asc.data_copy(xs[slot], x_gm[row * size + column :], asc.DataCopyParams(height, 8, size // 16 - 8, 0))

    def compute(slot, row, column, height):
        asc.copy(ys[slot], xs[slot], 128, height, asc.CopyRepeatParams(pitch, 1, 1, 8))

    def store(slot, row, column, height):
        bursts = asc.DataCopyParams(8, height, pitch - height, size - height)
        asc.data_copy(y_gm[size * column + 16 * row :], ys[slot], bursts)

    stream(tiles, 2, load, compute, store)


def nd2nz(pitch, outputs=None, *, shrink=1, **launch):
    """Row-major to NZ, 8192 x 8192 float16. `pitch` counts blocks between columns in UB."""
    tensors = [npusim.empty((8192, 8192), "float16") for _ in range(2)]
    outputs = outputs or (73728, 73728 + 256 * pitch)
    return npusim.estimate(nd2nz_kernel, *tensors, 8192, pitch, outputs, 8 // shrink, **launch)


def gelu_of(y, x, count):
    """The tanh form, as x / (1 + exp(-1.595769 (x + 0.044715 x^3))). The compiler adds the barriers."""
    asc.mul(y, x, x, count)
    asc.mul(y, y, x, count)
    asc.muls(y, y, 0.044715, count)
    asc.add(y, x, y, count)
    asc.muls(y, y, -1.595769, count)
    asc.exp(y, y, count)
    asc.adds(y, y, 1.0, count)
    asc.div(y, x, y, count)


@asc.jit
def gelu_kernel(x, y, shrink):
    x_gm, y_gm, core, bands = in_gm(x), in_gm(y), asc.get_block_idx(), asc.get_block_num() // 2
    xs, ys = in_ub(asc.float32, (0, 32768), 8192), in_ub(asc.float32, (65536, 98304), 8192)
    first, pairs = share(4096, bands, core % bands)
    corner = 2 * first * 8192 + 4096 * (core // bands)
    inward, outward = (
        asc.DataCopyExtParams(2, 16384, 16384, 0, 0),
        asc.DataCopyExtParams(2, 16384, 0, 16384, 0),
    )
    stream(
        ((corner + 2 * pair * 8192,) for pair in range(pairs // shrink)),
        2,
        lambda slot, start: asc.data_copy_pad(xs[slot], x_gm[start:], inward, asc.DataCopyPadParams()),
        lambda slot, start: gelu_of(ys[slot], xs[slot], 8192),
        lambda slot, start: asc.data_copy_pad(y_gm[start:], ys[slot], outward),
    )


def gelu(*, shrink=1, **launch):
    """GELU of 8192 x 8192 float32, two rows of half the columns at a time."""
    tensors = [npusim.empty((8192, 8192), "float32") for _ in range(2)]
    return npusim.estimate(gelu_kernel, *tensors, shrink, **launch)
