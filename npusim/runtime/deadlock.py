"""Explaining a run that cannot go on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from npusim.program.findings import Location, rule
from npusim.runtime.core import Core

if TYPE_CHECKING:
    from npusim.runtime.machine import Machine

DEADLOCK = rule(
    "deadlock", "deadlock", "error", "Every unfinished pipe waits for something that cannot happen."
)
RUNAWAY = rule("runaway", "deadlock", "error", "A core passed the instruction limit; its loop may never end.")


def report_deadlock(cores: Sequence[Core], machine: "Machine") -> None:
    for core in cores:
        for pipe, queue in core.blocked.items():
            op = queue[0].op
            machine.log.add(
                DEADLOCK, op.location, f"{pipe.name} of {core.trace.name} waits for ever at {op.label}"
            )
        if core.parked is not None and not core.blocked:
            machine.log.add(
                DEADLOCK, core.parked.where, f"{core.trace.name} waits for ever at {core.parked.label}"
            )


def report_runaway(core: Core, where: Location) -> None:
    limit = core.machine.options.instruction_limit
    core.report(
        RUNAWAY,
        where,
        f"{core.trace.name} was stopped at this line after {limit:,} instructions; "
        "if the loop does end, raise instruction_limit",
    )
