"""Loading base tiles from L1 into L0A and L0B, in the layout that Mmad reads."""

from npusim.api.matmul.jobs import view
from npusim.api.matmul.panels import Panel
from npusim.api.matmul.sides import LINE, MX_DEPTH, Side
from npusim.chip import Buffer, Pipe
from npusim.isa.cube.sparse import load_data_with_sparse
from npusim.isa.draft import ceil_div
from npusim.isa.load import (
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData3DParamsV2Pro,
    load_data,
    load_data_with_transpose,
)
from npusim.isa.load.scales import LoadData2DMxParams, load_scales, scales_of
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.tensors.dtypes import DataType


def load(core: Core, where: Location, side: Side, dst: Operand, src: Panel, outer: int, k: int) -> None:
    rows, columns = side.padded(outer, k)
    lines, stride = ceil_div(outer, LINE), src.height // LINE
    if side.k_is_rows and side.bits <= 8:
        _transpose_squares(core, where, side.lanes, dst, src, lines, rows // side.lanes)
    elif core.target.features.a_is_nz:
        window = LoadData2DParamsV2(0, 0, rows // LINE, columns // side.lanes, stride, lines, side.k_is_rows)
        load_data(core, where, dst, src.start, window)
    elif side.k_is_rows or dst.port.buffer is Buffer.L0A:
        # img2col with a 1 x 1 filter cuts a window out of an NZ matrix. The map is set as C++ does it.
        core.registers["load_map"] = (1, src.height, (0, 0, 0, 0))
        transposes = side.k_is_rows and dst.port.buffer is Buffer.L0A
        params = LoadData3DParamsV2Pro(columns, transposes, ext_config=rows << 16 | columns)
        load_data(core, where, dst, src.start, params)
    elif stride == lines:
        load_data(core, where, dst, src.start, LoadData2DParams(0, lines * columns // side.lanes, 1))
    else:
        for at in range(0, columns, side.lanes):
            band = src.at(0, at, side.lanes).start
            load_data(core, where, view(dst, at * rows), band, LoadData2DParams(0, lines, 1))


def load_mx_scales(core: Core, where: Location, matrix: Operand, src: Panel, outer: int, k: int) -> None:
    """Load the scales of the base tile that starts at `matrix`."""
    dst, pairs = scales_of(matrix, core.machine.program.capacities), ceil_div(k, MX_DEPTH)
    params = LoadData2DMxParams(0, 0, ceil_div(outer, LINE), pairs, src.height, pairs)
    load_scales(core, where, dst, view(src.start, 0, DataType.FP8E8M0), params)


def load_sparse(
    core: Core, where: Location, side: Side, dst: Operand, src: Panel, index: Panel, outer: int, k: int
) -> None:
    """Load a base tile of a sparse B with its index, a column of fractals at a time. `k` counts what B keeps."""
    rows, columns = side.padded(outer, k)
    for at in range(0, columns, side.lanes):
        band, places = (panel.at(0, at, side.lanes).start for panel in (src, index))
        load_data_with_sparse(
            core, where, view(dst, at * rows), band, places, LoadData2DParams(0, rows // LINE, 1)
        )


def _transpose_squares(
    core: Core, where: Location, side: int, dst: Operand, src: Panel, lines: int, k_squares: int
) -> None:
    """Transpose squares of `side` x `side` narrow elements. `lines` counts the fractals along the outer axis."""
    tall = side // LINE
    squares, is_v2 = ceil_div(lines, tall), core.target.features.a_is_nz
    if is_v2 and lines % tall == 0:
        window = LoadData2DParamsV2(0, 0, tall * k_squares, squares, src.height // LINE, lines, True)
        load_data(core, where, dst, src.start, window)
        return
    into_zz = dst.port.buffer is Buffer.L0A and not is_v2
    along_k, along_outer = (1, k_squares) if into_zz else (lines, 1)
    for square in range(k_squares):
        if square and lines % tall and not into_zz:
            core.barrier(where, Pipe.MTE1)  # this call overwrites the spare end of the one before
        to, rows = view(dst, square * along_k * LINE * side), src.at(square * side, 0, side).start
        if is_v2:
            window = LoadData2DParamsV2(0, 0, tall, squares, src.height // LINE, tall * squares, True)
            load_data(core, where, to, rows, window)
        else:
            gaps = tall * along_outer - 1, along_outer - 1
            params = LoadData2dTransposeParams(0, squares, src.height // side, *gaps)
            load_data_with_transpose(core, where, to, rows, params)
