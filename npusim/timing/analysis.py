"""Why a Program takes as long as it does."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest

from npusim.chip import Chip, CoreKind, Pipe
from npusim.program.findings import Location
from npusim.program.records import OpKind, Program
from npusim.timing.advice import advise
from npusim.timing.advice.case import line_of
from npusim.timing.engine import Engine
from npusim.timing.explanation import Explanation, LineTime, PathShare, PipeUse, Roofline, Wait
from npusim.timing.kinds import is_mixed, pipe_name
from npusim.timing.l2_state import EMPTY_L2, L2Start
from npusim.timing.profile import Profile
from npusim.timing.roofline import path_uses, roofline
from npusim.timing.summary import LAUNCH, PIPE_KEYS, PIPE_LIMITS, SHARED_LIMITS, WAITING, Timing, summarise

_NEGLIGIBLE = 0.01  # cycles
_NOTABLE_LAUNCH = 0.2  # of the task
_ROOFS = {"cube": "the cube units", "vector": "the vector units", "HBM": "HBM", "L2": "L2"}
_PIPES_OF = {limit: (PIPE_KEYS[pipe],) for pipe, limit in PIPE_LIMITS.items()} | dict.fromkeys(
    SHARED_LIMITS.values(), ("mte2", "mte3", "fixpipe")
)

_Names = dict[CoreKind, str]  # what the explanation calls each kind of core


def explain(program: Program, chip: Chip, *, l2: L2Start = EMPTY_L2) -> Explanation:
    """Time a Program as `schedule` does, and account for that time."""
    engine = Engine(program, chip, l2, logs=True).run()
    timing, profile = summarise(engine), Profile(engine)
    names = {kind: kind.name.lower() * is_mixed(timing.pipe_us_by_kind) for kind in profile.by_kind}
    working = [kind for kind, totals in profile.by_kind.items() if totals.counts.any()] or [*names][:1]
    path, bounds = _critical_path(profile, names), roofline(profile, timing)
    read = timing.l2_hit_bytes + timing.l2_miss_bytes
    return Explanation(
        timing.time_us,
        timing.bottleneck,
        _summary(timing, path, bounds),
        path,
        [use for kind in working for use in _pipe_uses(profile, timing, kind, names[kind])],
        sorted(
            (line for kind in working for line in _lines(profile, kind, names[kind])),
            key=lambda line: (-line.busy_us, -line.waiting_us),
        ),
        timing.l2_hit_bytes / read if read else None,
        path_uses(profile),
        bounds,
        advise(profile, timing, bounds),
    )


def _summary(timing: Timing, path: list[PathShare], bounds: Roofline) -> str:
    """The bottleneck, with evidence that is about the bottleneck."""
    on_path, until_all = (
        next(it.share for it in path if it.location is None),
        timing.launch_us / (timing.time_us or 1),
    )
    launch = f"{on_path:.0%} of the time"
    if round(100 * until_all) > round(100 * on_path):  # the core that ends last was not the last to start
        launch = f"{until_all:.0%} of the time and {on_path:.0%} of the critical path"
    work = [part for part in path if part.location is not None]
    if timing.bottleneck == LAUNCH or not work:
        text = f"Limited by {LAUNCH}, which takes {launch}."
    elif on_path >= _NOTABLE_LAUNCH:
        text = f"The launch takes {launch}. The rest is limited by {_evidence(timing, work)}."
    else:
        text = f"Limited by {_evidence(timing, work)}."
    if bounds.distance is not None:
        text += f" The task takes {bounds.distance:,.2f} times its highest roofline, that of {_ROOFS[bounds.limit]}."
    return text


def _evidence(timing: Timing, work: list[PathShare]) -> str:
    shares: dict[str, float] = defaultdict(float)
    for part in work:
        shares[pipe_name(part.kind, part.pipe)] += part.share
    if timing.bottleneck == WAITING and len(shares) > 1:
        first, second = nlargest(2, shares, key=shares.__getitem__)
        return f"{WAITING}: {first} has {shares[first]:.0%} of the critical path and {second} has {shares[second]:.0%}"
    top = next((part for part in work if part.pipe in _PIPES_OF.get(timing.bottleneck, ())), work[0])
    pipe, where = pipe_name(top.kind, top.pipe), top.location or Location("", 0)
    return (
        f"{timing.bottleneck}: {pipe} has {shares[pipe]:.0%} of the critical path, led by {top.label} at "
        f"{line_of(where.chain[0], where.chain[-1])} ({top.share:.0%})"
    )


def _critical_path(profile: Profile, names: _Names) -> list[PathShare]:
    engine = profile.engine
    spent: dict[tuple[Location | None, str, str, str], float] = defaultdict(float)
    for (index, pipe, kind), cycles in profile.path.cycles.items():
        op = engine.program.ops[index]
        spent[op.location, op.label, PIPE_KEYS[pipe], names[kind]] += cycles
    spent[None, LAUNCH, "launch", ""] = max(engine.cycles - sum(spent.values()), 0)
    return [
        PathShare(where, label, pipe, cycles / engine.chip.clock_mhz, cycles / (engine.cycles or 1), name)
        for (where, label, pipe, name), cycles in sorted(spent.items(), key=lambda item: -item[1])
    ]


def _pipe_uses(profile: Profile, timing: Timing, kind: CoreKind, name: str) -> Iterator[PipeUse]:
    engine, totals = profile.engine, profile.by_kind[kind]
    per_us = totals.cores * engine.chip.clock_mhz
    busy_us = timing.pipe_us_by_kind["vector" if kind is CoreKind.VECTOR else "cube"]
    issued = [op for op in engine.program.ops if totals.counts[op.index]]
    for pipe, key in PIPE_KEYS.items():
        lost: dict[tuple[str, Location, bool], float] = defaultdict(float)
        for op in issued:
            if op.pipe is pipe:
                lost[op.label, op.location, False] += totals.blocked[op.index]
                for limit, delays in profile.delayed.items():
                    lost[SHARED_LIMITS[limit], op.location, True] += delays[op.index]
            elif pipe is Pipe.S:
                lost[f"room in the {op.pipe.name} queue", op.location, False] += totals.queue_full[op.index]
        waits = [
            Wait(cause, where, float(cycles) / per_us, while_busy)
            for (cause, where, while_busy), cycles in sorted(lost.items(), key=lambda item: -item[1])
            if cycles > _NEGLIGIBLE
        ]
        if pipe in engine.chip.pipes(kind):
            waiting_us = sum((wait.time_us for wait in waits if not wait.while_busy), 0.0)
            working_us = float(sum(totals.busy[op.index] for op in issued if op.pipe is pipe)) / per_us
            # The profiler's busy time of Fixpipe includes its waits for unit flags, which are listed here.
            yield PipeUse(key, working_us if pipe is Pipe.FIX else busy_us[key], waiting_us, waits, name)


def _lines(profile: Profile, kind: CoreKind, name: str) -> Iterator[LineTime]:
    totals, grouped = profile.by_kind[kind], defaultdict(list)
    per_us = totals.cores * profile.engine.chip.clock_mhz
    for op in profile.engine.program.ops:
        if totals.counts[op.index] and op.kind is not OpKind.POKE:
            # Flags of one line differ by id, and belong together.
            grouped[op.location, op.label.partition(" id ")[0], op.pipe].append(op.index)
    for (location, label, pipe), ops in grouped.items():
        busy, blocked = (float(cycles[ops].sum()) / per_us for cycles in (totals.busy, totals.blocked))
        yield LineTime(location, label, PIPE_KEYS[pipe], int(totals.counts[ops].sum()), busy, blocked, name)
