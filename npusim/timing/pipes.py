"""One core as SimPy processes: the scalar pipe issues records into the queues of the others.

Each pipe runs ahead of SimPy on a clock of its own. It yields only when it lacks something that another
process has yet to work out, or to use the shared memory system at the right moment.
"""

from array import array
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from simpy import Environment, Event

from npusim.chip import Pipe
from npusim.chip.hardware import SCALAR_CACHE_LINE
from npusim.program.records import Op, Trace
from npusim.program.work import ScalarWork
from npusim.timing.banks import conflict_cycles
from npusim.timing.events import Events
from npusim.timing.memory import Memory
from npusim.timing.rates import Rates
from npusim.timing.steps import (
    AWAIT,
    BARRIER,
    SCALAR_GM,
    SIGNAL,
    TRANSFER,
    UNIT_AWAIT,
    UNIT_SIGNAL,
    VECTOR,
    WORK,
    PlainStep,
)

Process = Generator[Event, None, None]


@dataclass(frozen=True)
class Shared:
    """What all cores of a schedule have in common."""

    env: Environment
    rates: Rates
    issues: Sequence[tuple[int, float, int, PlainStep]]  # by op
    events: Events
    memory: Memory
    logs: bool


class Lane:
    """A pipe's queue. Each slot that the pipe frees comes back to the scalar pipe with the time of that."""

    __slots__ = ("busy", "done", "idle", "log", "queue", "slots", "started", "unit_wait")

    def __init__(self, depth: int, logs: bool) -> None:
        self.queue: deque[tuple[float, int, PlainStep]] = deque()  # time of issue, first argument, step
        self.slots = deque([0.0] * depth)
        self.started = False
        self.idle: Event | None = None  # set while the pipe sleeps on an empty queue
        self.done = 0.0  # these two are current while it is idle
        self.busy = 0.0
        self.unit_wait = 0.0  # with nothing in flight
        self.log = array("d") if logs else None  # for each record: issued, started, pipe free, ended


class CoreSchedule:
    def __init__(self, shared: Shared, trace: Trace) -> None:
        self.trace = trace
        self.lanes = [Lane(shared.rates.queue_slots, shared.logs) for _ in Pipe]
        self.end = 0.0
        self.full_at: Op | None = None  # what the scalar pipe cannot issue for want of a slot
        self._shared = shared
        self._stalled_on: Lane | None = None
        self._resumed = Event(shared.env)
        self._cached_lines: set[int] = set()

    def run(self, clock: float) -> Process:
        """The scalar pipe, from `clock` until every pipe has drained."""
        events, issues, args = self._shared.events, self._shared.issues, self.trace.args
        lanes, log = self.lanes, self.lanes[Pipe.S].log
        queues, free_slots = [lane.queue for lane in lanes], [lane.slots for lane in lanes]
        position, begin, stalled = 0, clock, 0.0
        for index in self.trace.ops:
            pipe, cycles, arity, step = issues[index]
            if pipe:
                if cycles:
                    slots = free_slots[pipe]
                    while not slots:
                        self.full_at = step[-1]
                        yield self._stall(lanes[pipe])
                        self.full_at = None
                    freed = slots.popleft()
                    if freed > clock:
                        stalled += freed - clock
                        clock = freed
                    clock += cycles
                queues[pipe].append((clock, position, step))
            else:
                action, occupancy, latency, _, op = step
                start = ready = clock = clock + cycles
                if action == AWAIT:
                    event = args[position]
                    if events.times[event] < 0.0:
                        self._wake_pipes()
                        yield events.when_known(event)
                    ready = max(clock, events.times[event] + latency)
                    events.take(self.trace.index, op, event, ready)
                elif action == SIGNAL:
                    events.signal(args[position], clock)
                elif action == BARRIER:
                    ready = yield from self._drain(clock)
                elif action == SCALAR_GM:
                    occupancy += self._scalar_miss(op, args[position] if arity else 0)
                stalled += ready - clock
                clock = ready + occupancy
                if log is not None:
                    log.extend((start, start, clock, clock))
            position += arity
        lanes[Pipe.S].busy = clock - begin - stalled
        self.end = yield from self._drain(clock)

    def lift_queue_limit(self, time: float) -> None:
        """Give the queue that the scalar pipe is stuck on room for all that is left."""
        if self._stalled_on is not None:
            self._stalled_on.slots.extend([time] * len(self.trace.ops))
            self._resume()

    def _work_through(self, lane: Lane) -> Process:
        """Any other pipe. `clock` is when it can start its next record, `done` when its work so far ends."""
        shared, args = self._shared, self.trace.args
        events, move, rates = shared.events, shared.memory.move, shared.rates
        times, waiters, quorums = events.times, events.waiters, events.quorums
        queue, take, free_slot, log = lane.queue, lane.queue.popleft, lane.slots.append, lane.log
        clock = done = busy = start = end = work_start = last_units = 0.0
        while True:
            if not queue:
                lane.done, lane.busy, lane.idle = max(clock, done), busy, Event(shared.env)
                if self._stalled_on is lane:
                    self._resume()
                yield lane.idle
            issued, position, (action, occupancy, latency, detail, op) = take()
            if issued > clock:
                clock = issued
            start = clock
            if action == AWAIT:
                event = args[position]
                end = times[event]
                if end < 0.0:
                    if self._stalled_on is lane and lane.slots:
                        self._resume()
                    yield events.when_known(event)
                    end = times[event]
                end += latency
                if end > clock:
                    clock = end
                end = clock
                if detail is not None:
                    events.take(self.trace.index, op, event, clock)
                if not op.implied:
                    free_slot(clock)
            elif action == SIGNAL:
                event, end = args[position], done if done > clock else clock
                if event in waiters or event in quorums:
                    events.signal(event, end)
                else:
                    times[event] = end
                if not op.implied:
                    free_slot(clock)
            elif action <= VECTOR:
                free_slot(clock)
                if action == WORK:
                    clock += occupancy
                    end = clock + latency
                elif action == TRANSFER:
                    if self._stalled_on is lane:
                        self._resume()
                    clock, end = yield from move(
                        self.trace.index, op.index, detail, args[position + detail.operand], clock
                    )
                else:
                    addresses = args[position : position + op.arity]
                    conflicts = detail.get(addresses.tobytes())
                    if conflicts is None:
                        work = op.plan.work  # type: ignore[union-attr]
                        conflicts = conflict_cycles(work, addresses, rates)  # type: ignore[arg-type]
                        detail[addresses.tobytes()] = conflicts
                    end = clock + occupancy + conflicts
                    clock = end + latency
                if last_units > clock:
                    clock, end = last_units, end + last_units - clock
                work_start = start
                if end > done:
                    busy += end - (start if start > done else done)
                    done = end
            elif action == BARRIER:
                end = clock = max(clock, done) + occupancy
                free_slot(clock)
            elif action == UNIT_SIGNAL:
                end = max(clock, done)
                events.first_units[args[position]] = work_start + max(done - clock, 0)
                events.signal(args[position], end)
            elif action == UNIT_AWAIT:
                event = args[position]
                if times[event] < 0.0:
                    if self._stalled_on is lane and lane.slots:
                        self._resume()
                    yield events.when_known(event)
                # The next instruction may start on the first fractals, but cannot end before the last.
                end = clock = max(clock, events.first_units.get(event, 0))
                last_units = max(last_units, times[event])
                lane.unit_wait += max(clock - max(start, done), 0)
            if log is not None:
                log.extend((issued, start, clock, end))

    def _drain(self, clock: float) -> Generator[Event, None, float]:
        for lane in self.lanes:
            while lane.queue or (lane.started and lane.idle is None):
                yield self._stall(lane)
        return max(clock, *[lane.done for lane in self.lanes])

    def _stall(self, lane: Lane) -> Event:
        """The event with which that pipe will wake the scalar pipe."""
        self._wake_pipes()
        self._stalled_on, self._resumed = lane, Event(self._shared.env)
        return self._resumed

    def _resume(self) -> None:
        self._stalled_on = None
        self._resumed.succeed()

    def _wake_pipes(self) -> None:
        for lane in self.lanes:
            if lane.queue:
                if lane.idle is not None:
                    lane.idle.succeed()
                    lane.idle = None
                elif not lane.started:
                    lane.started = True
                    self._shared.env.process(self._work_through(lane))

    def _scalar_miss(self, op: Op, address: int) -> float:
        """The scalar pipe reaches GM through a cache of its own, and waits for each line that it lacks."""
        work, rates, line = op.plan and op.plan.work, self._shared.rates, address // SCALAR_CACHE_LINE
        if isinstance(work, ScalarWork) and work.access == "flush":
            self._cached_lines.clear()
            return rates.store_latency
        if line in self._cached_lines:
            return 0
        self._cached_lines.add(line)
        return rates.hit_latency
