"""A function with its source, which is rewritten when first called."""

import ast
import builtins
import inspect
import linecache
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from operator import attrgetter
from tokenize import TokenError
from types import FunctionType, MethodType, ModuleType
from typing import Any

from npusim.asc.frontend.constexpr import constexpr_parameters

UNKNOWN: Any = object()


class DeviceFunction:
    """Pickling leaves the rewritten function out, and keeps the source, which a worker may not find."""

    __name__: str
    is_for_pyasc = False
    is_jit = True  # otherwise its loops and branches run as the real pyasc compiles the caller
    # A call goes straight to the rewritten function, with no frame of ours on the stack.
    __call__: Any = property(attrgetter("_plain"))

    def __init__(self, fn: FunctionType) -> None:
        update_wrapper(self, fn, updated=())
        self.fn = fn
        self.source = _source(fn)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<asc.jit function {self.fn.__qualname__}>"

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_plain", "_checked", "constexprs", "signature")
        return {name: value for name, value in vars(self).items() if name not in derived}

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.fn)

    @cached_property
    def constexprs(self) -> dict[str, tuple[type, ...]]:
        return constexpr_parameters(self.fn)

    def variant(self, portability: bool) -> Callable[..., Any]:
        """The rewritten function, with or without the portability checks."""
        return self._checked if portability else self._plain

    def tree(self) -> ast.FunctionDef | None:
        """A fresh syntax tree with the file's lines and columns, or None if the source is not at hand."""
        if self.source is None:
            return None
        code, indented = self.fn.__code__, self.source[0].isspace()
        try:
            node = ast.parse(f"if True:\n{self.source}" if indented else self.source).body[0]
        except SyntaxError:
            return None
        node = node.body[0] if isinstance(node, ast.If) else node
        if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
            return None
        return ast.increment_lineno(node, code.co_firstlineno - 1 - indented)

    def resolve(self, node: ast.expr) -> Any:
        """What a dotted name from outside the function stands for at present, or UNKNOWN."""
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            return getattr(owner, node.attr, UNKNOWN) if isinstance(owner, ModuleType | type) else UNKNOWN
        code = self.fn.__code__
        if not isinstance(node, ast.Name) or node.id in code.co_varnames + code.co_cellvars:
            return UNKNOWN
        return outer_value(self.fn, node.id)

    def _rewrite(self, portability: bool) -> Callable[..., Any]:
        raise NotImplementedError

    @cached_property
    def _plain(self) -> Callable[..., Any]:
        return self._rewrite(portability=False)

    @cached_property
    def _checked(self) -> Callable[..., Any]:
        return self._rewrite(portability=True)


def outer_value(fn: FunctionType, name: str) -> Any:
    """The closure variable, global or builtin of that name, or UNKNOWN."""
    free = fn.__code__.co_freevars
    if fn.__closure__ and name in free:
        with suppress(ValueError):
            return fn.__closure__[free.index(name)].cell_contents
        return UNKNOWN
    return fn.__globals__.get(name, vars(builtins).get(name, UNKNOWN))


def _source(fn: FunctionType) -> str | None:
    # Read now: the file may be edited, or a notebook's cell be gone, by the first launch.
    code = fn.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, fn.__globals__)[code.co_firstlineno - 1 :]
    try:
        return "".join(inspect.getblock(lines)) or None
    except (SyntaxError, TokenError):
        return None
