"""The special functions that numpy lacks, on float64 arrays."""

import math
from collections.abc import Callable

import numpy as np

from npusim.program.footprint import Array

_SERIES_FROM = 10  # digamma's asymptotic series is good to 1e-12 from here up


def _each(function: Callable[[float], float], x: Array) -> Array:
    return np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _is_pole(x: Array) -> Array:
    poles: Array = (x <= 0) & (x == np.floor(x))
    return poles


def erf(x: Array) -> Array:
    return _each(math.erf, x)


def erfc(x: Array) -> Array:
    return _each(math.erfc, x)


def lgamma(x: Array) -> Array:
    return _each(math.lgamma, np.where(_is_pole(x), np.inf, x))


def digamma(x: Array) -> Array:
    """By reflection for negative x, then the recurrence, then the asymptotic series."""
    positive = np.where(x < 0, 1 - x, x)
    far = positive + _SERIES_FROM
    series = np.polyval([-1 / 240, 1 / 252, -1 / 120, 1 / 12, 0], far**-2)
    value = np.log(far) - 0.5 / far - series - sum(1 / (positive + step) for step in range(_SERIES_FROM))
    reflected = np.where(_is_pole(x), np.nan, value - np.pi / np.tan(np.pi * x))
    return np.where(x < 0, reflected, value)
