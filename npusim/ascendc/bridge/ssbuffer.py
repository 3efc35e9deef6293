"""The 950's SSBuffer: a few bytes that the scalar units of a block share, and that only raw pointers reach."""

from npusim.chip import Buffer
from npusim.program.operands import Operand, Region
from npusim.program.plan import port
from npusim.runtime.core import Core
from npusim.tensors import DataType

_START = 0xC000_0000  # within the window, as in include/npusim/arch3510.h
_REACH = 1 << 20  # a stray pointer nearer than this counts as one into the buffer
_SHARES = 3  # a kernel with one kind of core has one of them


def operand_at(core: Core, offset: int) -> Operand | None:
    """`offset` counts from the window's start. None if it points elsewhere."""
    address = offset - _START
    if abs(address) >= _REACH:
        return None
    assert core.where is not None
    capacity = core.machine.program.capacities[Buffer.SSBUF]
    size = capacity if len(core.machine.block_cores) > 1 else capacity // _SHARES
    return Operand(
        port(Buffer.SSBUF, DataType.UINT8), address, Region(Buffer.SSBUF, 0, size, size, core.where)
    )
