"""A logged schedule, totalled by op."""

import numpy as np

from npusim.chip import CoreKind, Pipe
from npusim.program.records import OpKind
from npusim.timing.critical_path import critical_path
from npusim.timing.engine import Engine
from npusim.timing.timeline import Times, op_table, trace_times, transfer_log
from npusim.timing.transfer import Limit


class Totals:
    """Arrays by op, summed over the cores of one kind; times are in cycles."""

    def __init__(self, engine: Engine, kind: CoreKind) -> None:
        program = engine.program
        self.cores = engine.resident * engine.block_kinds.count(kind)
        self.counts = program.counts([trace for trace in program.traces if trace.kind is kind])
        self.busy = np.zeros(len(program.ops))  # where work overlaps on a pipe, the earlier has the time
        self.blocked = np.zeros(len(program.ops))  # its pipe stood at it with nothing in flight
        self.queue_full = np.zeros(len(program.ops))  # the scalar pipe could not issue it


class Profile:
    """Arrays by op, summed over all cores; times are in cycles."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        size, table, times = len(engine.program.ops), op_table(engine), trace_times(engine)
        self.path = critical_path(engine, times)
        self.by_kind = {kind: Totals(engine, kind) for kind in engine.block_kinds}
        self.counts = engine.program.counts()
        for trace, timed in zip(engine.program.traces, times, strict=True):
            ops = np.asarray(trace.ops)
            pipes, works = table.pipe[ops], table.kind[ops] == OpKind.WORK
            spans = np.zeros(len(ops))
            for pipe in np.flatnonzero(np.bincount(pipes)):
                records = np.flatnonzero(pipes == pipe)
                done = np.maximum.accumulate(np.append(0, (timed.end * works)[records]))[:-1]
                spans[records] = (timed.end[records] - np.maximum(timed.start[records], done)).clip(0)
            scalar = np.append(engine.starts[trace.index], np.where(pipes == Pipe.S, timed.end, timed.issued))
            totals = self.by_kind[trace.kind]
            totals.busy += np.bincount(ops, spans * works, size)
            totals.blocked += np.bincount(ops, spans * ~works, size)
            totals.queue_full += np.bincount(ops, timed.issued - table.issue_cycles[ops] - scalar[:-1], size)
        self.busy = sum((totals.busy for totals in self.by_kind.values()), np.zeros(size))
        self.critical = np.zeros(size)  # the part of the task that the critical path spends on it
        for (op, _, _), cycles in self.path.cycles.items():
            self.critical[op] += cycles / engine.cycles

        log = transfer_log(engine)

        def total(values: Times) -> Times:
            return np.asarray(np.bincount(log["op"].astype(np.int64), values, size), float)

        delays = log["end"] - log["start"] - log["own"]
        self.delayed = {limit: total(delays * (log["limit"] == limit)) for limit in Limit if limit}
        self.own = total(log["own"])  # what its transfers would take with the memories to themselves
        self.missing = total(log["missing"])  # transfers that missed, in fractions
        self.hbm_bytes = total(log["hbm_bytes"])
        self.l2_bytes = int(log["l2_bytes"].sum())
