"""A tape whose masks and indices are known: the bytes that it really uses, its effect, and its flow of tags."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.isa.regbase.accesses import BLOCK, NOWHERE, Access
from npusim.isa.regbase.enums import MemType
from npusim.isa.regbase.shapes import BYTE, MASK, WIDTH, A, Edge, Operation
from npusim.isa.regbase.steering import Origin, Steering
from npusim.isa.regbase.tape import Rows, Tape, Transfer, empty_values, rows_of
from npusim.program.footprint import Array


@dataclass(slots=True)
class _Stage:
    """A batch, ready to run."""

    operation: Operation
    rows: Rows
    amounts: Array
    sources: list[tuple[int, Rows]]  # the inputs to fetch
    mask: Array | None  # where it is known, and not all ones
    edges: list[tuple[Edge, Rows]]
    transfer: Transfer | None
    is_constant: bool


class Function:
    """A load takes a whole register, though a mask may later drop the rest: only bytes that reach a store count."""

    def __init__(self, tape: Tape, steering: Steering, values: Array, capacity: int) -> None:
        self._count = len(tape)
        self._stages: list[_Stage] = []
        self.places = _places(tape, steering, values)  # those that are not used become NOWHERE
        self.unwritten_reads: list[int] = []  # the instructions that use a register which nothing wrote
        hulls = {}
        for number, places in self.places.items():
            inside = places[(places >= 0) & (places < capacity)]
            hulls[number] = (int(inside.min()), int(inside.max()) + 1) if len(inside) else (0, 0)
        kinds = [
            tuple([steering.origins[inputs[slot]] for slot in operation.steers])
            for operation, inputs in zip(tape.operations, tape.inputs, strict=True)
        ]
        live = np.zeros((len(tape), WIDTH), np.bool_)
        for numbers in reversed(tape.batches(range(len(tape)), hulls, kinds)):
            self._add_stage(tape, numbers, kinds[numbers[0]], values, live, capacity)
        self._stages.reverse()

    def _add_stage(
        self, tape: Tape, numbers: Array, origins: Sequence[Origin], values: Array, live: Array, capacity: int
    ) -> None:
        """Going backwards, pass on which bytes are live."""
        operation, table = tape.operations[numbers[0]], tape.input_table[numbers]
        known: list[Any] = [None] * 4
        for slot, origin in zip(operation.steers, origins, strict=True):
            if origin is not Origin.DATA:
                rows = values[table[:, slot]]
                known[slot] = rows[:1].copy() if (rows == rows[0]).all() else rows
        mine, transfer = live[numbers], None
        if isinstance(operation, Access):
            places = np.array([self.places[number] for number in numbers.tolist()])
            transfer, touched = Transfer(places, capacity), places > NOWHERE // 2
            mine = touched if operation.writes or operation.kind is MemType.SCALAR_LOAD else mine & touched
            self.places.update(zip(numbers.tolist(), np.where(mine, places, NOWHERE), strict=True))
            edges = _access_edges(operation)
        else:
            edges = operation.edges(known)
        if not mine.any():
            return
        fixed_mask = MASK in operation.steers and origins[operation.steers.index(MASK)] is Origin.CODE
        for edge in edges:
            feeding, sources = edge.backward(mine), table[:, edge.input]
            if not sources.all():
                self.unwritten_reads += numbers[(sources == 0) & feeding.any(axis=1)].tolist()
            if edge.input != MASK or not fixed_mask:
                _merge(live, sources, feeding)
        mask = known[MASK] if fixed_mask and not _is_full(operation, known[MASK]) else None
        fetched = [slot for slot in operation.inputs if slot != MASK or not fixed_mask]
        self._stages.append(
            _Stage(
                operation,
                rows_of(numbers),
                tape.amounts[numbers],
                [(slot, rows_of(table[:, slot])) for slot in fetched if transfer is None or slot == A],
                mask,
                [(edge, rows_of(table[:, edge.input])) for edge in edges if edge.is_sure],
                transfer,
                tape.is_constant(numbers[0]),
            )
        )

    def run(self, memory: Array, scalars: Array) -> None:
        values = empty_values(self._count)
        for stage in self._stages:
            operation, inputs = stage.operation, [stage.mask, None, None, None]
            for slot, rows in stage.sources:
                inputs[slot] = values[rows]
            if stage.is_constant:
                values.view(np.uint64)[stage.rows] = scalars[stage.amounts, None]
            elif stage.transfer is None:
                values[stage.rows] = operation.run(stage.amounts, inputs)
            elif operation.unit == "load":
                values[stage.rows] = stage.transfer.load(memory)
            else:
                stage.transfer.store(memory, inputs[A])  # type: ignore[arg-type]

    def flow(self, memory: Array) -> None:
        """Like `run`, on a tag for each byte: a result gets the largest of those that surely feed it."""
        tags = np.zeros((self._count, WIDTH), memory.dtype)
        for stage in self._stages:
            loads = stage.transfer is not None and stage.operation.unit == "load"
            result = stage.transfer.load(memory) if stage.transfer and loads else tags[stage.rows]
            for edge, rows in stage.edges:
                if tags[rows].any():
                    result = np.maximum(result, edge.forward(tags[rows]))
            if stage.transfer is None or loads:
                tags[stage.rows] = result
            else:
                stage.transfer.store(memory, result)


def _places(tape: Tape, steering: Steering, values: Array) -> dict[int, Array]:
    groups: dict[Access, list[int]] = defaultdict(list)
    for number, access in steering.accesses.items():
        groups[access].append(number)
    places: dict[int, Any] = dict.fromkeys(steering.accesses)
    for access, members in groups.items():
        numbers = np.array(members)
        found = access.places(tape.addresses[numbers], tape.amounts[numbers], tape.inputs_of(numbers, values))
        places.update(zip(members, found, strict=True))
    return places


def _access_edges(access: Access) -> list[Edge]:
    edges = [Edge(A)] if access.writes else []
    for slot in access.steers:
        if slot != MASK and access.index_bytes:
            edges.append(Edge(slot, access.index_bytes, BYTE // access.lane))
        elif access.lane == BLOCK:
            edges.append(Edge(slot, 4, BYTE // BLOCK))
        elif slot == MASK and not access.holds_tail:
            edges.append(Edge(slot, BLOCK if access.in_blocks and not access.writes else access.lane or 1))
        else:
            edges.append(Edge(slot, WIDTH))
    return edges


def _is_full(operation: Operation, mask: Array) -> bool:
    width, start = getattr(operation, "width", 1), getattr(operation, "source_at", 0)
    return bool(mask[:, getattr(operation, "mask_at", start) :: width].all())


def _merge(live: Array, sources: Array, feeding: Array) -> None:
    order = np.argsort(sources, kind="stable")
    starts = np.flatnonzero(np.diff(sources[order], prepend=-1))
    if len(starts) == len(sources):
        live[sources] |= feeding
    else:
        live[sources[order[starts]]] |= np.logical_or.reduceat(feeding[order], starts)
