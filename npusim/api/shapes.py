"""Scalar arrays, and the shapes that a kernel attaches to its tensors."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from math import prod
from operator import index as as_index
from typing import Any, Self

from npusim.api.dtypes import DataType
from npusim.api.numeric import typed_number
from npusim.errors import InputError

__all__ = ["DataFormat", "ShapeInfo", "TensorShape", "array", "get_shape_size"]


class DataFormat(IntEnum):
    ND = 0
    NZ = 1
    NCHW = 2
    NC1HWC0 = 3
    NHWC = 4
    NCDHW = 5
    NDC1HWC0 = 6
    FRACTAL_Z_3D = 7


class Array:
    """Scalars of one dtype, on a core's stack."""

    __slots__ = ("_values", "dtype")

    def __init__(self, dtype: DataType, values: Iterable[Any]) -> None:
        self.dtype = dtype
        self._values = [typed_number(value, dtype) for value in values]

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __getitem__(self, index: int) -> Any:
        return self._values[self._checked(index)]

    def __setitem__(self, index: int, value: Any) -> None:
        self._values[self._checked(index)] = typed_number(value, self.dtype)

    def __repr__(self) -> str:
        return f"asc.array({self.dtype!r}, {self._values})"

    def _checked(self, index: int) -> int:
        if not 0 <= index < len(self._values):
            raise InputError(f"index {index} is outside an asc.array of {len(self._values)} elements")
        return index


def array(dtype: DataType, length_or_values: int | Sequence[Any], fill_value: Any = None) -> Array:
    """An array of the given values, or of that many copies of `fill_value` (by default 0)."""
    if isinstance(length_or_values, Iterable):
        if fill_value is not None:
            raise InputError("asc.array takes values, or a length and a fill_value, but not both")
        return Array(dtype, length_or_values)
    if length_or_values < 1:
        raise InputError(f"an asc.array has at least 1 element, not {length_or_values}")
    return Array(dtype, [fill_value or 0] * length_or_values)


class TensorShape(tuple[int, ...]):
    """Dimensions, given one by one or as a sequence. `shape(k)` is `shape[k]`."""

    __slots__ = ()

    def __new__(cls, *dims: Any) -> Self:
        if len(dims) == 1 and (dims[0] is None or isinstance(dims[0], Iterable)):
            dims = () if dims[0] is None else tuple(dims[0])
        return super().__new__(cls, map(as_index, dims))

    def __call__(self, dim: int) -> int:
        if not 0 <= dim < len(self):
            raise InputError(f"the shape {tuple(self)} has no dimension {dim}")
        return self[dim]


class ShapeInfo:
    """A tensor's shape, and its shape before padding, which defaults to the same."""

    __slots__ = ("data_format", "original_shape", "shape")

    def __init__(
        self,
        shape: Iterable[int] | None = None,
        original_shape: Iterable[int] | None = None,
        data_format: DataFormat | None = None,
    ) -> None:
        self.shape = TensorShape(shape)
        self.original_shape = self.shape if original_shape is None else TensorShape(original_shape)
        self.data_format = data_format or DataFormat.ND


def get_shape_size(shape_info: ShapeInfo) -> int:
    """The number of elements; 0 where no shape was given."""
    return prod(shape_info.shape) if shape_info.shape else 0
