"""The elementwise operations, one row each."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from npusim.isa.vector.checks import FLOATS, NUMBERS
from npusim.isa.vector.params import RoundMode
from npusim.program.footprint import Array
from npusim.program.work import VectorUnit
from npusim.tensors import DataType

Function = Callable[..., Array]

_F16, _F32, _BF16 = DataType.FP16, DataType.FP32, DataType.BF16
_I4, _I8, _I16, _I32, _I64 = DataType.INT4, DataType.INT8, DataType.INT16, DataType.INT32, DataType.INT64
_U8, _U16, _U32 = DataType.UINT8, DataType.UINT16, DataType.UINT32


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    """`dst = function([dst,] *sources[, scalar])`, lane by lane.

    `dtypes` are the source types of 2201; `certain` is false where that list is not documented. `into` gives
    the dst types of a source type, if it may differ. With `rounding`, the result is rounded so.
    """

    name: str
    function: Function
    dtypes: Collection[DataType]
    unit: VectorUnit = "simple"
    certain: bool = True
    into: Mapping[DataType, Collection[DataType]] | None = None
    rounding: RoundMode | None = None
    reads_dst: bool = False
    folds: bool = False  # may accumulate over repeats, with dst on src1 and a repeat stride of 0
    scalar_dtype: DataType | None = None  # if not the source's
    zero_clears: bool = False  # with a scalar of 0, integer results do not depend on the source
    only_950: bool = False
    flushes: bool = False  # the 950 takes its subnormal sources and results for zero


def in_double(function: Function) -> Function:
    """`function` worked out in double precision, so that the one rounding to dst's type is all its error.

    A double cannot hold every int64, so those stay as they are.
    """
    return lambda *values: function(
        *(value if value.dtype == np.int64 else value.astype(np.float64) for value in values)
    )


def scalar_first(operation: Operation) -> Operation:
    return replace(operation, function=lambda x, scalar: operation.function(scalar, x))


def _shift_and_round(x: Array, distance: Array) -> Array:
    """A signed integer gains the last bit that was shifted out."""
    shifted: Array = x >> distance
    return shifted + ((x >> distance - 1) & 1) if x.dtype.kind == "i" and distance > 0 else shifted


def _divide(a: Array, b: Array) -> Array:
    """Integers round towards zero, as in C."""
    quotient: Array = (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b
    return quotient


def _invert(x: Array) -> Array:
    return (~x.view(f"u{x.itemsize}")).view(x.dtype)


def _relu(x: Array) -> Array:
    return np.where(x <= 0, np.zeros((), x.dtype), x)


def _then_relu(function: Function) -> Function:
    return lambda *values: _relu(function(*values))


def _multiply_add(dst: Array, a: Array, b: Array) -> Array:
    result: Array = dst + a.astype(dst.dtype) * b.astype(dst.dtype)
    return result


def _scale_add(dst: Array, a: Array, b: Array) -> Array:
    return _multiply_add(b, a, dst)


def _leaky_relu(x: Array, slope: Array) -> Array:
    return np.where(x >= 0, x, x * slope)


_SHORTS = (_I16, _U16)
_INTEGERS = (_I16, _U16, _I32, _U32)
_RELU_TYPES = (*FLOATS, _I16)
_WIDENS = {_F16: FLOATS, _F32: (_F32,)}
_NARROWS = {_F16: (_I8,), _F32: (_F16,), _I16: (_I8,)}
_NEAREST = RoundMode.CAST_RINT
_unsure = partial(Operation, certain=False)
_of_950 = partial(Operation, only_950=True)
_FROM_LONG = {_I64: (_F32, _I32)}  # on the 950


def _table(*rows: Operation) -> dict[str, Operation]:
    return {operation.name: operation for operation in rows}


BINARY = _table(
    Operation("add", np.add, NUMBERS, folds=True),
    Operation("sub", np.subtract, NUMBERS, folds=True),
    Operation("mul", np.multiply, NUMBERS, folds=True),
    Operation("div", _divide, FLOATS, "divide", flushes=True),
    Operation("max", np.maximum, NUMBERS, folds=True),
    Operation("min", np.minimum, NUMBERS, folds=True),
    Operation("bitwise_and", np.bitwise_and, _SHORTS),
    Operation("bitwise_or", np.bitwise_or, _SHORTS),
    Operation("add_relu", _then_relu(np.add), _RELU_TYPES, folds=True),
    Operation("sub_relu", _then_relu(np.subtract), _RELU_TYPES, folds=True),
    Operation("mul_add_dst", _multiply_add, FLOATS, "multiply_add", into=_WIDENS, reads_dst=True),
    Operation("fused_mul_add", _scale_add, FLOATS, "multiply_add", reads_dst=True),
    Operation("fused_mul_add_relu", _then_relu(_scale_add), FLOATS, "multiply_add", reads_dst=True),
    Operation(
        "mul_cast", in_double(np.multiply), (_F16,), into={_F16: (_I8, _U8)} | _FROM_LONG, rounding=_NEAREST
    ),
    Operation(
        "add_relu_cast",
        in_double(_then_relu(np.add)),
        _NARROWS,
        into=_NARROWS | _FROM_LONG,
        rounding=_NEAREST,
    ),
    Operation(
        "sub_relu_cast",
        in_double(_then_relu(np.subtract)),
        _NARROWS,
        into=_NARROWS | _FROM_LONG,
        rounding=_NEAREST,
    ),
    _of_950("prelu", _leaky_relu, FLOATS),
    _of_950("abs_sub", lambda a, b: np.abs(a - b), FLOATS),
    _of_950("exp_sub", in_double(lambda a, b: np.exp(a - b)), FLOATS, "transcendental", into=_WIDENS),
)

UNARY = _table(
    _unsure("abs", np.abs, _RELU_TYPES),
    _unsure("relu", _relu, (*FLOATS, _I32)),
    _unsure("bitwise_not", _invert, _SHORTS),
    Operation("exp", in_double(np.exp), FLOATS, "transcendental", flushes=True),
    _unsure("ln", in_double(np.log), FLOATS, "transcendental", flushes=True),
    _unsure("sqrt", np.sqrt, FLOATS, "transcendental", flushes=True),
    _unsure("rsqrt", in_double(lambda x: 1 / np.sqrt(x)), FLOATS, flushes=True),
    Operation("reciprocal", np.reciprocal, FLOATS, flushes=True),
    _of_950("neg", np.negative, FLOATS),
)

WITH_SCALAR = _table(
    _unsure("adds", np.add, NUMBERS),
    Operation("muls", np.multiply, NUMBERS, zero_clears=True),
    _unsure("maxs", np.maximum, NUMBERS),
    _unsure("mins", np.minimum, NUMBERS),
    _unsure("leaky_relu", _leaky_relu, FLOATS),
    _unsure("shift_left", np.left_shift, _INTEGERS),
    _unsure("shift_right", np.right_shift, _INTEGERS),
    _unsure("axpy", _multiply_add, FLOATS, "multiply_add", into=_WIDENS, reads_dst=True),
    _of_950("subs", np.subtract, NUMBERS),
    _of_950("divs", _divide, FLOATS, "divide", flushes=True),
    _of_950("ands", np.bitwise_and, _SHORTS, zero_clears=True),
    _of_950("ors", np.bitwise_or, _SHORTS),
    _of_950("muls_cast", np.multiply, (_F32,), into={_F32: (_F16,)}, rounding=RoundMode.CAST_ROUND),
)
KEEPING_SUBNORMALS = {it: replace(it, flushes=False) for it in (*BINARY.values(), *UNARY.values())}
# On the 950 these may take their scalar first, and the shifts a distance for each element.
SCALAR_FIRST = {
    name: scalar_first(replace(WITH_SCALAR[name], only_950=True))
    for name in ("adds", "subs", "muls", "divs", "maxs", "mins", "ands", "ors", "muls_cast")
}
SHIFTS = {name: replace(WITH_SCALAR[name], only_950=True) for name in ("shift_left", "shift_right")}
ROUNDING_SHIFT = replace(WITH_SCALAR["shift_right"], function=_shift_and_round)
TRUNCATES = {
    mode: _of_950("truncate", np.rint, (*FLOATS, _BF16), rounding=mode) for mode in tuple(RoundMode)[1:6]
}

DUPLICATE = _unsure("duplicate", lambda scalar: scalar, (*FLOATS, _BF16, *_INTEGERS))

# These two take the scale of `set_deq_scale` as their scalar.
ADD_DEQ_RELU = Operation(
    "add_deq_relu",
    in_double(lambda a, b, scale: _relu((a + b) * scale)),
    (_I32,),
    into={_I32: (_F16,)},
    rounding=_NEAREST,
    scalar_dtype=_F16,
)
DEQUANTISE = Operation(
    "cast", in_double(np.multiply), (_I32,), into={_I32: (_F16,)}, rounding=_NEAREST, scalar_dtype=_F16
)

# Each rounding mode is an operation of its own.
CASTS = {mode: Operation("cast", lambda x: x, (), rounding=mode) for mode in RoundMode}
_EXACT, _DIRECTED, _ANY_BUT_ODD = range(1), range(1, 6), range(6)
CAST_MODES: dict[tuple[DataType, DataType], range] = {
    **{(source, _F32): _EXACT for source in (_F16, _BF16, _I16)},
    **{(source, _F16): _EXACT for source in (_I4, _I8, _U8)},
    **dict.fromkeys([(_I32, _I16), (_I32, _I64), (_I64, _I32)], _EXACT),
    (_F32, _F16): range(7),
    **{(_F16, target): _ANY_BUT_ODD for target in (_I4, _I8, _U8)},
    **dict.fromkeys([(_I16, _F16), (_I32, _F32)], _ANY_BUT_ODD),
    **{(_F32, target): _DIRECTED for target in (_BF16, _I16, _I32, _I64, _F32)},
    **dict.fromkeys([(_F16, _I16), (_F16, _I32), (_BF16, _I32), (_I64, _F32)], _DIRECTED),
}
