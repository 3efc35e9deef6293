"""Runs a Program's blocks on a chip's cores."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import groupby

from simpy import Environment, Timeout

from npusim.chip import Chip, CoreKind, Pipe
from npusim.program.findings import FindingLog, rule
from npusim.program.records import Program, Trace
from npusim.timing.events import Events
from npusim.timing.l2_state import L2Start
from npusim.timing.memory import Memory
from npusim.timing.pipes import CoreSchedule, Process, Shared
from npusim.timing.rates import rates_of
from npusim.timing.steps import Issue, price

QUEUE_STALL = rule(
    "issue-queue-stall",
    "deadlock",
    "warning",
    "A blocked pipe's queue fills up before the instruction that would release it is issued.",
)


class Engine:
    """One timed run. Times count cycles from the start of the task, launch included."""

    def __init__(
        self,
        program: Program,
        chip: Chip,
        l2: L2Start,
        logs: bool = False,
        repriced: Mapping[int, Issue] | None = None,
    ) -> None:
        """`repriced` gives some ops other costs than the chip's, to try a change."""
        self.program, self.chip, self.rates = program, chip, rates_of(chip)
        self.l2_start = l2
        self._env = env = Environment()
        self.events = Events(env, program)
        self.memory = Memory(env, program, chip, self.rates, l2, logs)
        self.issues = [price(op, self.rates, program.auto_sync) for op in program.ops]
        for index, issue in (repriced or {}).items():
            self.issues[index] = issue
        plain = [issue.plain() for issue in self.issues]
        self._shared = Shared(env, self.rates, plain, self.events, self.memory, logs)
        self._waiting = deque(
            list(traces) for _, traces in groupby(program.traces, lambda trace: trace.block)
        )
        self._running: dict[int, CoreSchedule] = {}
        self.block_kinds = [trace.kind for trace in self._waiting[0]] if self._waiting else []
        self.room = chip.vector_cores if self.block_kinds == [CoreKind.VECTOR] else chip.cube_cores
        self.resident = min(len(self._waiting), self.room)  # blocks that run at once
        cold_start = self.rates.cube_start * (CoreKind.CUBE in self.block_kinds)
        self.launch = self.rates.dispatched(self.resident) + cold_start  # of the first wave's last block
        self._taken = 0
        count = len(program.traces)
        self.starts, self.ends = [0.0] * count, [0.0] * count
        self.busy: list[tuple[float, ...]] = [(0.0,) * len(Pipe)] * count
        self.unit_waits = [0.0] * count  # of Fixpipe, which the profiler counts as busy
        self.logs: dict[int, list[Sequence[float]]] = {}  # by trace and pipe
        self.follows: dict[int, int] = {}  # for a trace of a later wave, the one whose end it waited for
        self.notes: list[str] = []

    def run(self, log: FindingLog | None = None) -> "Engine":
        for _ in range(self.resident):
            self._env.process(self._take_blocks(0))
        self._env.run()
        while self._running:
            self._break_stall(log)
            self._env.run()
        if log is not None:
            self.events.report_overflows(self.program, log)
        return self

    @property
    def cycles(self) -> float:
        return max(self.ends, default=self.launch)

    def _take_blocks(self, clock: float) -> Process:
        """One place for a block: it takes the next whenever it falls free."""
        env, rates, previous = self._env, self.rates, None
        while self._waiting:
            traces = self._waiting.popleft()
            self._taken += 1
            dispatched = rates.dispatched(self._taken)
            for trace in traces:
                cold = previous is None and trace.kind is CoreKind.CUBE
                self.starts[trace.index] = (
                    max(clock, dispatched) + rates.block_start + rates.cube_start * cold
                )
                self._running[trace.index] = CoreSchedule(self._shared, trace)
                if previous is not None and clock >= dispatched:
                    self.follows[trace.index] = previous
            yield env.all_of([env.process(self._run_core(trace)) for trace in traces])
            clock, previous = max((self.ends[trace.index], trace.index) for trace in traces)
            if self._waiting:
                yield Timeout(env, max(clock - env.now, 0))

    def _run_core(self, trace: Trace) -> Process:
        core = self._running[trace.index]
        yield from core.run(self.starts[trace.index])
        self.ends[trace.index] = core.end
        self.busy[trace.index] = tuple(lane.busy for lane in core.lanes)
        self.unit_waits[trace.index] = core.lanes[Pipe.FIX].unit_wait
        if self._shared.logs:
            self.logs[trace.index] = [lane.log or () for lane in core.lanes]
        del self._running[trace.index]

    def _break_stall(self, log: FindingLog | None) -> None:
        """SimPy stops quietly when nothing can move. The Program did run to its end, so find a way on."""
        now = self._env.now
        stuck = [(core, core.full_at) for core in self._running.values() if core.full_at is not None]
        for core, op in stuck:
            if log is not None:
                message = (
                    f"{op.label} finds the queue of the blocked {op.pipe.name} pipe full "
                    f"({self.rates.queue_depth:.0f} entries), so what would release that pipe may never be "
                    "issued and the chip may hang; issue the set earlier. The time assumes a longer queue"
                )
                log.add(QUEUE_STALL, op.location, message)
            core.lift_queue_limit(now)
        if stuck:
            return
        if self._waiting:
            note = f"Blocks wait for one another, and {self.chip.name} has too few cores to run them at once."
            self._env.process(self._take_blocks(now))
        else:
            note = "Some waits are never satisfied; the time assumes that they are."
            for event in list(self.events.waiters):
                self.events.quorums.pop(event, None)
                self.events.signal(event, now)
        if note not in self.notes:
            self.notes.append(note)
