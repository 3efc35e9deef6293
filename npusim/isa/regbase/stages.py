"""Batches that are ready to run. Those that only carry a total from one turn of a loop to the next run as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.isa.regbase.shapes import MASK, A, Edge, Lanewise, Operation
from npusim.isa.regbase.tape import Rows, Transfer
from npusim.program.footprint import Array

_SHORTEST_CHAIN = 4


@dataclass(slots=True)
class Stage:
    operation: Operation
    numbers: Array
    rows: Rows
    table: Array  # the instructions' inputs
    amounts: Array
    sources: list[tuple[int, Rows]]  # the inputs to fetch
    mask: Array | None  # where it is known, and not all ones
    edges: list[tuple[Edge, Rows]]
    transfer: Transfer | None
    is_constant: bool

    def run(self, values: Array, memory: Array, scalars: Array) -> None:
        inputs: list[Any] = [self.mask, None, None, None]
        for slot, rows in self.sources:
            inputs[slot] = values[rows]
        if self.is_constant:
            values.view(np.uint64)[self.rows] = scalars[self.amounts, None]
        elif self.transfer is None:
            values[self.rows] = self.operation.run(self.amounts, inputs)
        elif self.operation.unit == "load":
            values[self.rows] = self.transfer.load(memory)
        else:
            self.transfer.store(memory, inputs[A])

    def flow(self, tags: Array, memory: Array) -> None:
        """Like `run`, on a tag for each byte: a result gets the largest of those that surely feed it."""
        loads = self.operation.unit == "load"
        result = self.transfer.load(memory) if self.transfer and loads else tags[self.rows]
        for edge, rows in self.edges:
            if tags[rows].any():
                result = np.maximum(result, edge.forward(tags[rows]))
        if self.transfer is None or loads:
            tags[self.rows] = result
        else:
            self.transfer.store(memory, result)


class Chain:
    """Stages of one operation, each of which takes the results of the one before as its input `slot`."""

    def __init__(self, operation: Lanewise, stages: Sequence[Stage], slot: int) -> None:
        self._operation, self._place = operation, slot - A
        self._results = np.array([stage.numbers for stage in stages])
        table = np.array([stage.table for stage in stages])
        self._sources = [
            table[0, :, it] if it == slot else table[..., it] for it in operation.inputs if it != MASK
        ]

    def run(self, values: Array, memory: Array, scalars: Array) -> None:
        operation, typed = self._operation, values.view(self._operation.dtype)
        sources = [typed[rows] for rows in self._sources]
        total = sources.pop(self._place)
        if operation.scan is not None:
            typed[self._results] = operation.scan(np.concatenate([total[None], *sources]))[1:]
            return
        totals = np.empty((len(self._results), *total.shape), total.dtype)
        for turn, others in enumerate(zip(*sources, strict=True)):
            arguments = (*others[: self._place], total, *others[self._place :])
            total = totals[turn] = operation.function(*arguments).view(total.dtype)
        typed[self._results] = totals


def chained(stages: Sequence[Stage]) -> Iterator[Stage | Chain]:
    start = 0
    while start < len(stages):
        operation, end = stages[start].operation, start + 1
        slot = _link(stages[start], stages[end]) if end < len(stages) else None
        made: set[int] = set()
        while slot and end < len(stages) and _link(stages[end - 1], stages[end]) == slot:
            made.update(stages[end - 1].numbers.tolist())
            if any(
                made.intersection(stages[end].table[:, it].tolist())
                for it, _ in stages[end].sources
                if it != slot
            ):
                break
            end += 1
        if slot and isinstance(operation, Lanewise) and end - start >= _SHORTEST_CHAIN:
            yield Chain(operation, stages[start:end], slot)
        else:
            yield from stages[start:end]
        start = end


def _link(first: Stage, second: Stage) -> int | None:
    operation = first.operation
    if operation is not second.operation or not isinstance(operation, Lanewise) or operation.result_bytes:
        return None
    plain = all(
        it.mask is None and len(it.sources) > 1 and it.sources[0][0] != MASK for it in (first, second)
    )
    slots = (slot for slot, _ in second.sources if np.array_equal(second.table[:, slot], first.numbers))
    return next(slots, None) if plain else None
