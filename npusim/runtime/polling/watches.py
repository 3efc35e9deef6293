"""The bytes of GM that cores poll. Reads of them are meant to meet writes, so they skip the race check."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from npusim.chip import Pipe
from npusim.program.findings import Location
from npusim.program.operands import GM_SHIFT
from npusim.program.ranges import Placed, is_dense, overlap
from npusim.program.records import Op
from npusim.runtime.machine import Machine
from npusim.runtime.polling.gm_writes import GmWrite, GmWrites
from npusim.runtime.recorder import Recorder


class Watch:
    """Some bytes of GM, and how far one core has followed the other cores' writes to them."""

    def __init__(self, writes: GmWrites, trace: int, placed: Placed) -> None:
        self.trace = trace
        self.placed = writes.home(placed)
        self.attempts: dict[
            int, Callable[[], bool]
        ] = {}  # the records that read them, and whether each polled
        self.writes = 0  # how many by other cores have been met
        self.seen: GmWrite | None = None  # the latest that an attempt has awaited
        # Attempts that met no new write, with `seen` and `writes` as they were then.
        self.idle: dict[int, tuple[GmWrite | None, int]] = {}
        self._lists = writes.near(self.placed)
        self._cursors = [0] * len(self._lists)
        self.unseen: list[GmWrite] = []

    def has_news(self) -> bool:
        for number, writes in enumerate(self._lists):
            for write in writes[self._cursors[number] :]:
                if write.trace != self.trace and overlap(write.placed, self.placed):
                    self.unseen.append(write)
                    self.writes += 1
            self._cursors[number] = len(writes)
        return bool(self.unseen)

    def see(self, segment: int) -> list[GmWrite]:
        """The writes that are new to a read in that segment, and that its value depends on."""
        self.has_news()
        latest: dict[tuple[int, Pipe], GmWrite] = {}
        for write in sorted(self.unseen, key=lambda write: (write.segment, write.done_at)):
            if write.segment < segment:
                if self._replaces_all(write):
                    latest.clear()
                latest[write.trace, write.op.pipe] = write
        self.unseen = [write for write in self.unseen if write.segment >= segment]
        return list(latest.values())

    def _replaces_all(self, write: GmWrite) -> bool:
        (written, at), (cell, cell_at) = write.placed, self.placed
        covers = at + written.low <= cell_at + cell.low and cell_at + cell.high <= at + written.high
        return covers and is_dense(written) and not (write.op.plan and write.op.plan.atomic)


class Polls:
    """What the polls of one run share."""

    def __init__(self, machine: Machine) -> None:
        self.writes = GmWrites(machine)
        self._machine = machine
        self._watches: dict[tuple[int, int, int], Watch] = {}
        self._exempt_ops: dict[tuple[Op, Location | None], Op] = {}
        machine.on_end.append(self._finish)

    def watch(self, trace: int, placed: Placed) -> Watch:
        footprint, address = placed
        key = (trace, address + footprint.low, address + footprint.high)
        if key not in self._watches:
            self._watches[key] = Watch(self.writes, trace, placed)
            self._machine.polled.update((address >> GM_SHIFT, *self._machine.gm.sharing(address >> GM_SHIFT)))
        return self._watches[key]

    def has_news(self, watch: Watch) -> bool:
        address = watch.placed[1]
        if address >= 0 and not self._machine.contents.is_stored(address >> GM_SHIFT):
            return False
        self.writes.update()
        return watch.has_news()

    def is_written_since(self, segment: int, core: Recorder, placed: Placed) -> bool:
        """By another core."""
        watch = Watch(self.writes, core.trace.index, placed)
        return self.has_news(watch) and any(write.segment >= segment for write in watch.unseen)

    def _finish(self) -> None:
        program = self._machine.program
        contested = [watch for watch in self._watches.values() if self.has_news(watch) or watch.writes]
        holds = cache(lambda verdict: verdict())
        polled = {
            (watch.trace, at): watch
            for watch in contested
            for at, verdict in watch.attempts.items()
            if holds(verdict)
        }
        for (trace, position), watch in polled.items():
            ops = program.traces[trace].ops
            op, cause = program.ops[ops[position]], None
            seen, writes = watch.idle.get(position, (None, watch.writes))
            if watch.writes > writes:
                cause = op.location if seen is None else seen.op.location
            ops[position] = self._exempt(op, cause).index
        if contested:
            self.writes.insert_signals()

    def _exempt(self, op: Op, cause: Location | None) -> Op:
        """The same instruction, marked as a poll. `cause` is the line that wrote the old value which it read."""
        if (op, cause) not in self._exempt_ops and op.plan is not None:
            plan = replace(op.plan, polls=True)
            marked = self._machine.new_op(op.kind, op.pipe, op.location, op.label, op.arity, plan)
            marked.cause = cause
            self._exempt_ops[op, cause] = marked
        return self._exempt_ops[op, cause]
