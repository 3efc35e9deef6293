"""The work of a library call: passes over UB on 2201, and the loops of one vector function on 3510.

The counts are those of the vendor's implementations, in `impl/adv_api/detail` of asc-devkit (82b89a1).
"""

from collections.abc import Iterator
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from msgspec import structs

from npusim.isa.draft import BLOCK, ceil_div
from npusim.isa.vector.checks import REPEAT
from npusim.program.work import (
    FunctionWork,
    RegisterCode,
    RegisterStep,
    RegisterUnit,
    VectorPass,
    VectorUnit,
    VectorWork,
)

_MOST_ROWS = 1 << 13  # of one block each, more than any UB holds
_MOST_REGISTERS = 1 << 11  # a whole UB of float16, widened
_BANKS = 16
_SLOW_BEATS = 16  # of exp, ln, sqrt or a division on a register, times the bytes of an element


class Cost(NamedTuple):
    """How many operations each element goes through, on each unit."""

    simple: int
    transcendental: int = 0
    divide: int = 0
    paired: int = 0  # on 2201, the simple ones that read two tensors, which then meet in UB's banks
    depth: int = 0  # on 3510, the longest chain of them, if that is not all of them
    narrow: bool = False  # an elementwise call leaves float16 as it is, and does not work in float32


PAIRED = Cost(1, paired=1)


class Loop(NamedTuple):
    """Over the registers of a row: load, work, and then store or fold into one result."""

    cost: Cost
    registers: int
    size: int
    loads: int
    stores: bool
    folds: bool


After = tuple[int, ...]  # the steps that one waits for
Nest = tuple[int, tuple[Loop, ...]]  # for so many rows, loops that each need the result of the one before


def repeats(count: int, size: int = 4) -> int:
    return ceil_div(count * size, REPEAT)


def crowding(stride: int) -> int:
    """How many of a repeat's eight blocks share a bank, if they lie `stride` blocks apart."""
    return max(gcd(stride, _BANKS) // 2, 1)


class Bill:
    """What a recipe has spent. Counts and lengths are in elements of `size` bytes."""

    def __init__(self, on_registers: bool) -> None:
        self.on_registers = on_registers
        self._shared: list[VectorPass] = []  # each round makes these, on its part of the data
        self._by_row: list[VectorPass] = []  # rounds add nothing to these
        self._nests: list[Nest] = []
        self._casts = 0

    def instruction(
        self, unit: VectorUnit, repeats: int, size: int = 4, times: int = 1, crowd: int = 1
    ) -> None:
        self._shared += [VectorPass(unit, repeats, size, crowd)] * min(times, _MOST_ROWS)

    def for_each_row(self, unit: VectorUnit, rows: int, repeats: int, size: int = 4, crowd: int = 1) -> None:
        self._by_row += [VectorPass(unit, repeats, size, crowd)] * min(rows, _MOST_ROWS)

    def loop(
        self,
        cost: Cost,
        rows: int,
        length: int,
        size: int = 4,
        loads: int = 1,
        stores: bool = True,
        folds: bool = False,
        joins: bool = False,
    ) -> None:
        """With `joins`, each row goes on to this loop from the last one."""
        cost = cost._replace(simple=cost.simple + min(self._casts, 1 + stores))
        rows = min(rows, _MOST_ROWS)
        registers = min(repeats(length, size), _MOST_REGISTERS, _MOST_ROWS // rows)
        earlier = self._nests.pop()[1] if joins else ()
        self._nests.append((rows, (*earlier, Loop(cost, registers, size, loads, stores, folds))))

    def spend(self, cost: Cost, count: int, size: int = 4, loads: int = 1) -> None:
        """Work on all the elements at once."""
        if self.on_registers:
            self.loop(cost, 1, count, size, loads)
            return
        for unit, crowd in _instructions(cost):
            self.instruction(unit, repeats(count, size), size, crowd=crowd)

    def casts(self, tensors: int, count: int) -> None:
        """To and from float32. On registers, each later loop casts what it loads and stores."""
        if self.on_registers:
            self._casts = tensors
        else:
            self.spend(Cost(tensors), count)

    def by_rows(self, cost: Cost, rows: int, length: int, size: int = 4) -> None:
        """Instructions for each row."""
        for unit, crowd in _instructions(cost):
            if rows > 1:
                self.for_each_row(unit, rows, repeats(length, size), size, crowd)
            else:
                self.instruction(unit, repeats(length, size), size, crowd=crowd)

    def by_columns(self, cost: Cost, rows: int, length: int, size: int = 4) -> None:
        """Instructions for each strip that is a repeat wide, unless a repeat's stride cannot span a row."""
        if length * size // BLOCK > 255:
            self.by_rows(cost, rows, length, size)
            return
        for unit, crowd in _instructions(cost):
            self.instruction(unit, rows, size, repeats(length, size), crowd)

    def sum_each_row(self, rows: int, length: int, size: int = 4) -> None:
        """Row after row, repeats are reduced until one element is left."""
        while True:
            length = repeats(length, size)
            self.for_each_row("reduce_repeat", rows, length, size)
            if length == 1:
                return

    def reduce_repeats(self, rows: int, size: int = 4) -> None:
        """Each row, which is one repeat by now, becomes one element."""
        if size == 4:
            self.instruction("reduce_block", rows)
            self.instruction("reduce_block", ceil_div(rows, 8))
        else:
            self.instruction("reduce_repeat", rows, size)

    def reduction(self, rows: int, length: int) -> None:
        """Fold each row to one repeat, and reduce that."""
        if self.on_registers:
            self.loop(Cost(0), rows, length, stores=False, folds=True)
            return
        if folds := repeats(length) - 1:
            self.for_each_row("simple", rows, folds, crowd=2)
        self.instruction("reduce_repeat", rows, times=2)  # the second for the broadcast

    def work(self, rounds: int) -> VectorWork:
        if self._nests:
            return _function(tuple(self._nests))
        shared = [structs.replace(each, repeats=ceil_div(each.repeats, rounds)) for each in self._shared]
        return VectorWork((*shared * rounds, *self._by_row), estimated=True)


def _instructions(cost: Cost) -> Iterator[tuple[VectorUnit, int]]:
    """Each with the reads that a repeat asks of one bank."""
    yield from (("simple", 1 + (number < cost.paired)) for number in range(cost.simple))
    yield from (("transcendental", 1) for _ in range(cost.transcendental))
    yield from (("divide", 1) for _ in range(cost.divide))


class _Code(list[RegisterStep]):
    def add(self, unit: RegisterUnit, after: After = (), beats: int = 1, enters: bool = False) -> After:
        self.append(RegisterStep(unit, beats, after, enters))
        return (len(self) - 1,)

    def chain(self, cost: Cost, size: int, loaded: After) -> After:
        """The operations that are no link of the longest chain branch off it halfway up."""
        slow = cost.transcendental + cost.divide
        count, links = cost.simple + slow, [loaded]
        depth = cost.depth or count
        for number in range(count):
            is_link, is_slow = number * depth % count < depth, number * slow % count < slow
            unit: RegisterUnit = "slow" if is_slow else "simple"
            after = links[-1 if is_link else len(links) // 2]
            links += [self.add(unit, after, _SLOW_BEATS // size if is_slow else 1)] * is_link
        return links[-1]

    def loop(self, loop: Loop, earlier: After) -> After:
        total: After = ()
        earlier = earlier and self.add("shuffle", earlier)  # to all the lanes
        for register in range(loop.registers):
            loaded = self.add("load", (), loop.loads, not register and loop.registers > 1)
            last = self.chain(loop.cost, loop.size, loaded + earlier)
            if loop.stores:
                self.add("store", last)
            total = self.add("simple", total + last) if loop.folds and total else last
        if loop.folds:
            total = self.add("reduce", total)
            self.add("store", total)
        return total


@lru_cache(maxsize=64)
def _function(nests: tuple[Nest, ...]) -> FunctionWork:
    code = _Code()
    for rows, loops in nests:
        if code:  # one nest reads from UB what the last has stored
            code.add("barrier")
        for _ in range(rows):
            result: After = ()
            for loop in loops:
                result = code.loop(loop, result)
    computing = sum(step.unit not in ("load", "store", "barrier") for step in code)
    passes = (VectorPass("simple", computing, nests[0][1][0].size),)
    return FunctionWork(passes, estimated=True, code=RegisterCode(tuple(code)))
