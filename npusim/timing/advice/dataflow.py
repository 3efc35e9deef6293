"""Which earlier work of its core each instruction needs, judged by the first and last byte of each operand.

That can only overstate a need, so a change that it allows is safe, and its gain is not overrated.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from npusim.chip import Buffer, Pipe
from npusim.program.edits import NONE, Index, spread
from npusim.program.footprint import Offsets
from npusim.program.operands import GM_SHIFT
from npusim.program.records import Link, Op, OpKind, Trace

PIPES = len(Pipe)
Marks = list[int]  # a record's number for each pipe, or NONE; never changed once it is shared
NOTHING: Marks = [NONE] * PIPES
_MEMORY_SHIFT = 58  # puts all memories on one axis


@dataclass(frozen=True, eq=False)
class Accesses:
    """Those of one trace, in order. Each covers the pieces `low` to `high`, which lie between `edges`."""

    record: Offsets
    low: Offsets
    high: Offsets
    writes: NDArray[np.bool_]
    edges: Offsets

    def bytes_in(self, buffer: Buffer, chosen: NDArray[np.bool_] | None = None) -> int:
        """How much of an on-chip buffer they cover, or some of them do."""
        inside = self.edges[self.low] >> _MEMORY_SHIFT == buffer
        inside &= True if chosen is None else chosen
        low, high = (np.bincount(ends[inside], minlength=len(self.edges)) for ends in (self.low, self.high))
        return int(np.diff(self.edges)[np.cumsum(low - high)[:-1] > 0].sum())


@dataclass
class Refill:
    """An op that overwrites what another pipe has been using."""

    buffer: Buffer
    address: int
    users: set[Pipe] = field(default_factory=set)


@dataclass(eq=False)
class Flow:
    """Cores that do the same share one."""

    needs: list[Marks]  # by record: the latest work of each pipe that must end first, and so far does
    signals: dict[int, int]  # by await: the record of the flag's set, if that comes earlier
    covered: dict[int, int]  # by await: the last work before that set
    refills: dict[int, Refill]  # by op


class Clocks:
    """What each pipe knows to be done, as a trace's records go by."""

    def __init__(self) -> None:
        self.last = list(NOTHING)  # each pipe's latest work
        self._done = [NOTHING] * PIPES

    def known(self, pipe: int) -> Marks:
        return self._done[pipe]

    def learn(self, pipe: int, marks: Marks) -> None:
        # Nothing is issued to any pipe while the scalar pipe waits.
        for learner in (pipe,) if pipe else range(PIPES):
            self._done[learner] = list(map(max, self._done[learner], marks))

    def told(self, pipe: int) -> Marks:
        """What a flag that the pipe sets now stands for."""
        marks = list(self._done[pipe])
        marks[pipe] = self.last[pipe]
        return marks

    def barrier(self, pipe: int) -> None:
        self.learn(pipe, self.told(pipe) if pipe else self.last)


def is_foreign(op: Op) -> bool:
    """Whether it signals to another core, or waits for one."""
    return op.link in (Link.CROSS_CORE, Link.MEMORY)


class Dataflow:
    """The ops in `doubled` fill two sets of buffers in turn, where the Program has one."""

    def __init__(self, index: Index, doubled: Collection[int] = ()) -> None:
        self.index, self.doubled = index, frozenset(doubled)
        touches = [_touches(op) for op in index.program.ops]
        self._counts = np.array(list(map(len, touches)), np.int64)
        self._touches = np.array([row for rows in touches for row in rows], np.int64).reshape(-1, 5)
        self._flows: dict[Hashable, Flow] = {}
        self._by_trace: dict[int, Flow] = {}

    def accesses(self, trace: Trace) -> Accesses:
        ops, counts = self.index.ops(trace), self._counts
        record = np.repeat(np.arange(len(ops)), counts[ops])
        rows = spread((np.cumsum(counts) - counts)[ops], counts[ops])
        operand, memory, low, high, writes = self._touches[rows].T
        address = self.index.args(trace)[self.index.firsts(trace)[record] + operand].clip(0, 1 << 56)
        # An argument that the core only reads orders nothing.
        in_gm, number = memory == Buffer.GM, address >> GM_SHIFT
        kept = ~in_gm | np.isin(number, number[in_gm & (writes > 0)])
        bounds = (address + np.stack((low, high))).clip(0) + (memory << _MEMORY_SHIFT)
        edges, pieces = np.unique(bounds[:, kept].ravel(), return_inverse=True)
        first, end = pieces.reshape(2, -1)
        return Accesses(record[kept], first, end, writes[kept] > 0, edges)

    def flow(self, trace: Trace) -> Flow:
        if trace.index not in self._by_trace:
            accesses = self.accesses(trace)
            key = trace.ops.tobytes(), accesses.low.tobytes(), accesses.high.tobytes()
            if key not in self._flows:
                self._flows[key] = self._ordered(trace, *self._conflicts(trace, accesses))
            self._by_trace[trace.index] = self._flows[key]
        return self._by_trace[trace.index]

    def _conflicts(self, trace: Trace, accesses: Accesses) -> tuple[dict[int, Marks], dict[int, Refill]]:
        """By record, the latest earlier one of each pipe that shares bytes with it, one of them to write."""
        ops, conflicts, refills = self.index.program.ops, dict[int, Marks](), dict[int, Refill]()
        # For each piece: each pipe's last write, and then each pipe's last access. The spare is the second buffer.
        state, spare = np.full((2, len(accesses.edges), 2 * PIPES), NONE, np.int32)
        columns = (accesses.record, accesses.low, accesses.high, accesses.writes)
        pending: list[tuple[int, int, bool]] = []
        rows = zip(
            *(column.tolist() for column in columns), [*accesses.record[1:].tolist(), NONE], strict=False
        )
        for record, low, high, writes, following in rows:
            op = ops[trace.ops[record]]
            pipe = op.pipe
            seen = (state[low] if high - low == 1 else state[low:high].max(0)).tolist()
            if writes:
                seen = seen[PIPES:]
                user, start = seen.index(max(seen)), int(accesses.edges[low])
                in_place = any(low < end and first < high for first, end, _ in pending)
                if pipe and user not in (Pipe.S, pipe) and start >> _MEMORY_SHIFT and not in_place:
                    if op.index not in refills and start >> _MEMORY_SHIFT < len(Buffer):
                        refills[op.index] = Refill(
                            Buffer(start >> _MEMORY_SHIFT), start % (1 << _MEMORY_SHIFT)
                        )
                    if op.index in refills:
                        refills[op.index].users.add(Pipe(user))
                    if op.index in self.doubled:
                        state[low:high], spare[low:high] = spare[low:high].copy(), state[low:high].copy()
                        seen = state[low:high, PIPES:].max(0).tolist()
            conflicts[record] = list(map(max, conflicts.get(record, NOTHING), seen))
            pending.append((low, high, writes))
            if following != record:
                for first, end, wrote in pending:
                    state[first:end, pipe if wrote else pipe + PIPES :: PIPES] = record
                pending.clear()
        return conflicts, refills

    def _ordered(self, trace: Trace, conflicts: dict[int, Marks], refills: dict[int, Refill]) -> Flow:
        """A change must keep the order that the kernel has, where data needs it, and need add no other."""
        ops, clocks, position = self.index.program.ops, Clocks(), 0
        flow = Flow([NOTHING] * len(trace.ops), {}, {}, refills)
        sets: dict[int, tuple[int, int, Marks]] = {}
        foreign = list(NOTHING)  # each pipe's latest wait for another core
        for record, index in enumerate(trace.ops):
            op = ops[index]
            pipe = op.pipe
            if op.kind is OpKind.BARRIER:
                clocks.barrier(pipe)
            elif op.plan is not None:
                wanted = list(map(max, conflicts.get(record, NOTHING), foreign))
                flow.needs[record] = [wanted[0], *map(min, wanted[1:], clocks.known(pipe)[1:])]
                clocks.last[pipe] = record
            elif is_foreign(op):
                # What other cores use is not known here, so all that came before stays before.
                flow.needs[record] = clocks.known(pipe)
                if op.kind is OpKind.AWAIT:
                    clocks.last[pipe] = foreign[pipe] = record
            elif op.kind is OpKind.SIGNAL:
                sets[trace.args[position]] = record, clocks.last[pipe], clocks.told(pipe)
            elif op.kind is OpKind.AWAIT and trace.args[position] in sets:
                flow.signals[record], flow.covered[record], marks = sets[trace.args[position]]
                clocks.learn(pipe, marks)
            position += op.arity
        return flow


def _touches(op: Op) -> list[tuple[int, int, int, int, int]]:
    """Operand, memory, first byte, end, and whether it is written; the reads come first."""
    plan = op.plan
    if plan is None or plan.is_absurd or op.kind is not OpKind.WORK:
        return []
    found = []
    for writes, footprints in enumerate((plan.reads, plan.writes)):
        for operand in dict.fromkeys(footprint.operand for footprint in footprints):
            own = [footprint for footprint in footprints if footprint.operand == operand]
            low, high = min(part.low for part in own), max(part.high for part in own)
            found.append((operand, plan.ports[operand].memory, max(low, 0), max(high, 1), writes))
    return found
