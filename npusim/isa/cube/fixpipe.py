"""Fixpipe: results leave L0C as rows (ND) or as fractals (NZ), converted on the way."""

from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Buffer
from npusim.errors import InputError, Unsupported
from npusim.isa.copies.atomics import ATOMIC, Atomic, under_atomic_mode
from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.paths import Form
from npusim.isa.cube.conversions import CONVERSIONS, SCALE_MASK, SIGNED_BIT, QuantModes
from npusim.isa.cube.drain import CO2Layout, Drain, drain_steps
from npusim.isa.cube.shared import LINE, checked_unit_flag, start_of
from npusim.isa.draft import (
    BLOCK,
    DTYPE_MISMATCH,
    FIELD_RANGE,
    NO_PATH,
    UNSUPPORTED_DTYPE,
    ceil_div,
    round_up,
)
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location, rule
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Cause, Plan, Port, Target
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

ABNORMAL_SCALE = rule("quant-scale", "range", "error", "A quantisation scale is infinite, NaN or subnormal.")

# The registers of `data_copy` from L0C.
PRE_QUANT = "fixpipe_pre_quant"  # its deq_scalar
SCALES = "fixpipe_scales"  # the operand in the Fixpipe buffer that has a parameter for each column
MATRICES = "fixpipe_matrices"  # its nd_num, src_nd_stride and dst_nd_stride
_ONE_MATRIX = (1, 0, 0)
_EXPONENT = 0x7F80_0000


class FixpipeConfig(Struct, frozen=True):
    """The layout of Fixpipe's output. On 3510 `is_to_ub` picks UB or L1; None takes dst's buffer."""

    layout: CO2Layout
    is_to_ub: bool | None = None

    @classmethod
    def cfg_nz(cls) -> "FixpipeConfig":
        return cls(CO2Layout.NZ)

    @classmethod
    def cfg_row_major(cls) -> "FixpipeConfig":
        return cls(CO2Layout.ROW_MAJOR)

    @classmethod
    def cfg_column_major(cls) -> "FixpipeConfig":
        return cls(CO2Layout.COLUMN_MAJOR)


class FixpipeParamsV220(Struct):
    """`src_stride` counts rows of 16 elements: normally Mmad's m rounded up to 16.

    `dst_stride` is the pitch of rows in elements for ND, and of column groups in 32 B blocks for NZ.
    `src_nd_stride` counts fractals, and `dst_nd_stride` elements. The 950 has the units of FixpipeParamsArch3510.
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
    unit_flag: int = 0
    clip_relu_pre: int = 0
    elt_wise_op: int = 0
    sid: int = 0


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
    registers = core.registers
    values = ("fixpipe", astuple(params), row_major, registers.get(ATOMIC))
    # The vendor's library passes these through the registers that `data_copy` reads.
    if params.deq_scalar:
        registers.set(PRE_QUANT, params.deq_scalar, where)
    if row_major:
        registers.set(MATRICES, (params.nd_num, params.src_nd_stride, params.dst_nd_stride), where)
    if workspace is None:
        core.issue(where, _plan, values, dst, src)
    else:
        core.issue(where, _plan, values, dst, src, workspace)


def copy_from_l0c(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: DataCopyCO12DstParams
) -> None:
    """What `fixpipe` takes as parameters beyond these comes from registers."""
    if params.clip_relu_pre or params.elt_wise_op:
        raise Unsupported("npusim does not simulate clip_relu_pre and elt_wise_op of DataCopyCO12DstParams")
    get = core.registers.get
    nd_num, src_nd_stride, dst_nd_stride = get(MATRICES, _ONE_MATRIX) if params.nz2nd_en else _ONE_MATRIX
    full = FixpipeParamsV220(
        *(params.n_size, params.m_size, params.src_stride, params.dst_stride, params.quant_pre),
        *(get(PRE_QUANT, 0), nd_num, src_nd_stride, dst_nd_stride),
        *(bool(params.relu_pre), params.unit_flag, params.channel_split),
    )
    operands = [dst, src]
    if params.quant_pre in CONVERSIONS and CONVERSIONS[params.quant_pre].per_column:
        operands.append(get(SCALES) or start_of(Buffer.FB, DataType.UINT64, where))
    core.issue(where, _plan, ("data_copy", astuple(full), params.nz2nd_en, get(ATOMIC)), *operands)


def is_abnormal(parameters: Any) -> Any:
    """For one 64-bit parameter or an array of them: whether the chip cannot multiply by its scale."""
    exponent = parameters & _EXPONENT
    return (exponent == _EXPONENT) | ((exponent == 0) & (parameters & SCALE_MASK & 0x7F_FFFF != 0))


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
    # The 950 takes these fields in the units of its own struct. Only its `data_copy` converts the NZ stride.
    in_rows = target.features.extended_fixpipe
    in_blocks = not nd and (name == "data_copy" or not in_rows)
    layout, most_rows = CO2Layout.ROW_MAJOR if nd else CO2Layout.NZ, 8192 if nd and not in_rows else None
    drain = checked_drain(draft, p, layout, most_rows, "blocks" if in_blocks else "elements")
    matrices = draft.field("nd_num", p.nd_num, unit="matrices")
    if in_blocks:
        drain.dst_stride = drain.dst_stride * BLOCK * 8 // draft.dst.bits
        draft.bounds_hints[0] = "for NZ, dst_stride counts 32 B blocks"
    elif nd and matrices != 1:
        drain.matrices = matrices
        most, low, unit, bits = (None, 0, "rows", 32) if in_rows else (512, 1, "fractals", 16)
        stride = draft.field("src_nd_stride", p.src_nd_stride, most, low=low, unit=unit)
        drain.src_matrix_stride = stride if in_rows else LINE * stride
        drain.dst_matrix_stride = draft.field(
            "dst_nd_stride", p.dst_nd_stride, low=1, bits=bits, unit="elements"
        )
    if name == "data_copy":
        draft.causes.append(
            Cause(PRE_QUANT, (QUANT_PARAMETER.name, ABNORMAL_SCALE.name), "correct it on {line}")
        )
    if name == "data_copy" and matrices > 1:
        advice = (
            f"{{line}} makes it move {matrices:,} matrices; call set_fixpipe_nz2nd_flag with this copy's own"
        )
        draft.causes.append(Cause(MATRICES, ("bounds",), advice))
    return plan_drains(draft, [drain], atomic, "the 32 B blocks" if in_blocks else "the elements")


def plan_drains(
    draft: CopyDraft, drains: list[Drain], atomic: Atomic | None, nz_unit: str = "the elements"
) -> Plan:
    """The plan of a whole result, or of its two equal halves."""
    p, size = drains[0], draft.dst.bits // 8
    _check_options(draft, p, p.layout is not CO2Layout.NZ)
    if not _check_conversion(draft, p):
        return draft.nothing()
    # The vendor's library puts a barrier before the instruction, except in one form into L1.
    into_l1 = draft.dst.buffer is Buffer.L1 and draft.target.features.fixpipe_only_narrow_nz_into_l1
    draft.waits_for_pipe = draft.name == "fixpipe" and (not into_l1 or CONVERSIONS[p.quant_pre].per_column)
    if draft.dst.buffer is Buffer.GM and p.layout is CO2Layout.NZ:
        draft.alignments[0] = BLOCK
    steps = [step for drain in drains for step in drain_steps(draft, drain)]
    if p.layout is CO2Layout.NZ:
        bursts = ceil_div(p.n_size, p.group_width(size))
        if steps:
            draft.warn_of_overlap(steps[0].dst, f"for NZ, dst_stride counts {nz_unit} of a group of columns")
    else:
        is_nd = p.layout is CO2Layout.ROW_MAJOR
        bursts, length = (p.m_size, p.n_size) if is_nd else (p.n_size, p.m_size)
        draft.warn_of_overlap(
            Footprint(0, 0, (p.matrices, bursts, length), (p.dst_matrix_stride, p.dst_stride, 1)),
            f"for {'ND' if is_nd else 'DN'}, dst_stride counts elements and should be at least {length:,}",
        )
    draft.bounds_hints[1] = f"each {LINE} columns start src_stride, {p.src_stride:,}, rows after the last"
    matrices = len(drains) * p.matrices
    return draft.transfer(
        under_atomic_mode(draft, steps, atomic),
        matrices * p.m_size * p.n_size * size,
        unit_flag=p.unit_flag,
        bursts=matrices * bursts,
        style="plain" if p.layout is CO2Layout.NZ else "nz2nd",
        source_bytes=draft.nbytes(matrices * p.m_size * p.n_size),
    )


def checked_drain(
    draft: CopyDraft, p: Any, layout: CO2Layout, most_rows: int | None, stride_unit: str
) -> Drain:
    """Check the fields that every parameter struct has, and give one matrix as the chip would see it."""
    if p.quant_pre not in CONVERSIONS:
        raise InputError(f"{draft.name}: quant_pre is {p.quant_pre!r}, which is not one of QuantModes")
    if not isinstance(p.deq_scalar, int):
        raise InputError(
            f"{draft.name}: deq_scalar is {p.deq_scalar!r}, but it holds bits; for a scale, pass "
            "int(numpy.float32(scale).view(numpy.uint32))"
        )
    drain = Drain(
        layout,
        draft.field("n_size", p.n_size, 4095, unit="columns"),
        draft.field("m_size", p.m_size, most_rows, unit="rows"),
        draft.field("src_stride", p.src_stride, unit="rows"),
        draft.field("dst_stride", p.dst_stride, low=1, bits=32, unit=stride_unit),
        QuantModes(p.quant_pre),
        p.deq_scalar % (1 << 64),
        p.relu_en,
        checked_unit_flag(draft, p.unit_flag),
        p.is_channel_split,
    )
    multiple = 8 if p.is_channel_split else LINE
    if layout is CO2Layout.NZ and drain.n_size % multiple:
        draft.report(
            FIELD_RANGE,
            f"n_size is {drain.n_size:,} columns, but NZ output needs a multiple of {multiple}; round it up",
        )
        drain.n_size = round_up(drain.n_size, multiple)
    return drain


def _check_options(draft: CopyDraft, p: Drain, nd: bool) -> None:
    to_gm_as_float = draft.dst.buffer is Buffer.GM and draft.dst.dtype is DataType.FP32
    if p.is_channel_split and (nd or p.unit_flag or not to_gm_as_float):
        draft.report(
            FIXPIPE_OPTIONS, "channel split needs float32 NZ output to GM and no unit flag; switch it off"
        )
    if (
        draft.dst.buffer is Buffer.L1
        and draft.target.features.fixpipe_only_narrow_nz_into_l1
        and (nd or draft.dst.bits > 16)
    ):
        draft.report(
            FIXPIPE_OPTIONS,
            f"architecture {draft.target.arch} writes L1 only as NZ and in a narrower type; use "
            "FixpipeConfig.cfg_nz and a quant_pre such as F322F16",
        )


def _check_conversion(draft: CopyDraft, p: Drain) -> bool:
    """Whether the types, the mode and its parameters give a result."""
    conversion, types = CONVERSIONS[p.quant_pre], (draft.src.dtype, draft.dst.dtype)
    if types not in conversion.types:
        fitting = " or ".join(
            mode.name
            for mode, other in CONVERSIONS.items()
            if types in other.types and other.only_on in (None, draft.arch)
        )
        draft.report(
            DTYPE_MISMATCH,
            f"quant_pre {p.quant_pre.name} does not turn {types[0]} into {types[1]}; "
            f"{f'use {fitting}' if fitting else 'no mode does, so change the type of dst'}",
        )
        return False
    if conversion.only_on not in (None, draft.arch):
        message = f"architecture {draft.target.arch} has no quant_pre {p.quant_pre.name}"
        draft.report(UNSUPPORTED_DTYPE, f"{message}; convert on the vector unit instead")
    if conversion.per_column:
        return _check_workspace(draft, p)
    if conversion.scaled and is_abnormal(p.deq_scalar):
        message = (
            f"the scale of {p.quant_pre.name}, {p.deq_scalar & 0xFFFF_FFFF:#x}, is infinite, NaN or subnormal"
        )
        draft.report(ABNORMAL_SCALE, f"{message}; give the bits of a normal float32, not a whole number")
    elif conversion.scaled and not p.deq_scalar & SCALE_MASK:
        message = (
            f"{p.quant_pre.name} has a scale of 0; put a float32's bits into bits 0 to 31 of its parameter"
        )
        draft.report(QUANT_PARAMETER, message)
    elif conversion.scaled and not draft.dst.dtype.is_float:
        signed = bool(p.deq_scalar >> SIGNED_BIT & 1)
        if signed != (draft.dst.dtype is DataType.INT8):
            draft.report(
                QUANT_PARAMETER,
                f"bit {SIGNED_BIT} of the parameter makes results saturate as {'int8' if signed else 'uint8'}, but "
                f"dst is {draft.dst.dtype}; {'clear' if signed else 'set'} that bit",
            )
    return True


def _check_workspace(draft: CopyDraft, p: Drain) -> bool:
    wanted = f"{p.quant_pre.name} takes a uint64 per column from cbuf_workspace"
    if "cbuf_workspace" not in draft.roles:
        draft.report(FIXPIPE_OPTIONS, f"{wanted}, and there is none; pass an L1 tensor before the parameters")
        return False
    workspace = draft.ports[2]
    if draft.name == "fixpipe" and workspace.buffer not in (
        Buffer.L1,
        Buffer.FB,
    ):  # there after set_fix_pipe_config
        draft.report(NO_PATH, f"{wanted} in L1, but it is in {workspace.buffer.name}; copy it to L1 first")
        return False
    if workspace.bits != 64:
        draft.report(DTYPE_MISMATCH, f"{wanted}, but it is {workspace.dtype}; declare it as uint64")
    return True
