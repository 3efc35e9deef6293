"""A tape whose masks and indices are known: the bytes that it really uses, its effect, and its flow of tags."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from npusim.isa.regbase.accesses import BLOCK, NOWHERE, Access
from npusim.isa.regbase.enums import MemType
from npusim.isa.regbase.shapes import BYTE, MASK, WIDTH, A, Choice, Edge
from npusim.isa.regbase.stages import Stage, chained
from npusim.isa.regbase.steering import Origin, Steering
from npusim.isa.regbase.tape import Tape, Transfer, empty_values, rows_of
from npusim.program.footprint import Array


class Function:
    """A load takes a whole register, though a mask may later drop the rest: only bytes that reach a store count."""

    def __init__(self, tape: Tape, steering: Steering, values: Array, capacity: int) -> None:
        self._count, tape = len(tape), _without_idle_choices(tape, steering, values)
        self._stages: list[Stage] = []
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
        self._steps = list(chained(self._stages))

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
        mask = known[MASK] if fixed_mask and not operation.is_full(known[MASK]) else None
        fetched = [slot for slot in operation.inputs if slot != MASK or not fixed_mask]
        self._stages.append(
            Stage(
                operation,
                numbers,
                rows_of(numbers),
                table,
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
        for step in self._steps:
            step.run(values, memory, scalars)

    def flow(self, memory: Array) -> None:
        """`memory` has a tag for each byte."""
        tags = np.zeros((self._count, WIDTH), memory.dtype)
        for stage in self._stages:
            stage.flow(tags, memory)


def _without_idle_choices(tape: Tape, steering: Steering, values: Array) -> Tape:
    """A choice under a full mask, as merging makes, is its first source."""
    same = np.arange(len(tape))
    for number, (operation, inputs) in enumerate(zip(tape.operations, tape.inputs, strict=True)):
        if not isinstance(operation, Choice) or steering.origins[inputs[MASK]] is not Origin.CODE:
            continue
        if inputs[MASK] and operation.filled is True and operation.is_full(values[inputs[MASK], None]):
            same[number] = same[inputs[A]]
    shorter = copy(tape)
    same[steering.known] = steering.known  # only these have their values
    shorter.input_table = same[tape.input_table]
    shorter.inputs = shorter.input_table.tolist()
    return shorter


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


def _merge(live: Array, sources: Array, feeding: Array) -> None:
    order = np.argsort(sources, kind="stable")
    starts = np.flatnonzero(np.diff(sources[order], prepend=-1))
    if len(starts) == len(sources):
        live[sources] |= feeding
    else:
        live[sources[order[starts]]] |= np.logical_or.reduceat(feeding[order], starts)
