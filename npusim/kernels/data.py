"""Making the kernels' tensors, and comparing their results with numpy's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_dtypes import finfo

from npusim.alignment import last_dim_align_base
from npusim.runtime.memory.arguments import empty
from npusim.tensors import DataType
from npusim.tensors.dtypes import Array
from npusim.tensors.layouts import nd_to_nz
from npusim.tensors.shapes import ceil_div

Tensor = tuple[Sequence[int], str]  # shape and dtype

FLOATS = ("float16", "bfloat16", "float32")
FP8 = ("float8_e4m3fn", "float8_e5m2")
SUMS = {"float16": "float32", "bfloat16": "float32", "int8": "int32", "float32": "float32"}
"""The cube's input types, each with the type in which it sums their products."""


def item_bytes(dtype: str) -> int:
    return DataType.of(dtype).bits // 8


def tensors(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], seed: int | None, spread: float = 1
) -> list[Any]:
    """Random inputs, then outputs of zeros; with no seed, tensors with no data.

    Floats lie around 0 with a standard deviation of `spread`, and integers take any value.
    """
    if seed is None:
        return [empty(*tensor) for tensor in (*inputs, *outputs)]
    rng = np.random.default_rng(seed)

    def random(shape: Sequence[int], dtype: DataType) -> Array:
        if dtype is DataType.BOOL:
            return rng.random(shape) < 0.5
        if dtype.is_float and (dtype.bits > 8 or dtype.label in FP8):
            return (spread * rng.standard_normal(shape, np.float32)).astype(dtype.numpy)
        return rng.integers(0, 1 << dtype.bits, shape, f"u{dtype.bits // 8}").view(dtype.numpy)

    zeros = [np.zeros(shape, DataType.of(dtype).numpy) for shape, dtype in outputs]
    return [*(random(shape, DataType.of(dtype)) for shape, dtype in inputs), *zeros]


def in_nz(matrices: Any) -> Any:
    """Row-major matrices, with data or without, as NZ."""
    if isinstance(matrices, np.ndarray):
        return nd_to_nz(matrices)
    (*batch, rows, columns), lanes = matrices.shape, last_dim_align_base(matrices.dtype)
    return empty((*batch, ceil_div(columns, lanes), ceil_div(rows, 16), 16, lanes), matrices.dtype)


def epsilon(dtype: object) -> float:
    """The gap from 1 to the next number of a floating-point type."""
    return float(_limits(dtype).eps)


def same_bits(output: Array, expected: Array) -> bool:
    word = f"u{output.itemsize}"
    return np.array_equal(output.view(word), expected.view(word))


def close(output: Array, exact: Array, roundings: int) -> bool:
    """Whether `output` is `exact` in its own dtype, give or take that many float32 roundings and its own."""
    tolerance = epsilon(output.dtype) + roundings * epsilon("float32")
    with np.errstate(over="ignore"):
        rounded = exact.astype(output.dtype).astype(np.float64)
    floor = float(_limits(output.dtype).smallest_subnormal)
    return np.allclose(output.astype(np.float64), rounded, tolerance, floor, equal_nan=True)


def is_sum_of_products(output: Array, exact: Array, terms: int) -> bool:
    """Whether `output` is `exact` but for its own rounding, and that of summing `terms` random products."""
    if output.dtype == np.int32:
        return np.array_equal(output, exact.astype(np.int64).astype(np.int32))
    summing = 8 * epsilon("float32") * terms
    return np.allclose(output.astype(np.float64), exact, epsilon(output.dtype), summing)


def _limits(dtype: object) -> Any:
    return finfo(DataType.of(dtype).numpy)  # type: ignore[no-untyped-call]
