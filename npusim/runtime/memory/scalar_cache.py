"""The bytes in a core's scalar data cache: a read gets its line as it was loaded, and a flush stores all of it.

A scalar write also reaches GM at once, as the chip may evict its line at any time. `hazards.cache_lines`
judges plain accesses. Polls are judged here, since an old value harms a poll only if it ends the loop.
"""

from dataclasses import dataclass
from typing import NamedTuple

from npusim.chip import Buffer, Pipe
from npusim.chip.hardware import SCALAR_CACHE_LINE, SCALAR_CACHE_LINES
from npusim.hazards.cache_lines import STALE_READ
from npusim.program.findings import Location, name_line, rule
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import GM_SHIFT
from npusim.program.ranges import overlap
from npusim.program.records import Link
from npusim.program.unknown import NotComputed
from npusim.runtime.core import Core
from npusim.runtime.polling.sources import records_back
from npusim.runtime.polling.watches import Polls

CACHED_POLL = rule(
    "poll-never-invalidates",
    "race",
    "error",
    "A loop polls GM through the scalar cache and never drops the line, so it may see the old value for ever.",
)

_WHOLE_LINE = Footprint.bursts(0, 0, SCALAR_CACHE_LINE)
_MOST_OUTDATED_READS = 1024  # then the line counts as evicted, so that no loop runs for ever
_FLUSH = "data_cache_clean_and_invalid"


@dataclass(slots=True)
class _Line:
    data: Array | None  # None in a run that has not computed them
    where: Location
    segments: int  # the length of the Program's order at its load
    position: int  # the number of its core's records then
    is_dirty: bool = False
    is_polled: bool = False  # a poll loaded it
    outdated_reads: int = 0


class _Attempt(NamedTuple):
    """A poll's read that got an outdated line."""

    where: Location
    position: int
    line: _Line
    predates_loop: bool  # else the line is as new as this turn of the loop


class ScalarCache:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._lines: dict[int, _Line] = {}  # by address, oldest first
        self._outdated_attempts: dict[int, _Attempt] = {}  # by address; those that nothing has followed yet
        self._is_outdated = False  # what the latest read got
        core.on_exit.append(self._finish)

    def read(self, where: Location, address: int, fresh: Array) -> Array:
        """What a read gets, where GM holds `fresh`. Call `note_poll` next if it turns out to be a poll."""
        start, offset = address - address % SCALAR_CACHE_LINE, address % SCALAR_CACHE_LINE
        line, earlier = self._lines.get(start), self._outdated_attempts.pop(address, None)
        if earlier is not None and self._has_moved_on(earlier.position):
            self._report_passed(earlier)
            earlier = None
        self._is_outdated = False
        if line is None:
            self._load(where, start)
            return fresh
        cached = None if line.data is None else line.data[offset : offset + len(fresh)]
        if cached is not None and fresh.tobytes().startswith(cached.tobytes()):
            return fresh
        self._doubt(line)
        if cached is None or len(cached) < len(fresh):
            return fresh
        line.outdated_reads += 1
        if earlier is not None and earlier.line is line:
            message = (
                f"this loop reads GM through the scalar cache of {self._core.trace.name}, which may keep the old "
                f"value for ever; call {_FLUSH} inside the loop"
            )
            self._core.report(CACHED_POLL, where, message, line.where)
        elif line.outdated_reads < _MOST_OUTDATED_READS and self._was_overwritten(start, line):
            self._is_outdated = True
            return cached.copy()
        line.data = self._in_gm(start)
        return fresh

    def preload(self, where: Location, address: int) -> None:
        start = address - address % SCALAR_CACHE_LINE
        if start not in self._lines:
            self._load(where, start)

    def note_poll(self, where: Location, address: int, has_news: bool) -> None:
        """The latest read was a poll's. `has_news` says that it met a write, which may have kept the value."""
        start = address - address % SCALAR_CACHE_LINE
        line, position = self._lines[start], len(self._core.trace.ops)
        line.is_polled = line.is_polled or line.where == where
        if self._is_outdated or has_news:
            predates_loop = not line.is_polled or self._has_moved_on(line.position)
            if self._is_outdated or (predates_loop and self._was_overwritten(start, line)):
                self._outdated_attempts[address] = _Attempt(where, position, line, predates_loop)

    def write(self, where: Location, address: int, data: Array | None) -> None:
        """Call before the bytes reach GM. None stands for a value that was not computed."""
        start, offset = address - address % SCALAR_CACHE_LINE, address % SCALAR_CACHE_LINE
        line = self._lines.get(start) or self._load(where, start)
        line.is_dirty = True
        if data is None:
            line.data = None
        elif line.data is not None:
            line.data[offset : offset + len(data)] = data[: SCALAR_CACHE_LINE - offset]

    def flush(self, address: int | None) -> None:
        """Write back and drop the line that holds `address`, or with None every line."""
        for start in list(self._lines) if address is None else [address - address % SCALAR_CACHE_LINE]:
            line = self._lines.pop(start, None)
            if line is None or not line.is_dirty:
                continue
            now = self._in_gm(start)
            if now is None or line.data is None:
                self._doubt(line)
            elif (now != line.data).any() and self._was_overwritten(start, line):
                self._doubt(line)
                self._core.machine.contents.write(self._core.trace, Buffer.GM, start, line.data)

    def _doubt(self, line: _Line) -> None:
        self._core.machine.program.outdated_loads.add((self._core.trace.index, line.where))

    def _load(self, where: Location, start: int) -> _Line:
        core = self._core
        if len(self._lines) == SCALAR_CACHE_LINES:
            self.flush(next(iter(self._lines)))
        segments = len(core.machine.program.order)
        line = self._lines[start] = _Line(self._in_gm(start), where, segments, len(core.trace.ops))
        return line

    def _in_gm(self, start: int) -> Array | None:
        contents = self._core.machine.contents
        if contents.is_stale(Buffer.GM, start):
            return None
        try:
            return contents.read(self._core.trace, Buffer.GM, start, SCALAR_CACHE_LINE)
        except NotComputed:
            return None

    def _was_overwritten(self, start: int, line: _Line) -> bool:
        """Whether an instruction has gone past the cache to the line. A poke, say, is coherent."""
        core = self._core
        if not core.machine.contents.is_stored(start >> GM_SHIFT):
            return False
        writes = core.machine.part(Polls).writes
        core.cut()
        writes.update()
        placed = writes.home((_WHOLE_LINE, start))
        for near in writes.near(placed):
            for write in reversed(near):
                if write.segment < line.segments:
                    break
                own, plan = write.trace == core.trace.index, write.op.plan
                is_patch = own and write.op.pipe is Pipe.S and not (plan and plan.bypasses_cache)
                if not is_patch and overlap(write.placed, placed):
                    return True
        return False

    def _has_moved_on(self, position: int) -> bool:
        """Whether the core has done more since that record than a loop that waits does."""
        return any(
            op.link is Link.CROSS_CORE
            or (
                op.plan is not None
                and any(port.buffer is Buffer.GM for port in op.plan.ports)
                and (op.pipe is not Pipe.S or op.plan.writes)
            )
            for _, op, _ in records_back(self._core, position)
        )

    def _report_passed(self, attempt: _Attempt) -> None:
        if not attempt.predates_loop:
            return
        where, loaded = attempt.where, attempt.line.where
        message = (
            f"this poll can pass on an old value: {self._core.trace.name} cached the line on "
            f"{name_line(loaded, where)}, and GM has changed since; call {_FLUSH} before the poll's first read"
        )
        self._core.report(STALE_READ, where, message, loaded)

    def _finish(self) -> None:
        for attempt in self._outdated_attempts.values():
            self._report_passed(attempt)
        self.flush(None)
