"""The walk through a Program that feeds each record to the clocks, the histories and the shadows."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import NamedTuple

from npusim.chip import Buffer, Pipe
from npusim.hazards.clocks import NEVER, Clock, CoreClocks, Events
from npusim.hazards.history import Access, BufferHistory, GlobalHistory, Mode
from npusim.hazards.races import Disputes, Judge
from npusim.hazards.spans import Span, SpanTable
from npusim.hazards.survey import survey
from npusim.hazards.undefined import Flow, Shadow, Tracker, leaves_undefined
from npusim.program.findings import FindingLog
from npusim.program.footprint import Footprint
from npusim.program.operands import GM_SHIFT
from npusim.program.plan import Plan
from npusim.program.records import Op, OpKind, Program, Segment, Trace
from npusim.program.steps import Flush

CACHE_LINE = 64

_LINE = Footprint.bursts(0, 0, CACHE_LINE)
_GM, _SCALAR = Buffer.GM, Pipe.S
_WORK, _SIGNAL, _AWAIT, _BARRIER = OpKind.WORK, OpKind.SIGNAL, OpKind.AWAIT, OpKind.BARRIER


def analyse(program: Program, log: FindingLog) -> None:
    """Log the races of a Program that ran to its end, and the undefined bytes that it lets out."""
    replay = _Replay(program, log)
    for segment in program.order:
        replay.play(segment)
    replay.judge.finish()


class _Site(NamedTuple):
    """An op at its on-chip addresses, which a loop comes back to."""

    touches: list[tuple[Span, Mode]]  # reads first
    flows: list[Flow]
    keeps_defined: bool  # if all that it touches is defined, it stays so


class _Recipe:
    """What the records of one op have in common."""

    def __init__(self, op: Op, plan: Plan) -> None:
        self.plan = plan
        self.buffers = [port.buffer for port in plan.ports]
        refused = not plan.steps and any(problem.rule.severity == "error" for problem in plan.problems)
        self.unknown_effect = plan.is_absurd or refused
        self.flushes = [step for step in plan.steps if isinstance(step, Flush)]
        self.sites: dict[Hashable, _Site] = {}
        on_chip = [operand for operand, buffer in enumerate(self.buffers) if buffer is not _GM]
        self.site_key: Callable[[Sequence[int]], Hashable] = itemgetter(*on_chip) if on_chip else len
        touches = [(read, Mode.READ) for read in plan.reads] + [(write, Mode.WRITE) for write in plan.writes]
        self.on_chip = [touch for touch in touches if touch[0].operand in on_chip]
        self.in_gm = [touch for touch in touches if touch[0].operand not in on_chip and op.kind is _WORK]
        if plan.atomic:
            self.in_gm = [(footprint, Mode.ATOMIC) for footprint, mode in self.in_gm if mode is Mode.WRITE]


class _Memory(NamedTuple):
    history: BufferHistory
    disputes: Disputes
    shadow: Shadow


class _Core:
    """The state of a core whose block is still running."""

    def __init__(self, trace: Trace, events: Events) -> None:
        self.trace = trace
        self.clocks = CoreClocks(trace, events)
        self.replayed = 0
        self.memories: dict[Buffer, _Memory] = {}
        self.shadows: dict[Buffer, Shadow] = {}
        self.unflushed: dict[int, list[Access]] = {}  # scalar writes to GM, by cache line


class _Replay:
    def __init__(self, program: Program, log: FindingLog) -> None:
        self.judge = Judge(program, log)
        self._program = program
        self._tracker = Tracker(program, log)
        awaits, self._written, self._cached = survey(program)
        self._events = Events(program, awaits)
        self._recipes = [_Recipe(op, op.plan) if op.plan else None for op in program.ops]
        self._spans = [SpanTable(buffer) for buffer in Buffer]
        self._gm, self._gm_disputes = GlobalHistory(program.auto_sync), Disputes()
        self._cache_lines = GlobalHistory(program.auto_sync)
        self._cores: dict[int, dict[int, _Core]] = {}  # by block, then by trace
        self._memories: dict[int, dict[tuple[int, Buffer], _Memory]] = {}  # by block, then owner and buffer
        self._records_left: Counter[int] = Counter()  # by block
        for trace in program.traces:
            self._records_left[trace.block] += len(trace.ops)

    def play(self, segment: Segment) -> None:
        trace = self._program.traces[segment.trace]
        cores = self._cores.setdefault(trace.block, {})
        core = cores.get(trace.index) or cores.setdefault(trace.index, _Core(trace, self._events))
        clocks, ops, args, position = core.clocks, self._program.ops, trace.args, segment.first_arg
        clocks.holds_records = core.replayed != segment.start
        for tick, index in enumerate(trace.ops[segment.start : segment.stop], segment.start + 1):
            op = ops[index]
            kind = op.kind
            if kind is _SIGNAL:
                clocks.signal(op, tick, args[position])
            elif kind is _AWAIT:
                clocks.wait(op, tick, args[position])
            elif kind is _BARRIER:
                clocks.barrier(op, tick)
            elif (recipe := self._recipes[index]) is not None:
                self._work(core, op, recipe, tick, args[position : position + op.arity])
            position += op.arity
        core.replayed += segment.stop - segment.start
        self._records_left[trace.block] -= segment.stop - segment.start
        if not self._records_left[trace.block]:
            del self._cores[trace.block]
            self._memories.pop(trace.block, None)

    def _work(self, core: _Core, op: Op, recipe: _Recipe, tick: int, addresses: Sequence[int]) -> None:
        if recipe.unknown_effect:
            # It has an error already, which would otherwise come back as undefined bytes further on.
            if recipe.buffers and recipe.buffers[0] is not _GM:
                self._memory(core, recipe.buffers[0]).shadow.define_all()
            return
        key = recipe.site_key(addresses)
        touches, flows, settled = recipe.sites.get(key) or self._new_site(recipe, key, addresses)
        clock, trace, memories = core.clocks.at(op.pipe, tick), core.trace, core.memories
        made = []
        for span, mode in touches:
            history, disputes, shadow = memories.get(span.buffer) or self._memory(core, span.buffer)
            if span not in shadow.defined:
                settled = False
            if op.kind is _WORK:
                access = Access(trace, op, tick, span, mode, tick)
                made.append((history, access))
                if disputes.open:
                    self.judge.settle(disputes, access)
                for earlier in history.conflicts(access, clock):
                    self.judge.conflict(earlier, access, clock, disputes)
        for history, access in made:  # only now, as an instruction does not race with itself
            history.add(access)
        if recipe.in_gm:
            self._touch_gm(core, op, recipe, tick, addresses, clock)
        for flush in recipe.flushes:
            lines = list(core.unflushed) if flush.whole_cache else [addresses[0] // CACHE_LINE]
            for line in lines:
                for access in core.unflushed.pop(line, ()):
                    access.visible = tick
        if not settled:
            self._tracker.follow(op, flows, core.shadows, addresses)
        if recipe.plan.self_ordered:
            clock.done[op.pipe] = tick

    def _touch_gm(
        self, core: _Core, op: Op, recipe: _Recipe, tick: int, addresses: Sequence[int], clock: Clock
    ) -> None:
        made = []
        for footprint, mode in recipe.in_gm:
            address = addresses[footprint.operand]
            if address >> GM_SHIFT not in self._written:
                continue
            access = Access(core.trace, op, tick, self._spans[_GM].span(footprint, address), mode, tick)
            made.append(access)
            if self._gm_disputes.open:
                self.judge.settle(self._gm_disputes, access)
            for earlier in self._gm.conflicts(access, clock):
                self.judge.conflict(earlier, access, clock, self._gm_disputes)
        for access in made:
            self._gm.add(access)
            if access.mode is not Mode.READ and access.span.address >> GM_SHIFT in self._cached:
                self._touch_cache_lines(core, access, clock)

    def _touch_cache_lines(self, core: _Core, write: Access, clock: Clock) -> None:
        """A scalar write takes its whole cache line, until the core flushes it."""
        claims = [write]
        if write.op.pipe is _SCALAR:
            write.visible, claims = NEVER, []
            for line in range(write.span.low // CACHE_LINE, (write.span.high - 1) // CACHE_LINE + 1):
                span = self._spans[_GM].span(_LINE, line * CACHE_LINE)
                claims.append(Access(write.trace, write.op, write.tick, span, Mode.WRITE, NEVER))
                core.unflushed.setdefault(line, []).extend((write, claims[-1]))
        for claim in claims:
            for earlier in self._cache_lines.conflicts(claim, clock):
                if earlier.trace is not claim.trace and _SCALAR in (earlier.op.pipe, claim.op.pipe):
                    self.judge.shared_line(earlier, claim)
            self._cache_lines.add(claim)

    def _memory(self, core: _Core, buffer: Buffer) -> _Memory:
        memories = self._memories.setdefault(core.trace.block, {})
        key = (core.trace.owners[buffer], buffer)
        if key not in memories:
            spans, program = self._spans[buffer], self._program
            history = BufferHistory(spans, program.auto_sync)
            memories[key] = _Memory(history, Disputes(), Shadow(spans, program.capacities[buffer]))
        core.memories[buffer], core.shadows[buffer] = memories[key], memories[key].shadow
        return memories[key]

    def _new_site(self, recipe: _Recipe, key: Hashable, addresses: Sequence[int]) -> _Site:
        spans = {
            footprint: self._spans[recipe.buffers[footprint.operand]].span(
                footprint, addresses[footprint.operand]
            )
            for footprint, _ in recipe.on_chip
        }
        steps = [step for step in recipe.plan.steps if step.dst or (step.dst is None and step.sources)]
        site = recipe.sites[key] = _Site(
            [(spans[footprint], mode) for footprint, mode in recipe.on_chip],
            [
                Flow(step, spans.get(step.dst) if step.dst else None, tuple(map(spans.get, step.sources)))
                for step in steps
            ],
            not any(map(leaves_undefined, steps)),
        )
        return site
