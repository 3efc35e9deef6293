"""The portability checks that need a run's values: where the real pyasc computes something else."""

import operator
from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any

from npusim.api.site import here
from npusim.asc.frontend import loops
from npusim.asc.frontend.rewriting import operators
from npusim.asc.frontend.rewriting.function import DeviceFunction
from npusim.program.findings import Location, name_line, rule
from npusim.runtime.core import Core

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
    "The real pyasc truncates a float that is combined with a run-time integer.",
)
OVERFLOW = rule(
    "pyasc-int32-overflow",
    "portability",
    "warning",
    "A run-time integer passes 32 bits, where the real pyasc wraps.",
)
DESCENDING_RANGE = rule(
    "pyasc-descending-range", "portability", "warning", "The real pyasc runs a descending `range` zero times."
)
COMPILED_ONCE = rule(
    "pyasc-compiled-once",
    "portability",
    "warning",
    "The real pyasc compiles a device function once per name, with the ConstExpr values of its first call.",
)

_INT32 = range(-(1 << 31), 1 << 31)
_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "LShift": operator.lshift,
    "Div": operators.divide,
    "FloorDiv": operators.floor_divide,
    "Mod": operators.remainder,
    "Add=": operator.iadd,
    "Sub=": operator.isub,
    "Mult=": operator.imul,
    "Div=": operators.divide,
    "FloorDiv=": operators.floor_divide,
    "Mod=": operators.remainder,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}


def covers(operation: str) -> bool:
    return operation in _OPERATIONS


def binary(operation: str, left_leads: bool, narrow: bool, a: Any, b: Any) -> Any:
    """An operation with a run-time operand. The first such operand leads: it gives the result its type.

    `narrow` says that nothing in the function hints at 64-bit scalars.
    """
    core, where = here()
    calculate = _OPERATIONS[operation]
    result = calculate(a, b)
    leader, other = (a, b) if left_leads else (b, a)
    if isinstance(leader, int) and isinstance(other, float) and not _compares_alike(calculate, a, b, result):
        message = (
            f"the real pyasc converts {other!r} to the integer type of the run-time operand first; "
            "convert that operand with .cast(asc.float32)"
        )
        core.report(MIXED_TYPES, where, message)
    if (
        narrow
        and type(a) is type(b) is type(result) is int
        and a in _INT32
        and b in _INT32
        and result not in _INT32
    ):
        message = (
            f"the result, {result:,}, wraps in the real pyasc if the operands are int32; use .cast(asc.int64)"
        )
        core.report(OVERFLOW, where, message)
    return result


def arguments(core: Core, where: Location, scalars: Mapping[str, int | float]) -> None:
    for name, value in scalars.items():
        if isinstance(value, int) and int(value) not in _INT32:
            message = f"the real pyasc passes {name} = {value:,} as an int32, which wraps; pass a numpy.int64"
            core.report(OVERFLOW, where, message)


def loop_range(*bounds: Any) -> range:
    core, where = here()
    steps = loops.range(*bounds)
    if steps and steps.step < 0:
        message = f"the real pyasc runs {steps} zero times, as it tests with <; count upward and subtract"
        core.report(DESCENDING_RANGE, where, message)
    return steps


def refused(message: str) -> None:
    core, where = here()
    core.report(REFUSED, where, message)


def callee(function: Any) -> Any:
    """What to call in place of `function`, so that a device function is checked too."""
    if not isinstance(function, DeviceFunction):
        return function
    core, where = here()

    def call(*args: Any, **kwargs: Any) -> Any:
        bound = function.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        constants = [bound.arguments[name] for name in function.constexprs]
        calls = core.part(_first_calls)
        code, earlier, first = calls.setdefault(function.__name__, (function.fn.__code__, constants, where))
        if code is not function.fn.__code__ or not all(map(_same_constant, earlier, constants)):
            message = (
                f"the real pyasc compiles {function.__name__} once, as it is called on {name_line(first)}, and would "
                "reuse that here; give each variant its own name, or pass run-time values"
            )
            core.report(COMPILED_ONCE, where, message, first)
        return function.variant(True)(*args, **kwargs)

    return call


def _first_calls(core: Core) -> dict[str, tuple[object, list[Any], Location]]:
    return {}


def _same_constant(a: Any, b: Any) -> bool:
    return a is b or (a == b) is True


def _compares_alike(compare: Callable[[Any, Any], Any], a: Any, b: Any, result: Any) -> bool:
    """Whether this is a comparison whose outcome survives truncation."""
    return isinstance(result, bool) and isfinite(a) and isfinite(b) and compare(int(a), int(b)) == result
