"""What a rewritten function calls in place of Python's operators. Anything but numbers keeps Python's meaning."""

import operator
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from npusim.api.site import here, in_kernel
from npusim.asc.frontend import scalars
from npusim.program.unknown import NotComputed, Unknown
from npusim.runtime.sync.deadlock import EndlessLoops


def divide(a: Any, b: Any) -> Any:
    """`a / b`, which for two integers truncates."""
    if type(a) is int is type(b) and a >= 0 < b:
        return a // b
    return _carried(_truncated, a, b) if _both(Integral, a, b) else a / b


def floor_divide(a: Any, b: Any) -> Any:
    """`a // b`, which for two integers, or for a float `a`, is the same as `a / b`."""
    if type(a) is int is type(b) and a >= 0 < b:
        return a // b
    return divide(a, b) if isinstance(a, float) or _both(Integral, a, b) else a // b


def remainder(a: Any, b: Any) -> Any:
    """`a % b`, which for two integers has the sign of `a`."""
    if type(a) is int is type(b) and a >= 0 < b:
        return a % b
    return _carried(lambda a, b: a - _truncated(a, b) * b, a, b) if _both(Integral, a, b) else a % b


def _watched(calculate: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def watched(a: Any, b: Any) -> Any:
        result = calculate(a, b)
        if type(result) is int and -0x8000_0000 <= result <= 0x7FFF_FFFF:
            return result
        return scalars.judged(result, a, b) if in_kernel() else result

    watched.__name__ = calculate.__name__
    return watched


# The operations in which an offset can overflow, by the name of their node. They keep Python's result.
WATCHED = {
    "Mult": _watched(operator.mul),
    "LShift": _watched(operator.lshift),
    "Add": _watched(operator.add),
    "Mult=": _watched(operator.imul),
    "LShift=": _watched(operator.ilshift),
    "Add=": _watched(operator.iadd),
}


def on_numbers(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function such as `max` or `math.sqrt`. Of a value that was not computed, neither is the result."""
    try:
        return function(*args, **kwargs)
    except NotComputed:
        for value in args:
            if isinstance(value, Unknown):
                return value
        raise


def whole(constant: Any) -> Any:
    """A constant such as 4.0 as an int, so that a run-time integer stays one when combined with it."""
    is_count = type(constant) is float and constant.is_integer() and 0 <= constant < 2**31
    return int(constant) if is_count else constant


def ceildiv(value: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(value) is not int and not isinstance(value, Real):
        return value.ceildiv(*args, **kwargs)
    (other,) = args or kwargs.values()
    other = whole(other)
    return divide(value + other - 1, other)


def cast(value: Any, /, *args: Any, **kwargs: Any) -> Any:
    return scalars.widened(value, *args, **kwargs) if isinstance(value, Real) else value.cast(*args, **kwargs)


def logical_and(value: Any, /, *args: Any) -> Any:
    return all((value, *args)) if isinstance(value, Real) else value.logical_and(*args)


def logical_or(value: Any, /, *args: Any) -> Any:
    return any((value, *args)) if isinstance(value, Real) else value.logical_or(*args)


def dtype(value: Any) -> Any:
    """`value.dtype`, of a scalar too."""
    try:
        return value.dtype
    except AttributeError:
        if not isinstance(value, int | float):
            raise
        return scalars.type_of(value)


def tick() -> None:
    """Count a turn of a `while` loop, so that an endless one is stopped."""
    if in_kernel():
        core, where = here()
        core.tick(where)


def tick_endless(*condition: Any) -> None:
    """Count a turn of a loop that has no exit and never assigns these, the variables of its test."""
    if in_kernel() and all(isinstance(value, Real) for value in condition):
        core, where = here()
        core.part(EndlessLoops).turn(where)


def _both(kind: type, a: object, b: object) -> bool:
    return isinstance(a, kind) and isinstance(b, kind)


def _carried(calculate: Callable[[int, int], int], a: Any, b: Any) -> int:
    return scalars.carry(calculate, *(each if isinstance(each, int) else int(each) for each in (a, b)))


def _truncated(a: int, b: int) -> int:
    size = abs(a) // abs(b)
    return size if (a < 0) == (b < 0) else -size
