"""The bytes of GM and of every core's buffers.

A run without data applies no effects until the kernel asks for a value that they could have changed. It
then catches up from the Program, and from there on tracks which bytes it knows.
"""

from collections.abc import Sequence

import numpy as np

from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.footprint import POISON, Array, Footprint
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.plan import Plan
from npusim.program.records import OpKind, Program, Trace
from npusim.program.steps import Move, Step
from npusim.runtime.memory.arguments import GlobalMemory

_GM = Buffer.GM
_MemoryKey = tuple[int, int]  # (owning trace, buffer), or (-1, GM allocation number)


class NotComputed(InputError):
    """The kernel read a value that depends on a tensor with no data."""


class Contents:
    def __init__(self, program: Program, gm: GlobalMemory, protect_arguments: bool) -> None:
        self._program = program
        self._gm = gm
        self._protect_arguments = protect_arguments
        self._memories: dict[_MemoryKey, Array] = {}
        self._known: dict[_MemoryKey, Array] = {}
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
        offsets = [offset for _, offset in places]
        known = [self._known_bytes(key) for key, _ in places] if self._partial else None
        for step in plan.steps:
            if known is None or _track(step, known, offsets):
                step.apply(memories, offsets)

    def catch_up(self) -> None:
        """Apply every effect so far, and each later one as it comes. `Program.order` must be up to date."""
        if self.current:
            return
        self.current = True
        if self._protect_arguments:
            self._memories = {key: memory.copy() for key, memory in self._memories.items()}
        for segment in self._program.order:
            trace = self._program.traces[segment.trace]
            for op, addresses in self._program.records(segment):
                if op.kind is OpKind.WORK and op.plan is not None:
                    self.apply(trace, op.plan, addresses)

    def is_stale(self, buffer: Buffer, address: int) -> bool:
        """Whether reading there needs `catch_up` first."""
        return not self.current and (buffer is not _GM or address >> GM_SHIFT in self.stored)

    def owes_results(self) -> bool:
        """Whether a real argument was written by effects that have not been applied."""
        real = {number + 1 for number, contents in enumerate(self._gm.contents) if contents is not None}
        return not (self.current or self._protect_arguments) and bool(real & self.stored)

    def has_results(self) -> bool:
        """Whether every byte of the real arguments is what the kernel would leave there."""
        real = [(-1, number) for number, data in enumerate(self._gm.contents, 1) if data is not None]
        return self.current and all(self._known[key].all() for key in real if key in self._known)

    def read(self, trace: Trace, buffer: Buffer, address: int, nbytes: int, memory: int = 0) -> Array:
        """A copy of some bytes; poison where they lie outside the memory."""
        key, offset = self._place(trace, buffer, address, memory)
        footprint = Footprint.bursts(0, 0, nbytes)
        if self._partial and not footprint.load_bytes(self._known_bytes(key), offset, 1).all():
            raise NotComputed(
                f"the kernel reads a value in {buffer.name} that was not computed, since it depends on a "
                "tensor made by npusim.empty; pass a real array for the tensor that it comes from"
            )
        return footprint.load(self._memory(key), offset).copy()

    def write(self, trace: Trace, buffer: Buffer, address: int, data: Array) -> None:
        """Store uint8 `data`. Call `catch_up` first."""
        key, offset = self._place(trace, buffer, address)
        footprint = Footprint.bursts(0, 0, len(data))
        footprint.store(self._memory(key), offset, data)
        if self._partial:
            footprint.store_bytes(self._known_bytes(key), offset, 1)

    def release(self, trace: Trace) -> None:
        """Drop the buffers of a core whose block has ended."""
        for buffer in Buffer:
            self._memories.pop((trace.index, buffer), None)
            self._known.pop((trace.index, buffer), None)

    @staticmethod
    def _place(trace: Trace, buffer: Buffer, address: int, memory: int = 0) -> tuple[_MemoryKey, int]:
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
            return np.zeros(self._gm.arguments[number - 1].nbytes, np.uint8)
        return contents.copy() if self._protect_arguments and self.current else contents

    def _known_bytes(self, key: _MemoryKey) -> Array:
        known = self._known.get(key)
        if known is None:
            owner, number = key
            has_data = owner >= 0 or not 1 <= number <= len(self._gm.contents)
            has_data = has_data or self._gm.contents[number - 1] is not None
            known = self._known[key] = (np.ones if has_data else np.zeros)(len(self._memory(key)), np.uint8)
        return known


def _track(step: Step, known: Sequence[Array], offsets: Sequence[int]) -> bool:
    """Pass on which bytes are known, and tell whether the step yields any."""
    if step.dst is None:
        return False
    inputs = [source.load_bytes(known[source.operand], offsets[source.operand], 1) for source in step.sources]
    live = [
        cells if source.mask is None else cells[source.mask]
        for source, cells in zip(step.sources, inputs, strict=True)
    ]
    if isinstance(step, Move):
        result, worthwhile = inputs[0], bool(live[0].any())
    else:
        worthwhile = all(cells.all() for cells in live)
        result = np.array(worthwhile, np.uint8)
    step.dst.store_bytes(known[step.dst.operand], offsets[step.dst.operand], result)
    return worthwhile
