"""DataCopy between row-major matrices (ND) and columns of blocks (NZ)."""

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Buffer
from npusim.isa.copies.atomics import ATOMIC, Atomic, under_atomic_mode
from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.paths import Form, table_arch
from npusim.isa.draft import BLOCK, FRACTAL, ceil_div
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location, rule
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Matrix, Plan, Port, Target, VendorCheck, port
from npusim.program.steps import Fill, Move, Step
from npusim.tensors.dtypes import DataType

ND2NZ_INTO_UB = rule(
    "nd2nz-into-ub",
    "range",
    "warning",
    "For these parameters, the vendor's manual and its source place an ND to NZ copy into UB differently.",
)
ND2NZ_MATRIX_STRIDE = rule(
    "nd2nz-matrix-stride",
    "range",
    "warning",
    "`dst_nz_matrix_stride` into L1 is above 16,384, which one page of the manual forbids and another allows.",
)
NZ2ND_SHAPE = rule(
    "nz2nd-shape",
    "alignment",
    "error",
    "An NZ to ND copy has a width or matrix stride that it cannot step by.",
)
PYASC_NARROW_FIELD = rule(
    "pyasc-narrow-field",
    "portability",
    "warning",
    "A value fits the chip's field, but pyasc narrows it to fewer bits.",
)

_MAX_MATRICES = 4095
MAX_NZ_ROWS = _MAX_NZ_STRIDE = 16384
_ROWS_PER_COMMAND = 255
_WIDE_FIELDS = {
    3510: {"d_value": 32, "src_nd_matrix_stride": 64, "src_d_value": 64, "dst_nz_matrix_stride": 32}
}
_COLUMN = 16  # elements, whatever the type, on the way from NZ to ND
_ZERO = np.zeros((), np.uint8)


class Nd2NzParams(Struct):
    """`nd_num` matrices of `n_value` rows and `d_value` columns. Strides run from start to start.

    The c0 and n strides count 32 B blocks, the rest elements. Plain NZ has an n stride of 1, and a c0 stride
    of the rows rounded up to 16.
    """

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_d_value: int
    dst_nz_c0_stride: int
    dst_nz_n_stride: int
    dst_nz_matrix_stride: int


class Nz2NdParamsFull(Struct):
    """`src_nd_matrix_stride` counts 256 elements, `src_n_stride` rows of 16, and the rest elements."""

    nd_num: int
    n_value: int
    d_value: int
    src_nd_matrix_stride: int
    src_n_stride: int
    dst_d_stride: int
    dst_nd_matrix_stride: int


def copy_nd2nz(core: Issuer, where: Location, dst: Operand, src: Operand, params: Nd2NzParams) -> None:
    core.issue(where, _plan_nd2nz, astuple(params), dst, src)


def copy_nz2nd(core: Issuer, where: Location, dst: Operand, src: Operand, params: Nz2NdParamsFull) -> None:
    core.issue(where, _plan_nz2nd, (astuple(params), core.registers.get(ATOMIC)), dst, src)


def _plan_nd2nz(target: Target, ports: tuple[Port, ...], *fields: int) -> Plan:
    draft, p = CopyDraft("data_copy", target, ports), Nd2NzParams(*fields)
    if not draft.route(Form.ND2NZ) or draft.is_empty(nd_num=p.nd_num, n_value=p.n_value, d_value=p.d_value):
        return draft.nothing()
    p = checked_nd2nz(draft, p)
    commands = 1
    if draft.dst.buffer is Buffer.UB:
        _warn_where_source_differs(draft, p)
        commands = (
            p.nd_num * ceil_div(draft.nbytes(p.d_value), BLOCK) * ceil_div(p.n_value, _ROWS_PER_COMMAND)
        )
    return nd2nz_transfer(draft, p, nd2nz_steps(draft, p), commands)


def field_bits(arch: int, name: str) -> int:
    """The width of a field of Nd2NzParams."""
    return _WIDE_FIELDS.get(table_arch(arch), {}).get(name, 16)


def checked_nd2nz(draft: CopyDraft, p: Nd2NzParams) -> Nd2NzParams:
    """Check the fields and types, and give the fields as the chip would see them."""

    def elements(name: str, low: int = 0) -> int:
        value, bits = draft.whole(name, getattr(p, name)), field_bits(draft.arch, name)
        if bits > 16 and value >> 16 > 0:
            message = (
                f"{name} is {value:,}, which the chip takes, but pyasc keeps 16 bits of it; split the call"
            )
            draft.report(PYASC_NARROW_FIELD, message)
        if bits == 64:
            return draft.wide_stride(name, value, low, "elements")
        return draft.field(name, value, low=low, bits=bits, unit="elements", vendor="range")

    def blocks(name: str) -> int:
        return draft.field(name, getattr(p, name), _MAX_NZ_STRIDE, low=1, unit="blocks", vendor="range")

    p = Nd2NzParams(
        draft.field("nd_num", p.nd_num, _MAX_MATRICES, unit="matrices", vendor="range"),
        draft.field("n_value", p.n_value, MAX_NZ_ROWS, unit="rows", vendor="range"),
        elements("d_value"),
        elements("src_nd_matrix_stride"),
        elements("src_d_value", low=1),
        blocks("dst_nz_c0_stride"),
        blocks("dst_nz_n_stride"),
        elements("dst_nz_matrix_stride"),
    )
    if p.nd_num > 1 and draft.dst.buffer is Buffer.L1 and p.dst_nz_matrix_stride > _MAX_NZ_STRIDE:
        draft.report(
            ND2NZ_MATRIX_STRIDE,
            f"dst_nz_matrix_stride is {p.dst_nz_matrix_stride:,} elements; the manual gives both "
            f"{_MAX_NZ_STRIDE:,} and 65,535 as the limit into L1; to be safe, copy each matrix with its own call",
        )
    draft.require_one_dtype()
    if draft.src.bits == 4 and (draft.src.buffer, draft.dst.buffer) == (Buffer.GM, Buffer.L1):
        draft.src = port(Buffer.GM, DataType.UINT8)  # the fields count pairs
    draft.require_widths((1, 2, 4))
    return p


def nd2nz_steps(draft: CopyDraft, p: Nd2NzParams) -> list[Step]:
    """Move each row's whole blocks, then its ragged end, and fill that last block with zeros."""
    whole, tail = divmod(draft.nbytes(p.d_value), BLOCK)
    rows = (p.nd_num, p.n_value)
    nd = (draft.nbytes(p.src_nd_matrix_stride), draft.nbytes(p.src_d_value))
    nz = (draft.nbytes(p.dst_nz_matrix_stride), p.dst_nz_n_stride * BLOCK)
    column = p.dst_nz_c0_stride * BLOCK
    written = Footprint(0, 0, (*rows, whole + bool(tail)), (*nz, column), "V32")
    draft.warn_of_overlap(written, f"plain NZ has dst_nz_c0_stride of at least the {p.n_value:,} rows")
    if not tail:
        return [Move(written, Footprint(1, 0, written.shape, (*nd, BLOCK), "V32"))]
    per_block = 8 * BLOCK // draft.src.bits
    draft.bounds_hints[0] = (
        f"ND to NZ pads d_value {p.d_value:,} to {(whole + 1) * per_block:,}, a multiple of {per_block}"
    )
    return [
        Move(
            Footprint(0, 0, (*rows, whole), (*nz, column), "V32"),
            Footprint(1, 0, (*rows, whole), (*nd, BLOCK), "V32"),
        ),
        Move(
            Footprint(0, whole * column, (*rows, tail), (*nz, 1)),
            Footprint(1, whole * BLOCK, (*rows, tail), (*nd, 1)),
        ),
        Fill(Footprint(0, whole * column + tail, (*rows, BLOCK - tail), (*nz, 1)), _ZERO),
    ]


def nd2nz_transfer(draft: CopyDraft, p: Nd2NzParams, steps: list[Step], commands: int = 1) -> Plan:
    rows, row = p.nd_num * p.n_value, draft.nbytes(p.d_value)
    padding = rows * (-row % BLOCK)
    fractals, column = (ceil_div(p.n_value, _COLUMN), ceil_div(row, BLOCK)), p.dst_nz_c0_stride * BLOCK
    is_plain = p.nd_num == p.dst_nz_n_stride == 1 and column % FRACTAL == 0
    if is_plain and fractals[1] > 1 and draft.dst.buffer is Buffer.L1:
        draft.matrices.append(Matrix(0, *fractals, FRACTAL, column))
    return draft.transfer(steps, rows * row, padding=padding, bursts=rows, style="nd2nz", commands=commands)


def _warn_where_source_differs(draft: CopyDraft, p: Nd2NzParams) -> None:
    differences = {
        "nd_num is above 1": p.nd_num > 1,
        "a matrix stride is not 0": p.src_nd_matrix_stride or p.dst_nz_matrix_stride,
        "dst_nz_n_stride is not 1": p.dst_nz_n_stride != 1,
        f"a row is not a multiple of {BLOCK} B": draft.nbytes(p.d_value) % BLOCK,
        "the type is float32": draft.src.dtype is DataType.FP32,
        f"more than {_ROWS_PER_COMMAND} rows have gaps between them": (
            p.n_value > _ROWS_PER_COMMAND and p.src_d_value != p.d_value
        ),
    }
    causes = [cause for cause, applies in differences.items() if applies]
    if causes and draft.target.features.software_nd2nz_differs:
        draft.report(
            ND2NZ_INTO_UB,
            f"{' and '.join(causes)}, where the vendor's code for ND to NZ into UB departs from its manual; the "
            "manual is simulated, so use one data_copy_pad per column block to be sure",
        )


def _plan_nz2nd(
    target: Target, ports: tuple[Port, ...], fields: tuple[int, ...], atomic: Atomic | None
) -> Plan:
    draft, p = CopyDraft("data_copy", target, ports), Nz2NdParamsFull(*fields)
    if not draft.route(Form.NZ2ND) or draft.is_empty(nd_num=p.nd_num):
        return draft.nothing()
    p = _checked_nz2nd(draft, p)
    size = draft.nbytes
    nz = ((p.nd_num, size(256 * p.src_nd_matrix_stride)), (p.n_value, size(_COLUMN)))
    nd = ((p.nd_num, size(p.dst_nd_matrix_stride)), (p.n_value, size(p.dst_d_stride)))
    draft.warn_of_overlap(
        Footprint.bursts(0, 0, size(p.d_value), *nd),
        f"dst_d_stride should be at least d_value, {p.d_value:,}, and dst_nd_matrix_stride at least a matrix",
    )
    column = size(_COLUMN * p.src_n_stride)
    whole, tail = divmod(p.d_value, _COLUMN)
    moves = [
        Move(
            Footprint.bursts(0, first * size(_COLUMN), size(width), *nd, (count, size(_COLUMN))),
            Footprint.bursts(1, first * column, size(width), *nz, (count, column)),
        )
        for first, count, width in ((0, whole, _COLUMN), (whole, 1, tail))
        if count and width
    ]
    commands = p.nd_num * ceil_div(p.d_value, _COLUMN)
    return draft.transfer(
        under_atomic_mode(draft, moves, atomic),
        p.nd_num * p.n_value * size(p.d_value),
        bursts=commands * p.n_value,
        style="nz2nd",
        commands=commands,
    )


def _checked_nz2nd(draft: CopyDraft, p: Nz2NdParamsFull) -> Nz2NdParamsFull:
    p = Nz2NdParamsFull(
        draft.field("nd_num", p.nd_num, _MAX_MATRICES, unit="matrices", vendor="range"),
        draft.field("n_value", p.n_value, 8192, low=1, unit="rows", vendor="range"),
        draft.field("d_value", p.d_value, 8192, low=1, unit="elements", vendor="range"),
        draft.field(
            "src_nd_matrix_stride", p.src_nd_matrix_stride, 512, low=1, unit="fractals", vendor="range"
        ),
        draft.field("src_n_stride", p.src_n_stride, 4096, unit="rows", vendor="range"),
        draft.field("dst_d_stride", p.dst_d_stride, unit="elements"),
        draft.field("dst_nd_matrix_stride", p.dst_nd_matrix_stride, unit="elements"),
    )
    if p.src_n_stride == 4096:
        draft.vendor.append(VendorCheck("range", "it stops src_n_stride at 4,095, and the manual at 4,096"))
    draft.require_one_dtype()
    draft.require_widths((1, 2, 4, 8) if draft.target.features.copies_any_width else (2, 4))
    if p.d_value % _COLUMN:
        draft.report(
            NZ2ND_SHAPE,
            f"d_value is {p.d_value:,} elements, not a multiple of {_COLUMN}; write the last "
            f"{p.d_value % _COLUMN} columns with data_copy_pad",
            "nz2nd",
        )
    column = draft.nbytes(p.n_value)
    if p.nd_num != 1 and column and 256 * p.src_nd_matrix_stride % column:
        draft.report(
            NZ2ND_SHAPE,
            f"256 x src_nd_matrix_stride is {256 * p.src_nd_matrix_stride:,}, not a multiple of the {column:,} B "
            "of n_value elements; copy each matrix with its own call",
            "nz2nd",
        )
    return p
