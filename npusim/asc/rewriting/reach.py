"""Which API names a kernel uses, seeing through the functions that it calls."""

import ast
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from npusim.asc.constexpr import ConstExpr
from npusim.asc.rewriting.function import DeviceFunction, outer_value

_LIBRARIES = sys.stdlib_module_names | {"numpy", "torch"}
_PLAIN_TEST = (
    ast.Name, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Attribute, ast.Tuple,
    ast.cmpop, ast.boolop, ast.unaryop, ast.operator, ast.Load,
)  # fmt: skip


def mentioned(kernel: DeviceFunction, constants: Mapping[str, Any], wanted: set[str]) -> set[str]:
    """Those of the `wanted` names that occur, outside branches that constants plainly rule out."""

    def live_names(function: DeviceFunction) -> set[str]:
        return _live_names(function, constants if function is kernel else {})

    roots = [kernel, *constants.values()]
    # The first search reads only bytecode, and for most kernels it is the last.
    found = wanted & _search(roots, lambda function: _names(function.fn.__code__))
    return found and found & _search(roots, live_names)


def _search(roots: list[Any], names_in: Callable[[DeviceFunction], set[str]]) -> set[str]:
    found: set[str] = set()
    seen: dict[int, object] = {}
    waiting = list(roots)
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType | type) and _is_library(value.__module__):
            found.add(value.__name__)
        elif isinstance(value, DeviceFunction | FunctionType):
            fn = value.fn if isinstance(value, DeviceFunction) else value
            names = names_in(value) if isinstance(value, DeviceFunction) else _names(fn.__code__)
            found |= names
            waiting += fn.__defaults__ or ()
            for name in names:
                waiting += _with_members(outer_value(fn, name), names, set())
        elif isinstance(value, type):
            waiting += [*vars(value).values(), *value.__bases__]
        elif isinstance(value, MethodType | staticmethod | classmethod):
            waiting.append(value.__func__)
        elif isinstance(value, partial):
            waiting.append(value.func)
        else:
            waiting.append(type(value))
    return found


def _is_library(module: str | None) -> bool:
    module = module or ""
    ours = module.startswith("npusim.") and not module.startswith("npusim.kernels")
    return ours or module.partition(".")[0] in _LIBRARIES


def _with_members(value: Any, names: set[str], visited: set[str]) -> Iterator[Any]:
    """A value or, for one of the user's modules, those of its members that go by these names."""
    if not isinstance(value, ModuleType):
        yield value
    elif value.__name__ not in visited and not _is_library(value.__name__):
        visited.add(value.__name__)
        for name in names & vars(value).keys():
            yield from _with_members(vars(value)[name], names, visited)


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {*code.co_names, *code.co_freevars}.union(*inner)


def _live_names(function: DeviceFunction, constants: Mapping[str, Any]) -> set[str]:
    tree = function.tree()
    if tree is None:
        return _names(function.fn.__code__)
    stored = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
    }
    code = function.fn.__code__
    known = {name: outer_value(function.fn, name) for name in _names(code)}
    for name in code.co_varnames + code.co_cellvars:
        known.pop(name, None)
    known |= {name: value for name, value in constants.items() if name not in stored}
    names: set[str] = set()
    waiting: list[ast.AST] = list(tree.body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.If) and (outcome := _outcome(node.test, known)) is not None:
            waiting += node.body if outcome else node.orelse
            continue
        if isinstance(node, ast.Name | ast.Attribute):
            names.add(node.id if isinstance(node, ast.Name) else node.attr)
        waiting += ast.iter_child_nodes(node)
    return names


def _outcome(test: ast.expr, known: Mapping[str, Any]) -> bool | None:
    """The value of a condition that calls nothing and reads only known names."""
    if not all(isinstance(node, _PLAIN_TEST) for node in ast.walk(test)):
        return None
    scope = {name: ConstExpr.unwrap(value) for name, value in known.items()}
    try:
        return bool(eval(compile(ast.Expression(test), "<condition>", "eval"), {"__builtins__": {}}, scope))
    except Exception:  # an unknown name, or a fault that the run itself will show
        return None
