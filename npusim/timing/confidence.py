"""How far an estimate can be trusted, and why not further. docs/timing.md says how each error was measured."""

from collections import defaultdict
from collections.abc import Iterator

from npusim.chip import Buffer, Chip, Pipe
from npusim.program.work import CubeWork, ScalarWork, TransferWork, VectorWork, Work
from npusim.timing.cache import SECTOR
from npusim.timing.engine import Engine
from npusim.timing.transfer import GmTransfer

# Errors against published timings.
_LIKE_A_MEASURED_KERNEL = 0.047  # the median for a kernel that was left out of the fit
_UNLIKE_ANY = 0.068  # the median for a kernel whose whole family was left out
_OTHER_PART = 0.148  # the median for larger library operators, which ran on other parts than the fit's
_OTHER_ARCHITECTURE = 0.245  # the mean for one architecture under another's constants
_LAUNCH = 0.146  # the median for near-empty operators

_MEASURED_PARTS = {2201: "910B1", 3510: "950PR_9589"}
_MEASURED_UNITS = ("simple", "transcendental", "divide")
_MEASURED_PATHS = ("GM->UB", "GM->L1", "UB->GM", "L0C->GM", "L1->L0A", "L1->L0B")
_MUCH, _MOST = 0.25, 0.5  # of the task's time

Doubt = tuple[float, str]


def confidence(engine: Engine) -> tuple[float, list[str]]:
    """The typical relative error to expect, and a note for each reason that it is larger than usual."""
    doubts = [*_about_chip(engine.chip), *_about_kernel(engine)]
    error = max([_LIKE_A_MEASURED_KERNEL, *(error for error, _ in doubts)])
    notes = [note for _, note in doubts]
    launch = min((engine.launch + engine.rates.block_start) / (engine.cycles or 1), 1)
    if launch > _MUCH:
        notes.append(
            f"The launch is {launch:.0%} of this time, and on a real chip it varies from task to task."
        )
    return error + launch * max(_LAUNCH - error, 0), notes


def _about_chip(chip: Chip) -> Iterator[Doubt]:
    name, timing = chip.name, chip.timing
    fitted = sum(constant.origin == "fitted" for constant in timing.values())
    assumed = [memory for memory in ("HBM", "L2") if timing[f"{memory.lower()}_rate"].origin == "assumed"]
    if not fitted:
        note = f"There are no measurements of {name} or its architecture, so this time is a rough guide."
        yield _OTHER_ARCHITECTURE, note
    elif chip.arch not in _MEASURED_PARTS:
        yield (
            _OTHER_PART,
            f"Only {fitted} of the {len(timing)} timing constants of {name} rest on measurements.",
        )
    elif assumed:
        memories, source = " and ".join(assumed), _MEASURED_PARTS[chip.arch]
        note = f"There are no measurements of the {memories} bandwidth of {name}; it is derived from the {source}'s."
        yield _OTHER_PART, note


def _about_kernel(engine: Engine) -> Iterator[Doubt]:
    plans = [issue.step.op.plan for issue in engine.issues]
    if guessed := {p.name for p in plans if p and isinstance(p.work, VectorWork) and p.work.estimated}:
        calls = ", ".join(sorted(guessed))
        yield _UNLIKE_ANY, f"The cost of these library calls is a guess from their algorithms: {calls}."
    if engine.program.blocks > engine.room:
        yield (
            _UNLIKE_ANY,
            "No measured kernel has more blocks than cores; the cost of a new block is assumed.",
        )
    if max((busy[Pipe.S] for busy in engine.busy), default=0) > _MOST * engine.cycles:
        note = (
            "The scalar pipe is busy for most of this time even without its arithmetic, which is not counted."
        )
        yield _UNLIKE_ANY, note

    unmeasured = {
        issue.step.op.index: kind
        for issue in engine.issues
        if (plan := issue.step.op.plan) is not None and (kind := _unmeasured(plan.work))
    }
    spent: dict[str, float] = defaultdict(float)
    counts = engine.program.counts().tolist() if unmeasured else []
    for index, kind in unmeasured.items():
        step = engine.issues[index].step
        demands = step.detail.demands.values() if isinstance(step.detail, GmTransfer) else ()
        spent[kind] += counts[index] * max((demand.core_on_hit for demand in demands), default=step.occupancy)
    if sum(spent.values()) > _MUCH * engine.resident * engine.cycles:
        most = max(spent, key=spent.__getitem__)
        yield _UNLIKE_ANY, f"Much of this time goes to {most}, which no measured kernel relies on."


def _unmeasured(work: Work | None) -> str | None:
    """What kind of work this is, if its cost rests on the vendor's tables or on assumption alone."""
    match work:
        case CubeWork() if work.dtype.bits != 16:
            return f"{work.dtype.bits}-bit matrix products"
        case VectorWork():
            units = (step.unit for step in work.passes if step.unit not in _MEASURED_UNITS)
            return next((f"vector {unit.replace('_', '-')} instructions" for unit in units), None)
        case ScalarWork(access="read" | "write"):
            return "scalar reads and writes"
        case TransferWork(style="fill"):
            return "fills"
        case TransferWork() if work.style == "image" or work.window_stride > 1:
            return "image loads" if work.style == "image" else "strided img2col loads"
        case TransferWork() if work.path not in _MEASURED_PATHS:
            return f"{work.path} transfers"
        case TransferWork() if Buffer.GM in (work.source, work.target) and work.nbytes < SECTOR * work.bursts:
            return f"GM bursts shorter than {SECTOR} B"
    return None
