"""Ways to get an on-chip tensor without a queue."""

from collections.abc import Hashable, Iterable
from enum import IntEnum
from math import prod
from sys import _getframe
from types import FrameType

from npusim.api.dtypes import DataType, element_of
from npusim.api.numeric import integer
from npusim.api.site import here
from npusim.api.tensor import LocalTensor
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.operands import Region
from npusim.runtime.core import Core
from npusim.runtime.memory.allocation import free_space, pipe_of
from npusim.runtime.memory.positions import TPosition
from npusim.runtime.memory.queues import buffer_at

__all__ = ["Hardware", "LocalMemAllocator", "LocalTensorAuto", "pop_stack_buffer"]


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


class LocalTensorAuto(LocalTensor):
    """UB space for each place in the source where it stands, however often that place runs."""

    __slots__ = ()

    def __init__(self, dtype: DataType, shape: int | Iterable[int]) -> None:
        core, where = here()
        nbytes = element_bytes(dtype, prod(map(integer, shape)) if isinstance(shape, Iterable) else shape)
        regions, place = core.part(_auto_regions), _call_chain(_getframe(1))
        region = regions.get(place)
        if region is None or region.end - region.start < nbytes:
            region = regions[place] = pipe_of(core).allocate(where, Buffer.UB, nbytes)
        self.port = LocalTensor.over(region, dtype, TPosition.VECCALC).port
        self.address, self.region, self.position = region.start, region, TPosition.VECCALC


def pop_stack_buffer(dtype: DataType, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    """All the space above the TPipe's last buffer. It reserves nothing, so a second call gives the same."""
    core, where = here()
    return LocalTensor.over(free_space(core, where, buffer_at(core, position)), dtype, position)


def element_bytes(dtype: DataType, count: int) -> int:
    if integer(count) < 0:
        raise InputError(f"a tensor cannot have {count:,} elements")
    return -(-integer(count) * element_of(dtype).bits >> 3)


def _auto_regions(core: Core) -> dict[Hashable, Region]:
    return {}


def _call_chain(frame: FrameType | None) -> Hashable:
    """Tells apart the calls of one device function, as inlining would."""
    chain = []
    while frame is not None:
        chain.append((id(frame.f_code), frame.f_lasti))
        frame = frame.f_back
    return tuple(chain)
