"""Fixpipe: results leave L0C as rows (ND) or as fractals (NZ), converted on the way."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from npusim.chip.hardware import Buffer
from npusim.errors import InputError
from npusim.isa.copies.atomics import ATOMIC, Atomic, under_atomic_mode
from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.paths import Form
from npusim.isa.cube.conversions import CONVERSIONS, SCALE_MASK, SIGNED_BIT, QuantModes, converter
from npusim.isa.cube.shared import LINE, checked_unit_flag, start_of
from npusim.isa.draft import BLOCK, DTYPE_MISMATCH, FIELD_RANGE, NO_PATH, ceil_div, round_up
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location, rule
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Move
from npusim.tensors.dtypes import DataType

FIXPIPE_OPTIONS = rule(
    "fixpipe-options", "range", "error", "Fixpipe's options do not go together on this path."
)
QUANT_PARAMETER = rule(
    "quant-parameter",
    "range",
    "warning",
    "A quantisation parameter has a scale of zero, or a sign bit that contradicts the destination's type.",
)

PRE_QUANT = "fixpipe_pre_quant"  # the register that gives `data_copy` from L0C its deq_scalar
_NARROW_NZ_INTO_L1 = (2201,)
_SHIFTS_FIRST = (2201,)


class CO2Layout(IntEnum):
    NZ = 0
    ROW_MAJOR = 1
    COLUMN_MAJOR = 2


class FixpipeConfig(Struct, frozen=True):
    """The layout of Fixpipe's output."""

    layout: CO2Layout

    @classmethod
    def cfg_nz(cls) -> "FixpipeConfig":
        return cls(CO2Layout.NZ)

    @classmethod
    def cfg_row_major(cls) -> "FixpipeConfig":
        return cls(CO2Layout.ROW_MAJOR)


class FixpipeParamsV220(Struct):
    """`src_stride` counts rows of 16 elements: normally Mmad's m rounded up to 16.

    `dst_stride` is the pitch of rows in elements for ND, and of column groups in 32 B blocks for NZ.
    `src_nd_stride` counts fractals, and `dst_nd_stride` elements.
    """

    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: int = 0
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    relu_en: bool = False
    unit_flag: int = 0
    is_channel_split: bool = False


class DataCopyCO12DstParams(Struct):
    """Fixpipe as a form of `data_copy`. The strides are as in `FixpipeParamsV220`, but dst comes first."""

    n_size: int
    m_size: int
    dst_stride: int
    src_stride: int
    quant_pre: QuantModes = QuantModes.NoQuant
    relu_pre: int = 0
    channel_split: bool = False
    nz2nd_en: bool = False


class _Columns(NamedTuple):
    """Columns from `first` on, as (groups, parts, width), and where they go; all in elements."""

    first: int
    shape: tuple[int, int, int]
    dst_offset: int
    dst_strides: tuple[int, int, int]  # of a row, a group and a part


def fixpipe(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    params: FixpipeParamsV220,
    row_major: bool = True,
    workspace: Operand | None = None,
) -> None:
    """`workspace`, in L1, holds a uint64 per column for the per-column modes."""
    values = ("fixpipe", astuple(params), row_major, core.registers.get(ATOMIC))
    if workspace is None:
        core.issue(where, _plan, values, dst, src)
    else:
        core.issue(where, _plan, values, dst, src, workspace)


def copy_from_l0c(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: DataCopyCO12DstParams
) -> None:
    """The scale comes from the pre-quant register, or per column from the start of the Fixpipe buffer."""
    scalar = core.registers.get(PRE_QUANT, 0)
    full = FixpipeParamsV220(
        *(params.n_size, params.m_size, params.src_stride, params.dst_stride, params.quant_pre, scalar),
        relu_en=bool(params.relu_pre),
        is_channel_split=params.channel_split,
    )
    operands = [dst, src]
    if params.quant_pre in CONVERSIONS and CONVERSIONS[params.quant_pre].per_column:
        operands.append(start_of(Buffer.FB, DataType.UINT64, where))
    core.issue(
        where, _plan, ("data_copy", astuple(full), params.nz2nd_en, core.registers.get(ATOMIC)), *operands
    )


def set_pre_quant(core: Issuer, config: int) -> None:
    core.registers[PRE_QUANT] = config


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    name: str,
    fields: tuple[Any, ...],
    nd: bool,
    atomic: Atomic | None,
) -> Plan:
    draft, p = CopyDraft(name, target, ports), FixpipeParamsV220(*fields)
    draft.has_vendor_ids = name == "data_copy"
    if not draft.route(Form.FIXPIPE) or draft.is_empty(n_size=p.n_size, m_size=p.m_size, nd_num=p.nd_num):
        return draft.nothing()
    p = _checked_fields(draft, p, nd)
    _check_options(draft, p, nd)
    if not _check_conversion(draft, p):
        return draft.nothing()
    if not nd:
        p = replace(p, nd_num=1, n_size=round_up(p.n_size, 8 if p.is_channel_split else LINE))
    size = draft.dst.bits // 8
    steps = [_step(draft, p, columns) for columns in _columns(p, nd, size) if all(columns.shape)]
    if nd:
        rows = Footprint(0, 0, (p.nd_num, p.m_size, p.n_size), (p.dst_nd_stride, p.dst_stride, 1))
        draft.warn_of_overlap(rows, f"for ND, dst_stride counts elements and should be at least {p.n_size:,}")
    elif steps:
        draft.warn_of_overlap(steps[0].dst, "for NZ, dst_stride counts the 32 B blocks of a group of columns")
        draft.bounds_hints[0] = "for NZ, dst_stride counts 32 B blocks"
    draft.bounds_hints[1] = f"each {LINE} columns start src_stride, {p.src_stride:,}, rows after the last"
    elements = p.nd_num * p.m_size * p.n_size
    return draft.transfer(
        under_atomic_mode(draft, steps, atomic),
        elements * size,
        unit_flag=p.unit_flag,
        bursts=p.nd_num * p.m_size if nd else ceil_div(p.n_size, _group_width(p, size)),
        style="nz2nd" if nd else "plain",
        source_bytes=draft.nbytes(elements),
    )


def _group_width(p: FixpipeParamsV220, size: int) -> int:
    """How many columns lie side by side in NZ output."""
    return 8 if p.is_channel_split else 2 * LINE if size == 1 else LINE


def _columns(p: FixpipeParamsV220, nd: bool, size: int) -> Iterator[_Columns]:
    """The whole groups of columns, then the rest. A part never crosses a fractal of the source."""
    pitch = p.dst_stride * BLOCK // size
    if nd:
        groups, rest = divmod(p.n_size, LINE)
        yield _Columns(0, (groups, 1, LINE), 0, (p.dst_stride, LINE, 0))
        yield _Columns(groups * LINE, (1, 1, rest), groups * LINE, (p.dst_stride, 0, 0))
    elif p.is_channel_split:
        groups, rest = divmod(p.n_size, LINE)
        yield _Columns(0, (groups, 2, 8), 0, (8, 2 * pitch, pitch))
        yield _Columns(groups * LINE, (1, 1, rest), 2 * groups * pitch, (8, 0, 0))
    else:
        parts = _group_width(p, size) // LINE
        groups, rest = divmod(p.n_size, parts * LINE)
        yield _Columns(0, (groups, parts, LINE), 0, (parts * LINE, pitch, LINE))
        yield _Columns(p.n_size - rest, (1, 1, rest), groups * pitch, (LINE, 0, 0))


def _step(draft: CopyDraft, p: FixpipeParamsV220, columns: _Columns) -> Move | Compute:
    def cells(operand: int, offset: int, strides: tuple[int, ...]) -> Footprint:
        dtype = draft.ports[operand].dtype.numpy
        in_bytes = tuple(stride * dtype.itemsize for stride in (*strides, 1))
        return Footprint(
            operand, offset * dtype.itemsize, (p.nd_num, p.m_size, *columns.shape), in_bytes, dtype
        )

    def in_source(column: int) -> int:
        return column // LINE * LINE * p.src_stride + column % LINE

    _, parts, width = columns.shape
    dst = cells(0, columns.dst_offset, (p.dst_nd_stride, *columns.dst_strides))
    across = (in_source(parts * width), in_source(width))
    src = cells(1, in_source(columns.first), (LINE * LINE * p.src_nd_stride, LINE, *across))
    may_shift = draft.arch in _SHIFTS_FIRST and draft.src.dtype is DataType.INT32
    convert = converter(p.quant_pre, draft.dst.dtype, p.relu_en, p.deq_scalar, may_shift)
    if convert is None:
        return Move(dst, src)
    if not CONVERSIONS[p.quant_pre].per_column:
        return Compute(dst, (src,), convert)
    strides = (0, 0, 8 * parts * width, 8 * width, 8)
    return Compute(
        dst, (src, Footprint(2, 8 * columns.first, (1, 1, *columns.shape), strides, np.uint64)), convert
    )


def _checked_fields(draft: CopyDraft, p: FixpipeParamsV220, nd: bool) -> FixpipeParamsV220:
    if p.quant_pre not in CONVERSIONS:
        raise InputError(f"{draft.name}: quant_pre is {p.quant_pre!r}, which is not one of QuantModes")
    if not isinstance(p.deq_scalar, int):
        raise InputError(
            f"{draft.name}: deq_scalar is {p.deq_scalar!r}, but it holds bits; for a scale, pass "
            "int(numpy.float32(scale).view(numpy.uint32))"
        )
    p = replace(
        p,
        n_size=draft.field("n_size", p.n_size, 4095, unit="columns"),
        m_size=draft.field("m_size", p.m_size, 8192 if nd else None, unit="rows"),
        src_stride=draft.field("src_stride", p.src_stride, unit="rows"),
        dst_stride=draft.field(
            "dst_stride", p.dst_stride, low=1, bits=32, unit="elements" if nd else "blocks"
        ),
        quant_pre=QuantModes(p.quant_pre),
        deq_scalar=p.deq_scalar % (1 << 64),
        nd_num=draft.field("nd_num", p.nd_num, unit="matrices"),
        unit_flag=checked_unit_flag(draft, p.unit_flag),
    )
    if nd and p.nd_num > 1:
        p.src_nd_stride = draft.field("src_nd_stride", p.src_nd_stride, 512, low=1, unit="fractals")
        p.dst_nd_stride = draft.field("dst_nd_stride", p.dst_nd_stride, low=1, unit="elements")
    else:
        p.src_nd_stride = p.dst_nd_stride = 0
    multiple = 8 if p.is_channel_split else LINE
    if not nd and p.n_size % multiple:
        draft.report(
            FIELD_RANGE,
            f"n_size is {p.n_size:,} columns, but NZ output needs a multiple of {multiple}; round it up",
        )
    return p


def _check_options(draft: CopyDraft, p: FixpipeParamsV220, nd: bool) -> None:
    to_gm_as_float = draft.dst.buffer is Buffer.GM and draft.dst.dtype is DataType.FP32
    if p.is_channel_split and (nd or p.unit_flag or not to_gm_as_float):
        draft.report(
            FIXPIPE_OPTIONS, "channel split needs float32 NZ output to GM and no unit flag; switch it off"
        )
    if draft.dst.buffer is Buffer.L1 and draft.arch in _NARROW_NZ_INTO_L1 and (nd or draft.dst.bits > 16):
        draft.report(
            FIXPIPE_OPTIONS,
            f"architecture {draft.target.arch} writes L1 only as NZ and in a narrower type; use "
            "FixpipeConfig.cfg_nz and a quant_pre such as F322F16",
        )


def _check_conversion(draft: CopyDraft, p: FixpipeParamsV220) -> bool:
    """Whether the types, the mode and its parameters give a result."""
    conversion, types = CONVERSIONS[p.quant_pre], (draft.src.dtype, draft.dst.dtype)
    if types not in conversion.types:
        fitting = " or ".join(mode.name for mode, other in CONVERSIONS.items() if types in other.types)
        draft.report(
            DTYPE_MISMATCH,
            f"quant_pre {p.quant_pre.name} does not turn {types[0]} into {types[1]}; "
            f"{f'use {fitting}' if fitting else 'no mode does, so change the type of dst'}",
        )
        return False
    if conversion.per_column:
        return _check_workspace(draft, p)
    if conversion.scaled and not p.deq_scalar & SCALE_MASK:
        message = (
            f"{p.quant_pre.name} has a scale of 0; put a float32's bits into bits 0 to 31 of its parameter"
        )
        draft.report(QUANT_PARAMETER, message)
    elif conversion.scaled and draft.dst.bits == 8:
        signed = bool(p.deq_scalar >> SIGNED_BIT & 1)
        if signed != (draft.dst.dtype is DataType.INT8):
            draft.report(
                QUANT_PARAMETER,
                f"bit {SIGNED_BIT} of the parameter makes results saturate as {'int8' if signed else 'uint8'}, but "
                f"dst is {draft.dst.dtype}; {'clear' if signed else 'set'} that bit",
            )
    return True


def _check_workspace(draft: CopyDraft, p: FixpipeParamsV220) -> bool:
    wanted = f"{p.quant_pre.name} takes a uint64 per column from cbuf_workspace"
    if len(draft.ports) < 3:
        draft.report(FIXPIPE_OPTIONS, f"{wanted}, and there is none; pass an L1 tensor before the parameters")
        return False
    workspace = draft.ports[2]
    if draft.name == "fixpipe" and workspace.buffer is not Buffer.L1:
        draft.report(NO_PATH, f"{wanted} in L1, but it is in {workspace.buffer.name}; copy it to L1 first")
        return False
    if workspace.bits != 64:
        draft.report(DTYPE_MISMATCH, f"{wanted}, but it is {workspace.dtype}; declare it as uint64")
    return True
