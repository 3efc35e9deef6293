"""Why a Program takes as long as it does."""

from collections import defaultdict

from npusim.chip import Chip, Pipe
from npusim.program.findings import Location, name_line
from npusim.program.records import OpKind, Program
from npusim.timing.advice import advise
from npusim.timing.engine import Engine
from npusim.timing.explanation import Explanation, LineTime, PathShare, PipeUse, Wait
from npusim.timing.l2_state import EMPTY_L2, L2Start
from npusim.timing.profile import Profile
from npusim.timing.roofline import path_uses, roofline
from npusim.timing.summary import LAUNCH, PIPE_KEYS, SHARED_LIMITS, cores_with, summarise

_NEGLIGIBLE = 0.01  # cycles


def explain(program: Program, chip: Chip, *, l2: L2Start = EMPTY_L2) -> Explanation:
    """Time a Program as `schedule` does, and account for that time."""
    engine = Engine(program, chip, l2, logs=True).run()
    timing, profile = summarise(engine), Profile(engine)
    path, bounds = _critical_path(profile), roofline(profile, timing)
    top = path[0]
    culprit = top.label
    if top.location is not None:
        chain = top.location.chain
        culprit += f" at {name_line(chain[0], chain[-1])}"
    summary = f"Limited by {timing.bottleneck}: {top.share:.0%} of the critical path is {culprit}"
    if bounds.distance is not None:
        summary += f", and the task takes {bounds.distance:,.2f} times its {bounds.limit} roofline"
    read = timing.l2_hit_bytes + timing.l2_miss_bytes
    return Explanation(
        timing.time_us,
        timing.bottleneck,
        f"{summary}.",
        path,
        [
            _pipe_use(profile, pipe, timing.pipe_us[key])
            for pipe, key in PIPE_KEYS.items()
            if cores_with(engine, pipe)
        ],
        _lines(profile),
        timing.l2_hit_bytes / read if read else None,
        path_uses(profile),
        bounds,
        advise(profile, timing),
    )


def _mean_us(profile: Profile, pipe: Pipe, cycles: float) -> float:
    return float(cycles) / max(cores_with(profile.engine, pipe), 1) / profile.engine.chip.clock_mhz


def _critical_path(profile: Profile) -> list[PathShare]:
    engine = profile.engine
    spent: dict[tuple[Location | None, str, str], float] = defaultdict(float)
    for (index, pipe), cycles in profile.critical.items():
        op = engine.program.ops[index]
        spent[op.location, op.label, PIPE_KEYS[pipe]] += cycles
    spent[None, LAUNCH, "launch"] = max(engine.cycles - sum(spent.values()), 0)
    return [
        PathShare(*key, cycles / engine.chip.clock_mhz, cycles / (engine.cycles or 1))
        for key, cycles in sorted(spent.items(), key=lambda item: -item[1])
    ]


def _pipe_use(profile: Profile, pipe: Pipe, busy_us: float) -> PipeUse:
    lost: dict[tuple[str, Location], float] = defaultdict(float)
    waiting = 0.0
    for op in profile.engine.program.ops:
        if op.pipe is pipe:
            waiting += profile.blocked[op.index]
            lost[op.label, op.location] += profile.blocked[op.index]
            for limit, delays in profile.delayed.items():
                lost[SHARED_LIMITS[limit], op.location] += delays[op.index]
        elif pipe is Pipe.S:
            waiting += profile.queue_full[op.index]
            lost[f"room in the {op.pipe.name} queue", op.location] += profile.queue_full[op.index]
    waits = [
        Wait(*key, _mean_us(profile, pipe, cycles))
        for key, cycles in sorted(lost.items(), key=lambda item: -item[1])
        if cycles > _NEGLIGIBLE
    ]
    return PipeUse(PIPE_KEYS[pipe], busy_us, _mean_us(profile, pipe, max(waiting, 0)), waits)


def _lines(profile: Profile) -> list[LineTime]:
    grouped = defaultdict(list)
    for op in profile.engine.program.ops:
        if profile.counts[op.index] and op.kind is not OpKind.POKE:
            # Flags of one line differ by id, and belong together.
            grouped[op.location, op.label.partition(" id ")[0], op.pipe].append(op.index)
    lines = [
        LineTime(
            location,
            label,
            PIPE_KEYS[pipe],
            int(profile.counts[ops].sum()),
            _mean_us(profile, pipe, profile.busy[ops].sum()),
            _mean_us(profile, pipe, profile.blocked[ops].sum()),
        )
        for (location, label, pipe), ops in grouped.items()
    ]
    return sorted(lines, key=lambda line: (-line.busy_us, -line.waiting_us))
