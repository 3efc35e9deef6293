"""A number that a load writes as an element: a padding value or a fill value."""

import struct
from math import isfinite

import numpy as np

from npusim.errors import InputError
from npusim.isa.draft import FIELD_RANGE, Draft

_DOUBLE = struct.Struct("d")


def as_key(number: float) -> bytes:
    """A number as a plan's key, in which 0.0 and -0.0 differ and NaN equals itself."""
    try:
        return _DOUBLE.pack(number)
    except struct.error:
        raise InputError(f"a load's padding or fill value is a number, not {number!r}") from None


def number_of(key: bytes) -> float:
    number: float = _DOUBLE.unpack(key)[0]
    return number


def element_bytes(draft: Draft, name: str, number: float) -> bytes:
    """`number` in dst's type; a 4-bit one fills both halves of a byte. Reports what an integer cannot hold."""
    dtype, bits = draft.ports[0].dtype, draft.ports[0].bits
    if dtype.is_float and as_key(number) != as_key(0):
        with np.errstate(over="ignore"):
            code = int.from_bytes(np.array(number).astype(dtype.numpy).tobytes(), "little")
    else:
        code = int(number) % (1 << bits) if isfinite(number) else 0
        low = -(1 << bits - 1) if dtype.label.startswith("int") else 0
        stored = (code - low) % (1 << bits) + low
        if stored != number:
            draft.report(
                FIELD_RANGE,
                f"{name} is {number:,.10g}, but {dtype} holds whole numbers from {low:,} to "
                f"{low + (1 << bits) - 1:,}, so the chip would use {stored:,}",
            )
    return bytes([code * 0x11]) if bits == 4 else code.to_bytes(bits // 8, "little")
