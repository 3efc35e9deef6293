"""ConstExpr: values that are fixed when the real pyasc compiles a kernel."""

import ast
import builtins
import inspect
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

_T = TypeVar("_T")


class ConstExpr(Generic[_T]):
    """As an annotation, marks a parameter that takes any Python object as it is. An instance wraps such a value."""

    def __init__(self, value: Any) -> None:
        self.value: _T = self.unwrap(value)

    def __repr__(self) -> str:
        return f"ConstExpr({self.value!r})"

    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    @staticmethod
    def unwrap(obj: Any) -> Any:
        return obj.value if isinstance(obj, ConstExpr) else obj


def constexpr_parameters(fn: Callable[..., Any]) -> dict[str, tuple[type, ...]]:
    """The ConstExpr parameters of a function, each with the types that it admits."""
    found = {}
    for name, parameter in inspect.signature(fn).parameters.items():
        annotation = parameter.annotation
        if isinstance(annotation, str):
            annotation = _read(annotation, inspect.unwrap(fn).__globals__)
        if (get_origin(annotation) or annotation) is ConstExpr:
            found[name] = _classes(*get_args(annotation))
    return found


def _read(text: str, scope: Mapping[str, Any]) -> object:
    """What a string annotation means, as far as ConstExpr goes. Its names may be out of reach, or wrong."""
    try:
        node = ast.parse(text.strip("'\" "), mode="eval").body
    except SyntaxError:
        return None
    head = ast.unparse(node.value if isinstance(node, ast.Subscript) else node)
    if head.rpartition(".")[2] != "ConstExpr" and scope.get(head) is not ConstExpr:
        return scope.get(head)
    admitted = getattr(builtins, ast.unparse(node.slice), Any) if isinstance(node, ast.Subscript) else Any
    return ConstExpr[admitted]  # type: ignore[valid-type]


def _classes(hint: Any = Any) -> tuple[type, ...]:
    origin = get_origin(hint) or hint
    if origin in (Union, UnionType):
        return tuple(kind for member in get_args(hint) for kind in _classes(member))
    return (origin,) if isinstance(origin, type) and origin is not Any else (object,)
