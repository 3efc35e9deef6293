"""Moving A and B: from GM into L1 as NZ, and from there into L0A and L0B."""

from typing import NamedTuple

from npusim.api.matmul.jobs import Matrix, view
from npusim.api.matmul.sides import LINE, Side
from npusim.chip import Buffer, Pipe
from npusim.isa.copies.blocks import DataCopyParams, copy_blocks
from npusim.isa.copies.fractals import Nd2NzParams, copy_nd2nz
from npusim.isa.draft import ceil_div
from npusim.isa.load import (
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData3DParamsV2Pro,
    load_data,
    load_data_with_transpose,
)
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.runtime.core import Core

NZ_IN_L0A = 3510  # this architecture also has wide strides
_FRACTAL_BYTES_OF_INT8 = 512


class Panel(NamedTuple):
    """A place in an NZ matrix in L1, whose columns of blocks are `height` rows apart."""

    start: Operand
    height: int

    def at(self, row: int, column: int, lanes: int) -> "Panel":
        return Panel(view(self.start, column * self.height + row * lanes), self.height)


def goes_row_by_row(arch: int, pitch: int) -> bool:
    """Whether the pitch is too wide for the stride of one ND to NZ copy."""
    return pitch > 0xFFFF and arch != NZ_IN_L0A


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
    (row, column), (rows, columns) = side.stored(*first), side.stored(outer, k)
    height, pitch, lanes = side.padded(outer, k)[0], matrix.pitch, side.lanes
    src = view(
        matrix.start, matrix.offset + (column * pitch + row * lanes if matrix.nz else row * pitch + column)
    )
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
    return Panel(dst, height)


def fetch_row(core: Core, where: Location, dst: Operand, src: Operand, count: int) -> None:
    """Copy exactly `count` elements into L1; a plain copy would read up to a whole block."""
    copy_nd2nz(core, where, dst, src, Nd2NzParams(1, 1, count, 0, count, 1, 1, 0))


def load(core: Core, where: Location, side: Side, dst: Operand, src: Panel, outer: int, k: int) -> None:
    """Load a base tile into L0A or L0B, in the layout that Mmad reads."""
    rows, columns = side.padded(outer, k)
    lines, stride = ceil_div(outer, LINE), src.height // LINE
    if side.k_is_rows and side.element_bytes == 1:
        _transpose_bytes(core, where, dst, src, lines, rows // side.lanes)
    elif core.target.arch == NZ_IN_L0A:
        window = LoadData2DParamsV2(0, 0, rows // LINE, columns // side.lanes, stride, lines, side.k_is_rows)
        load_data(core, where, dst, src.start, window)
    elif side.k_is_rows or dst.port.buffer is Buffer.L0A:
        # img2col with a 1 x 1 filter cuts a window out of an NZ matrix. The map is set as C++ does it.
        core.registers["load_map"] = (1, src.height, (0, 0, 0, 0))
        transposes = side.k_is_rows and dst.port.buffer is Buffer.L0A
        load_data(
            core,
            where,
            dst,
            src.start,
            LoadData3DParamsV2Pro(columns, transposes, ext_config=rows << 16 | columns),
        )
    elif stride == lines:
        load_data(core, where, dst, src.start, LoadData2DParams(0, lines * columns // side.lanes, 1))
    else:
        for at in range(0, columns, side.lanes):
            band = src.at(0, at, side.lanes).start
            load_data(core, where, view(dst, at * rows), band, LoadData2DParams(0, lines, 1))


def _transpose_bytes(
    core: Core, where: Location, dst: Operand, src: Panel, lines: int, k_squares: int
) -> None:
    """One call for each 32 rows of K. `lines` counts the fractals along the outer axis; a square has two."""
    squares, side = ceil_div(lines, 2), 2 * LINE
    into_zz = dst.port.buffer is Buffer.L0A and core.target.arch != NZ_IN_L0A
    along_k, along_outer = (1, k_squares) if into_zz else (lines, 1)
    for square in range(k_squares):
        if square and lines % 2 and not into_zz:
            core.barrier(
                where, Pipe.MTE1
            )  # this call overwrites the spare half of the last one's last square
        to = view(dst, square * along_k * _FRACTAL_BYTES_OF_INT8)
        rows = src.at(square * side, 0, side).start
        if core.target.arch == NZ_IN_L0A:
            load_data(
                core,
                where,
                to,
                rows,
                LoadData2DParamsV2(0, 0, 2, squares, src.height // LINE, 2 * squares, True),
            )
        else:
            params = LoadData2dTransposeParams(
                0, squares, src.height // side, 2 * along_outer - 1, along_outer - 1
            )
            load_data_with_transpose(core, where, to, rows, params)
