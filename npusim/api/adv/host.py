"""How a host function of the library gets its names in Python and its signatures in C++."""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from math import prod
from typing import Any

from npusim.api.declarations import cpp
from npusim.api.vector.forms import named
from npusim.chip.architectures import ARCHITECTURES
from npusim.errors import InputError
from npusim.runtime.host import current_host

HOST = "library_host"
SHAPE, PLATFORM = "const ge::Shape& shape", "const platform_ascendc::PlatformAscendC&"
SIZED = f"{SHAPE}, uint32_t type_size"

_UNCHANGED = (None,) * 40  # for each output, up to the fields of the largest tiling

Shape = Sequence[int]
Function = Callable[..., Any]


def on_registers() -> bool:
    return ARCHITECTURES[current_host().chip.arch].library_on_registers


def as_rows(shape: Shape) -> tuple[int, int]:
    """How many rows, and how long."""
    *outer, length = dimensions(shape)
    return prod(outer), length


def dimensions(shape: Shape, *ranks: int) -> tuple[int, ...]:
    found = tuple(map(int, shape))
    if not found or min(found) < 0 or (ranks and len(found) not in ranks):
        wanted = " or ".join(map(str, ranks)) or "1 or more"
        raise InputError(f"this shape needs {wanted} sizes, none of them negative, but it is {found}")
    return found


def offer(function: Function, name: str, summary: str, signature: str, then: Function = lambda x: x) -> None:
    """Export `then(function(...))` from the function's module. A C++ result of bool says whether it succeeded."""
    module = sys.modules[function.__module__]

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return then(function(*args, **keywords))
        except ZeroDivisionError:
            raise InputError(f"{name} needs sizes above 0") from None

    @wraps(function)
    def with_verdict(*args: Any, **keywords: Any) -> tuple[Any, ...]:
        try:
            result = call(*args, **keywords)
        except InputError:
            return False, _UNCHANGED
        return (True, *(result if isinstance(result, tuple) else (result,)))

    setattr(module, name, named(call, name, summary))
    module.__all__.append(name)
    if signature.startswith("bool"):
        setattr(module, f"_try_{name}", named(with_verdict, f"_try_{name}", summary))
    if signature:
        cpp(signature, header=HOST)(with_verdict if signature.startswith("bool") else call)
