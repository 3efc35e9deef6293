"""For each wait on a critical path, the change that would shorten it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer, Pipe
from npusim.program.edits import NONE, Index
from npusim.program.footprint import Offsets
from npusim.program.records import Link, Op, OpKind, Program, Trace
from npusim.program.work import ScalarWork, VectorWork
from npusim.timing.advice.case import WORTH_SAYING, Case, Lead, call_at, is_regular, likewise, line_of
from npusim.timing.advice.dataflow import Dataflow, is_foreign
from npusim.timing.advice.resync import resynchronise
from npusim.timing.critical_path import Stall
from npusim.timing.summary import PIPE_KEYS

_DEEPEST = 2  # more buffers than these are not doubled
_IN_PLACE_OF_A_WAIT = {
    Pipe.V: "keep the value in UB, where {brcb} can spread it over a block, or read all the values after the loop",
    Pipe.MTE2: "copy all these values in at once, before the loop",
    Pipe.MTE3: "collect the values in UB, and copy them out at once after the loop",
}


class Stage(NamedTuple):
    """A Program, perhaps changed already, and the waits on its critical path."""

    dataflow: Dataflow
    stalls: list[Stall]
    taken: Mapping[Buffer, int]  # bytes that earlier changes have used up


class Step(NamedTuple):
    lead: Lead
    program: Program
    doubled: frozenset[int]
    taken: Mapping[Buffer, int]


def steps_from(case: Case, stage: Stage) -> Iterator[Step]:
    """The longest waits first. Each step is worked out only when it is asked for."""
    program = stage.dataflow.index.program
    lines = defaultdict(list)
    for stall in stage.stalls:
        op = program.ops[program.traces[stall.trace].ops[stall.record]]
        lines[op.location, op.label.partition(" id ")[0], op.pipe].append(stall)
    seen = set()
    for stalls in sorted(lines.values(), key=lambda stalls: -sum(stall.cycles for stall in stalls)):
        if sum(stall.cycles for stall in stalls) >= case.timing.cycles * WORTH_SAYING:
            for step in _Wait(case, stage, stalls).steps():
                if step is not None and step.lead[:2] not in seen:
                    seen.add(step.lead[:2])
                    yield step


class _Wait:
    """One line's waits on the critical path. The middle one stands for them all."""

    def __init__(self, case: Case, stage: Stage, stalls: list[Stall]) -> None:
        self.case, self.stage, self.count = case, stage, len(stalls)
        self.index, self.program = stage.dataflow.index, stage.dataflow.index.program
        middle = stalls[len(stalls) // 2]
        self.trace, self.record = self.program.traces[middle.trace], middle.record
        self.op = self._op(self.record)
        self.where = self.op.location

    def steps(self) -> Iterator[Step | None]:
        op = self.op
        if op.kind is OpKind.BARRIER:
            yield self._narrow_barrier() if op.pipe is Pipe.S else None
        elif op.link is Link.CROSS_CORE:
            yield self._second_slot()
        elif op.link is Link.FLAG and self.record in (flow := self.stage.dataflow.flow(self.trace)).signals:
            source, user = self._op(flow.signals[self.record]).pipe, self._next_work()
            if op.pipe is Pipe.S and self.count > 1:
                yield self._load_earlier(source, user)
                yield self._spare_scalar(source, user)
            elif Pipe.S not in (op.pipe, source) and user is not None:
                if flow.needs[user][source] < flow.covered[self.record]:
                    yield self._tighten_flag(source, user)
                yield self._more_buffers(self._op(user), source)

    def _op(self, record: int) -> Op:
        return self.program.ops[self.trace.ops[record]]

    def _next_work(self) -> int | None:
        """The first instruction that the wait holds back."""
        for record in range(self.record, len(self.trace.ops)):
            op = self._op(record)
            if op.kind is OpKind.WORK and self.op.pipe in (op.pipe, Pipe.S):
                return record
        return None

    def _step(self, kind: str, message: str, program: Program, at_best: bool = False) -> Step:
        lead = Lead(kind, self.where, message, 0, at_best=at_best)
        return Step(lead, program, self.stage.dataflow.doubled, self.stage.taken)

    def _narrow_barrier(self) -> Step | None:
        # A line that issues more than a barrier is a library's call, and the last barrier holds nothing back.
        shared = {op.location for op in self.case.program.ops if op.kind is not OpKind.BARRIER}
        ops = self.index.ops(self.trace)
        last_work = np.flatnonzero(self.index.marks(self.case.issued)[ops]).max(initial=0)
        barriers = [
            op
            for op in map(self.program.ops.__getitem__, np.unique(ops[:last_work]).tolist())
            if op.kind is OpKind.BARRIER and op.pipe is Pipe.S and op.location not in shared
        ]
        if self.op not in barriers:
            return None
        changed = resynchronise(self.stage.dataflow, lambda op, _: op in barriers)
        needed = [
            f"pipe_barrier(PipeID.PIPE_{source.name})"
            if source is target
            else f"HardEvent.{source.name}_{target.name}"
            for source, target in changed.added
        ]
        fix = "no data passes it unguarded, so remove it"
        if needed:
            fix = f"order only the instructions that share data, with {', '.join(needed)}"
        message = f"{self.op.label} stops every pipe; {fix}{likewise(barriers, self.where)}"
        return self._step("barrier", message, changed.program)

    def _tighten_flag(self, source: Pipe, user: int) -> Step | None:
        flow, where = self.stage.dataflow.flow(self.trace), self.where
        needed, awaited = flow.needs[user][source], self._op(flow.covered[self.record])
        if needed == NONE:
            fix = "it shares no bytes with that; wait only just before the first instruction that does"
        elif self._op(needed).location == awaited.location:
            fix = "it needs only an earlier turn of that; give each buffer its own flag, and wait just before its use"
        else:
            fix = f"it needs only {call_at(self._op(needed), where)}; set the flag right after that"
        changed = resynchronise(
            self.stage.dataflow,
            lambda op, setter: bool(
                setter and (op.location, op.pipe, setter.pipe) == (where, self.op.pipe, source)
            ),
        )
        held = f"{call_at(self._op(user), where)} until {call_at(awaited, where)} is done"
        flag = f"{source.name}_{self.op.pipe.name}"
        return self._step("flag", f"this {flag} flag holds back {held}, but {fix}", changed.program)

    def _more_buffers(self, filler: Op, source: Pipe | None = None) -> Step | None:
        """Double what `filler` fills, and its equals in that buffer if there is room."""
        dataflow, case = self.stage.dataflow, self.case
        refills, accesses = dataflow.flow(self.trace).refills, dataflow.accesses(self.trace)
        refill, ops = refills.get(filler.index), self.index.ops(self.trace)
        if refill is None or filler.index in dataflow.doubled or self.count < 2:
            return None
        lines = case.lines(
            self.program.ops[index]
            for index, other in refills.items()
            if other.buffer is refill.buffer and index not in dataflow.doubled
        )
        # What an outer loop fills is seldom worth its room.
        counts = np.bincount(ops, minlength=len(self.program.ops))
        calls = [sum(counts[op.index] for op in line) for line in lines]
        least = next(count for line, count in zip(lines, calls, strict=True) if filler in line) / 3
        lines = [line for line, count in zip(lines, calls, strict=True) if count >= least]
        depths = [self._depth(line, ops) for line in lines]
        depth = next(depth for line, depth in zip(lines, depths, strict=True) if filler in line)
        if depth > _DEEPEST or (source is not None and source not in refill.users):
            return None
        equals = [op for line, other in zip(lines, depths, strict=True) if other <= depth for op in line]
        free = case.room(case.program.traces[self.trace.index], refill.buffer)[1]
        free -= self.stage.taken.get(refill.buffer, 0)
        for chosen in (equals, [op for op in equals if op.pipe is filler.pipe]):
            extra = accesses.bytes_in(
                refill.buffer, self.index.marks(chosen)[ops[accesses.record]] & accesses.writes
            )
            if extra <= free:
                break
        pairs = {(user, op.pipe) for op in chosen for user in refills[op.index].users}
        doubled = dataflow.doubled | {op.index for op in chosen}
        changed = resynchronise(
            Dataflow(self.index, doubled), lambda op, setter: bool(setter and (setter.pipe, op.pipe) in pairs)
        )
        where, name = filler.location, refill.buffer.name
        tensors = case.tensors_at(
            refill.buffer, [refills[op.index].address for op in (filler, *chosen)], where
        )
        users = " and ".join(PIPE_KEYS[user] for user in sorted(refill.users))
        cause = f"{filler.label} waits until {users} is done with the only buffer, so they take turns"
        if depth > 1:
            cause = f"{filler.label} finds both its buffers still in use by {users}"
        cost = f"which takes {extra:,} B more of {name}"
        if extra > free:
            if depth > 1 or 2 * free + case.engine.chip.usable(refill.buffer) < extra:
                return None
            cost = f"and halve the tile, as {name} lacks the {extra:,} B"
        message = f"{cause}; give {'four' if depth > 1 else 'two'} buffers to {tensors}, {cost}"
        taken = {**self.stage.taken, refill.buffer: self.stage.taken.get(refill.buffer, 0) + extra}
        return Step(Lead("buffers", where, message, 0, at_best=extra > free), changed.program, doubled, taken)

    def _depth(self, line: list[Op], ops: Offsets) -> int:
        """How many buffers a line fills in turn: its turns, over the writes to its most used address."""
        own = self.index.marks(line)
        others = self.index.marks(op for op in self.case.issued if op.pipe not in (line[0].pipe, Pipe.S))
        runs = own[ops[(own | others)[ops]]]
        turns = np.count_nonzero(np.diff(runs.astype(int), prepend=0) > 0)
        targets = self.index.table({op: op.plan.writes[0].operand for op in line if op.plan})
        addresses = self.index.args(self.trace)[self.index.places(self.trace, targets)[1]]
        return max(round(turns / np.unique(addresses, return_counts=True)[1].max() + 0.01), 1)

    def _holder(self) -> Op | None:
        """The vector call that has this wait inside it, as a sum has that the scalar unit finishes."""
        return next((op for op in self.case.issued if op.location == self.where and op.pipe is Pipe.V), None)

    def _reader(self, user: int | None) -> Op | None:
        op = None if user is None else self._op(user)
        return op if op and op.plan and isinstance(op.plan.work, ScalarWork) else None

    def _cause(self, source: Pipe, user: int | None) -> str:
        reader = self._reader(user)
        call, also = (self._holder() or self.op).label, ""
        if reader is not None and reader.location == self.where and self._holder() is None:
            call = reader.label
        elif reader is not None:
            also = f", ahead of {call_at(reader, self.where)}"
        return f"{call} makes the scalar pipe wait for {PIPE_KEYS[source]}{also}, and nothing is issued meanwhile"

    def _load_earlier(self, source: Pipe, user: int | None) -> Step | None:
        case, dataflow = self.case, self.stage.dataflow
        core = case.program.traces[self.trace.index]
        lines = case.lines(op for op in case.transfers if op.pipe is Pipe.MTE2)
        looped = [(line, at) for line in lines if len(at := case.gm_addresses(core, line)) > 1]
        loads = [
            op for line, at in looped if 3 * len(at) >= len(looped[0][1]) and is_regular(at) for op in line
        ]
        if source is Pipe.MTE2 or not loads:
            return None  # the next address is likely to depend on what is read
        hoist = partial(resynchronise, drops=lambda op, _: False, movable={op.index for op in loads})
        changed, doubling = hoist(dataflow), None
        if not changed.hoisted:
            # The buffer is in use until after the wait.
            refills = dataflow.flow(self.trace).refills
            filler = next((self.program.ops[op.index] for op in loads if op.index in refills), None)
            if filler is None or (doubling := self._more_buffers(filler)) is None:
                return None
            changed = hoist(Dataflow(Index(doubling.program), doubling.doubled))
        if not changed.hoisted:
            return None
        (load, passed), _ = changed.hoisted.most_common(1)[0]
        others = [op for op, _ in changed.hoisted if op.location != load.location]
        place = "this line" if passed.location == self.where else line_of(passed.location, self.where)
        message = (
            f"{self._cause(source, user)}, so the next {call_at(load, self.where)} starts late; issue that load "
            f"one turn ahead, before {place}{likewise(others, self.where)}"
        )
        if doubling is None:
            return self._step("early-load", message, changed.program)
        lead = Lead(
            "early-load", self.where, f"{message}; for that,{doubling.lead.message.partition(';')[2]}", 0
        )
        return doubling._replace(lead=lead._replace(at_best=doubling.lead.at_best), program=changed.program)

    def _spare_scalar(self, source: Pipe, user: int | None) -> Step | None:
        reader, holder = self._reader(user), self._holder()
        fixes = [_IN_PLACE_OF_A_WAIT[source]] if reader and source in _IN_PLACE_OF_A_WAIT else []
        if holder is not None:
            work = holder.plan and holder.plan.work
            if not (isinstance(work, VectorWork) and any(it.unit.startswith("reduce") for it in work.passes)):
                return None
            fixes.insert(0, "add up with whole_reduce_sum, which does not wait")
        if not fixes:
            return None
        lines = {self.where, (reader or self.op).location}
        changed = resynchronise(
            self.stage.dataflow,
            lambda op, _: op.pipe is Pipe.S and op.kind is not OpKind.BARRIER and op.location in lines,
        )
        fix = ", and ".join(fixes).format(brcb=self.case.name("brcb"))
        return self._step("scalar-wait", f"{self._cause(source, user)}; {fix}", changed.program, at_best=True)

    def _second_slot(self) -> Step | None:
        """A core waits until the other kind has read the workspace, only to overwrite it."""
        case, kind = self.case, self.trace.kind
        other = next((other for other in case.profile.by_kind if other is not kind), None)
        if other is None or self.count < 2:
            return None
        touched: dict[bool, set[int]] = {False: set(), True: set()}
        for op in map(self._op, range(self.record + 1, len(self.trace.ops))):
            if is_foreign(op) and op.kind is OpKind.SIGNAL:
                break
            if op in case.transfers:
                touched[case.transfers[op].writes] |= case.traffic[op].keys()
        shared = touched[True] & case.moved(False, other).keys()
        if not shared or touched[False] & case.moved(True, other).keys():
            return None
        waits = [op for op in self.program.ops if op.location == self.where and op.kind is OpKind.AWAIT]
        # One slot has one wait for each store to the same place.
        stores = [
            op for op in case.transfers if case.transfers[op].writes and shared & case.traffic[op].keys()
        ]
        places = Counter(case.gm_addresses(case.program.traces[self.trace.index], stores).tolist())
        if max(places.values(), default=0) < 0.75 * self.index.marks(waits)[self.index.ops(self.trace)].sum():
            return None

        def one_turn_back(trace: Trace, ops: Offsets, events: Offsets) -> Offsets:
            return np.append(events[:1], events[:-1])

        name = case.program.arguments[min(shared)].name
        message = (
            f"the {kind.name.lower()} core waits here until the {other.name.lower()} cores have read {name}, so "
            f"they take turns; give {name} two slots, and wait only for the slot that is written next"
        )
        program = self.index.readdressed(self.index.table(dict.fromkeys(waits, 0)), one_turn_back)
        return self._step("workspace", message, program)
