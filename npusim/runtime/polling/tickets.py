"""Tickets: the old values that scalar atomic additions give.

Which core draws which is chance, except that the last of a round comes after all the others of that round. A draw
ends a round if every later one by another core has to wait for it. Only the end of the run shows that.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from npusim.chip import Buffer, Pipe
from npusim.program.findings import Location
from npusim.program.operands import GM_SHIFT
from npusim.program.records import Link, Op, OpKind, Program
from npusim.runtime.core import Core
from npusim.runtime.machine import Machine
from npusim.runtime.polling.insertions import Insertion, insert
from npusim.runtime.polling.watches import Polls

DRAW = "atomic_add"
_MOST_QUESTIONS = 128  # to the front end, about one line; then its ticket counts as heeded
_BETWEEN_CORES = (Link.CROSS_CORE, Link.MEMORY)

_Known = dict[int, int]  # by trace: the time up to which its work is known to be done. Never change one


@dataclass(eq=False, slots=True)
class _Draw:
    trace: int
    position: int
    op: Op
    time: int  # its place among all the records, in the Program's order
    waited: int  # the time at which its core last waited for another
    adds: bool  # adding 0 only looks
    earlier: "list[_Draw]" = field(default_factory=list)  # if it may end a round: each other core's latest
    later: "list[_Draw]" = field(default_factory=list)  # and each other core's next
    knows: _Known = field(default_factory=dict)


class Tickets:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._latest: dict[int, tuple[int, bytes]] = {}  # by address: who drew there last, and what
        self._shared: set[int] = set()  # the addresses at which several cores draw
        self._heeded: set[Location] = set()
        self._drawn: Counter[tuple[int, Location, int]] = Counter()
        self._questions: Counter[Location] = Counter()
        machine.part(Polls)  # whose signals must be in place first
        machine.on_end.append(self._finish)

    def take_turn(self, core: Core, where: Location, address: int) -> None:
        """Call before the addition. Cores draw in turn, or the first would take all the work that tickets share out."""
        key = (core.trace.index, where, address)
        self._drawn[key] += 1
        if self._drawn[key] == 2 or (self._drawn[key] > 2 and where in self._heeded):
            core.give_way(where)

    def draw(self, core: Core, where: Location, address: int, ticket: bytes) -> None:
        """Call just after the addition. A core that ignores its ticket cannot know that it is the last."""
        drawer, other = self._latest.get(address, (core.trace.index, ticket))
        self._latest[address] = core.trace.index, ticket
        if drawer != core.trace.index:
            self._shared.add(address)
        if address in self._shared and where not in self._heeded and other != ticket:
            self._questions[where] += 1
            ignores = self._machine.frontend.ignores
            if self._questions[where] > _MOST_QUESTIONS or not ignores(core, where, address, ticket, other):
                self._heeded.add(where)

    def _finish(self) -> None:
        if not self._heeded:
            return
        program = self._machine.program
        by_address = self._draws()
        draws = sorted((draw for each in by_address for draw in each), key=lambda draw: draw.time)
        lasts = {draw for each in by_address for draw in self._candidates(each)}
        while any(draw.later for draw in lasts):
            _learn(program, draws, lasts)
            unsure = {
                it for it in lasts if any(later.knows.get(it.trace, -1) < it.time for later in it.later)
            }
            if not unsure:
                break
            lasts -= unsure
        if lasts:
            self._order(draws, lasts)

    def _draws(self) -> list[list[_Draw]]:
        by_address: defaultdict[int, list[_Draw]] = defaultdict(list)
        waited: dict[int, int] = {}
        for time, trace, position, op, args in _walk(self._machine.program):
            if op.kind is OpKind.AWAIT and op.link in _BETWEEN_CORES:
                waited[trace] = time
            elif op.plan is not None and op.plan.name == DRAW and args[0] in self._shared:
                draw = _Draw(trace, position, op, time, waited.get(trace, -1), bool(op.plan.writes))
                by_address[args[0]].append(draw)
        return list(by_address.values())

    def _candidates(self, draws: list[_Draw]) -> list[_Draw]:
        """Those of one address that no later draw evidently could have overtaken."""
        found: dict[_Draw, None] = {}
        nearest: dict[int, _Draw] = {}
        for draw in reversed(draws):
            own = nearest.get(draw.trace)
            others = (other for other in nearest.values() if other is not own)
            goes_on = own and len(nearest) == 1 and own.op is draw.op and own.waited < draw.time
            if (
                draw.op.location in self._heeded
                and not goes_on
                and all(it.waited > draw.time for it in others)
            ):
                draw.later = [other for other in nearest.values() if other is not own]
                found[draw] = None
            if draw.adds:
                nearest[draw.trace] = draw
        nearest.clear()
        for draw in draws:
            if draw in found:
                draw.earlier = [other for other in nearest.values() if other.trace != draw.trace]
            if draw.adds:
                nearest[draw.trace] = draw
        return [draw for draw in found if draw.earlier]

    def _order(self, draws: list[_Draw], lasts: set[_Draw]) -> None:
        machine, program = self._machine, self._machine.program
        places = self._places(draws, lasts)
        awaits: defaultdict[int, list[Insertion]] = defaultdict(list)
        signals: defaultdict[int, list[Insertion]] = defaultdict(list)

        def op_at(draw: _Draw, kind: OpKind) -> Op:
            return machine.sync_op(kind, Pipe.S, draw.op.location, "last ticket", Link.MEMORY, True)

        for last in (draw for draw in draws if draw in lasts):
            event, program.events = program.events, program.events + 1
            if len(last.earlier) > 1:
                program.quorum[event] = len(last.earlier)
            awaits[last.trace].append(Insertion(places[last], op_at(last, OpKind.AWAIT), event))
            for draw in last.earlier:
                signals[draw.trace].append(Insertion(draw.position, op_at(draw, OpKind.SIGNAL), event))
        insert(program, {trace: awaits[trace] + signals[trace] for trace in {*awaits, *signals}})

    def _places(self, draws: list[_Draw], lasts: set[_Draw]) -> dict[_Draw, int]:
        """The record after which each waits.

        A loop that only stores what each ticket says, as a counting sort does, waits at its end. On a chip no core
        waits at all, so an earlier wait would put the cores' loops one after another in the estimate.
        """
        program, stored = self._machine.program, self._machine.contents.stored
        at = {(draw.trace, draw.position): draw for draw in draws}
        following: dict[_Draw, _Draw] = {}
        stores: defaultdict[_Draw, set[Op | None]] = defaultdict(set)  # None is what may need the order
        latest: dict[int, _Draw] = {}
        for _, trace, position, op, args in _walk(program):
            before, draw = latest.get(trace), at.get((trace, position))
            if draw is not None:
                latest[trace] = draw
                if before is not None and before.op is draw.op:
                    following[before] = draw
            elif before is not None and op.plan is not None:
                in_gm = {number for number, port in enumerate(op.plan.ports) if port.buffer is Buffer.GM}
                if any(
                    it.operand in in_gm and args[it.operand] >> GM_SHIFT in stored for it in op.plan.reads
                ):
                    stores[before].add(None)
                elif any(it.operand in in_gm for it in op.plan.writes):
                    stores[before].add(op)
            elif before is not None and op.kind is OpKind.SIGNAL and op.link in _BETWEEN_CORES:
                stores[before].add(None)
        routine = {op for draw in following if draw not in lasts for op in stores[draw]} - {None}
        places: dict[_Draw, int] = {}
        for draw in reversed(draws):
            can_wait = draw in following and stores[draw] and stores[draw] <= routine
            places[draw] = places[following[draw]] if can_wait else draw.position
        return places


def _walk(program: Program) -> Iterator[tuple[int, int, int, Op, Sequence[int]]]:
    """Each record's time, trace, position, op and arguments."""
    times = count()
    for segment in program.order:
        for position, (op, args) in enumerate(program.records(segment), segment.start):
            yield next(times), segment.trace, position, op, args


def _learn(program: Program, draws: list[_Draw], lasts: set[_Draw]) -> None:
    """Work out what each draw comes after, if all of `lasts` end a round. A core's pipes count as one."""
    by_time = {draw.time: draw for draw in draws}
    cores: defaultdict[int, _Known] = defaultdict(dict)
    events: defaultdict[int, _Known] = defaultdict(dict)
    for time, trace, _, op, args in _walk(program):
        if (draw := by_time.get(time)) is not None:
            draw.knows = cores[trace]
            for other in draw.earlier if draw in lasts else ():
                cores[trace] = _joined(cores[trace], other.knows | {other.trace: other.time})
        elif op.link in _BETWEEN_CORES and op.kind is OpKind.SIGNAL:
            events[args[0]] = _joined(events[args[0]], cores[trace] | {trace: time})
        elif op.link in _BETWEEN_CORES:
            cores[trace] = _joined(cores[trace], events[args[0]])


def _joined(first: _Known, second: _Known) -> _Known:
    return first | {trace: time for trace, time in second.items() if time > first.get(trace, -1)}
