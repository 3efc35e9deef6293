"""What a transfer to or from GM asks of its core, of L2 and of HBM."""

from enum import IntEnum
from math import prod
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from npusim.chip import Buffer
from npusim.chip.hardware import BLOCK_BYTES
from npusim.program.footprint import Footprint
from npusim.program.plan import Plan
from npusim.program.work import TransferWork
from npusim.timing.cache import LINE, SECTOR, Lines, lines_of
from npusim.timing.onchip import source_cycles
from npusim.timing.rates import Rates

_MOST_LOAD = 0.9  # of HBM; beyond it the cores run out of requests, and queues grow no longer
_LEAST = 1e-9  # stands for a cost of 0 in a divisor


class Limit(IntEnum):
    """What set the pace of a transfer."""

    CORE = 0
    HBM = 1
    L2 = 2
    SAME_ADDRESS = 3


class Demand(Struct):
    """Cycles that one transfer takes of each resource, with that resource to itself."""

    lines: Lines
    needed: int  # lines, less those that misaligned runs share with their neighbours
    core_on_hit: float
    core_on_miss: float
    filling: (
        float  # the part of that for its lines' unasked bytes, which only the core that fetches them pays
    )
    l2: float  # if all hit
    l2_per_miss: float  # what a line adds to that while L2 waits for HBM
    hbm_per_miss: float
    per_sharer: float  # when several cores read it at once
    misaligned: float  # lines that its runs touch and do not use
    sector_bytes: int  # its bytes, in whole sectors


class GmTransfer:
    """A plan's traffic with GM. All but the state of L2 depends only on the address's place in a line."""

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
        self.hit_rate, self.miss_rate = _core_rates(work, self.bypass, rates)
        self.l2_rate = rates.l2_rate / max(rates.l2_write_cost, _LEAST) if self.writes else rates.l2_rate
        self.demands: dict[int, Demand] = {}

    def demand(self, phase: int) -> Demand:
        """`phase` is where in its line the first byte lies."""
        if phase not in self.demands:
            self.demands[phase] = self._work_out(phase)
        return self.demands[phase]

    def latency_under(self, load: float) -> float:
        """Of a request to HBM, which is busy for that share of the time."""
        load = load if load < _MOST_LOAD else _MOST_LOAD
        return self.miss_latency + self._rates.queue_latency * load / (1.0 - load)

    def peak_rate(self, misses: bool, cores: int) -> tuple[float, Limit]:
        """The most bytes per cycle for each of `cores` cores that all do this, and what sets that."""
        peaks = [(self.miss_rate if misses else self.hit_rate, Limit.CORE)]
        if self.bypass or (misses and not self.writes):
            peaks.append((self._rates.hbm_rate / cores, Limit.HBM))
        else:
            peaks.append((self.l2_rate / cores, Limit.L2))
        return min(peaks)

    def _work_out(self, phase: int) -> Demand:
        work, rates = self.work, self._rates
        lines, runs = lines_of(self.footprint, phase), _runs_of(self.footprint, phase)
        wasted = runs.misaligned * rates.misaligned_burst
        stepping = max(work.bursts, runs.number) * (rates.store_burst if self.writes else rates.hit_burst)
        if self.writes and not self.on_vector_side:
            stepping += runs.ragged_ends * rates.ragged_store
        on_hit = max(
            stepping + (work.nbytes + work.padding + wasted) / self.hit_rate,
            work.commands * rates.copy_interval,
            source_cycles(work, rates),
        )
        # A core has only so many requests out at once, so each that goes on to HBM holds up the next.
        unasked = 0 if self.writes or self.bypass else max(lines.total * LINE - runs.sector_bytes, 0)
        filling = unasked / self.hit_rate
        on_miss = on_hit + lines.total * LINE * (1 / self.miss_rate - 1 / self.hit_rate) + filling
        l2 = runs.sector_bytes / self.l2_rate + wasted / rates.l2_rate
        # Converting ND to NZ gains nothing from long rows: each line costs HBM as much as a run of its own.
        opening = rates.hbm_run * (1 if work.style == "nd2nz" else min(runs.number / lines.total, 1))
        if self.bypass:
            asked = (runs.sector_bytes + wasted) / lines.total + opening
            hbm = asked * (rates.hbm_write_cost if self.writes else 1) / rates.hbm_rate
            l2 = l2_per_miss = 0.0
        elif self.writes:
            hbm = l2_per_miss = 0.0  # a store claims a line without fetching it
        else:
            # Neighbouring tiles share the straddled lines, so the waste is spread over those that each must fetch.
            hbm = (LINE + wasted / max(work.nbytes / LINE, runs.number) + opening) / rates.hbm_rate
            l2_per_miss = max(hbm - (l2 + min(unasked, rates.fill_overlap) / rates.l2_rate) / lines.total, 0)
        same_address = rates.vector_same_address if self.on_vector_side else rates.cube_same_address
        return Demand(
            lines,
            min(runs.requests, lines.total),
            on_hit,
            on_miss,
            filling,
            l2,
            l2_per_miss,
            hbm,
            lines.total * same_address * (1 if self.bypass else rates.same_address_in_l2),
            runs.misaligned,
            runs.sector_bytes,
        )


class _Runs(NamedTuple):
    """The contiguous runs of a footprint."""

    number: int
    requests: int  # if each run began a line
    sector_bytes: int
    misaligned: float  # in lines: what runs that cross from one line to another leave of their first and last
    ragged_ends: int  # that lie inside a 32 B block


def _runs_of(footprint: Footprint, phase: int) -> _Runs:
    length, dims = footprint.pattern or (0, ())
    if length and all(stride % LINE == 0 for _, stride in dims):
        alike, phases, lengths = prod(count for count, _ in dims), np.array([phase]), np.array([length])
    else:
        starts, ends = footprint.runs
        alike, phases, lengths = 1, (starts - footprint.low + phase) % LINE, ends - starts
    sectors, lines = -(-(phases % SECTOR + lengths) // SECTOR), -(-(phases + lengths) // LINE)
    return _Runs(
        alike * len(lengths),
        alike * int((-(-lengths // LINE)).sum()),
        min(alike * int(sectors.sum()), (footprint.high - footprint.low) // SECTOR + 2) * SECTOR,
        alike * float((lines - lengths / LINE)[lines > 1].sum()),
        alike * int(np.count_nonzero(np.append(phases, phases + lengths) % BLOCK_BYTES)),
    )


def _core_rates(work: TransferWork, bypass: bool, rates: Rates) -> tuple[float, float]:
    """The most bytes per cycle that one core moves, when they hit in L2 and when they miss."""
    if work.target is Buffer.GM:
        rate = rates.vector_store_rate if work.source is Buffer.UB else rates.cube_store_rate
        return rate, rate
    if work.target is Buffer.UB:
        on_hit, on_miss = rates.vector_hit_rate, rates.vector_miss_rate
    else:
        on_hit, on_miss = rates.cube_hit_rate, rates.cube_miss_rate
    on_miss = min(on_hit, on_miss / max(rates.bypass_cost, 1) if bypass else on_miss)
    # Converting on the way slows hits and misses alike.
    share = min(rates.nd2nz_rate / on_hit, 1) if work.style == "nd2nz" else 1
    return on_hit * share, on_miss * share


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
