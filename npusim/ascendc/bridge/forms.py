"""From a form, which is all that repeats from one call to the next, to a function that makes such a call.

The function takes its own words from an iterator over the batch.
"""

import struct
from collections.abc import Callable, Hashable, Iterator
from copy import copy
from enum import IntEnum
from functools import cache, lru_cache
from importlib import import_module
from inspect import signature
from operator import attrgetter
from typing import Any, NamedTuple

from npusim.api.dtypes import DataType
from npusim.api.tensor import BaseTensor, GlobalTensor, LocalTensor
from npusim.ascendc.bridge.repeats import call_and_learn
from npusim.ascendc.bridge.values import enumerator, make_struct
from npusim.errors import InputError, Unsupported
from npusim.program.plan import Port, port
from npusim.tensors import DataType as Element

Run = Callable[..., None]
Frames = tuple[tuple[str, int], ...]  # files and addresses in them, innermost first

# As in wire.h.
Tag = IntEnum(
    "Tag",
    "NONE BOOL SIGNED UNSIGNED REAL ENUM DTYPE STRUCT LIST END SIGNED_WORD UNSIGNED_WORD POINTER OBJECT TENSOR BYTES "
    "TEXT CALLBACK UPDATED KEEP RESULT",
    start=0,
)
_WORDS = {
    "SIGNED_WORD": 1,
    "UNSIGNED_WORD": 1,
    "POINTER": 1,
    "OBJECT": 1,
    "KEEP": 1,
    "TENSOR": 2,
    "BYTES": 2,
    "TEXT": 2,
}
_HOLDS_MEMORY, _EMPTY_LOCAL, _EMPTY_GLOBAL = range(3)
_HANDLE_MARK = 0x4E5055  # as in runtime.h
_new = object.__new__
_OFTEN_REPEATED = ("npusim.api.copies:", "npusim.api.loads:")  # vector calls depend on their addresses
# Most calls are these. Each stands for the plain case of a method of TQueBind, and {1} is its tensor or dtype.
_QUEUE_CALLS = {
    "alloc_tensor|,dtype": "fiber.buffers[{0}._queue.alloc(where), {1}.name, {0}._position]",
    "deque|,dtype": "fiber.buffers[{0}._queue.deque(where), {1}.name, {0}._position]",
    "enque|,": "{0}._queue.enque(where, {1}.region)",
    "free_tensor|,": "{0}._queue.free(where, {1}.region)",
}


class Item(NamedTuple):
    tag: str
    bits: int
    name: str


class Form(NamedTuple):
    target: str
    replies: bool
    items: tuple[Item, ...]
    frames: Frames
    size: int  # the words of its records

    def arguments(self, record: list[int]) -> Hashable:
        """What a record passes, apart from the handles, which are new each time, and the longer arguments."""
        words = (0 if word >> 40 == _HANDLE_MARK else word for word in record[1:])
        return self.items, tuple(words)


def read_forms(data: bytes) -> Iterator[Form]:
    at = 0

    def word() -> int:
        nonlocal at
        at += 8
        return int.from_bytes(data[at - 8 : at], "little")

    def text() -> str:
        nonlocal at
        start, at = at, data.index(0, at) + 1
        return data[start : at - 1].decode(errors="surrogateescape")

    while at < len(data):
        target, replies = text(), bool(word())
        items = tuple(Item(Tag(word()).name, word(), text()) for _ in range(word()))
        frames = tuple((word(), text())[::-1] for _ in range(word()))
        yield Form(target, replies, items, frames, 1 + sum(_WORDS.get(item.tag, 0) for item in items))


class _Retyped(dict[Port, Port]):
    """The port of a tensor's view as one element type."""

    def __init__(self, element: Element) -> None:
        self.element = element

    def __missing__(self, old: Port) -> Port:
        new = self[old] = port(old.buffer, self.element, old.bypasses_l2)
        return new


@cache
def _retyped(label: str) -> _Retyped:
    return _Retyped(Element.of(label))


def view(tensor: BaseTensor, offset: int, ports: _Retyped) -> BaseTensor:
    """A tensor in C++ is a handle, a number of bytes from its start and a type."""
    kind = ports[tensor.port]
    if offset > 0:
        seen = _new(type(tensor))
        seen.address = tensor.address + offset
        seen.region, seen.position, seen.shape_info = tensor.region, tensor.position, tensor.shape_info
    elif offset:
        seen = view(tensor, 0, _retyped("uint8"))[offset]
    elif kind is tensor.port:
        return tensor
    else:
        seen = tensor[0]
    seen.port = kind
    return seen


@cache
def _function(name: str) -> tuple[Callable[..., Any], bool]:
    """A call's target, and whether it wants the calling fiber as its first argument."""
    module, _, path = name.partition(":")
    function = attrgetter(path)(import_module(module))
    return function, module.startswith("npusim.ascendc.") and "fiber" in signature(function).parameters


@lru_cache(maxsize=4096)
def _maker(constants: int, body: str) -> Callable[..., Run]:
    """Forms of one shape share their code."""
    names = "".join(f", c{number}" for number in range(constants))
    scope = {
        "view": view,
        "copy": copy,
        "call_and_learn": call_and_learn,
        "make_struct": make_struct,
        "Local": LocalTensor,
        "Global": GlobalTensor,
    }
    exec(
        f"def make(where{names}):\n def run(words, core, H, fiber):\n  core.where = where\n{body}\n return run",
        scope,
    )
    return scope["make"]  # type: ignore[return-value]


class _Code(str):
    """An expression over a record's words, as opposed to a value that the form fixes."""


class _Decoder:
    def __init__(self, items: tuple[Item, ...]) -> None:
        self._items = iter(items)
        self.constants: list[Any] = []
        self.reads: list[str] = []  # lines that take the record's words, as w0, w1 and so on
        self.views: list[str] = []  # lines that then turn the tensors among those into views

    def code(self, value: Any) -> str:
        if isinstance(value, _Code):
            return value
        self.constants.append(value)
        return f"c{len(self.constants) - 1}"

    def values(self) -> Iterator[tuple[Item, Any]]:
        for item in self._items:
            if item.tag == "END":
                return
            first, second = f"w{len(self.reads)}", f"w{len(self.reads) + 1}"
            is_handle = item.tag == "OBJECT" or item[:2] == ("TENSOR", _HOLDS_MEMORY)
            reads = [
                f"{first} = {'H[next(words)]' if is_handle else 'next(words)'}",
                f"{second} = next(words)",
            ]
            self.reads += reads[: _WORDS.get(item.tag, 0)]
            yield item, self._value(item, first, second)

    def _value(self, item: Item, first: str, second: str) -> Any:
        signed = item.bits - (item.bits >> 63 << 64)
        match item.tag:
            case "BOOL":
                return bool(item.bits)
            case "SIGNED":
                return signed
            case "UNSIGNED":
                return item.bits
            case "REAL":
                return struct.unpack("<d", item.bits.to_bytes(8, "little"))[0]
            case "ENUM":
                return enumerator(item.name, signed)
            case "DTYPE":
                return DataType(item.name)
            case "STRUCT" | "LIST":
                return self._compound(item.name, [value for _, value in self.values()])
            case "SIGNED_WORD" | "OBJECT" | "KEEP":
                return _Code(first)
            case "UNSIGNED_WORD":
                return _Code(f"({first} & 0xFFFFFFFFFFFFFFFF)")
            case "POINTER":
                return _Code(f"fiber.pointers.operand({first}, {self.code(Element.of(item.name))})")
            case "TENSOR" if item.bits == _HOLDS_MEMORY:
                ports = _retyped(item.name)
                self.views.append(
                    f"if {second} or {first}.port.dtype is not {self.code(ports.element)}: "
                    f"{first} = view({first}, {second}, {self.code(ports)})"
                )
                return _Code(first)
            case "TENSOR" if item.bits == _EMPTY_GLOBAL:
                return _Code("Global()")
            case "TENSOR":
                empty = f"Local({self.code(DataType(item.name))})"
                return _Code(f"view({empty}, {second}, {self.code(_retyped(item.name))})")
            case "BYTES":
                return _Code(f"fiber.blobs[{first} : {first} + {second}]")
            case "TEXT":
                return _Code(f"str(fiber.blobs[{first} : {first} + {second}], 'utf-8', 'replace')")
            case "CALLBACK":
                return _Code(f"fiber.callback({self.code(item.bits)})")
        return None

    def _compound(self, key: str, parts: list[Any]) -> Any:
        if not any(isinstance(part, _Code) for part in parts):
            return make_struct(key, *parts) if key else tuple(parts)
        listed = "".join(f"{self.code(part)}, " for part in parts)
        return _Code(f"make_struct({self.code(key)}, {listed})" if key else f"({listed})")


def compile_form(form: Form, where: object, stand_in: Callable[..., Any] | None = None) -> Run:
    """`stand_in` is called in place of the form's target."""
    try:
        decoder = _Decoder(form.items)
        body = _body(form, decoder, stand_in)
    except (InputError, Unsupported) as error:
        # C++ runs ahead, so a bad argument counts only once the kernel gets to its call.
        return _maker(1, "  raise c0")(where, error)
    return _maker(len(decoder.constants), "\n".join(f"  {line}" for line in body))(where, *decoder.constants)


def _body(form: Form, decoder: _Decoder, stand_in: Callable[..., Any] | None) -> list[str]:
    name, _, listed = form.target.partition("|")
    function, wants_fiber = _function(name)
    keywords, arguments = iter(listed.split(",")), ["fiber"] * wants_fiber
    results: list[str] = []
    lines, after, updates = [], [], False
    for item, value in decoder.values():
        if item.tag == "UPDATED":
            updates = True
        elif item.tag == "RESULT":
            results.insert(0, "result")
        elif item.tag == "KEEP":
            if item.bits:
                lines.append(f"changed = ({arguments[wants_fiber]})[0]")
                arguments[wants_fiber] = "changed"
            after.append(f"H[{value}] = {'changed' if item.bits else 'result'}")
        else:
            code = decoder.code(value)
            if updates:
                results.append(f"a{len(lines)}")
                lines.append(f"{results[-1]} = {'list' if item.tag == 'LIST' else 'copy'}({code})")
                code, updates = results[-1], False
            keyword = next(keywords, "")
            arguments.append(f"{keyword}={code}" if keyword else code)
    call, short_cut = f"{decoder.code(stand_in or function)}({', '.join(arguments)})", []
    if template := _QUEUE_CALLS.get(form.target.removeprefix("npusim.api.queues:TQueBind.")):
        call = template.format(*(argument.removeprefix("dtype=") for argument in arguments))
    elif _may_repeat(form):
        integers = "".join(f", w{number}" for number in range(4, len(decoder.reads)))
        key = f"({decoder.code(object())}, w0.port, w2.port{integers})"
        short_cut = [f"if core.repeat(key := {key}, w0, w1, w2, w3): return"]
        call = f"call_and_learn(core, key, {decoder.code(function)}, {', '.join(arguments)})"
    if form.replies:
        after.append(f"fiber.answer({', '.join(results)})")
    return [*decoder.reads, *short_cut, *decoder.views, *lines, f"result = {call}", *after]


def _may_repeat(form: Form) -> bool:
    """Whether it is a transfer whose record has two tensors and then only integers."""
    return (
        form.target.startswith(_OFTEN_REPEATED)
        and [item[:2] for item in form.items[:2]] == [("TENSOR", _HOLDS_MEMORY)] * 2
        and all(Tag[item.tag] <= Tag.UNSIGNED_WORD for item in form.items[2:])
    )
