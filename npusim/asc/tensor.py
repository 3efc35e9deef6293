"""Addresses and tensors as a kernel sees them."""

from operator import index as as_index
from typing import Any, Self

from npusim.asc.dtypes import DataType, dtype_of, element_of
from npusim.asc.site import here
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.operands import ALWAYS_CHECK, GM_OFFSET_MASK, Operand, Region
from npusim.program.plan import port
from npusim.runtime.positions import TPosition, position_buffers

__all__ = ["BaseTensor", "GlobalAddress", "GlobalTensor", "LocalTensor", "TPosition"]

_new = object.__new__


class GlobalAddress(Operand):
    """A pointer into GM; adding k moves it k elements."""

    __slots__ = ()

    @property
    def dtype(self) -> DataType:
        return dtype_of(self.port.dtype)

    def __add__(self, offset: int) -> "GlobalAddress":
        return GlobalAddress(self.port, self.address + (as_index(offset) * self.port.bits >> 3), self.region)


class BaseTensor(Operand):
    __slots__ = ("position", "shape_info")
    position: TPosition

    @property
    def dtype(self) -> DataType:
        return dtype_of(self.port.dtype)

    def __getitem__(self, index: Any) -> Self:
        """`t[k]` and `t[k:]` are the same view, k elements on."""
        if type(index) is not int:
            if type(index) is slice:
                if index.stop is not None or index.step is not None:
                    raise InputError("a tensor is sliced by its start alone, as t[k:]")
                index = index.start or 0
            index = as_index(index)
        view = _new(type(self))
        view.port = kind = self.port
        view.address = self.address + (index * kind.bits >> 3)
        view.region = region = self.region
        view.position = self.position
        if index < 0 and view.address < region.start:
            view.region = Region(region.buffer, region.start, region.end, ALWAYS_CHECK, region.where)
        return view

    def get_size(self) -> int:
        return self.nbytes * 8 // self.port.bits


class GlobalTensor(BaseTensor):
    __slots__ = ()

    def __init__(self) -> None:
        self.position = TPosition.GM

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        self.port, self.address, self.region = buffer.port, buffer.address, buffer.region
        whole = buffer.region
        if buffer_size is not None or buffer.address < whole.start:
            _, where = here()
            end = (
                whole.end
                if buffer_size is None
                else buffer.address - (-as_index(buffer_size) * self.port.bits >> 3)
            )
            start = max(buffer.address, whole.start)
            inside = whole.start <= buffer.address <= whole.start + GM_OFFSET_MASK
            limit = min(end, whole.end) if inside else ALWAYS_CHECK
            self.region = Region(Buffer.GM, start if inside else whole.start, end, limit, where)

    def set_l2_cache_hint(self, mode: int = 0, rw_mode: int = 3) -> None:
        self.port = port(Buffer.GM, self.port.dtype, mode == 1)


class LocalTensor(BaseTensor):
    """`tile_size` elements at byte `addr` of the buffer behind `pos`. It reserves nothing."""

    __slots__ = ()

    def __init__(
        self, dtype: DataType, pos: TPosition = TPosition.VECIN, addr: int = 0, tile_size: int = 0
    ) -> None:
        core, where = here()
        buffer = position_buffers(core.target.arch)[pos]
        self.port = port(buffer, element_of(dtype))
        self.address = as_index(addr)
        self.position = pos
        self.region = core.declare(where, buffer, self.address, -(-as_index(tile_size) * self.port.bits >> 3))

    @classmethod
    def over(cls, region: Region, dtype: DataType, position: TPosition) -> "LocalTensor":
        """A tensor on a region that is already declared, such as a queue's buffer."""
        tensor = _new(LocalTensor)
        tensor.port, tensor.address, tensor.region = (
            port(region.buffer, element_of(dtype)),
            region.start,
            region,
        )
        tensor.position = position
        return tensor

    def reinterpret_cast(self, dtype: DataType) -> "LocalTensor":
        view = self[0]
        view.port = port(self.port.buffer, element_of(dtype))
        return view
