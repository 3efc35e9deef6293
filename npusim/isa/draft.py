"""What every planner needs: the common rules, and a draft that collects verdicts and becomes a Plan."""

from collections.abc import Iterable, Mapping
from math import isfinite
from typing import Any

from npusim.chip.hardware import BLOCK_BYTES, Buffer, CoreKind, Pipe
from npusim.errors import InputError
from npusim.program.findings import Rule, rule
from npusim.program.plan import Cause, Matrix, Plan, Port, Target, VendorCheck, Violation
from npusim.program.steps import Step
from npusim.program.work import Work
from npusim.tensors.shapes import ceil_div as ceil_div
from npusim.tensors.shapes import round_up as round_up

BLOCK = BLOCK_BYTES
FRACTAL = 512

NO_PATH = rule("no-path", "route", "error", "The architecture has no such instruction between these buffers.")
FIELD_RANGE = rule(
    "field-range", "range", "error", "A parameter is outside its documented range; a value too wide wraps."
)
UNSUPPORTED_DTYPE = rule(
    "unsupported-dtype",
    "dtype",
    "error",
    "The instruction does not take this element type on this architecture.",
)
DTYPE_MISMATCH = rule("dtype-mismatch", "dtype", "error", "Operands that must have one element type differ.")
NO_OP = rule("no-op", "range", "warning", "A count or size of zero makes the instruction do nothing.")

_ALIGNMENT = {
    Buffer.GM: 1,
    Buffer.UB: BLOCK,
    Buffer.L1: BLOCK,
    Buffer.L0A: FRACTAL,
    Buffer.L0B: FRACTAL,
    Buffer.L0C: 64,
    Buffer.BT: 64,
    Buffer.FB: 128,
    Buffer.L0A_MX: BLOCK,
    Buffer.L0B_MX: BLOCK,
    Buffer.L0B_INDEX: 1,
    Buffer.SSBUF: 1,
}


class Draft:
    """A plan in the making. Bounds, capacity and start alignment are checked later, from the footprints."""

    def __init__(
        self, name: str, target: Target, ports: tuple[Port, ...], roles: tuple[str, ...] = ("dst", "src")
    ) -> None:
        self.name = name
        self.target = target
        self.ports = ports
        self.roles = roles[: len(ports)]
        self.alignments = [_ALIGNMENT[port.buffer] for port in ports]
        self.advised_alignments: dict[int, int] = {}
        self.bounds_hints: dict[int, str] = {}
        self.causes: list[Cause] = []
        self.matrices: list[Matrix] = []
        self.problems: list[Violation] = []
        self.vendor: list[VendorCheck] = []

    def report(self, rule: Rule, message: str, vendor: str | None = None) -> None:
        """Note a broken rule. With `vendor`, the vendor's checker rejects the call too, under that id."""
        self.problems.append(Violation(rule, f"{self.name}: {message}"))
        if vendor is not None:
            self.vendor.append(VendorCheck(vendor, message))

    def whole(self, name: str, value: float) -> int:
        """A parameter as an integer; a float is truncated, as pyasc does."""
        if not (isinstance(value, int) or (isinstance(value, float) and isfinite(value))):
            raise InputError(f"{self.name}: {name} is a number, not {value!r}")
        return int(value)

    def field(
        self,
        name: str,
        value: int,
        high: int | None = None,
        *,
        low: int = 0,
        bits: int = 16,
        unit: str = "",
        fix: str = "split the call",
        vendor: str | None = None,
    ) -> int:
        """Check an unsigned field against low..high (by default, its width); give what the chip would use.

        The vendor's checker sees only the wrapped value, so `vendor` applies if that is out of range too.
        """
        value = self.whole(name, value)
        high = (1 << bits) - 1 if high is None else high
        if low <= value <= high:
            return value
        wrapped = value % (1 << bits)
        message = f"{name} is {value:,}{unit and ' ' + unit}, outside {low:,} to {high:,}"
        if wrapped != value:
            message += f"; the field has {bits} bits, so the chip would use {wrapped:,}"
        advice = fix if value > high else f"use at least {low:,}"
        self.report(FIELD_RANGE, f"{message}; {advice}", None if low <= wrapped <= high else vendor)
        return wrapped

    def finish(self, pipe: Pipe, steps: Iterable[Step] = (), work: Work | None = None, **traits: Any) -> Plan:
        """The plan; with no steps and no work, one that does nothing. `traits` are further Plan fields."""
        traits.setdefault("runs_on", self._core_kind(pipe))
        # The vendor's samples let one load overwrite another with no barrier. Its manual asks for one into UB.
        traits.setdefault("waits_for_pipe", pipe is Pipe.MTE1 and self.ports[0].buffer is not Buffer.UB)
        return Plan(
            self.name,
            pipe,
            self.ports,
            self.roles,
            tuple(self.alignments),
            tuple(steps),
            work,
            tuple(self.problems),
            tuple(self.vendor),
            tuple(self.bounds_hints.items()),
            advised_alignments=tuple(self.advised_alignments.items()),
            causes=tuple(self.causes),
            matrices=tuple(self.matrices),
            **traits,
        )

    def _core_kind(self, pipe: Pipe) -> CoreKind | None:
        if pipe in _PIPE_OWNER:
            return _PIPE_OWNER[pipe]
        buffers = {port.buffer for port in self.ports} - {Buffer.GM, Buffer.SSBUF}
        return None if not buffers else CoreKind.VECTOR if Buffer.UB in buffers else CoreKind.CUBE


_PIPE_OWNER: Mapping[Pipe, CoreKind] = {
    Pipe.V: CoreKind.VECTOR,
    Pipe.M: CoreKind.CUBE,
    Pipe.MTE1: CoreKind.CUBE,
    Pipe.FIX: CoreKind.CUBE,
}
