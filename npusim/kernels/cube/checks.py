"""Refusals of bad shapes, tilings and chips."""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, Self

from npusim.chip import Chip
from npusim.errors import InputError, did_you_mean

ANY_SIZE = (1, 2**31 - 1)
_ARCHITECTURES = (2201, 3510)


def require_within(name: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if not low <= int(value) <= high:
        raise InputError(f"{name} is {value:,}, outside {low:,} to {high:,}")


def settle_sizes(problem: object, **limits: tuple[int, int]) -> None:
    """Check these fields of a frozen dataclass, and make plain ints of them, which cannot overflow."""
    for name, (low, high) in limits.items():
        require_within(name, getattr(problem, name), low, high)
        object.__setattr__(problem, name, int(getattr(problem, name)))


def require_multiple(name: str, value: Any, unit: int) -> None:
    if not isinstance(value, Integral) or int(value) < 1 or value % unit:
        raise InputError(f"{name} is {value!r}, but must be a positive multiple of {unit}")


def require_one_of(name: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise InputError(
            f"{name} is {value!r}, not one of {', '.join(known)}.{did_you_mean(str(value), known)}"
        )


def require_chip(kernel: str, chip: Chip, gm_bytes: int) -> None:
    if chip.arch not in _ARCHITECTURES:
        raise InputError(
            f"the ready-made {kernel} runs on the 910B, 910_93 and 950 families (architectures 2201 and 3510), "
            f"but {chip.name} has architecture {chip.arch}"
        )
    if gm_bytes > chip.gm_bytes:
        raise InputError(
            f"this {kernel}'s tensors take {gm_bytes:,} B, and {chip.name} has {chip.gm_bytes:,} B"
        )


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
