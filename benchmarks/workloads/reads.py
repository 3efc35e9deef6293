"""A float16 matrix read into UB or L1, tile by tile, with no compute and no flags."""

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm


@asc.jit
def read_tiles(x, to_l1: asc.ConstExpr, visits: asc.ConstExpr, pitch, height, width, bypass):
    """`visits(core)` gives slices, each a list of (first row, rows, first column, columns) windows."""
    matrix = in_gm(x, bypass)
    position = asc.TPosition.A1 if to_l1 else asc.TPosition.VECIN
    tile = asc.LocalTensor(asc.float16, position, 0, height * width)
    no_padding = asc.DataCopyPadParams()
    for windows in visits(asc.get_block_idx()):
        for top, rows, left, columns in windows:
            for row in range(top, top + rows, height):
                for column in range(left, left + columns, width):
                    length, source = min(width, pitch - column), matrix[row * pitch + column :]
                    if to_l1:
                        asc.data_copy(
                            tile, source, asc.Nd2NzParams(1, height, length, 0, pitch, height, 1, 0)
                        )
                    else:
                        bursts = asc.DataCopyExtParams(height, 2 * length, 2 * (pitch - length), 0, 0)
                        asc.data_copy_pad(tile, source, bursts, no_padding)
        if to_l1:
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def read(target, shape, tile, order, *, blocks, shrink=1, **launch):
    """Orders: each core reads its band "once", the "whole" of it four times, or each quarter four times ("sliced");
    or every core reads all bands past L2, in the "same" order or with a "stagger".

    `shrink` divides the rows of a band, or the number of bands that a core visits.
    """
    (rows, columns), shared = shape, order in ("same", "stagger")
    band = rows // blocks // (1 if shared else shrink)

    def visits(core):
        if shared:
            first = core if order == "stagger" else 0
            return [[((first + turn) % blocks * band, band, 0, columns) for turn in range(blocks // shrink)]]
        slices, times = {"once": (1, 1), "whole": (1, 4), "sliced": (4, 4)}[order]
        step = columns // slices
        return [[(core * band, band, part * step, step)] * times for part in range(slices)]

    kernel_type = asc.KernelType.AIC_ONLY if target == "L1" else asc.KernelType.AIV_ONLY
    x = npusim.empty((band * blocks, columns), "float16")
    arguments = (x, target == "L1", visits, columns, *tile, shared)
    return npusim.estimate(read_tiles, *arguments, blocks=blocks, kernel_type=kernel_type, **launch)
