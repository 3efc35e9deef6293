"""The register operations whose results have another type than their sources."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace

from npusim.isa.regbase.arithmetic import array_type, as_complex, saturated
from npusim.isa.regbase.shapes import BYTE, MASK, A, B, Choice, Lanewise
from npusim.isa.vector.params import RoundMode
from npusim.isa.vector.rounding import TO_WHOLE, convert, convert_or_overflow, without_subnormals
from npusim.program.footprint import Array
from npusim.program.plan import Saturation
from npusim.tensors import DataType

_FLOAT8 = "hifloat8 float8_e5m2 float8_e4m3fn"
TARGETS = {
    "int4": "int16 float16 bfloat16",
    "int8": "int16 float16 int32",
    "uint8": "uint16 float16 uint32",
    "float4_e2m1": "bfloat16",
    "float4_e1m2": "bfloat16",
    "hifloat8": "float16 float32",
    "float8_e8m0fnu": "bfloat16",
    "float8_e5m2": "float32",
    "float8_e4m3fn": "float32",
    "int16": "int4 uint8 float16 int32 uint32 float32",
    "uint16": "uint8 uint32",
    "float16": "int4 int8 uint8 hifloat8 int16 bfloat16 int32 float32",
    "bfloat16": "float4_e2m1 float4_e1m2 float8_e8m0fnu float16 int32 float32",
    "int32": "uint8 int16 uint16 float32 int64",
    "uint32": "uint8 int16 uint16",
    "float32": f"{_FLOAT8} int16 float16 bfloat16 int32 int64",
    "int64": "int32 float32",
}
_QUICK = {"float16", "bfloat16", "float32"}


def _lanes(result: DataType, source: DataType, layout: int) -> tuple[int, int, int, int, int]:
    """A lane's width, and the place and size of the source and the result in it. Nibbles go in pairs."""
    together = 2 if 4 in (result.bits, source.bits) else 1
    taken, given = source.bits * together // 8, result.bits * together // 8
    width = max(taken, given)
    return width, layout * taken % width, taken, layout * given % width, given


def _converting(
    result: str, source: str, layout: int, function: Callable[..., Array], sources: int = 1
) -> Lanewise:
    to, origin = DataType.of(result), DataType.of(source)
    width, source_at, taken, result_at, given = _lanes(to, origin, layout)
    return Lanewise(
        inputs=tuple(range(sources + 1)),
        steers=(MASK,),
        beats=1 if {result, source} <= _QUICK else 2,
        function=function,
        dtype=np.dtype(f"u{taken}") if 4 in (to.bits, origin.bits) else origin.numpy,
        width=width,
        source_at=source_at,
        result_at=result_at,
        result_bytes=given,
    )


def cast(result: str, source: str, variant: int, saturation: Saturation) -> Lanewise:
    """The variant has the layout in two bits, the rounding in three, and whether the trait says NO_SAT."""
    to, origin = DataType.of(result), DataType.of(source)
    if saturation.per_call:
        saturation = replace(saturation, per_call=False, floats=not variant >> 5, casts=not variant >> 5)
    function = partial(_cast, to, origin, variant >> 2 & 7, saturation)
    return _converting(result, source, variant & 3, function)


def merge_cast(result: str, source: str, layout: int) -> Choice:
    width, source_at, _, result_at, given = _lanes(DataType.of(result), DataType.of(source), layout)
    filled = (BYTE % width - result_at) % width < given
    return Choice(inputs=(MASK, A, B), steers=(MASK,), width=width, mask_at=source_at, filled=filled)


def exp_sub(source: str, layout: int) -> Lanewise:
    def function(a: Array, b: Array) -> Array:
        return without_subnormals(
            np.exp(np.subtract(a, b, dtype=np.float32), dtype=np.float64).astype(np.float32)
        )

    operation = _converting("float32", source, layout, function, 2)
    operation.unit, operation.beats = "slow", 4
    return operation


def mul_cast(layout: int, saturation: Saturation) -> Lanewise:
    def function(a: Array, b: Array) -> Array:
        return _cast(DataType.FP16, DataType.FP32, RoundMode.CAST_ROUND, saturation, a * b)

    return _converting("float16", "float32", layout, function, 2)


def truncate(name: str, rounding: int, saturation: Saturation) -> Lanewise:
    def function(a: Array) -> Array:
        whole = TO_WHOLE[rounding](a.astype(np.float32)).astype(a.dtype)
        return saturated(whole) if saturation.floats and name == "float16" else whole

    operation = _converting(name, name, 0, function)
    operation.beats = 2
    return operation


def modulus(result: str, source: str) -> Lanewise:
    to, dtype = array_type(result), array_type(source)
    return Lanewise(
        inputs=(MASK, A),
        steers=(MASK,),
        unit="slow",
        beats=8,
        function=lambda a: np.abs(as_complex(a)).astype(to),
        dtype=dtype,
        width=dtype.itemsize,
        result_bytes=to.itemsize,
    )


def _cast(to: DataType, origin: DataType, mode: int, saturation: Saturation, values: Array) -> Array:
    if origin.bits == 4:
        nibbles = np.stack([values & 15, values >> 4], axis=2).reshape(len(values), -1)
        values = nibbles.view(origin.numpy).astype(np.float32 if origin.is_float else np.int8)
    elif to.bits == 4:
        values = values.view(origin.numpy)
    if origin is DataType.FP8E8M0:
        return np.where(values.view(np.uint8) == 255, 0x7FC0, values.view(np.uint8).astype(np.uint16) << 7)
    if to is DataType.FP8E8M0:
        return (values.view(np.uint16) >> 7).astype(np.uint8) - np.isinf(values)
    if to.bits > origin.bits or (not origin.is_float and to.is_float):
        result = convert(values, to, mode)
    else:
        result = convert_or_overflow(values, to, mode, saturation)
        if to.is_float and to.bits == 16 and saturation.floats:
            largest = convert(np.array([np.finfo(np.float32).max]), to)
            result = np.where(
                np.isnan(result), 0 * largest, np.minimum(np.maximum(result, -largest), largest)
            )
        elif origin.is_float and not (to.is_float or saturation.casts):
            result = np.where(np.isinf(values), convert(values, to, mode), result)
    if to.bits == 4:
        codes = result.view(np.uint8) & 15
        return np.asarray(codes[:, ::2] | codes[:, 1::2] << 4)
    return result
