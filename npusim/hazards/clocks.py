"""Happens-before, as vector clocks. A record's tick is its place in its core's trace, counted from 1."""

from bisect import bisect_left
from operator import itemgetter

from npusim.chip import Pipe
from npusim.program.records import Link, Op, Program, Trace

Ticks = list[int]  # by Pipe, then STORES: the work up to this tick is done

STORES = len(Pipe)  # the scalar writes that a flag from S has handed over
NEVER = 1 << 62

_SCALAR = Pipe.S
_CROSS_CORE = Link.CROSS_CORE
_START: Ticks = [0] * (STORES + 1)
_END: Ticks = [NEVER - 1] * (STORES + 1)
_MOST_CORES = 256  # more than any chip has


def _join(first: Ticks, second: Ticks) -> Ticks:
    return [a if a > b else b for a, b in zip(first, second)]  # noqa: B905 - strict= is slow


class Remote:
    """What is known to be done on other cores, by trace index. Shared between clocks; never change one.

    A chain of thousands of blocks would make this grow without end, so only the latest cores are kept, and
    those below `floor` count as finished. That can hide a race, but never invent one.
    """

    __slots__ = ("_contains", "_token", "cores", "floor")

    def __init__(self, cores: dict[int, Ticks], floor: int = 0) -> None:
        self.cores = cores
        self.floor = floor
        self._token = object()  # stands for it without keeping it alive
        self._contains: object = None  # the token of the last one that was merged into it

    def of(self, trace: int) -> Ticks:
        return _END if trace < self.floor else self.cores.get(trace, _START)

    def merged(self, other: "Remote") -> "Remote":
        """Both together. Gives `other` itself where it can, so that most merges are a test of identity."""
        if other is self or not other.cores:
            return self
        if not self.cores or other._contains is self._token:
            return other
        cores, floor = self.cores | other.cores, max(self.floor, other.floor)
        for trace, ticks in self.cores.items():
            if cores[trace] is not ticks and (joined := _join(ticks, cores[trace])) != cores[trace]:
                cores[trace] = joined
        if len(cores) > 2 * _MOST_CORES:
            floor = max(floor, sorted(cores)[-_MOST_CORES])
            cores = {trace: ticks for trace, ticks in cores.items() if trace >= floor}
        both = other if (cores, floor) == (other.cores, other.floor) else Remote(cores, floor)
        both._contains = self._token
        return both


_NOTHING = Remote({})
_Stamp = tuple[int, Ticks, Remote]  # a clock at some moment, after a trace index or a tick


class Clock:
    """What is done by the time that one pipe starts its next instruction."""

    __slots__ = ("done", "inherited", "ordered", "remote")

    def __init__(self, ordered: bool) -> None:
        self.done = _START.copy()
        self.remote = _NOTHING
        self.ordered = ordered
        self.inherited = 0  # the tick of the last wait of the scalar pipe that it has taken in

    def learn(self, done: Ticks, remote: Remote) -> None:
        self.done = _join(self.done, done)
        if remote is not self.remote:
            self.remote = self.remote.merged(remote)


class Events:
    """The clocks of the signals that some await has yet to take."""

    def __init__(self, program: Program, awaits: list[int]) -> None:
        self.quorum = program.quorum
        self.awaits = awaits  # by event: how many are still to come
        self.stamps: dict[int, _Stamp] = {}
        self._gathering: dict[int, tuple[Remote, dict[int, Ticks], int]] = {}

    def known_of(self, event: int, trace: int) -> Ticks:
        """What the senders of an event knew a core to have done."""
        source, done, remote = self.stamps[event]
        return done if source == trace else remote.of(trace)

    def gather(self, event: int, sender: int, done: Ticks, remote: Remote) -> None:
        """Enter one of an event's several signals. Their senders mostly share one `remote`."""
        known, senders, signals = self._gathering.pop(event, (remote, {}, 0))
        known = known.merged(remote)
        senders[sender] = _join(senders[sender], done) if sender in senders else done
        if signals + 1 < self.quorum[event]:
            self._gathering[event] = known, senders, signals + 1
        else:
            self.stamps[event] = (-1, _START, known.merged(Remote(senders)))


class CoreClocks:
    """The clocks of one core's pipes. Call `at` for each record, in the Program's order."""

    def __init__(self, trace: Trace, events: Events) -> None:
        self.holds_records = False  # whether records issued earlier are still to come
        self._index = trace.index
        self._events = events
        self._pipes = [Clock(pipe in trace.ordered_pipes) for pipe in Pipe]
        self._scalar_waits: list[_Stamp] = []
        self._last_scalar_wait = 0

    def at(self, pipe: Pipe, tick: int) -> Clock:
        """The clock of a record. It knows what the scalar pipe knew on issuing it, however long it was held."""
        clock = self._pipes[pipe]
        if clock.inherited != self._last_scalar_wait:
            earlier = bisect_left(self._scalar_waits, tick, key=itemgetter(0))
            if earlier:
                clock.inherited, done, remote = self._scalar_waits[earlier - 1]
                clock.learn(done, remote)
        if clock.done[_SCALAR] < tick:  # a held pipe may have waited for a later moment of the scalar pipe
            clock.done[_SCALAR] = tick
        if clock.ordered:
            clock.done[pipe] = tick
        return clock

    def signal(self, op: Op, tick: int, event: int) -> None:
        pipe, events = op.pipe, self._events
        clock = self.at(pipe, tick)
        if op.link is _CROSS_CORE:
            clock.done[pipe] = tick  # the vendor's sanitizer takes this for a barrier
        if not events.awaits[event]:
            return
        done = clock.done.copy()
        done[pipe] = tick
        if pipe is _SCALAR:
            done[STORES] = tick
        if event in events.quorum:
            events.gather(event, self._index, done, clock.remote)
        else:
            events.stamps[event] = (self._index, done, clock.remote)

    def wait(self, op: Op, tick: int, event: int) -> Ticks:
        """Gives what the event's senders knew this core to have done."""
        clock, events = self.at(op.pipe, tick), self._events
        events.awaits[event] -= 1
        source, done, remote = events.stamps[event] if events.awaits[event] else events.stamps.pop(event)
        if source != self._index:
            if source >= 0:
                remote = remote.merged(Remote({source: done}))
            done = remote.cores.get(self._index, _START)
        clock.learn(done, remote)
        if op.pipe is _SCALAR:
            self._hand_down(clock, tick)
        return done

    def barrier(self, op: Op, tick: int) -> None:
        clock = self.at(op.pipe, tick)
        if op.pipe is not _SCALAR:
            clock.done[op.pipe] = tick
            return
        clock.done = [tick] * len(_START)
        for other in self._pipes:
            clock.remote = other.remote.merged(clock.remote)
        self._hand_down(clock, tick)

    def _hand_down(self, scalar: Clock, tick: int) -> None:
        if not self.holds_records:
            self._scalar_waits.clear()
        self._scalar_waits.append((tick, scalar.done.copy(), scalar.remote))
        scalar.inherited = self._last_scalar_wait = tick
