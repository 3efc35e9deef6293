"""A schedule record by record."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.chip import Chip
from npusim.program.footprint import Offsets
from npusim.program.records import Program
from npusim.timing.engine import Engine
from npusim.timing.l2_state import EMPTY_L2, L2Start
from npusim.timing.memory import LOGGED
from npusim.timing.summary import Timing, summarise

Times = NDArray[np.float64]
_BANDWIDTH_BINS = 400


@dataclass(frozen=True, eq=False)
class TraceTimes:
    """Cycles from the start of the task, one for each record of a trace.

    Work lasts from `start` until its result is there, so it may overlap the next on its pipe, which can
    start at `free`. An await lasts as long as it blocks its pipe. A signal fires at its `end`.
    """

    issued: Times
    start: Times
    free: Times
    end: Times


@dataclass(frozen=True, eq=False)
class Bandwidth:
    """Mean bytes per nanosecond of the whole chip between successive `edges`, which are in cycles."""

    edges: Times
    hbm: Times
    l2: Times


@dataclass(frozen=True, eq=False)
class Timeline:
    timing: Timing
    traces: list[TraceTimes]
    bandwidth: Bandwidth
    engine: Engine


def timeline(program: Program, chip: Chip, *, l2: L2Start = EMPTY_L2) -> Timeline:
    """The schedule that `schedule` sums up."""
    engine = Engine(program, chip, l2, logs=True).run()
    return Timeline(summarise(engine), trace_times(engine), _bandwidth(engine), engine)


class OpTable(NamedTuple):
    """Arrays by op."""

    pipe: Offsets
    issue_cycles: Times
    arity: Offsets
    kind: Offsets


def op_table(engine: Engine) -> OpTable:
    rows = [(issue.pipe, issue.arity, issue.step.op.kind) for issue in engine.issues]
    pipe, arity, kind = np.array(rows, np.int64).reshape(-1, 3).T
    return OpTable(pipe, np.array([issue.cycles for issue in engine.issues], float), arity, kind)


def trace_times(engine: Engine) -> list[TraceTimes]:
    """Merge the pipes' logs into the order of issue, and free them."""
    pipe_of = op_table(engine).pipe
    merged = []
    for trace in engine.program.traces:
        pipes, times = pipe_of[np.asarray(trace.ops)], np.empty((4, len(trace.ops)))
        for pipe, log in enumerate(engine.logs.pop(trace.index)):
            if len(log):
                times[:, pipes == pipe] = np.asarray(log).reshape(-1, 4).T
        merged.append(TraceTimes(*times))
    return merged


def transfer_log(engine: Engine) -> dict[str, Times]:
    """Each field of the memory system's log, with an entry for every transfer."""
    return dict(zip(LOGGED, np.asarray(engine.memory.log).reshape(-1, len(LOGGED)).T, strict=True))


def _bandwidth(engine: Engine) -> Bandwidth:
    log = transfer_log(engine)
    edges = np.linspace(0, max(engine.cycles, 1), _BANDWIDTH_BINS + 1)
    moments = np.concatenate(([0], log["start"], log["end"]))
    order = np.argsort(moments, kind="stable")
    moments = moments[order]

    def binned(nbytes: Times) -> Times:
        rates = nbytes / (log["end"] - log["start"])
        in_flight = np.cumsum(np.concatenate(([0], rates, -rates))[order])
        moved = np.append(0, np.cumsum(in_flight[:-1] * np.diff(moments)))
        per_cycle = np.diff(np.interp(edges, moments, moved)) / np.diff(edges)
        return np.asarray(per_cycle.clip(0) * engine.chip.clock_mhz / 1000)

    return Bandwidth(edges, binned(log["hbm_bytes"]), binned(log["l2_bytes"]))
