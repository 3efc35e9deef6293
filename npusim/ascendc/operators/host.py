"""Asking a project's host code. Each request has a process of its own, so none leaves state for the next."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from npusim.ascendc.bridge.child import Child, Order
from npusim.ascendc.bridge.fibers import HostFiber
from npusim.ascendc.bridge.memory import Pointers, Window
from npusim.ascendc.errors import Crash
from npusim.ascendc.operators.keys import TemplateKeys
from npusim.chip import Buffer, Chip
from npusim.errors import InputError, Unsupported
from npusim.runtime.host import current_host, hosting

_LEVELS = ("debug", "info", "warning", "error")
_SHORT_NAMES = {1001: "910", 2002: "310P", 2201: "910B", 3002: "310B", 3510: "950"}
_NOTHING: tuple[list[Any], list[Any]] = ([], [])
DEVICE_ADDRESS = object()  # in a request, where the host may not read


class Refused(InputError):
    """The project's own host code does not take these arguments."""


class _Answered(Exception):
    pass


class _Host(HostFiber):
    def __init__(self, child: Child, asked: tuple[Any, ...]) -> None:
        super().__init__(child, Pointers(Window(child.window)))
        self.asked = asked
        self.log: list[str] = []
        self.unlisted: dict[int, str] = {}  # the line that made each key which the host's lists lack


def ask(
    program: Path, chip: Chip, action: str, name: str, arguments: Sequence[Any] = (_NOTHING, _NOTHING, [])
) -> tuple[dict[str, Any], list[str]]:
    """The answer, and what the host has logged. `arguments` are as `Request` of host.cpp reads them."""
    sys.stdout.flush()
    child = Child(program, attached=False)
    try:
        child.greet()
        host = _Host(child, (action, name, *_located(arguments, child.window)))
        with hosting(forced_chip=chip), suppress(_Answered):
            host.run(Order.RESUME)
    except Crash as crash:
        advice = "declare that input with ValueDepend"
        crash.args = (str(crash).replace("copy it with aclrtMemcpy instead", advice),)
        raise
    finally:
        child.close()
    if "failure" in host.received:
        raise Refused("\n  ".join([f"{name} {host.received['failure']}", *host.log]))
    return host.received | {"unlisted": host.unlisted}, host.log


def _located(value: Any, window: int) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_located(it, window) for it in value)
    return window if value is DEVICE_ADDRESS else value


def request(fiber: _Host) -> tuple[Any, ...]:
    return fiber.asked


def answer(fiber: _Host, text: str) -> NoReturn:
    fiber.received = json.loads(text)
    raise _Answered


def log(fiber: _Host, level: int, text: str) -> bool:
    line = f"{fiber.locate()}: {_LEVELS[level] if level < len(_LEVELS) else 'info'}: {text.strip()}"
    if line not in fiber.log[-1:]:  # an error is often both logged and reported
        fiber.log.append(line)
    return True


def tiling_key(fiber: _Host, text: str) -> int:
    """The lists often depend on the architecture's macros, which only the kernel has, so it has the last word."""
    declared, selected, arguments = json.loads(text)
    keys = TemplateKeys.of(declared, selected)
    key = keys.pack(arguments, selects=False)
    try:
        keys.pack(arguments)
    except InputError:
        fiber.unlisted[key] = str(fiber.locate())
    return key


def platform_entry(label: str, key: str) -> str:
    """An entry of CANN's platform file."""
    chip = current_host().chip
    family = "910_93" if "910_93" in chip.name else _SHORT_NAMES.get(chip.arch, chip.name)
    entries = {
        "Short_SoC_version": f"Ascend{family}",
        "SoC_version": f"Ascend{chip.name}",
        "NpuArch": chip.arch,
        "ai_core_cnt": chip.cube_cores,
        "cube_core_cnt": chip.cube_cores,
        "vector_core_cnt": chip.vector_cores,
        "l2_size": chip.l2_bytes,
        "ubblock_size": 32,
        "Intrinsic_data_move_l12bt": f"u8,s8,f16,{'bf16,' * (chip.arch == 3510)}u16,s16,f32,s32,u32"
        * chip.split,
    }
    for name in ("ub", "l1", "l0_a", "l0_b", "l0_c"):
        entries[f"{name}_size"] = chip.usable(Buffer[name.replace("_", "").upper()])
    if key not in entries:
        raise Unsupported(f"GetPlatformRes of {label}.{key}")
    return str(entries[key])
