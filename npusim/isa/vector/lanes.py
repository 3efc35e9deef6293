"""Which lanes of which repeats a call works on, and where they lie in each operand."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from npusim.isa.draft import BLOCK, FIELD_RANGE, ceil_div
from npusim.isa.vector.checks import REPEAT, VectorDraft
from npusim.isa.vector.masks import WORD, Choice
from npusim.program.findings import rule
from npusim.program.footprint import Array, Footprint
from npusim.program.plan import Cause
from npusim.program.work import VectorStream
from npusim.tensors import DataType

BLOCK_BITS = 8 * BLOCK

MASK_CLIPPED = rule(
    "mask-clipped", "range", "warning", "A mask asks for more lanes than a repeat has; the rest are ignored."
)
ZERO_BLOCK_STRIDE = rule(
    "zero-block-stride",
    "range",
    "error",
    "A destination's block stride is 0, so the blocks of a repeat land on each other in no defined order.",
)


class Span(NamedTuple):
    """Consecutive repeats that use the same lanes: lane l if bit l of `bits` is set."""

    first: int
    repeats: int
    bits: int

    @property
    def reach(self) -> int:
        """One past the highest lane."""
        return self.bits.bit_length()

    @property
    def is_prefix(self) -> bool:
        return self.bits & self.bits + 1 == 0

    def selected(self, lanes: int) -> Array:
        """A flag for each of the first `lanes` lanes."""
        packed = np.frombuffer(self.bits.to_bytes(ceil_div(lanes, 8), "little"), np.uint8)
        return np.unpackbits(packed, count=lanes, bitorder="little").view(bool)


class Track(NamedTuple):
    """An operand's way through UB; strides count blocks."""

    operand: int
    dtype: DataType
    block_stride: int = 1
    repeat_stride: int = 8

    @property
    def per_block(self) -> int:
        return BLOCK_BITS // self.dtype.bits


class Walk(NamedTuple):
    """The repeats of one call, each of `lanes` lanes. With no spans, the call does nothing."""

    lanes: int
    spans: tuple[Span, ...]

    @classmethod
    def counted(cls, lanes: int, count: int) -> "Walk":
        whole, tail = divmod(count, lanes)
        spans = (Span(0, whole, (1 << lanes) - 1), Span(whole, 1, (1 << tail) - 1))
        return cls(lanes, tuple(span for span in spans if span.repeats and span.bits))

    @property
    def repeats(self) -> int:
        return sum(span.repeats for span in self.spans)

    def one_by_one(self) -> Iterator[Span]:
        for span in self.spans:
            for repeat in range(span.first, span.first + span.repeats):
                yield Span(repeat, 1, span.bits)

    def dense(self, operand: int, dtype: DataType) -> Track:
        return Track(operand, dtype, 1, self.lanes * dtype.bits // BLOCK_BITS)

    def stream(self, track: Track, *, writes: bool = False) -> VectorStream:
        reach = self.spans[0].reach
        blocks = ceil_div(min(reach, self.lanes), track.per_block)
        # A copy in counter mode may reach further, and then goes on as if in more repeats.
        stride = track.repeat_stride if reach <= self.lanes else blocks * track.block_stride
        return VectorStream(track.operand, writes, track.block_stride, stride, blocks)


def lanes_of(*dtypes: DataType) -> int:
    """Lanes in a repeat, which the widest operand fills."""
    return 8 * REPEAT // max(dtype.bits for dtype in dtypes)


_ABSURD_COUNT = 1 << 20  # more than any UB holds, so it was meant as bits
_HELD_MASK = Cause(
    "mask", ("bounds",), "its lanes come from set_vector_mask ({line}); check them, and the repeats"
)
_COUNTER_CAUSES = (
    Cause(
        "mask",
        ("bounds",),
        "in counter mode the number of elements comes from set_vector_mask ({line}); correct it there",
    ),
    Cause(
        "mask_mode",
        ("bounds", "no-op"),
        "set_mask_count ({line}) is still in force, so the mask is taken for a number of elements; "
        "call set_mask_norm after the calls that need counter mode",
    ),
)


def plan_walk(draft: VectorDraft, lanes: int, choice: Choice, repeats_name: str = "repeat_times") -> Walk:
    """Check a count, or a mask and a number of repeats."""
    mask, repeats = choice
    if repeats is None:
        assert not isinstance(mask, tuple)
        draft.causes += _COUNTER_CAUSES if mask < _ABSURD_COUNT else reversed(_COUNTER_CAUSES)
        return Walk.counted(lanes, checked_count(draft, mask))
    repeats = draft.repeats(repeats_name, repeats)
    if isinstance(mask, tuple):
        bits = sum((word & WORD) << 64 * place for place, word in enumerate(mask))
        if lanes > 128:  # one-byte types have more lanes than the register has bits
            bits |= bits << 128
        bits &= (1 << lanes) - 1
    else:
        if not 0 <= mask <= lanes:
            message = f"mask is {mask:,}, but a repeat has {lanes} lanes; use more repeats, or the count form"
            draft.report(MASK_CLIPPED if mask > 0 else FIELD_RANGE, message)
        bits = (1 << min(max(mask, 0), lanes)) - 1
    draft.causes.append(_HELD_MASK)
    if not bits:
        draft.causes.append(
            Cause("mask", ("range",), "the mask comes from set_vector_mask ({line}); correct it there")
        )
    if not bits and draft.target.features.rejects_empty_mask:
        draft.report(FIELD_RANGE, "the mask selects no lane, which this architecture rejects; skip the call")
    elif draft.has_work(mask=bits, **{repeats_name: repeats}):
        return Walk(lanes, (Span(0, repeats, bits),))
    return Walk(lanes, ())


def checked_count(draft: VectorDraft, count: int, name: str = "count") -> int:
    """`count`, or 0 if the call has nothing to do."""
    if count < 0:
        draft.report(FIELD_RANGE, f"{name} is {count:,}; it cannot be negative")
        return 0
    draft.has_work(**{name: count})
    return int(count)


def check_block_stride(draft: VectorDraft, walk: Walk, dst: Track, name: str) -> None:
    bits = walk.spans[0].bits
    lowest = (bits & -bits).bit_length() - 1
    if dst.block_stride == 0 and lowest // dst.per_block != (bits.bit_length() - 1) // dst.per_block:
        draft.report(ZERO_BLOCK_STRIDE, f"{name} is 0, so a repeat's blocks overwrite each other; 1 is dense")


def row(operand: int, dtype: DataType, count: int, start: int = 0) -> Footprint:
    """`count` neighbouring elements from element `start`. A cell of a 4-bit type is a byte that holds two."""
    if dtype.bits == 4:
        return Footprint.bursts(operand, start // 2, ceil_div(count, 2))
    return Footprint(operand, start * dtype.bits // 8, (count,), (dtype.bits // 8,), dtype.numpy)


def lane_rows(span: Span, operand: int, dtype: DataType, pitch: int) -> Footprint:
    """A span's lanes as (repeat, lane), in an operand whose repeats are dense and `pitch` bytes apart."""
    mask = None if span.is_prefix else span.selected(span.reach)
    shape, strides = (span.repeats, span.reach), (pitch, dtype.bits // 8)
    return Footprint(operand, span.first * pitch, shape, strides, dtype.numpy, mask)


def by_lane(values: Array, lanes: int) -> Array:
    """An array in the shape of `cells`, as (repeat, lane) for the first `lanes` lanes; padded with zeros."""
    flat = values.reshape(len(values), -1)
    return flat[:, :lanes] if flat.shape[1] >= lanes else np.pad(flat, ((0, 0), (0, lanes - flat.shape[1])))


def cells(span: Span, tracks: Sequence[Track]) -> list[Footprint]:
    """A span's lanes in each track, in one shape: repeats first, then axes that run through the lanes.

    Only a mask with holes, or one that ends inside a strided block, costs a mask in the footprints.
    """
    if span.is_prefix and all(track.block_stride == 1 or span.reach <= track.per_block for track in tracks):
        return [_footprint(span, track, (span.reach,), (), None) for track in tracks]
    # Lanes come in groups that fill a block of the widest operand, and so share one of the narrowest.
    group = min(track.per_block for track in tracks)
    shared = max(track.per_block for track in tracks) // group
    shape = (ceil_div(span.reach, group * shared), shared, group)
    mask = span.selected(shape[0] * shared * group).reshape(shape)
    footprints = []
    for track in tracks:
        step = track.block_stride * BLOCK
        wide = track.per_block == group
        strides = (shared * step, step) if wide else (step, BLOCK // shared)
        footprints.append(_footprint(span, track, shape, strides, mask))
    return footprints


def _footprint(
    span: Span, track: Track, shape: tuple[int, ...], strides: tuple[int, ...], mask: Array | None
) -> Footprint:
    dtype, step = track.dtype, track.repeat_stride * BLOCK
    if dtype.bits == 4:
        dtype, shape = DataType.UINT8, (*shape[:-1], ceil_div(shape[-1], 2))
        mask = None if mask is None else mask[..., ::2] | mask[..., 1::2]
    all_strides = (step, *strides, dtype.bits // 8)
    return Footprint(track.operand, span.first * step, (span.repeats, *shape), all_strides, dtype.numpy, mask)
