"""Values that a vector call needs, or gives, while the program is being issued."""

from functools import partial
from typing import Any, NoReturn

from npusim.chip import Pipe
from npusim.isa.vector.lookup import Peek
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.runtime.memory.contents import NotComputed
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


class UnknownCount:
    """A count that depends on a tensor with no data. A kernel may ignore it, but not use it."""

    def __init__(self, call: str) -> None:
        self._call = call

    def _refuse(self, *_: Any) -> NoReturn:
        raise NotComputed(
            f"the kernel uses a count from {self._call} that was not computed, since it depends on a tensor "
            "made by npusim.empty; pass a real array for the tensor that it comes from"
        )

    __index__ = __int__ = __float__ = __bool__ = __neg__ = _refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __sub__ = __mul__ = __floordiv__ = __truediv__ = __mod__ = __and__ = __lshift__ = __rshift__ = (
        _refuse
    )
    __radd__ = __rsub__ = __rmul__ = __rfloordiv__ = __rtruediv__ = __rmod__ = _refuse
