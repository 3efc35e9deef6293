"""How far an estimate can be trusted, and why not further. docs/timing.md says how each error was measured."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from npusim.chip import Buffer, Chip, Pipe
from npusim.chip.files import CONFIGS, read_toml
from npusim.program.work import CubeWork, ScalarWork, TransferWork, VectorWork, Work
from npusim.timing.cache import SECTOR
from npusim.timing.engine import Engine
from npusim.timing.transfer import GmTransfer

ERRORS_FILE = CONFIGS / "timing" / "errors.toml"
LONG_US = 200

_MEASURED_ARCHITECTURES = (2201, 3510)
_MEASURED_UNITS = ("simple", "transcendental", "divide")
_MEASURED_PATHS = ("GM->UB", "GM->L1", "UB->GM", "L0C->GM", "L1->L0A", "L1->L0B")
_MUCH, _MOST = 0.25, 0.5  # of the task's time

Doubt = tuple[str, str]  # a key of the errors' file, and a note


@cache
def expected_errors() -> dict[str, float]:
    """By kind of run, the error that covers four in five measured kernels which the fit had left out."""
    return read_toml(ERRORS_FILE)


def confidence(engine: Engine) -> tuple[float, list[str]]:
    """The relative error to expect, and a note for each reason that it is larger than usual."""
    doubts = [*_about_chip(engine.chip), *_about_kernel(engine)]
    kinds = ["long" if engine.cycles >= LONG_US * engine.chip.clock_mhz else "short"]
    start, launch = engine.l2_start, min((engine.launch + engine.rates.block_start) / (engine.cycles or 1), 1)
    if start.warm or start.dirty or start.contents or launch > _MOST:
        kinds.append("uncertain")  # such times were measured only of library operators
    notes = [note for _, note in doubts]
    if launch > _MUCH:
        notes.append(
            f"The launch is {launch:.0%} of this time, and on a real chip it varies from task to task."
        )
    return max(expected_errors()[kind] for kind in (*kinds, *(kind for kind, _ in doubts))), notes


def _about_chip(chip: Chip) -> Iterator[Doubt]:
    name, timing = chip.name, chip.timing
    fitted = sum(constant.origin == "fitted" for constant in timing.values())
    if not fitted:
        note = f"There are no measurements of {name} or its architecture, so this time is a rough guide."
        yield "unmeasured", note
    elif chip.arch not in _MEASURED_ARCHITECTURES:
        note = f"Only {fitted} of the {len(timing)} timing constants of {name} rest on measurements."
        yield "unmeasured", note
    elif timing["hbm_rate"].origin == "assumed":
        note = f"There are no measurements of the HBM bandwidth of {name}; it is derived from another part's."
        yield "uncertain", note


def _about_kernel(engine: Engine) -> Iterator[Doubt]:
    plans = [issue.step.op.plan for issue in engine.issues]
    if guessed := {p.name for p in plans if p and isinstance(p.work, VectorWork) and p.work.estimated}:
        calls = ", ".join(sorted(guessed))
        yield "unusual", f"The cost of these library calls is a guess from their algorithms: {calls}."
    if engine.program.blocks > engine.room:
        yield (
            "unusual",
            "Only empty kernels were measured with more blocks than cores; the cost of a new block is partly assumed.",
        )
    if max((busy[Pipe.S] for busy in engine.busy), default=0) > _MOST * engine.cycles:
        note = (
            "The scalar pipe is busy for most of this time even without its arithmetic, which is not counted."
        )
        yield "unusual", note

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
        yield "unusual", f"Much of this time goes to {most}, which no measured kernel relies on."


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
