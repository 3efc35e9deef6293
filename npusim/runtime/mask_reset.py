"""Mask settings that a kernel leaves behind for the next one on its core."""

from npusim.chip import CoreKind
from npusim.isa.vector.masks import FULL
from npusim.program.findings import Location, rule
from npusim.runtime.core import Core

NOT_RESET = rule(
    "register-not-reset",
    "unbalanced",
    "warning",
    "Counter mode, or a mask from `set_vector_mask`, is still in force at the kernel's end.",
)

# By register, the more harmful first.
_ADVICE = {
    "mask_mode": ("counter mode", "set_mask_norm and reset_mask"),
    "mask": ("this mask", "reset_mask"),
}


class Leftovers:
    """The mask registers that one core has set by hand. What a vector call loads for itself does not count."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._set: dict[str, tuple[object, Location]] = {}
        if core.kind is not CoreKind.CUBE:
            core.on_exit.append(self._report)

    def note(self, where: Location, register: str) -> None:
        """Call after setting the register."""
        self._set[register] = self._core.registers[register], where

    def _report(self) -> None:
        for register, (setting, undo) in _ADVICE.items():
            value, where = self._set.get(register, (FULL, None))
            if where is not None and value != FULL and self._core.registers.get(register) == value:
                message = (
                    f"{setting} is still set when the kernel ends, and the core's next kernel may "
                    f"inherit it; call {undo} after its last use"
                )
                self._core.report(NOT_RESET, where, message)
                return
