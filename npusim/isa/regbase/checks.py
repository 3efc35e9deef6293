"""The faults that lie within one vector function."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npusim.isa.draft import FIELD_RANGE
from npusim.isa.regbase.accesses import BLOCK, NOWHERE, Access
from npusim.isa.regbase.enums import MemType
from npusim.isa.regbase.function import Function
from npusim.isa.regbase.shapes import WIDTH, B
from npusim.isa.regbase.tape import Tape
from npusim.program.findings import Location, Rule, name_line, rule
from npusim.program.footprint import Array
from npusim.program.ranges import Ranges

MISSING_MEM_BAR = rule(
    "missing-mem-bar",
    "race",
    "error",
    "Two accesses of one vector function meet in UB, one writes, and no `LocalMemBar` or register orders them.",
)
DISTANT_MEM_BAR = rule(
    "distant-mem-bar",
    "race",
    "warning",
    "Two accesses of one vector function lack a `LocalMemBar`, but are so far apart that the first has ended.",
)
UNALIGN_REGISTER = rule(
    "unalign-register",
    "unbalanced",
    "error",
    "An unaligned load lacks its `LoadUnAlignPre`, or an unaligned store its `StoreUnAlignPost`.",
)
UNWRITTEN_REGISTER = rule(
    "unwritten-register",
    "uninitialised",
    "warning",
    "A vector function stores what it made from a register that it had not written.",
)
REPEATED_INDEX = rule(
    "repeated-index",
    "race",
    "warning",
    "One `Scatter` of a register writes an element twice; either value may stay.",
)
_COVERS = {
    MemType.VEC_ALL: (MemType.VEC_STORE, MemType.VEC_LOAD),
    MemType.SCALAR_ALL: (MemType.SCALAR_STORE, MemType.SCALAR_LOAD),
}
_NEAR = 512  # instructions; samples that pass on a chip leave out a barrier at twice this distance


class Fault(NamedTuple):
    rule: Rule
    where: Location
    message: str
    related: Location | None = None


def touched(function: Function, number: int) -> Array:
    places: Array = function.places[number]
    return places[places > NOWHERE // 2]


def unwritten_registers(tape: Tape, function: Function) -> Iterator[Fault]:
    for number in function.unwritten_reads:
        site = tape.sites[number]
        message = (
            f"{site.label or 'this call'} uses a register that this vector function has not written, and the result "
            "reaches UB; give it a value first, as with Duplicate or CreateMask"
        )
        yield Fault(UNWRITTEN_REGISTER, site.where, message)


def repeated_indices(tape: Tape, function: Function) -> Iterator[Fault]:
    for number in function.places:
        if (site := tape.sites[number]).spec.name == "scatter":
            places = np.sort(touched(function, number))
            if len(twice := places[1:][np.diff(places) == 0]):
                message = (
                    f"{site.label} writes byte {twice[0]:,} of UB twice, and the chip may keep either value"
                )
                yield Fault(
                    REPEATED_INDEX, site.where, f"{message}; make the indices differ, or mask one off"
                )


def unalign_registers(tape: Tape, function: Function) -> Iterator[Fault]:
    held: dict[int, int] = {}  # the end of each store whose tail still waits
    for number, (site, operation) in enumerate(zip(tape.sites, tape.operations, strict=True)):
        name = site.spec.name
        if name == "load_unaligned" and tape.amounts[number] and tape.addresses[number] % BLOCK:
            message = f"{site.label} takes its first bytes from an UnalignReg that nothing has filled"
            yield Fault(
                UNALIGN_REGISTER, site.where, f"{message}; call LoadUnAlignPre with this address first"
            )
        elif name == "flush":
            held.pop(tape.inputs[number][B], None)
        elif isinstance(operation, Access) and operation.holds_tail:
            places, earlier = touched(function, number), tape.inputs[number][B]
            if name == "store_unaligned" and not 0 <= tape.amounts[number] <= WIDTH:
                message = f"{site.label} is to store {tape.amounts[number]:,} B, but a register has {WIDTH}"
                yield Fault(FIELD_RANGE, site.where, f"{message}; split the call")
            if not len(places) and earlier in held:
                held[number] = held.pop(earlier)
            elif len(places):
                if held.get(earlier) == places[0]:
                    del held[earlier]
                if (places[-1] + 1) % BLOCK:
                    held[number] = int(places[-1]) + 1
    for number, end in held.items():
        site = tape.sites[number]
        message = (
            f"{site.label} leaves what lies past byte {end - end % BLOCK:,} of UB in its UnalignReg, and nothing "
            "writes that out; call StoreUnAlignPost before the function ends or stores elsewhere"
        )
        yield Fault(UNALIGN_REGISTER, site.where, message)


class Ordering:
    """Walks through the accesses. `fresh` gets, for each load, the bytes that the function had not itself written."""

    def __init__(self, tape: Tape, function: Function, capacity: int) -> None:
        self._tape, self._first_stores = tape, _first_stores(tape)
        self._barriers: dict[tuple[MemType, MemType], int] = defaultdict(int)  # the latest for each pair
        self._reported: set[tuple[int, bool]] = set()
        self._ended = 0  # the vector stores before this barrier have ended, as seen from any later one
        releases: dict[int, int] = {}  # for a store, the barrier behind which its data was loaded
        self.faults: list[Fault] = []
        self.fresh: dict[int, Array] = {}
        writers, readers = np.zeros(capacity, np.int32), np.zeros(capacity, np.int32)
        for number, operation in enumerate(tape.operations):
            if operation.unit == "barrier":
                before, after = MemType(tape.sites[number].spec.variant), MemType(tape.amounts[number])
                for first in _COVERS.get(before, (before,)):
                    self._barriers.update(
                        {(first, second): number for second in _COVERS.get(after, (after,))}
                    )
            elif isinstance(operation, Access):
                places = function.places[number]
                places = places[(places >= 0) & (places < capacity)]
                earlier = writers[places]
                self._ended = max(self._ended, releases.get(number, 0))
                if operation.kind is MemType.VEC_LOAD and number in self._first_stores:
                    releases[self._first_stores[number]] = self._barriers[MemType.VEC_STORE, MemType.VEC_LOAD]
                self._check(number, operation, places, earlier)
                if operation.writes:
                    self._check(number, operation, places, readers[places])
                    writers[places], readers[places] = number, 0
                else:
                    self.fresh[number], readers[places] = places[earlier == 0], number

    def _check(self, number: int, access: Access, places: Array, earlier: Array) -> None:
        tape = self._tape
        for other in sorted(set(earlier.tolist()) - {0}) if earlier.any() else ():
            first, is_near = tape.operations[other], number - other < _NEAR
            assert isinstance(first, Access)
            key = tape.site_numbers[number], is_near
            if key in self._reported or self._barriers[first.kind, access.kind] > other:
                continue
            if not self._is_ordered(other, first, number, access):
                self._reported.add(key)
                site, related = tape.sites[number], tape.sites[other]
                doing = f"may still be {'writing' if first.writes else 'reading'}"
                if not is_near:
                    doing = (
                        f"{'wrote' if first.writes else 'read'} {number - other:,} instructions earlier with no "
                        "barrier since, so a shorter loop would race"
                    )
                message = (
                    f"{site.label} {'writes' if access.writes else 'reads'} bytes "
                    f"{Ranges.of(places[earlier == other])} of UB, which {related.label} ({name_line(related.where)}) "
                    f"{doing}; put LocalMemBar<MemType::{first.kind.name}, MemType::{access.kind.name}>() between them"
                )
                broken = MISSING_MEM_BAR if is_near else DISTANT_MEM_BAR
                self.faults.append(Fault(broken, site.where, message, related.where))

    def _is_ordered(self, earlier: int, first: Access, later: int, second: Access) -> bool:
        """Whether the two keep their order with no barrier."""
        tape, scalar = self._tape, _COVERS[MemType.SCALAR_ALL]
        if first.kind in scalar or second.kind in scalar:
            # What a scalar read gives cannot be followed, and a store has nearly always waited for it.
            return (first.kind in scalar and second.kind in scalar) or first.kind is MemType.SCALAR_LOAD
        if second.writes:
            has_ended = self._first_stores.get(earlier, len(tape)) <= later
            has_ended |= first.writes and earlier < self._ended
            return has_ended or bool(tape.variables[earlier] == tape.variables[later])
        # A load waits for a store only if it is the next access through the register that was stored.
        same = np.flatnonzero(tape.variables[earlier : later + 1] == tape.variables[later])
        return same.tolist() == [0, later - earlier]


def _first_stores(tape: Tape) -> dict[int, int]:
    """For each instruction, the first store that is made from its result."""
    found: dict[int, int] = {}
    for store, operation in enumerate(tape.operations):
        waiting = [store] if isinstance(operation, Access) and operation.writes else []
        while waiting:
            number = waiting.pop()
            fresh = [
                it
                for slot in tape.operations[number].inputs
                if (it := tape.inputs[number][slot]) not in found
            ]
            found.update(dict.fromkeys(fresh, store))
            waiting += fresh
    return found
