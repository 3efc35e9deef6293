"""What Fixpipe does to each value on its way out of L0C: ReLU, then narrowing or quantisation."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from npusim.isa.narrow_floats import Rounding, to_narrow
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
    QF322FP8_PRE = 9
    VQF322FP8_PRE = 10
    QF322HIF8_PRE = 11
    VQF322HIF8_PRE = 12
    QF322HIF8_PRE_HYBRID = 13
    VQF322HIF8_PRE_HYBRID = 14
    QS322BF16_PRE = 15
    VQS322BF16_PRE = 16
    QF322F16_PRE = 17
    VQF322F16_PRE = 18
    QF322BF16_PRE = 19
    VQF322BF16_PRE = 20
    QF322F32_PRE = 21
    VQF322F32_PRE = 22


class Conversion(NamedTuple):
    types: tuple[tuple[DataType, DataType], ...]  # (from, to)
    scaled: bool = False
    per_column: bool = False
    only_on: int | None = None  # an architecture
    rounding: Rounding = "rint"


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
_OF_3510: dict[str, tuple[DataType, DataType, Rounding]] = {
    "QF322FP8_PRE": (_F32, DataType.FP8E4M3, "rint"),
    "QF322HIF8_PRE": (_F32, DataType.HF8, "round"),
    "QF322HIF8_PRE_HYBRID": (_F32, DataType.HF8, "hybrid"),
    "QS322BF16_PRE": (_I32, DataType.BF16, "rint"),
    "QF322F16_PRE": (_F32, DataType.FP16, "rint"),
    "QF322BF16_PRE": (_F32, DataType.BF16, "rint"),
    "QF322F32_PRE": (_F32, _F32, "rint"),
}
CONVERSIONS |= {
    QuantModes[prefix + name]: Conversion(((source, result),), True, bool(prefix), 3510, rounding)
    for name, (source, result, rounding) in _OF_3510.items()
    for prefix in ("", "V")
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
            if result.bits == 8 and result.is_float:
                values = to_narrow(values, result, CONVERSIONS[mode].rounding)
            elif result.bits == 8:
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
