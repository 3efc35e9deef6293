"""The plan of a vector function: one step for its effect, a part for each line that touches UB, and its work."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.isa.regbase import checks
from npusim.isa.regbase.accesses import BLOCK, Access
from npusim.isa.regbase.enums import MemType
from npusim.isa.regbase.function import Function
from npusim.isa.regbase.operations import Site
from npusim.isa.regbase.steering import Steering
from npusim.isa.regbase.tape import Tape
from npusim.program.footprint import Array, Footprint
from npusim.program.plan import Part, Plan, Port, Target
from npusim.program.ranges import Ranges
from npusim.program.steps import Compute, Read, Step
from npusim.program.work import FunctionWork, RegisterCode, RegisterStep, VectorPass

_BANK_GROUPS = 8


class Reach(NamedTuple):
    """The bytes that one line uses, inside UB or not, and an address of it that breaks its alignment."""

    site: Site
    access: Access
    ranges: Ranges
    first: int
    misaligned: int | None


class Analysis:
    """All that is known of a tape with these masks and indices, whatever its other scalars."""

    def __init__(self, tape: Tape, steering: Steering, values: Array, capacity: int) -> None:
        function = self._function = Function(tape, steering, values, capacity)
        self._capacity = capacity
        ordering = checks.Ordering(tape, function, capacity)
        faults = [
            *ordering.faults,
            *checks.unalign_registers(tape, function),
            *checks.repeated_indices(tape, function),
            *checks.unwritten_registers(tape, function),
        ]
        self.faults = list({(fault.rule, fault.where): fault for fault in reversed(faults)}.values())[::-1]
        by_site: dict[int, list[int]] = defaultdict(list)
        for number in steering.accesses:
            by_site[tape.site_numbers[number]].append(number)
        self.reaches: list[Reach] = []
        self._parts: list[Part] = []
        self._scalar_reads: list[Step] = []
        written = np.zeros(capacity, np.bool_)
        for numbers in by_site.values():
            site, access = tape.sites[numbers[0]], steering.accesses[numbers[0]]
            places = np.concatenate([checks.touched(function, number) for number in numbers])
            if len(places):
                misaligned = _misaligned(tape, function, access, numbers)
                self.reaches.append(Reach(site, access, Ranges.of(places), int(places[0]), misaligned))
            if access.writes:
                places = places[(places >= 0) & (places < capacity)]
                written[places] = True
            else:
                places = np.concatenate([ordering.fresh[number] for number in numbers])
            if len(places):
                self._parts.append(Part(_footprint(places), access.writes, site.label or "", site.where))
                if access.kind is MemType.SCALAR_LOAD:
                    self._scalar_reads.append(Read(self._parts[-1].footprint))
        self._dst = _footprint(np.flatnonzero(written)) if written.any() else None
        self._sources = tuple(part.footprint for part in self._parts if not part.writes)
        self._work = _work(tape, _crowding(tape, function))
        function.places.clear()  # they are large, and a plan lasts as long as its run

    def plan(self, target: Target, ports: tuple[Port, ...], scalars: bytes) -> Plan:
        """Its one operand is all of UB."""
        steps = list(self._scalar_reads)
        if self._dst is not None:
            effect = partial(self._effect, self._dst, np.frombuffer(scalars, np.uint64))
            steps.append(Compute(self._dst, self._sources, effect, partial(self._flow, self._dst)))
        return Plan(
            "vector function",
            Pipe.V,
            ports,
            (Buffer.UB.name,),
            (1,),
            tuple(steps),
            self._work,
            runs_on=CoreKind.VECTOR,
            self_ordered=True,
            waits_for_pipe=True,
            parts=tuple(sorted(self._parts, key=lambda part: part.writes)),
        )

    def _effect(self, dst: Footprint, scalars: Array, *cells: Array) -> Array:
        memory = np.empty(self._capacity, np.uint8)
        for source, values in zip(self._sources, cells, strict=True):
            source.store(memory, 0, values)
        self._function.run(memory, scalars)
        return dst.load(memory, 0)

    def _flow(self, dst: Footprint, *cells: Array) -> Array:
        memory = np.zeros(self._capacity, np.uint16)
        for source, tags in zip(self._sources, cells, strict=True):
            source.store_bytes(memory, 0, tags[..., None])
        self._function.flow(memory)
        return dst.load_bytes(memory, 0, 0)[..., 0]


def _misaligned(tape: Tape, function: Function, access: Access, numbers: list[int]) -> int | None:
    starts = tape.addresses[numbers]
    if access.lane == BLOCK:
        starts = np.concatenate([starts, *(checks.touched(function, it)[::BLOCK] for it in numbers)])
    return next(iter(starts[starts % access.alignment != 0].tolist()), None)


def _footprint(places: Array) -> Footprint:
    starts, ends = Ranges.of(places)
    low, lengths, gaps = int(starts[0]), ends - starts, np.diff(starts)
    if (lengths == lengths[0]).all() and (gaps == gaps[:1]).all():
        return Footprint.bursts(0, low, int(lengths[0]), *((len(starts), int(gap)) for gap in gaps[:1]))
    mask = np.zeros(int(ends[-1]) - low, np.bool_)
    mask[places - low] = True
    return Footprint(0, low, mask.shape, (1,), np.uint8, mask)


def _crowding(tape: Tape, function: Function) -> tuple[tuple[int, int], ...]:
    """For each access by blocks, the most of them that lie in one group of banks."""
    found = []
    for number in function.places:
        if isinstance(access := tape.operations[number], Access) and access.in_blocks:
            blocks = np.unique(checks.touched(function, number) // BLOCK)
            found.append((number, int(np.bincount(blocks % _BANK_GROUPS, minlength=1).max())))
    return tuple(found)


@lru_cache(maxsize=16)
def _work(tape: Tape, crowding: tuple[tuple[int, int], ...]) -> FunctionWork:
    crowds = dict(crowding)
    steps: list[RegisterStep] = []
    makers: list[tuple[int, ...]] = []  # for each register, the steps that it waits for
    first_seen: dict[int, int] = {}
    heads, previous = set(), 0
    order: list[int] = []
    for number, (site, operation, inputs) in enumerate(
        zip(tape.sites, tape.operations, tape.inputs, strict=True)
    ):
        after = _joined(makers[inputs[slot]] for slot in operation.inputs)
        if site.label is None or operation.unit is None:
            makers.append(after)
            continue
        beats = max(operation.beats, crowds.get(number, 0))
        place = first_seen.setdefault(tape.site_numbers[number], len(steps))
        if steps and place <= previous:
            heads.add(place)
        order.append(previous := place)
        makers.append((len(steps),))
        steps.append(RegisterStep(operation.unit, beats, after, False))
    for at, place in enumerate(order):
        if place in heads and (at == 0 or order[at - 1] < place):
            steps[at] = steps[at]._replace(enters_loop=True)
    computing = sum(step.unit in ("simple", "slow", "shuffle", "reduce") for step in steps)
    return FunctionWork((VectorPass("simple", computing, 4),), code=RegisterCode(tuple(steps)))


def _joined(groups: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple({step for group in groups for step in group})
