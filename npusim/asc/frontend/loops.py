"""A kernel's loops."""

import builtins
from typing import Any

__all__ = ["range", "static_range"]


def range(*bounds: Any) -> builtins.range:
    """Like Python's. A float bound, as `/` gives for two constants, is truncated."""
    try:
        return builtins.range(*bounds)
    except TypeError:
        return builtins.range(*[int(bound) if isinstance(bound, float) else bound for bound in bounds])


def static_range(*bounds: int) -> builtins.range:
    """A loop that the real compiler unrolls, so that its variable is a constant."""
    return builtins.range(*bounds)
