"""Bringing inputs into L1 as NZ."""

from typing import NamedTuple

from npusim.api.matmul.jobs import Matrix, view
from npusim.api.matmul.sides import Side
from npusim.chip import Buffer, Pipe
from npusim.isa.copies.blocks import DataCopyParams, copy_blocks
from npusim.isa.copies.fractals import Nd2NzParams, copy_nd2nz, field_bits
from npusim.isa.copies.transposing import Dn2NzParams, copy_dn2nz
from npusim.isa.draft import BLOCK, ceil_div
from npusim.isa.load import InitConstValueParams, init_const_value
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.tensors.dtypes import DataType


class Panel(NamedTuple):
    """A place in an NZ matrix in L1, whose columns of blocks are `height` rows apart."""

    start: Operand
    height: int

    def at(self, row: int, column: int, lanes: int) -> "Panel":
        return Panel(view(self.start, column * self.height + row * lanes), self.height)


def goes_row_by_row(arch: int, pitch: int) -> bool:
    """Whether the pitch is too wide for the stride of one ND to NZ copy."""
    return pitch >> field_bits(arch, "src_d_value") > 0


def fetch(
    core: Core,
    where: Location,
    side: Side,
    dst: Operand,
    matrix: Matrix,
    first: tuple[int, int],
    size: tuple[int, int],
) -> Panel:
    """Copy a window of the matrix into L1, cut off at its edges. `first` and `size` are (outer, k)."""
    outer, k = min(size[0], matrix.outer - first[0]), min(size[1], matrix.k - first[1])
    panel = Panel(dst, side.padded(outer, k)[0])
    if matrix.constant is not None:
        _fill(core, where, dst, side.nbytes(outer, k), matrix.constant)
    elif matrix.copy_in is not None:
        matrix.copy_in(dst, (first[0] // side.base, first[1] // side.base_k), (outer, k))
    else:
        if k % side.k_unit and matrix.start.port.buffer is Buffer.GM:
            _fill(core, where, view(dst, 0, DataType.UINT16), side.nbytes(outer, k), 0)
            core.barrier(where, Pipe.MTE2)
        _copy(core, where, panel, matrix, side.stored(*first), side.stored(outer, k))
    return panel


def fetch_row(core: Core, where: Location, dst: Operand, src: Operand, count: int) -> None:
    """Copy exactly `count` elements into L1; a plain copy would read up to a whole block."""
    copy_nd2nz(core, where, dst, src, Nd2NzParams(1, 1, count, 0, count, 1, 1, 0))


def _fill(core: Core, where: Location, dst: Operand, nbytes: int, value: float) -> None:
    init_const_value(core, where, dst, InitConstValueParams(1, nbytes // BLOCK, 0, value))


def _copy(
    core: Core, where: Location, panel: Panel, matrix: Matrix, first: tuple[int, int], size: tuple[int, int]
) -> None:
    (dst, height), (row, column), (rows, columns) = panel, first, size
    src, pitch = view(matrix.start, matrix.offset), matrix.pitch
    if dst.port.bits == 4:  # the copies move pairs, as bytes
        dst, src = view(dst, 0, DataType.INT8), view(src, 0, DataType.INT8)
        column, columns, pitch = column // 2, ceil_div(columns, 2), pitch if matrix.nz else pitch // 2
    lanes = 8 * BLOCK // dst.port.bits
    if matrix.by_columns:
        params = Dn2NzParams(1, rows, columns, 0, pitch, height, 1, 0)
        copy_dn2nz(core, where, dst, view(src, column * pitch + row), params)
        return
    src = view(src, column * pitch + row * lanes if matrix.nz else row * pitch + column)
    if matrix.nz and pitch - rows <= 0xFFFF:
        bursts = DataCopyParams(ceil_div(columns, lanes), rows, pitch - rows, height - rows)
        copy_blocks(core, where, dst, src, bursts)
    elif matrix.nz:
        for at in range(0, columns, lanes):
            copy_blocks(core, where, view(dst, at * height), view(src, at * pitch), DataCopyParams(1, rows))
    elif goes_row_by_row(core.target.arch, pitch):
        one_row = Nd2NzParams(1, 1, columns, 0, columns, height, 1, 0)
        for at in range(rows):
            copy_nd2nz(core, where, view(dst, at * lanes), view(src, at * pitch), one_row)
    else:
        copy_nd2nz(core, where, dst, src, Nd2NzParams(1, rows, columns, 0, pitch, height, 1, 0))
