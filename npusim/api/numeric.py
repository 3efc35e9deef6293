"""Scalar arithmetic as the chip's C++ does it, on plain Python numbers."""

import math
from operator import index
from typing import Any

import numpy as np
from greenlet import getcurrent

from npusim.api.dtypes import DataType
from npusim.errors import InputError
from npusim.program.unknown import Unknown

__all__ = ["ceildiv", "number"]


def number(value: Any, dtype: DataType) -> int | float:
    """`value` converted as by a C cast: an integer type truncates and wraps, a float type rounds."""
    if dtype.is_float():
        with np.errstate(over="ignore"):
            return float(dtype.element.numpy.type(float(value)))
    if dtype.is_void():
        raise InputError("a number cannot be converted to void")
    bits = dtype.bitwidth
    if bits == 1:
        return int(bool(value))
    lowest = -(1 << bits - 1) if dtype.is_signed() else 0
    try:
        whole = index(value)
    except TypeError:
        # C leaves this undefined for NaN and infinity.
        whole = int(value) if math.isfinite(value) else lowest
    return (whole - lowest) % (1 << bits) + lowest


def typed(value: Any, dtype: DataType) -> Any:
    """A value of that dtype, marked as such if the running kernel's language keeps track of it."""
    core = getattr(getcurrent(), "core", None)
    mark = None if core is None else core.machine.frontend.scalar_types.get(dtype.name)
    return value if mark is None or isinstance(value, Unknown) else mark(value)


def typed_number(value: Any, dtype: DataType) -> Any:
    return value if isinstance(value, Unknown) else typed(number(value, dtype), dtype)


def integer(value: Any) -> int:
    """A size, count or offset. pyasc truncates a float here, such as `/` gives for two constants."""
    if not isinstance(value, float):
        return index(value)
    if not math.isfinite(value):
        raise InputError(f"a size, count or offset cannot be {value}")
    return int(value)


def ceildiv(x: Any, y: Any) -> Any:
    """`x / y` rounded up, for sizes; works on the host too."""
    return (x + y - 1) // y
