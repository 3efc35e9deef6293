"""Lower bounds on a kernel's time, and how well it uses each path."""

from collections import defaultdict

from npusim.chip import Chip
from npusim.program.records import Op, Program
from npusim.program.work import CubeWork, TransferWork, VectorWork
from npusim.timing.explanation import PathUse, Roofline
from npusim.timing.onchip import peak_rate, pipe_cost
from npusim.timing.profile import Profile
from npusim.timing.rates import rates_of
from npusim.timing.summary import Timing
from npusim.timing.transfer import GmTransfer

_REPEAT_BYTES = 256


def roofline_us(program: Program, chip: Chip, timing: Timing) -> float:
    """The time of the run's arithmetic or of its traffic with HBM, whichever is longer, at the chip's peaks."""
    return float(max(_least_cycles(program, chip, timing)[1].values())) / chip.clock_mhz


def _least_cycles(program: Program, chip: Chip, timing: Timing) -> tuple[dict[str, int], dict[str, float]]:
    rates = rates_of(chip)
    operations, cycles = {"cube": 0, "vector": 0}, {"cube": 0.0, "vector": 0.0}
    for op, count in zip(program.ops, program.counts().tolist(), strict=True):
        work = op.plan and op.plan.work
        if isinstance(work, CubeWork):
            operations["cube"] += count * 2 * work.m * work.n * work.k
            cycles["cube"] += count * pipe_cost(work, rates).ideal / chip.cube_cores
        elif isinstance(work, VectorWork):
            elements = sum(step.repeats * _REPEAT_BYTES // max(step.element_bytes, 1) for step in work.passes)
            operations["vector"] += count * elements
            cycles["vector"] += count * pipe_cost(work, rates).ideal / chip.vector_cores
    return operations, cycles | {"HBM": (timing.hbm_read_bytes + timing.hbm_write_bytes) / rates.hbm_rate}


def roofline(profile: Profile, timing: Timing) -> Roofline:
    chip, hbm_bytes = profile.engine.chip, timing.hbm_read_bytes + timing.hbm_write_bytes
    operations, cycles = _least_cycles(profile.engine.program, chip, timing)
    cycles["L2"] = profile.l2_bytes / profile.engine.rates.l2_rate
    bounds = {unit: spent / chip.clock_mhz for unit, spent in cycles.items()}
    peaks = {unit: done / bounds[unit] / 1000 if done else 0.0 for unit, done in operations.items()}
    peaks |= {"HBM": chip.timing["hbm_rate"].value, "L2": chip.timing["l2_rate"].value}
    limit = max(bounds, key=bounds.__getitem__)
    distance = timing.time_us / bounds[limit] if bounds[limit] else None
    return Roofline(
        operations["cube"],
        operations["vector"],
        hbm_bytes,
        profile.l2_bytes,
        peaks,
        bounds,
        limit,
        bounds[limit],
        distance,
    )


def path_uses(profile: Profile) -> list[PathUse]:
    nbytes: dict[str, int] = defaultdict(int)
    busy: dict[str, float] = defaultdict(float)
    least: dict[str, float] = defaultdict(float)
    for op in profile.engine.program.ops:
        work = op.plan and op.plan.work
        if isinstance(work, TransferWork) and work.nbytes and profile.counts[op.index]:
            nbytes[work.path] += work.nbytes * int(profile.counts[op.index])
            busy[work.path] += float(profile.busy[op.index])
            least[work.path] += least_cycles(profile, op, work)
    per_ns = profile.engine.chip.clock_mhz / 1000
    # Cores that take turns each get more than an equal share of a memory, so the peak is at least what they got.
    return [
        PathUse(
            path, nbytes[path], nbytes[path] / spent * per_ns, nbytes[path] / min(least[path], spent) * per_ns
        )
        for path, spent in sorted(busy.items(), key=lambda item: -item[1])
        if spent
    ]


def least_cycles(profile: Profile, op: Op, work: TransferWork) -> float:
    """The time of all the op's transfers at the path's peak, given their misses and the cores in use."""
    engine, count = profile.engine, int(profile.counts[op.index])
    transfer, rates = engine.issues[op.index].step.detail, engine.rates
    if not isinstance(transfer, GmTransfer):
        return count * work.nbytes / peak_rate(work.source, work.target, rates)
    cores = engine.resident * (max(len(engine.block_kinds) - 1, 1) if transfer.on_vector_side else 1)
    # Short rows that hit in a line which their neighbours fetched came from HBM all the same.
    fetched = min(profile.hbm_bytes[op.index] / max(work.nbytes, 1), count)
    missing = float(max(profile.missing[op.index], fetched))
    hit_rate, miss_rate = transfer.peak_rate(False, cores), transfer.peak_rate(True, cores)
    return work.nbytes * ((count - missing) / hit_rate[0] + missing / miss_rate[0])
