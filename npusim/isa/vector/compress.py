"""`gather_mask`: the lanes that a pattern selects, packed densely."""

import numpy as np

from npusim.isa.draft import BLOCK, FIELD_RANGE, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.vector.checks import DOCUMENTED_ARCH, VectorDraft
from npusim.isa.vector.lanes import Span, Track, by_lane, cells, lanes_of, row
from npusim.isa.vector.lookup import Known, Peek
from npusim.isa.vector.masks import restore
from npusim.isa.vector.params import GatherMaskParams
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute

# Each built-in pattern, as a byte that repeats.
_PATTERNS = {1: 0x55, 2: 0xAA, 3: 0x11, 4: 0x22, 5: 0x44, 6: 0x88, 7: 0xFF}
_MOST_LANES = 1 << 22  # in all repeats together; far more than any UB holds


def gather_mask(
    core: Issuer,
    where: Location,
    peek: Peek,
    dst: Operand,
    src: Operand,
    pattern: Operand | int,
    lanes: int | None,
    params: GatherMaskParams,
) -> int | None:
    """Pack from repeats of `lanes` elements (None: 256 B). Gives how many were kept, if that is known."""
    restore(core)
    lanes = lanes_of(src.port.dtype) if lanes is None else int(lanes)
    repeats = int(params.repeat_times)
    strides = (params.src0_block_stride, params.src0_repeat_stride, params.src1_repeat_stride)
    fits = lanes > 0 and 0 < repeats * lanes <= _MOST_LANES
    known: bytes | None = b""
    if isinstance(pattern, Operand):
        table = _table(lanes, repeats, strides[2] & 0xFFFF) if fits else None
        known = peek(pattern, table.high) if table else b""
        core.issue(
            where,
            _plan,
            (None, lanes, repeats, strides, known if known is not None else dst.nbytes),
            dst,
            src,
            pattern,
        )
        if table and known:
            return int(_flags(table.load(np.frombuffer(known, np.uint8), 0), lanes).sum())
        return None if known is None else 0
    core.issue(where, _plan, (pattern, lanes, repeats, strides, known), dst, src)
    byte = _PATTERNS.get(pattern, 0) if fits else 0
    return repeats * (lanes // 8 * byte.bit_count() + (byte & (1 << lanes % 8) - 1).bit_count())


def _table(lanes: int, repeats: int, stride: int) -> Footprint:
    return Footprint.bursts(2, 0, ceil_div(lanes, 8), (repeats, stride * BLOCK))


def _flags(packed: Array, lanes: int) -> Array:
    return np.unpackbits(packed, axis=1, count=lanes, bitorder="little").view(bool)


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    pattern: int | None,
    lanes: int,
    repeats: int,
    strides: tuple[int, int, int],
    known: Known,
) -> Plan:
    draft = VectorDraft("gather_mask", target, ports, ("dst", "src0", "src1_pattern"))
    widths = (2, 4) if target.arch == DOCUMENTED_ARCH else (1, 2, 4, 8)
    if not (
        draft.in_ub()
        and draft.same_dtype(0, 1)
        and draft.has_width(0, *widths)
        and draft.has_work(mask=lanes, repeat_times=repeats)
    ):
        return draft.nothing()
    if pattern is not None and pattern not in _PATTERNS:
        draft.report(FIELD_RANGE, f"src1_pattern is {pattern}; the built-in patterns are 1 to 7")
        return draft.nothing()
    if lanes < 0 or not 0 < repeats * lanes <= _MOST_LANES:
        draft.report(FIELD_RANGE, f"{repeats:,} repeats of {lanes:,} elements do not fit in UB")
        return draft.nothing()
    dtype = draft.dtype(0)
    track = Track(
        1,
        dtype,
        draft.stride("src0_block_stride", strides[0], 8),
        draft.stride("src0_repeat_stride", strides[1]),
    )
    (src,) = cells(Span(0, repeats, (1 << lanes) - 1), [track])
    table = _table(lanes, repeats, draft.stride("src1_repeat_stride", strides[2]))
    if isinstance(known, int):
        step = _by_unknown_pattern(row(0, dtype, min(repeats * lanes, known // src.width)), src, table, lanes)
    else:
        packed = (
            np.full(table.shape, _PATTERNS[pattern], np.uint8)
            if pattern
            else table.load(np.frombuffer(known, np.uint8), 0)
        )
        kept = Footprint.scattered(1, by_lane(src.offsets(), lanes)[_flags(packed, lanes)], dtype.numpy)
        sources = (kept,) if pattern else (kept, table)
        step = Compute(row(0, dtype, kept.cells), sources, lambda values, *_: values, lambda tags, *_: tags)
    return draft.one_pass([step], "simple", repeats * ceil_div(lanes, lanes_of(dtype)), sized_by=0)


def _by_unknown_pattern(dst: Footprint, src: Footprint, table: Footprint, lanes: int) -> Compute:
    def function(values: Array, packed: Array, old: Array) -> Array:
        kept = by_lane(values, lanes)[_flags(packed, lanes)][: len(old)]
        return np.concatenate([kept, old[len(kept) :]])

    return Compute(dst, (src, table, dst), function, lambda *tags: np.zeros_like(tags[-1]))
