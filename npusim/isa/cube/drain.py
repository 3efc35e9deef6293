"""Where Fixpipe takes each element from and puts it, whichever parameter struct describes the call."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from npusim.isa.copies.draft import CopyDraft
from npusim.isa.cube.conversions import CONVERSIONS, QuantModes, converter
from npusim.isa.cube.shared import LINE
from npusim.program.footprint import Footprint
from npusim.program.steps import Compute, Move
from npusim.tensors.dtypes import DataType


class CO2Layout(IntEnum):
    NZ = 0
    ROW_MAJOR = 1
    COLUMN_MAJOR = 2


class Drain(Struct):
    """Matrices on their way into one operand. Strides count rows of 16 in the source, and elements in dst."""

    layout: CO2Layout
    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    quant_pre: QuantModes
    deq_scalar: int
    relu_en: bool
    unit_flag: int
    is_channel_split: bool
    matrices: int = 1
    src_matrix_stride: int = 0
    dst_matrix_stride: int = 0
    src_row_stride: int = 1
    operand: int = 0
    first_row: int = 0
    first_column: int = 0

    def group_width(self, size: int) -> int:
        """How many columns of `size` B each lie side by side in NZ output."""
        return 8 if self.is_channel_split else 2 * LINE if size == 1 else LINE


class _Columns(NamedTuple):
    """Columns from `first` on, as (groups, parts, width), and where they go; all in elements."""

    first: int
    shape: tuple[int, int, int]
    dst_offset: int
    dst_strides: tuple[int, int, int, int]  # of a row, a group, a part and a column


def drain_steps(draft: CopyDraft, p: Drain) -> list[Move | Compute]:
    return [_step(draft, p, columns) for columns in _columns(p, draft.dst.bits // 8) if all(columns.shape)]


def _columns(p: Drain, size: int) -> Iterator[_Columns]:
    """The whole groups of columns, then the rest. A part never crosses a fractal of the source."""
    pitch = p.dst_stride
    groups, rest = divmod(p.n_size, LINE)
    if p.layout is not CO2Layout.NZ:
        row, column = (pitch, 1) if p.layout is CO2Layout.ROW_MAJOR else (1, pitch)
        yield _Columns(0, (groups, 1, LINE), 0, (row, LINE * column, 0, column))
        yield _Columns(groups * LINE, (1, 1, rest), groups * LINE * column, (row, 0, 0, column))
    elif p.is_channel_split:
        yield _Columns(0, (groups, 2, 8), 0, (8, 2 * pitch, pitch, 1))
        yield _Columns(groups * LINE, (1, 1, rest), 2 * groups * pitch, (8, 0, 0, 1))
    else:
        parts = p.group_width(size) // LINE
        groups, rest = divmod(p.n_size, parts * LINE)
        yield _Columns(0, (groups, parts, LINE), 0, (parts * LINE, pitch, LINE, 1))
        yield _Columns(p.n_size - rest, (1, 1, rest), groups * pitch, (LINE, 0, 0, 1))


def _step(draft: CopyDraft, p: Drain, columns: _Columns) -> Move | Compute:
    # The axes are (matrix, row, group, part, column), but the last must be the one that is dense in dst.
    order = (0, 2, 3, 4, 1) if p.layout is CO2Layout.COLUMN_MAJOR else range(5)

    def cells(operand: int, offset: int, strides: tuple[int, ...]) -> Footprint:
        is_table = operand not in (1, p.operand)
        dtype = np.dtype(np.uint64) if is_table else draft.ports[operand].dtype.numpy
        shape = (*((1, 1) if is_table else (p.matrices, p.m_size)), *columns.shape)
        in_bytes = tuple(strides[axis] * dtype.itemsize for axis in order)
        return Footprint(
            operand, offset * dtype.itemsize, tuple(shape[axis] for axis in order), in_bytes, dtype
        )

    def in_source(column: int) -> int:
        return column // LINE * LINE * p.src_stride + column % LINE

    (_, parts, width), first = columns.shape, p.first_column + columns.first
    dst = cells(p.operand, columns.dst_offset, (p.dst_matrix_stride, *columns.dst_strides))
    down = (LINE * p.src_matrix_stride, LINE * p.src_row_stride)
    src = cells(
        1, in_source(first) + p.first_row * down[1], (*down, in_source(parts * width), in_source(width), 1)
    )
    may_shift = draft.target.features.fixpipe_shifts_first and draft.src.dtype is DataType.INT32
    convert = converter(p.quant_pre, draft.dst.dtype, p.relu_en, p.deq_scalar, may_shift)
    if convert is None:
        return Move(dst, src)
    if not CONVERSIONS[p.quant_pre].per_column:
        return Compute(dst, (src,), convert)
    return Compute(dst, (src, cells(2, first, (0, 0, parts * width, width, 1))), convert)
