"""The register operations that work element by element on one type."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npusim.isa.regbase.shapes import MASK, Lanewise
from npusim.isa.vector.rounding import flushing
from npusim.program.footprint import Array
from npusim.program.plan import Saturation
from npusim.program.work import RegisterUnit
from npusim.tensors import DataType

_Function = Callable[..., Array]
_COMPARISONS = (np.less, np.greater, np.equal, np.less_equal, np.greater_equal, np.not_equal)  # as in CMPMODE
_WIDE_INTEGER_BEATS = 4  # the library makes a 64-bit operation from several others

FLOATS, REALS = "float16 float32", "float16 float32 bfloat16"
SIGNED = "int8 int16 int32 int64"
INTEGERS = f"{SIGNED} uint8 uint16 uint32 uint64"
WORDS = "int16 int32 int64 uint16 uint32 uint64"
COMPLEX = "complex32 complex64"


def array_type(name: str) -> np.dtype[Any]:
    """A complex32 is held as its bits."""
    return np.dtype({"complex32": "u4", "complex64": "c8", "bool": "u1"}.get(name) or DataType.of(name).numpy)


def bits(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def as_complex(values: Array) -> Array:
    is_packed = values.dtype.kind == "u"
    return values.view(np.float16).astype(np.float32).view(np.complex64) if is_packed else values


def saturated(values: Array) -> Array:
    return np.nan_to_num(values)


def extreme(larger: bool, a: Array, b: Array) -> Array:
    """Of the two zeros, the negative one is the smaller."""
    result: Array = (np.maximum if larger else np.minimum)(a, b)
    if a.dtype.kind not in "iu" and (ties := a == b).any():
        return np.where(ties, (bits(a) & bits(b) if larger else bits(a) | bits(b)).view(a.dtype), result)
    return result


def _running_extreme(larger: bool, values: Array) -> Array:
    result = (np.maximum if larger else np.minimum).accumulate(values)
    if values.dtype.kind in "iu" or result.all():
        return result
    winner = np.array(0.0 if larger else -0.0, values.dtype)
    has_come = np.logical_or.accumulate(bits(values) == bits(winner))
    return np.where((result == 0) & has_come, winner, result)


def rounded_once(function: _Function, *sources: Array) -> Array:
    if sources[0].dtype.kind in "iuc":
        return function(*sources)
    return function(*(source.astype(np.float64) for source in sources)).astype(sources[0].dtype)


def _divide(a: Array, b: Array) -> Array:
    """Integers round towards zero, and a division by zero gives all ones."""
    if a.dtype.kind not in "iu":
        return np.asarray(a / b)
    return np.where(b == 0, ~np.zeros((), a.dtype), (a - np.fmod(a, b)) // b)


def _shift(left: bool, a: Array, distance: Array) -> Array:
    """numpy too shifts every bit out when the distance is too large."""
    far = np.minimum(bits(distance), 8 * a.itemsize).astype(a.dtype)
    return np.asarray(a << far if left else a >> far)


def _carried(subtracts: int, a: Array, b: Array, carry: Array) -> Array:
    return np.asarray(bits(a).astype(np.uint64) + (~bits(b) if subtracts else bits(b)) + (bits(carry) & 1))


def _long_product(high: int, a: Array, b: Array) -> Array:
    return np.asarray(a.astype(f"{a.dtype.kind}8") * b >> 32 * high).astype(a.dtype)


class Row(NamedTuple):
    """`integer_beats` is from the manual's table of rates. With `variants`, `function` takes the variant first."""

    sources: int
    dtypes: str
    function: _Function
    integer_beats: int = 1
    unit: RegisterUnit = "simple"
    variants: bool = False
    result_bytes: int = 0


def _slow(function: _Function) -> Row:
    return Row(1, FLOATS, partial(rounded_once, function), unit="slow")


_ANY = f"{INTEGERS} {REALS}"
ROWS = {
    "move": Row(1, INTEGERS, lambda a: a),
    "spread": Row(1, INTEGERS, lambda a: a, unit="shuffle"),
    "abs": Row(1, f"{SIGNED} {FLOATS}", np.abs, 2),
    "neg": Row(1, f"{SIGNED} {FLOATS}", np.negative, 2),
    "not": Row(1, f"{INTEGERS} {FLOATS}", lambda a: ~bits(a)),
    "relu": Row(1, f"int32 int64 {FLOATS}", lambda a: np.where(a <= 0, a.dtype.type(0), a)),
    "exp": _slow(np.exp),
    "sqrt": _slow(np.sqrt),
    "ln": _slow(np.log),
    "log2": _slow(np.log2),
    "log10": _slow(np.log10),
    "add": Row(2, f"{_ANY} {COMPLEX}", np.add, 2),
    "sub": Row(2, f"{_ANY} {COMPLEX}", np.subtract, 2),
    "mul": Row(2, f"{WORDS} {REALS} {COMPLEX}", np.multiply, 2),
    "div": Row(2, f"{WORDS} {FLOATS} {COMPLEX}", _divide, 16, "slow"),
    "max": Row(2, _ANY, partial(extreme, True)),
    "min": Row(2, _ANY, partial(extreme, False)),
    "and": Row(2, f"bool {INTEGERS}", np.bitwise_and),
    "or": Row(2, f"bool {INTEGERS}", np.bitwise_or),
    "xor": Row(2, f"bool {INTEGERS}", np.bitwise_xor),
    "shift_left": Row(2, INTEGERS, partial(_shift, True)),
    "shift_right": Row(2, INTEGERS, partial(_shift, False)),
    "prelu": Row(2, FLOATS, lambda a, b: np.where(np.signbit(a), a * b, a)),
    "abs_sub": Row(2, f"int64 {FLOATS}", lambda a, b: np.abs(a - b)),
    "multiply_add": Row(3, f"{WORDS} {REALS}", partial(rounded_once, lambda a, b, c: a * b + c), 2),
    "long_multiply": Row(2, "int32 uint32", _long_product, 2, variants=True),
    "carried": Row(3, "int32 uint32", lambda *given: _carried(*given).astype(np.uint32), 2, variants=True),
    "carry": Row(
        3, "int32 uint32", lambda *given: _carried(*given) >> 32 != 0, variants=True, result_bytes=1
    ),
    "compare": Row(2, _ANY, lambda mode, a, b: _COMPARISONS[mode](a, b), variants=True, result_bytes=1),
}
_SCANS: dict[str, _Function] = {
    "add": lambda values: np.add.accumulate(values, dtype=values.dtype),
    "max": partial(_running_extreme, True),
    "min": partial(_running_extreme, False),
}
_MAY_OVERFLOW = ("abs", "neg", "add", "sub", "mul", "multiply_add")


def elementwise(name: str, dtype_name: str, variant: int, saturation: Saturation) -> Lanewise:
    """A slow operation's variant tells whether it keeps subnormal numbers."""
    row, dtype = ROWS[name], array_type(dtype_name)
    function = partial(row.function, variant) if row.variants else row.function
    beats = row.integer_beats if dtype.kind in "iu" else 1
    if row.unit == "slow" and dtype.kind == "f":
        beats = 16 // dtype.itemsize
        function = function if variant else partial(flushing, function)
    if dtype_name == "complex32":
        function = partial(_on_packed_complex, function)
    elif dtype_name == "float16" and saturation.floats and name not in ("not", "compare"):
        function = partial(_then, saturated, function)
    elif dtype_name in ("int16", "int32") and saturation.integers and name in _MAY_OVERFLOW:
        function = partial(_clipping, function)
    return Lanewise(
        inputs=tuple(range(row.sources + 1)),
        steers=(MASK,),
        unit=row.unit,
        beats=beats * (_WIDE_INTEGER_BEATS if dtype.itemsize == 8 else 1),
        function=function,
        dtype=dtype,
        width=dtype.itemsize,
        result_bytes=row.result_bytes,
        scan=_SCANS.get(name) if function is row.function else None,
    )


def _then(second: _Function, first: _Function, *sources: Array) -> Array:
    return second(first(*sources))


def _on_packed_complex(function: _Function, *sources: Array) -> Array:
    return function(*map(as_complex, sources)).view(np.float32).astype(np.float16)


def _clipping(function: _Function, *sources: Array) -> Array:
    limits, exact = np.iinfo(sources[0].dtype), function(*(source.astype(np.int64) for source in sources))
    return np.clip(exact, limits.min, limits.max).astype(limits.dtype)
