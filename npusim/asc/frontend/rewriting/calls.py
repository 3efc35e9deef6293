"""Calls of a device function, which the real pyasc compiles once for each name."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from npusim.api.site import here, in_kernel
from npusim.asc.frontend.rewriting.function import DeviceFunction
from npusim.program.findings import Location, name_line, rule

COMPILED_ONCE = rule(
    "pyasc-compiled-once",
    "portability",
    "warning",
    "The real pyasc compiles a device function once per name, with the ConstExpr values of its first call.",
    by_default=True,
)


class _FirstCall(NamedTuple):
    function: DeviceFunction
    constants: dict[str, Any]
    where: Location


def device_call(function: Any, as_pyasc: bool, portability: bool) -> Any:
    """What to call in place of `function`. With `as_pyasc` it is the first of its name; else that is only reported."""
    if not (isinstance(function, DeviceFunction) and in_kernel()):
        return function
    core, where = here()
    first_calls = core.machine.part(_first_calls)
    first = first_calls.get(function.__name__)
    if first is not None and first.function is function and not first.constants:
        return function.variant(portability)
    return partial(_call, function, as_pyasc, portability, first_calls, where, core.report)


def _call(
    function: DeviceFunction,
    as_pyasc: bool,
    portability: bool,
    first_calls: dict[str, _FirstCall],
    where: Location,
    report: Callable[..., None],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    bound = function.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    constants = {name: bound.arguments[name] for name in function.constexprs}
    first = first_calls.setdefault(function.__name__, _FirstCall(function, constants, where))
    if first.function.fn.__code__ is not function.fn.__code__ or not all(
        map(_same_constant, first.constants.values(), constants.values())
    ):
        message = (
            f"the real pyasc compiles {function.__name__} once, as it is called on {name_line(first.where)}, and "
            "reuses that here; give each variant its own name, or pass run-time values"
        )
        report(COMPILED_ONCE, where, message, first.where)
        if as_pyasc:
            run_time = (value for name, value in bound.arguments.items() if name not in constants)
            names = (name for name in first.function.signature.parameters if name not in first.constants)
            arguments = dict(zip(names, run_time, strict=False))
            return first.function.variant(portability)(**arguments, **first.constants)
    return function.variant(portability)(*args, **kwargs)


def _first_calls(machine: object) -> dict[str, _FirstCall]:
    return {}


def _same_constant(a: Any, b: Any) -> bool:
    """Objects that cannot be compared, as two made by one call on different cores, count as the same."""
    return (
        a is b
        or (type(a) is type(b) and type(a).__eq__ is vars(object)["__eq__"] and not _is_named(a))
        or (a == b) is True
    )


def _is_named(value: object) -> bool:
    return callable(value) or hasattr(value, "name")
