"""`copy`: UB to UB on the vector pipe, with a mask and strides."""

from msgspec.structs import astuple

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, NO_PATH, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.vector import overlap
from npusim.isa.vector.checks import REPEAT, VectorDraft
from npusim.isa.vector.elementwise import source_gaps
from npusim.isa.vector.lanes import Span, Track, Walk, cells, checked_count, lanes_of, plan_walk, row
from npusim.isa.vector.masks import Choice, MaskArgument, choose
from npusim.isa.vector.overlap import Gap
from npusim.isa.vector.params import CopyRepeatParams
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target, VendorCheck
from npusim.program.steps import Move
from npusim.program.work import VectorPass, VectorWork

_MAX_REPEAT_SIZE = 4095
_MOST_LANES = 1 << 20  # in counter mode; more than any UB holds


def copy(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    mask: MaskArgument,
    repeat_time: int,
    params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """In counter mode the mask counts the elements of each repeat, and `repeat_time` still applies."""
    choice = choose(core, mask, repeat_time, is_set_mask)
    strides = astuple(params)
    (distance,) = source_gaps((0, repeat_time), strides, dst, src)
    core.issue(where, _plan, (choice, repeat_time, distance, *strides), dst, src)


def copy_counted(core: Issuer, where: Location, dst: Operand, src: Operand, count: int) -> None:
    nbytes = count * src.port.bits >> 3
    core.issue(where, _plan_counted, (count, overlap.gap(dst, nbytes, src, nbytes)), dst, src)


def _plan_counted(target: Target, ports: tuple[Port, ...], count: int, distance: Gap) -> Plan:
    draft = VectorDraft("copy", target, ports)
    if not (
        draft.is_950("the count form")
        and draft.in_ub()
        and draft.same_dtype(0, 1)
        and checked_count(draft, count)
    ):
        return draft.nothing()
    walk = Walk.counted(lanes_of(draft.dtype(0)), count)
    overlap.check(draft, walk, walk.dense(0, draft.dtype(0)), walk.dense(1, draft.dtype(0)), distance)
    dst, src = (row(side, draft.dtype(0), count) for side in (0, 1))
    work = VectorWork((VectorPass("simple", ceil_div(dst.high, REPEAT), dst.width),), copied=dst.high)
    return draft.finish(Pipe.V, [Move(dst, src)], work)


def _plan(
    target: Target, ports: tuple[Port, ...], choice: Choice, repeats: int, distance: Gap, *strides: int
) -> Plan:
    draft = VectorDraft("copy", target, ports)
    if not target.features.vector_copy:
        draft.report(NO_PATH, f"architecture {target.arch} has no copy; use data_copy from UB to UB", "path")
        return draft.nothing()
    widths = (1, 2, 4, 8) if target.features.copies_any_width else (2, 4)
    if not (draft.in_ub("path") and draft.same_dtype(0, 1) and draft.has_width(0, *widths, vendor="dtype")):
        return draft.nothing()
    draft.vendor += [
        VendorCheck("align", "an operand is off a block", side, alignment=BLOCK) for side in (0, 1)
    ]
    dtype = draft.dtype(0)
    tracks = [
        Track(
            side,
            dtype,
            draft.stride(f"{role}_stride", strides[side]),
            draft.field(
                f"{role}_repeat_size", int(strides[2 + side]), _MAX_REPEAT_SIZE, unit="blocks", vendor="range"
            ),
        )
        for side, role in enumerate(draft.roles)
    ]
    walk = _walk(draft, lanes_of(dtype), choice, repeats)
    if not walk.spans:
        return draft.nothing()
    (span,) = walk.spans
    if span.reach <= walk.lanes:
        overlap.check(draft, walk, tracks[0], tracks[1], distance)
    dst, src = cells(span, tracks)
    if target.features.checker_sees_vector_copy_extents:
        draft.vendor += [
            VendorCheck("extent", "the highest lane lies past the tensor", side.operand, side.high)
            for side in (dst, src)
        ]
    work = VectorWork(
        (VectorPass("simple", span.repeats * ceil_div(span.reach, walk.lanes), dst.width),),
        (walk.stream(tracks[0], writes=True), walk.stream(tracks[1])),
        copied=span.repeats * span.bits.bit_count() * dst.width,
    )
    return draft.finish(Pipe.V, [Move(dst, src)], work)


def _walk(draft: VectorDraft, lanes: int, choice: Choice, repeats: int) -> Walk:
    count, repeats_unless_counting = choice
    if repeats_unless_counting is not None or isinstance(count, tuple):
        return plan_walk(draft, lanes, choice, "repeat_time")
    count, repeats = (
        min(checked_count(draft, count, "mask"), _MOST_LANES),
        draft.repeats("repeat_time", repeats),
    )
    has_work = count and draft.has_work(repeat_time=repeats)
    return Walk(lanes, (Span(0, repeats, (1 << count) - 1),) if has_work else ())
