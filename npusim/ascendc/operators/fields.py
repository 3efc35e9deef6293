"""The fields of tiling data: reading and changing them, and declaring the host's classes to the kernel."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import index
from typing import Any, NamedTuple

import msgspec
import numpy as np

from npusim.ascendc.arguments import cpp_type
from npusim.errors import InputError
from npusim.tensors import DataType


class Entry(msgspec.Struct, frozen=True):
    """A "number" or an array of them, an inner "struct", or a sign that one was "declared" with CANN's macros."""

    path: str
    kind: str
    type: str = ""
    offset: int = 0
    count: int | None = None


class Layout(msgspec.Struct, frozen=True):
    """A struct, as npusim/op/fields.h describes it."""

    name: str
    size: int
    entries: tuple[Entry, ...]


class Field(NamedTuple):
    dtype: str
    offset: int
    length: int | None  # of an array

    def read(self, data: bytes) -> Any:
        values = np.frombuffer(data, self.dtype, self.length or 1, self.offset).tolist()
        return values if self.length else values[0]

    def write(self, data: bytearray, name: str, value: Any) -> None:
        values = list(value) if self.length and isinstance(value, Iterable) else [value]
        if self.length and len(values) != self.length:
            raise InputError(
                f"{name} is an array of {self.length}; give that many values, or name one as {name}[0]"
            )
        with suppress(TypeError, ValueError, OverflowError):
            is_float = self.dtype.startswith("float")
            numbers = [
                it + 0.0 if is_float else int(it) if isinstance(it, np.bool_) else index(it) for it in values
            ]
            packed = np.array(numbers, self.dtype)
            if is_float or packed.tolist() == numbers:
                data[self.offset : self.offset + packed.nbytes] = packed.tobytes()
                return
        raise InputError(
            f"{name} is of type {cpp_type(DataType.of(self.dtype))}, which cannot hold {value!r}"
        )


def fields_of(structs: Iterable[tuple[int, Layout]], size: int) -> dict[str, Field]:
    """Those that lie within `size` bytes, for structs at these offsets. An inner one's name has dots."""
    fields: dict[str, Field] = {}
    for number, (start, layout) in enumerate(structs):
        for entry in layout.entries:
            if entry.kind == "number" and entry.count != 0:
                field = Field(entry.type, start + entry.offset, entry.count)
                if field.offset + np.dtype(field.dtype).itemsize * (field.length or 1) <= size:
                    name = entry.path or "data"
                    fields[f"{number}.{name}" if name in fields else name] = field
    return fields


def field_named(fields: Mapping[str, Field], name: str) -> Field | None:
    """A name may leave out the structs around its field, and may pick one element of an array."""
    matches = [name] if name in fields else [it for it in fields if it.endswith(f".{name}")]
    if len(matches) > 1:
        raise InputError(f"the tiling data has several fields {name}; write {' or '.join(matches)}")
    if matches:
        return fields[matches[0]]
    element = re.fullmatch(r"(.+)\[(\d+)\]", name)
    array = element and field_named(fields, element[1])
    if not element or not array or int(element[2]) >= (array.length or 0):
        return None
    return Field(array.dtype, array.offset + int(element[2]) * np.dtype(array.dtype).itemsize, None)


def plain_name(type_name: str) -> str:
    return re.split(r"::|\s", type_name)[-1]


def declarations(layout: Layout, name: str | None = None, path: str = "") -> Iterator[tuple[str, str]]:
    """The kernel's struct for a class that CANN's macros declare, after those inside it. Each comes with its name."""
    members = []
    for entry in layout.entries:
        member = entry.path.removeprefix(path)
        if entry.path.startswith(path) and member.isidentifier() and entry.count != 0:
            if entry.kind == "number":
                extent = f"[{entry.count}]" if entry.count else ""
                members.append(f"{cpp_type(DataType.of(entry.type))} {member}{extent} = {{}};")
            else:
                inner = plain_name(entry.type)
                if Entry(f"{entry.path}.", "declared") in layout.entries:
                    yield from declarations(layout, inner, f"{entry.path}.")
                members.append(f"alignas(8) {inner} {member};")
    name = name or plain_name(layout.name)
    yield name, f"struct alignas(8) {name} {{ {' '.join(members)} }};\n"
