"""The masks and indices of a tape, which decide the bytes that it touches and so must be known before its plan."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from npusim.isa.regbase.accesses import Access
from npusim.isa.regbase.tape import Hull, Tape, empty_values
from npusim.program.footprint import Array


class Origin(IntEnum):
    """Where a register's value comes from."""

    CODE = 0  # the function's own scalars alone
    PEEKED = 1  # UB, but addresses hang on it, so it is worked out as the function is issued
    DATA = 2


class Steering:
    def __init__(self, tape: Tape, capacity: int, wanted: int) -> None:
        """`wanted` is one more register to work out."""
        self._tape, self._capacity = tape, capacity
        self.origins: list[Origin] = []
        steering, addressing = set(), {wanted}
        accesses: dict[int, Access] = {}
        for number, (operation, inputs) in enumerate(zip(tape.operations, tape.inputs, strict=True)):
            origin = max([self.origins[inputs[slot]] for slot in operation.inputs], default=Origin.CODE)
            steering.update([inputs[slot] for slot in operation.steers])
            if isinstance(operation, Access):
                addressing.update([inputs[slot] for slot in operation.steers])
                accesses[number], origin = operation, Origin.DATA
            self.origins.append(origin)
        self.accesses = accesses
        needed = tape.ancestors(addressing | {it for it in steering if self.origins[it] is Origin.CODE})
        hulls = {number: self._hull(number) for number in needed if number in accesses}
        self._reads = list(hulls.values())
        if hulls and self._may_be_written(hulls):
            needed, self._reads = list(range(len(tape))), [(0, capacity)]
            hulls = {number: self._hull(number) for number in accesses}
        for number in needed:
            self.origins[number] = min(self.origins[number], Origin.PEEKED)
        self._batches = tape.batches(needed, hulls)
        self._scalars = tape.amounts[[number for number in needed if tape.is_constant(number)]]
        self.known = np.array(sorted(it for it in steering | addressing if self.origins[it] < Origin.DATA))
        self.peeks = bool(hulls)

    def scalars_key(self, scalars: Array) -> bytes:
        """Unless it peeks, equal keys give equal values."""
        return scalars.take(self._scalars).tobytes()

    def values(self, scalars: Array, read: Callable[[int, int], Array]) -> Array:
        """All the registers, of which only the `known` ones are filled in. `read` gives a range of UB."""
        values, memory = empty_values(len(self._tape)), np.zeros(self._capacity * self.peeks, np.uint8)
        end = 0
        for low, high in sorted(self._reads):
            if high > end:
                low, end = max(low, end), high
                memory[low:high] = read(low, high)
        self._tape.evaluate(self._batches, values, scalars, memory)
        return values

    def _hull(self, number: int) -> Hull:
        tape, access = self._tape, self.accesses[number]
        low, high = tape.rough_hull(number, self._capacity)
        if not access.steers:
            high = int(access.places(tape.addresses[[number]], tape.amounts[[number]], ()).max()) + 1
        return min(max(low, 0), self._capacity), min(max(high, 0), self._capacity)

    def _may_be_written(self, loads: dict[int, Hull]) -> bool:
        """Whether one of these loads may take what the function has stored."""
        stores = np.zeros(self._capacity, np.bool_)
        for number, access in self.accesses.items():
            if access.writes:
                stores[slice(*self._hull(number))] = True
            elif number in loads and stores[slice(*loads[number])].any():
                return True
        return False
