"""What C++ calls each function, struct and enumeration of the API. `ascendc` makes its headers and decoders from this.

A declaration stands beside what it declares. docs/architecture.md explains how to write one.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

KERNEL_HEADER, NAMESPACE = "kernel", "AscendC"


class Place(NamedTuple):
    """Where a declaration was made, and where its C++ goes. With no `archs`, every architecture has it."""

    module: str
    header: str
    namespace: str
    archs: tuple[int, ...]


class Call(NamedTuple):
    place: Place
    function: Callable[..., Any]
    signatures: tuple[str, ...]


class Record(NamedTuple):
    """A struct."""

    place: Place
    name: str
    make: Callable[..., Any]
    fields: str
    constructors: Sequence[str]
    template: str
    ignored: str
    members: str


class Enumeration(NamedTuple):
    place: Place
    name: str
    members: type[Enum]
    underlying: str
    scoped: bool
    aliases: Mapping[str, str]
    lacking: Sequence[str]


class Text(NamedTuple):
    place: Place
    text: str


DECLARED: list[Call | Record | Enumeration | Text] = []
SPELLINGS: dict[str, str] = {}  # for messages: from the Python name to that of hand-written C++


def cpp(
    *signatures: str, header: str = KERNEL_HEADER, namespace: str = NAMESPACE, archs: Sequence[int] = ()
) -> Callable[[F], F]:
    """Give a function, or a method, its C++ overloads."""

    def declare(function: F) -> F:
        DECLARED.append(
            Call(Place(function.__module__, header, namespace, tuple(archs)), function, signatures)
        )
        return function

    return declare


def cpp_struct(
    make: Callable[..., Any],
    fields: str,
    *constructors: str,
    name: str | None = None,
    template: str = "",
    ignored: str = "",
    members: str = "",
    header: str = KERNEL_HEADER,
    namespace: str = NAMESPACE,
    archs: Sequence[int] = (),
) -> None:
    """Declare a struct by its C++ fields, as in "uint16_t blockCount = 1, blockLen; bool isPad".

    `make` gets the fields that it has parameters for. Any other must stay zero, unless it is `ignored`.
    Each constructor lists the fields that it sets; with none, the struct is an aggregate.
    """
    place = Place(_calling_module(), header, namespace, tuple(archs))
    DECLARED.append(
        Record(place, name or make.__name__, make, fields, constructors, template, ignored, members)
    )


def cpp_enum(
    *enums: type[Enum],
    name: str | None = None,
    underlying: str = "uint8_t",
    scoped: bool = True,
    aliases: Mapping[str, str] | None = None,
    lacking: Sequence[str] = (),
    header: str = KERNEL_HEADER,
    namespace: str = NAMESPACE,
    archs: Sequence[int] = (),
) -> None:
    """Declare enumerations. A `lacking` enumerator compiles, and is refused when a call gets it."""
    place = Place(_calling_module(), header, namespace, tuple(archs))
    for members in enums:
        DECLARED.append(
            Enumeration(place, name or members.__name__, members, underlying, scoped, aliases or {}, lacking)
        )


def cpp_text(
    text: str, *, header: str = KERNEL_HEADER, namespace: str = NAMESPACE, archs: Sequence[int] = ()
) -> None:
    """Declare constants or aliases as they stand. They come after the structs declared so far, and before all calls."""
    DECLARED.append(Text(Place(_calling_module(), header, namespace, tuple(archs)), text))


def _calling_module() -> str:
    return str(sys._getframe(2).f_globals["__name__"])
