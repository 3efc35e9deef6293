"""The scalar unit's conversions and bit counts. Each takes the 64 bits of its argument."""

import numpy as np

from npusim.api.declarations import cpp
from npusim.api.dtypes import DataType, float16, int32, int64, uint64
from npusim.api.numeric import number
from npusim.errors import InputError
from npusim.isa.vector.params import RoundMode
from npusim.isa.vector.rounding import convert
from npusim.program.unknown import Unknown

__all__ = [
    "count_bits_cnt_same_as_sign_bit", "scalar_cast", "scalar_count_leading_zero", "scalar_get_count_of_value",
    "scalar_get_sff_value",
]  # fmt: skip

_BITS = 64


@cpp("template <typename T, typename dtype, RoundMode roundMode> dtype {ScalarCast|Cast}(T value_in)")
def scalar_cast(value_in: float, dtype: DataType, round_mode: RoundMode) -> int | float:
    """A float32 as an int32 or a float16, rounded as asked and saturated."""
    if dtype not in (int32, float16):
        raise InputError(f"scalar_cast converts to int32 or float16, not to {dtype}")
    if isinstance(value_in, Unknown):
        return value_in
    result: int | float = convert(np.array([value_in], np.float32), dtype.element, round_mode).item()
    return result


@cpp("template <int countValue> int64_t {ScalarGetCountOfValue|GetBitCount}(uint64_t value_in)")
def scalar_get_count_of_value(value_in: int, count_value: int) -> int:
    """How many bits equal `count_value`."""
    return _bits_equal_to(value_in, count_value).bit_count()


@cpp("template <int countValue> int64_t {ScalarGetSFFValue|GetSFFValue}(uint64_t value_in)")
def scalar_get_sff_value(value_in: int, count_value: int) -> int:
    """The place of the lowest bit that equals `count_value`, or -1."""
    bits = _bits_equal_to(value_in, count_value)
    return (bits & -bits).bit_length() - 1


@cpp("int64_t {ScalarCountLeadingZero|CountLeadingZero}(uint64_t value_in)")
def scalar_count_leading_zero(value_in: int) -> int:
    return _BITS - _bits_equal_to(value_in, 1).bit_length()


@cpp("int64_t CountBitsCntSameAsSignBit(int64_t value_in)")
def count_bits_cnt_same_as_sign_bit(value_in: int) -> int:
    """How many bits after the sign bit equal it, unbroken; -1 if all do."""
    differing = _bits_equal_to(value_in, number(value_in, int64) >= 0)
    return _BITS - 1 - differing.bit_length() if differing else -1


def _bits_equal_to(value: int, bit: int) -> int:
    if bit not in (0, 1):
        raise InputError(f"count_value is a bit, 0 or 1, not {bit!r}")
    return int(number(value if bit else ~value, uint64))
