"""The bytes of GM and of every core's buffers.

A run without data applies no effects until the kernel asks for a value that they could have changed. It
then catches up from the Program, and from there on tracks which bytes it knows.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from npusim.chip import Buffer
from npusim.program.footprint import POISON, Array, Footprint
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.plan import Plan
from npusim.program.records import OpKind, Program, Trace
from npusim.program.steps import Compute, Move, Step, Write
from npusim.program.unknown import NotComputed
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.memory.host_arrays import copied_together
from npusim.runtime.memory.sparse import SparseTensor, Window

_GM = Buffer.GM
_MemoryKey = tuple[int, int]  # (owning trace, buffer), or (-1, GM allocation number)
_Place = tuple[_MemoryKey, int]
_NOTHING, _ALL = np.zeros((), np.uint8), np.ones((), np.uint8)


class _Deferred(NamedTuple):
    """The value of a scalar write, which its record lacks."""

    op: int
    place: _Place
    data: Array
    is_known: bool


class Contents:
    def __init__(self, program: Program, gm: GlobalMemory, protect_arguments: bool) -> None:
        self._program = program
        self._gm = gm
        self._protect_arguments = protect_arguments
        self._memories: dict[_MemoryKey, Array] = {}
        self._known: dict[_MemoryKey, Array] = {}  # absent while all of a memory is
        self._sparse: dict[_MemoryKey, SparseTensor] = {}
        self._borrowed: set[_MemoryKey] = set()  # arguments that must be copied before they are written
        self._deferred: defaultdict[int, deque[_Deferred]] = defaultdict(deque)  # by trace
        self._released: set[int] = set()
        self._partial = any(contents is None for contents in gm.contents)
        self.current = not (protect_arguments or self._partial)
        self.stored: set[int] = set()  # GM allocation numbers that an instruction has written

    def apply(self, trace: Trace, plan: Plan, addresses: Sequence[int]) -> None:
        """Carry out an instruction's effect."""
        if plan.is_absurd:
            return
        places = [
            self._place(trace, port.buffer, address, port.memory)
            for port, address in zip(plan.ports, addresses, strict=True)
        ]
        memories = [self._memory(key) for key, _ in places]
        if self._borrowed:
            for written in plan.writes:
                self._own(places[written.operand][0])
            memories = [self._memory(key) for key, _ in places]
        offsets = [offset for _, offset in places]
        for step in plan.steps:
            if not self._partial:
                step.apply(memories, offsets)
            elif step.dst is not None and not isinstance(step, Write):
                self._apply_partly(step, step.dst, places, not plan.uses_unknown)

    def catch_up(self) -> None:
        """Apply every effect so far, and each later one as it comes. `Program.order` must be up to date."""
        if self.current:
            return
        self.current = True
        traces, order = self._program.traces, self._program.order
        last = {traces[segment.trace].block: segment for segment in order}
        ended = defaultdict(list)
        for index in self._released:
            ended[traces[index].block].append(traces[index])
        for segment in order:
            trace, deferred = traces[segment.trace], self._deferred[segment.trace]
            for op, addresses in self._program.records(segment):
                if deferred and deferred[0].op == op.index:
                    self._store(*deferred.popleft()[1:])
                elif op.kind is OpKind.WORK and op.plan is not None:
                    self.apply(trace, op.plan, addresses)
            for finished in ended[trace.block] if last[trace.block] is segment else ():
                self.release(finished)

    def is_stale(self, buffer: Buffer, address: int) -> bool:
        """Whether reading there needs `catch_up` first."""
        if self.current or buffer is Buffer.SSBUF:  # only scalar writes reach that, and none is deferred
            return False
        return buffer is not _GM or self.is_stored(address >> GM_SHIFT)

    def owes_results(self) -> bool:
        """Whether a real argument was written by effects that have not been applied."""
        real = {number + 1 for number, contents in enumerate(self._gm.contents) if contents is not None}
        return not (self.current or self._protect_arguments) and bool(real & self.stored)

    def has_results(self) -> bool:
        """Whether every byte of the real arguments is what the kernel would leave there."""
        return self.current and all(known.all() for (owner, _), known in self._known.items() if owner < 0)

    def read(self, trace: Trace, buffer: Buffer, address: int, nbytes: int, memory: int = 0) -> Array:
        """A copy of some bytes; poison where they lie outside the memory."""
        key, offset = self._place(trace, buffer, address, memory)
        footprint = Footprint.bursts(0, 0, nbytes)
        data, known = self._memory(key), self._known.get(key)
        if key in self._sparse:
            window = Window(self._sparse[key], [footprint], offset)
            data, known, footprint, offset = (
                window.data,
                window.known,
                window.placed[footprint],
                window.offset,
            )
        if known is not None and not footprint.load_bytes(known, offset, 1).all():
            raise NotComputed(
                f"the kernel reads a value in {buffer.name} that was not computed, since it depends on a "
                "tensor made by npusim.empty; pass a real array for the tensor that it comes from"
            )
        return footprint.load(data, offset).copy()

    def write(self, trace: Trace, buffer: Buffer, address: int, data: Array, is_known: bool = True) -> None:
        """Store uint8 `data`. Until `catch_up`, it must be the value of the trace's latest record."""
        place = self._place(trace, buffer, address)
        if self.current or buffer is Buffer.SSBUF:
            self._store(place, data, is_known)
        else:
            self._deferred[trace.index].append(_Deferred(trace.ops[-1], place, data, is_known))

    def release(self, trace: Trace) -> None:
        """Drop the buffers of a core whose block has ended."""
        self._released.add(trace.index)
        for buffer in Buffer:
            self._memories.pop((trace.index, buffer), None)
            self._known.pop((trace.index, buffer), None)

    def is_stored(self, number: int) -> bool:
        """Whether an instruction has written this allocation, also through another argument on the same memory."""
        return number in self.stored or not self.stored.isdisjoint(self._gm.sharing(number))

    def _store(self, place: _Place, data: Array, is_known: bool) -> None:
        (key, offset), footprint = place, Footprint.bursts(0, 0, len(data))
        self._memory(key)
        self._own(key)
        if key in self._sparse:
            window = Window(self._sparse[key], [footprint], offset)
            window.placed[footprint].store(window.data, window.offset, data)
            window.placed[footprint].store_bytes(window.known, window.offset, is_known)
            window.keep()
        else:
            footprint.store(self._memory(key), offset, data)
            self._mark(key, footprint, offset, _ALL if is_known else _NOTHING)

    def _apply_partly(self, step: Step, dst: Footprint, places: list[_Place], has_operands: bool) -> None:
        """Pass on which bytes are known, and apply the step if it yields any."""
        result = self._known_result(step, places) if has_operands else _NOTHING
        key, offset = places[dst.operand]
        sparse, yields = self._sparse.get(key), result.any()
        if sparse is None:
            self._mark(key, dst, offset, result)
        if not yields and (sparse is None or sparse.is_blank(dst, offset)):
            return
        memories, offsets = [self._memory(key) for key, _ in places], [offset for _, offset in places]
        used = [dst, *step.sources] if yields else [dst]
        windows: dict[int, Window] = {}
        for operand in {footprint.operand for footprint in used}:
            if (tensor := self._sparse.get(places[operand][0])) is not None:
                footprints = [footprint for footprint in used if footprint.operand == operand]
                window = windows[operand] = Window(tensor, footprints, offsets[operand])
                memories[operand], offsets[operand] = window.data, window.offset
                step = _with_footprints(step, window.placed)
        if yields:
            step.apply(memories, offsets)
        if sparse is not None:
            window = windows[dst.operand]
            window.placed[dst].store_bytes(window.known, window.offset, result)
            window.keep()

    def _known_result(self, step: Step, places: list[_Place]) -> Array:
        for source in step.sources:
            key, offset = places[source.operand]
            known = self._known.get(key)
            if (sparse := self._sparse.get(key)) is not None:
                if sparse.is_blank(source, offset):
                    return _NOTHING
                window = Window(sparse, [source], offset)
                known, source, offset = window.known, window.placed[source], window.offset
            if known is not None:
                cells = source.load_bytes(known, offset, 1)
                if isinstance(step, Move):
                    return cells.copy()
                if not (cells if source.mask is None else cells[source.mask]).all():
                    return _NOTHING
        return _ALL

    def _mark(self, key: _MemoryKey, footprint: Footprint, offset: int, known: Array) -> None:
        if key not in self._known:
            if known.all():
                return
            self._known[key] = np.ones(len(self._memory(key)), np.uint8)
            if key[0] < 0 and (others := self._gm.sharing(key[1])):
                self._replace(self._known, [key[1], *others], fill=1)
        footprint.store_bytes(self._known[key], offset, known)

    def _own(self, key: _MemoryKey) -> None:
        """Copy an argument that must stay as it is. Protected ones that share its memory go on sharing."""
        if key in self._borrowed:
            numbers = [key[1], *(self._gm.sharing(key[1]) if self._protect_arguments else ())]
            self._replace(self._memories, numbers)
            self._borrowed -= {(-1, number) for number in numbers}

    def _replace(self, table: dict[_MemoryKey, Array], numbers: list[int], fill: int | None = None) -> None:
        arrays = [data for number in numbers if (data := self._gm.contents[number - 1]) is not None]
        block, offsets = copied_together(arrays)
        if fill is not None:
            block[:] = fill
        for number, data, offset in zip(numbers, arrays, offsets, strict=True):
            table[-1, number] = block[offset : offset + len(data)]

    @staticmethod
    def _place(trace: Trace, buffer: Buffer, address: int, memory: int = 0) -> _Place:
        if buffer is _GM:
            return (-1, address >> GM_SHIFT), address & GM_OFFSET_MASK
        return (trace.owners[memory or buffer], buffer), address

    def _memory(self, key: _MemoryKey) -> Array:
        memory = self._memories.get(key)
        if memory is None:
            memory = self._memories[key] = self._fresh(*key)
        return memory

    def _fresh(self, owner: int, number: int) -> Array:
        if owner >= 0:
            return np.full(self._program.capacities[number], POISON, np.uint8)
        if not 1 <= number <= len(self._gm.contents):
            return np.zeros(0, np.uint8)
        contents = self._gm.contents[number - 1]
        if contents is None:
            self._sparse[owner, number] = SparseTensor(self._gm.arguments[number - 1].nbytes)
            self._partial = True
            return np.zeros(0, np.uint8)
        if self._protect_arguments or not contents.flags.writeable:
            self._borrowed.add((owner, number))
        return contents


def _with_footprints(step: Any, placed: dict[Footprint, Footprint]) -> Step:
    changes: dict[str, Any] = {"dst": placed.get(step.dst, step.dst)}
    if isinstance(step, Move):
        changes["src"] = placed.get(step.src, step.src)
    elif isinstance(step, Compute):
        changes["sources"] = tuple(placed.get(source, source) for source in step.sources)
    changed: Step = replace(step, **changes)
    return changed
