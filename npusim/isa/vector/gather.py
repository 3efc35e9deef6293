"""Instructions that follow a table of byte offsets: gathers, scatter and bilinear interpolation."""

import numpy as np

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, NO_PATH, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.vector import overlap
from npusim.isa.vector.checks import DOCUMENTED_ARCH, REPEAT, VectorDraft
from npusim.isa.vector.lanes import lane_rows, lanes_of, plan_walk
from npusim.isa.vector.lookup import Known, Lookup, Peek, known_table
from npusim.isa.vector.masks import Choice, Mask
from npusim.isa.vector.overlap import Gap
from npusim.isa.vector.params import GatherRepeatParams
from npusim.isa.vector.scratch import SMALL_SCRATCH, spoil
from npusim.program.findings import Location, rule
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Step
from npusim.program.work import VectorPass, VectorWork
from npusim.tensors import DataType

REPEATED_OFFSET = rule(
    "repeated-offset",
    "race",
    "error",
    "A scatter sends two elements to one place, so either may end up there.",
)
GATHER_IN_PLACE = rule(
    "gather-in-place",
    "range",
    "warning",
    "A gather works in place, in a way that loses no element. Production kernels do so, but the manual rules it out.",
)

_HALVES = 16  # float16 lanes in a block


def by_element(
    core: Issuer,
    where: Location,
    peek: Peek,
    scatters: bool,
    dst: Operand,
    src: Operand,
    offsets: Operand,
    base: int,
    choice: Choice,
    repeat_stride: int = 8,
) -> None:
    """`gather`, where the offsets point into src, or `scatter`, where they point into dst."""
    count, repeats = choice
    entries = count if repeats is None else (repeats & 0xFF) * lanes_of(dst.port.dtype)
    assert not isinstance(entries, tuple)
    known = known_table(peek, offsets, entries, dst if scatters else src)
    values = (scatters, base, choice, repeat_stride, known, overlap.tensor_gap(dst, src))
    core.issue(where, _plan_elements, values, dst, src, offsets)


def _plan_elements(
    target: Target,
    ports: tuple[Port, ...],
    scatters: bool,
    base: int,
    choice: Choice,
    repeat_stride: int,
    known: Known,
    distance: Gap,
) -> Plan:
    roles = ("dst", "src", "dst_offset" if scatters else "src_offset")
    draft = VectorDraft("scatter" if scatters else "gather", target, ports, roles)
    if scatters and target.arch == DOCUMENTED_ARCH:
        draft.report(NO_PATH, f"architecture {target.arch} has no scatter; gather with the inverse offsets")
    widths = (2, 4) if target.arch == DOCUMENTED_ARCH else (1, 2, 4, 8)
    if not (
        draft.in_ub() and draft.same_dtype(0, 1) and draft.has_width(0, *widths) and draft.has_width(2, 4)
    ):
        return draft.nothing()
    dtype, regular = draft.dtype(0), int(scatters)
    walk = plan_walk(draft, lanes_of(dtype), choice)
    if not walk.spans:
        return draft.nothing()
    pitch = BLOCK * draft.stride(f"{roles[regular]}_rep_stride", repeat_stride)
    steps = []
    for span in walk.spans:
        table = lane_rows(span, 2, DataType.UINT32, 4 * walk.lanes)
        lookup = Lookup(draft, 1 - regular, table, known, base=int(base))
        lanes = lane_rows(span, regular, dtype, pitch)
        step = _scatter(draft, lookup, lanes, table) if scatters else _gather(lookup, lanes, table)
        if not scatters and _works_in_place(lanes, table, known, base, distance):
            message = "dst overlaps src, which the manual rules out; it works only with offsets like these"
            draft.report(GATHER_IN_PLACE, message)
        elif lookup.exact:
            overlap.forbid(draft, step.dst, step.sources[0], distance)
        steps.append(step)
    return draft.one_pass(steps, "gather", walk.repeats, sized_by=0)


def _works_in_place(dst: Footprint, table: Footprint, known: Known, base: int, distance: Gap) -> bool:
    """Whether each repeat only reorders its own elements, or every element that is read keeps its value."""
    if distance is None or not isinstance(known, bytes) or table.mask is not None:
        return False
    sources = table.load(np.frombuffer(known, np.uint8), 0).astype(np.int64) + base + distance
    repeats, lanes = np.indices(dst.shape)
    places = dst.low + repeats * dst.strides[0] + lanes * dst.strides[1]
    is_read = np.isin(places, sources)
    return np.array_equal(np.sort(sources), places) or bool(
        is_read.any() and (sources == places)[is_read].all()
    )


def _gather(lookup: Lookup, dst: Footprint, table: Footprint) -> Compute:
    return Compute(
        dst,
        (lookup.footprint, table),
        lambda *loaded: lookup.values(*loaded).reshape(dst.shape),
        lambda *tags: lookup.tags(*tags).reshape(dst.shape),
    )


def _scatter(draft: VectorDraft, lookup: Lookup, src: Footprint, table: Footprint) -> Compute:
    dst = lookup.footprint
    if lookup.exact:
        if dst.repeats_bytes:
            draft.report(REPEATED_OFFSET, "dst_offset holds a value twice; give each element its own place")
        return Compute(
            dst, (src, table), lambda values, _: values[..., None], lambda *tags: np.maximum(*tags)[..., None]
        )

    def function(values: Array, offsets: Array, old: Array) -> Array:
        live = ... if table.mask is None else table.mask
        new = old.copy()
        new.put(lookup.indices(offsets)[live], values[live], mode="clip")
        return new

    return Compute(dst, (src, table, dst), function, lambda *tags: np.zeros_like(tags[-1]))


def by_block(
    core: Issuer,
    where: Location,
    peek: Peek,
    dst: Operand,
    src: Operand,
    offsets: Operand,
    repeats: int,
    params: GatherRepeatParams,
) -> None:
    """`gatherb`: each repeat fetches eight blocks."""
    known = known_table(peek, offsets, 8 * (repeats & 0xFF), src)
    values = (repeats, params.dst_blk_stride, params.dst_rep_stride, known, overlap.tensor_gap(dst, src))
    core.issue(where, _plan_blocks, values, dst, src, offsets)


def _plan_blocks(
    target: Target,
    ports: tuple[Port, ...],
    repeats: int,
    block_stride: int,
    repeat_stride: int,
    known: Known,
    distance: Gap,
) -> Plan:
    draft = VectorDraft("gatherb", target, ports, ("dst", "src0", "offset"))
    repeats = draft.repeats("repeat_times", repeats)
    if not (
        draft.in_ub()
        and draft.same_dtype(0, 1)
        and draft.has_width(0, 1, 2, 4, 8)
        and draft.has_width(2, 4)
        and draft.has_work(repeat_times=repeats)
    ):
        return draft.nothing()
    size = ports[0].bits // 8
    strides = (
        BLOCK * draft.stride("dst_rep_stride", repeat_stride),
        BLOCK * draft.stride("dst_blk_stride", block_stride),
        size,
    )
    dst = Footprint(0, 0, (repeats, 8, BLOCK // size), strides, draft.dtype(0).numpy)
    table = Footprint(2, 0, (repeats, 8), (32, 4), np.uint32)
    lookup = Lookup(draft, 1, table, known, run=BLOCK // size)
    step = _gather(lookup, dst, table)
    if lookup.exact:
        overlap.forbid(draft, dst, lookup.footprint, distance)
    return draft.one_pass([step], "simple", repeats, sized_by=0)


def interpolate(
    core: Issuer,
    where: Location,
    peek: Peek,
    operands: tuple[Operand, Operand, Operand, Operand, Operand],
    mask: Mask,
    repeats: tuple[int, int],
    weight_per_block: bool,
    dst_strides: tuple[int, int],
) -> None:
    """`bilinear_interpolation` on (dst, src0, src0_offset, src1, scratch).

    `repeats` are (v_repeat, h_repeat), and `dst_strides` are (v_r_offset, dst_blk_stride).
    """
    _, pixels, offsets, weights, scratch = operands
    known = known_table(peek, offsets, 8 * (repeats[0] & 0xFF) * (repeats[1] & 0xFF), pixels)
    values = (mask, repeats, weight_per_block, dst_strides, known, weights.nbytes // 2, scratch.nbytes)
    core.issue(where, _plan_interpolation, values, *operands)


def _plan_interpolation(
    target: Target,
    ports: tuple[Port, ...],
    mask: Mask,
    repeats: tuple[int, int],
    weight_per_block: bool,
    dst_strides: tuple[int, int],
    known: Known,
    weight_count: int,
    scratch_bytes: int,
) -> Plan:
    roles = ("dst", "src0", "src0_offset", "src1", "shared_tmp_buffer")
    draft = VectorDraft("bilinear_interpolation", target, ports, roles)
    terms = draft.repeats("h_repeat", repeats[1])
    walk = plan_walk(draft, 8 * _HALVES, (mask, repeats[0]), "v_repeat")
    if not (
        draft.in_ub()
        and draft.same_dtype(0, 1, 3)
        and draft.takes(0, (DataType.FP16,))
        and draft.has_width(0, 2)
        and draft.has_width(2, 4)
        and draft.has_work(h_repeat=terms)
        and walk.spans
    ):
        return draft.nothing()
    (span,) = walk.spans
    rows, blocks, half = span.repeats, ceil_div(span.reach, _HALVES), draft.dtype(0).numpy
    selected = span.selected(blocks * _HALVES).reshape(blocks, _HALVES)
    strides = (
        2 * draft.field("v_r_offset", int(dst_strides[0])),
        BLOCK * draft.stride("dst_blk_stride", dst_strides[1]),
    )
    dst = Footprint(0, 0, (rows, blocks, _HALVES), (*strides, 2), half, selected)
    shape, used = (rows, terms, blocks), selected.max(axis=1)
    table = Footprint(2, 0, shape, (32 * terms, 32, 4), np.uint32, used)
    weights = Footprint(
        3, 0, shape, (16 * terms, 16, 2) if weight_per_block else (2 * terms, 2, 0), half, used
    )
    lookup = Lookup(draft, 1, table, known, run=_HALVES, mask=selected)

    def function(pixels: Array, offsets: Array, factors: Array) -> Array:
        with np.errstate(all="ignore"):
            products = lookup.values(pixels, offsets) * factors[..., None]
            total: Array = np.add.accumulate(products, axis=1)[:, -1]  # rounds every partial sum
        return total

    def spread(pixels: Array, offsets: Array, factors: Array) -> Array:
        worst: Array = np.maximum(lookup.tags(pixels, offsets), factors[..., None]).max(axis=1)
        return worst

    needed = REPEAT * rows * terms + BLOCK * weight_count
    if scratch_bytes < needed:
        draft.report(
            SMALL_SCRATCH, f"shared_tmp_buffer has {scratch_bytes:,} B, but the call uses {needed:,} B"
        )
    steps: list[Step] = [
        Compute(dst, (lookup.footprint, table, weights), function, spread),
        *spoil(4, min(needed, scratch_bytes)),
    ]
    # Gather the blocks, broadcast the weights, multiply, add.
    lengths = (rows * terms, ceil_div(weight_count, 8), rows * terms, rows * terms)
    return draft.finish(
        Pipe.V, steps, VectorWork(tuple(VectorPass("simple", length, 2) for length in lengths))
    )
