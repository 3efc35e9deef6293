"""A core's registers. They outlive a kernel, so it matters which it has set, where, and which it leaves on."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from npusim.chip.hardware import CoreKind
from npusim.program.findings import Location, rule
from npusim.program.plan import Target

NOT_RESET = rule(
    "register-not-reset",
    "unbalanced",
    "warning",
    "Atomic mode, HF32, counter mode, a mask or a similar setting is still in force at the kernel's end.",
)
NOT_SET = rule(
    "register-not-set",
    "uninitialised",
    "warning",
    "A call depends on a mask or a mode that this kernel never set, so an earlier kernel decides it.",
)

WORD = (1 << 64) - 1
FULL = (WORD, WORD)  # the mask that selects every lane


class _Setting(NamedTuple):
    name: str
    undo: str
    harmless_on: CoreKind | None = None
    is_on: Callable[[Any], object] = bool


_LASTING = {
    "atomic": _Setting("atomic mode", "set_atomic_none"),
    "hf32": _Setting(
        "HF32 mode",
        "set_hf32_mode(False), or a Matmul's set_hf32(False),",
        CoreKind.VECTOR,
        lambda value: value[0],
    ),
    "load_boundary": _Setting("this boundary", "set_load_data_boundary(0)", CoreKind.VECTOR),
    "loop_mode": _Setting("loop mode", "reset_loop_mode_para"),
    "mask_mode": _Setting("counter mode", "set_mask_norm and reset_mask", CoreKind.CUBE),
    "mask": _Setting("this mask", "reset_mask", CoreKind.CUBE, lambda value: value != FULL),
}


class Registers(dict[str, Any]):
    """Empty at first: each family of instructions keeps its own names and defaults."""

    __slots__ = ("_lines", "inherited", "lost_mask")

    def __init__(self, target: Target) -> None:
        # Those that still hold what the last kernel left.
        self.inherited = {"mask", "mask_mode"} if target.features.counter_mode else {"mask"}
        self.lost_mask: tuple[Location, Location] | None = None  # who set it, and which call then reset it
        self._lines: dict[str, tuple[object, Location]] = {}

    def set(self, name: str, value: object, where: Location) -> None:
        """Set a register by a call of its own. What an instruction loads for itself is a plain assignment."""
        self[name] = value
        self._lines[name] = (value, where)
        self.inherited.discard(name)

    def clear_to_default(self, *names: str) -> None:
        for name in names:
            self.pop(name, None)
            self.inherited.discard(name)

    def line_of(self, name: str) -> Location | None:
        """The call that gave a register its present value."""
        value, where = self._lines.get(name, (None, None))
        return where if self.get(name) is value else None

    def reset_mask(self) -> None:
        self.clear_to_default("mask")
        self.lost_mask = None

    def initialise(self, target: Target) -> None:
        self.reset_mask()
        self.clear_to_default("atomic", "mask_mode", "load_boundary")
        self["load_pad"] = struct.pack("d", 0)
        if target.features.control_register:
            self.clear_to_default("hf32", "loop_mode", "store_atomic")
            self["deq_scale"] = 1

    def left_on(self, kind: CoreKind) -> Iterator[tuple[Location, str]]:
        """Each setting that the core's next kernel would inherit, with a message."""
        for name, (setting, undo, harmless_on, is_on) in _LASTING.items():
            where = self.line_of(name)
            if where is not None and kind is not harmless_on and is_on(self[name]):
                fault = (
                    f"{setting} is still set when the kernel ends, and the core's next kernel may inherit it"
                )
                yield where, f"{fault}; call {undo} after its last use"
                if name == "mask_mode":
                    return  # its advice covers the mask
