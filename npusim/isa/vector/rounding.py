"""Conversions between element types, rounded once and saturated."""

from collections.abc import Callable
from math import copysign, isfinite
from typing import Any

import numpy as np

from npusim.isa.narrow_floats import Rounding, to_narrow
from npusim.isa.vector.params import RoundMode
from npusim.program.footprint import Array
from npusim.program.plan import Saturation
from npusim.program.unknown import UNKNOWN_OPERAND, Unknown
from npusim.tensors import DataType

Scalar = int | float | str  # a str only as `scalar_key` gives it

_DOUBLE_BITS = 53
# The largest finite value, and the point halfway from there to the next power of two.
_LIMITS = {DataType.FP16: (65504.0, 65520.0), DataType.BF16: (255 * 2.0**120, 511 * 2.0**119)}
_NARROW = (
    DataType.HF8,
    DataType.FP8,
    DataType.FP8E4M3,
    DataType.FP8E5M2,
    DataType.FP4_E2M1,
    DataType.FP4_E1M2,
)
_NARROW_ROUNDINGS: tuple[Rounding, ...] = (
    "rint",
    "rint",
    "floor",
    "ceil",
    "round",
    "trunc",
    "trunc",
    "hybrid",
)


def _half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _to_odd(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where((whole != x) & (whole % 2 == 0), whole + np.sign(x), whole)


TO_WHOLE: dict[int, Callable[[Array], Array]] = {
    RoundMode.CAST_NONE: np.rint,
    RoundMode.CAST_RINT: np.rint,
    RoundMode.CAST_FLOOR: np.floor,
    RoundMode.CAST_CEIL: np.ceil,
    RoundMode.CAST_ROUND: _half_away,
    RoundMode.CAST_TRUNC: np.trunc,
    RoundMode.CAST_ODD: _to_odd,
}


def convert(values: Array, dtype: DataType, mode: int = RoundMode.CAST_RINT) -> Array:
    """`values` in `dtype`. A finite value out of range saturates, and NaN becomes the integer 0."""
    if dtype.is_float:
        return _to_float(values, dtype, mode)
    low, high = (-8, 7) if dtype is DataType.INT4 else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
    result: Array
    if values.dtype.kind in "iu":
        own = np.iinfo(values.dtype)
        result = np.clip(values, max(low, own.min), min(high, own.max))
    else:
        whole = TO_WHOLE[mode](np.nan_to_num(values.astype(np.float64)))
        result = np.clip(whole, low, high).astype(np.int8 if dtype is DataType.INT4 else dtype.numpy)
        result[whole >= high] = high  # a double cannot hold the largest 64-bit integers
    return result.astype(dtype.numpy, copy=False)


def convert_or_overflow(values: Array, dtype: DataType, mode: int, saturation: Saturation) -> Array:
    """Like `convert`, but as the core's switches say: floats may overflow, and integers may keep their low bits."""
    if dtype in _NARROW:
        keeps_nan = saturation.keeps_nan and dtype is not DataType.HF8
        saturates = saturation.floats or saturation.per_call
        return to_narrow(values, dtype, _NARROW_ROUNDINGS[mode], saturates, keeps_nan)
    if saturation.per_call:  # the vendor's Cast then asks for saturation
        return convert(values, dtype, mode)
    if not (saturation.casts or dtype.is_float):
        whole = values if values.dtype.kind in "iu" else convert(values, DataType.INT64, mode)
        return (((whole + 8 & 15) - 8).astype(np.int8) if dtype.bits == 4 else whole).astype(dtype.numpy)
    result = convert(values, dtype, mode)
    if dtype not in _LIMITS or mode in (RoundMode.CAST_TRUNC, RoundMode.CAST_ODD):
        return result
    largest, halfway = _LIMITS[dtype]
    if not (np.abs(result) == largest).any():
        return result
    exact = values.astype(np.float64)
    if mode in (RoundMode.CAST_CEIL, RoundMode.CAST_FLOOR):
        overflows = (exact if mode == RoundMode.CAST_CEIL else -exact) > largest
    else:
        overflows = np.abs(exact) >= halfway
    return np.where(overflows, np.copysign(np.inf, exact).astype(dtype.numpy), result)


def _to_float(values: Array, dtype: DataType, mode: int) -> Array:
    if dtype in _NARROW:
        return to_narrow(values, dtype, _NARROW_ROUNDINGS[mode])
    if dtype is DataType.FP32 and values.dtype.itemsize <= 2:
        return values.astype(np.float32)
    if dtype is DataType.FP16 and values.dtype == np.float32 and mode <= RoundMode.CAST_RINT:
        nearest = values.astype(np.float16)
        if not np.isinf(nearest).any():
            return nearest
    exact = _as_double(values)
    if dtype is DataType.DOUBLE and values.dtype == np.int64:
        return _long_to_double(values, mode)
    from ml_dtypes import finfo

    limits = finfo(dtype.numpy)  # type: ignore[no-untyped-call]
    last_place = np.maximum(np.frexp(exact)[1] - 1, limits.minexp) - limits.nmant
    rounded = np.ldexp(TO_WHOLE[mode](np.ldexp(exact, -last_place)), last_place)
    largest = float(limits.max)
    return np.where(np.isfinite(exact), np.clip(rounded, -largest, largest), exact).astype(dtype.numpy)


def _long_to_double(values: Array, mode: int) -> Array:
    """Rounds in units of a double's last place. The bits above the lowest 12 are an even number of those."""
    low = values & 0xFFF
    high = (values - low).astype(np.float64)
    unit = np.maximum(np.minimum(*(np.spacing(np.abs(high + side)) for side in (0, 4096))), 1)
    if mode in (RoundMode.CAST_ROUND, RoundMode.CAST_TRUNC):  # these two go by the sign
        low, high = low - 4096 * (values < 0), high + 4096 * (values < 0)
    result: Array = high + TO_WHOLE[mode](low / unit) * unit
    return result


def _as_double(values: Array) -> Array:
    """Exact, but for 64-bit integers: their lost bits leave a sticky bit, so a later rounding is right."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        spare = (1 << 64 - _DOUBLE_BITS) - 1
        sticky = np.where(values & spare, (values | spare) - spare | spare + 1, values)
        values = np.where(np.abs(values.astype(np.float64)) >= 2**_DOUBLE_BITS, sticky, values)
    return values.astype(np.float64)


def scalar_key(scalar: Any) -> Scalar:
    """A scalar operand as part of a plan's key, in which -0.0 must not equal 0.0."""
    if isinstance(scalar, Unknown):
        return UNKNOWN_OPERAND
    key: Scalar = scalar or ("-0.0" if copysign(1, scalar) < 0 else 0)
    return key


@np.errstate(all="ignore")
def element(scalar: Scalar, dtype: DataType) -> Array:
    """A scalar operand converted as C would: floats round, integers truncate and wrap."""
    number = float(scalar) if isinstance(scalar, str) else scalar
    if dtype.is_float:
        return np.array(float(number)).astype(dtype.numpy)
    whole = int(number) if isfinite(number) else 0
    return np.array(whole % (1 << 64), np.uint64).astype(dtype.numpy)


def without_subnormals(values: Array) -> Array:
    ranged_as = values.dtype if values.dtype.kind == "f" else np.float32  # bfloat16 has float32's exponents
    tiny = np.abs(values) < np.finfo(ranged_as).tiny
    return np.where(tiny, np.copysign(np.zeros_like(values), values), values) if tiny.any() else values


def flushing(function: Callable[..., Array], *sources: Array) -> Array:
    """`function` with subnormal sources and results taken for zero. The result has the sources' type."""
    exact = function(*map(without_subnormals, sources))
    return without_subnormals(exact.astype(sources[0].dtype, copy=False))
