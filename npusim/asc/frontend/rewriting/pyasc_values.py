"""Scalars as the real pyasc computes them, with a finding wherever that is not what the text suggests.

The source is pyasc 1.1.1: `language/core/ir_value.py`, and the C++ that `lib/Target/AscendC/External` emits.
"""

import operator
from collections.abc import Callable, Iterable
from enum import IntEnum
from itertools import repeat
from math import isfinite
from typing import Any

import numpy as np

from npusim.api.dtypes import DataType, int1, int32
from npusim.api.numeric import number
from npusim.api.site import here, in_kernel
from npusim.api.tensor import GlobalAddress
from npusim.asc.frontend import loops, scalars
from npusim.asc.frontend.rewriting import operators
from npusim.program.findings import Location, Rule, rule
from npusim.program.unknown import Unknown

REFUSED = rule(
    "pyasc-refuses",
    "portability",
    "warning",
    "The real pyasc does not compile this construct in a jit function.",
)
MIXED_TYPES = rule(
    "pyasc-mixed-types",
    "portability",
    "warning",
    "The real pyasc converts an operand to the type of the first run-time one, which changes the result.",
    by_default=True,
)
OVERFLOW = rule(
    "pyasc-int32-overflow",
    "portability",
    "warning",
    "A run-time integer passes the range of its type, where the real pyasc wraps.",
    by_default=True,
)
NEGATIVE_DIVISION = rule(
    "pyasc-negative-division",
    "portability",
    "warning",
    "The real pyasc rounds `//` and `%` of a negative number toward zero, where Python rounds down.",
    by_default=True,
)
DESCENDING_RANGE = rule(
    "pyasc-descending-range",
    "portability",
    "warning",
    "The real pyasc runs a descending `range` zero times.",
    by_default=True,
)

_LIMIT = 1 << 31
_WIDEST = 64  # bits
_Calculation = Callable[[Any, Any], Any]
_COMPARISONS: dict[str, _Calculation] = {
    "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt,
    "GtE": operator.ge,
}  # fmt: skip
_ARITHMETIC: dict[str, _Calculation] = {
    "Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "LShift": operator.lshift,
    "RShift": operator.rshift, "BitAnd": operator.and_, "BitOr": operator.or_, "BitXor": operator.xor,
    "Div": operators.divide, "FloorDiv": operators.floor_divide, "Mod": operators.remainder,
}  # fmt: skip
_IN_PLACE: dict[str, _Calculation] = {
    "Add=": operator.iadd, "Sub=": operator.isub, "Mult=": operator.imul, "BitAnd=": operator.iand,
    "BitOr=": operator.ior, "BitXor=": operator.ixor,
}  # fmt: skip
OPERATIONS = _COMPARISONS | _ARITHMETIC | {f"{name}=": each for name, each in _ARITHMETIC.items()} | _IN_PLACE
_ROUNDED_DOWN: dict[str, _Calculation] = {"FloorDiv": operator.floordiv, "Mod": operator.mod}


class RunTime(IntEnum):
    """Which operands are run-time values. The first of those leads: the other is converted to its type."""

    LEFT = 1
    RIGHT = 2
    BOTH = 3


def binary(operation: str, run_time: int, a: Any, b: Any, rounds_alike: bool = False) -> Any:
    """With `rounds_alike`, the text is known to mean C's division."""
    if type(a) is int is type(b) and 0 <= a < _LIMIT > b >= 0:
        result = OPERATIONS[operation](a, b)
        if -_LIMIT <= result < _LIMIT:
            return result
    if isinstance(a, GlobalAddress) and isinstance(b, int):
        return OPERATIONS[operation](
            a, _as_int32(b, "an offset that is added to an address; slice a tensor instead")
        )
    if not (isinstance(a, int | float) and isinstance(b, int | float) and in_kernel()):
        return OPERATIONS[operation](a, b)
    name = operation.rstrip("=")
    leader, other = (b, a) if run_time == RunTime.RIGHT else (a, b)
    dtype = int1 if isinstance(leader, bool) else scalars.type_of(leader)
    if dtype.is_float():
        return _on_floats(name, dtype, number(a, dtype), number(b, dtype))
    if (
        run_time != RunTime.BOTH
        and dtype != int1
        and not (isfinite(other) and scalars.fits(int(other), dtype))
    ):
        report(REFUSED, f"the real pyasc refuses the constant {other!r} beside a run-time {dtype}")
        return OPERATIONS[name](a, b)
    return _on_integers(name, dtype, _plain(a), _plain(b), rounds_alike)


def _on_floats(name: str, dtype: DataType, a: float, b: float) -> Any:
    result = np.divide(a, b) if name in ("Div", "FloorDiv") else OPERATIONS[name](a, b)
    return result if name in _COMPARISONS else scalars.with_type(number(result, dtype), dtype)


def _on_integers(name: str, dtype: DataType, a: Any, b: Any, rounds_alike: bool) -> Any:
    calculate, x, y = OPERATIONS[name], number(a, dtype), number(b, dtype)
    if name == "LShift":
        b, y = min(b, _WIDEST), min(y, _WIDEST)
    if b and not y and name in ("Div", "FloorDiv", "Mod"):
        raise ZeroDivisionError(f"the real pyasc converts the divisor {b!r} to {dtype}, which gives 0")
    unwrapped = calculate(x, y)
    result = unwrapped if name in _COMPARISONS else number(unwrapped, dtype)
    if dtype == int1:
        result = bool(result)
    has_float = isinstance(a, float) or isinstance(b, float)
    meant = unwrapped if has_float and name.startswith(("Bit", "LShift", "RShift")) else calculate(a, b)
    if result != meant and (unwrapped != meant or dtype == int1):
        wider = "asc.float32" if has_float else "a type that holds both"
        report(
            MIXED_TYPES,
            f"the real pyasc first converts {a!r} and {b!r} to {dtype}, the type of the first run-time operand, "
            f"and gets {result!r} instead of {meant!r}; cast that operand to {wider}",
        )
    elif result != meant:
        report(
            OVERFLOW,
            f"the result, {meant:,}, wraps to {result:,} in the real pyasc, since the first run-time operand "
            f"is of type {dtype}; cast that operand to asc.int64",
        )
    elif not rounds_alike and name in _ROUNDED_DOWN and result != (floor := _ROUNDED_DOWN[name](a, b)):
        report(
            NEGATIVE_DIVISION,
            f"the real pyasc divides {a:,} by {b:,} as C does, and gets {result:,} where Python gets {floor:,}; "
            "add a multiple of the divisor first",
        )
    return result if isinstance(result, bool) else scalars.with_type(result, dtype)


def ceildiv(value: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(value, int) or any(isinstance(other, Unknown) for other in args):
        return operators.ceildiv(value, *args, **kwargs)
    (other,) = args or kwargs.values()
    other = operators.whole(other)
    padded = binary("Add", RunTime.BOTH, value, other - 1)
    return binary("Div", RunTime.BOTH, padded, other)


def logical(both: bool, is_test: bool, a: Any, b: Any) -> Any:
    """`a and b`, or else `a or b`. Both sides have been evaluated, and the result is a truth value."""
    meant = (a and b) if both else (a or b)
    if not isinstance(meant, int | float):
        return meant
    if not is_test and meant != bool(meant):
        report(MIXED_TYPES, f"in the real pyasc this gives True instead of {meant!r}; use `a if test else b`")
    return bool(meant)


def loop_values(*bounds: Any) -> Iterable[int]:
    """The loop that `range` becomes: `for (int32_t i = start; i < stop; i += step)`."""
    whole = [_as_int32(bound, "a bound of a loop; count in larger steps") for bound in bounds]
    if len(whole) != 3 or whole[2] > 0:
        return loops.counted(*whole)
    start, stop, step = whole
    if start != stop:
        turns = "zero times" if start > stop else "until its variable wraps"
        report(
            DESCENDING_RANGE,
            f"the real pyasc runs range({start}, {stop}, {step}) {turns}, as it tests with <; "
            "count upward and subtract",
        )
    return () if start >= stop else loops.ticking(range(start, -_LIMIT - 1, step) if step else repeat(start))


def report_argument(name: str, value: int, where: Location) -> None:
    wrapped = number(value, int32)
    message = (
        f"the real pyasc passes {name} = {value:,} as an int32, which gives {wrapped:,}; pass a numpy.int64"
    )
    here()[0].report(OVERFLOW, where, message)


def report(broken: Rule, message: str) -> None:
    if in_kernel():
        core, where = here()
        core.report(broken, where, message)


def _as_int32(value: Any, role: str) -> int:
    if type(value) is int and -_LIMIT <= value < _LIMIT:
        return value
    wrapped = int(number(value, int32))
    if wrapped != int(value):
        report(OVERFLOW, f"the real pyasc wraps {int(value):,} to the int32 {wrapped:,} as {role}")
    return wrapped


def _plain(value: int | float) -> int | float:
    return float(value) if isinstance(value, float) else int(value)
