"""What Fixpipe does to each value on its way out of L0C: ReLU, then narrowing or quantisation."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from npusim.program.footprint import Array
from npusim.tensors.dtypes import DataType


class QuantModes(IntEnum):
    NoQuant = 0
    F322F16 = 1
    F322BF16 = 2
    DEQF16 = 3
    VDEQF16 = 4
    QF322B8_PRE = 5
    VQF322B8_PRE = 6
    REQ8 = 7
    VREQ8 = 8


class Conversion(NamedTuple):
    types: tuple[tuple[DataType, DataType], ...]  # (from, to)
    scaled: bool = False
    per_column: bool = False


_F32, _I32 = DataType.FP32, DataType.INT32
_F32_TO_BYTES = ((_F32, DataType.INT8), (_F32, DataType.UINT8))
_I32_TO_BYTES = ((_I32, DataType.INT8), (_I32, DataType.UINT8))

CONVERSIONS = {
    QuantModes.NoQuant: Conversion(((_F32, _F32), (_I32, _I32))),
    QuantModes.F322F16: Conversion(((_F32, DataType.FP16),)),
    QuantModes.F322BF16: Conversion(((_F32, DataType.BF16),)),
    QuantModes.DEQF16: Conversion(((_I32, DataType.FP16),), scaled=True),
    QuantModes.VDEQF16: Conversion(((_I32, DataType.FP16),), scaled=True, per_column=True),
    QuantModes.QF322B8_PRE: Conversion(_F32_TO_BYTES, scaled=True),
    QuantModes.VQF322B8_PRE: Conversion(_F32_TO_BYTES, scaled=True, per_column=True),
    QuantModes.REQ8: Conversion(_I32_TO_BYTES, scaled=True),
    QuantModes.VREQ8: Conversion(_I32_TO_BYTES, scaled=True, per_column=True),
}

# The 64-bit parameter of the scaled modes.
SCALE_MASK = 0xFFFF_E000  # a float32 without its low 13 bits
_SHIFT_AT = 32
_SHIFTS_BIT = 36
_OFFSET_AT = 37
SIGNED_BIT = 46


def converter(
    mode: QuantModes, result: DataType, relu: bool, scalar: int = 0, may_shift: bool = False
) -> Callable[..., Array] | None:
    """A function of the values and, in a per-column mode, of their parameters. None if no bit changes."""
    if mode is QuantModes.NoQuant and not relu:
        return None
    scaled, dtype = CONVERSIONS[mode].scaled, result.numpy
    shared = np.array([scalar], np.uint64)

    def convert(values: Array, parameters: Array = shared) -> Array:
        if relu:
            values = np.where(values < 0, 0, values)
        if scaled:
            words = parameters.view(np.int64)
            values = _scale(values, words, may_shift)
            if result.bits == 8:
                values = _to_bytes(values, words)
        return values.astype(dtype, copy=False)

    return convert


def _scale(values: Array, words: Array, may_shift: bool) -> Array:
    shifts = words >> _SHIFTS_BIT & 1
    if may_shift and shifts.any():
        narrowed = (values >> (words >> _SHIFT_AT & 0xF) + 1).clip(-(1 << 15), (1 << 15) - 1)
        values = np.where(shifts, narrowed, values)
    scaled: Array = values.astype(np.float32) * (words & SCALE_MASK).astype(np.uint32).view(np.float32)
    return scaled


def _to_bytes(values: Array, words: Array) -> Array:
    offset = ((words >> _OFFSET_AT & 0x1FF) ^ 0x100) - 0x100  # nine bits, two's complement
    lowest = -128 * (words >> SIGNED_BIT & 1)
    rounded = np.rint(np.nan_to_num(values).clip(-256, 255)).astype(np.int16)
    saturated: Array = (rounded + offset).clip(lowest, lowest + 255)
    return saturated
