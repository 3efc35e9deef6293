"""Steps that copy whole fractals, or transpose the squares that they form. All units here are fractals."""

from math import prod
from typing import NamedTuple

import numpy as np

from npusim.isa.draft import BLOCK, FRACTAL, Draft
from npusim.isa.load.support import pipe_from
from npusim.program.footprint import Array, Footprint
from npusim.program.plan import Plan
from npusim.program.steps import Compute, Move, Step
from npusim.program.work import TransferWork
from npusim.tensors.dtypes import DataType, pack_nibbles, unpack_nibbles

LINES = 16
SQUARE_FRACTALS = {4: 4, 8: 2, 16: 1, 32: 2}  # by element bits


class Loop(NamedTuple):
    """One dimension of a load."""

    times: int
    dst_stride: int
    src_stride: int


def copy_fractals(draft: Draft, first: int, *loops: Loop) -> Plan:
    """The plan that copies one fractal for each point of `loops`, from source fractal `first` on."""
    dst, src = _footprints(first, loops, [(FRACTAL, 1, 1)], 1)
    return _finish(draft, Move(dst, src), loops, transposes=False)


def transpose_squares(draft: Draft, bits: int, first: int, *loops: Loop) -> Plan:
    """The plan that transposes squares of `bits`-wide elements. The last loop is over a square's fractals."""
    step: Step
    if bits == 4:
        dst, src = _footprints(first, loops, [(LINES, BLOCK, BLOCK), (BLOCK, 1, 1)], 1)
        step = Compute(dst, (src,), _transpose_nibbles, _transpose_nibble_tags)
    else:
        dst_next, src_next = loops[-1].dst_stride * FRACTAL, loops[-1].src_stride * FRACTAL
        # Rows, then columns, of the source square, each as (count, dst bytes, src bytes).
        square = {
            8: [(2, 16, src_next), (16, 1, BLOCK), (2, dst_next, 16), (16, BLOCK, 1)],
            16: [(16, 2, BLOCK), (16, BLOCK, 2)],
            32: [(2, dst_next, 8 * BLOCK), (8, 4, BLOCK), (2, 8 * BLOCK, src_next), (8, BLOCK, 4)],
        }[bits]
        step = Move(*_footprints(first, loops[:-1], square, bits // 8))
    return _finish(draft, step, loops, transposes=True)


def _footprints(
    first: int, loops: tuple[Loop, ...], inner: list[tuple[int, int, int]], width: int
) -> tuple[Footprint, Footprint]:
    outer = [(times, dst * FRACTAL, src * FRACTAL) for times, dst, src in loops]
    shape, dst_strides, src_strides = zip(*outer, *inner, strict=True)
    cell = f"u{width}"
    return Footprint(0, 0, shape, dst_strides, cell), Footprint(1, first * FRACTAL, shape, src_strides, cell)


def _finish(draft: Draft, step: Step, loops: tuple[Loop, ...], *, transposes: bool) -> Plan:
    dst, src = draft.ports
    work = TransferWork(
        src.buffer,
        dst.buffer,
        prod(loop.times for loop in loops) * FRACTAL,
        bursts=loops[0].times,
        style="transpose" if transposes else "plain",
    )
    return draft.finish(pipe_from(src.buffer), [step], work)


def _transposed(nibbles: Array) -> Array:
    return nibbles.reshape(-1, 64, 64).swapaxes(1, 2).reshape(nibbles.shape)


def _transpose_nibbles(packed: Array) -> Array:
    return pack_nibbles(_transposed(unpack_nibbles(packed, DataType.UINT8)))


def _transpose_nibble_tags(tags: Array) -> Array:
    nibbles = _transposed(np.repeat(tags, 2, axis=-1))
    larger: Array = np.maximum(nibbles[..., 0::2], nibbles[..., 1::2])
    return larger
