"""The earlier accesses to a memory, kept so that those which conflict with a new one are quickly found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import islice

from msgspec import Struct

from npusim.chip import Pipe
from npusim.hazards.clocks import STORES, Clock, Ticks
from npusim.hazards.spans import SHORT_SCAN, Span, SpanIndex, SpanTable
from npusim.program.operands import GM_SHIFT
from npusim.program.records import Op, Trace

_MOST_CONFLICTS = 16  # of one access; more would add nothing to its findings
_MOST_LANES = 256  # beyond this, asking each core costs more than a search


class Mode(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


_SCALAR, _READ, _WRITE = Pipe.S, Mode.READ, Mode.WRITE
_RIVALS = {_READ: (_WRITE, Mode.ATOMIC), _WRITE: tuple(Mode), Mode.ATOMIC: (_READ, _WRITE)}


class Access(Struct, gc=False):
    """One operand of one record. Other cores see it from tick `visible`: later, if it waits in a cache."""

    trace: Trace
    op: Op
    tick: int
    span: Span
    mode: Mode
    visible: int
    knew: Ticks  # what was done when it started; holds only for pipes other than its own and the scalar one


def _horizon(earlier: Access, access: Access, clock: Clock, auto_sync: bool) -> int:
    """The tick up to which accesses like `earlier`, on its pipe, are done before `access` starts."""
    pipe = earlier.op.pipe
    if earlier.trace is not access.trace:
        return clock.remote.of(earlier.trace.index)[pipe]
    if pipe is _SCALAR and not auto_sync and access.mode is _READ and access.op.pipe is not _SCALAR:
        return clock.done[STORES]
    return clock.done[pipe]


class _Lane:
    """The reads, or the writes, of one pipe: the last access to each span, oldest first."""

    __slots__ = ("accesses", "last", "pipe", "plain_for")

    def __init__(self, first: Access) -> None:
        self.accesses: dict[Span, Access] = {}
        self.last = first
        self.pipe = first.op.pipe
        self.plain_for = None if self.pipe is _SCALAR else first.trace  # whose horizon is just its clock


class BufferHistory:
    """An on-chip buffer. Few pipes use it, and in a sound kernel only their last few accesses are in flight."""

    def __init__(self, spans: SpanTable, auto_sync: bool) -> None:
        self._spans = spans
        self._auto_sync = auto_sync
        self._lanes: dict[tuple[Trace, Pipe, Mode], _Lane] = {}
        self._rivals: tuple[list[_Lane], list[_Lane]] = ([], [])  # of a read, and of a write

    def visit(self, access: Access, clock: Clock) -> list[Access]:
        """Enter an access, and give those that share a byte with it, one a write, and may still be running."""
        found: list[Access] = []
        span, trace = access.span, access.trace
        for lane in self._rivals[access.mode]:
            if lane.plain_for is trace:
                horizon = clock.done[lane.pipe]
            else:
                horizon = _horizon(lane.last, access, clock, self._auto_sync)
            if lane.last.tick <= horizon:
                continue
            neighbours = self._spans.neighbours(span)
            if neighbours is None:
                found += self._search(lane, span, horizon)
                continue
            for other in neighbours:
                earlier = lane.accesses.get(other)
                if earlier is not None and earlier.tick > horizon:
                    found.append(earlier)
        lane = self._lanes.get((trace, access.op.pipe, access.mode)) or self._new_lane(access)
        lane.accesses.pop(span, None)
        lane.accesses[span] = lane.last = access
        return found

    def _search(self, lane: _Lane, span: Span, horizon: int) -> Iterable[Access]:
        """Try the accesses in flight one by one, or if they are many, those that lie in the way."""
        found = []
        for looked, earlier in enumerate(reversed(lane.accesses.values())):
            if earlier.tick <= horizon:
                break
            if looked == SHORT_SCAN:
                near = (lane.accesses[other] for other in self._spans.overlapping(span, lane.accesses))
                return islice((other for other in near if other.tick > horizon), _MOST_CONFLICTS)
            if span.overlaps(earlier.span):
                found.append(earlier)
        return found

    def _new_lane(self, first: Access) -> _Lane:
        lane = self._lanes[first.trace, first.op.pipe, first.mode] = _Lane(first)
        for mode in (_READ, _WRITE) if first.mode is _WRITE else (_WRITE,):
            self._rivals[mode].append(lane)
        return lane


class GlobalHistory:
    """GM. Any number of cores use it, so accesses are found by place and dropped once overwritten."""

    def __init__(self, auto_sync: bool) -> None:
        self._auto_sync = auto_sync
        self._indexes = [SpanIndex() for _ in Mode]
        self._accesses: Sequence[dict[Span, dict[tuple[Trace, Pipe], Access]]] = [{} for _ in Mode]
        # By allocation and mode: each pipe's last access, oldest first.
        self._latest: defaultdict[tuple[int, Mode], dict[tuple[Trace, Pipe], Access]] = defaultdict(dict)

    def visit(self, access: Access, clock: Clock) -> list[Access]:
        """As for a buffer; a write that another core still holds in its cache counts as running."""
        found: list[Access] = []
        for mode in _RIVALS[access.mode]:
            spans, index = self._accesses[mode], self._indexes[mode]
            if not spans or self._all_done(mode, access, clock):
                continue
            for span in list(index.near(access.span)):
                if span.low >= access.span.high or access.span.low >= span.high:
                    continue
                overwritten = access.mode is _WRITE and access.span.covers(span)
                by_pipe = spans[span]
                for key, earlier in list(by_pipe.items()):
                    tick = earlier.tick if earlier.trace is access.trace else earlier.visible
                    if tick <= _horizon(earlier, access, clock, self._auto_sync):
                        if overwritten and earlier.visible == earlier.tick:
                            del by_pipe[key]  # whatever races with it from now on races with this write too
                    elif not access.span.overlaps(span):
                        break
                    elif len(found) < _MOST_CONFLICTS:
                        found.append(earlier)
                    else:
                        del by_pipe[key]  # or thousands of blocks that all race would take quadratic time
                if not by_pipe:
                    del spans[span]
                    index.remove(span)
        self._add(access)
        return found

    def _all_done(self, mode: Mode, access: Access, clock: Clock) -> bool:
        """Spares a large access from visiting the many small ones of a phase that is over."""
        latest = self._latest[access.span.address >> GM_SHIFT, mode]
        if len(latest) > _MOST_LANES:
            return False
        for last in reversed(latest.values()):
            maybe_cached = last.op.pipe is _SCALAR and last.trace is not access.trace
            if maybe_cached or last.tick > _horizon(last, access, clock, self._auto_sync):
                return False
        return True

    def _add(self, access: Access) -> None:
        spans, key = self._accesses[access.mode], (access.trace, access.op.pipe)
        latest = self._latest[access.span.address >> GM_SHIFT, access.mode]
        latest.pop(key, None)
        latest[key] = access
        if access.span not in spans:
            spans[access.span] = {}
            self._indexes[access.mode].add(access.span)
        spans[access.span][key] = access
