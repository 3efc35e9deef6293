"""The element types of the 950's vector calls, where its manual lists more than the 910B's."""

from collections.abc import Mapping

from npusim.isa.vector.params import RoundMode
from npusim.tensors import DataType


def _types(names: str) -> tuple[DataType, ...]:
    return tuple(map(DataType.of, names.split()))


_FLOATS = _types("half float")
_BF16, _BYTES, _LONGS = _types("bf16"), _types("int8 uint8"), _types("int64 uint64")
_SIGNED, _UNSIGNED = _types("int16 int32"), _types("uint16 uint32")
_INTEGERS = _BYTES + _SIGNED + _UNSIGNED + _LONGS
_NUMBERS = _FLOATS + _BF16 + _INTEGERS
_WITH_SCALAR = _FLOATS + _BF16 + _SIGNED + _LONGS

_BY_CALLS = {
    "add sub max min select": _NUMBERS,
    "mul": _WITH_SCALAR + _UNSIGNED,
    "div reduce_max reduce_min": _FLOATS + _SIGNED + _UNSIGNED + _LONGS,
    "adds maxs mins": _WITH_SCALAR + _BYTES,
    "muls subs": _WITH_SCALAR,
    "divs reciprocal mul_add_dst fused_mul_add_relu": _FLOATS + _LONGS,
    "axpy fused_mul_add": _FLOATS + _BF16 + _LONGS,
    "add_relu sub_relu": _FLOATS + _types("int16") + _LONGS,
    "abs neg": _FLOATS + _SIGNED + _types("int8 int64"),
    "relu": _FLOATS + _types("int32 int64"),
    "bitwise_and bitwise_or shift_left shift_right": _INTEGERS,
    "bitwise_not": _INTEGERS + _FLOATS,
    "ands ors": _types("int16 uint16") + _LONGS,
    "add_relu_cast sub_relu_cast": _FLOATS + _types("int16 int64"),
    "mul_cast": _types("half int64"),
    "compare compare_scalar": _NUMBERS + _types("double"),
    "duplicate": _NUMBERS + _types("bool hf8 fp8e4m3 fp8e5m2 fp8e8m0"),
    "whole_reduce_sum whole_reduce_max whole_reduce_min repeat_reduce_sum": _FLOATS + _SIGNED + _UNSIGNED,
    "reduce_sum": _FLOATS + _types("int32 uint32") + _LONGS,
    "interleave de_interleave": _NUMBERS,
}
TYPES: Mapping[str, tuple[DataType, ...]] = {
    call: types for calls, types in _BY_CALLS.items() for call in calls.split()
}

_EXACT, _NEAREST, _DIRECTED = (RoundMode.CAST_NONE,), (RoundMode.CAST_RINT,), tuple(RoundMode)[1:6]
_CASTS = (
    (_EXACT, "int4", "int16 bf16"),
    (_EXACT, "int8", "int16 int32"),
    (_EXACT, "uint8", "uint16 uint32"),
    (_EXACT, "fp4_e2m1 fp4_e1m2", "bf16"),
    (_EXACT, "hf8", "half"),
    (_EXACT, "hf8 fp8e4m3 fp8e5m2", "float"),
    (_EXACT, "int16", "int4 int32"),
    (_EXACT, "int16 uint16", "uint8 uint32"),
    (_EXACT, "int32 uint32", "uint8 int16 uint16"),
    (_NEAREST, "float", "fp8e4m3 fp8e5m2"),
    ((RoundMode.CAST_ROUND, RoundMode.CAST_HYBRID), "half float", "hf8"),
    (_DIRECTED, "half", "bf16"),
    (_DIRECTED, "bf16", "half fp4_e2m1 fp4_e1m2"),
    (_DIRECTED, "int64", "double"),
    (_DIRECTED, "double", "bf16 float"),
    ((RoundMode.CAST_TRUNC,), "double", "int32 int64"),
)
MORE_CASTS: Mapping[tuple[DataType, DataType], tuple[RoundMode, ...]] = {
    (source, result): modes
    for modes, sources, results in _CASTS
    for source in _types(sources)
    for result in _types(results)
}
