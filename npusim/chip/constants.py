"""A figure with its unit and origin, and how a file or a caller overrides one."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import asdict, replace

from npusim.errors import InputError, did_you_mean

Origin = Literal["documented", "fitted", "assumed", "user"]


class Constant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One figure of a chip, and how far it can be trusted."""

    value: float
    unit: str
    origin: Origin
    note: str = ""


class Constants(Mapping[str, Constant]):
    """A read-only table of constants that can be hashed and pickled."""

    def __init__(self, entries: Mapping[str, Constant]) -> None:
        self._entries = dict(entries)

    def __getitem__(self, key: str) -> Constant:
        return self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __hash__(self) -> int:
        return hash(frozenset(self._entries.items()))

    def __repr__(self) -> str:
        return repr(self._entries)


def match_keys(table: Mapping[str, Any], known: Iterable[str], what: str = "key") -> dict[str, Any]:
    """`table` with each key spelled as in `known`, whatever its case; refuses unknown and repeated keys."""
    spellings = {key.casefold(): key for key in known}
    matched = {}
    for written, value in table.items():
        key = spellings.get(written.casefold())
        if key is None:
            raise InputError(f"unknown {what} {written!r}.{did_you_mean(written, spellings.values())}")
        if key in matched:
            raise InputError(f"the {what} {key!r} is given twice")
        matched[key] = value
    return matched


def read_constant(key: str, entry: object, unit: str | None = None, origin: Origin = "user") -> Constant:
    """The constant that `entry` gives: a bare number, a table of its fields or a `Constant`.

    `origin` stands where the entry names none. If `unit` is given, the entry may only repeat it.
    """
    if isinstance(entry, Constant):
        entry = asdict(entry)
    try:
        fields = match_keys(
            entry if isinstance(entry, dict) else {"value": entry}, Constant.__struct_fields__
        )
        fields["value"] = _number(fields.get("value"))
        fields["origin"] = str(fields.get("origin", origin)).strip().casefold()
        if fields["origin"] not in get_args(Origin):
            raise InputError(f"origin must be one of {', '.join(get_args(Origin))}, not {fields['origin']!r}")
        constant = msgspec.convert(fields if unit is None else {"unit": unit} | fields, Constant)
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{key}: {error}") from None
    if unit is not None and constant.unit.replace(" ", "").casefold() != unit.replace(" ", "").casefold():
        raise InputError(f"{key}: the unit must be {unit!r}, not {constant.unit!r}; convert the value")
    if "/" in constant.unit and constant.value == 0:
        raise InputError(f"{key}: a rate ({constant.unit}) must be above 0")
    return constant if unit is None else replace(constant, unit=unit)


def _number(value: Any) -> float:
    if value is None:
        raise InputError("the value is missing")
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"expected a number, with no quotes or unit, not {value!r}")
    # An int may be too large for a float, and a numpy float32 too small to compare with the limit.
    number = value if isinstance(value, int) else float(value)
    if not 0 <= number <= sys.float_info.max:
        raise InputError(f"the value must be finite and not negative, not {value}")
    return float(number)


def override(key: str, entry: object, base: Constant) -> Constant:
    """`base` as changed by a user's `entry`. The base's origin and note vouch for its own value only."""
    given = read_constant(key, entry, base.unit)
    if given.value == base.value:
        return given if isinstance(entry, dict | Constant) else base
    # An edited copy of the base's entry. "fitted" may stay, since a new fit is still a fit.
    if (given.origin, given.note) == (base.origin, base.note) and base.origin in ("documented", "assumed"):
        return Constant(given.value, base.unit, "user")
    return given


def override_timing(timing: Mapping[str, Constant], entries: Mapping[str, object]) -> Constants:
    """`timing` with some of its constants overridden; refuses keys that it lacks."""
    changes = match_keys(entries, timing, "timing constant")
    return Constants({**timing, **{key: override(key, entry, timing[key]) for key, entry in changes.items()}})
