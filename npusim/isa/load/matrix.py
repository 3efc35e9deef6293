"""LoadData 2D and 2Dv2: whole fractals from GM or L1, copied or transposed."""

from msgspec import Struct

from npusim.isa.draft import FIELD_RANGE, NO_OP, Draft
from npusim.isa.load import vendor
from npusim.isa.load.fractals import SQUARE_FRACTALS, Loop, copy_fractals, transpose_squares
from npusim.isa.load.support import (
    GM,
    IGNORED_FIELD,
    L0B,
    L1,
    LOADS,
    UNCONFIRMED,
    check_operands,
    pipe_from,
)
from npusim.program.findings import rule
from npusim.program.plan import Plan, Port, Target

TRANSPOSE_DTYPE = rule(
    "load-transpose-dtype", "dtype", "error", "This form of load cannot transpose elements of this width."
)
TRANSPOSE_FROM_GM = rule(
    "load-transpose-from-gm",
    "route",
    "error",
    "A load from GM drops `if_transpose`; only L1 sources transpose.",
)
PARTIAL_SQUARE = rule(
    "load-partial-square",
    "alignment",
    "error",
    "A transposing load covers only part of a square of fractals.",
)
FRACTAL_STRIDE = rule(
    "load-fractal-stride",
    "range",
    "warning",
    "A load's destination stride does not suit the height of what it loads, so columns overlap or lie apart.",
)


class LoadData2DParams(Struct):
    """Fractal `start_index + i * src_stride` goes to fractal `i * (dst_gap + 1)`; a fractal is 512 B."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 0
    sid: int = 0
    dst_gap: int = 0
    if_transpose: bool = False
    addr_mode: int = 0


class LoadData2DParamsV2(Struct):
    """A window of an Nz matrix: m counts 16 rows, k counts 32 B, and strides count fractals per column."""

    m_start_position: int = 0
    k_start_position: int = 0
    m_step: int = 0
    k_step: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    if_transpose: bool = False
    sid: int = 0


def plan_2d(target: Target, ports: tuple[Port, ...], *fields: int) -> Plan:
    start, repeats, stride, sid, gap, if_transpose, addr_mode = fields
    draft, chip = Draft("load_data", target, ports), LOADS[target.arch]
    dst, src = ports
    start = draft.field("start_index", start, unit="fractals", fix="offset src instead")
    repeats = draft.field("repeat_times", repeats, bits=8)
    stride = draft.field("src_stride", stride, unit="fractals")
    gap = draft.field("dst_gap", gap, unit="fractals")
    draft.field("sid", sid, 15, bits=8, fix="leave it 0")
    descends = draft.field("addr_mode", addr_mode, 1, bits=8, fix="use 0 to count up or 1 to count down")
    vendor.check_2d(draft, start, repeats, stride, gap)
    if not check_operands(draft, "2D"):
        return draft.finish(pipe_from(src.buffer))
    transposes = bool(if_transpose) and _reads_l1(draft) and _keeps_2d_transpose(draft)
    if repeats == 0:
        draft.report(NO_OP, "repeat_times is 0, so nothing is loaded")
        return draft.finish(pipe_from(src.buffer))
    if descends and chip.gm_counts_down and (src.buffer, dst.buffer) == (GM, L1):
        stride = -stride
    elif descends:
        draft.report(
            IGNORED_FIELD,
            f"addr_mode 1 has no effect from {src.buffer.name} to {dst.buffer.name} on architecture "
            f"{target.arch}, so the source counts up; load fractal by fractal to count down",
        )
    if gap and chip.drops_dst_gap:
        draft.report(
            IGNORED_FIELD,
            f"architecture {target.arch} drops dst_gap {gap:,} and packs the fractals; use a call for each fractal",
        )
        gap = 0
    loops = [Loop(repeats, gap + 1, stride)]
    if chip.runs_2d_as_2dv2:
        start, loops = _as_2dv2(draft, start, loops[0], transposes)
        if loops[-1].times == 0:
            return draft.finish(pipe_from(src.buffer))
    draft.bounds_hints[0] = f"repeat_times {repeats} moves fractals of 512 B, {loops[0].dst_stride:,} apart"
    draft.bounds_hints[1] = f"it takes {repeats} x 512 B from fractal {start:,} on, {stride:,} fractals apart"
    if transposes:
        return transpose_squares(draft, 16, start, *loops, Loop(1, 1, 1))
    return copy_fractals(draft, start, *loops)


def plan_2dv2(target: Target, ports: tuple[Port, ...], *fields: int) -> Plan:
    m_start, k_start, m_step, k_step, src_stride, dst_stride, if_transpose, sid = fields
    draft = Draft("load_data", target, ports)
    dst, src = ports
    m_start = draft.field("m_start_position", m_start, unit="x 16 rows", fix="offset src instead")
    k_start = draft.field("k_start_position", k_start, unit="x 32 B", fix="offset src instead")
    m_step = draft.field("m_step", m_step, bits=8, unit="x 16 rows")
    k_step = draft.field("k_step", k_step, bits=8, unit="x 32 B")
    src_stride = _signed_stride(draft, src_stride)
    dst_stride = draft.field("dst_stride", dst_stride, unit="fractals")
    draft.field("sid", sid, 15, bits=8, fix="leave it 0")
    vendor.check_2dv2(draft)
    if not check_operands(draft, "2Dv2"):
        return draft.finish(pipe_from(src.buffer))
    transposes = bool(if_transpose) and _reads_l1(draft)
    if m_step == 0 or k_step == 0:
        draft.report(NO_OP, f"m_step is {m_step} and k_step is {k_step}, so nothing is loaded")
        return draft.finish(pipe_from(src.buffer))
    first = k_start * abs(src_stride) + m_start
    draft.bounds_hints[1] = (
        f"it takes {k_step} columns of {m_step} x 512 B from fractal {first:,} on, {src_stride:,} fractals apart"
    )
    if not transposes:
        _note_columns(draft, k_step, m_step, dst_stride)
        return copy_fractals(draft, first, Loop(k_step, dst_stride, src_stride), Loop(m_step, 1, 1))

    # A square's fractals are stacked, except that those of 32-bit elements lie side by side.
    fractals = SQUARE_FRACTALS[dst.bits]
    tall, wide = (1, fractals) if dst.bits == 32 else (fractals, 1)
    for name, step, unit in (("m_step", m_step, tall), ("k_step", k_step, wide)):
        if step % unit:
            draft.report(
                PARTIAL_SQUARE,
                f"{name} is {step}, but a transpose of {dst.dtype} needs a multiple of {unit}; "
                f"pad the matrix and use {step + -step % unit}",
            )
    down = Loop(-(-m_step // tall), wide * dst_stride, tall)
    across = Loop(-(-k_step // wide), tall, wide * src_stride)
    _note_columns(draft, down.times * wide, across.times * tall, dst_stride)
    within = Loop(fractals, dst_stride, src_stride) if dst.bits == 32 else Loop(fractals, 1, 1)
    return transpose_squares(draft, dst.bits, first, across, down, within)


def _reads_l1(draft: Draft) -> bool:
    if draft.ports[1].buffer is GM:
        draft.report(
            TRANSPOSE_FROM_GM,
            "if_transpose is dropped when the source is GM; load into L1 first and transpose from there",
        )
    return draft.ports[1].buffer is L1


def _keeps_2d_transpose(draft: Draft) -> bool:
    dst, arch = draft.ports[0], draft.target.arch
    chip = LOADS[arch]
    if dst.bits == 4 and chip.documents_int4_transpose:
        draft.report(
            UNCONFIRMED,
            f"the documentation allows if_transpose for {dst.dtype} on architecture {arch}, but the vendor's "
            "source drops it, as npusim does; supply the matrix already transposed",
        )
    elif dst.bits != 16:
        others = {"Transpose": "load_data_with_transpose", "2Dv2": "LoadData2DParamsV2"}
        choices = "".join(f", or use {name}" for form, name in others.items() if form in chip.forms)
        draft.report(
            TRANSPOSE_DTYPE,
            f"if_transpose works on 16-bit types only, and a {dst.dtype} fractal is 16 x {256 // dst.bits}; "
            f"supply the matrix already transposed (B as N x K){choices}",
        )
    return dst.bits != 4


def _as_2dv2(draft: Draft, start: int, loop: Loop, transposes: bool) -> tuple[int, list[Loop]]:
    """The first fractal and the loops of the 2Dv2 call that the vendor's library puts in a 2D call's place."""
    dst, src = draft.ports
    first = 0 if transposes and dst.buffer is L0B else start * loop.src_stride
    height = loop.src_stride % 256 if src.buffer is GM else 1
    changes = []
    if first != start:
        changes.append(f"starts at fractal {first:,}, not at start_index {start:,}")
    if height != 1:
        changes.append(f"moves src_stride = {height} fractals in each repeat, not 1")
    # Otherwise the gap is applied: the manual says not, but the vendor's samples rely on it.
    if transposes and loop.dst_stride > 1 and loop.times > 1:
        changes.append("drops dst_gap")
    if changes:
        draft.report(
            UNCONFIRMED,
            f"on architecture {draft.target.arch} the vendor's source runs 2D as 2Dv2, and so does npusim: it "
            f"{' and '.join(changes)}; use LoadData2DParamsV2",
        )
    return first, [loop._replace(dst_stride=1) if transposes else loop, Loop(height, 1, 1)]


def _signed_stride(draft: Draft, stride: int) -> int:
    stride = draft.whole("src_stride", stride)
    wrapped = (stride + (1 << 31)) % (1 << 32) - (1 << 31)
    if wrapped != stride:
        draft.report(
            FIELD_RANGE,
            f"src_stride is {stride:,} fractals, which does not fit a signed 32-bit field, so the chip would "
            f"use {wrapped:,}; split the call",
        )
    return wrapped


def _note_columns(draft: Draft, columns: int, height: int, stride: int) -> None:
    draft.bounds_hints[0] = f"it stores {columns} columns of {height} x 512 B, {stride:,} fractals apart"
    if columns > 1 and stride < height:
        draft.report(
            FRACTAL_STRIDE,
            f"dst_stride is {stride} fractals but each column has {height}, so columns overwrite each other; "
            f"use at least {height}",
        )
