"""Ways to get an on-chip tensor without a queue."""

from enum import IntEnum

from npusim.api.dtypes import DataType, element_of
from npusim.api.numeric import integer
from npusim.api.site import here
from npusim.api.tensor import LocalTensor
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.runtime.memory.allocation import free_space, pipe_of
from npusim.runtime.memory.positions import TPosition
from npusim.runtime.memory.queues import buffer_at

__all__ = ["Hardware", "LocalMemAllocator", "pop_stack_buffer"]


class Hardware(IntEnum):
    GM = 0
    UB = 1
    L1 = 2
    L0A = 3
    L0B = 4
    L0C = 5
    BIAS = 6
    FIXBUF = 7
    MAX = 8


class LocalMemAllocator:
    """Hands out one buffer from byte 0, by exact sizes: it rounds nothing to a block."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        if not Hardware.GM < hard < Hardware.MAX:
            raise InputError(f"a LocalMemAllocator hands out an on-chip buffer, not {hard!r}")
        self._buffer = Buffer(hard)
        self._address = 0

    def get_cur_addr(self) -> int:
        return self._address

    def alloc(self, pos: TPosition, data_type: DataType, tile_size: int) -> LocalTensor:
        """The next `tile_size` elements."""
        core, where = here()
        if buffer_at(core, pos) is not self._buffer:
            raise InputError(
                f"this allocator hands out {self._buffer.name}, but {TPosition(pos).name} lies in "
                f"{buffer_at(core, pos).name}; make a LocalMemAllocator for that buffer"
            )
        pipe_of(core).note_other_allocator(where, self._buffer)
        region = core.declare(where, self._buffer, self._address, element_bytes(data_type, tile_size))
        self._address = region.end
        return LocalTensor.over(region, data_type, pos)


def pop_stack_buffer(dtype: DataType, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    """All the space above the TPipe's last buffer. It reserves nothing, so a second call gives the same."""
    core, where = here()
    return LocalTensor.over(free_space(core, where, buffer_at(core, position)), dtype, position)


def element_bytes(dtype: DataType, count: int) -> int:
    if integer(count) < 0:
        raise InputError(f"a tensor cannot have {count:,} elements")
    return -(-integer(count) * element_of(dtype).bits >> 3)
