"""Who has written where in GM and the SSBuffers, and the signals that those writes turn out to be for polls."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from npusim.chip import Buffer, Pipe
from npusim.chip.hardware import SCALAR_CACHE_LINE
from npusim.hazards.aliases import merge_aliases, moved
from npusim.program.findings import rule
from npusim.program.operands import GM_SHIFT
from npusim.program.ranges import Placed
from npusim.program.records import Link, Op, OpKind, Trace
from npusim.program.steps import Flush
from npusim.runtime.machine import Machine
from npusim.runtime.polling.insertions import Insertion, insert

UNFLUSHED = rule(
    "poll-unflushed",
    "race",
    "warning",
    "A core polls for a scalar write that the writer never flushes from its cache.",
)

SHARED = (Buffer.GM, Buffer.SSBUF)
_PAGE = 512  # writes within this many bytes are indexed by page, larger ones by allocation


@dataclass(slots=True, eq=False)
class GmWrite:
    trace: int
    op: Op
    placed: Placed
    segment: int  # its place in the Program's order
    done_at: int  # the record after which other cores see it: its own, or the flush of a scalar write
    cached: bool


def shared_address(trace: Trace, buffer: Buffer, address: int) -> int:
    """The address among all that cores can poll: each block's SSBuffer is an allocation below those of GM."""
    return address if buffer is Buffer.GM else address - (trace.block + 1 << GM_SHIFT)


class GmWrites:
    """Reads the Program's order when asked, so a run without polls pays nothing."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._moves = merge_aliases(machine.program)[1]
        self._segments_read = 0
        self._lists: defaultdict[Hashable, list[GmWrite]] = defaultdict(list)
        self._cached: defaultdict[int, dict[int, list[GmWrite]]] = defaultdict(dict)  # by trace, then line
        self._signals: defaultdict[int, dict[int, tuple[GmWrite, int]]] = defaultdict(dict)

    def home(self, placed: Placed) -> Placed:
        """The same bytes under the one address that all overlapping arguments share. Writes are kept by that."""
        return placed[0], moved(placed[1], self._moves)

    def near(self, placed: Placed) -> list[list[GmWrite]]:
        """Lists that grow with `update`, and between them hold every write that may touch these bytes."""
        allocation = ("allocation", placed[1] >> GM_SHIFT)
        return [self._lists[key] for key in (allocation, *_pages(placed))]

    def update(self) -> None:
        program = self._machine.program
        for number in range(self._segments_read, len(program.order)):
            segment = program.order[number]
            for position, (op, args) in enumerate(program.records(segment), segment.start):
                if op.kind is not OpKind.WORK or op.plan is None or op.plan.is_absurd:
                    continue
                for footprint in op.plan.writes:
                    if (buffer := op.plan.ports[footprint.operand].buffer) in SHARED:
                        trace = program.traces[segment.trace]
                        placed = self.home(
                            (footprint, shared_address(trace, buffer, args[footprint.operand]))
                        )
                        cached = buffer is Buffer.GM and op.pipe is Pipe.S and not op.plan.bypasses_cache
                        self._add(GmWrite(segment.trace, op, placed, number, position, cached))
                if op.pipe is Pipe.S and op.plan.steps and isinstance(step := op.plan.steps[0], Flush):
                    line = None if step.whole_cache else moved(args[0], self._moves) // SCALAR_CACHE_LINE
                    self._flush(segment.trace, position, line)
        self._segments_read = len(program.order)

    def event_of(self, write: GmWrite) -> int:
        """An event that happens when the write is done. Its signal is recorded by `insert_signals`."""
        signals, program = self._signals[write.trace], self._machine.program
        if write.done_at not in signals:
            signals[write.done_at] = (write, program.events)
            program.events += 1
        return signals[write.done_at][1]

    def insert_signals(self) -> None:
        """Put each signal into its writer's records. This renumbers them, so it comes last in a run."""
        insertions = {
            trace: [
                Insertion(after, self._signal_op(write), event) for after, (write, event) in signals.items()
            ]
            for trace, signals in self._signals.items()
        }
        insert(self._machine.program, insertions)

    def _signal_op(self, write: GmWrite) -> Op:
        op = write.op
        if write.cached:
            message = (
                f"another core polls for what {op.label} writes here, but it may stay in this core's cache; "
                "call data_cache_clean_and_invalid after it"
            )
            self._machine.log.add(UNFLUSHED, op.location, message)
        return self._machine.sync_op(OpKind.SIGNAL, op.pipe, op.location, "polled write", Link.MEMORY, True)

    def _add(self, write: GmWrite) -> None:
        footprint, address = write.placed
        small = footprint.high - footprint.low <= _PAGE
        for key in _pages(write.placed) if small else [("allocation", address >> GM_SHIFT)]:
            self._lists[key].append(write)
        if write.cached:
            self._cached[write.trace].setdefault(address // SCALAR_CACHE_LINE, []).append(write)

    def _flush(self, trace: int, position: int, line: int | None) -> None:
        cached = self._cached[trace]
        for flushed in list(cached) if line is None else [line]:
            for write in cached.pop(flushed, ()):
                write.done_at, write.cached = position, False


def _pages(placed: Placed) -> range:
    footprint, address = placed
    return range((address + footprint.low) // _PAGE, (address + footprint.high - 1) // _PAGE + 1)
