"""Random tensors of every dtype."""

import numpy as np
import pytest
from hypothesis import strategies as st

from npusim.tensors import DataType, RawTensorData

every_dtype = pytest.mark.parametrize("dtype", DataType, ids=lambda dtype: dtype.name)
shapes = st.lists(st.integers(1, 5), min_size=1, max_size=4).map(tuple)


def random_codes(dtype, shape, seed=0):
    top = 1 if dtype is DataType.BOOL else 2**dtype.bits - 1
    unsigned = f"u{max(1, dtype.bits // 8)}"
    return np.random.default_rng(seed).integers(0, top, shape, unsigned, endpoint=True)


def reference_bytes(dtype, codes):
    """The stored form, one element at a time: low nibble first, and FP4 rows start on a byte."""
    if dtype.bits > 4:
        return codes.tobytes()
    rows = codes.reshape(-1, codes.shape[-1]) if dtype.name.startswith("FP4") else [codes.ravel()]
    packed = bytearray()
    for row in rows:
        values = [*map(int, row), 0]
        packed.extend(values[at] + 16 * values[at + 1] for at in range(0, len(row), 2))
    return bytes(packed)


def tensor_of(dtype, codes):
    return RawTensorData.from_bytes(dtype, codes.shape, reference_bytes(dtype, codes))
