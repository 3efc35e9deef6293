"""Refusals of bad shapes, tilings and chips."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

from npusim.chip import Chip
from npusim.chip.architectures import ARCHITECTURES
from npusim.csv_table import column_key
from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Problem
from npusim.tensors import DataType

MOST_INT32 = 2**31 - 1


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
    if ARCHITECTURES[chip.arch].vectors_per_cube != 2:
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


def settle_list(problem: Problem, name: str, low: int) -> None:
    """Check a field that lists sizes, and make a tuple of plain ints of it."""
    given = getattr(problem, name)
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str) or not isinstance(given, Sequence) or not given:
        raise InputError(f"{name} must be a list of one or more whole numbers, not {given!r}")
    for at, size in enumerate(given):
        require_within(f"{name}[{at}]", size, low, MOST_INT32)
    object.__setattr__(problem, name, tuple(map(int, given)))


def settle_choice(problem: Problem, name: str, choices: Collection[str | None]) -> None:
    """Give a field the usual spelling of one of the choices, or refuse it. None may be written as a word."""
    given = getattr(problem, name)
    for choice in choices:
        if column_key(str(given or None)) == column_key(str(choice)):
            object.__setattr__(problem, name, choice)
            return
    require_one_of(name, given, list(map(str, choices)))


def settle_dtype(
    problem: Any, names: Collection[str] = (), widths: Collection[int] = (1, 2, 4, 8), field: str = "dtype"
) -> None:
    """Give a field that names a type its usual spelling, or refuse it. `widths` are in bytes."""
    dtype = DataType.of(getattr(problem, field))
    dtype = DataType.FP8E4M3 if dtype is DataType.FP8 and names else dtype
    if names and dtype.label not in names:
        role = "" if field == "dtype" else f" as {field}"
        raise InputError(f"{problem.name} takes {', '.join(names)}{role}, not {dtype.label}")
    if dtype.bits / 8 not in widths:
        sizes = ", ".join(map(str, widths))
        raise InputError(
            f"{problem.name} takes elements of {sizes} bytes, and {dtype.label} has {dtype.bits} bits"
        )
    object.__setattr__(problem, field, dtype.label)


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
