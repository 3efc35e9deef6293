"""Arguments for the cube kernels, and the comparison of their results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npusim.runtime.arguments import empty
from npusim.tensors.dtypes import DataType

Tensor = tuple[Sequence[int], str]  # shape and dtype

SUMS = {"float16": "float32", "bfloat16": "float32", "int8": "int32", "float32": "float32"}
"""The input types, each with the type in which the cube sums their products."""
ROUNDING = {"float16": 2**-11, "bfloat16": 2**-8, "float32": 2**-24, "int32": 0}


def size_of(dtype: str) -> int:
    return DataType.of(dtype).bits // 8


def nbytes_of(*tensors: Tensor) -> int:
    return sum(empty(*tensor).nbytes for tensor in tensors)


def tensors(inputs: Sequence[Tensor], outputs: Sequence[Tensor], seed: int | None) -> list[Any]:
    """Random inputs, then outputs of zeros; with no seed, tensors with no data."""
    if seed is None:
        return [empty(*tensor) for tensor in (*inputs, *outputs)]
    rng = np.random.default_rng(seed)

    def random(shape: Sequence[int], dtype: str) -> NDArray[Any]:
        if dtype == "int8":
            return rng.integers(-128, 128, shape, np.int8)
        return rng.standard_normal(shape, np.float32).astype(DataType.of(dtype).numpy)

    zeros = [np.zeros(shape, DataType.of(dtype).numpy) for shape, dtype in outputs]
    return [*(random(*tensor) for tensor in inputs), *zeros]


def is_sum_of_products(result: NDArray[Any], exact: NDArray[np.float64], terms: int, dtype: str) -> bool:
    """Whether `result` is `exact` but for its own rounding, and that of summing `terms` random products."""
    if dtype == "int32":
        return np.array_equal(result, exact.astype(np.int64).astype(np.int32))
    summing = 16 * ROUNDING["float32"] * terms
    return np.allclose(result.astype(np.float64), exact, rtol=2 * ROUNDING[dtype], atol=summing)
