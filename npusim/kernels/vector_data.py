"""Checking the fields of the vector kernels' problems, and making and comparing their tensors."""

from collections.abc import Collection
from operator import index
from typing import Any

import numpy as np
from ml_dtypes import finfo

from npusim.errors import InputError
from npusim.runtime.arguments import empty
from npusim.tensors import DataType
from npusim.tensors.dtypes import Array

FLOATS = ("float16", "bfloat16", "float32")


def settle_count(problem: Any, field: str, least: int = 1) -> None:
    """Make a field a plain int, or refuse it."""
    given = getattr(problem, field)
    if not hasattr(given, "__index__") or index(given) < least:
        raise InputError(f"{problem.name}: {field} must be a whole number of at least {least}, not {given!r}")
    object.__setattr__(problem, field, index(given))


def settle_dtype(problem: Any, names: Collection[str] = (), widths: Collection[int] = (1, 2, 4, 8)) -> None:
    """Give the field `dtype` its usual spelling, or refuse it. `widths` are in bytes."""
    dtype = DataType.of(problem.dtype)
    if names and dtype.label not in names:
        raise InputError(f"{problem.name} takes {', '.join(names)}, not {dtype.label}")
    if dtype.bits / 8 not in widths:
        sizes = ", ".join(map(str, widths))
        raise InputError(
            f"{problem.name} takes elements of {sizes} bytes, and {dtype.label} has {dtype.bits} bits"
        )
    object.__setattr__(problem, "dtype", dtype.label)


def item_bytes(dtype: str) -> int:
    return DataType.of(dtype).bits // 8


def random_input(shape: tuple[int, ...], dtype: str, rng: np.random.Generator | None) -> Any:
    """Floats around 0, or any integers; with no generator, a tensor with no data."""
    if rng is None:
        return empty(shape, dtype)
    kind = DataType.of(dtype)
    if kind is DataType.BOOL:
        return rng.random(shape) < 0.5
    if kind.is_float and kind.bits > 8:
        return (3 * rng.standard_normal(shape, np.float32)).astype(kind.numpy)
    return rng.integers(0, 1 << kind.bits, shape, f"u{kind.bits // 8}").view(kind.numpy)


def blank_output(shape: tuple[int, ...], dtype: str, rng: np.random.Generator | None) -> Any:
    return empty(shape, dtype) if rng is None else np.zeros(shape, DataType.of(dtype).numpy)


def generator(seed: int | None) -> np.random.Generator | None:
    return None if seed is None else np.random.default_rng(seed)


def same_bits(output: Array, expected: Array) -> bool:
    word = f"u{output.itemsize}"
    return np.array_equal(output.view(word), expected.view(word))


def close(output: Array, exact: Array, roundings: int) -> bool:
    """Whether `output` is `exact` in its own dtype, give or take that many float32 roundings and its own."""
    limits = finfo(output.dtype)  # type: ignore[no-untyped-call]
    tolerance = float(limits.eps) + roundings * float(np.finfo(np.float32).eps)
    with np.errstate(over="ignore"):
        rounded = exact.astype(output.dtype).astype(np.float64)
    floor = float(limits.smallest_subnormal)
    return bool(np.allclose(output.astype(np.float64), rounded, tolerance, floor, equal_nan=True))
