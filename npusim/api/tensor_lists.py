"""Reading a list of tensors from its table in GM, which `npusim.tensor_list` lays out."""

from math import prod

from npusim.api.dtypes import DataType, element_of, float32, uint64
from npusim.api.site import here
from npusim.api.tensor import GlobalAddress, GlobalTensor
from npusim.errors import InputError
from npusim.program.findings import rule
from npusim.runtime.machine import current_core

__all__ = ["ListTensorDesc", "TensorDesc"]

NO_SUCH_TENSOR = rule(
    "list-index", "bounds", "error", "An index lies outside a list of tensors, or outside a shape."
)

_UNCHECKED = 0xFFFF_FFFF


def _pointer(address: int, dtype: DataType) -> GlobalAddress:
    operand = current_core().machine.gm.operand_at(address, element_of(dtype))
    return GlobalAddress(operand.port, operand.address, operand.region)


def _is_inside(index: int, count: int, what: str) -> bool:
    if not 0 <= index < count:
        core, where = here()
        core.report(
            NO_SUCH_TENSOR, where, f"index {index:,} is outside the {count:,} {what}; check the loop's bound"
        )
    return 0 <= index < count


class TensorDesc:
    """One tensor of a list, as `ListTensorDesc.get_desc` fills it in."""

    def __init__(self, dtype: DataType = float32) -> None:
        self.dtype = dtype
        self.index = self.address = 0
        self.shape: tuple[int, ...] = ()

    def set_shape_addr(self, shape_ptr: int) -> None:
        """The description holds its shape itself, so this has no effect."""

    def get_dim(self) -> int:
        return len(self.shape)

    def get_index(self) -> int:
        return self.index

    def get_shape(self, offset: int) -> int:
        return self.shape[offset] if _is_inside(offset, len(self.shape), "dimensions") else 0

    def get_data_ptr(self) -> GlobalAddress:
        return _pointer(self.address, self.dtype)

    def get_data_obj(self) -> GlobalTensor:
        tensor = GlobalTensor()
        tensor.set_global_buffer(
            self.get_data_ptr(), prod(self.shape) * self.dtype.sizeof()
        )  # as the vendor does
        return tensor


class ListTensorDesc:
    """`length` and `shape_size` only serve the vendor's debug build."""

    def __init__(
        self, data: GlobalAddress | None = None, length: int = _UNCHECKED, shape_size: int = _UNCHECKED
    ) -> None:
        self._table = GlobalTensor()
        self._count = self._rank = self._addresses = 0
        if data is not None:
            self.init(data)

    def init(self, data: GlobalAddress, length: int = _UNCHECKED, shape_size: int = _UNCHECKED) -> None:
        if not isinstance(data, GlobalAddress):
            raise InputError(f"ListTensorDesc takes an argument that npusim.tensor_list made, not {data!r}")
        self._table.set_global_buffer(_pointer(data.address, uint64))
        self._addresses = self._table.get_value(0) // 8
        self._count, self._rank = divmod(self._table.get_value(1), 1 << 32)
        if not self._count:  # then the last tensor's place tells it
            self._count = (self._table.get_value(self._addresses - max(self._rank + 1, 2)) >> 32) + 1

    def get_size(self) -> int:
        return self._count

    def get_data_ptr(self, index: int, dtype: DataType) -> GlobalAddress:
        return _pointer(self._address(index), dtype)

    def get_desc(self, desc: TensorDesc, index: int) -> None:
        desc.index, desc.address = index, self._address(index)
        first = 2 + index * (self._rank + 1)
        desc.shape = tuple(
            self._table.get_value(first + axis) for axis in range(self._rank if desc.address else 0)
        )

    def _address(self, index: int) -> int:
        inside = _is_inside(index, self._count, "tensors of the list")
        return int(self._table.get_value(self._addresses + index)) if inside else 0
