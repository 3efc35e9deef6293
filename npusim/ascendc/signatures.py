"""Reading the C++ of a declaration: signatures, parameters and fields."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_SHORTHANDS = (
    (re.compile(r"\bTensor<(\w+)>"), r"{Local<\1>|Global<\1>}"),
    (re.compile(r"\b(Local|Global)<(\w+)>"), r"const AscendC::\1Tensor<\2>&"),
    (re.compile(r"\b(Mask|Prim|Wide)\b(?=<| \w)"), r"npusim::\1"),
)
_DECLARATOR = re.compile(r"(.*?[\s*&])([\w|]+)\s*(?:\[(.*)\])?", re.DOTALL)


class Variable(NamedTuple):
    """A parameter or a field. An unnamed one has the name ""."""

    type: str
    name: str
    extent: str | None
    default: str | None

    @property
    def is_type(self) -> bool:
        return self.type in ("typename", "class")

    @property
    def is_output(self) -> bool:
        writable = self.type.endswith("&") or self.extent is not None
        return writable and not self.type.startswith("const ") and "Tensor<" not in self.type


class Signature(NamedTuple):
    template: list[Variable] | None
    result: str
    name: str
    parameters: list[Variable]
    qualifier: str


def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def folded(name: str) -> str:
    """What a C++ name and its Python name have in common. pyasc ends some names with `_in`."""
    return name.removesuffix("_in").replace("_", "").lower()


def split(text: str, separator: str = ",") -> list[str]:
    """The parts of `text` between the separators that stand outside all brackets."""
    parts, depth, start = [], 0, 0
    for at, character in enumerate(text):
        depth += (character in "<([{") - (character in ">)]}")
        if character == separator and not depth:
            parts.append(text[start:at])
            start = at + 1
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def variable(text: str) -> Variable:
    declared, *default = split(text, "=")
    found = _DECLARATOR.fullmatch(declared)
    if found is None or found[1].strip() == "const":
        return Variable(declared, "", None, default[0] if default else None)
    return Variable(found[1].strip(), found[2], found[3], default[0] if default else None)


def fields(text: str) -> list[Variable]:
    """As in a struct's body, where "a, b" share a type and "a|b" is one field with two names."""
    found: list[Variable] = []
    for statement in split(expanded(text), ";"):
        first, *others = split(statement)
        found.append(variable(first))
        found += [variable(f"{found[-1].type} {other}") for other in others]
    return found


def expanded(text: str) -> str:
    text = " ".join(text.split())
    for shorthand, meaning in _SHORTHANDS:
        text = shorthand.sub(meaning, text)
    return text


def overloads(text: str) -> Iterator[Signature]:
    """Each signature of a text, in which "{a|b}" stands for one overload with a and another with b."""
    for signature in split(expanded(text), ";"):
        yield from map(_signature, choices(signature))


def choices(text: str) -> Iterator[str]:
    choice = _CHOICE.search(text)
    if choice is None:
        yield text
        return
    for option in choice[1].split("|"):
        yield from choices(text[: choice.start()] + option + text[choice.end() :])


def _signature(text: str) -> Signature:
    template = None
    if text.startswith("template"):
        opening = text.index("<")
        closing = _closing(text, opening)
        template, text = [variable(part) for part in split(text[opening + 1 : closing])], text[closing + 1 :]
    opening = text.index("(")
    closing = _closing(text, opening)
    result, _, name = text[:opening].strip().rpartition(" ")
    parameters = [variable(part) for part in split(text[opening + 1 : closing])]
    return Signature(template, result, name, parameters, text[closing + 1 :].strip())


def _closing(text: str, opening: int) -> int:
    depth = 0
    for at in range(opening, len(text)):
        depth += (text[at] in "<(") - (text[at] in ">)")
        if not depth:
            return at
    raise ValueError(f"unbalanced brackets in {text!r}")
