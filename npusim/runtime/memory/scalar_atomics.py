"""The 950's atomic updates of one element of GM. They go past the scalar cache, and give the old value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer, Pipe
from npusim.errors import InputError
from npusim.isa.draft import NO_PATH, UNSUPPORTED_DTYPE, Draft
from npusim.isa.vector.rounding import element as as_element
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Read, Step, Write
from npusim.program.work import ScalarWork
from npusim.runtime.core import Core
from npusim.runtime.memory.peek_poke import read_bytes, write_bytes
from npusim.runtime.polling.poller import Poller
from npusim.runtime.polling.tickets import DRAW, Tickets
from npusim.tensors import DataType

_WORDS = (DataType.UINT32, DataType.UINT64)
_NUMBERS = (DataType.INT32, DataType.INT64, *_WORDS, DataType.FP32)


class Update(NamedTuple):
    name: str
    function: Callable[..., Array]  # of the old value and the arguments
    dtypes: tuple[DataType, ...]
    takes_locks: bool = False


ADD = Update(DRAW, np.add, _NUMBERS)
MAX = Update("atomic_max", np.maximum, _NUMBERS)
MIN = Update("atomic_min", np.minimum, _NUMBERS)
EXCHANGE = Update("atomic_exch", lambda _, new: new, _WORDS, takes_locks=True)
SWAP_IF = Update(
    "atomic_cas", lambda old, was, new: np.choose(old == was, (old, new)), _WORDS, takes_locks=True
)


def update(core: Core, where: Location, how: Update, element: Operand, *arguments: float) -> int | float:
    if not isinstance(element, Operand) or element.port.buffer is not Buffer.GM or element.port.bits < 8:
        raise InputError(f"{how.name} takes the address of a whole element in GM")
    dtype, cell = element.port.dtype, _cell(element.port)
    values = [as_element(argument, dtype)[None] for argument in arguments]

    @np.errstate(all="ignore")
    def old_and_new() -> tuple[Array, Array]:
        old = read_bytes(core, element, cell.high).copy()
        return old, how.function(old.view(dtype.numpy), *values).view(np.uint8)

    step = arguments[0] if how is ADD else 0
    if step and core.overdrawn != element.address:
        core.machine.part(Tickets).take_turn(core, where, element.address)
    if core.machine.readers_go_first and not (dtype.is_float or np.array_equal(*old_and_new())):
        core.let_readers_go_first(where, element.address)
    old, new = old_and_new()
    # A failed attempt on a lock must not count as a write, or two waiting cores would wake each other for ever.
    writes = not np.array_equal(old, new)
    reads = not (how is EXCHANGE and _is_a_plain_store(core, where, element))
    core.issue(where, _plan, (how.name, how.dtypes, reads, writes or not reads), element)
    if writes:
        write_bytes(core, element, new)
    poller = core.part(Poller)
    is_overdrawn = step < 0 and old.view(dtype.numpy)[0] <= 0
    core.overdrawn = element.address if is_overdrawn else None
    # A loop that counting up ends shares out work, and waits for nobody.
    is_poll = (
        step <= 0
        and not is_overdrawn
        and poller.after_read(where, Buffer.GM, (cell, element.address), old.tobytes())
    )
    if not is_poll and how.takes_locks:
        poller.follow_writers(where, (cell, element.address))
    elif not is_poll and how is ADD:
        core.machine.part(Tickets).draw(core, where, element.address, old.tobytes())
    value: int | float = old.view(dtype.numpy).item()
    return value


def _ignored_by_line(machine: object) -> dict[Location, bool]:
    return {}


def _is_a_plain_store(core: Core, where: Location, element: Operand) -> bool:
    """An exchange whose result is dropped needs no old value. That matters only in GM that starts unwritten."""
    machine, size = core.machine, element.port.bits >> 3
    argument, ignored = machine.gm.argument_at(element.address), machine.part(_ignored_by_line)
    if argument is None or argument.written is None:
        return False
    if where not in ignored:
        old = read_bytes(core, element, size)
        ignored[where] = machine.frontend.ignores(
            core, where, element.address, old.tobytes(), (old ^ 1).tobytes()
        )
    return ignored[where]


def _cell(port: Port) -> Footprint:
    return Footprint.bursts(0, 0, port.bits >> 3)


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    name: str,
    dtypes: tuple[DataType, ...],
    reads: bool,
    writes: bool,
) -> Plan:
    draft, cell = Draft(name, target, ports, ("address",)), _cell(ports[0])
    draft.alignments[0] = cell.high
    if not target.features.scalar_atomics:
        draft.report(
            NO_PATH, f"architecture {target.arch} has no scalar atomics; use set_atomic_add and a copy"
        )
    elif ports[0].dtype not in dtypes:
        draft.report(UNSUPPORTED_DTYPE, f"it takes {', '.join(map(str, dtypes))}, not {ports[0].dtype}")
    steps: list[Step] = [*[Read(cell)] * reads, *[Write(cell)] * writes]
    return draft.finish(Pipe.S, steps, ScalarWork("read", Buffer.GM), atomic=True, bypasses_cache=True)
