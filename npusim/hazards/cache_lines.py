"""Lines in a core's scalar data cache that another write may have outdated.

The verdicts come from happens-before: a line is outdated by any write that is not sure to precede its load.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from npusim.chip import Buffer, Pipe
from npusim.chip.hardware import SCALAR_CACHE_LINE, SCALAR_CACHE_LINES
from npusim.hazards.clocks import Clock, Remote, Ticks
from npusim.hazards.history import Access, Mode
from npusim.hazards.places import name_bytes
from npusim.program.findings import FindingLog, name_line, rule
from npusim.program.ranges import Ranges
from npusim.program.records import Program

STALE_READ = rule(
    "stale-cache-line",
    "race",
    "warning",
    "A scalar read of GM may get an old value, from a line that the core cached before the value changed.",
)
STALE_WRITE_BACK = rule(
    "stale-write-back",
    "race",
    "error",
    "A scalar write to GM makes its core write back a whole 64 B line, which undoes a newer write to that line.",
)
UNFLUSHED_SOURCE = rule(
    "unflushed-source",
    "race",
    "error",
    "A transfer reads GM bytes that a scalar write of the same core may have left in the cache.",
)

_FLUSH = "data_cache_clean_and_invalid"
_MOST_WRITES = 64  # remembered for one line; one replaces that of its pipe to the same bytes


@dataclass(slots=True)
class _Line:
    """A cached line. Sets of its bytes are bit masks, and serial numbers order the accesses."""

    load: Access
    serial: int
    done: Ticks
    remote: Remote
    patches: dict[int, int] = field(default_factory=dict)  # the serial of the last write of each set of bytes
    last_patch: tuple[Access, Remote] | None = None


def uses_cache(access: Access) -> bool:
    return access.op.pipe is Pipe.S and access.op.plan is not None and not access.op.plan.bypasses_cache


class CacheLines:
    """The caches of all cores, and the latest writes to each line that any scalar unit uses."""

    def __init__(self, program: Program, log: FindingLog, used: Sequence[int]) -> None:
        """`used` has the numbers of those lines, in ascending order."""
        self._program, self._log, self._used = program, log, used
        self._caches: defaultdict[int, dict[int, _Line]] = defaultdict(dict)  # by trace, oldest line first
        self._writes: defaultdict[int, dict[Hashable, tuple[int, Access]]] = defaultdict(dict)  # oldest first
        self._polled: dict[
            int, tuple[_Line, int]
        ] = {}  # by trace: the line that a poll has just loaded, and when
        self._serial = 0

    def visit(self, access: Access, clock: Clock) -> None:
        self._serial += 1
        if uses_cache(access):
            self._use(access, clock)
        elif access.mode is not Mode.WRITE:
            self._check_source(access)
        if access.mode is not Mode.READ:
            for number in self._lines_under(access):
                writes = self._writes[number]
                key = (access.trace.index, access.op.pipe, uses_cache(access), _bytes_in(number, access))
                if writes.pop(key, None) is None and len(writes) == _MOST_WRITES:
                    del writes[next(iter(writes))]
                writes[key] = (self._serial, access)

    def follow_poll(self, trace: int, tick: int, clock: Clock) -> None:
        """A line comes in whole, so one that a poll has just loaded holds all that preceded the write it saw."""
        line, last = self._polled.get(trace, (None, 0))
        if line is not None and tick == last + 1:
            line.remote, self._polled[trace] = clock.remote, (line, tick)

    def flush(self, trace: int, address: int | None) -> None:
        """Write back and drop the line at an address, or every line."""
        cache = self._caches.get(trace, {})
        for number in list(cache) if address is None else [address // SCALAR_CACHE_LINE]:
            if number in cache:
                self._write_back(number, cache.pop(number))

    def finish(self) -> None:
        for trace in self._caches:
            self.flush(trace, None)

    def load(self, access: Access, clock: Clock) -> _Line:
        """The line under a scalar access, cached now if it was not."""
        cache, number = self._caches[access.trace.index], access.span.low // SCALAR_CACHE_LINE
        line = cache.get(number)
        if line is None:
            if len(cache) == SCALAR_CACHE_LINES:
                self.flush(access.trace.index, next(iter(cache)) * SCALAR_CACHE_LINE)
            line = cache[number] = _Line(access, self._serial, clock.done.copy(), clock.remote)
            self._polled[access.trace.index] = (line, access.tick)
        return line

    def _use(self, access: Access, clock: Clock) -> None:
        line, number = self.load(access, clock), access.span.low // SCALAR_CACHE_LINE
        if access.mode is not Mode.READ:
            line.patches[_bytes_in(number, access)] = self._serial
            line.last_patch = (access, clock.remote)
        elif line.load is not access and not (access.op.plan and access.op.plan.polls):
            # A write that does not precede the read is a plain race, which has a finding of its own.
            for write, outdated in self._missed(number, line):
                if outdated & _bytes_in(number, access) and _precedes(
                    write, access, clock.done, clock.remote
                ):
                    where, loaded = access.op.location, line.load.op.location
                    message = (
                        f"{access.trace.name} cached this line of GM on {name_line(loaded, where)}, and "
                        f"{self._name(write, access)} has changed the element since, so the read may get the "
                        f"old value; call {_FLUSH} between the two"
                    )
                    self._log.add(STALE_READ, where, message, loaded)
                    break

    def _write_back(self, number: int, line: _Line) -> None:
        if line.last_patch is None:
            return
        patch, remote = line.last_patch
        for write, outdated in self._missed(number, line):
            # The unordered writes of two cores to one line have a finding of their own.
            if write.trace is patch.trace or _precedes(write, patch, line.done, remote):
                where, loaded = patch.op.location, line.load.op.location
                lost = _ranges(number, outdated)
                message = (
                    f"{patch.op.label} changes a 64 B line of GM that {patch.trace.name} has cached since "
                    f"{name_line(loaded, where)}. The whole line is written back, which undoes what "
                    f"{self._name(write, patch)} wrote to {name_bytes(self._program, Buffer.GM, lost)}; let one "
                    f"write finish and call {_FLUSH} before the other, or change the value in UB"
                )
                self._log.add(
                    STALE_WRITE_BACK, where, message, write.op.location if loaded == where else loaded
                )
                return

    def _missed(self, number: int, line: _Line) -> Iterator[tuple[Access, int]]:
        """The writes that the line may lack, latest first, each with the bytes that no later patch replaced."""
        may_differ = (line.load.trace.index, line.load.op.location) in self._program.outdated_loads
        for serial, write in reversed(self._writes.get(number, {}).values()):
            if serial > line.serial and not may_differ:
                continue  # the run saw it leave the bytes as they were
            is_patch = write.trace is line.load.trace and uses_cache(write)
            if not is_patch and not _precedes(write, line.load, line.done, line.remote):
                outdated = _bytes_in(number, write)
                for patched, when in line.patches.items():
                    outdated &= ~patched if when > serial else -1
                if outdated:
                    yield write, outdated

    def _check_source(self, access: Access) -> None:
        cache = self._caches.get(access.trace.index)
        first, last = access.span.low // SCALAR_CACHE_LINE, (access.span.high - 1) // SCALAR_CACHE_LINE
        if not cache:
            return
        for number in range(first, last + 1) if last - first < len(cache) else cache:
            line = cache.get(number)
            if line is None or line.last_patch is None or not first <= number <= last:
                continue
            taken, (patch, _) = _bytes_in(number, access), line.last_patch
            dirty = next((patched & taken for patched in line.patches if patched & taken), 0)
            if dirty and patch.tick < access.tick:
                where, written = access.op.location, patch.op.location
                message = (
                    f"{access.op.label} reads {name_bytes(self._program, Buffer.GM, _ranges(number, dirty))}, but "
                    f"what {patch.op.label} ({name_line(written, where)}) wrote there may still be in the "
                    f"scalar cache, which transfers do not see; call {_FLUSH} after that write"
                )
                self._log.add(UNFLUSHED_SOURCE, where, message, written)
                return

    def _lines_under(self, access: Access) -> Sequence[int]:
        first, last = access.span.low // SCALAR_CACHE_LINE, (access.span.high - 1) // SCALAR_CACHE_LINE
        lines = self._used[bisect_left(self._used, first) : bisect_left(self._used, last + 1)]
        return lines if access.span.dense else [number for number in lines if _bytes_in(number, access)]

    @staticmethod
    def _name(write: Access, seen_from: Access) -> str:
        core = "" if write.trace is seen_from.trace else f" of {write.trace.name}"
        return f"{write.op.label}{core} ({name_line(write.op.location, seen_from.op.location)})"


def _precedes(write: Access, access: Access, done: Ticks, remote: Remote) -> bool:
    """Whether a write is in GM by the time of an access that has this clock."""
    if write.trace is access.trace:
        return write.tick <= done[write.op.pipe]
    return write.visible <= remote.of(write.trace.index)[write.op.pipe]


def _bytes_in(number: int, access: Access) -> int:
    span, start = access.span, number * SCALAR_CACHE_LINE
    runs = [(span.low - start, span.high - start)]
    if not span.dense:
        (starts, ends), offset = span.footprint.runs, start - span.address
        near = slice(ends.searchsorted(offset, "right"), starts.searchsorted(offset + SCALAR_CACHE_LINE))
        runs = list(zip((starts[near] - offset).tolist(), (ends[near] - offset).tolist(), strict=True))
    return sum((1 << min(end, SCALAR_CACHE_LINE)) - (1 << max(low, 0)) for low, end in runs)


def _ranges(number: int, members: int) -> Ranges:
    start = number * SCALAR_CACHE_LINE
    return Ranges.of(np.array([start + byte for byte in range(SCALAR_CACHE_LINE) if members >> byte & 1]))
