"""When each of a Program's events happens, and who waits for it."""

from array import array
from bisect import bisect_right
from collections import defaultdict

from simpy import Environment, Event

from npusim.program.counters import COUNTER_LIMIT, COUNTER_OVERFLOW, MODE_4_COUNTERS
from npusim.program.findings import FindingLog
from npusim.program.records import Op, Program

NOT_YET = -1.0


class Events:
    """A time is known as soon as the signalling pipe has run that far, which may be ahead of SimPy's clock."""

    def __init__(self, env: Environment, program: Program) -> None:
        self._env = env
        self.times = array("d", [NOT_YET]) * program.events
        self.first_units: dict[int, float] = {}  # for a unit flag, when its first fractals are ready
        self.waiters: dict[int, Event] = {}
        self.quorums = {event: (count, 0.0) for event, count in program.quorum.items()}
        self._takings: dict[tuple[int, int], list[tuple[float, float, Op]]] = defaultdict(list)

    def signal(self, event: int, time: float) -> None:
        if event in self.quorums:
            missing, latest = self.quorums.pop(event)
            time = max(time, latest)
            if missing > 1:
                self.quorums[event] = (missing - 1, time)
                return
        self.times[event] = time
        if event in self.waiters:
            self.waiters.pop(event).succeed()

    def when_known(self, event: int) -> Event:
        waiter = self.waiters.get(event)
        if waiter is None:
            waiter = self.waiters[event] = Event(self._env)
        return waiter

    def take(self, trace: int, op: Op, event: int, time: float) -> None:
        """Note that an await took one from its cross-core counter."""
        if op.counter is not None:
            self._takings[trace, op.counter].append((self.times[event], time, op))

    def report_overflows(self, program: Program, log: FindingLog) -> None:
        for (trace, counter), takings in self._takings.items():
            raised = sorted(time for time, _, _ in takings)
            taken = sorted(time for _, time, _ in takings)
            levels = [count - bisect_right(taken, time) for count, time in enumerate(raised, 1)]
            peak = max(levels)
            if peak > COUNTER_LIMIT:
                message = (
                    f"cross-core counter {counter % MODE_4_COUNTERS} of {program.traces[trace].name} "
                    f"reaches {peak:,} on the estimated schedule, above {COUNTER_LIMIT}; "
                    "make the sender wait for a reply now and then"
                )
                log.add(COUNTER_OVERFLOW, takings[levels.index(peak)][2].location, message)
