"""The last call of a program or a core that cannot go on."""

from pathlib import Path
from signal import Signals
from typing import NoReturn

from npusim.api import system
from npusim.ascendc.bridge.fibers import CoreFiber, Fiber, HostFiber
from npusim.ascendc.errors import Crash

_NULL_PAGES = 1 << 20
_NO_ADDRESS = (1 << 64) - 1
_CAUSES = {
    0: "exit() is called, which a kernel cannot do",
    Signals.SIGFPE: "an integer is divided by zero, or the lowest one by -1",
    Signals.SIGABRT: "the program aborted, as after a failed assertion or an exception that nothing caught",
    Signals.SIGILL: "the program reached code that must not be reached",
    Signals.SIGTRAP: "the program reached code that must not be reached",
}


def note_latest_line(fiber: CoreFiber) -> None:
    fiber.latest_line = fiber.core.where


def crash(fiber: Fiber, signal: int, address: int, overflow: bool) -> NoReturn:
    on_host = isinstance(fiber, HostFiber)
    if isinstance(fiber, CoreFiber) and fiber.latest_line and not fiber.core.where.line:
        fiber.core.where = fiber.latest_line
        cause = "the stack is overwritten near this line, as by an index past the end of a local array"
    elif signal in _CAUSES:
        cause = _CAUSES[signal]
    elif overflow:
        cause = "the stack overflows, through endless recursion or a very large local array"
    elif on_host and address in fiber.pointers.window:
        cause = "the host touches device memory; copy it with aclrtMemcpy instead"
    elif address == _NO_ADDRESS:
        cause = "a pointer lies far outside any memory; check its offset"
    elif address < _NULL_PAGES:
        cause = f"a null pointer is used (address {address:#x})"
    else:
        cause = f"an invalid pointer is used (address {address:#x})"
    raise Crash(cause if on_host else f"{cause}, in block {fiber.core.trace.block}")


def note_empty_division(fiber: Fiber) -> None:
    where = fiber.core.where
    fiber.core.machine.notes.add(
        f"{Path(where.file).name}:{where.line} rounds up 0 / 0, which npusim takes for 0."
    )


def runaway(fiber: Fiber) -> NoReturn:
    fiber.core.machine.stop_runaway(fiber.core, fiber.core.where)
    raise AssertionError


def failed_assertion(fiber: Fiber, condition: str) -> NoReturn:
    core = fiber.core
    message = (
        f"the assertion `{condition}` fails in block {core.trace.block}, which aborts the kernel on the chip"
    )
    core.report(system.TRAPPED, core.where, message)
    core.leave()
    raise AssertionError
