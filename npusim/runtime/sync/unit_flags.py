"""L0C's unit flags: Mmad and Fixpipe hand each unit to and fro. A set of units is a bit mask."""

from dataclasses import dataclass, field

from npusim.chip import Buffer, Pipe
from npusim.isa.registers import NOT_RESET
from npusim.program.findings import Location
from npusim.program.plan import Plan
from npusim.program.records import Link, Op
from npusim.runtime.recorder import Recorder

# The manual has a flag for each 512 B, but real kernels store part of a fractal and then reuse all of it.
_UNIT = 1024
_FLIP = 3


@dataclass
class _Side:
    """What one of the two pipes holds, has been offered by the other, and already waits for."""

    pipe: Pipe
    held: int
    offers: list[list[int]] = field(default_factory=list)  # [units, event], oldest first
    wants: list[list[int]] = field(default_factory=list)


class UnitFlags:
    def __init__(self, core: Recorder) -> None:
        self._core = core
        self._cube, self._fixpipe = _Side(Pipe.M, held=-1), _Side(Pipe.FIX, held=0)
        self._hand_overs: dict[
            Location, int
        ] = {}  # the units that each Mmad has handed over, the latest last
        self._units: dict[tuple[Plan, int], int] = {}

    def record_between_flags(self, op: Op, plan: Plan, addresses: list[int]) -> None:
        """Record the instruction after the awaits for its units and, if it flips them, before the signals."""
        writes = plan.pipe is self._cube.pipe
        mine, other = (self._cube, self._fixpipe) if writes else (self._fixpipe, self._cube)
        operand = 0 if writes else 1
        units = self._units.get((plan, addresses[operand]))
        if units is None:
            units = self._units[plan, addresses[operand]] = self._touched(plan, operand, addresses[operand])
        if units & mine.held != units:
            self._take(op, mine, other, units & ~mine.held)
        self._core.record_work(op, addresses)
        if plan.unit_flag == _FLIP:
            mine.held &= ~units
            self._give(op.location, mine, other, units)
            if writes:
                self._hand_overs[op.location] = self._hand_overs.pop(op.location, 0) | units

    def clear(self, where: Location) -> None:
        """Hand the units that Fixpipe has not drained back to Mmad."""
        units = self._undrained()
        self._fixpipe.held, self._fixpipe.offers = 0, []
        self._give(where, self._fixpipe, self._cube, units)

    def report_left_set(self) -> None:
        left = self._undrained()
        where = next((where for where, units in reversed(self._hand_overs.items()) if units & left), None)
        if where is not None:
            message = (
                f"{left.bit_count():,} fractal(s) of L0C keep this mmad's unit flag when the kernel ends, so an "
                "mmad of the core's next kernel may wait there for ever; drain all of them with unit_flag 3, or "
                "call set_fix_pipe_config with is_unit_flag"
            )
            self._core.report(NOT_RESET, where, message)

    def _undrained(self) -> int:
        units = self._fixpipe.held
        for offered, _ in self._fixpipe.offers:
            units |= offered
        return units

    def _take(self, op: Op, mine: _Side, other: _Side, units: int) -> None:
        mine.held |= units
        events = []
        for offer in mine.offers:
            common = offer[0] & units
            if common:
                offer[0], units = offer[0] ^ common, units ^ common
                events.append(offer[1])
        mine.offers = [offer for offer in mine.offers if offer[0]]
        if units:
            events.append(self._core.machine.promise(self._core, other.pipe))
            mine.wants.append([units, events[-1]])
        giver = "mmad" if other.pipe is Pipe.M else "fixpipe"
        for event in events:
            self._core.wait(op.location, mine.pipe, event, f"unit flag from {giver}", Link.UNIT, implied=True)

    def _give(self, where: Location, mine: _Side, other: _Side, units: int) -> None:
        events = []
        for want in other.wants:
            common = want[0] & units
            want[0], units = want[0] ^ common, units ^ common
            if not want[0]:
                events.append(want[1])
        other.wants = [want for want in other.wants if want[0]]
        if units:
            events.append(self._core.machine.new_event(self._core, mine.pipe))
            other.offers.append([units, events[-1]])
        for event in events:
            self._core.signal(where, mine.pipe, event, "unit flag", Link.UNIT, implied=True)

    def _touched(self, plan: Plan, operand: int, address: int) -> int:
        capacity = self._core.machine.program.capacities[Buffer.L0C]
        units = 0
        for footprint in () if plan.is_absurd else plan.reads + plan.writes:
            if footprint.operand == operand:
                starts, ends = footprint.runs
                firsts = (starts + address).clip(0, capacity) // _UNIT
                lasts = -(-(ends + address).clip(0, capacity) // _UNIT)
                for first, last in set(zip(firsts.tolist(), lasts.tolist(), strict=True)):
                    units |= (1 << last) - (1 << first)
        return units
