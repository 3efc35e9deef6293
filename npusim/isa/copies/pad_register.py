"""The pad register: what `data_copy_pad` writes beside its data."""

from numbers import Integral

import numpy as np

from npusim.errors import InputError
from npusim.isa.draft import NO_PATH
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location
from npusim.program.footprint import Array
from npusim.program.unknown import UNKNOWN_OPERAND, Unknown
from npusim.tensors.dtypes import DataType

PAD = "copy_pad"  # the register: a PadValue, or absent until something sets it
Number = int | str  # a float is kept as its hexadecimal text, so that -0.0 and NaN are keys like any other
PadValue = tuple[object, Number]  # (what names its dtype, or None for that of the tensor padded; the number)


def number_key(value: float) -> Number:
    if isinstance(value, Unknown):
        return UNKNOWN_OPERAND
    try:
        return int(value) if type(value) is int or isinstance(value, Integral) else float(value).hex()
    except (TypeError, ValueError):
        raise InputError(f"a padding value is a number, not {value!r}") from None


def is_zero(number: Number) -> bool:
    return (float.fromhex(number) if isinstance(number, str) else number) == 0


def set_pad_value(core: Issuer, where: Location, value: float) -> None:
    """Set what later padded copies write when their `is_pad` is off."""
    if not core.target.features.pad_register:
        core.report(
            NO_PATH,
            where,
            f"set_pad_value does not exist on architecture {core.target.arch}; pass is_pad=True and a "
            "padding_value to data_copy_pad where there is one",
        )
    core.registers[PAD] = (None, number_key(value))


def pad_element(register: PadValue, padded: DataType) -> Array:
    """The bytes of one pad element. The register holds bits: another type sees the low ones."""
    named, number = register
    dtype = padded if named is None else DataType.of(named)
    if dtype.is_float and dtype.bits >= 8:
        with np.errstate(over="ignore"):
            value = np.array(float.fromhex(number) if isinstance(number, str) else float(number))
            bits = int.from_bytes(value.astype(dtype.numpy).tobytes(), "little")
    else:
        whole = int(np.nan_to_num(float.fromhex(number))) if isinstance(number, str) else number
        bits = whole % (1 << dtype.bits)
    width = max(padded.bits // 8, 1)
    return np.frombuffer(bits.to_bytes(8, "little")[:width], np.uint8)
