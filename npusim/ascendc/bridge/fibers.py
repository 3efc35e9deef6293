"""Python's side of a fiber: it takes batches of records from the child, and makes their calls."""

import struct
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from npusim.api import system
from npusim.ascendc.bridge import rehearsals
from npusim.ascendc.bridge.child import HOST, Child, Ended, Ending, Order
from npusim.ascendc.bridge.memory import Pointers
from npusim.ascendc.bridge.tensors import METHOD_NAMES, QueueBuffers
from npusim.ascendc.bridge.values import reply
from npusim.ascendc.toolchain.support import cpp_names
from npusim.chip import Buffer
from npusim.errors import InputError, Unsupported
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.runtime.frontend import Frontend
from npusim.runtime.machine import current_core

OPENING = struct.Struct("2Q4qQ")
_BLOCKS_PER_INSTRUCTION = 20  # basic blocks of unoptimised code that count as one turn of an idle loop
_IN_VAIN = 2048  # records with no new comparison
_ROUND_TRIP = 50  # idle calls that take as long as one call with a reply


class Fiber:
    """A core, or the host. A function of this package that has a parameter `fiber` is given the one that calls it."""

    def __init__(self, child: Child, number: int, pointers: Pointers, core: Any) -> None:
        self.child, self.number, self.pointers, self.core = child, number, pointers, core
        self.handles: dict[int, Any] = {0: None}
        self.blobs = memoryview(b"")
        self.batch = memoryview(b"")
        self.elements: dict[int, Operand] = {}  # what a tensor's operator() has lately handed out, by address
        self._reply = b""

    def run(self, order: Order, payload: bytes = b"") -> None:
        """Up to the fiber's end."""
        exchange, forms, core, handles = self.child.exchange, self.child.forms, self.core, self.handles
        while True:
            ending, words, self.blobs = exchange(self.number, order, payload)
            self._reply, self.batch, unread = b"", words, iter(words)
            try:
                for form in unread:
                    forms[form](unread, core, handles, self)
            except (InputError, Unsupported) as error:
                self._blame(error)
                raise
            if ending == Ending.DONE:
                return
            self.after_batch(len(words))
            order, payload = Order.RESUME, self._reply

    def answer(self, *values: Any) -> None:
        self._reply = reply(values, self.pointers.address_of)

    def locate(self) -> Location:
        where = self.core.where
        return where if isinstance(where, Location) else self.child.symbols.locate(where or ())

    def after_batch(self, words: int) -> None:
        """Called between two batches."""

    def callback(self, function: int) -> Callable[..., None]:
        """Runs a C++ function on a fiber of its own, as the core that is running when it is called."""
        return partial(_invoke, function)

    def _blame(self, error: Exception) -> None:
        """Start the message with the user's line, unless a nested call has done so."""
        if not isinstance(error, Ended) and not getattr(error, "is_located", False):
            where, text = self.locate(), CppFrontend().spell(str(error))
            text += " is unsupported by npusim" * (isinstance(error, Unsupported) and "npusim" not in text)
            callers = "".join(f"\n  called from {caller}" for caller in where.callers[:_MOST_CALLERS])
            error.args = (f"{where}: error: {text}{callers}",)
            error.is_located = True  # type: ignore[attr-defined]


_MOST_CALLERS = 12


class HostFiber(Fiber):
    """`services` is whatever answers the host's calls."""

    def __init__(self, child: Child, pointers: Pointers) -> None:
        super().__init__(child, HOST, pointers, self)
        self.where: Any = None
        self.received: Any = None  # what the child has sent in answer to an order

    def ask(self, order: Order, payload: bytes) -> Any:
        where = self.where
        self.run(order, payload)
        self.where = where
        return self.received


class CoreFiber(Fiber):
    def __init__(self, child: Child, pointers: Pointers, core: Core) -> None:
        super().__init__(child, next(child.fiber_numbers), pointers, core)
        self.buffers = QueueBuffers()
        self.latest_line: Location | None = None  # before a crash
        self._issued = self._idle = self._comparisons = self._compared_at = 0

    def start(self, order: Order, first: int, second: int, arguments: bytes) -> None:
        facts = (
            system.get_block_idx(),
            system.get_block_num(),
            system.get_sub_block_idx(),
            system.get_task_ratio(),
        )
        quiet_limit = min(self.core.machine.options.instruction_limit * _BLOCKS_PER_INSTRUCTION, 1 << 62)
        running = self.core.part(_Running)
        outer, running.fiber = running.fiber, self
        try:
            self.run(order, OPENING.pack(first, second, *facts, quiet_limit) + arguments)
        finally:
            running.fiber = outer

    def state(self) -> Hashable:
        """Its variables; or none, once they have long had no bearing on any test, as a count of spins has not."""
        variables, comparisons = self.child.hashes_of(self.number)
        issued = len(self.core.trace.ops)
        if comparisons != self._comparisons:
            self._comparisons, self._compared_at = comparisons, issued
        return () if issued - self._compared_at > _IN_VAIN else variables

    def after_batch(self, words: int) -> None:
        """Stop a loop whose calls issue nothing."""
        issued = len(self.core.trace.ops)
        self._idle = self._idle + max(words, _ROUND_TRIP) if issued == self._issued else 0
        self._issued = issued
        if self._idle > max(self.core.machine.options.instruction_limit, _ROUND_TRIP << 10):
            self.core.machine.stop_runaway(self.core, self.core.where)


class _Running:
    def __init__(self, core: Core) -> None:
        self.fiber: CoreFiber | None = None


def _invoke(function: int, *arguments: Any) -> None:
    core = current_core()
    parent, where = core.part(_Running).fiber, core.where
    assert parent is not None
    fiber = CoreFiber(parent.child, parent.pointers, core)
    fiber.handles = parent.handles
    # A tensor on the chip stays in Python, and C++ gets a handle for `npusim_keep`.
    sent = [
        _keep(parent, it) if isinstance(it, Operand) and hasattr(it, "position") else it for it in arguments
    ]
    fiber.start(Order.INVOKE, parent.number, function, reply(tuple(sent), parent.pointers.address_of))
    core.where = where


def _keep(fiber: Fiber, value: object) -> int:
    handle = -len(fiber.handles)  # those that C++ chooses are positive
    fiber.handles[handle] = value
    return handle


class CppFrontend(Frontend):
    def __init__(self) -> None:
        super().__init__(cpp_names() | METHOD_NAMES)

    def state(self, core: Core) -> Hashable:
        fiber = core.part(_Running).fiber
        return None if fiber is None else fiber.state()

    def would_wait(
        self, core: Core, buffer: Buffer, address: int, value: bytes, earlier: bytes | None
    ) -> bool:
        return rehearsals.would_wait(
            core.part(_Running).fiber, rehearsals.Read(buffer, address, value), earlier
        )

    def ignores(self, core: Core, where: Location, address: int, value: bytes, other: bytes) -> bool:
        return rehearsals.ignores(
            core.part(_Running).fiber, rehearsals.Read(Buffer.GM, address, value), other
        )
