"""Where a library call keeps its intermediate results."""

from npusim.chip import Buffer
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.runtime.core import Core
from npusim.runtime.memory.allocation import free_space
from npusim.tensors import DataType


def scratch_space(core: Core, where: Location, temp_buffer: Operand | None) -> Operand:
    """`temp_buffer`, or else all UB above the last allocated buffer."""
    if temp_buffer is not None:
        return temp_buffer
    region = free_space(core, where, Buffer.UB)
    return Operand(port(Buffer.UB, DataType.UINT8), region.start, region)
