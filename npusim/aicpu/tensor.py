"""The tensors that an AI CPU kernel sees: a description, and borrowed bytes."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from npusim.errors import InputError
from npusim.tensors.dtypes import Array, Bytes, DataType
from npusim.tensors.raw import RawTensorData, is_torch_tensor
from npusim.tensors.shapes import ShapeLike, whole_numbers
from npusim.tensors.storage import Storage

INT64_MAX = 2**63 - 1


@dataclass
class TensorShape:
    """Dims, where a negative one is unknown, and the name of their format."""

    dims: list[int] = field(default_factory=list)
    format: str = "ND"
    unknown_rank: bool = False

    @property
    def rank(self) -> int:
        """The number of dims."""
        return len(self.dims)

    @property
    def element_count(self) -> int:
        """1 at rank 0; -1 if a dim is unknown or the product overflows 64 bits."""
        count = math.prod(self.dims)
        return -1 if min(self.dims, default=0) < 0 or count > INT64_MAX else count

    def dim(self, axis: int) -> int:
        """One dim; 0 if there is no such axis."""
        return self.dims[axis] if 0 <= axis < self.rank else 0


class Tensor:
    """A name, dtype and shape, with `data` borrowed as flat bytes and a `data_size` that is only stored."""

    def __init__(
        self,
        dtype: object = None,
        shape: TensorShape | ShapeLike = (),
        data: Bytes | None = None,
        data_size: int | None = None,
        name: str = "",
    ) -> None:
        self.name = name
        self.dtype = None if dtype is None else DataType.of(dtype)
        self.shape = shape
        self.data = data
        self.data_size = (0 if data is None else data.size) if data_size is None else data_size

    @classmethod
    def of(cls, array: Any, name: str = "") -> Self:
        """Borrows a raw tensor, or a C-contiguous numpy array or torch tensor; any other is copied."""
        if isinstance(array, RawTensorData):
            return cls(array.dtype, array.shape or (0,), array.data, array.nbytes, name)
        if not hasattr(array, "shape"):
            raise InputError(f"expected an array, whose dtype is explicit, not {type(array).__name__}")
        raw = RawTensorData.from_torch(array) if is_torch_tensor(array) else RawTensorData.from_numpy(array)
        return cls(raw.dtype, array.shape, raw.data, name=name)

    @property
    def shape(self) -> TensorShape:
        """Reading gives the live object; assigning copies."""
        return self._shape

    @shape.setter
    def shape(self, shape: TensorShape | ShapeLike) -> None:
        if isinstance(shape, TensorShape):
            self._shape = replace(shape, dims=list(shape.dims))
        else:
            self._shape = TensorShape(list(whole_numbers(shape, "the shape")))

    @property
    def size_by_shape(self) -> int:
        """The bytes that dtype and shape call for; -1 if either is unknown."""
        count = self.shape.element_count
        if self.dtype is None or count < 0:
            return -1
        size = (count * self.dtype.bits + 7) // 8
        return size if size <= INT64_MAX else -1

    def to_numpy(self) -> Array:
        """The data as an array on the same memory. Raises InputError if it is missing or too short."""
        if self.data is None or self.size_by_shape < 0:
            raise InputError(f"{self!r} has no data, or no known dtype and shape")
        dims = self.shape.dims
        return RawTensorData(self.dtype, dims or (1,), Storage.over(self.data)).to_numpy().reshape(dims)

    def __copy__(self) -> Self:
        return type(self)(self.dtype, self.shape, self.data, self.data_size, self.name)

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()  # the data is borrowed, so no copy owns it

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, {self.shape.dims}, data_size={self.data_size}, name={self.name!r})"
