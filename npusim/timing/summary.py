"""The figures of a schedule."""

from collections.abc import Sequence

from msgspec import Struct

from npusim.chip import Chip, Pipe
from npusim.program.findings import FindingLog
from npusim.program.records import Program
from npusim.timing.confidence import confidence
from npusim.timing.engine import Engine
from npusim.timing.kinds import KINDS
from npusim.timing.l2_state import EMPTY_L2, L2Contents, L2Start
from npusim.timing.transfer import Limit

PIPE_KEYS = {
    Pipe.MTE1: "mte1",
    Pipe.MTE2: "mte2",
    Pipe.MTE3: "mte3",
    Pipe.V: "vec",
    Pipe.M: "mac",
    Pipe.FIX: "fixpipe",
    Pipe.S: "scalar",
}
PIPE_LIMITS = {
    Pipe.MTE1: "L1 to L0 loads",
    Pipe.MTE2: "loads from GM",
    Pipe.MTE3: "stores to GM",
    Pipe.V: "vector unit",
    Pipe.M: "cube unit",
    Pipe.FIX: "Fixpipe",
    Pipe.S: "scalar issue",
}
SHARED_LIMITS = {
    Limit.HBM: "HBM bandwidth",
    Limit.L2: "L2 bandwidth",
    Limit.SAME_ADDRESS: "cores reading one address",
}
LAUNCH, WAITING = "launch overhead", "waits between pipes"
_SATURATED = 0.6  # of the time after the launch


class CoreTiming(Struct, frozen=True):
    """One trace, in cycles from the start of the task. `busy` has the keys of `Timing.pipe_us`."""

    start: float
    end: float
    busy: dict[str, float]


class Timing(Struct, frozen=True):
    """How long a Program takes. Hits and misses divide the bytes that the cores read from GM."""

    cycles: float
    time_us: float
    launch_us: float  # until the last core of the first wave starts
    pipe_us: dict[str, float]  # mean busy time over the cores that have the pipe
    pipe_us_by_kind: dict[str, dict[str, float]]  # over the cube cores, and over the vector cores
    unit_wait_us: float  # the part of Fixpipe's busy time in which it waits for unit flags
    cores: list[CoreTiming]  # by trace
    l2_hit_bytes: int
    l2_miss_bytes: int
    hbm_read_bytes: int
    hbm_write_bytes: int
    bottleneck: str
    relative_error: float  # to be expected of `time_us`; closer times are a tie
    notes: list[str]
    l2_end: L2Contents | None = None  # only if the start gave the arguments' places


def schedule(
    program: Program, chip: Chip, *, l2: L2Start = EMPTY_L2, log: FindingLog | None = None
) -> Timing:
    """Time a Program that ran to its end. Faults that only a timed schedule shows go to `log`."""
    return summarise(Engine(program, chip, l2).run(log))


def summarise(engine: Engine) -> Timing:
    chip, memory = engine.chip, engine.memory
    profiled = [
        [cycles + wait * (pipe == Pipe.FIX) for pipe, cycles in enumerate(busy)]
        for busy, wait in zip(engine.busy, engine.unit_waits, strict=True)
    ]
    pipe_us = {
        key: sum(busy[pipe] for busy in profiled) / max(cores_with(engine, pipe), 1) / chip.clock_mhz
        for pipe, key in PIPE_KEYS.items()
    }
    cores = [
        CoreTiming(start, end, {key: busy[pipe] for pipe, key in PIPE_KEYS.items()})
        for start, end, busy in zip(engine.starts, engine.ends, profiled, strict=True)
    ]
    missed, bottleneck = round(memory.missed_bytes), _bottleneck(engine)
    relative_error, notes = confidence(engine)
    return Timing(
        engine.cycles,
        engine.cycles / chip.clock_mhz,
        (engine.launch + engine.rates.block_start) / chip.clock_mhz,
        pipe_us,
        {
            kind: {key: cycles[pipe] / chip.clock_mhz for pipe, key in PIPE_KEYS.items()}
            for kind, cycles in _busy_by_kind(engine, profiled).items()
        },
        sum(engine.unit_waits) / max(cores_with(engine, Pipe.FIX), 1) / chip.clock_mhz,
        cores,
        memory.read_bytes - missed,
        missed,
        round(memory.fetched_bytes),
        round(memory.written_bytes),
        bottleneck,
        relative_error,
        engine.notes + notes,
        None if engine.l2_start.places is None else memory.cache.contents(),
    )


def cores_with(engine: Engine, pipe: Pipe) -> int:
    """How many of the cores in use have this pipe."""
    return engine.resident * sum(pipe in engine.chip.pipes(kind) for kind in engine.block_kinds)


def _busy_by_kind(engine: Engine, by_trace: Sequence[Sequence[float]]) -> dict[str, list[float]]:
    """By pipe, the mean busy cycles of each kind of core; zeros for a kind that the launch lacks."""
    means = {}
    for name, kinds in KINDS.items():
        own = [by_trace[trace.index] for trace in engine.program.traces if trace.kind in kinds]
        cores = engine.resident * sum(kind in kinds for kind in engine.block_kinds)
        means[name] = [sum(busy[pipe] for busy in own) / max(cores, 1) for pipe in range(len(Pipe))]
    return means


def _bottleneck(engine: Engine) -> str:
    """The launch, a saturated memory, or the busiest pipe; failing those, that the pipes take turns."""
    memory, waves = engine.memory, engine.program.blocks / max(engine.resident, 1)
    rates = engine.rates
    overhead = max(engine.launch + rates.block_start * waves, rates.dispatched(engine.program.blocks))
    working = engine.cycles - overhead
    if overhead >= working:
        return LAUNCH
    # With one wave the busiest core counts; with more, blocks even out over the cores.
    loads = [*engine.busy, *_busy_by_kind(engine, engine.busy).values()]
    load, pipe = max((max(busy[pipe] for busy in loads), pipe) for pipe in Pipe)
    if pipe in (Pipe.MTE2, Pipe.MTE3, Pipe.FIX) or load < _SATURATED * working:
        limit = max(Limit, key=memory.limited.__getitem__)
        used = {Limit.HBM: memory.hbm.busy, Limit.L2: memory.l2.busy}.get(limit, load)
        if limit in SHARED_LIMITS and used >= _SATURATED * working:
            return SHARED_LIMITS[limit]
    return PIPE_LIMITS[pipe] if load >= _SATURATED * working else WAITING
