"""What raw tensors and their views have in common: element access and saving."""

import operator
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from npusim.errors import InputError
from npusim.tensors.codes import code_type, native, to_bytes
from npusim.tensors.dtypes import Array, DataType
from npusim.tensors.files import FilePath, format_of, write_tensor
from npusim.tensors.shapes import Shape, ShapeLike, element_count, row_major_strides, whole_numbers
from npusim.tensors.text import element_text, widen


class HostTensor(ABC):
    """Elements of one `dtype` in a `shape`. An index is a row-major position, or one coordinate per axis."""

    shape: Shape

    @property
    @abstractmethod
    def dtype(self) -> DataType:
        """The element type."""

    @abstractmethod
    def codes(self) -> Array:
        """Each element's bits as an unsigned integer. Shares memory, except for 4-bit types."""

    @property
    def size(self) -> int:
        """The number of elements; 0 for the empty shape."""
        return element_count(self.shape)

    @property
    def strides(self) -> Shape:
        """The row-major strides of `shape`, in elements."""
        return row_major_strides(self.shape)

    def to_numpy(self) -> Array:
        """The elements as an array on the same memory; 4-bit ones are unpacked into a copy."""
        return self.codes().view(self.dtype.numpy)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.to_numpy(), dtype) if copy else np.asarray(self.to_numpy(), dtype)

    def get(self, index: ShapeLike) -> int | float:
        """One element of a whole-byte type as a Python number; a bool is 0 or 1."""
        coordinates = self._coordinates(index)
        return widen(self.to_numpy()[coordinates], self.dtype)

    def set(self, index: ShapeLike, value: Any) -> None:
        """Writes one element of a whole-byte type; `value` is taken as by `RawTensorData.constant`."""
        coordinates = self._coordinates(index)
        self.codes()[coordinates] = encode(value, self.dtype)

    def dump_element(self, index: ShapeLike, *, compact: bool = False) -> str:
        """One element as text: an integer in decimal, a float as `%f` or `compact` in 14 characters."""
        return element_text(self.get(index), compact)

    def save(self, path: FilePath, *, format: str | None = None, high_first: bool = False) -> None:
        """Writes the elements, all or nothing, in `format` or else the one that the suffix names.

        The formats are "npy", "bin" (bare bytes), "data" (bare bytes, described by a .csv beside them)
        and, for any other suffix, "header". `high_first` is the nibble order of pypto's 4-bit data.
        """
        chosen = format_of(path, format)
        tensor = self._saved_part(chosen)
        write_tensor(path, chosen, self.dtype, tensor.shape, to_bytes(self.dtype, tensor.codes()), high_first)

    def _saved_part(self, format: str) -> "HostTensor":
        return self

    def _coordinates(self, index: ShapeLike) -> Shape:
        if self.dtype.bits < 8:
            raise InputError(
                f"a {self.dtype.label} element has no byte of its own; use to_numpy() or codes()"
            )
        position = whole_numbers(index, "an index")
        flat = isinstance(index, int | np.integer)
        limits = (self.size,) if flat else self.shape or (0,)
        if len(position) != len(limits) or min(position) < 0 or any(map(operator.ge, position, limits)):
            raise IndexError(f"index {index} is outside the shape {self.shape}")
        return tuple(map(int, np.unravel_index(position[0], self.shape))) if flat else position


def encode(values: Any, dtype: DataType) -> Array:
    """The codes of values. Python numbers are converted; numpy values keep their bits and must be as wide."""
    if isinstance(values, np.ndarray | np.generic):
        typed = native(np.asarray(values))
        if typed.dtype.itemsize != code_type(dtype).itemsize:
            raise InputError(
                f"{typed.dtype} values are {8 * typed.dtype.itemsize} bits wide, but {dtype.label} elements "
                f"are {dtype.bits}; convert them with astype"
            )
        return typed.view(code_type(dtype))
    element = dtype.numpy
    try:
        converted = np.array(values, element)
        exact = dtype.is_float or np.array_equal(converted.astype(object), np.array(values, object))
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"the values do not fit {dtype.label}: {error}") from None
    if not exact:
        raise InputError(f"the values do not fit {dtype.label}: one has a fraction or is out of range")
    return converted.view(code_type(dtype))
