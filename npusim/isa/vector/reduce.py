"""Reductions: over each pair, block or repeat of lanes, and over a whole tensor."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

import numpy as np

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.isa.issuer import Issuer
from npusim.isa.vector.checks import FLOATS, VectorDraft
from npusim.isa.vector.lanes import Span, Track, Walk, by_lane, cells, lanes_of, plan_walk
from npusim.isa.vector.masks import Choice, repeats_of
from npusim.isa.vector.overlap import Gap, check_results, gap
from npusim.isa.vector.params import ReduceOrder
from npusim.isa.vector.scratch import spoil
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute
from npusim.program.work import VectorPass, VectorUnit, VectorWork

Add = Callable[[Array, Array], Array]
Kind = Literal["sum", "max", "min"]
Scope = Literal["pair", "block", "whole", "repeat"]

_UNITS: dict[Scope, VectorUnit] = {
    "pair": "simple",
    "block": "reduce_block",
    "whole": "reduce_repeat",
    "repeat": "reduce_repeat",
}


def reduce_groups(
    core: Issuer,
    where: Location,
    scope: Scope,
    kind: Kind,
    dst: Operand,
    src: Operand,
    choice: Choice,
    strides: tuple[int, int, int],
    order: int = ReduceOrder.ORDER_ONLY_VALUE,
) -> None:
    """One result per pair, block or repeat. `strides` are dst's repeat, then src's block and repeat."""
    # Results that start before the source, or after all of it, stay out of its way.
    distance = gap(dst, 1, src, BLOCK * strides[2] * (repeats_of(choice, src)))
    core.issue(where, _plan_groups, (scope, kind, choice, strides, order, distance), dst, src)


def reduce_all(
    core: Issuer,
    where: Location,
    kind: Kind,
    dst: Operand,
    src: Operand,
    scratch: Operand,
    extent: int | Choice,
    src_rep_stride: int = 8,
    with_index: bool = False,
) -> None:
    """One result for a count, or for a mask's repeats. The scratch tensor may be src, and may hold dst."""
    result_at = gap(scratch, scratch.nbytes, dst, BLOCK)
    core.issue(where, _plan_all, (kind, extent, src_rep_stride, with_index, result_at), dst, src, scratch)


def _checked(draft: VectorDraft, *, same_dtype: bool = True) -> bool:
    return draft.in_ub() and (not same_dtype or draft.same_dtype(0, 1)) and draft.takes(1, FLOATS)


def _plan_groups(
    target: Target,
    ports: tuple[Port, ...],
    scope: Scope,
    kind: Kind,
    choice: Choice,
    strides: tuple[int, int, int],
    order: int,
    distance: Gap,
) -> Plan:
    draft = VectorDraft(f"{scope}_reduce_{kind}", target, ports)
    if not _checked(draft, same_dtype=order != ReduceOrder.ORDER_ONLY_INDEX):
        return draft.nothing()
    dtype = draft.dtype(1)
    size, lanes = dtype.bits // 8, lanes_of(dtype)
    group = {"pair": 2, "block": BLOCK // size}.get(scope, lanes)
    unit = {ReduceOrder.ORDER_ONLY_VALUE: lanes // group * size, ReduceOrder.ORDER_ONLY_INDEX: 4}.get(
        ReduceOrder(order), 2 * size
    )
    draft.alignments[0] = min(unit, BLOCK)
    pitch = unit * draft.field("dst_rep_stride", int(strides[0]))
    track = Track(
        1, dtype, draft.stride("src_blk_stride", strides[1]), draft.stride("src_rep_stride", strides[2])
    )
    walk = plan_walk(draft, lanes, choice, "repeat" if scope == "block" else "repeat_time")
    if not walk.spans:
        return draft.nothing()
    check_results(draft, walk, Footprint(0, 0, (walk.repeats,), (pitch,)), track, distance)
    if order == ReduceOrder.ORDER_ONLY_VALUE:
        every_group = target.features.reduce_writes_masked_groups
        steps = [
            _values(kind, _adder(target), span, track, lanes if every_group else 0, group, pitch)
            for span in walk.spans
        ]
    else:
        steps = [_indexed(kind, span, track, order, pitch) for span in walk.spans]
    return draft.one_pass(steps, _UNITS[scope], walk.repeats, [walk.stream(track)], sized_by=1)


def _values(kind: Kind, add: Add, span: Span, track: Track, always: int, group: int, pitch: int) -> Compute:
    """A result for each group that has a selected lane, and for each group of the first `always` lanes."""
    lanes = max(round_up(span.reach, group), always)
    selected = span.selected(lanes).reshape(-1, group)
    dtype, shape = track.dtype.numpy, (span.repeats, lanes // group)
    written = None if always else selected.max(axis=1)
    dst = Footprint(0, span.first * pitch, shape, (pitch, dtype.itemsize), dtype, written)

    def function(values: Array) -> Array:
        groups = by_lane(values, lanes).reshape(*shape, group)
        return _fold(
            kind, add, groups if selected.all() else np.where(selected, groups, _identity(kind, dtype))
        )

    def spread(tags: Array) -> Array:
        worst: Array = by_lane(tags, lanes).reshape(*shape, group).max(axis=-1)
        return worst

    return Compute(dst, tuple(cells(span, [track])), function, spread)


def _indexed(kind: Kind, span: Span, track: Track, order: int, pitch: int) -> Compute:
    """Each repeat's extreme and its lane, in the given order."""
    only_index = order == ReduceOrder.ORDER_ONLY_INDEX
    word = np.dtype(f"u{4 if only_index else track.dtype.bits // 8}")
    dst = Footprint(
        0, span.first * pitch, (span.repeats, 1 if only_index else 2), (pitch, word.itemsize), word
    )
    lanes = np.flatnonzero(span.selected(span.reach))

    def function(values: Array) -> Array:
        pairs = _extremes(kind, by_lane(values, span.reach)[:, lanes], lanes)
        if only_index:
            return pairs[:, 1:].astype(word)
        return pairs if order == ReduceOrder.ORDER_VALUE_INDEX else pairs[:, ::-1]

    def spread(tags: Array) -> Array:
        worst: Array = by_lane(tags, span.reach).max(axis=1, keepdims=True)
        return worst

    return Compute(dst, tuple(cells(span, [track])), function, spread)


def _plan_all(
    target: Target,
    ports: tuple[Port, ...],
    kind: Kind,
    extent: int | Choice,
    src_rep_stride: int,
    with_index: bool,
    result_at: Gap,
) -> Plan:
    draft = VectorDraft(f"reduce_{kind}", target, ports, ("dst", "src", "shared_tmp_buffer"))
    if not _checked(draft):
        return draft.nothing()
    dtype = draft.dtype(1)
    size = dtype.bits // 8
    per_repeat = size if kind == "sum" else 2 * size
    draft.alignments[0] = per_repeat if with_index else size
    if kind != "sum" and not with_index:
        draft.advised_alignments[0] = per_repeat
    track = Track(1, dtype, 1, draft.stride("src_rep_stride", src_rep_stride))
    in_order = not isinstance(extent, tuple)
    walk = plan_walk(
        draft, lanes_of(dtype), extent if isinstance(extent, tuple) else (extent, None), "repeat_time"
    )
    if not walk.spans:
        return draft.nothing()
    sources = tuple(cells(span, [track])[0] for span in walk.spans)
    dst = Footprint(0, 0, (2 if with_index else 1,), (size,), f"u{size}")
    function = (
        _total(walk, _adder(target), in_order)
        if kind == "sum"
        else _overall_extreme(kind, walk, sources, dst.cells)
    )
    draft.bounds_hints[2] = f"each of the {walk.repeats:,} repeats leaves {per_repeat} B there"
    in_registers = target.features.more_vector_types
    scratch = (
        [] if in_registers else spoil(2, round_up(walk.repeats * per_repeat, BLOCK), result_at, dst.high)
    )
    passes = [VectorPass("reduce_repeat", walk.repeats, size)]
    while passes[-1].repeats > 1 and not (in_order and kind == "sum"):
        passes.append(VectorPass("reduce_repeat", ceil_div(passes[-1].repeats * per_repeat, 8 * BLOCK), size))
    work = VectorWork(tuple(passes), (walk.stream(track),))
    return draft.finish(Pipe.V, [Compute(dst, sources, function), *scratch], work)


def _total(walk: Walk, add: Add, in_order: bool) -> Callable[..., Array]:
    def function(*pieces: Array) -> Array:
        sums = np.concatenate(
            [
                _fold(
                    "sum",
                    add,
                    np.where(span.selected(walk.lanes), by_lane(piece, walk.lanes), piece.dtype.type(0)),
                )
                for span, piece in zip(walk.spans, pieces, strict=True)
            ]
        )
        if in_order:
            total = reduce(add, sums[:, None])
        else:
            total = _fold("sum", add, by_lane(sums[None], 1 << (len(sums) - 1).bit_length()))
        return np.asarray(total).view(f"u{sums.itemsize}")

    return function


def _overall_extreme(
    kind: Kind, walk: Walk, sources: tuple[Footprint, ...], words: int
) -> Callable[..., Array]:
    def live(arrays: Any) -> Array:
        return np.concatenate(
            [
                by_lane(array, span.reach)[:, span.selected(span.reach)].ravel()
                for span, array in zip(walk.spans, arrays, strict=True)
            ]
        )

    def function(*pieces: Array) -> Array:
        positions = live(source.offsets() // source.width for source in sources)
        pair: Array = _extremes(kind, live(pieces)[None], positions)[0, :words]
        return pair

    return function


def _extremes(kind: Kind, rows: Array, positions: Array) -> Array:
    """For each row, the bits of its first extreme and that one's position, as unsigned words."""
    best = rows.argmax(axis=1) if kind == "max" else rows.argmin(axis=1)
    word = f"u{rows.itemsize}"
    return np.stack([rows[np.arange(len(rows)), best].view(word), positions[best].astype(word)], axis=1)


def _identity(kind: Kind, dtype: np.dtype[Any]) -> Array:
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return np.array({"sum": 0, "max": low, "min": high}[kind], dtype)


def _fold(kind: Kind, add: Add, values: Array) -> Array:
    """Reduce the last axis, whose length is a power of two. A sum adds neighbours in a binary tree."""
    if kind != "sum":
        extreme: Array = values.max(axis=-1) if kind == "max" else values.min(axis=-1)
        return extreme
    while values.shape[-1] > 1:
        values = add(values[..., ::2], values[..., 1::2])
    return values[..., 0]


def _adder(target: Target) -> Add:
    """Each partial sum is rounded, and in saturation mode a float16 one saturates."""

    def add(a: Array, b: Array) -> Array:
        with np.errstate(all="ignore"):
            total: Array = a + b
        return np.nan_to_num(total) if target.saturation.floats and a.dtype == np.float16 else total

    return add
