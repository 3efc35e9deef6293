"""A Program with some waits taken out or some loads moved up, and just the flags that its data then needs."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from npusim.chip import Pipe
from npusim.program.edits import NONE, rewritten, spread
from npusim.program.footprint import Offsets
from npusim.program.records import Link, Op, OpKind, Program, Trace
from npusim.timing.advice.dataflow import PIPES, Clocks, Dataflow, Flow, Marks, is_foreign

Drops = Callable[[Op, Op | None], bool]  # given an op and, for a wait, the op that sets its flag


class Resynced(NamedTuple):
    program: Program
    added: Counter[tuple[Pipe, Pipe]]  # flags by source and target; a barrier has one pipe twice
    hoisted: Counter[tuple[Op, Op]]  # loads, each with the wait that it now comes before


class _Edit(NamedTuple):
    """The new records of a trace. Each is an old one, or NONE with the number of a new event."""

    ops: Offsets
    records: Offsets
    events: Offsets


def resynchronise(dataflow: Dataflow, drops: Drops, movable: Collection[int] = ()) -> Resynced:
    """The ops in `movable` are loads that are issued one turn early, ahead of the scalar pipe's waits."""
    editor, program, index = _Editor(dataflow, drops, movable), dataflow.index.program, dataflow.index
    edits: dict[Flow, _Edit] = {}
    traces, events = [], program.events
    for trace in program.traces:
        flow = dataflow.flow(trace)
        if flow not in edits:
            edits[flow] = editor.edit(trace, flow)
        ops, records, new_events = edits[flow]
        arities = np.array([op.arity for op in editor.ops], np.int64)[ops]
        count = int(new_events.max(initial=NONE)) + 1
        pool = np.append(index.args(trace), events + np.arange(count))
        firsts = np.where(records == NONE, len(trace.args) + new_events, index.firsts(trace)[records])
        traces.append(rewritten(trace, ops, pool[spread(firsts, arities)]))
        events += count
    return Resynced(
        replace(program, ops=editor.ops, traces=traces, events=events), editor.added, editor.hoisted
    )


class _Editor:
    def __init__(self, dataflow: Dataflow, drops: Drops, movable: Collection[int]) -> None:
        self._program, self._drops, self._movable = dataflow.index.program, drops, movable
        self.ops = list(self._program.ops)
        self.added: Counter[tuple[Pipe, Pipe]] = Counter()
        self.hoisted: Counter[tuple[Op, Op]] = Counter()
        self._new_ops: dict[tuple[OpKind, int, int, int], int] = {}

    def edit(self, trace: Trace, flow: Flow) -> _Edit:
        ops = [self.ops[index] for index in trace.ops]
        dropped = set()
        for record, op in enumerate(ops):
            setter = flow.signals.get(record)
            if op.kind is OpKind.AWAIT:
                if setter is not None and op.link is Link.FLAG and self._drops(op, ops[setter]):
                    dropped |= {record, setter}
            elif op.kind is not OpKind.SIGNAL and self._drops(op, None):
                dropped.add(record)
        order = [record for record in self._order(ops, flow) if record not in dropped]
        before, after = self._flags(trace, ops, flow, order)
        rows = [
            row
            for record in order
            for row in (*before.get(record, ()), (ops[record].index, record, NONE), *after.get(record, ()))
        ]
        return _Edit(*np.array(rows, np.int64).reshape(-1, 3).T)

    def _order(self, ops: Sequence[Op], flow: Flow) -> Sequence[int]:
        """MTE2's records keep their order. Each goes before the first wait since the loads of the last turn."""
        if not self._movable:
            return range(len(ops))
        places: list[float] = list(range(len(ops)))
        waits: list[int] = []
        earliest = last_load = 0
        for record, op in enumerate(ops):
            if op.pipe is Pipe.S and op.plan is None:
                if op.kind is OpKind.AWAIT and not is_foreign(op):
                    waits.append(record)
                    earliest = max(earliest, last_load)
                elif op.kind is not OpKind.SIGNAL:
                    earliest = record
            elif op.pipe is Pipe.MTE2:
                stays = is_foreign(op) or (op.plan is not None and op.index not in self._movable)
                setter = flow.signals.get(record, record if op.kind is OpKind.AWAIT else NONE)
                earliest = record if stays else max(earliest, setter, *flow.needs[record])
                target = waits[at] if (at := bisect_left(waits, earliest)) < len(waits) else record
                places[record], earliest = target - 0.5, target
                if op.plan is not None:
                    last_load = record
                    if target < record:
                        self.hoisted[op, ops[target]] += 1
        return sorted(range(len(ops)), key=places.__getitem__)

    def _flags(
        self, trace: Trace, ops: Sequence[Op], flow: Flow, order: Sequence[int]
    ) -> tuple[dict[int, list[tuple[int, int, int]]], ...]:
        """The new records that go before, and after, each old one."""
        clocks, events = Clocks(), 0
        before: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        after: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        told: dict[int, Marks] = {}
        for record in order:
            op, needs = ops[record], flow.needs[record]
            pipe = op.pipe
            if op.plan is not None or is_foreign(op):
                # The latest first, as a flag from it may tell of the others.
                lacking = [source for source in range(1, PIPES) if needs[source] > clocks.known(pipe)[source]]
                for source in sorted(lacking, key=lambda source: (source == pipe, -needs[source])):
                    if needs[source] <= clocks.known(pipe)[source]:
                        continue
                    if source != pipe:
                        after[needs[source]].append((self._op(OpKind.SIGNAL, source, op), NONE, events))
                        before[record].append((self._op(OpKind.AWAIT, source, op), NONE, events))
                        clocks.learn(pipe, told[needs[source]])
                        events += 1
                    elif pipe not in trace.ordered_pipes and op.plan is not None:
                        before[record].append((self._op(OpKind.BARRIER, source, op), NONE, NONE))
                        clocks.barrier(pipe)
                    else:
                        continue
                    self.added[Pipe(source), pipe] += 1
                if op.kind is not OpKind.SIGNAL:
                    clocks.last[pipe] = record
                    told[record] = clocks.told(pipe)
            elif op.kind is OpKind.BARRIER:
                clocks.barrier(pipe)
            elif op.kind is OpKind.SIGNAL:
                told[record] = clocks.told(pipe)
            elif record in flow.signals:
                clocks.learn(pipe, told[flow.signals[record]])
        return before, after

    def _op(self, kind: OpKind, source: int, user: Op) -> int:
        """A new flag's set or wait, or a barrier. It stands at the line of the instruction that needs it."""
        key = (kind, source, user.pipe, user.index)
        if key not in self._new_ops:
            pipe = Pipe(source) if kind is OpKind.SIGNAL else user.pipe
            label, arity = f"the {Pipe(source).name}_{user.pipe.name} flag", int(kind is not OpKind.BARRIER)
            self._new_ops[key] = len(self.ops)
            self.ops.append(Op(len(self.ops), kind, pipe, user.location, label, arity))
        return self._new_ops[key]
