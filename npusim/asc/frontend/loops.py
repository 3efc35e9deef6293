"""A kernel's loops."""

import builtins
from collections.abc import Iterable, Iterator
from typing import Any

from npusim.api.site import here, in_kernel

__all__ = ["range", "static_range"]

_SHORT = 64  # turns; such a loop is not worth a look at the limit


def range(*bounds: Any) -> builtins.range:
    """Like Python's. A float bound, as `/` gives for two constants, is truncated."""
    try:
        return builtins.range(*bounds)
    except TypeError:
        return builtins.range(*[int(bound) if isinstance(bound, float) else bound for bound in bounds])


def static_range(*bounds: int) -> builtins.range:
    """A loop that the real compiler unrolls, so that its variable is a constant."""
    return builtins.range(*bounds)


def counted(*bounds: Any) -> Iterable[int]:
    """The values of a `for` over `range`. They have the bounds' type, and a loop past the limit counts its turns."""
    steps = range(*bounds)
    values: Iterable[int] = steps
    for bound in bounds:
        if type(bound) is not int and isinstance(bound, int):
            values = _typed_like([each for each in bounds if isinstance(each, int)], steps)
    if steps[_SHORT:] and in_kernel() and steps[here()[0].machine.options.instruction_limit :]:
        return ticking(values)
    return values


def ticking(values: Iterable[int]) -> Iterator[int]:
    """Counts each turn of the calling loop, so that an endless one is stopped."""
    core, where = here()
    for value in values:
        core.tick(where)
        yield value


def _typed_like(bounds: list[int], steps: builtins.range) -> Iterator[int]:
    start = sum((bound * 0 for bound in bounds), bounds[0] if len(bounds) > 1 else 0)
    return (start + (value - int(start)) for value in steps)
