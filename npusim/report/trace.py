"""Runs as a Chrome trace, for Perfetto and MindStudio Insight: a process per core, a thread per pipe."""

import heapq
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import numpy as np

from npusim.chip import CoreKind, Pipe
from npusim.program.footprint import Footprint, Offsets
from npusim.program.records import Link, Op, OpKind, Trace
from npusim.program.work import TransferWork
from npusim.runtime.kernel_type import resident_blocks
from npusim.runtime.run import Run, program_of, timeline_of
from npusim.tensors.atomic import atomic_write, whole_entry
from npusim.timing import PIPE_KEYS, Timeline
from npusim.timing.timeline import Times

FORMAT = 1
_CHIP = 0  # the process that has the counters and the marks of the launches
_BATCH = 8192  # events or records held at once
_CATEGORIES = {OpKind.WORK: "work", OpKind.SIGNAL: "set", OpKind.AWAIT: "wait", OpKind.BARRIER: "barrier"}
_PIPE_ORDER = (Pipe.S, Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.FIX, Pipe.V, Pipe.MTE3)  # as data flows


@contextmanager
def trace_writer(path: Path, cores: Collection[int] | None = None) -> Iterator[Callable[[Run], None]]:
    """Streams launches into the file, each starting when the one before ends. `cores` keeps only those."""
    about = _event(displayTimeUnit="ns", otherData={"generator": "npusim", "format": FORMAT})[:-1]
    with atomic_write(path) as file:
        file.write(f'{about},"traceEvents":[\n{_metadata("process_name", _CHIP, 0, name="chip")}'.encode())
        yield _Stream(file, cores).add
        file.write(b"\n]}\n")


class _Stream:
    def __init__(self, file: BinaryIO, cores: Collection[int] | None) -> None:
        self._file, self._cores = file, cores
        self._processes: dict[str, int] = {}
        self._launches = self._arrows = self._clock_ns = 0

    def add(self, run: Run) -> None:
        self._launches += 1
        events = self._events(run)
        with whole_entry(self._file):
            while batch := list(islice(events, _BATCH)):
                self._file.write((",\n" + ",\n".join(batch)).encode())

    def _events(self, run: Run) -> Iterator[str]:
        about = {
            "launch": self._launches,
            "chip": run.chip.name,
            "blocks": run.blocks,
            "time_us": run.time_us,
        }
        yield _event(ph="i", s="g", name=run.kernel, pid=_CHIP, tid=0, ts=self._clock_ns / 1000, args=about)
        if run.time_us is None:
            return
        times = timeline_of(run)
        numbers = _core_numbers(run, times)
        shown = [
            trace
            for trace in program_of(run).traces
            if self._cores is None or numbers[trace.block] in self._cores
        ]
        launch = _Launch(run, times, shown, self._clock_ns, self._arrows)
        for trace in shown:
            name = _core_name(trace, numbers[trace.block])
            if name not in self._processes:
                self._processes[name] = len(self._processes) + 1
                yield from _introduce(name, self._processes[name], run.chip.pipes(trace.kind))
            yield from launch.slices(trace, self._processes[name])
        yield from launch.counters()
        self._arrows = launch.arrows_end
        self._clock_ns += round(run.time_us * 1000)


class _Launch:
    """The events of one run. Times are rounded to whole nanoseconds, which is what the viewers keep."""

    def __init__(
        self, run: Run, times: Timeline, shown: list[Trace], start_ns: int, first_arrow: int
    ) -> None:
        self._program, self._times, self._start_ns = program_of(run), times, start_ns
        self._ns_per_cycle = 1000 / run.chip.clock_mhz
        self._fields = [_slice_fields(op) for op in self._program.ops]
        self._arity = np.array([op.arity for op in self._program.ops], np.int64)
        # A unit flag lets the waiter start before the signal, so its arrow would point back in time.
        self._kinds = np.array([OpKind.WORK if op.link is Link.UNIT else op.kind for op in self._program.ops])
        arrows, self._senders = self._count_arrows(shown)
        # Event e has the arrows from bounds[e] to bounds[e + 1]; each await takes the next that is free.
        self._bounds = first_arrow + np.append(0, np.cumsum(arrows))
        self._next_arrow = self._bounds.copy()
        self.arrows_end = int(self._bounds[-1])

    def slices(self, trace: Trace, pid: int) -> Iterator[str]:
        """Slices of a thread may not overlap, so each starts when the pipe's earlier work has ended."""
        ops, fields, timed = self._program.ops, self._fields, self._times.traces[trace.index]
        tail, reached, position = f',"block":{trace.block}}},"pid":{pid}', [0] * len(Pipe), 0
        for first in range(0, len(trace.ops), _BATCH):
            part = slice(first, first + _BATCH)
            starts, ends = self._nanoseconds(timed.start[part]), self._nanoseconds(timed.end[part])
            for record, (index, start, end) in enumerate(
                zip(trace.ops[part], starts, ends, strict=True), first
            ):
                op = ops[index]
                position += op.arity
                if op.kind is OpKind.POKE:
                    continue
                end = max(end, reached[op.pipe])
                start = end if op.kind is OpKind.SIGNAL else max(start, reached[op.pipe])
                reached[op.pipe] = end
                yield f'{fields[index]}{tail},"ts":{start / 1000},"dur":{(end - start) / 1000}}}'
                if op.kind in (OpKind.SIGNAL, OpKind.AWAIT) and op.link is not Link.UNIT:
                    place = (
                        f'"cat":"flag","name":"flag","pid":{pid},"tid":{_thread(op.pipe)},"ts":{end / 1000}'
                    )
                    yield from self._arrows(op, trace.args[position - 1], trace.index << 32 | record, place)

    def counters(self) -> Iterator[str]:
        bandwidth = self._times.bandwidth
        moments = self._nanoseconds(bandwidth.edges)
        for name, rates in (("HBM bandwidth", bandwidth.hbm), ("L2 bandwidth", bandwidth.l2)):
            steps = zip(moments, [*rates.round(1).tolist(), 0.0], strict=True)
            for rate, level in groupby(steps, lambda step: step[1]):
                yield _event(
                    ph="C", name=name, pid=_CHIP, tid=0, ts=next(level)[0] / 1000, args={"GB/s": rate}
                )

    def _arrows(self, op: Op, event: int, record: int, place: str) -> Iterator[str]:
        if op.kind is OpKind.SIGNAL:
            if self._senders[event] == record:
                for arrow in range(self._bounds[event], self._bounds[event + 1]):
                    yield f'{{"ph":"s","id":{arrow},{place}}}'
        elif (arrow := int(self._next_arrow[event])) < self._bounds[event + 1]:
            self._next_arrow[event] += 1
            yield f'{{"ph":"f","bp":"e","id":{arrow},{place}}}'

    def _count_arrows(self, shown: list[Trace]) -> tuple[Offsets, Offsets]:
        """For each event, its arrows between the shown cores, and the trace and record of its last signal."""
        count, visible = self._program.events, [trace.index for trace in shown]
        waits, senders, fired = np.zeros(count, np.int64), np.full(count, -1), np.full(count, -1.0)
        for trace in self._program.traces:
            records, events = self._sync_records(trace, OpKind.SIGNAL)
            ends = self._times.traces[trace.index].end[records]
            np.maximum.at(fired, events, ends)
            last = ends == fired[events]
            senders[events[last]] = trace.index << 32 | records[last]
        for trace in shown:
            np.add.at(waits, self._sync_records(trace, OpKind.AWAIT)[1], 1)
        return waits * np.isin(senders >> 32, visible), senders

    def _sync_records(self, trace: Trace, kind: OpKind) -> tuple[Offsets, Offsets]:
        ops = np.asarray(trace.ops)
        records = np.flatnonzero(self._kinds[ops] == kind)
        return records, np.asarray(trace.args)[np.cumsum(self._arity[ops])[records] - 1]

    def _nanoseconds(self, cycles: Times) -> list[int]:
        return list((np.rint(cycles * self._ns_per_cycle).astype(np.int64) + self._start_ns).tolist())


def _core_numbers(run: Run, times: Timeline) -> list[int]:
    """The core that runs each block: its own in the first wave, then whichever falls free first."""
    ends = [0.0] * run.blocks
    for trace, core in zip(program_of(run).traces, times.timing.cores, strict=True):
        ends[trace.block] = max(ends[trace.block], core.end)
    free = [(-1.0, number) for number in range(min(resident_blocks(run.kernel_type, run.chip), run.blocks))]
    return [heapq.heapreplace(free, (end, free[0][1]))[1] for end in ends]


def _core_name(trace: Trace, number: int) -> str:
    kind = "core" if trace.kind is CoreKind.FUSED else f"{trace.kind.name.lower()} core"
    return f"{kind} {number}" + (f".{trace.sub_block}" if trace.sub_block >= 0 else "")


def _introduce(name: str, pid: int, pipes: Collection[Pipe]) -> Iterator[str]:
    yield _metadata("process_name", pid, 0, name=name)
    yield _metadata("process_sort_index", pid, 0, sort_index=pid)
    for pipe in sorted(pipes, key=_thread):
        yield _metadata("thread_name", pid, _thread(pipe), name=PIPE_KEYS[pipe])
        yield _metadata("thread_sort_index", pid, _thread(pipe), sort_index=_thread(pipe))


def _thread(pipe: Pipe) -> int:
    return _PIPE_ORDER.index(pipe) + 1


def _slice_fields(op: Op) -> str:
    """All that an op's slices share, as JSON that is left open inside `args`."""
    file, line = op.location.file, op.location.line
    args: dict[str, Any] = {"source": f"{PurePath(file).name}:{line}", "line": line, "bytes": 0}
    if op.location.callers:
        args["callers"] = [f"{PurePath(it.file).name}:{it.line}" for it in op.location.callers]
    if op.plan is not None:
        work = op.plan.work
        if isinstance(work, TransferWork):
            args |= {"bytes": work.nbytes, "padding": work.padding, "path": work.path}
        else:
            args["bytes"] = sum(_live_bytes(cells) for cells in op.plan.writes)
    return _event(ph="X", name=op.label, cat=_CATEGORIES.get(op.kind), tid=_thread(op.pipe), args=args)[:-2]


def _live_bytes(cells: Footprint) -> int:
    return int((cells.cells if cells.mask is None else np.count_nonzero(cells.mask)) * cells.width)


def _metadata(kind: str, pid: int, tid: int, **args: object) -> str:
    return _event(ph="M", name=kind, pid=pid, tid=tid, args=args)


def _event(**fields: object) -> str:
    return json.dumps(fields, separators=(",", ":"))
