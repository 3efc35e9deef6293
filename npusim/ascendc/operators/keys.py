"""Tiling keys that pack template arguments, as ASCENDC_TPL_ARGS_DECL and ASCENDC_TPL_SEL declare them."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from npusim.ascendc.errors import CompileError
from npusim.ascendc.toolchain.rewrite import KernelText
from npusim.errors import InputError

INPUTS, OUTPUTS = 100_000_000, 900_000_000  # ASCENDC_TPL_INPUT(0) and ASCENDC_TPL_OUTPUT(0)
_RANGES, _LIST = 0, 1
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.LShift: operator.lshift,
    ast.BitOr: operator.or_,
}  # fmt: skip


class Choices(NamedTuple):
    kind: str
    name: str
    bits: int
    values: list[int]

    @classmethod
    def of(cls, kind: str, name: str, bits: int, values: Sequence[int]) -> Self:
        if kind == "listed":
            mode, *values = values
            if mode != _LIST:
                count, *rest = values
                ranges = zip(rest[: 2 * count : 2], rest[1 : 2 * count : 2], strict=False)
                values = [it for low, high in ranges for it in range(low, high + 1)]
                values += rest[2 * count :] * (mode != _RANGES)
        return cls(kind, name, bits, list(values))

    @property
    def follows_a_tensor(self) -> bool:
        return self.kind in ("dtype", "format") and self.values[0] >= INPUTS

    def allows(self, value: int) -> bool:
        return value in self.values or self.follows_a_tensor


class TemplateKeys(NamedTuple):
    declared: list[Choices]
    selected: list[list[Choices]]

    @classmethod
    def of(cls, declared: Sequence[Any], selected: Sequence[Sequence[Any]]) -> Self:
        return cls(
            [Choices.of(*it) for it in declared], [[Choices.of(*it) for it in group] for group in selected]
        )

    def pack(self, arguments: Sequence[int], selects: bool = True) -> int:
        """A listed number is packed as its place in the list, and any other as itself."""
        if len(arguments) != len(self.declared):
            names = ", ".join(it.name for it in self.declared)
            raise InputError(f"the tiling key is made of {names}, but is given {len(arguments)} values")
        pairs = list(zip(self.declared, arguments, strict=True))
        if selects or any(it.kind == "listed" and value not in it.values for it, value in pairs):
            self.selection({it.name: value for it, value in pairs})
        key = shift = 0
        for choices, value in pairs:
            code = choices.values.index(value) if choices.kind == "listed" else value
            key |= code << shift
            shift += choices.bits
            if code >> choices.bits or shift > 64:
                raise InputError(
                    f"{choices.name} = {value} does not fit its {choices.bits} bits of the tiling key"
                )
        return key

    def unpack(self, key: int) -> dict[str, int]:
        arguments, rest = {}, key
        for choices in self.declared:
            rest, code = divmod(rest, 1 << choices.bits)
            is_listed = choices.kind == "listed"
            if is_listed and code >= len(choices.values):
                break
            arguments[choices.name] = choices.values[code] if is_listed else code
        if rest or len(arguments) < len(self.declared):
            raise InputError(
                f"the tiling key {key} stands for no template arguments of ASCENDC_TPL_ARGS_DECL"
            )
        return arguments

    def selection(self, arguments: Mapping[str, int]) -> list[Choices]:
        """The first group that has these arguments. CANN compiles no kernel for others."""
        if all(it.allows(arguments[it.name]) for it in self.declared):
            for group in self.selected:
                if all(it.allows(arguments[it.name]) for it in group if it.name in arguments):
                    return group
        given = ", ".join(f"{name} = {value}" for name, value in arguments.items())
        raise InputError(f"no ASCENDC_TPL_ARGS_SEL lists {given}, so no kernel is compiled for that")


def keys_in(declared: str, selected: str) -> TemplateKeys:
    """From what the two macros leave in a kernel's text."""

    def flat(rows: list[Any]) -> list[Any]:
        return [(*row[:3], row[3:]) for row in rows]

    try:
        return TemplateKeys.of(
            flat(constant(f"[{declared}]")), [flat(it) for it in constant(f"[{selected}]")]
        )
    except ValueError as error:
        raise CompileError(
            f"the ASCENDC_TPL macros take whole numbers and macros of them, not {error}"
        ) from None


def constant(text: str) -> Any:
    """The value of C++ literals, in lists as Python writes them. ValueError names what is something else."""
    text = re.sub(r"\b(\d+|0[xX][\da-fA-F]+)[uUlL]+\b", r"\1", re.sub(r"(?m)^#.*", "", text))
    try:
        return _value(ast.parse(f"({text}\n)", mode="eval").body)
    except SyntaxError as error:
        raise ValueError((error.text or text).strip()[max((error.offset or 0) - 30, 0) :][:60]) from None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(it) for it in node.elts]
    if isinstance(node, ast.Name) and node.id in ("false", "true"):
        return int(node.id == "true")
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    raise ValueError(ast.unparse(node))


def key_in(text: str) -> int | None:
    """The tiling key that this C++ spells, if it is a constant."""
    try:
        value = constant(text)
    except ValueError:
        return None
    return value if isinstance(value, int) else None


def stated_type(kernel: KernelText, key: int | None) -> str | None:
    """The kernel type that the source states for this tiling key."""
    keyed = (stated for text, stated in kernel.types.items() if key_in(text) == (key or 0))
    return next(keyed, kernel.types.get("default"))
