"""The schedule as lanes of disjoint slices, packed for static/timeline.js.

Cores keep every instruction, in their order, for as long as the page has room. Whatever comes after that
is kept as the time for which each pipe is busy in equal steps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npusim.program.footprint import Offsets
from npusim.program.records import Op, OpKind, Program
from npusim.program.work import CubeWork, TransferWork, VectorWork
from npusim.report.html.rendering import pack, pack_json
from npusim.report.text import short_path
from npusim.report.units import counted, size
from npusim.runtime.run import Run, program_of, timeline_of
from npusim.timing import PIPE_KEYS, Timeline

MOST_CORES = 128
_BYTES_PER_SLICE = 4  # the least that one is charged, which bounds the browser's work too
_MOST_STEPS = 4000
_LONGEST = 1 << 31  # ticks
_SUMMED = -1  # in place of an op
_FLOW = ("scalar", "mte2", "mte1", "mac", "vec", "fixpipe", "mte3")


class Lane(NamedTuple):
    """One pipe of one core, in ticks. A slice is the time that a record adds to the pipe's earlier ones."""

    core: int
    pipe: str
    starts: Offsets
    ends: Offsets
    ops: Offsets


@dataclass(frozen=True)
class PackedTimeline:
    header: str
    slices: str
    hidden_cores: int
    first_summed: str | None  # the first core that does not keep every instruction

    def __len__(self) -> int:
        return len(self.header) + len(self.slices)


def packed_timeline(run: Run, room: int) -> PackedTimeline:
    """The timeline of a run that ended, in about `room` bytes at most."""
    packer = _Packer(run)
    exact = min(sum(len(lane.ops) for lane in packer.lanes), room // _BYTES_PER_SLICE)
    steps = min(max(room // (20 * len(packer.lanes) or 1), 8), _MOST_STEPS)
    while len(packed := packer.pack(exact, steps)) > room and exact:
        exact = int(exact * 0.9 * room / len(packed))
    return packed


class _Packer:
    def __init__(self, run: Run) -> None:
        self._program, self._clock_mhz = program_of(run), run.chip.clock_mhz
        self._timeline = timeline_of(run)
        self._tick = max(self._timeline.timing.cycles / _LONGEST, 1)  # cycles
        self._end = max(round(self._timeline.timing.cycles / self._tick), 1)
        self._works = np.array([op.kind is OpKind.WORK for op in self._program.ops], bool)
        self._cores = _shown_cores(self._timeline)
        self.lanes = _lanes(self._program, self._timeline, self._cores, self._tick)

    def pack(self, exact: int, steps: int) -> PackedTimeline:
        """Keep `exact` slices, and sum up the others in `steps` over the whole task."""
        lanes, first_summed = [], None
        for core in self._cores:
            own = [lane for lane in self.lanes if lane.core == core]
            count = sum(len(lane.ops) for lane in own)
            if count > exact:
                cut = np.sort(np.concatenate([lane.starts for lane in own]))[exact]
                own = [self._summed_from(lane, cut, steps) for lane in own]
                first_summed = first_summed or self._program.traces[core].name
            lanes += own
            exact = max(exact - count, 0)
        columns = np.hstack([np.zeros((3, 0), np.int64), *map(_columns, lanes)])
        ops, columns[2] = np.unique(columns[2], return_inverse=True)
        # Like bytes side by side compress to half as much.
        planes = np.ascontiguousarray(columns, "<u4").view(np.uint8).reshape(3, -1, 4).transpose(0, 2, 1)
        hidden = len(self._program.traces) - len(self._cores)
        return PackedTimeline(self._header(lanes, ops, steps), pack(planes.tobytes()), hidden, first_summed)

    def _summed_from(self, lane: Lane, cut: int, steps: int) -> Lane:
        """From `cut` on, each step gets one slice, as long as the pipe is busy in it."""
        kept = int(np.searchsorted(lane.starts, cut))
        if kept == len(lane.ops):
            return lane
        starts, ends = lane.starts[kept:], lane.ends[kept:]
        busy = (ends - starts) * self._works[lane.ops[kept:]]
        done = np.cumsum(busy)
        edges = np.unique(np.linspace(0, self._end, steps + 1).round().clip(starts[0])).astype(np.int64)
        moments, totals = np.column_stack((starts, ends)), np.column_stack((done - busy, done))
        lengths = np.diff(np.interp(edges, moments.ravel(), totals.ravel()).round()).astype(np.int64)
        firsts, lengths = edges[:-1][lengths > 0], lengths[lengths > 0]
        return lane._replace(
            starts=np.append(lane.starts[:kept], firsts),
            ends=np.append(lane.ends[:kept], firsts + lengths),
            ops=np.append(lane.ops[:kept], np.full(len(firsts), _SUMMED)),
        )

    def _header(self, lanes: list[Lane], ops: Offsets, steps: int) -> str:
        timing, bandwidth = self._timeline.timing, self._timeline.bandwidth
        return pack_json(
            {
                "tickUs": self._tick / self._clock_mhz,
                "end": self._end,
                "step": self._end / steps,
                "launch": timing.launch_us * self._clock_mhz / self._tick,
                "lanes": [
                    {"core": self._program.traces[lane.core].name, "pipe": lane.pipe, "count": len(lane.ops)}
                    for lane in lanes
                ],
                "ops": [None if op == _SUMMED else _describe(self._program.ops[op]) for op in ops.tolist()],
                "bandwidth": {"HBM": bandwidth.hbm.round(1).tolist(), "L2": bandwidth.l2.round(1).tolist()},
            }
        )


def _shown_cores(schedule: Timeline) -> list[int]:
    """The first cores, and the one that ends last."""
    ends = [core.end for core in schedule.timing.cores]
    if len(ends) <= MOST_CORES:
        return list(range(len(ends)))
    return [*range(MOST_CORES - 1), max(int(np.argmax(ends)), MOST_CORES - 1)]


def _lanes(program: Program, schedule: Timeline, cores: list[int], tick: float) -> list[Lane]:
    pipe_of = np.array([_FLOW.index(PIPE_KEYS[op.pipe]) for op in program.ops], np.int64)
    lanes = []
    for core in cores:
        ops, times = np.array(program.traces[core].ops, np.int64), schedule.traces[core]
        pipes = pipe_of[ops]
        for number, pipe in enumerate(_FLOW):
            own = pipes == number
            starts, ends = (
                (moments[own] / tick).round().astype(np.int64) for moments in (times.start, times.end)
            )
            starts = np.maximum(starts, np.maximum.accumulate(np.append(0, ends))[:-1])
            if (seen := ends > starts).any():
                lanes.append(Lane(core, pipe, starts[seen], ends[seen], ops[own][seen]))
    return lanes


def _columns(lane: Lane) -> Offsets:
    """The gap before each slice, its length and its op."""
    return np.stack((lane.starts - np.append(0, lane.ends)[:-1], lane.ends - lane.starts, lane.ops))


def _describe(op: Op) -> dict[str, str | bool]:
    work, amount = op.plan and op.plan.work, ""
    if isinstance(work, TransferWork):
        amount = f"{work.path}, {size(work.nbytes)}" + (
            f" and {size(work.padding)} of padding" * bool(work.padding)
        )
    elif isinstance(work, CubeWork):
        amount = f"m={work.m}, n={work.n}, k={work.k}"
    elif isinstance(work, VectorWork):
        amount = counted(sum(step.repeats for step in work.passes), "repeat")
    where, *callers = (f"{short_path(it.file)}:{it.line}" for it in op.location.chain)
    return {
        "label": op.label,
        "waits": op.kind is not OpKind.WORK,
        "amount": amount,
        "where": where,
        "callers": "\n".join(f"called from {caller}" for caller in callers),
    }
