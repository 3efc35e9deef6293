"""pyasc's tensor that needs no allocator."""

from collections.abc import Hashable, Iterable
from math import prod
from sys import _getframe
from types import FrameType

from npusim.api.allocators import element_bytes
from npusim.api.dtypes import DataType
from npusim.api.numeric import integer
from npusim.api.site import here
from npusim.api.tensor import LocalTensor
from npusim.chip import Buffer
from npusim.program.operands import Region
from npusim.runtime.core import Core
from npusim.runtime.memory.allocation import pipe_of
from npusim.runtime.memory.positions import TPosition

__all__ = ["LocalTensorAuto"]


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


def _auto_regions(core: Core) -> dict[Hashable, Region]:
    return {}


def _call_chain(frame: FrameType | None) -> Hashable:
    """Tells apart the calls of one device function, as inlining would."""
    chain = []
    while frame is not None:
        chain.append((id(frame.f_code), frame.f_lasti))
        frame = frame.f_back
    return tuple(chain)
