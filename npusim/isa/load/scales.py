"""The load of an MX matrix's block scales from L1 into the buffer beside L0A or L0B."""

from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.architectures import ARCHITECTURES
from npusim.chip.hardware import SCALE_BUFFERS, SCALE_RATIO, Buffer, Pipe
from npusim.isa.draft import BLOCK, NO_PATH, UNSUPPORTED_DTYPE, Draft
from npusim.isa.issuer import Issuer
from npusim.isa.load.matrix import FRACTAL_STRIDE
from npusim.program.findings import Location
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand, Region
from npusim.program.plan import Plan, Port, Target, port
from npusim.program.steps import Move
from npusim.program.work import TransferWork
from npusim.tensors.dtypes import DataType

_MATRIX_BUFFERS = {scales: matrix for matrix, scales in SCALE_BUFFERS.items()}


class LoadData2DMxParams(Struct):
    """A window of scale fractals, each of 16 rows by 2 scales. x counts rows of fractals, and y runs along k.

    The strides are the fractals from one row's start to the next.
    """

    x_start_position: int = 0
    y_start_position: int = 0
    x_step: int = 0
    y_step: int = 0
    src_stride: int = 0
    dst_stride: int = 0


def scales_of(matrix: Operand, capacities: tuple[int, ...]) -> Operand:
    """Where the scales of a matrix in L0A or L0B lie. No tensor declares them, so they may fill their buffer."""
    buffer = SCALE_BUFFERS.get(matrix.port.buffer, matrix.port.buffer)
    whole = Region(buffer, 0, capacities[buffer], capacities[buffer], matrix.region.where)
    return Operand(port(buffer, DataType.FP8E8M0), matrix.address // SCALE_RATIO, whole)


def load_scales(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: LoadData2DMxParams
) -> None:
    """`dst` comes from `scales_of`. A step of zero is the usual way to load a matrix without its scales."""
    if params.x_step and params.y_step:
        core.issue(where, _plan, astuple(params), dst, src)


def _plan(target: Target, ports: tuple[Port, ...], *fields: int) -> Plan:
    draft, p = Draft("load_data", target, ports, ("the scales of dst", "src_mx")), LoadData2DMxParams(*fields)
    dst, src = ports
    if not ARCHITECTURES[target.arch].block_scales:
        draft.report(
            NO_PATH, f"architecture {target.arch} has no block scales; scale on the vector unit instead"
        )
        return draft.finish(Pipe.MTE1)
    if src.buffer is not Buffer.L1 or dst.buffer not in _MATRIX_BUFFERS:
        matrix = _MATRIX_BUFFERS.get(dst.buffer, dst.buffer)
        draft.report(NO_PATH, f"scales go from L1 to L0A or L0B, not from {src.buffer.name} to {matrix.name}")
        return draft.finish(Pipe.MTE1)
    if src.dtype is not DataType.FP8E8M0:
        draft.report(
            UNSUPPORTED_DTYPE, f"src_mx is {src.dtype}, but scales are {dst.dtype}; reinterpret_cast it"
        )
    x, y = (
        draft.field(name, getattr(p, name), fix="offset src_mx instead") for name in p.__struct_fields__[:2]
    )
    rows, length = (
        draft.field(name, getattr(p, name), bits=8, unit="fractals") for name in ("x_step", "y_step")
    )
    src_stride = draft.field("src_stride", p.src_stride, unit="fractals")
    dst_stride = draft.field("dst_stride", p.dst_stride, unit="fractals")
    if rows > 1 and dst_stride < length:
        draft.report(
            FRACTAL_STRIDE,
            f"the scales' dst_stride is {dst_stride} fractals but each row has {length}, so rows overwrite each "
            f"other; use at least {length}",
        )
    draft.bounds_hints[1] = f"it takes {rows} rows of {length} x {BLOCK} B, {src_stride:,} x {BLOCK} B apart"
    move = Move(
        Footprint.bursts(0, 0, length * BLOCK, (rows, dst_stride * BLOCK)),
        Footprint.bursts(1, (x * src_stride + y) * BLOCK, length * BLOCK, (rows, src_stride * BLOCK)),
    )
    work = TransferWork(Buffer.L1, _MATRIX_BUFFERS[dst.buffer], rows * length * BLOCK, bursts=rows)
    return draft.finish(Pipe.MTE1, [move], work)
