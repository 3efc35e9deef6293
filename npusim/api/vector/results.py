"""Values that a vector call needs, or gives, while the program is being issued."""

from functools import partial

from npusim.chip import Pipe
from npusim.isa.vector.lookup import Peek
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.unknown import NotComputed
from npusim.runtime.core import Core
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.runtime.memory.scalar import await_result

_MOST_BYTES = 1 << 20  # more than any UB holds


def peeker(core: Core) -> Peek:
    return partial(_peek, core)


def _peek(core: Core, operand: Operand, nbytes: int) -> bytes | None:
    if Pipe.V in core.blocked or not 0 <= nbytes <= _MOST_BYTES:
        return None  # a blocked pipe will find other bytes than those that are there now
    try:
        return read_bytes(core, operand, int(nbytes)).tobytes()
    except NotComputed:
        return None


def unblock(core: Core, where: Location) -> None:
    """Let V catch up before a call whose result the program will wait for anyway."""
    if Pipe.V in core.blocked:
        await_result(core, where, Pipe.V)
