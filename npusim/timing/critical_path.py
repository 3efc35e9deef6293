"""Walks back from the end of a schedule, always to whatever was last to be ready."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from npusim.chip import CoreKind, Pipe
from npusim.program.footprint import Offsets
from npusim.program.records import OpKind, Trace
from npusim.timing.engine import Engine
from npusim.timing.timeline import OpTable, TraceTimes, op_table

_ROUNDING = 1e-3  # cycles
_NONE = -1

# A moment of a record: the method that explains it, the trace and the record's number.
Moment = tuple[Callable[[int, int], "Moment | None"], int, int]


class Stall(NamedTuple):
    """An await or a barrier at which the critical path passes from one pipe to another."""

    trace: int
    record: int
    cycles: float  # since its pipe last worked


class CriticalPath(NamedTuple):
    cycles: dict[tuple[int, Pipe, CoreKind], float]  # by op. What they leave of the task is launch overhead
    stalls: list[Stall]


def critical_path(engine: Engine, times: list[TraceTimes]) -> CriticalPath:
    return _Walk(engine, times).run()


class _Links:
    """For each record of a trace, the earlier ones that can hold it up."""

    def __init__(self, table: OpTable, trace: Trace, times: TraceTimes, depth: int) -> None:
        pipes, cycles, arities, kinds = (column[np.asarray(trace.ops)] for column in table)
        self.positions = np.cumsum(arities) - arities
        self.previous = np.full(len(pipes), _NONE)  # on its pipe
        self.last_done = np.full(len(pipes), _NONE)  # the work of its pipe that ends last, up to itself
        self.slot_of = np.full(len(pipes), _NONE)  # the record whose place in the queue it takes
        self.on_pipe = [np.flatnonzero(pipes == pipe) for pipe in Pipe if pipe is not Pipe.S]
        for records in self.on_pipe:
            self.previous[records[1:]] = records[:-1]
            ends = np.where(kinds[records] == OpKind.WORK, times.end[records], _NONE)
            newest = (ends >= np.maximum.accumulate(ends)) & (ends >= 0)
            self.last_done[records] = np.maximum.accumulate(np.where(newest, records, _NONE))
            queued = records[cycles[records] > 0]
            self.slot_of[queued[depth:]] = queued[:-depth]
        self.scalar = np.where(pipes == Pipe.S, times.end, times.issued)  # when S is done with it


class _Walk:
    """Each step charges the time back to an earlier moment to one op, and returns that moment."""

    def __init__(self, engine: Engine, times: list[TraceTimes]) -> None:
        self._engine, self._times = engine, times
        table, traces, depth = op_table(engine), engine.program.traces, engine.rates.queue_slots
        self._links = cache(lambda trace: _Links(table, traces[trace], times[trace], depth))
        self._cycles: dict[tuple[int, Pipe, CoreKind], float] = defaultdict(float)
        self._stalls: list[Stall] = []
        self._now = engine.cycles
        self._signal_traces, self._signal_records = last_signals(engine, times)

    def run(self) -> CriticalPath:
        traces = self._engine.program.traces
        moment = self._core_end(int(np.argmax(self._engine.ends))) if traces else None
        # A schedule that was forced past a stall may hold a loop, so the walk is bounded.
        for _ in range(4 * sum(len(trace.ops) + 1 for trace in traces)):
            if moment is None:
                break
            step, trace, record = moment
            moment = step(trace, record)
        return CriticalPath(
            {key: cycles for key, cycles in self._cycles.items() if cycles > _ROUNDING}, self._stalls
        )

    def _charge(self, trace: int, record: int, since: float, pipe: Pipe | None = None) -> None:
        if since < self._now:
            core = self._engine.program.traces[trace]
            op = self._engine.program.ops[core.ops[record]]
            self._cycles[op.index, op.pipe if pipe is None else pipe, core.kind] += self._now - since
            self._now = since

    def _core_end(self, trace: int) -> Moment:
        if not len(self._times[trace].end):
            return self._scalar_done, trace, _NONE
        return self._ended, trace, int(np.argmax(self._times[trace].end))

    def _ended(self, trace: int, record: int) -> Moment:
        times, links = self._times[trace], self._links(trace)
        issue = self._engine.issues[self._engine.program.traces[trace].ops[record]]
        kind, start = issue.step.op.kind, times.start.item(record)
        if kind is not OpKind.WORK and self._now > start + _ROUNDING:
            cause = None
            if kind is OpKind.AWAIT:
                event = self._engine.program.traces[trace].args[links.positions.item(record)]
                cause = self._signal_of(event)
            elif issue.pipe:
                cause = trace, links.last_done.item(record)
            elif kind is OpKind.BARRIER:
                lasts = [
                    records[records.searchsorted(record) - 1] for records in links.on_pipe if len(records)
                ]
                ends = [
                    (times.end[i], i)
                    for last in lasts
                    if last < record
                    for i in (last, links.last_done[last])
                ]
                cause = trace, int(max((pair for pair in ends if pair[1] >= 0), default=(0, _NONE))[1])
            if cause is not None and cause[1] >= 0 and self._times[cause[0]].end.item(cause[1]) > start:
                if kind is not OpKind.SIGNAL:
                    last_work = links.last_done.item(record)
                    idle_since = min(start, times.end.item(last_work)) if last_work >= 0 else start
                    self._stalls.append(Stall(trace, record, self._now - idle_since))
                self._charge(trace, record, self._times[cause[0]].end.item(cause[1]))
                return self._ended, *cause
        self._charge(trace, record, start)
        return self._started, trace, record

    def _started(self, trace: int, record: int) -> Moment:
        previous = self._links(trace).previous.item(record)
        if previous >= 0 and self._times[trace].free.item(previous) >= self._times[trace].issued.item(record):
            return self._ended, trace, previous
        return self._issued, trace, record

    def _issued(self, trace: int, record: int) -> Moment:
        links, issues, ops = self._links(trace), self._engine.issues, self._engine.program.traces[trace].ops
        self._charge(
            trace, record, self._times[trace].issued.item(record) - issues[ops[record]].cycles, Pipe.S
        )
        holder = links.slot_of.item(record)
        if holder >= 0 and self._now > links.scalar.item(record - 1) + _ROUNDING:
            return self._ended, trace, holder
        return self._scalar_done, trace, record - 1

    def _scalar_done(self, trace: int, record: int) -> Moment | None:
        engine = self._engine
        if record >= 0:
            on_scalar = engine.issues[engine.program.traces[trace].ops[record]].pipe == Pipe.S
            return self._ended if on_scalar else self._issued, trace, record
        if trace not in engine.follows:
            return None
        self._now = engine.ends[engine.follows[trace]]
        return self._core_end(engine.follows[trace])

    def _signal_of(self, event: int) -> tuple[int, int]:
        """The trace and record of the signal that made the event happen."""
        return self._signal_traces.item(event), self._signal_records.item(event)


def last_signals(engine: Engine, times: list[TraceTimes]) -> tuple[Offsets, Offsets]:
    """By event, the trace and the record of its last signal."""
    program = engine.program
    traces, records = np.full((2, program.events), _NONE)
    table = op_table(engine)
    for trace in program.traces:
        ops = np.asarray(trace.ops)
        signals = np.flatnonzero(table.kind[ops] == OpKind.SIGNAL)
        events = np.asarray(trace.args)[np.cumsum(table.arity[ops])[signals] - 1]
        last = times[trace.index].end[signals] >= np.asarray(engine.events.times)[events]
        traces[events[last]], records[events[last]] = trace.index, signals[last]
    return traces, records
