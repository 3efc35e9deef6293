"""The schedule as lanes of disjoint slices, packed for static/timeline.js.

Cores keep every instruction, in their order, for as long as the page has room. Whatever comes after that
is kept as the time for which each pipe is busy in equal steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from npusim.program.footprint import Offsets
from npusim.program.records import Link, Op, OpKind, Trace
from npusim.program.work import CubeWork, TransferWork, VectorWork
from npusim.report.html.causes import NOTE_FIELDS, Causes, Reasons
from npusim.report.html.marks import Mark
from npusim.report.html.rendering import pack, pack_json
from npusim.report.text import short_path, source_line
from npusim.report.units import counted, size
from npusim.runtime.run import Run, program_of, timeline_of
from npusim.timing import PIPE_KEYS
from npusim.timing.timeline import Times

MOST_CORES = 128
_BYTES_PER_SLICE = 4  # the least that one is charged, which bounds the browser's work too
_MOST_STEPS = 4000
_LONGEST = 1 << 31  # ticks
_LONGEST_SOURCE = 160  # characters
_FLOW = ("scalar", "mte2", "mte1", "mac", "vec", "fixpipe", "mte3")

# In place of an op. The scalar pipe's wait for room to issue op k is _QUEUE_FULL - k.
_SUMMED, _ISSUING, _QUEUE_FULL = -1, -2, -3
# A slice is a row: these, and then its note. Times are in ticks; a flag was set `_LAG` before the slice's end.
_START, _END, _OP, _WAITED, _DELAYED, _LAG, _NOTE = range(7)


class Lane(NamedTuple):
    """One pipe of one core. A slice is the time that a record adds to the pipe's earlier ones."""

    core: int
    pipe: str
    slices: Offsets


@dataclass(frozen=True)
class PackedTimeline:
    header: str
    slices: str
    hidden_cores: int
    first_summed: str | None  # the first core that does not keep every instruction

    def __len__(self) -> int:
        return len(self.header) + len(self.slices)


def packed_timeline(run: Run, room: int, marks: Sequence[Mark] = ()) -> PackedTimeline:
    """The timeline of a run that ended, in about `room` bytes at most."""
    packer = _Packer(run, marks)
    exact = min(sum(len(lane.slices) for lane in packer.lanes), room // _BYTES_PER_SLICE)
    steps = min(max(room // (20 * len(packer.lanes) or 1), 8), _MOST_STEPS)
    while len(packed := packer.pack(exact, steps)) > room and exact:
        exact = int(exact * 0.9 * room / len(packed))
    return packed


class _Packer:
    def __init__(self, run: Run, marks: Sequence[Mark]) -> None:
        self._program, self._clock_mhz, self._marks = program_of(run), run.chip.clock_mhz, marks
        self._timeline = timeline_of(run)
        self._causes = Causes(self._timeline)
        self._tick = max(self._timeline.timing.cycles / _LONGEST, 1)  # cycles
        self._end = max(round(self._timeline.timing.cycles / self._tick), 1)
        self._works = np.array([op.kind is OpKind.WORK for op in self._program.ops], bool)
        self._pipes = np.array([_FLOW.index(PIPE_KEYS[op.pipe]) for op in self._program.ops], np.int64)
        self._cores = self._shown_cores()
        self.lanes = [lane for core in self._cores for lane in self._lanes(self._program.traces[core])]

    def pack(self, exact: int, steps: int) -> PackedTimeline:
        """Keep `exact` slices, and sum up the others in `steps` over the whole task."""
        lanes, first_summed = [], None
        for core in self._cores:
            own = [lane for lane in self.lanes if lane.core == core]
            count = sum(len(lane.slices) for lane in own)
            if count > exact:
                cut = np.sort(np.concatenate([lane.slices[:, _START] for lane in own]))[exact]
                own = [self._summed_from(lane, cut, steps) for lane in own]
                first_summed = first_summed or self._program.traces[core].name
            lanes += own
            exact = max(exact - count, 0)
        slices = np.vstack([_blank(0), *(lane.slices for lane in lanes)])
        gaps = [lane.slices[:, _START] - np.append(0, lane.slices[:-1, _END]) for lane in lanes]
        notes, noted = _distinct_rows(slices[:, _NOTE:])
        ops = np.unique(np.concatenate((slices[:, _OP], notes[:, 1:3].ravel())))
        columns = (
            np.concatenate([slices[:0, _START], *gaps]),
            slices[:, _END] - slices[:, _START],
            ops.searchsorted(slices[:, _OP]),
            *slices[:, _WAITED:_NOTE].T,
            noted,
        )
        notes[:, 1:3] = np.where(notes[:, 1:3] >= 0, ops.searchsorted(notes[:, 1:3]), -1)
        # Like bytes side by side compress to half as much.
        planes = np.array(columns, "<u4").view(np.uint8).reshape(len(columns), -1, 4).transpose(0, 2, 1)
        hidden = len(self._program.traces) - len(self._cores)
        return PackedTimeline(
            self._header(lanes, ops, notes, steps), pack(planes.tobytes()), hidden, first_summed
        )

    def _shown_cores(self) -> list[int]:
        """The one that ends last, those that a finding names, and then the first."""
        ends = [core.end for core in self._timeline.timing.cores]
        marked = (trace for mark in self._marks for trace, _ in mark.records)
        return sorted([*dict.fromkeys([int(np.argmax(ends)), *marked, *range(len(ends))])][:MOST_CORES])

    def _ticks(self, cycles: Times) -> Offsets:
        return (cycles / self._tick).round().astype(np.int64)

    def _lanes(self, trace: Trace) -> Iterator[Lane]:
        ops, times = np.array(trace.ops, np.int64), self._timeline.traces[trace.index]
        reasons: Reasons = self._causes.of(trace)
        lag = np.where(reasons.notes[:, 2] >= 0, times.end - reasons.set_at, 0).clip(0)
        figures = map(self._ticks, (reasons.waited, reasons.delayed, lag))
        records = np.column_stack(
            (self._ticks(times.start), self._ticks(times.end), ops, *figures, reasons.notes)
        )
        for number, pipe in enumerate(_FLOW):
            slices = records[self._pipes[ops] == number]
            if pipe == "scalar":
                slices = self._with_issuing(trace, slices)
            slices[:, _START] = np.maximum(
                slices[:, _START], np.maximum.accumulate(np.append(0, slices[:, _END]))[:-1]
            )
            # An instruction of another core may wait for a pipe that took no time here.
            if (seen := slices[:, _END] > slices[:, _START]).any() or (
                len(slices) and self._is_foreign(slices)
            ):
                yield Lane(trace.index, pipe, slices[seen])

    def _is_foreign(self, slices: Offsets) -> bool:
        return any(self._program.ops[op].link is not Link.FLAG for op in np.unique(slices[:, _OP]) if op >= 0)

    def _with_issuing(self, trace: Trace, own: Offsets) -> Offsets:
        """The scalar pipe's own records, its waits for a full queue, and between them the time spent issuing."""
        free, full = self._causes.scalar_times(trace)
        begin = self._timeline.timing.cores[trace.index].start
        stuck = np.flatnonzero(self._ticks(full) > 0)
        ready, stalls = np.append(begin, free)[stuck], _blank(len(stuck))
        stalls[:, _START], stalls[:, _END] = self._ticks(ready), self._ticks(ready + full[stuck])
        stalls[:, _OP] = _QUEUE_FULL - np.array(trace.ops, np.int64)[stuck]
        others = np.vstack((own[own[:, _END] > own[:, _START]], stalls))
        others = others[np.argsort(others[:, _START], kind="stable")]
        issuing, (first, last) = (
            _blank(len(others) + 1),
            self._ticks(np.array([begin, free.max(initial=begin)])),
        )
        issuing[:, _START], issuing[:, _END] = (
            np.append(first, others[:, _END]),
            np.append(others[:, _START], last),
        )
        issuing[:, _OP] = _ISSUING
        slices = np.repeat(issuing, 2, axis=0)[:-1]
        slices[1::2] = others
        return slices

    def _summed_from(self, lane: Lane, cut: int, steps: int) -> Lane:
        """From `cut` on, each step gets one slice, as long as the pipe is busy in it."""
        kept = int(np.searchsorted(lane.slices[:, _START], cut))
        if kept == len(lane.slices):
            return lane
        starts, ends, ops = lane.slices[kept:, :_WAITED].T
        busy = (ends - starts) * np.where(ops >= 0, self._works[ops.clip(0)], ops == _ISSUING)
        done = np.cumsum(busy)
        edges = np.unique(np.linspace(0, self._end, steps + 1).round().clip(starts[0])).astype(np.int64)
        moments, totals = np.column_stack((starts, ends)), np.column_stack((done - busy, done))
        lengths = np.diff(np.interp(edges, moments.ravel(), totals.ravel()).round()).astype(np.int64)
        summed = _blank(int((lengths > 0).sum()))
        summed[:, _START], summed[:, _END] = edges[:-1][lengths > 0], (edges[:-1] + lengths)[lengths > 0]
        return lane._replace(slices=np.vstack((lane.slices[:kept], summed)))

    def _header(self, lanes: list[Lane], ops: Offsets, notes: Offsets, steps: int) -> str:
        timing, bandwidth, traces = self._timeline.timing, self._timeline.bandwidth, self._program.traces
        return pack_json(
            {
                "tickUs": self._tick / self._clock_mhz,
                "end": self._end,
                "step": self._end / steps,
                "launch": timing.launch_us * self._clock_mhz / self._tick,
                "lanes": [
                    {
                        "core": traces[core].name,
                        "block": traces[core].block,
                        "pipe": pipe,
                        "count": len(slices),
                    }
                    for core, pipe, slices in lanes
                ],
                "ops": [self._describe(op) for op in ops.tolist()],
                "notes": [self._causes.describe(note) for note in notes.tolist()],
                "marks": [
                    {"finding": mark.number, "severity": mark.severity, **self._place(*record)}
                    for mark in self._marks
                    for record in mark.records
                ],
                "bandwidth": {"HBM": bandwidth.hbm.round(1).tolist(), "L2": bandwidth.l2.round(1).tolist()},
            }
        )

    def _place(self, core: int, record: int) -> dict[str, Any]:
        trace, times = self._program.traces[core], self._timeline.traces[core]
        start, end = self._ticks(np.array([times.start[record], times.end[record]])).tolist()
        op = self._program.ops[trace.ops[record]]
        return {
            "core": trace.name,
            "pipe": PIPE_KEYS[op.pipe],
            "start": start,
            "end": end,
            "op": _describe(op),
        }

    def _describe(self, number: int) -> dict[str, Any] | None:
        if number >= 0:
            return _describe(self._program.ops[number])
        if number == _SUMMED:
            return None
        if number == _ISSUING:
            return {"label": "issuing", "pipe": "scalar", "waits": False, "amount": "", "chain": []}
        op = self._program.ops[_QUEUE_FULL - number]
        label = f"waiting for room in the {op.pipe.name} queue"
        return {**_describe(op), "label": label, "waits": True, "amount": f"to issue {op.label}"}


def _blank(count: int) -> Offsets:
    """Slices with no op and no note."""
    slices = np.full((count, _NOTE + NOTE_FIELDS), -1, np.int64)
    slices[:, _WAITED:_NOTE] = 0
    return slices


def _distinct_rows(rows: Offsets) -> tuple[Offsets, Offsets]:
    """As `np.unique` along an axis gives them with their inverse, but many times faster."""
    numbers = np.zeros(len(rows), np.int64)
    for column in rows.T:
        _, firsts, numbers = np.unique(numbers << 32 | column + 1 & 0xFFFFFFFF, True, True)
    return rows[firsts], numbers


def _describe(op: Op) -> dict[str, Any]:
    work, amount = op.plan and op.plan.work, ""
    if isinstance(work, TransferWork):
        amount = f"{work.path}, {size(work.nbytes)}" + (
            f" and {size(work.padding)} of padding" * bool(work.padding)
        )
    elif isinstance(work, CubeWork):
        amount = f"m={work.m}, n={work.n}, k={work.k}"
    elif isinstance(work, VectorWork):
        amount = counted(sum(step.repeats for step in work.passes), "repeat")
    chain = [
        {
            "file": short_path(it.file),
            "line": it.line,
            "name": f"{PurePath(it.file).name}:{it.line}",
            "source": source_line(it)[:_LONGEST_SOURCE],
        }
        for it in op.location.chain
        if it.line
    ]
    waits, reads = op.kind is not OpKind.WORK, isinstance(work, TransferWork) and work.path.startswith("GM")
    return {
        "label": op.label,
        "pipe": PIPE_KEYS[op.pipe],
        "waits": waits,
        "amount": amount,
        "chain": chain,
    } | ({"reads": True} if reads else {})
