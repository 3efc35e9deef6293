"""Loops that wait for another core by reading GM, directly or through a copy to UB.

Each attempt awaits the writes that it sees. An attempt that sees nothing new lets the other cores run.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from npusim.chip import Buffer, Pipe
from npusim.program.findings import Location
from npusim.program.operands import GM_OFFSET_MASK
from npusim.program.ranges import Placed
from npusim.program.records import Link
from npusim.program.unknown import NotComputed
from npusim.runtime.core import Blame, Core
from npusim.runtime.polling.sources import Origin, Sources, records_back
from npusim.runtime.polling.spins import SpinFinder
from npusim.runtime.polling.watches import Polls, Watch

_MOST_COMPARED = 1 << 18  # bytes of one write
_HOPELESS = 16  # attempts in a row with the same value and the same variables
_HOPELESS_UNSEEN = 1 << 14  # the same, where the front end cannot show the variables


@dataclass(slots=True)
class _Attempts:
    """The run of equal values that one line has read from one address."""

    value: bytes
    origins: list[Origin]  # of the latest
    state: Hashable = None
    idle: int = 0  # how many in a row had the same state
    count: int = 0
    position: int = 0  # of the latest
    written: Hashable = None  # what the turn before it left in memory, once that matters


class Poller:
    """The polls of one core."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._polls = core.machine.part(Polls)
        self._attempts: dict[tuple[Location, int], _Attempts] = {}
        self._watched: dict[Watch, None] = {}
        self._woken_at: dict[Watch, int] = {}  # the number of writes that have already ended a wait
        self._changes = 0
        self.writes_met = 0

    def after_read(self, where: Location, buffer: Buffer, cell: Placed, value: bytes) -> bool:
        """Call with each scalar read as the last record. Tells whether it is a poll; if not, it does nothing."""
        core, frontend = self._core, self._core.machine.frontend
        state, verdict = frontend.poll_at(core, where, buffer), _certainly
        if state is None:
            if frontend.knows_polls or not core.part(SpinFinder).is_poll(where, buffer, cell, value):
                return False
            state, verdict = partial(frontend.state, core), core.part(SpinFinder).verdict_on(where)
        origins = core.part(Sources).of_last_read(buffer, cell)
        for origin in origins:
            self._await_writers(where, origin, verdict)
        attempts = self._attempts.get((where, cell[1]))
        if attempts is None or attempts.value != value:
            self._attempts[where, cell[1]] = _Attempts(value, origins)
            self._changes += 1
        else:
            self._stand_by(where, state(), attempts, origins)
        return True

    def follow_writers(self, where: Location, cell: Placed) -> None:
        """The last record, which is no poll, comes after the writes that it saw in GM, as in taking a lock."""
        self._await_writers(where, Origin(len(self._core.trace.ops) - 1, cell), _certainly)

    def _await_writers(self, where: Location, origin: Origin, verdict: Callable[[], bool]) -> None:
        core, polls = self._core, self._polls
        watch = polls.watch(core.trace.index, origin.placed)
        watch.attempts[origin.position] = verdict
        self._watched[watch] = None
        news = watch.see(self._segment_of(origin.position)) if polls.has_news(watch) else []
        for write in news:
            watch.seen = write
            core.wait(where, Pipe.S, polls.writes.event_of(write), "poll of GM", Link.MEMORY, implied=True)
        if not news:
            watch.idle.setdefault(origin.position, (watch.seen, watch.writes))
        self.writes_met += len(news)

    def _stand_by(
        self, where: Location, variables: Hashable, attempts: _Attempts, origins: list[Origin]
    ) -> None:
        """Let the others run. The loop may end by itself, so it goes on, ever longer, when none of them can."""
        state = (self._changes, variables)
        attempts.idle = attempts.idle + 1 if state == attempts.state else 0
        attempts.state = state
        attempts.count += 1
        refreshed = [origin for origin in origins if origin not in attempts.origins]
        attempts.origins = origins
        patience = _HOPELESS_UNSEEN if variables is None else _HOPELESS
        if attempts.idle >= patience - 1:
            # A loop may make its own way in memory, as an iteration that runs until it converges does.
            before, attempts.written = attempts.written, tuple(self._written_since(attempts.position))
            attempts.idle *= attempts.idle < patience or attempts.written == before
        attempts.position = len(self._core.trace.ops)
        hopeful = attempts.idle < patience
        if hopeful and (not origins or attempts.count.bit_count() > 1):
            return

        def news() -> bool:
            # A write wakes the loop once: one that never reads GM again would see it as new for ever.
            return any(
                self._polls.has_news(watch) and watch.writes > self._woken_at.get(watch, 0)
                for watch in self._watched
            )

        self._core.park(
            news,
            where,
            "a loop that polls",
            stuck_on=lambda: Blame(None, self._describe(refreshed)),
            impatient=hopeful,
        )
        if news():
            self._woken_at.update((watch, watch.writes) for watch in self._watched)
            self._attempts.clear()
            self._watched.clear()

    def _written_since(self, position: int) -> Iterator[bytes]:
        core = self._core
        for _, op, addresses in records_back(core, position):
            if op.plan is None or op.plan.is_absurd:
                continue
            for written in op.plan.writes:
                port, start = op.plan.ports[written.operand], addresses[written.operand] + written.low
                size = min(written.high - written.low, _MOST_COMPARED)
                with suppress(NotComputed):
                    yield core.machine.contents.read(
                        core.trace, port.buffer, start, size, port.memory
                    ).tobytes()

    def _describe(self, origins: list[Origin]) -> str:
        if not origins:
            return "nothing in the loop brings it a new value; copy from GM inside the loop"
        footprint, address = origins[0].placed
        argument = self._core.machine.gm.argument_at(address)
        memory = "the SSBuffer" if address < 0 else argument.name if argument else "GM"
        place = f"byte {(address + footprint.low) & GM_OFFSET_MASK:,} of {memory}"
        return f"no core that can still run writes the value that it wants to {place}"

    def _segment_of(self, position: int) -> int:
        self._core.cut()
        order, me = self._core.machine.program.order, self._core.trace.index
        for number in reversed(range(len(order))):
            if order[number].trace == me and order[number].start <= position < order[number].stop:
                return number
        return 0  # it is still held in a blocked pipe


def _certainly() -> bool:
    return True
