"""Library operators, whose code and tilings are not published. The ready-made kernels stand in for them."""

import npusim
import npusim.asc as asc
from benchmarks.workloads.streams import stream
from benchmarks.workloads.tensors import in_gm, in_ub
from npusim.chip import load_chip
from npusim.kernels import Copy, Elementwise, Matmul


def library_matmul(m, n, k, dtype="bfloat16", batch=1, ta=0, tb=0, *, chip, blocks, **launch):
    """The default tiling, which also chooses the number of blocks."""
    problem = Matmul(m, n, k, dtype, batch, transpose_a=bool(ta), transpose_b=bool(tb))
    config = problem.default(load_chip(chip))
    return npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config, **launch)


def library_stream(length, op, dtype, *, chip, blocks, shrink=1, **tiling):
    """The published `tiling`, or the best that the kernel has for the published number of blocks."""
    length, part = length // shrink, load_chip(chip)
    if not part.split:
        return _plain_stream(length, 1 + (op in ("add", "mul")), dtype, chip=chip, blocks=blocks)
    problem = Copy(1, length, dtype=dtype) if op == "copy" else Elementwise(length, op, dtype)
    if not tiling:
        offered = ({**config, "blocks": blocks} for config in problem.tilings(part))
        tiling = min(offered, key=lambda config: problem.rough_time_us(config, part))
    return npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **{**tiling, "blocks": blocks})


@asc.jit
def plain_kernel(x, y, z, inputs, length, tile):
    sources, z_gm = [in_gm(x), in_gm(y)][:inputs], in_gm(z)
    *ins, outs = (in_ub(x.dtype, (side * 65792, side * 65792 + 32768), tile) for side in range(inputs + 1))

    def load(slot, start, count):
        for buffers, source in zip(ins, sources, strict=True):
            asc.data_copy(buffers[slot], source[start:], count)

    starts = range(asc.get_block_idx() * tile, length, asc.get_block_num() * tile)
    stream(
        ((start, min(tile, length - start)) for start in starts),
        2,
        load,
        lambda slot, start, count: asc.add(outs[slot], ins[0][slot], ins[-1][slot], count),
        lambda slot, start, count: asc.data_copy(z_gm[start:], outs[slot], count),
    )


def _plain_stream(length, inputs, dtype, *, blocks, **launch):
    """For the older chips, which lack the padded copies of the ready-made kernels."""
    length = asc.ceildiv(length, 16) * 16
    tile = min(asc.ceildiv(length, 16 * blocks) * 16, 8192)
    x, y, z = (npusim.empty((count,), dtype) for count in (length, length if inputs == 2 else 16, length))
    return npusim.estimate(plain_kernel, x, y, z, inputs, length, tile, blocks=blocks, **launch)


@asc.jit(kernel_type=asc.KernelType.AIV_ONLY)
def empty_kernel():
    pass


def empty(**launch):
    return npusim.estimate(empty_kernel, **launch)
