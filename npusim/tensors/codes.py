"""Between a tensor's bytes and its codes: one unsigned integer per element, holding its bits.

Codes exist for every dtype, with or without a numpy type, so windows and files work on them.
"""

from typing import Any

import numpy as np

from npusim.tensors.dtypes import Array, Bytes, DataType, pack_nibbles, unpack_nibbles
from npusim.tensors.shapes import Shape, element_count, packed_shape


def code_type(dtype: DataType) -> np.dtype[Any]:
    """The unsigned type that holds one element's bits."""
    return np.dtype(f"u{max(1, dtype.bits // 8)}")


def to_codes(dtype: DataType, shape: Shape, data: Bytes) -> Array:
    """The codes in exactly a tensor's bytes: a view of them, or for 4-bit types a copy."""
    shape = shape or (0,)
    if dtype.bits > 4:
        return data.view(code_type(dtype)).reshape(shape)
    if dtype.pads_rows:
        return unpack_nibbles(data.reshape(packed_shape(dtype, shape)), DataType.UINT8)[..., : shape[-1]]
    return unpack_nibbles(data, DataType.UINT8)[: element_count(shape)].reshape(shape)


def flat_bytes(array: Array) -> Bytes:
    """An array's memory in row-major order; a view if it is C-contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def to_bytes(dtype: DataType, elements: Array) -> Bytes:
    """The flat bytes of codes or values; a view where they are whole bytes and C-contiguous."""
    if dtype.bits > 4:
        return flat_bytes(elements)
    return pack_nibbles(elements if dtype.pads_rows else elements.reshape(-1)).reshape(-1)


def native(array: Array) -> Array:
    """The array itself, or a copy if its bytes are in the other order."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
