"""Undefined bytes: where they are, where they go, and when that is worth a finding.

Each on-chip byte has a tag. 0 is a defined byte; any other tag is the number of an `_Origin`.
GM needs no tags: undefined bytes are reported as they reach it, so it is only written or unwritten.
In a workspace that the kernel reads back, they stay unwritten and the report is withdrawn.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer
from npusim.hazards.places import byte_addresses, limits, name_bytes
from npusim.hazards.spans import Span, SpanTable
from npusim.hazards.unwritten import WrittenBytes
from npusim.program.findings import Evidence, FindingLog, Location, name_line, rule
from npusim.program.footprint import Array, Footprint
from npusim.program.ranges import Ranges
from npusim.program.records import Op, Program
from npusim.program.steps import Compute, Fill, Move, Read, Step

UNDEFINED_OUTPUT = rule(
    "undefined-output",
    "uninitialised",
    "error",
    "Bytes that nothing wrote, or results made from them, reach GM.",
)
UNDEFINED_SCALAR = rule(
    "undefined-scalar",
    "uninitialised",
    "error",
    "A scalar read takes bytes that nothing wrote, or a result made from them.",
)

_TAG = np.uint16
_NEVER_WRITTEN = 1
_LAST_TAG = int(np.iinfo(_TAG).max)
_MOST_MEMO_BYTES = 1 << 26


class Tags:
    """The tags of a footprint's bytes, shaped (*shape, width), not all 0. Equal ones are mostly one object."""

    __slots__ = ("values",)

    def __init__(self, values: Array) -> None:
        self.values = values


class _Origin(NamedTuple):
    """Why a byte is undefined, and the first instruction that read it, once there is one."""

    left_by: Op | None  # None if nothing ever wrote it
    reader: Op | None = None
    span: Span | None = None
    ranges: Ranges | None = None

    def evidence(self) -> Evidence:
        if self.span is None or not self.ranges:
            return Evidence()
        return Evidence((), self.span.buffer, int(self.ranges.starts[0]), int(self.ranges.ends[-1]))


class Flow(NamedTuple):
    """A step at its on-chip addresses. None stands for GM."""

    step: Step
    dst: Span | None
    sources: tuple[Span | None, ...]
    into: int  # the `Port.memory` of dst


class Shadow:
    """The tags of one buffer. Spans whose tags are known spare a loop from touching the bytes again."""

    def __init__(self, spans: SpanTable, capacity: int) -> None:
        self.defined: set[Span] = set()
        self.tagged: dict[Span, Tags] = {}
        self._spans = spans
        self._capacity = capacity
        self._bytes: Array = np.zeros(0, _TAG)

    def load(self, span: Span) -> Array | None:
        """A span's tags from the bytes themselves; None if all are defined."""
        self._reach(span.high)
        if not np.count_nonzero(self._bytes[max(span.low, 0) : max(span.high, 0)]):
            return None
        tags = span.footprint.load_bytes(self._bytes, span.address, 0)
        if span.footprint.mask is not None:
            tags = tags * span.footprint.mask[..., None]
        return tags if tags.any() else None

    def store(self, span: Span, tags: Tags | None) -> None:
        if span in self.defined if tags is None else self.tagged.get(span) is tags:
            return
        self._reach(span.high)
        for stale in list(self._spans.overlapping(span, self.tagged)):
            del self.tagged[stale]
        if tags is None:
            if span.dense:
                self._bytes[max(span.low, 0) : max(span.high, 0)] = 0
            else:
                span.footprint.store_bytes(self._bytes, span.address, 0)
            self.defined.add(span)
            return
        self.defined.difference_update(list(self._spans.overlapping(span, self.defined)))
        span.footprint.store_bytes(self._bytes, span.address, tags.values)
        if span.low >= 0 and span.high <= self._capacity and not span.footprint.repeats_bytes:
            self.tagged[span] = tags

    def define_all(self) -> None:
        self._bytes = np.zeros(self._capacity, _TAG)
        self.tagged.clear()

    def _reach(self, end: int) -> None:
        """Grow on demand, as a launch may have thousands of blocks that each use little."""
        size = len(self._bytes)
        if size < end and size < self._capacity:
            grown = np.full(min(max(2 * end, 4096), self._capacity), _NEVER_WRITTEN, _TAG)
            grown[:size] = self._bytes
            self._bytes = grown


class Tracker:
    """Carries tags along the steps of each instruction, and reports those that reach GM or the program."""

    def __init__(self, program: Program, log: FindingLog, written: WrittenBytes) -> None:
        self._program, self._written = program, written
        self._stores: dict[Location, set[Hashable]] = {}  # those that each finding is about
        self._log = log
        self._origins = [_Origin(None), _Origin(None)]
        self._numbers: dict[tuple[Op | None, Op | None, Span | None], int] = {}
        self._unread = np.zeros(_LAST_TAG + 1, np.bool_)  # by tag
        self._unread[_NEVER_WRITTEN] = True
        self._interned: dict[tuple[tuple[int, ...], bytes], Tags] = {}
        self._interned_bytes = 0
        self._results: dict[tuple[object, ...], Tags | None] = {}
        self._gm_spans = SpanTable(Buffer.GM)

    def follow(
        self,
        op: Op,
        flows: Sequence[Flow],
        shadows: Mapping[int, Shadow],
        addresses: Sequence[int],
        holes: Mapping[Footprint, Array] | None = None,
    ) -> None:
        """Apply one record. `shadows` are those of its core, and `holes` the unwritten GM that it reads."""
        for place, flow in enumerate(flows):
            step, dst, sources, into = flow
            inputs = [self._load(shadows[span.buffer], span) if span else None for span in sources]
            if holes:
                flow = self._with_holes(flow, inputs, addresses, holes)
                sources = flow.sources
            result = None
            if any(inputs) or leaves_undefined(step):
                key = (op, place, *sources, *inputs)
                if key not in self._results:
                    self._results[key] = self._intern(self._transfer(op, flow, inputs))
                result = self._results[key]
            if dst is not None:
                shadows[into].store(dst, result)
            elif result is not None:
                self._escape(op, flow, result.values, addresses)

    def finish(self) -> None:
        for where, stores in self._stores.items():
            if stores <= self._written.read_back:
                self._log.withdraw(UNDEFINED_OUTPUT, where)

    def _with_holes(
        self,
        flow: Flow,
        inputs: list[Tags | None],
        addresses: Sequence[int],
        holes: Mapping[Footprint, Array],
    ) -> Flow:
        """Give spans to the sources that are unwritten GM, and put their tags into `inputs`."""
        spans = list(flow.sources)
        for number, source in enumerate(flow.step.sources):
            if source in holes:
                spans[number] = self._gm_spans.span(source, addresses[source.operand])
                inputs[number] = self._intern(holes[source] * _TAG(_NEVER_WRITTEN))
        return flow._replace(sources=tuple(spans))

    def _load(self, shadow: Shadow, span: Span) -> Tags | None:
        if span in shadow.defined:
            return None
        tags = shadow.tagged.get(span) or self._intern(shadow.load(span))
        if tags is None:
            shadow.defined.add(span)
        else:
            shadow.tagged[span] = tags
        return tags

    def _intern(self, values: Array | None) -> Tags | None:
        if values is None or not values.any():
            return None
        key = (values.shape, values.astype(_TAG, copy=False).tobytes())
        if key not in self._interned:
            if self._interned_bytes > _MOST_MEMO_BYTES:
                self._interned, self._results, self._interned_bytes = {}, {}, 0
            self._interned[key] = Tags(np.frombuffer(key[1], _TAG).reshape(values.shape))
            self._interned_bytes += len(key[1])
        return self._interned[key]

    def _transfer(self, op: Op, flow: Flow, inputs: Sequence[Tags | None]) -> Array:
        """The tags of what a step yields."""
        step = flow.step
        read = [
            self._mark_read(op.part(span.footprint), span, tags.values) if span and tags else None
            for span, tags in zip(flow.sources, inputs, strict=True)
        ]
        if isinstance(step, Compute):
            cells = step.flow(
                [
                    np.zeros(source.shape, _TAG) if tags is None else _cell_tags(tags)
                    for source, tags in zip(step.sources, read, strict=True)
                ]
            )
            result = np.asarray(cells, _TAG)[..., None]
        elif read and read[0] is not None:
            result = read[0]
        else:
            result = np.array(self._number(_Origin(op)), _TAG)
        if step.dst is None:
            return result
        result = np.broadcast_to(result, (*step.dst.shape, step.dst.width))
        return result if step.dst.mask is None else result * step.dst.mask[..., None]

    def _mark_read(self, op: Op, span: Span, tags: Array) -> Array:
        """Give the undefined bytes that nothing has read before an origin that names this instruction."""
        unread = self._unread[tags]
        if not unread.any():
            return tags
        left_by = self._origins[int(tags[unread].min())].left_by
        ranges = Ranges.of(byte_addresses(span.footprint, span.address)[unread])
        return np.where(unread, _TAG(self._number(_Origin(left_by, op, span, ranges))), tags)

    def _number(self, origin: _Origin) -> int:
        # When tags run short, one origin stands for all the addresses that an instruction reads.
        key = (origin.left_by, origin.reader, origin.span if len(self._origins) < _LAST_TAG // 2 else None)
        if key not in self._numbers:
            if len(self._origins) > _LAST_TAG:
                return 0
            self._numbers[key] = len(self._origins)
            self._unread[len(self._origins)] = origin.reader is None
            self._origins.append(origin)
        return self._numbers[key]

    def _escape(self, op: Op, flow: Flow, tags: Array, addresses: Sequence[int]) -> None:
        """Report the tags of a scalar read, or of a write to GM."""
        footprint = flow.step.dst or flow.step.sources[0]
        address, store = addresses[footprint.operand], None
        if flow.step.dst is not None:
            source = self._origins[int(tags.max())].span
            store = self._written.leave_holes(
                op, footprint, address, tags == 0, source.address if source else -1
            )
            if store in self._written.read_back:
                return
            start, end = limits(self._program, Buffer.GM, address)
            if address + footprint.low < start or address + footprint.high > end:
                places = byte_addresses(footprint, address)
                tags = tags * ((places >= start) & (places < end))
        present = np.flatnonzero(np.bincount(tags.ravel())).tolist()
        lines = {(self._origins[tag].reader or op).location: tag for tag in present if tag}
        for where, tag in lines.items():
            if store is not None:
                self._stores.setdefault(where, set()).add(store)
            self._log.add(
                UNDEFINED_SCALAR if flow.step.dst is None else UNDEFINED_OUTPUT,
                where,
                partial(self._message, op, flow, tags, tag, address),
                op.location if op.location != where else op.cause if op.plan and op.plan.atomic else None,
                evidence=self._origins[tag].evidence,
            )

    def _message(self, op: Op, flow: Flow, tags: Array, tag: int, address: int) -> str:
        step, program = flow.step, self._program
        left_by, reader, span, ranges = self._origins[tag]
        where = (reader or op).location
        if step.dst is None:
            end = "the program"
        else:
            end = name_bytes(program, Buffer.GM, Ranges.of(byte_addresses(step.dst, address)[tags == tag]))
        if op.location != where:
            end += f" through {op.label} ({name_line(op.location, where)})"
        if reader is None or span is None or ranges is None:
            return f"{op.label} writes undefined padding to {end}"
        if reader is op and span.buffer is Buffer.GM and op.plan is not None and op.plan.atomic:
            updated = end if step.dst else name_bytes(program, span.buffer, ranges)
            undo = (
                f", or call set_atomic_none if {name_line(op.cause, where)} left the mode on"
                if op.cause
                else ""
            )
            return (
                f"{op.label} atomically updates {updated}, which nothing wrote; "
                f"write a start value there first, such as zeros for a sum{undo}"
            )
        if reader is op and isinstance(step, Move | Read) and flow.sources[0] is span:
            ranges = Ranges.of(byte_addresses(span.footprint, span.address)[tags == tag])
        cause = "nothing wrote"
        if left_by is not None:
            cause = f"{left_by.label} ({name_line(left_by.location, where)}) left undefined as padding"
        return (
            f"{reader.label} reads {name_bytes(program, span.buffer, ranges)}, which {cause}, "
            f"and that data reaches {end}; {_row_pitch(span)}write it first, or leave it out"
        )


def leaves_undefined(step: Step) -> bool:
    return isinstance(step, Fill) and step.value is None


def _cell_tags(tags: Array) -> Array:
    # A reduction along a short last axis is many times slower than this.
    largest: Array = reduce(np.maximum, np.moveaxis(tags, -1, 0))
    return largest


def _row_pitch(span: Span) -> str:
    """Rows that are padded on chip but thought of as compact are a common cause."""
    pattern = span.footprint.pattern
    if pattern is None or len(pattern[1]) != 1 or span.buffer is Buffer.GM:
        return ""
    length, ((_, pitch),) = pattern
    return f"its rows of {length:,} B lie {pitch:,} B apart in {span.buffer.name}; "
