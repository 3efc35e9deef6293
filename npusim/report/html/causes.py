"""Why each record of a schedule started when it did, and what slowed a transfer down."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from npusim.chip import Buffer, Pipe
from npusim.program.edits import NONE, Index
from npusim.program.footprint import Offsets
from npusim.program.operands import GM_SHIFT
from npusim.program.records import OpKind, Trace
from npusim.timing import Timeline
from npusim.timing.critical_path import last_signals
from npusim.timing.summary import SHARED_LIMITS
from npusim.timing.timeline import Times, op_table, transfer_log
from npusim.timing.transfer import GmTransfer, Limit

# What held a record up. static/details.js has a sentence for each.
CAUSES = ("none", "pipe", "scalar", "queue", "issue")
_NO_WAIT, _PIPE, _SCALAR, _QUEUE, _ISSUE = range(len(CAUSES))
_ROUNDING = 1.0  # cycles
NOTE_FIELDS = 7


class Reasons(NamedTuple):
    """By record. Records with equal `notes` share an entry of the page's table."""

    notes: Offsets  # rows of: cause, blocking op, setting op, its core if another, argument, limit, percent missed
    waited: Times  # since its pipe could have taken it
    delayed: Times  # by a shared memory
    set_at: Times  # when the flag that it waited for was set


class Causes:
    def __init__(self, schedule: Timeline) -> None:
        self._engine, self._times = schedule.engine, schedule.traces
        self._program, self._table = self._engine.program, op_table(self._engine)
        self._index = Index(self._program)
        self._senders, self._signals = last_signals(self._engine, self._times)
        self._in_gm = self._index.table(
            {op: ports.index(Buffer.GM) for op in self._program.ops if op.plan
             for ports in [[port.buffer for port in op.plan.ports]] if Buffer.GM in ports}
        )  # fmt: skip
        self._transfers = self._match_transfers()

    def of(self, trace: Trace) -> Reasons:
        times, ops = self._times[trace.index], self._index.ops(trace)
        pipes, kinds, count = self._table.pipe[ops], self._table.kind[ops], len(ops)
        numbers, works = np.arange(count), kinds == OpKind.WORK
        scalar_free, full = self.scalar_times(trace)
        holds = ~works & (kinds != OpKind.SIGNAL) & (times.free > times.start + _ROUNDING)
        stalls = full + (times.free - times.start) * (pipes == Pipe.S)
        cause, blocker, waited = np.full(count, _NO_WAIT), np.full(count, NONE), np.zeros(count)
        for pipe in np.unique(pipes).tolist():
            own = pipes == pipe
            previous, held = (np.append(NONE, _latest(own & which)[:-1]) for which in (works, holds))
            idle_since = np.where(previous >= 0, times.free[previous], self._engine.starts[trace.index])
            if pipe == Pipe.S:  # it is never idle, but for its own waits
                idle_since = np.where((held >= 0) & (held == numbers - 1), times.start[held], times.start)
            late = own & works & (times.start > idle_since + _ROUNDING)
            on_pipe = late & (held > previous) & (times.free[held] >= times.issued - _ROUNDING)
            waited[late], cause[late] = (times.start - idle_since)[late], _ISSUE
            cause[on_pipe], blocker[on_pipe] = _PIPE, held[on_pipe]
            # Of all that kept the scalar pipe from issuing it in that time, the longest is blamed.
            for record in np.flatnonzero(late & ~on_pipe).tolist():
                first = int(scalar_free.searchsorted(idle_since[record], "right"))
                spans = np.minimum(
                    stalls[first : record + 1], scalar_free[first : record + 1] - idle_since[record]
                )
                if spans.max(initial=0) > waited[record] / 4:
                    blocker[record] = first + spans.argmax()
                    cause[record] = _QUEUE if full[blocker[record]] > _ROUNDING else _SCALAR
        cause[holds], blocker[holds] = _PIPE, numbers[holds]

        notes, set_at = np.full((count, NOTE_FIELDS), NONE), np.zeros(count)
        notes[:, 0], notes[:, 1] = cause, np.where(blocker >= 0, ops[blocker], NONE)
        args, firsts = self._index.args(trace), self._index.firsts(trace)
        flagged = np.flatnonzero((blocker >= 0) & (kinds[blocker] == OpKind.AWAIT) & (cause != _QUEUE))
        events = args[firsts[blocker[flagged]]]
        for sender in np.unique(self._senders[events]).tolist():
            if sender >= 0:
                chosen = self._senders[events] == sender
                records, signals = flagged[chosen], self._signals[events[chosen]]
                notes[records, 2] = np.asarray(self._program.traces[sender].ops)[signals]
                notes[records, 3] = NONE if sender == trace.index else sender
                set_at[records] = self._times[sender].end[signals]
        touching = self._in_gm[ops] >= 0
        notes[touching, 4] = (args[(firsts + self._in_gm[ops])[touching]] >> GM_SHIFT) - 1
        delayed = np.zeros(count)
        if trace.index in self._transfers:
            records, (limit, delay, missing) = self._transfers[trace.index]
            notes[records, 5], notes[records, 6], delayed[records] = limit, (missing * 20).round() * 5, delay
        return Reasons(notes, waited, delayed, set_at)

    def scalar_times(self, trace: Trace) -> tuple[Times, Times]:
        """When the scalar pipe is done with each record, and how long it first waited for room in a queue."""
        times, ops = self._times[trace.index], self._index.ops(trace)
        on_scalar = self._table.pipe[ops] == Pipe.S
        free = np.where(on_scalar, times.end, times.issued)
        ready = np.append(self._engine.starts[trace.index], free)[:-1]
        return free, (times.issued - self._table.issue_cycles[ops] - ready).clip(0) * ~on_scalar

    def describe(self, note: list[int]) -> dict[str, Any]:
        """A row of `Reasons.notes`; its ops stay numbers."""
        cause, blocker, setter, core, argument, limit, missed = note
        known = 0 <= argument < len(self._program.arguments)
        fields = {
            "cause": CAUSES[cause] if cause >= 0 else None,
            "blocker": blocker,
            "setter": setter,
            "core": self._program.traces[core].name if core >= 0 else None,
            "argument": self._program.arguments[argument].name if known else None,
            "limit": SHARED_LIMITS.get(Limit(limit)) if limit >= 0 else None,
            "missed": missed,
        }
        return {key: value for key, value in fields.items() if value not in (None, NONE)}

    def _match_transfers(self) -> dict[int, tuple[Offsets, Times]]:
        """The memory's log names no core, but sorts as the records do. By trace: records, and their figures."""
        is_transfer = np.array(
            [isinstance(issue.step.detail, GmTransfer) for issue in self._engine.issues], bool
        )
        columns: dict[str, list[Any]] = defaultdict(list)
        for trace, times in zip(self._program.traces, self._times, strict=True):
            ops = self._index.ops(trace)
            records = np.flatnonzero(is_transfer[ops])
            found = {
                "record": records,
                "op": ops[records],
                "start": times.start[records],
                "end": times.free[records],
            }
            for name, values in found.items():
                columns[name].append(values)
        log, joined = (
            transfer_log(self._engine),
            {name: np.concatenate(parts) for name, parts in columns.items()},
        )
        ours, theirs = (
            np.lexsort((rows["end"], rows["start"].round(3), rows["op"])) for rows in (joined, log)
        )
        figures = np.empty((3, len(ours)))
        figures[:, ours] = np.stack((log["limit"], log["end"] - log["start"] - log["own"], log["missing"]))[
            :, theirs
        ]
        parts = np.split(figures.clip(0), np.cumsum(list(map(len, columns["record"])))[:-1], axis=1)
        return dict(enumerate(zip(columns["record"], parts, strict=True)))


def _latest(chosen: Any) -> Offsets:
    """For each record, the last chosen one up to it."""
    return np.maximum.accumulate(np.where(chosen, np.arange(len(chosen)), NONE))
