"""How an instruction reaches a core.

Each instruction has two functions. The *call* takes an `Issuer`, a location, operands and parameters; it
reads or sets registers and hands a *planner* to `Issuer.issue`. It runs for every instruction, so it stays
tiny. The planner, `planner(target, ports, *values) -> Plan`, is pure and runs once per distinct input.
"""

from collections.abc import Callable, Hashable
from typing import Protocol

from npusim.isa.registers import Registers
from npusim.program.findings import Location, Rule
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Target

Planner = Callable[..., Plan]


class Issuer(Protocol):
    """A core, as an instruction's call sees it."""

    target: Target
    registers: Registers
    where: Location | None
    locate: Callable[[], Location]  # for a call that was not told its line, unless `where` has it

    def issue(
        self, where: Location, planner: Planner, values: tuple[Hashable, ...], *operands: Operand
    ) -> None:
        """Check, record and carry out `planner(target, ports, *values)`.

        Equal `values` share a plan, and 1 == 1.0 and 0.0 == -0.0: pass a tensor element as its bytes.
        """

    def report(self, rule: Rule, where: Location, message: str, related: Location | None = None) -> None:
        """Log a fault of a call that has no plan, such as one that only sets a register."""
