"""The Fixpipe that takes a tile out of L0C."""

from typing import Any

from npusim.api.matmul.callbacks import DataCopyOutParams
from npusim.api.matmul.enums import CubeFormat
from npusim.api.matmul.jobs import Job, Tile, view
from npusim.api.matmul.outputs import SPLIT_M, Output
from npusim.api.matmul.sides import LINE, RESULT_BYTES
from npusim.api.matmul.slots import register_set
from npusim.chip import Buffer
from npusim.isa.copies.atomics import ATOMIC
from npusim.isa.copies.paths import Form, has_path
from npusim.isa.cube.drain import CO2Layout
from npusim.isa.cube.fixpipe import FixpipeParamsV220, fixpipe
from npusim.isa.cube.fixpipe_3510 import FixpipeParamsArch3510, Nz2DnParams, fixpipe_3510
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.runtime.core import Core

_LAYOUTS = {
    CubeFormat.ND: CO2Layout.ROW_MAJOR,
    CubeFormat.NZ: CO2Layout.NZ,
    CubeFormat.COLUMN_MAJOR: CO2Layout.COLUMN_MAJOR,
}


def reaches_ub(arch: int) -> bool:
    """Whether Fixpipe writes UB. Such a chip also copies from UB to L1."""
    return has_path(Form.FIXPIPE, Buffer.L0C, Buffer.UB, arch)


def drain(
    core: Core,
    where: Location,
    job: Job,
    tile: Tile,
    result: Operand,
    output: Output,
    quant: Operand | None,
    unit_flag: int,
) -> None:
    """`quant` holds the parameters of the tile's columns, in L1."""
    with register_set(core, ATOMIC, output.atomic and (output.atomic, output.start.port.dtype)):
        if job.copy_out is not None and output.start.port.buffer is Buffer.GM:
            _call_back(job, tile, result, output, quant, unit_flag)
        else:
            _issue(core, where, job, tile, result, output, quant, unit_flag)


def _issue(
    core: Core,
    where: Location,
    job: Job,
    tile: Tile,
    result: Operand,
    output: Output,
    quant: Operand | None,
    unit_flag: int,
) -> None:
    window, (mode, scalar, _, relu) = job.window(tile), job.conversion
    height, width = window[2:]
    rows = round_up(height, LINE)
    height = round_up(height, 2) if output.split == SPLIT_M else height
    on_chip = output.start.port.buffer is not Buffer.GM
    for piece in output.pieces(window, round_up(width, output.row_unit if on_chip else job.column_unit)):
        dst, src = view(output.start, piece.first), view(result, piece.column * rows)
        scales, nz = quant and view(quant, piece.column), piece.format == CubeFormat.NZ
        shared: dict[str, Any] = {
            "relu_en": relu,
            "unit_flag": unit_flag,
            "is_channel_split": output.channel_split,
        }
        if core.target.features.extended_fixpipe:
            own = FixpipeParamsArch3510(piece.width, height, rows, piece.stride, mode, scalar, **shared)
            own.dual_dst_ctl, own.sub_block_id = output.split, 0 if output.split else output.sub_block
            if piece.format == CubeFormat.COLUMN_MAJOR:
                own.params = Nz2DnParams(src_nz_c0_stride=1)
            fixpipe_3510(core, where, dst, src, own, _LAYOUTS[piece.format], scales)
        else:
            stride = piece.stride * dst.port.bits // (8 * BLOCK) if nz else piece.stride
            params = FixpipeParamsV220(piece.width, height, rows, stride, mode, scalar, **shared)
            fixpipe(core, where, dst, src, params, not nz, scales)


def _call_back(
    job: Job, tile: Tile, result: Operand, output: Output, quant: Operand | None, unit_flag: int
) -> None:
    assert job.copy_out is not None
    window, nz = job.window(tile), output.format == CubeFormat.NZ
    (first, stride), (height, width) = output.place(window), window[2:]
    params = DataCopyOutParams(
        quant_mode=job.conversion.mode,
        c_burst_num=ceil_div(width, LINE),
        burst_len=height * LINE * RESULT_BYTES // BLOCK,
        dst_stride=stride * output.start.port.bits // (8 * BLOCK) if nz else stride,
        ori_n_size=0 if nz else width,
        en_unit_flag=bool(unit_flag),
        quant_scalar=job.conversion.scalar,
        cur_m=tile[0],
        cur_n=tile[1],
        cbuf_workspace_addr=0 if quant is None else quant.address,
    )
    job.copy_out(view(output.start, first), result, params)
