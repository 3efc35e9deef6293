"""The operations of one call of a vector function, and how to run them in batches.

An instruction is known by its number, and so is the register that it yields. Number 0 is an unwritten register.
The turns of a loop rarely depend on one another, so all of them go through numpy together.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from npusim.isa.regbase.accesses import BLOCK, Access
from npusim.isa.regbase.operations import Site, operation_of
from npusim.isa.regbase.shapes import WIDTH
from npusim.program.footprint import Array
from npusim.program.plan import Saturation

INSTRUCTION = np.dtype(
    [("site", "i4"), ("inputs", "i4", 4), ("address", "i4"), ("amount", "i4"), ("variable", "i4")]
)  # as in runtime/registers.cpp
FARTHEST = 1 << 30  # the address of a pointer that is not into UB
_CELLS = (BLOCK, 4, 2, 1)  # bytes; numpy moves large cells much faster
Rows = slice | Array
Hull = tuple[int, int]  # the first byte that an access touches, and one past its last


class Tape:
    def __init__(self, data: bytes, sites: Sequence[Site], saturation: Saturation) -> None:
        table = np.frombuffer(data, INSTRUCTION)
        self.addresses, self.amounts, self.variables = table["address"], table["amount"], table["variable"]
        self.input_table: Array = table["inputs"]
        self.inputs: list[list[int]] = self.input_table.tolist()
        self.site_numbers: list[int] = table["site"].tolist()
        self.sites: list[Site] = [sites[number] for number in self.site_numbers]
        operations = {
            number: operation_of(sites[number].spec, saturation) for number in set(self.site_numbers)
        }
        self.operations = [operations[number] for number in self.site_numbers]

    def __len__(self) -> int:
        return len(self.sites)

    def is_constant(self, number: int) -> bool:
        return self.sites[number].spec.name == "constant"

    def rough_hull(self, number: int, capacity: int) -> Hull:
        access, address = self.operations[number], int(self.addresses[number])
        assert isinstance(access, Access)
        return address, capacity if access.reach is None else address + access.reach

    def ancestors(self, roots: Iterable[int]) -> list[int]:
        """The roots and all that feeds them through registers, in order."""
        found, waiting = set(roots), list(roots)
        while waiting:
            number = waiting.pop()
            fresh = {self.inputs[number][slot] for slot in self.operations[number].inputs} - found
            found |= fresh
            waiting += fresh
        return sorted(found)

    def batches(
        self, numbers: Iterable[int], hulls: Mapping[int, Hull], kinds: Sequence[Hashable] | None = None
    ) -> list[Array]:
        """Instructions of one operation and kind that can run at once, in an order that keeps every dependence."""
        blocks = max((high for _, high in hulls.values()), default=0) // BLOCK + 2
        levels, written, read = [0] * len(self), [0] * blocks, [0] * blocks
        groups: dict[tuple[int, Any, Hashable], list[int]] = defaultdict(list)
        for number in numbers:
            operation, inputs = self.operations[number], self.inputs[number]
            level = 1 + max([levels[inputs[slot]] for slot in operation.inputs], default=0)
            low, high = hulls.get(number, (0, 0))
            if max(low, 0) < high:
                assert isinstance(operation, Access)
                span = slice(max(low, 0) // BLOCK, (high - 1) // BLOCK + 1)
                level = max(level, 1 + max(written[span]))
                if operation.writes:
                    level = max(level, 1 + max(read[span]))
                    written[span] = [level] * (span.stop - span.start)
                else:
                    read[span] = [level if level > other else other for other in read[span]]
            levels[number] = level
            groups[level, operation, kinds and kinds[number]].append(number)
        return [np.array(groups[key]) for key in sorted(groups, key=lambda key: key[0])]

    def evaluate(
        self, batches: Iterable[Array], values: Array, scalars: Array, memory: Array, start: int = 0
    ) -> None:
        """Fill in rows of `values`, and change `memory`. This is the slow way, which needs no analysis.

        The tape may be only the part of a function from instruction `start` on.
        """
        results = values[start:]
        for numbers in batches:
            operation, amounts = self.operations[numbers[0]], self.amounts[numbers]
            inputs = self.inputs_of(numbers, values)
            if isinstance(operation, Access):
                transfer = Transfer(operation.places(self.addresses[numbers], amounts, inputs), len(memory))
                if operation.writes:
                    transfer.store(memory, inputs[1])
                else:
                    results[numbers] = transfer.load(memory)
            elif self.is_constant(numbers[0]):
                results.view(np.uint64)[numbers] = scalars[amounts, None]
            else:
                results[numbers] = operation.run(amounts, inputs)

    def inputs_of(self, numbers: Array, values: Array) -> list[Any]:
        used = self.operations[numbers[0]].inputs
        return [values[self.input_table[numbers, slot]] if slot in used else None for slot in range(4)]


def rows_of(numbers: Array) -> Rows:
    """The quickest index for some rows. If all are the same, it gives that row once."""
    first, steps = int(numbers[0]), np.diff(numbers)
    if not steps.any():
        return slice(first, first + 1)
    if steps[0] > 0 and (steps == steps[0]).all():
        return slice(first, int(numbers[-1]) + 1, int(steps[0]))
    return numbers


class Transfer:
    """Between some registers and a memory, or between their tags. What falls outside the memory is left out."""

    def __init__(self, places: Array, capacity: int) -> None:
        inside = (places >= 0) & (places < capacity)
        self._shape, self._is_whole = places.shape, bool(inside.all())
        self._cell = next(size for size in _CELLS if _moves_in(size, places, inside) and capacity % size == 0)
        places, inside = places[:, :: self._cell] // self._cell, inside[:, :: self._cell]
        self._register, self._memory = _run_of(np.flatnonzero(inside)), _run_of(places[inside])

    def load(self, memory: Array) -> Array:
        cells = self._cells(memory)[self._memory]
        if self._is_whole:
            return cells.view(memory.dtype).reshape(self._shape)
        registers = np.zeros(self._shape, memory.dtype)
        self._cells(registers)[self._register] = cells
        return registers

    def store(self, memory: Array, registers: Array) -> None:
        if registers.shape != self._shape:
            registers = np.broadcast_to(registers, self._shape)
        self._cells(memory)[self._memory] = self._cells(np.ascontiguousarray(registers))[self._register]

    def _cells(self, array: Array) -> Array:
        return array.reshape(-1).view(f"V{self._cell * array.itemsize}")


def _moves_in(size: int, places: Array, inside: Array) -> bool:
    """Whether aligned cells of this many bytes stay together."""
    cells = np.where(inside, places, np.arange(WIDTH) - WIDTH).reshape(-1, size)
    return bool((cells == cells[:, :1] // size * size + np.arange(size)).all())


def _run_of(indices: Array) -> Rows:
    if len(indices) and (np.diff(indices) == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


def empty_values(count: int) -> Array:
    return np.empty((count, WIDTH), np.uint8)
