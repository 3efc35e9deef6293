"""Where did these bytes come from? A walk back through the Program that follows each byte to its source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.hazards.places import argument_at, byte_addresses, limits
from npusim.program.findings import Location, name_line
from npusim.program.footprint import Array, Footprint
from npusim.program.ranges import Ranges
from npusim.program.records import Argument, Op, OpKind, Program, Trace
from npusim.program.steps import Compute, Move, Step

MAX_BYTES = 1 << 24
_MOST_PRINTED = 20

_Record = tuple[Trace, Op, Sequence[int]]
_Memory = tuple[int, Buffer]  # the owning trace, or for GM the allocation's start


@dataclass(frozen=True)
class Place:
    """Byte ranges as (start, end), end excluded: addresses in a buffer, or offsets into a GM argument."""

    buffer: str
    ranges: tuple[tuple[int, int], ...]
    argument: str | None = None

    def __str__(self) -> str:
        return f"{self.argument or self.buffer} bytes {Ranges.from_pairs(self.ranges)}"


@dataclass(frozen=True)
class Hop:
    """An instruction that wrote some of the bytes. Unless it `copied` them, the trail ends at its `sources`."""

    instruction: str
    location: Location
    core: str
    target: Place
    sources: tuple[Place, ...]
    copied: bool

    def __str__(self) -> str:
        sources = " and ".join(map(str, self.sources))
        action = f"from {sources}" if self.copied else f"computed from {sources}" if sources else "set"
        chain = self.location.chain
        lines = ", called from ".join(name_line(line, chain[-1]) for line in chain)
        return f"{self.target}: {action} by {self.instruction} ({lines})"


@dataclass(frozen=True)
class Source:
    """Elements of an argument as the kernel got it: flat (start, end) ranges, and a slice if they form one."""

    argument: str
    elements: tuple[tuple[int, int], ...]
    box: tuple[slice, ...] | None

    def __str__(self) -> str:
        if self.box is None:
            return f"elements {Ranges.from_pairs(self.elements)} of {self.argument}"
        return f"{self.argument}[{', '.join(f'{side.start}:{side.stop}' for side in self.box)}]"


@dataclass(frozen=True)
class Provenance:
    """The hops that brought some bytes, latest first, and where the trail ends."""

    place: Place
    hops: tuple[Hop, ...]
    sources: tuple[Source, ...]
    unwritten: tuple[Place, ...]

    def __str__(self) -> str:
        hops = [str(hop) for hop in self.hops]
        if len(hops) > _MOST_PRINTED:
            half = _MOST_PRINTED // 2
            hops[half:-half] = [f"({len(hops) - _MOST_PRINTED:,} more)"]
        ends = [*map(str, self.sources), *(f"{place}, which nothing wrote" for place in self.unwritten)]
        return "\n  ".join([f"{self.place} came from:", *hops, *(f"origin: {end}" for end in ends)])

    __repr__ = __str__


def provenance(
    program: Program,
    trace: Trace,
    buffer: Buffer,
    start: int,
    nbytes: int,
    before: int | Location | tuple[int | Location, int] | None = None,
) -> Provenance:
    """Trace `nbytes` at address `start` of a core's buffer back to the kernel's arguments.

    The bytes are taken as at the end of the run, or just `before` that core issues an instruction on a line.
    `(line, n)` picks the line's n-th instruction, counted from 1. Raises InputError if there is none such.
    """
    low, high = limits(program, buffer, start)
    if nbytes < 1 or start < low or start + nbytes > high:
        memory = f"the {high - low:,} B of {_name(program, buffer, start)}"
        raise InputError(f"{nbytes:,} B from byte {start - low:,} do not lie inside {memory}")
    if nbytes > MAX_BYTES:
        raise InputError(f"provenance follows at most {MAX_BYTES:,} B at a time, not {nbytes:,} B")
    walk = _Walk(program)
    asked = np.arange(start, start + nbytes)
    walk.want(trace, buffer, asked)
    for record in _backwards(program, trace, before):
        walk.undo(*record)
        if not walk.wanted:
            break
    sources, unwritten = [], []
    for (_, kind), addresses in walk.wanted.items():
        argument, base = argument_at(program, int(addresses[0]))
        if kind is Buffer.GM and argument is not None:
            sources.append(_source(argument, addresses - base))
        else:
            unwritten.append(_place(program, kind, addresses))
    return Provenance(_place(program, buffer, asked), tuple(walk.hops), tuple(sources), tuple(unwritten))


class _Walk:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.wanted: dict[_Memory, Array] = {}  # ascending addresses whose writer has not been met yet
        self.hops: list[Hop] = []

    def want(self, trace: Trace, buffer: Buffer, addresses: Array) -> None:
        memory = self._memory(trace, buffer, int(addresses[0]))
        self.wanted[memory] = np.union1d(self.wanted.get(memory, addresses[:0]), addresses)

    def undo(self, trace: Trace, op: Op, addresses: Sequence[int]) -> None:
        """Replace the wanted bytes that a record wrote by those that it copied them from."""
        assert op.plan is not None
        buffers = [port.buffer for port in op.plan.ports]
        written: dict[tuple[int, bool], list[Array]] = {}  # the steps of one instruction make one hop
        read: dict[tuple[int, bool], dict[int, list[Array]]] = {}
        for step in reversed(op.plan.steps):
            dst = step.dst
            if not dst:
                continue
            owner = self._program.traces[trace.owners[op.plan.ports[dst.operand].memory]]
            cells = self._take(owner, buffers[dst.operand], dst, addresses[dst.operand])
            if cells is None:
                continue
            key = (dst.operand, _copies(step))
            written.setdefault(key, []).append(byte_addresses(dst, addresses[dst.operand])[cells])
            for source in filter(None, step.sources):
                origin = byte_addresses(source, addresses[source.operand])
                if _copies(step):
                    origin = origin[cells if isinstance(step, Move) else cells.any(axis=-1)].ravel()
                    self.want(trace, buffers[source.operand], origin)
                elif source.mask is not None:
                    origin = origin[source.mask]
                read.setdefault(key, {}).setdefault(source.operand, []).append(origin.ravel())
        for key, parts in written.items():
            target = _place(self._program, buffers[key[0]], np.concatenate(parts))
            sources = tuple(
                _place(self._program, buffers[operand], np.concatenate(origins))
                for operand, origins in read.get(key, {}).items()
            )
            self.hops.append(Hop(op.label, op.location, trace.name, target, sources, key[1]))

    def _take(self, trace: Trace, buffer: Buffer, dst: Footprint, address: int) -> Array | None:
        """Stop wanting the bytes that `dst` writes, and mark them in an array of its (*shape, width)."""
        memory = self._memory(trace, buffer, address)
        wanted = self.wanted.get(memory)
        if wanted is None or wanted.searchsorted(address + dst.low) == wanted.searchsorted(
            address + dst.high
        ):
            return None
        places = byte_addresses(dst, address)
        hit = wanted[wanted.searchsorted(places).clip(max=len(wanted) - 1)] == places
        if dst.mask is not None:
            hit &= dst.mask[..., None]
        start, end = limits(self._program, buffer, address)
        hit &= (places >= start) & (places < end)
        if not hit.any():
            return None
        hits = np.flatnonzero(hit)[::-1]  # of cells that share a byte, the last wins
        taken, winners = np.unique(places.ravel()[hits], return_index=True)
        cells = np.zeros(places.size, np.bool_)
        cells[hits[winners]] = True
        self.wanted[memory] = np.delete(wanted, wanted.searchsorted(taken))
        if not len(self.wanted[memory]):
            del self.wanted[memory]
        return cells.reshape(places.shape)

    def _memory(self, trace: Trace, buffer: Buffer, address: int) -> _Memory:
        owner = argument_at(self._program, address)[1] if buffer is Buffer.GM else trace.owners[buffer]
        return owner, buffer


def _copies(step: Step) -> bool:
    """Whether each result comes from one source cell, as in a move or a conversion."""
    if isinstance(step, Compute):
        return step.spread is None and [source.shape for source in step.sources] == [step.dst.shape]
    return isinstance(step, Move)


def _backwards(
    program: Program, trace: Trace, before: int | Location | tuple[int | Location, int] | None
) -> Iterator[_Record]:
    """The records that wrote anything before that moment, latest first."""
    stop = None
    if before is not None:
        line, nth = before if isinstance(before, tuple) else (before, 1)
        stop = _position(program, trace, line, nth)
    for segment in reversed(program.order):
        if stop is not None:
            if segment.trace != trace.index or not segment.start <= stop < segment.stop:
                continue
            segment, stop = segment._replace(stop=stop), None
        for op, addresses in reversed(list(program.records(segment))):
            if op.plan is not None and op.plan.writes and not op.plan.is_absurd:
                yield program.traces[segment.trace], op, addresses


def _position(program: Program, trace: Trace, line: int | Location, nth: int) -> int:
    """Where in a trace a line's n-th instruction is. The flags that come with an instruction do not count."""
    here = [op for op in program.ops if line in (op.location, op.location.line)]
    here = here or [op for op in program.ops if any(line in (it, it.line) for it in op.location.callers)]
    counted = [op for op in here if op.kind in (OpKind.WORK, OpKind.POKE)] or here
    positions = np.flatnonzero(np.isin(np.array(trace.ops), [op.index for op in counted]))
    if not 1 <= nth <= len(positions):
        raise InputError(
            f"{trace.name} issued {len(positions):,} instructions on line {getattr(line, 'line', line)}, "
            f"so there is no number {nth:,}"
        )
    return int(positions[nth - 1])


def _name(program: Program, buffer: Buffer, address: int) -> str:
    argument = argument_at(program, address)[0] if buffer is Buffer.GM else None
    return argument.name if argument else buffer.name


def _place(program: Program, buffer: Buffer, addresses: Array) -> Place:
    argument, base = argument_at(program, int(addresses[0])) if buffer is Buffer.GM else (None, 0)
    return Place(buffer.name, Ranges.of(addresses - base).pairs(), argument.name if argument else None)


def _source(argument: Argument, offsets: Array) -> Source:
    bits = argument.dtype.bits
    elements = np.unique((offsets[:, None] * 8 + np.arange(0, 8, bits)) // bits)
    box = None
    if argument.shape and elements[-1] < prod(argument.shape):
        sides = [slice(int(at.min()), int(at.max()) + 1) for at in np.unravel_index(elements, argument.shape)]
        if prod(side.stop - side.start for side in sides) == len(elements):
            box = tuple(sides)
    return Source(argument.name, Ranges.of(elements).pairs(), box)
