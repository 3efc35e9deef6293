"""Finding polls with no source to read: loops that read the same bytes again and do nothing else.

Such a loop is a spin. It is a poll for certain if the core's variables repeat too. Otherwise it may be a loop
with a bound in GM, so it counts as a poll only if it ends on the read that brings another core's new value.
A poll that passes at once never spins. Where a read may meet another core's write, the front end is asked about it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import islice, takewhile

from npusim.chip import Buffer, Pipe
from npusim.program.findings import Location
from npusim.program.operands import GM_SHIFT
from npusim.program.ranges import Placed, overlap
from npusim.program.records import Link, Op, OpKind
from npusim.runtime.core import Core
from npusim.runtime.polling.gm_writes import SHARED
from npusim.runtime.polling.sources import Origin, Record, Sources, records_back, shared_reads
from npusim.runtime.polling.watches import Polls, Watch

_LONGEST_TURN = 1024  # records
_PATIENCE = 4  # repeats before a spin whose variables change lets the other cores run
_FAIR_SHARE = 256  # the same for a loop that does other work, which is no poll but must not starve a writer
_MOST_CELLS = 1 << 14
_LOOKS = 16  # reads of a line that are searched for another core's write
_MOST_QUESTIONS = 4  # to the front end, about one line


@dataclass(slots=True)
class _Reads:
    """The run of equal values that one line has read from one address."""

    value: bytes
    position: int
    is_new: bool  # the line had read another value there before
    repeats: int = 0
    state: Hashable = None
    segments: int = 0  # the length of the Program's order at the latest


@dataclass
class _Spin:
    """What all cores have shown of the loop at some lines."""

    is_certain: bool = False
    is_answered: bool = False  # another core has written to what it reads, since it began
    writes_before: dict[Watch, int] = field(default_factory=dict)
    latest: dict[tuple[int, Location, int], _Reads] = field(default_factory=dict)

    def polls(self) -> bool:
        return self.is_certain or any(reads.is_new and not reads.repeats for reads in self.latest.values())


@dataclass(slots=True)
class _Doubt:
    """How much has been spent on whether the read at some line would have waited."""

    looks: int = 0
    questions: int = 0


class _Lines:
    """What all cores have shown."""

    def __init__(self, machine: object) -> None:
        self.spins: dict[Location, _Spin] = {}
        self.doubts: defaultdict[Location, _Doubt] = defaultdict(_Doubt)
        self.would_wait: set[Location] = set()


class SpinFinder:
    """Watches the scalar reads of one core."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._polls = core.machine.part(Polls)
        self._lines = core.machine.part(_Lines)
        self._spins = self._lines.spins
        self._caught_up: set[Location] = set()
        self._reads: dict[tuple[Location, int], _Reads] = {}

    def is_poll(self, where: Location, buffer: Buffer, cell: Placed, value: bytes) -> bool:
        """Call with each scalar read as the last record. It may let the other cores run."""
        core, key = self._core, (where, cell[1])
        position, reads = len(core.trace.ops) - 1, self._reads.get(key)
        spin, turn, before = self._spins.get(where), 0, reads
        if reads is None or reads.value != value:
            if len(self._reads) == _MOST_CELLS:
                self._reads.clear()
            reads = self._reads[key] = _Reads(value, position, is_new=reads is not None)
        else:
            turn, reads.position = position - reads.position, position
            reads.repeats += 1
        is_open = where in self._lines.would_wait or not (spin and spin.is_certain)
        if is_open and self._would_wait(where, buffer, cell, value, before):
            return True
        reads.segments = len(core.machine.program.order)
        if spin is not None:
            spin.latest[core.trace.index, *key] = reads
            if spin.is_certain or self._is_answered(spin):
                return True
        # Looking only at repeats 2, 4, 8 and so on keeps a long, plain loop cheap.
        if turn and (reads.repeats + 1).bit_count() == 1:
            reads.state = core.machine.frontend.state(core)
        elif reads.repeats.bit_count() == 1:
            return self._examine(where, buffer, cell, reads, turn)
        return False

    def _would_wait(
        self, where: Location, buffer: Buffer, cell: Placed, value: bytes, before: _Reads | None
    ) -> bool:
        core, lines = self._core, self._lines
        if where not in lines.would_wait:
            if not self._is_worth_asking(where, buffer, cell, value, before):
                return False
            if not core.machine.frontend.would_wait(
                core, buffer, cell[1], value, before.value if before else None
            ):
                return False
            lines.would_wait.add(where)
            self._spins.setdefault(where, _Spin()).is_certain = True
        if where not in self._caught_up:
            self._caught_up.add(where)
            for origin in core.part(Sources).of_last_read(buffer, cell) if before else ():
                self._note_earlier_attempts(origin, self._spins[where])
        return True

    def _is_worth_asking(
        self, where: Location, buffer: Buffer, cell: Placed, value: bytes, before: _Reads | None
    ) -> bool:
        core, machine = self._core, self._core.machine
        if not machine.readers_go_first or (
            buffer is Buffer.GM and not machine.contents.is_stored(cell[1] >> GM_SHIFT)
        ):
            return False
        doubt = self._lines.doubts[where]
        doubt.looks += 1
        ends_a_wait = before is not None and before.value != value and before.repeats >= _PATIENCE
        is_look = doubt.looks <= _LOOKS or ends_a_wait or doubt.looks.bit_count() == 1
        if not is_look or doubt.questions == _MOST_QUESTIONS:
            return False
        origins, since = core.part(Sources).of_last_read(buffer, cell), before.segments if before else 0
        is_due = origins and doubt.looks == _LOOKS  # from now on, a write could pass unseen
        if not (is_due or any(self._polls.is_written_since(since, core, it.placed) for it in origins)):
            return False
        doubt.questions += 1
        return True

    def _note_earlier_attempts(self, origin: Origin, spin: _Spin) -> None:
        """A loop that does other work too has failed unnoticed so far, maybe first on a line before the loop."""
        core = self._core
        fetch, is_first_found = core.trace.ops[origin.position], False
        for position, op, args in records_back(core):
            for placed in shared_reads(core.trace, op, args):
                if op.index == fetch or (placed == origin.placed and not is_first_found):
                    self._polls.watch(core.trace.index, placed).attempts[position] = spin.polls
                    is_first_found = is_first_found or op.index != fetch

    def _is_answered(self, spin: _Spin) -> bool:
        spin.is_answered = spin.is_answered or any(
            self._polls.has_news(watch) and watch.writes > before
            for watch, before in spin.writes_before.items()
        )
        return spin.is_answered

    def _examine(self, where: Location, buffer: Buffer, cell: Placed, reads: _Reads, turn: int) -> bool:
        core = self._core
        is_stuck = reads.state is not None and reads.state == core.machine.frontend.state(core)
        if not is_stuck and reads.repeats < _PATIENCE:
            return False
        idle = self._idle_records(buffer, turn, is_stuck)
        sources = {
            placed for _, op, args in idle[:turn] for placed in shared_reads(self._core.trace, op, args)
        }
        if idle and (is_stuck or sources):
            spin = self._note_spin(where, cell, idle, turn, sources)
            spin.is_certain |= is_stuck
            if not is_stuck:
                core.park(lambda: self._is_answered(spin), where, "a loop that polls", impatient=True)
            return is_stuck
        if reads.repeats >= _FAIR_SHARE:
            core.park(lambda: False, where, "its turn", impatient=True)  # until no other core can move
        return False

    def _idle_records(self, buffer: Buffer, turn: int, is_stuck: bool) -> list[Record]:
        """The latest records that only fetch values, last first; none unless the last two turns are alike.

        A loop that `is_stuck` may fetch several words in a round, so its turns may differ.
        """
        if turn > _LONGEST_TURN:
            return []
        pipes = (Pipe.S,) if buffer in SHARED else (Pipe.S, Pipe.MTE2, Pipe.V)
        recent = islice(records_back(self._core), (2 * _PATIENCE + 2) * turn)
        idle = list(takewhile(lambda record: _only_fetches(record[1], pipes), recent))
        last, before = (
            [(op, args) for _, op, args in idle[start : start + turn] if op.kind is OpKind.WORK]
            for start in (0, turn)
        )
        return idle if last == before or (is_stuck and len(idle) > 2 * _PATIENCE * turn) else []

    def _note_spin(
        self, where: Location, cell: Placed, idle: list[Record], turn: int, sources: set[Placed]
    ) -> _Spin:
        """The attempts so far belong to the spin too, and the first often stands on a line before the loop."""
        spin = self._spins.setdefault(where, _Spin())
        for number, (_, op, args) in enumerate(idle):
            if op.kind is OpKind.WORK and op.pipe is Pipe.S and (number < turn or args == [cell[1]]):
                self._spins.setdefault(op.location, spin)
        fetches = [
            (position, placed)
            for position, op, args in idle
            for placed in shared_reads(self._core.trace, op, args)
        ]
        for source in sources:
            watch = self._polls.watch(self._core.trace.index, source)
            self._polls.has_news(watch)
            spin.writes_before.setdefault(watch, watch.writes)
            watch.attempts.update((at, spin.polls) for at, placed in fetches if overlap(placed, source))
        return spin

    def verdict_on(self, where: Location) -> Callable[[], bool]:
        """Tells, once the run is over, whether the spin at that line was a poll."""
        return self._spins[where].polls


def _only_fetches(op: Op, pipes: tuple[Pipe, ...]) -> bool:
    if op.plan is None:
        return op.link is Link.FLAG or op.implied
    writes = {op.plan.ports[written.operand].buffer for written in op.plan.writes}
    allowed = set() if op.pipe is Pipe.S else {Buffer.UB}
    return op.pipe in pipes and writes <= allowed and not op.plan.is_absurd
