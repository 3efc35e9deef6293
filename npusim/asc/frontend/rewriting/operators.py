"""What a rewritten function calls in place of Python's operators. Anything but numbers keeps Python's meaning."""

from numbers import Integral, Real
from typing import Any

from npusim.api import dtypes
from npusim.api.numeric import number
from npusim.api.site import here, in_kernel
from npusim.runtime.sync.deadlock import EndlessLoops


def divide(a: Any, b: Any) -> Any:
    """`a / b`, which for two integers truncates."""
    if type(a) is int is type(b) and a >= 0 < b:
        return a // b
    return _truncated(a, b) if _both(Integral, a, b) else a / b


def floor_divide(a: Any, b: Any) -> Any:
    """`a // b`, which for two integers, or for a float `a`, is the same as `a / b`."""
    if type(a) is int is type(b) and a >= 0 < b:
        return a // b
    return divide(a, b) if isinstance(a, float) or _both(Integral, a, b) else a // b


def remainder(a: Any, b: Any) -> Any:
    """`a % b`, which for two integers has the sign of `a`."""
    if type(a) is int is type(b) and a >= 0 < b:
        return a % b
    return int(a) - _truncated(a, b) * int(b) if _both(Integral, a, b) else a % b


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
    return number(value, *args, **kwargs) if isinstance(value, Real) else value.cast(*args, **kwargs)


def logical_and(value: Any, /, *args: Any) -> Any:
    return all((value, *args)) if isinstance(value, Real) else value.logical_and(*args)


def logical_or(value: Any, /, *args: Any) -> Any:
    return any((value, *args)) if isinstance(value, Real) else value.logical_or(*args)


def dtype(value: Any) -> Any:
    """`value.dtype`. A scalar does not remember its width, so it has the default one."""
    try:
        return value.dtype
    except AttributeError:
        if not isinstance(value, Real):
            raise
        return dtypes.int32 if isinstance(value, Integral) else dtypes.float32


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


def _truncated(a: Any, b: Any) -> int:
    size = abs(int(a)) // abs(int(b))
    return size if (a < 0) == (b < 0) else -size
