"""The arithmetic of Mmad: which types multiply where, and how their bits become numbers for BLAS."""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np

from npusim.program.footprint import Array
from npusim.tensors.dtypes import DataType, unpack_nibbles

_T = DataType
_ALL = (1001, 2002, 2201, 3002, 3510)
FP8 = (_T.FP8E4M3, _T.FP8E5M2)
FP4 = (_T.FP4_E2M1, _T.FP4_E1M2)
SYNONYMS = {_T.FP8: _T.FP8E4M3}

# (A, B, C): the architectures that have it.
PRODUCTS: dict[tuple[DataType, DataType, DataType], tuple[int, ...]] = {
    (_T.FP16, _T.FP16, _T.FP32): _ALL,
    (_T.INT8, _T.INT8, _T.INT32): _ALL,
    (_T.FP32, _T.FP32, _T.FP32): (2201, 3002, 3510),
    (_T.BF16, _T.BF16, _T.FP32): (2201, 3002, 3510),
    (_T.INT4, _T.INT4, _T.INT32): (2002, 2201, 3002),
    **{(a, b, _T.FP32): (3510,) for a, b in product(FP8, FP8)},
    (_T.HF8, _T.HF8, _T.FP32): (3510,),
    **{(a, b, _T.FP32): (3510,) for a, b in product(FP4, FP4)},
    (_T.FP16, _T.FP16, _T.FP16): (1001, 2002),
    (_T.UINT8, _T.INT8, _T.INT32): (1001, 2002),
    (_T.UINT8, _T.UINT8, _T.INT32): (2002,),
    (_T.UINT8, _T.UINT8, _T.UINT32): (1001,),
}

_HF32_DROPS = 13  # of float32's 23 fraction bits
_FLOAT32_IS_EXACT_TO = 1 << 24

Decoder = Callable[[Array], Array]


def cell_type(dtype: DataType) -> str:
    """The unsigned type that holds an element's bits, or those of a 4-bit pair."""
    return f"u{max(dtype.bits // 8, 1)}"


def decoder(dtype: DataType, k: int, hf32: bool, ties_to_zero: bool) -> Decoder:
    """Turns cells into floats wide enough that an integer product over `k` is exact."""
    if dtype is _T.FP32:
        if not hf32:
            return lambda cells: cells.view(np.float32)
        return lambda cells: _to_hf32(cells, ties_to_zero)
    if dtype is _T.BF16:
        return lambda cells: np.left_shift(cells, 16, dtype=np.uint32, order="C").view(np.float32)
    if dtype in (_T.INT8, _T.UINT8):
        largest = 128 if dtype is _T.INT8 else 255
        wide = np.float32 if k * largest**2 <= _FLOAT32_IS_EXACT_TO else np.float64
        return lambda cells: cells.view(dtype.numpy).astype(wide, order="C")
    if dtype.bits == 4:
        return lambda cells: _values(dtype).take(cells, axis=0)
    return lambda cells: _values(dtype).take(cells, mode="wrap")


@cache
def _values(dtype: DataType) -> Array:
    """The value of every bit pattern: a look-up is faster than numpy's conversion."""
    codes = np.arange(1 << max(dtype.bits, 8)).astype(cell_type(dtype))
    elements = unpack_nibbles(codes[:, None], dtype) if dtype.bits == 4 else codes.view(dtype.numpy)
    return elements.astype(np.float32)


def _to_hf32(bits: Array, ties_to_zero: bool) -> Array:
    rounded = bits + ((1 << _HF32_DROPS - 1) - 1) + (0 if ties_to_zero else bits >> _HF32_DROPS & 1)
    values = bits.view(np.float32)
    return np.where(np.isnan(values), values, (rounded >> _HF32_DROPS << _HF32_DROPS).view(np.float32))
