"""What the library's calls share: scratch space as their last operand, and a cost of several passes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from npusim.chip.hardware import Pipe
from npusim.isa.draft import ceil_div
from npusim.isa.issuer import Issuer, Planner
from npusim.isa.vector.checks import REPEAT, VectorDraft
from npusim.isa.vector.scratch import spoil
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.program.plan import Plan
from npusim.program.steps import Step
from npusim.program.work import VectorPass, VectorUnit, VectorWork

NO_SCRATCH = rule(
    "no-scratch", "capacity", "error", "A library call needs scratch space in UB, and there is none."
)
LIBRARY_OVERLAP = rule(
    "library-overlap",
    "range",
    "warning",
    "A library call's result or scratch space overlaps an operand that its later passes may still need.",
)


class Cost(NamedTuple):
    """How many passes over the data a library call makes on each unit. These are estimates, not measurements."""

    simple: int
    transcendental: int = 0
    divide: int = 0

    def passes(self, count: int, size: int = 4) -> list[VectorPass]:
        """The passes over `count` elements of `size` bytes."""
        units: list[VectorUnit] = ["simple", "transcendental", "divide"]
        repeats = ceil_div(count * size, REPEAT)
        return [
            VectorPass(unit, repeats, size)
            for unit, times in zip(units, self, strict=True)
            for _ in range(times)
        ]


def issue(
    core: Issuer,
    where: Location,
    name: str,
    planner: Planner,
    values: tuple[object, ...],
    operands: Sequence[Operand],
    scratch: Operand,
) -> None:
    """Issue `planner(target, ports, *values, scratch_bytes)`; the call overwrites all of its scratch space."""
    nbytes = scratch.nbytes
    if not nbytes:
        message = f"{name}: no UB is left for its scratch space; pass a temp_buffer, or allocate less"
        core.report(NO_SCRATCH, where, message)
    elif any(scratch.address <= operand.address < scratch.address + nbytes for operand in operands):
        message = (
            f"{name}: an operand lies in the scratch space, which is the temp_buffer or else all UB above "
            "the TPipe's buffers; pass a temp_buffer of its own"
        )
        core.report(LIBRARY_OVERLAP, where, message)
        nbytes = 0
    core.issue(where, planner, (*values, nbytes), *operands, scratch)


def finish(
    draft: VectorDraft, steps: Iterable[Step], passes: Iterable[VectorPass], scratch_bytes: int
) -> Plan:
    return draft.finish(
        Pipe.V, [*steps, *spoil(len(draft.ports) - 1, scratch_bytes)], VectorWork(tuple(passes))
    )
