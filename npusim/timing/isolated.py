"""The cost of one instruction on an otherwise idle core."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from npusim.chip import Chip
from npusim.program.plan import Plan
from npusim.program.work import CubeWork, TransferWork, VectorWork
from npusim.timing.banks import conflict_cycles
from npusim.timing.cache import LINE
from npusim.timing.memory import RECENT
from npusim.timing.onchip import peak_rate, pipe_cost
from npusim.timing.rates import rates_of
from npusim.timing.summary import SHARED_LIMITS
from npusim.timing.transfer import GmTransfer, gm_transfer


class InstructionCost(Struct, frozen=True):
    """`cycles` runs from the instruction's start to its result; `parts` divides it by cause.

    Queued back to back, such instructions follow one another every `interval` cycles.
    """

    cycles: float
    time_us: float
    interval: float
    limit: str  # the largest part
    parts: dict[str, float]
    peak_rate: float | None  # bytes per cycle that a transfer's path gives each core at best


def instruction_cost(
    plan: Plan, addresses: Sequence[int], chip: Chip, *, cores: int = 1, warm_l2: bool = False
) -> InstructionCost:
    """The cost when `cores` cores do the same at once, each on data of its own. `warm_l2` makes reads hit."""
    rates, work, peak = rates_of(chip), plan.work, None
    transfer = gm_transfer(plan, rates)
    if transfer is not None:
        misses = transfer.bypass or not warm_l2
        parts, peak = _gm_parts(transfer, addresses[transfer.operand], misses, cores)
    else:
        occupancy, latency, ideal = pipe_cost(work, rates)
        if isinstance(work, TransferWork):
            peak = peak_rate(work.source, work.target, rates)
            parts = {"path bandwidth": ideal, "padding, strides and start-up": occupancy - ideal}
        elif isinstance(work, CubeWork):
            parts = {"cube throughput": ideal, "padding and start-up": occupancy - ideal}
        elif isinstance(work, VectorWork):
            conflicts = conflict_cycles(work, addresses, rates)
            parts = {"vector throughput": ideal, "start-up": occupancy - ideal, "bank conflicts": conflicts}
        else:
            parts = {"scalar access": occupancy}
        parts["latency"] = latency
    cycles, limit = sum(parts.values()), max(parts, key=parts.__getitem__)
    return InstructionCost(
        cycles,
        cycles / chip.clock_mhz,
        cycles - parts["latency"],
        limit if cycles else "nothing",
        {cause: part for cause, part in parts.items() if part > 1e-9},
        peak,
    )


def _gm_parts(transfer: GmTransfer, address: int, misses: bool, cores: int) -> tuple[dict[str, float], float]:
    demand = transfer.demand((address + transfer.low) % LINE)
    peak, limit = transfer.peak_rate(misses, cores)
    own = demand.core_on_miss if misses else demand.core_on_hit
    missed = demand.lines.total * misses
    interval = max(
        own, (demand.l2 + missed * demand.l2_per_miss) * cores, missed * demand.hbm_per_miss * cores
    )
    # Each core meets the load of those that asked before it.
    load = missed * demand.hbm_per_miss / RECENT
    arrivals = [demand.core_on_hit + transfer.latency_under(core * load) for core in range(cores)]
    fetches = misses and (transfer.bypass or not transfer.writes)
    ideal = min(transfer.nbytes / peak, interval)
    parts = {
        SHARED_LIMITS.get(limit, "the core's bandwidth"): ideal,
        "misaligned bursts" if demand.misaligned else "cost per burst": interval - ideal,
        "latency": fmean(max(transfer.hit_latency, fetches * (time - interval)) for time in arrivals),
    }
    return parts, peak
