"""Values between C++ and Python: declared structs and enumerations on the way in, and replies on the way out."""

import struct
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from inspect import signature
from operator import index
from typing import Any

from npusim.api.declarations import DECLARED, Enumeration, Record
from npusim.ascendc.signatures import fields, folded, overloads, split
from npusim.errors import InputError, Unsupported
from npusim.program.operands import Operand

FIRST_LACKING = 200  # the value of the first enumerator that Python does not have
_WORD = (1 << 64) - 1
_INTEGER, _REAL = struct.Struct("QQ"), struct.Struct("Qd")
_NOT_GIVEN = _INTEGER.pack(0, 0)


def key_of(declared: Record | Enumeration) -> str:
    place = declared.place
    return f"{place.module}:{place.namespace}::{declared.name}{''.join(f'@{arch}' for arch in place.archs)}"


@cache
def _declared(key: str) -> Any:
    import_module(key.partition(":")[0])
    return next(it for it in DECLARED if isinstance(it, Record | Enumeration) and key_of(it) == key)


@cache
def parameter_names(make: Callable[..., Any]) -> dict[str, str]:
    """The keywords that make a struct, under their folded names."""
    return {folded(name): name for name in getattr(make, "struct_fields", None) or signature(make).parameters}


def enumerator(key: str, value: int) -> Any:
    declared: Enumeration = _declared(key)
    if 0 <= value - FIRST_LACKING < len(declared.lacking):
        raise Unsupported(f"{declared.name}::{declared.lacking[value - FIRST_LACKING]}")
    try:
        return declared.members(value)
    except ValueError:
        raise InputError(f"{value} is not one of the values of {declared.name}") from None


@cache
def _layout(key: str) -> tuple[Record, list[tuple[str, str | None]], int]:
    """What a struct sends, as C++ names with their keywords, and how many of those are fields."""
    declared: Record = _declared(key)
    keywords = parameter_names(declared.make)
    sent = [it.name for it in fields(declared.fields) if it.name not in split(declared.ignored)]
    (head,) = overloads(f"template <{declared.template}> void f()")
    template = [it.name for it in head.template or () if folded(it.name) in keywords]
    named = [
        (name, next(filter(None, (keywords.get(folded(it)) for it in name.split("|"))), None))
        for name in (*sent, *template)
    ]
    return declared, named, len(sent)


def make_struct(key: str, *values: Any) -> Any:
    declared, named, _ = _layout(key)
    keywords = {}
    for (name, keyword), value in zip(named, values, strict=True):
        if keyword is not None:
            keywords[keyword] = value
        elif value:
            raise Unsupported(f"{declared.name} with {name} = {getattr(value, 'name', value)}")
    return declared.make(**keywords)


def reply(values: tuple[Any, ...], address_of: Callable[[Operand], int]) -> bytes:
    """What `npusim::get` reads. A tuple is several values, and a list is one array."""
    return b"".join(_flattened(values, address_of))


def _flattened(value: Any, address_of: Callable[[Operand], int]) -> Iterator[bytes]:
    if value is None:
        yield _NOT_GIVEN
    elif isinstance(value, float):
        yield _REAL.pack(2, value)
    elif isinstance(value, tuple | list):
        if isinstance(value, list):
            yield _INTEGER.pack(1, len(value))
        for item in value:
            yield from _flattened(item, address_of)
    elif isinstance(value, str | bytes):
        data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
        yield _INTEGER.pack(1, len(data))
        yield data
    elif isinstance(value, Operand):
        yield _INTEGER.pack(1, address_of(value))
    elif hasattr(value, "__index__"):
        yield _INTEGER.pack(1, index(value) & _WORD)
    elif hasattr(value, "__float__"):
        yield _REAL.pack(2, float(value))
    else:
        kind: type = type(value)
        _, named, count = _layout(_key_of_type(kind))
        for _, keyword in named[:count]:
            field = None if keyword is None else getattr(value, keyword)
            yield from _flattened(list(field) if isinstance(field, tuple) else field, address_of)


@cache
def _key_of_type(kind: type) -> str:
    """The class must have one declaration, in a module that is loaded."""
    (key,) = (key_of(it) for it in DECLARED if isinstance(it, Record) and it.make is kind)
    return key
