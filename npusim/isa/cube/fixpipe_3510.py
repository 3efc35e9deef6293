"""The 950's own Fixpipe parameters, which add transposed (DN) output and the choice between the two UBs."""

from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from npusim.chip.hardware import Buffer
from npusim.errors import InputError
from npusim.isa.copies.atomics import ATOMIC, Atomic
from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.paths import Form
from npusim.isa.cube.conversions import QuantModes
from npusim.isa.cube.drain import CO2Layout, Drain
from npusim.isa.cube.fixpipe import FIXPIPE_OPTIONS, checked_drain, plan_drains
from npusim.isa.cube.shared import LINE, in_second_ub
from npusim.isa.draft import BLOCK, FIELD_RANGE, NO_PATH, round_up
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target

_SPLIT_M, _SPLIT_N = 1, 2


class Nz2NdParams(Struct):
    """Several matrices as ND. `src_nd_stride` counts rows of 16 elements, and `dst_nd_stride` elements."""

    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0


class Nz2DnParams(Struct):
    """As Nz2NdParams, for DN. Source rows lie `src_nz_c0_stride` rows apart, so that is normally 1."""

    dn_num: int = 1
    src_nz_matrix_stride: int = 0
    dst_dn_matrix_stride: int = 0
    src_nz_c0_stride: int = 0


class FixpipeParamsArch3510(Struct):
    """Unlike in FixpipeParamsV220, `dst_stride` counts elements in every layout.

    Into UB, `dual_dst_ctl` 0 writes that of vector core `sub_block_id`. 1 gives each vector core half of the
    rows, and 2 half of the columns, at the same address.
    """

    n_size: int = 0
    m_size: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: int = 0
    relu_en: bool = False
    unit_flag: int = 0
    dual_dst_ctl: int = 0
    sub_block_id: int = 0
    is_channel_split: bool = False
    params: Nz2NdParams | Nz2DnParams | None = None


_MATRICES: dict[CO2Layout, type[Nz2NdParams | Nz2DnParams]] = {
    CO2Layout.ROW_MAJOR: Nz2NdParams,
    CO2Layout.COLUMN_MAJOR: Nz2DnParams,
}


def fixpipe_3510(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    params: FixpipeParamsArch3510,
    layout: CO2Layout,
    workspace: Operand | None = None,
) -> None:
    """The second half of a split result is the last operand."""
    matrices: tuple[int, ...] = (1, 0, 0)
    if kind := _MATRICES.get(layout):
        given = params.params or kind()
        if type(given) is not kind:
            name = CO2Layout(layout).name
            raise InputError(f"fixpipe to {name} takes {kind.__name__} as params, not {type(given).__name__}")
        matrices = astuple(given)
    operands = [dst, src] if workspace is None else [dst, src, workspace]
    if dst.port.buffer is Buffer.UB:
        if params.dual_dst_ctl in (_SPLIT_M, _SPLIT_N):
            operands.append(in_second_ub(dst))
        elif params.sub_block_id:
            operands[0] = in_second_ub(dst)
    values = (astuple(params)[:-1], matrices, layout, workspace is not None, core.registers.get(ATOMIC))
    core.issue(where, _plan, values, *operands)


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    fields: tuple[Any, ...],
    matrices: tuple[int, ...],
    layout: CO2Layout,
    has_workspace: bool,
    atomic: Atomic | None,
) -> Plan:
    draft, p = CopyDraft("fixpipe", target, ports), FixpipeParamsArch3510(*fields)
    draft.has_vendor_ids = False
    draft.roles = (*draft.roles[: 2 + has_workspace], "dst in the second UB")[: len(ports)]
    if not draft.target.features.extended_fixpipe:
        draft.report(
            NO_PATH, f"architecture {target.arch} has no FixpipeParamsArch3510; use FixpipeParamsV220"
        )
    layout = CO2Layout(layout)
    names = _MATRICES.get(layout, Nz2NdParams).__struct_fields__
    if not draft.route(Form.FIXPIPE) or draft.is_empty(
        n_size=p.n_size, m_size=p.m_size, **{names[0]: matrices[0]}
    ):
        return draft.nothing()
    drain = checked_drain(draft, p, layout, None, "elements")
    if layout is CO2Layout.COLUMN_MAJOR:
        drain.src_row_stride = draft.field(names[3], matrices[3], low=1, unit="rows")
    drain.matrices = draft.field(names[0], matrices[0], unit="matrices")
    if drain.matrices > 1:
        drain.src_matrix_stride = draft.field(names[1], matrices[1], unit="rows")
        drain.dst_matrix_stride = draft.field(names[2], matrices[2], low=1, bits=32, unit="elements")
    _check_layout(draft, drain)
    if draft.dst.buffer is not Buffer.UB:
        return plan_drains(draft, [drain], atomic)
    draft.field("sub_block_id", p.sub_block_id, 1, bits=8, fix="use 0 or 1")
    split = draft.field("dual_dst_ctl", p.dual_dst_ctl, 2, bits=8, fix="use 1 to split m, or 2 to split n")
    return plan_drains(
        draft, _halves(draft, drain, split) if split in (_SPLIT_M, _SPLIT_N) else [drain], atomic
    )


def _check_layout(draft: CopyDraft, p: Drain) -> None:
    if p.unit_flag and p.src_row_stride != 1:
        draft.report(
            FIXPIPE_OPTIONS, "a unit flag needs src_nz_c0_stride 1; use set_flag and wait_flag instead"
        )
    if draft.dst.buffer is Buffer.GM or p.layout is CO2Layout.NZ:
        return
    name = "n_size" if p.layout is CO2Layout.ROW_MAJOR else "m_size"
    length, per_block = getattr(p, name), 8 * BLOCK // draft.dst.bits
    if length % per_block:
        draft.report(
            FIELD_RANGE,
            f"{name} is {length:,}, but a row in {draft.dst.buffer.name} must be whole blocks of {BLOCK} B; "
            f"round it up to {round_up(length, per_block):,}",
        )


def _halves(draft: CopyDraft, p: Drain, split: int) -> list[Drain]:
    if p.layout is CO2Layout.COLUMN_MAJOR or p.quant_pre is not QuantModes.NoQuant or p.relu_en:
        draft.report(
            FIXPIPE_OPTIONS,
            "dual_dst_ctl goes with neither DN output, quant_pre nor relu_en; make a call for each sub_block_id",
        )
    name, multiple = ("m_size", 2) if split == _SPLIT_M else ("n_size", 2 * LINE)
    size = round_up(getattr(p, name), multiple)
    if size != getattr(p, name):
        draft.report(
            FIELD_RANGE,
            f"{name} is {getattr(p, name):,}, but dual_dst_ctl {split} needs a multiple of {multiple}; "
            f"round it up to {size:,}",
        )
    first = replace(p, **{name: size // 2})
    start = {"first_row" if split == _SPLIT_M else "first_column": size // 2}
    return [first, replace(first, operand=len(draft.ports) - 1, **start)]
