"""A tensor on the host: dtype, shape and bytes."""

from typing import Any

import numpy as np

from npusim.tensors.dtypes import Array, Bytes, DataType, pack_nibbles, unpack_nibbles
from npusim.tensors.shapes import (
    ShapeLike,
    data_size,
    element_count,
    extents,
    packed_shape,
)
from npusim.tensors.storage import Storage


class RawTensorData:
    """Row-major elements in a `Storage`, 4-bit types packed two to a byte."""

    def __init__(
        self, dtype: object = DataType.UINT8, shape: ShapeLike = (), storage: Storage | None = None
    ) -> None:
        self.dtype = DataType.of(dtype)
        self.shape = extents(shape)
        self.storage = Storage(self.nbytes) if storage is None else storage

    @classmethod
    def from_numpy(cls, array: Array) -> "RawTensorData":
        """Shares a C-contiguous array's memory; copies any other."""
        dtype = DataType.of(array.dtype)
        array = np.ascontiguousarray(
            array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None
        )
        if dtype.bits == 4:
            data = pack_nibbles(array if dtype.pads_rows else array.reshape(-1)).reshape(-1)
        else:
            data = array.reshape(-1).view(np.uint8)
        return cls(dtype, array.shape, Storage.over(data))

    @classmethod
    def from_torch(cls, tensor: Any) -> "RawTensorData":
        """Shares a contiguous CPU tensor's memory."""
        import torch

        data = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
        return cls(tensor.dtype, tuple(tensor.shape) or (1,), Storage.over(data))

    @property
    def data(self) -> Bytes:
        """The storage as a flat uint8 array."""
        return self.storage.data

    @property
    def nbytes(self) -> int:
        return data_size(self.dtype, self.shape)

    def to_numpy(self) -> Array:
        shape = self.shape or (0,)
        data = self.data[: self.nbytes]
        if self.dtype.bits > 4:
            return data.view(self.dtype.numpy).reshape(shape)
        if self.dtype.pads_rows:
            return unpack_nibbles(data.reshape(packed_shape(self.dtype, shape)), self.dtype)[..., : shape[-1]]
        return unpack_nibbles(data, self.dtype)[: element_count(shape)].reshape(shape)
