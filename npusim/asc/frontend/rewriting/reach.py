"""Which API names a kernel uses, seeing through the functions that it calls."""

import ast
import dis
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from npusim.asc.frontend.constexpr import ConstExpr
from npusim.asc.frontend.rewriting.function import UNKNOWN, DeviceFunction, outer_value
from npusim.asc.frontend.rewriting.staging import assigned_names

_LIBRARIES = sys.stdlib_module_names | {"numpy", "torch"}
_PLAIN_TEST = (
    ast.Name, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Attribute, ast.Tuple,
    ast.cmpop, ast.boolop, ast.unaryop, ast.operator, ast.Load,
)  # fmt: skip


class _Names(NamedTuple):
    every: set[str]
    outer: set[str]  # those that stand for globals or closure variables


def mentioned(kernel: DeviceFunction, constants: Mapping[str, Any], wanted: set[str]) -> set[str]:
    """Those of the `wanted` names that occur, outside branches that constants plainly rule out."""

    def roughly(function: object, code: CodeType) -> _Names:
        names = _names(code)
        return _Names(names, names)

    def exactly(function: object, code: CodeType) -> _Names:
        names = _names(code)
        if isinstance(function, DeviceFunction) and (tree := function.tree()) is not None:
            names = _live_names(function.fn, tree, constants if function is kernel else {})
        return _Names(names, names & _outer_names(code))

    roots = [kernel, *constants.values()]
    # The first search is cheap and errs on the side of finding; for most kernels it is the last.
    found = wanted & _search(roots, roughly)
    return found and found & _search(roots, exactly)


def reached(kernel: DeviceFunction, constants: Iterable[Any] = ()) -> list[tuple[Any, dict[str, Any]]]:
    """The user's functions that a kernel may call, each with the outer values that it names."""
    found = []

    def note(function: Any, code: CodeType) -> _Names:
        names, fn = _names(code), function.fn if isinstance(function, DeviceFunction) else function
        named = {
            f"{name} {number}": value
            for name in _outer_names(code)
            for number, value in enumerate(_with_members(outer_value(fn, name), names, set()))
        }
        found.append((function, named))
        return _Names(names, names)

    _search([kernel, *constants], note)
    return found


def has_uncounted_loop(kernel: DeviceFunction, constants: Iterable[Any]) -> bool:
    """Whether the kernel may reach a loop in code that is not rewritten."""
    functions = (
        getattr(each, "fn", each)
        for each, _ in reached(kernel, constants)
        if not getattr(each, "source", None)
    )
    codes = (code for fn in functions for code in _with_inner(fn.__code__))
    return any("BACKWARD" in step.opname for code in codes for step in dis.get_instructions(code))


def _search(roots: list[Any], names_in: Callable[[object, CodeType], _Names]) -> set[str]:
    found: set[str] = set()
    seen: dict[int, object] = {}
    waiting = list(roots)
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType | type) and is_library(value.__module__):
            found.add(value.__name__)
        elif isinstance(value, DeviceFunction | FunctionType):
            fn = value.fn if isinstance(value, DeviceFunction) else value
            names = names_in(value, fn.__code__)
            found |= names.every
            waiting += fn.__defaults__ or ()
            for name in names.outer:
                waiting += _with_members(outer_value(fn, name), names.every, set())
        elif isinstance(value, type):
            waiting += [*vars(value).values(), *value.__bases__]
        elif isinstance(value, MethodType | staticmethod | classmethod):
            waiting.append(value.__func__)
        elif isinstance(value, partial):
            waiting.append(value.func)
        else:
            waiting.append(type(value))
    return found


def is_library(module: str | None) -> bool:
    module = module or ""
    ours = module.startswith("npusim.") and not module.startswith("npusim.kernels")
    return ours or module.partition(".")[0] in _LIBRARIES


def _with_members(value: Any, names: set[str], visited: set[str]) -> Iterator[Any]:
    """A value or, for one of the user's modules, those of its members that go by these names."""
    if not isinstance(value, ModuleType):
        yield value
    elif value.__name__ not in visited and not is_library(value.__name__):
        visited.add(value.__name__)
        for name in sorted(names & vars(value).keys()):
            yield from _with_members(vars(value)[name], names, visited)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _names(code: CodeType) -> set[str]:
    return {name for part in _with_inner(code) for name in part.co_names + part.co_freevars}


@lru_cache(maxsize=256)
def _outer_names(code: CodeType) -> frozenset[str]:
    instructions = (instruction for part in _with_inner(code) for instruction in dis.get_instructions(part))
    return frozenset(code.co_freevars).union(
        each.argval for each in instructions if each.opname == "LOAD_GLOBAL"
    )


def _live_names(fn: FunctionType, tree: ast.FunctionDef, constants: Mapping[str, Any]) -> set[str]:
    stored = assigned_names(tree.body)
    outer = {name: outer_value(fn, name) for name in _outer_names(fn.__code__)}
    known = {
        name: ConstExpr.unwrap(value)
        for name, value in {**outer, **constants}.items()
        if name not in stored and value is not UNKNOWN
    }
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
    try:
        return bool(eval(compile(ast.Expression(test), "<condition>", "eval"), {"__builtins__": {}}, known))
    except Exception:  # an unknown name, or a fault that the run itself will show
        return None
