"""Element types, and the packing of the 4-bit ones."""

from enum import IntEnum
from functools import cache
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from npusim.errors import InputError, did_you_mean

Array = NDArray[Any]
Bytes = NDArray[np.uint8]


class UnknownDtype(InputError):
    """A file does not record its dtype, and none was given."""


class DataType(IntEnum):
    """An element type. The value is pypto's, as tensor files store it; `cann_id` is CANN's.

    `bits` is the width in memory and `label` the name that messages print.
    """

    bits: int
    cann_id: int
    label: str
    _array_type: str

    INT4 = 0, 4, 29, "int4", "ml_dtypes.int4"
    INT8 = 1, 8, 2, "int8", "numpy.int8"
    INT16 = 2, 16, 6, "int16", "numpy.int16"
    INT32 = 3, 32, 3, "int32", "numpy.int32"
    INT64 = 4, 64, 9, "int64", "numpy.int64"
    FP8 = 5, 8, 28, "float8", "ml_dtypes.float8_e4m3fn"
    FP16 = 6, 16, 1, "float16", "numpy.float16"
    FP32 = 7, 32, 0, "float32", "numpy.float32"
    BF16 = 8, 16, 27, "bfloat16", "ml_dtypes.bfloat16"
    HF4 = 9, 4, 28, "hifloat4", ""
    HF8 = 10, 8, 34, "hifloat8", "en_dtypes.hifloat8"
    UINT8 = 11, 8, 4, "uint8", "numpy.uint8"
    UINT16 = 12, 16, 7, "uint16", "numpy.uint16"
    UINT32 = 13, 32, 8, "uint32", "numpy.uint32"
    UINT64 = 14, 64, 10, "uint64", "numpy.uint64"
    BOOL = 15, 8, 12, "bool", "numpy.bool_"
    DOUBLE = 16, 64, 11, "float64", "numpy.float64"
    FP8E4M3 = 17, 8, 36, "float8_e4m3fn", "ml_dtypes.float8_e4m3fn"
    FP8E5M2 = 18, 8, 35, "float8_e5m2", "ml_dtypes.float8_e5m2"
    FP8E8M0 = 19, 8, 37, "float8_e8m0fnu", "ml_dtypes.float8_e8m0fnu"
    FP4_E2M1X2 = 20, 8, 40, "float4_e2m1x2", "numpy.uint8"
    FP4_E1M2X2 = 21, 8, 41, "float4_e1m2x2", "numpy.uint8"
    FP4_E2M1 = 22, 4, 40, "float4_e2m1", "en_dtypes.float4_e2m1"
    FP4_E1M2 = 23, 4, 41, "float4_e1m2", "en_dtypes.float4_e1m2"

    def __new__(
        cls, value: int, bits: int = 0, cann_id: int = 0, label: str = "", array_type: str = ""
    ) -> Self:
        member = int.__new__(cls, value)
        member._value_ = value
        member.bits, member.cann_id, member.label, member._array_type = bits, cann_id, label, array_type
        return member

    def __bool__(self) -> bool:
        return True  # INT4 has the value 0, and `dtype or default` must not lose it

    def __str__(self) -> str:
        return self.label

    @property
    def numpy(self) -> np.dtype[Any]:
        """The array type that holds one element (a 4-bit one takes a byte). InputError if there is none."""
        return _array_dtype(self)

    @property
    def is_float(self) -> bool:
        """Whether one element is one floating-point number; a packed FP4 pair is not."""
        return "float" in self.label and not self.label.endswith("x2")

    @property
    def pads_rows(self) -> bool:
        """Whether each row starts on a new byte though elements are 4 bits wide; INT4 and HF4 run on."""
        return self in (DataType.FP4_E2M1, DataType.FP4_E1M2)

    @classmethod
    def of(cls, dtype: object) -> "DataType":
        """The member for a DataType, its value, a name in any case, or a numpy or torch dtype.

        As in C, the names "float" and "int" mean 32 bits. Raises InputError for anything else.
        """
        if isinstance(dtype, DataType):
            return dtype
        if isinstance(dtype, np.dtype | type):
            return _from_array_type(dtype)
        name = str(dtype).strip().casefold()
        for prefix in ("torch.", "numpy.", "np.", "datatype.", "dt_"):
            name = name.removeprefix(prefix)
        if name not in _BY_NAME:
            hint = did_you_mean(name, (member.label for member in cls))
            raise InputError(f"{dtype!r} is not a data type of the NPU.{hint}")
        return _BY_NAME[name]


_BY_NAME = {
    **{name: dtype for dtype in DataType for name in (dtype.name.casefold(), dtype.label, str(dtype.value))},
    "int": DataType.INT32,
    "half": DataType.FP16,
    "float": DataType.FP32,
    "single": DataType.FP32,
    "bool_": DataType.BOOL,
    "float4_e2m1fn": DataType.FP4_E2M1,
    "float4_e2m1fn_x2": DataType.FP4_E2M1X2,
}


@cache
def _from_array_type(dtype: np.dtype[Any] | type) -> DataType:
    return DataType.of(np.dtype(dtype).name)


@cache
def _array_dtype(dtype: DataType) -> np.dtype[Any]:
    if not dtype._array_type:
        raise InputError(f"{dtype.label} has no numpy type; work on the tensor's bytes instead")
    module, name = dtype._array_type.split(".")
    try:
        scalar_type: type = getattr(import_module(module), name)
    except ImportError as error:
        raise InputError(f"{dtype.label} values need {module}: pip install {module}") from error
    return np.dtype(scalar_type)


def pack_nibbles(array: Array, *, high_first: bool = False) -> Bytes:
    """Packs 4-bit elements, held one per byte, in pairs along the last axis; an odd row ends in zero.

    The even element takes the low nibble, as on the chip; pypto's interpreter has it `high_first`.
    """
    if array.dtype.itemsize != 1:
        if array.dtype.kind not in "iu":
            raise InputError(f"only 4-bit types and integers pack into nibbles, not {array.dtype}")
        array = array.astype(np.uint8)
    codes = np.atleast_1d(array).view(np.uint8) & np.uint8(0xF)
    packed = codes[..., 0::2].copy()
    packed[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return swap_nibbles(packed) if high_first else packed


def unpack_nibbles(packed: Bytes, dtype: object, *, high_first: bool = False) -> Array:
    """The inverse of `pack_nibbles`: twice as long a last axis, in `dtype`. UINT8 gives the bare codes."""
    element = DataType.of(dtype)
    if element.bits != 4 and element is not DataType.UINT8:
        raise InputError(f"{element.label} is not a 4-bit type")
    codes = np.empty((*packed.shape[:-1], 2 * packed.shape[-1]), np.uint8)
    pairs = swap_nibbles(packed) if high_first else packed
    codes[..., 0::2] = pairs & 0xF
    codes[..., 1::2] = pairs >> 4
    return codes.view(element.numpy)


def swap_nibbles(data: Bytes) -> Bytes:
    """Turns low-first pairs into high-first ones, and back."""
    return (data << 4 | data >> 4).astype(np.uint8, copy=False)
