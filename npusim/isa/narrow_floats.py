"""Rounding into the float types of 8 and 4 bits, whose few values fit in a table."""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from npusim.program.footprint import Array
from npusim.tensors.dtypes import DataType

Rounding = Literal["rint", "floor", "ceil", "round", "trunc", "hybrid"]

_HYBRID_NEAREST = (2.0**-3, 2.0**4)  # hybrid rounding takes the nearest value in this range of sizes
_HYBRID_LEAST = 2.0**-23


class _Scale(NamedTuple):
    """A type's sizes from zero up. One more follows the largest, and stands for overflow."""

    sizes: Array
    codes: Array
    sign: int
    nan: int


def to_narrow(
    values: Array, dtype: DataType, rounding: Rounding, saturates: bool = True, keeps_nan: bool = False
) -> Array:
    """`values` in `dtype`. Saturation gives the largest value for an overflow and, unless it `keeps_nan`, 0 for NaN."""
    scale = _scale(dtype)
    wide, last = values.astype(np.float64), len(scale.sizes) - 1
    size, negative = np.minimum(np.abs(np.nan_to_num(wide)), scale.sizes[last]), np.signbit(wide)
    below = np.minimum(np.searchsorted(scale.sizes, size, "right") - 1, last - 1)
    part = (size - scale.sizes[below]) / np.diff(scale.sizes)[below]
    match rounding:
        case "rint":
            up = (part > 0.5) | ((part == 0.5) & (scale.codes[below] % 2 == 1))
        case "round":
            up = part >= 0.5
        case "hybrid":
            up = _hybrid(values, size, part)
        case _:
            up = (part > 0) & (rounding != "trunc") & (negative == (rounding == "floor"))
    index = np.minimum(below + (up | (part == 1)), last - (saturates or dtype.bits == 4))
    signed = negative & ((index > 0) | (scale.nan != scale.sign))  # hifloat8 has NaN in place of -0
    codes = np.where(signed, scale.codes[index] | scale.sign, scale.codes[index])
    codes = np.where(np.isnan(wide), 0 if saturates and not keeps_nan else scale.nan, codes)
    return codes.astype(np.uint8).view(dtype.numpy)


def _hybrid(values: Array, size: Array, part: Array) -> Array:
    """Away from 1, the source's own low bits stand in for the random number of a stochastic rounding."""
    if values.dtype == np.float16:
        steps, threshold = 4, (values.view(np.uint16) & 1) * 2 + 1
    else:
        steps, threshold = 1 << 14, values.astype(np.float32).view(np.uint32) & 0x3FFF
    near_one = (size >= _HYBRID_NEAREST[0]) & (size < _HYBRID_NEAREST[1])
    return np.where(near_one, part >= 0.5, (np.floor(part * steps) >= threshold) & (size >= _HYBRID_LEAST))


@cache
def _scale(dtype: DataType) -> _Scale:
    sign = 1 << dtype.bits - 1
    every = np.arange(2 * sign, dtype=np.uint8).view(dtype.numpy).astype(np.float32).astype(np.float64)
    finite = np.flatnonzero(np.isfinite(every[:sign]))
    codes = finite[np.argsort(every[finite])]
    sizes = every[codes]
    nans, infinite = np.flatnonzero(np.isnan(every)), np.flatnonzero(np.isinf(every))
    nan = int(nans[nans <= sign].max()) if len(nans) else 0
    # The step above hifloat8's largest value is twice the one below, as a new exponent starts there.
    beyond = sizes[-1] + (sizes[-1] - sizes[-2]) * (2 if dtype is DataType.HF8 else 1)
    return _Scale(
        np.append(sizes, beyond), np.append(codes, infinite[0] if len(infinite) else nan), sign, nan
    )
