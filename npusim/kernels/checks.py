"""Refusals of bad shapes, tilings and chips."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, Self

from npusim.chip import Chip
from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Problem
from npusim.tensors import DataType

MOST_INT32 = 2**31 - 1
_ARCHITECTURES = (2201, 3510)


def require_within(name: str, value: Any, low: int, high: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if high is None:
        if int(value) < low:
            raise InputError(f"{name} is {value:,}, but must be at least {low:,}")
    elif not low <= int(value) <= high:
        raise InputError(f"{name} is {value:,}, outside {low:,} to {high:,}")


def require_multiple(name: str, value: Any, unit: int) -> None:
    if not isinstance(value, Integral) or int(value) < 1 or value % unit:
        raise InputError(f"{name} is {value!r}, but must be a positive multiple of {unit}")


def require_one_of(name: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise InputError(
            f"{name} is {value!r}, not one of {', '.join(known)}.{did_you_mean(str(value), known)}"
        )


def require_chip(problem: Problem, chip: Chip) -> None:
    """Refuse a chip of another family, or one whose GM cannot hold the tensors."""
    if chip.arch not in _ARCHITECTURES:
        raise InputError(
            f"the {problem.name} kernel is written for the 910B, 910_93 and 950 chips, not for {chip.name}"
        )
    nbytes = sum(getattr(argument, "nbytes", 0) for argument in problem.arguments())
    if nbytes > chip.gm_bytes:
        raise InputError(
            f"{problem.name}: the tensors take {nbytes:,} B, and {chip.name} has {chip.gm_bytes:,} B"
        )


def settle_sizes(problem: Problem, *names: str, low: int = 1, high: int | None = None) -> None:
    """Check these fields, and make plain ints of them, which cannot overflow."""
    for name in names:
        require_within(name, getattr(problem, name), low, high)
        object.__setattr__(problem, name, int(getattr(problem, name)))


def settle_dtype(problem: Any, names: Collection[str] = (), widths: Collection[int] = (1, 2, 4, 8)) -> None:
    """Give the field `dtype` its usual spelling, or refuse it. `widths` are in bytes."""
    dtype = DataType.of(problem.dtype)
    if names and dtype.label not in names:
        raise InputError(f"{problem.name} takes {', '.join(names)}, not {dtype.label}")
    if dtype.bits / 8 not in widths:
        sizes = ", ".join(map(str, widths))
        raise InputError(
            f"{problem.name} takes elements of {sizes} bytes, and {dtype.label} has {dtype.bits} bits"
        )
    object.__setattr__(problem, "dtype", dtype.label)


class Keywords:
    """A dataclass whose fields are a kernel's tiling keywords."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Read a launch's keywords. `blocks` belongs to the launch, and is passed over."""
        known = vars(cls)["__dataclass_fields__"]
        given = {name: value for name, value in keywords.items() if name != "blocks"}
        for name in given:
            if name not in known:
                raise InputError(f"a tiling has no {name!r}.{did_you_mean(name, known)}")
        return cls(**given)
