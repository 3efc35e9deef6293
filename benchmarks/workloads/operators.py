"""Stand-ins for library operators, whose code and tilings are not published."""

import numpy as np

import npusim
import npusim.asc as asc
from benchmarks.workloads.streams import stream
from benchmarks.workloads.tensors import in_gm, in_ub
from npusim.chip import load_chip

UB_BYTES = 128 * 1024  # that an operator's buffers take together


def library_matmul(m, n, k, dtype="bfloat16", batch=1, ta=0, tb=0, *, chip, blocks, **launch):
    """The ready-made kernel with its default tiling, which also chooses the number of blocks."""
    problem = npusim.kernels.Matmul(m, n, k, dtype, batch, transpose_a=bool(ta), transpose_b=bool(tb))
    config = problem.default(load_chip(chip))
    return npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config, **launch)


@asc.jit(kernel_type=asc.KernelType.AIV_ONLY)
def stream_kernel(x, y, z, tiling, inputs, length, tile, slots, dynamic):
    if dynamic:
        in_gm(tiling).get_value(0)
    sources, z_gm = [in_gm(x), in_gm(y)][:inputs], in_gm(z)
    room = tile * max(x.dtype.sizeof(), z.dtype.sizeof()) + 256  # keeps the operands in different banks
    *ins, outs = (
        in_ub(dtype, range(side * slots * room, (side + 1) * slots * room, room), tile)
        for side, dtype in enumerate([x.dtype] * inputs + [z.dtype])
    )

    def load(slot, start, count):
        for buffers, source in zip(ins, sources, strict=True):
            asc.data_copy(buffers[slot], source[start:], count)

    def compute(slot, start, count):
        if x.dtype != z.dtype:
            asc.cast(outs[slot], ins[0][slot], asc.RoundMode.CAST_NONE, count)
        elif inputs == 2:
            asc.add(outs[slot], ins[0][slot], ins[1][slot], count)
        else:
            asc.relu(outs[slot], ins[0][slot], count)

    def store(slot, start, count):
        asc.data_copy(z_gm[start:], outs[slot], count)

    starts = range(asc.get_block_idx() * tile, length, asc.get_block_num() * tile)
    stream(((start, min(tile, length - start)) for start in starts), slots, load, compute, store)


def library_stream(length, inputs=1, size=4, out=0, tile=0, slots=2, dynamic=1, *, blocks, shrink=1, **launch):
    """Cores take tiles in turn. `size` and `out` are the bytes of an input's and an output's element.

    An operator that is compiled for a `dynamic` shape first reads its tiling from GM.
    """
    length, out = asc.ceildiv(length // shrink, 16) * 16, out or size
    if not tile:
        rounds = asc.ceildiv(length * max(size, out) * slots * (inputs + 1), UB_BYTES * blocks)
        tile = asc.ceildiv(length, 128 * rounds * blocks) * 128
    x, y, z = (
        npusim.empty((count,), f"float{8 * nbytes}")
        for count, nbytes in ((length, size), (length if inputs == 2 else 16, size), (length, out))
    )
    arguments = (x, y, z, np.zeros(16, np.int32), inputs, length, tile, slots, dynamic)
    return npusim.estimate(stream_kernel, *arguments, blocks=blocks, **launch)


@asc.jit(kernel_type=asc.KernelType.AIV_ONLY)
def empty_kernel():
    pass


def empty(**launch):
    return npusim.estimate(empty_kernel, **launch)
