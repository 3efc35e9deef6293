"""A trial that stops as soon as a lower bound on its time says enough."""

from math import inf

from msgspec import Struct

from npusim.chip import Chip
from npusim.program.records import Program
from npusim.timing.bound import WorkBound

_GROWTH = 1.5  # of the wait between two looks at the bound


class Limit(Struct, frozen=True):
    """A trial stops once its bound passes `cutoff_us`. A probe also stops after one core, or `probe` records of it."""

    cutoff_us: float = inf
    probe: int | None = None


class Bound(Struct, frozen=True):
    """What is known of a tiling that was not timed."""

    time_us: float = 0.0
    is_whole: bool = False  # it counts all the work of a core


class Lookout:
    """For `launch`. `bound` is set if it stopped the run."""

    def __init__(self, limit: Limit, chip: Chip) -> None:
        self._limit, self._chip = limit, chip
        self._work: WorkBound | None = None
        self._calls, self._next_look, self._is_whole = 0, 1.0, False
        self.bound: Bound | None = None

    def __call__(self, program: Program, records: int, has_ended: bool) -> bool:
        probe, cutoff_us = self._limit.probe, self._limit.cutoff_us
        is_first_end = has_ended and not self._is_whole
        self._is_whole |= has_ended
        self._calls += 1
        has_probed = probe is not None and (has_ended or records >= probe)
        if has_probed or (cutoff_us < inf and (is_first_end or self._calls >= self._next_look)):
            self._next_look = self._calls * _GROWTH
            self._work = self._work or WorkBound(program, self._chip)
            time_us = self._work.time_us(with_waits=has_probed or is_first_end)
            if has_probed or time_us > cutoff_us:
                self.bound = Bound(time_us, self._is_whole)
        return self.bound is not None
