"""The walk through a Program that feeds each record to the clocks, the histories and the shadows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from npusim.chip import Buffer, Pipe
from npusim.chip.hardware import SCALAR_CACHE_LINE
from npusim.hazards.accesses import Recipe
from npusim.hazards.aliases import merge_aliases, moved
from npusim.hazards.atomic_sums import AtomicSums
from npusim.hazards.cache_lines import CacheLines, uses_cache
from npusim.hazards.clocks import NEVER, Clock, CoreClocks, Events
from npusim.hazards.counters import Counters
from npusim.hazards.history import Access, BufferHistory, GlobalHistory, Mode
from npusim.hazards.layouts import Layouts
from npusim.hazards.prepass import survey
from npusim.hazards.races import Conflict, Judge
from npusim.hazards.spans import SpanTable
from npusim.hazards.undefined import Shadow, Tracker
from npusim.hazards.unordered_writes import UnorderedWrites
from npusim.hazards.unwritten import WrittenBytes
from npusim.program.findings import FindingLog
from npusim.program.footprint import Footprint
from npusim.program.operands import GM_SHIFT
from npusim.program.records import Link, Op, OpKind, Program, Segment, Trace

_LINE = Footprint.bursts(0, 0, SCALAR_CACHE_LINE)
_GM, _SSBUF, _CROSS_CORE, _MEMORY = Buffer.GM, Buffer.SSBUF, Link.CROSS_CORE, Link.MEMORY
_WORK, _SIGNAL, _AWAIT, _BARRIER = OpKind.WORK, OpKind.SIGNAL, OpKind.AWAIT, OpKind.BARRIER


def analyse(program: Program, log: FindingLog) -> None:
    """Log the races of a Program, as far as it ran, and the undefined bytes that it lets out."""
    replay = _Replay(program, log)
    log.position = replay.position
    for segment in program.order:
        replay.play(segment)
    log.position = lambda: None
    replay.tracker.finish()
    replay.judge.finish()
    replay.cache_lines.finish()
    replay.counters.finish(program, replay.events)


class _Memory(NamedTuple):
    history: BufferHistory
    disputes: UnorderedWrites
    shadow: Shadow


class _Core:
    """The state of a core whose block is still running."""

    def __init__(self, trace: Trace, events: Events, log: FindingLog) -> None:
        self.sums = AtomicSums(log)
        self.trace = trace
        self.clocks = CoreClocks(trace, events)
        self.replayed = 0
        self.memories: dict[int, _Memory] = {}  # by `Port.memory`
        self.shadows: dict[int, Shadow] = {}
        self.unflushed: dict[int, list[Access]] = {}  # scalar writes to GM, by cache line

    def flush(self, address: int | None, tick: int) -> None:
        """Let other cores see the scalar writes to the line at an address, or to every line."""
        for line in list(self.unflushed) if address is None else [address // SCALAR_CACHE_LINE]:
            for access in self.unflushed.pop(line, ()):
                access.visible = tick


class _Replay:
    def __init__(self, program: Program, log: FindingLog) -> None:
        merged, self._moves = merge_aliases(program)
        self.judge = Judge(merged, log)
        self._program = program
        self._trace = self._tick = 0
        self._written_bytes = WrittenBytes(program, merged, self._moves)
        self.tracker = Tracker(program, log, self._written_bytes)
        self._log, self.counters = log, Counters(log)
        awaits, written, cached, scalar_addresses = survey(program)
        self._written, self._cached = (
            {moved(allocation << GM_SHIFT, self._moves) >> GM_SHIFT for allocation in allocations}
            for allocations in (written, cached)
        )
        used = (moved(address, self._moves) for address in scalar_addresses)
        lines = sorted(
            {address // SCALAR_CACHE_LINE for address in used if address >> GM_SHIFT in self._written}
        )
        self.cache_lines = CacheLines(merged, log, lines)
        self._scalar_allocations = {line * SCALAR_CACHE_LINE >> GM_SHIFT for line in lines}
        for event in chain.from_iterable(program.untaken.values()):
            awaits[event] += 1  # so that its clock is kept
        self.events = Events(program, awaits)
        self._spans = [SpanTable(buffer) for buffer in Buffer]
        self._recipes = [Recipe(op, op.plan, self._spans) if op.plan else None for op in program.ops]
        self._first_taken: dict[tuple[int, int], int] = {}  # ticks, by trace and the address of a lock
        self._gm, self._gm_disputes = GlobalHistory(program.auto_sync), UnorderedWrites()
        self._cache_lines = GlobalHistory(program.auto_sync)
        self._cores: dict[int, dict[int, _Core]] = {}  # by block, then by trace
        self._memories: dict[int, dict[tuple[int, Buffer], _Memory]] = {}  # by block, then owner and buffer
        checked: set[tuple[Op, int, int]] = set()
        self._layouts: defaultdict[int, Layouts] = defaultdict(lambda: Layouts(log, checked))  # by block
        self._records_left: Counter[int] = Counter()  # by block
        for trace in program.traces:
            self._records_left[trace.block] += len(trace.ops)

    def position(self) -> tuple[int, int]:
        return self._trace, self._tick - 1

    def play(self, segment: Segment) -> None:
        trace, self._trace = self._program.traces[segment.trace], segment.trace
        cores = self._cores.setdefault(trace.block, {})
        core = cores.get(trace.index) or cores.setdefault(trace.index, _Core(trace, self.events, self._log))
        clocks, ops, args, position = core.clocks, self._program.ops, trace.args, segment.first_arg
        clocks.holds_records = core.replayed != segment.start
        for tick, index in enumerate(trace.ops[segment.start : segment.stop], segment.start + 1):
            op, self._tick = ops[index], tick
            kind = op.kind
            if kind is _SIGNAL:
                clocks.signal(op, tick, args[position])
                if op.link is _CROSS_CORE:
                    self.counters.senders[args[position]] = op
            elif kind is _AWAIT:
                known = clocks.wait(op, tick, args[position])
                if op.counter is not None:
                    self.counters.take(trace, op, op.counter, tick, args[position], known)
                elif op.implied and op.link is _MEMORY and op.pipe is Pipe.S:
                    self.cache_lines.follow_poll(trace.index, tick, clocks.at(op.pipe, tick))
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
            self._layouts.pop(trace.block, None)

    def _work(self, core: _Core, op: Op, recipe: Recipe, tick: int, addresses: Sequence[int]) -> None:
        if recipe.unknown_effect:
            # It has an error already, which would otherwise come back as undefined bytes further on.
            if recipe.buffers and recipe.buffers[0] is not _GM:
                dst = recipe.plan.ports[0]
                self._memory(core, dst.buffer, dst.memory).shadow.define_all()
            return
        key = recipe.site_key(addresses)
        touches, flows, settled = recipe.sites.get(key) or recipe.new_site(key, addresses)
        clock, trace, memories = core.clocks.at(op.pipe, tick), core.trace, core.memories
        if recipe.plan.waits_for_pipe and clock.done[op.pipe] < tick:
            clock.done[op.pipe] = tick - 1
        conflicts: list[Conflict] = []
        for span, mode, memory in touches:
            history, disputes, shadow = memories.get(memory) or self._memory(core, span.buffer, memory)
            if span not in shadow.defined:
                settled = False
            if op.kind is _WORK:
                named = op.part(span.footprint) if recipe.plan.parts else op
                access = Access(trace, named, tick, span, mode, tick, clock.done)
                if span.buffer is _SSBUF and recipe.plan.polls:
                    self.judge.note_poll(access)
                    continue
                if disputes.open:
                    self.judge.settle(disputes, access)
                for earlier in history.visit(access, clock):
                    conflicts.append(Conflict(earlier, access, disputes))
        cached = self._touch_gm(core, op, recipe, tick, addresses, clock, conflicts) if recipe.in_gm else ()
        if conflicts:
            self.judge.conflicts(conflicts, clock)
        for write in cached:
            self._touch_cache_lines(core, write, clock)
        if recipe.flush is not None:
            flushed = None if recipe.flush.whole_cache else moved(addresses[0], self._moves)
            core.flush(flushed, tick)
            self.cache_lines.flush(trace.index, flushed)
        elif recipe.preload is not None:
            span = self._spans[_GM].span(recipe.preload.byte, moved(addresses[0], self._moves))
            self.cache_lines.load(Access(trace, op, tick, span, Mode.READ, tick, clock.done), clock)
        if self._written_bytes.masks and (holes := self._written_bytes.visit(recipe.plan, addresses)):
            self.tracker.follow(op, flows, core.shadows, addresses, holes)
        elif not settled:
            self.tracker.follow(op, flows, core.shadows, addresses)
        if recipe.has_layout:
            self._layouts[trace.block].visit(op, recipe.plan, addresses)
        if recipe.plan.self_ordered:
            clock.done[op.pipe] = tick

    def _touch_gm(
        self,
        core: _Core,
        op: Op,
        recipe: Recipe,
        tick: int,
        addresses: Sequence[int],
        clock: Clock,
        conflicts: list[Conflict],
    ) -> list[Access]:
        """Add to `conflicts`, and give the writes to allocations that a scalar pipe writes too."""
        cached = []
        for footprint, mode in recipe.in_gm:
            address = addresses[footprint.operand]
            if self._moves:
                address = moved(address, self._moves)
            if address >> GM_SHIFT not in self._written:
                continue
            span = self._spans[_GM].span(footprint, address)
            access = Access(core.trace, op, tick, span, mode, tick, clock.done)
            if address >> GM_SHIFT in self._scalar_allocations:
                self.cache_lines.visit(access, clock)
            if recipe.plan.polls and mode is Mode.READ:
                self.judge.note_poll(access)
                continue
            if recipe.plan.sums_floats:
                core.sums.add(access, clock)
            if self._gm_disputes.open:
                self.judge.settle(self._gm_disputes, access)
            for earlier in self._gm.visit(access, clock):
                if not (recipe.plan.polls and self._frees_lock(earlier, access)):
                    conflicts.append(Conflict(earlier, access, self._gm_disputes))
            if recipe.plan.polls:
                self._first_taken.setdefault((core.trace.index, address), tick)
            if mode is not Mode.READ and address >> GM_SHIFT in self._cached:
                cached.append(access)
        return cached

    def _frees_lock(self, store: Access, taking: Access) -> bool:
        """An update that takes a lock is meant to meet the store of the core that held it."""
        taken_at = self._first_taken.get((store.trace.index, taking.span.address), NEVER)
        return store.trace is not taking.trace and store.mode is Mode.WRITE and taken_at < store.tick

    def _touch_cache_lines(self, core: _Core, write: Access, clock: Clock) -> None:
        """A scalar write takes its whole cache line, until the core flushes it."""
        claims = [write]
        if uses_cache(write):
            write.visible, claims = NEVER, []
            for line in range(
                write.span.low // SCALAR_CACHE_LINE, (write.span.high - 1) // SCALAR_CACHE_LINE + 1
            ):
                span = self._spans[_GM].span(_LINE, line * SCALAR_CACHE_LINE)
                claims.append(Access(write.trace, write.op, write.tick, span, Mode.WRITE, NEVER, write.knew))
                core.unflushed.setdefault(line, []).extend((write, claims[-1]))
        for claim in claims:
            for earlier in self._cache_lines.visit(claim, clock):
                if earlier.trace is not claim.trace and (uses_cache(earlier) or uses_cache(claim)):
                    self.judge.shared_line(earlier, claim)

    def _memory(self, core: _Core, buffer: Buffer, memory: int) -> _Memory:
        memories = self._memories.setdefault(core.trace.block, {})
        key = (core.trace.owners[memory], buffer)
        if key not in memories:
            spans, program = self._spans[buffer], self._program
            history = BufferHistory(spans, program.auto_sync)
            memories[key] = _Memory(history, UnorderedWrites(), Shadow(spans, program.capacities[buffer]))
        core.memories[memory], core.shadows[memory] = memories[key], memories[key].shadow
        return memories[key]
