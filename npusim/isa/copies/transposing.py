"""The 950's other ways from a matrix in GM to NZ in L1: from its transpose (DN), and with rows of 4 elements."""

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from npusim.isa.copies.draft import CopyDraft
from npusim.isa.copies.fractals import MAX_NZ_ROWS, Nd2NzParams
from npusim.isa.copies.paths import Form
from npusim.isa.draft import BLOCK, FIELD_RANGE, ceil_div, round_up
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Fill, Move, Step

_SMALL_C0 = 4
_ZERO = np.zeros((), np.uint8)


class Dn2NzParams(Struct):
    """As Nd2NzParams, but GM holds each matrix transposed: `d_value` rows of `n_value` elements."""

    dn_num: int = 0
    n_value: int = 0
    d_value: int = 0
    src_dn_matrix_stride: int = 0
    src_d_value: int = 0
    dst_nz_c0_stride: int = 0
    dst_nz_n_stride: int = 0
    dst_nz_matrix_stride: int = 0


def copy_dn2nz(core: Issuer, where: Location, dst: Operand, src: Operand, params: Dn2NzParams) -> None:
    core.issue(where, _plan, (Dn2NzParams, astuple(params), False), dst, src)


def copy_small_c0(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: Nd2NzParams | Dn2NzParams
) -> None:
    """Rows of at most 4 elements are padded to 4, not to a block, and lie end to end."""
    core.issue(where, _plan, (type(params), astuple(params), True), dst, src)


def _plan(
    target: Target, ports: tuple[Port, ...], kind: type[Struct], fields: tuple[int, ...], small: bool
) -> Plan:
    draft, names, p = CopyDraft("data_copy", target, ports), kind.__struct_fields__, Dn2NzParams(*fields)
    draft.has_vendor_ids = False
    sizes = dict(zip(names[:3], fields, strict=False))
    if not draft.route(Form.SMALL_C0 if small else Form.DN2NZ) or draft.is_empty(**sizes):
        return draft.nothing()
    draft.require_one_dtype()
    draft.require_widths((0.5, 1, 2, 4))
    size = max(draft.src.bits // 8, 1)  # the fields count 4-bit elements in pairs
    count = draft.field(names[0], p.dn_num, 4095, unit="matrices")
    n = draft.field("n_value", p.n_value, MAX_NZ_ROWS, unit="rows")
    d = draft.field("d_value", p.d_value, _SMALL_C0 if small else (1 << 21) - 1, bits=32, unit="elements")
    src_next = draft.wide_stride(names[3], p.src_dn_matrix_stride, 0, "elements") * size
    pitch = draft.wide_stride("src_d_value", p.src_d_value, 1, "elements") * size
    dst_next = draft.field("dst_nz_matrix_stride", p.dst_nz_matrix_stride, bits=32) * size // BLOCK * BLOCK
    if draft.src.bits == 4 and kind is Dn2NzParams and n % 2:
        draft.report(FIELD_RANGE, f"n_value is {n:,}, but must be even for {draft.src.dtype}; pad the matrix")
    if small:
        lanes, column, row = _SMALL_C0, round_up(n * _SMALL_C0 * size, BLOCK), _SMALL_C0 * size
    else:
        lanes = BLOCK // size
        column, row = (
            BLOCK * draft.field(name, getattr(p, name), MAX_NZ_ROWS, low=1, unit="blocks")
            for name in names[5:7]
        )
    along_n, along_d = (size, pitch) if kind is Dn2NzParams else (pitch, size)
    whole, tail = divmod(d, lanes)
    steps: list[Step] = [
        Move(
            Footprint(
                0, first * column, (count, groups, n, width), (dst_next, column, row, size), f"u{size}"
            ),
            Footprint(
                1,
                first * lanes * along_d,
                (count, groups, n, width),
                (src_next, lanes * along_d, along_n, along_d),
                f"u{size}",
            ),
        )
        for first, groups, width in ((0, whole, lanes), (whole, 1, tail))
    ]
    matrices = (count, dst_next)
    zeros = [Footprint.bursts(0, whole * column + tail * size, -d % lanes * size, matrices, (n, row))]
    if small:
        zeros.append(Footprint.bursts(0, n * row, column - n * row, matrices))
    draft.warn_of_overlap(
        Footprint(0, 0, (count, ceil_div(d, lanes), n), (dst_next, column, row), f"V{lanes * size}"),
        f"plain NZ has dst_nz_c0_stride of at least the {n:,} rows, and matrices that lie apart",
    )
    if tail:
        draft.bounds_hints[0] = f"it pads d_value {d:,} to {round_up(d, lanes):,}, a multiple of {lanes}"
    return draft.transfer(
        [*steps, *(Fill(cells, _ZERO) for cells in zeros)],
        count * n * d * size,
        padding=sum(cells.cells for cells in zeros),
        bursts=count * (d if kind is Dn2NzParams else n),
        style="nd2nz",
    )
