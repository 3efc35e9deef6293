"""A logged schedule, totalled by op."""

import numpy as np

from npusim.chip import Pipe
from npusim.program.records import OpKind
from npusim.timing.critical_path import critical_cycles
from npusim.timing.engine import Engine
from npusim.timing.timeline import Times, op_table, trace_times, transfer_log
from npusim.timing.transfer import Limit


class Profile:
    """Arrays by op, summed over all cores; times are in cycles."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        size, table, times = len(engine.program.ops), op_table(engine), trace_times(engine)
        self.critical = critical_cycles(engine, times)
        self.counts = engine.program.counts()
        self.busy = np.zeros(size)  # where its work overlaps earlier work of the pipe, that has the time
        self.blocked = np.zeros(size)  # its pipe stood at it with nothing in flight
        self.queue_full = np.zeros(size)  # the scalar pipe could not issue it
        for trace, timed in zip(engine.program.traces, times, strict=True):
            ops = np.asarray(trace.ops)
            pipes, works = table.pipe[ops], table.kind[ops] == OpKind.WORK
            spans = np.zeros(len(ops))
            for pipe in np.flatnonzero(np.bincount(pipes)):
                records = np.flatnonzero(pipes == pipe)
                done = np.maximum.accumulate(np.append(0, (timed.end * works)[records]))[:-1]
                spans[records] = (timed.end[records] - np.maximum(timed.start[records], done)).clip(0)
            scalar = np.append(engine.starts[trace.index], np.where(pipes == Pipe.S, timed.end, timed.issued))
            self.busy += np.bincount(ops, spans * works, size)
            self.blocked += np.bincount(ops, spans * ~works, size)
            self.queue_full += np.bincount(ops, timed.issued - table.issue_cycles[ops] - scalar[:-1], size)

        log = transfer_log(engine)

        def total(values: Times) -> Times:
            return np.asarray(np.bincount(log["op"].astype(np.int64), values, size), float)

        delays = log["end"] - log["start"] - log["own"]
        self.delayed = {limit: total(delays * (log["limit"] == limit)) for limit in Limit if limit}
        self.own = total(log["own"])  # what its transfers would take with the memories to themselves
        self.missing = total(log["missing"])  # transfers that missed, in fractions
        self.hbm_bytes = total(log["hbm_bytes"])
        self.misaligned = total(log["misaligned"])
        self.l2_bytes = int(log["l2_bytes"].sum())

    def critical_share(self, op: int) -> float:
        """The part of the task that the critical path spends in the op's work."""
        return self.critical.get((op, self.engine.program.ops[op].pipe), 0) / (self.engine.cycles or 1)
