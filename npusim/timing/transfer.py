"""What a transfer to or from GM asks of its core, of L2 and of HBM."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer
from npusim.program.footprint import Footprint
from npusim.program.plan import Plan
from npusim.program.work import TransferWork
from npusim.timing.cache import SECTOR, Sectors, sectors_of
from npusim.timing.onchip import source_cycles
from npusim.timing.rates import Rates

_WINDOW = 512  # requests within one such range of GM are served one at a time
_BLOCK = 32


class Limit(IntEnum):
    """What set the pace of a transfer."""

    CORE = 0
    HBM = 1
    L2 = 2
    SAME_ADDRESS = 3


class Demand(NamedTuple):
    """Cycles that one transfer takes of each resource, with that resource to itself."""

    sectors: Sectors
    core_on_hit: float
    core_on_miss: float
    l2: float
    hbm_on_miss: float
    per_sharer: float  # when several cores read it at once
    misaligned: float  # bursts


class GmTransfer:
    """A plan's traffic with GM. All but the state of L2 depends only on the address's place in a sector."""

    def __init__(self, plan: Plan, work: TransferWork, rates: Rates) -> None:
        self.work, self._rates = work, rates
        self.writes = work.target is Buffer.GM
        self.footprint = _gm_side(plan, self.writes)
        self.operand, self.low = self.footprint.operand, self.footprint.low
        self.bypass = plan.ports[self.operand].bypasses_l2
        self.on_vector_side = Buffer.UB in (work.source, work.target)
        self.nbytes = work.nbytes
        self.hit_latency = rates.store_latency if self.writes else rates.hit_latency
        self.miss_latency = rates.store_latency if self.writes and not self.bypass else rates.miss_latency
        self.hit_rate, self.miss_rate = _core_rates(work, rates)
        self.l2_rate = rates.l2_rate / max(rates.l2_write_cost, 1) if self.writes else rates.l2_rate
        self.demands: dict[int, Demand] = {}

    def demand(self, phase: int) -> Demand:
        """`phase` is where in its sector the first byte lies."""
        if phase not in self.demands:
            self.demands[phase] = self._work_out(phase)
        return self.demands[phase]

    def peak_rate(self, misses: bool, cores: int) -> tuple[float, Limit]:
        """The most bytes per cycle for each of `cores` cores that all do this, and what sets that."""
        peaks = [
            (self.miss_rate if misses else self.hit_rate, Limit.CORE),
            (self.l2_rate / cores, Limit.L2),
        ]
        if self.bypass or (misses and not self.writes):
            peaks.append((self._rates.hbm_rate / cores, Limit.HBM))
        return min(peaks)

    def _work_out(self, phase: int) -> Demand:
        work, rates = self.work, self._rates
        sectors = sectors_of(self.footprint, phase)
        runs, length, misaligned = self._runs(phase)
        bursts, wasted = max(work.bursts, runs), misaligned * rates.misaligned_burst
        if self.writes:
            hit_burst = miss_burst = rates.store_burst
        else:
            hit_burst, miss_burst = rates.hit_burst, rates.bypass_burst if self.bypass else rates.miss_burst
        floor = max(work.commands * rates.copy_interval, source_cycles(work, rates))
        moved = work.nbytes + work.padding + misaligned * SECTOR
        fetched = sectors.total * SECTOR + runs * (rates.hbm_bypass_burst if self.bypass else rates.hbm_burst)
        if self.writes:
            # A store that misses only claims a sector, unless it goes straight to HBM.
            fetched *= rates.hbm_write_cost * self.bypass
        same_address = rates.vector_same_address if self.on_vector_side else rates.cube_same_address
        on_hit = max(floor, bursts * hit_burst + moved / self.hit_rate)
        return Demand(
            sectors,
            on_hit,
            max(on_hit, bursts * miss_burst + moved / self.miss_rate),
            sectors.total * SECTOR / self.l2_rate + wasted / rates.l2_rate,
            (fetched + wasted) / rates.hbm_rate,
            runs * -(-length // _WINDOW) * same_address,
            misaligned,
        )

    def _runs(self, phase: int) -> tuple[int, int, float]:
        """The contiguous runs, their mean length, and how many start inside a sector and leave it.

        Such a run counts half if it starts on a 32 B block.
        """
        length, dims = self.footprint.pattern or (0, ())
        if length and all(stride % SECTOR == 0 for _, stride in dims):
            runs = 1
            for count, _ in dims:
                runs *= count
            straddles = phase > 0 and phase + length > SECTOR
            return runs, length, runs * straddles * (1 if phase % _BLOCK else 0.5)
        starts, ends = self.footprint.runs
        phases, lengths = (starts - self.low + phase) % SECTOR, ends - starts
        weights = np.where(phases % _BLOCK, 1, 0.5)[(phases > 0) & (phases + lengths > SECTOR)]
        return len(starts), int(lengths.mean()), float(weights.sum())


def _core_rates(work: TransferWork, rates: Rates) -> tuple[float, float]:
    """The most bytes per cycle that one core moves, when they hit in L2 and when they miss."""
    if work.target is Buffer.GM:
        rate = rates.vector_store_rate if work.source is Buffer.UB else rates.cube_store_rate
        return rate, rate
    if work.target is Buffer.UB:
        on_hit, on_miss = rates.vector_hit_rate, rates.vector_miss_rate
    else:
        on_hit, on_miss = rates.cube_hit_rate, rates.cube_miss_rate
    if work.style == "nd2nz":
        on_hit = min(on_hit, rates.nd2nz_rate)
    return on_hit, min(on_hit, on_miss)


def gm_transfer(plan: Plan, rates: Rates) -> GmTransfer | None:
    """None unless the plan moves bytes to or from GM."""
    work = plan.work
    if not isinstance(work, TransferWork) or Buffer.GM not in (work.source, work.target) or plan.is_absurd:
        return None
    return GmTransfer(plan, work, rates) if _in_gm(plan, work.target is Buffer.GM) else None


def _in_gm(plan: Plan, writes: bool) -> list[Footprint]:
    touched = plan.writes if writes else plan.reads
    return [footprint for footprint in touched if plan.ports[footprint.operand].buffer is Buffer.GM]


def _gm_side(plan: Plan, writes: bool) -> Footprint:
    """One footprint for all that the plan reads or writes of its GM operand."""
    first, *others = _in_gm(plan, writes)
    parts = [first, *(footprint for footprint in others if footprint.operand == first.operand)]
    return first if len(parts) == 1 else _Union(parts)


class _Union(Footprint):
    """Several footprints of one operand, such as whole blocks and a ragged edge. It has only their runs."""

    def __init__(self, parts: list[Footprint]) -> None:
        starts, ends = (np.sort(np.concatenate([part.runs[side] for part in parts])) for side in (0, 1))
        breaks = np.flatnonzero(starts[1:] > ends[:-1])
        starts, ends = starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]
        super().__init__(parts[0].operand, int(starts[0]), (int(ends[-1] - starts[0]),), (1,))
        self.runs = starts, ends
        lengths, pitches = set((ends - starts).tolist()), set(np.diff(starts).tolist())
        if len(lengths) == 1 and len(pitches) <= 1:
            self.pattern = lengths.pop(), tuple((len(starts), pitch) for pitch in pitches)
        else:
            self.pattern = None
