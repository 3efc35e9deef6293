"""Which expressions of a function's syntax tree feed which variables."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_CHANGERS = {"add", "append", "discard", "extend", "remove"}  # methods of lists and sets


class Assignment(NamedTuple):
    names: set[str]
    value: ast.expr
    guards: tuple[ast.expr, ...]  # the tests that decide whether it runs
    steps: bool  # the new value derives from the old
    adds: bool = False  # by a sum or a difference


def feeding(
    results: Iterable[ast.expr], assigned: list[Assignment], wanted: Callable[[ast.expr], bool] = bool
) -> tuple[list[ast.expr], set[str]]:
    """The expressions and names whose values can reach the results, through the `wanted` parts of conditions."""
    sources, found = list(filter(wanted, _parts(results))), set[str]()
    for source in sources:  # grows as it goes
        new = names(source) - found
        found |= new
        for assignment in assigned:
            if assignment.names & new:
                sources += filter(wanted, _parts((assignment.value, *assignment.guards)))
    return sources, found


def _parts(conditions: Iterable[ast.expr]) -> Iterator[ast.expr]:
    """What `and`, `or` and `not` join."""
    for node in conditions:
        match node:
            case ast.BoolOp(values=values):
                yield from _parts(values)
            case ast.UnaryOp(operand=operand):
                yield from _parts([operand])
            case ast.BinOp(left=ast.Compare() as left, op=ast.BitAnd() | ast.BitOr(), right=right):
                yield from _parts([left, right])
            case _:
                yield node


def assignments(root: ast.AST) -> Iterator[Assignment]:
    for node, guards in guarded(root):
        match node:
            case ast.Assign(targets, value):
                yield _assignment(_assigned(*targets), value, guards)
            case ast.AnnAssign(target, value=ast.expr() as value) | ast.NamedExpr(target, value):
                yield _assignment(_assigned(target), value, guards)
            case ast.AugAssign(target, operator, value):
                yield Assignment(
                    _assigned(target), value, guards, True, isinstance(operator, ast.Add | ast.Sub)
                )
            case ast.Expr(ast.Call(ast.Attribute(holder, method), [value])) if method in _CHANGERS:
                yield Assignment(_assigned(holder), value, guards, True)


def _assignment(targets: set[str], value: ast.expr, guards: tuple[ast.expr, ...]) -> Assignment:
    steps = bool(targets & names(value))
    adds = steps and isinstance(value, ast.BinOp) and isinstance(value.op, ast.Add | ast.Sub)
    return Assignment(targets, value, guards, steps, adds)


def _assigned(*targets: ast.expr) -> set[str]:
    """An index is read, not assigned."""
    indexes = (
        node.slice for target in targets for node in ast.walk(target) if isinstance(node, ast.Subscript)
    )
    return names(*targets) - names(*indexes)


def guarded(
    root: ast.AST, guards: tuple[ast.expr, ...] = ()
) -> Iterator[tuple[ast.AST, tuple[ast.expr, ...]]]:
    """Every node below `root`, in source order, with the tests that decide whether it runs."""
    for node in ast.iter_child_nodes(root):
        own = guards
        if isinstance(root, ast.While | ast.For) and node in root.orelse:
            own += tuple(test for tests in jumps(root, ast.Break) for test in tests)
        yield node, own
        match node:
            case ast.If(test) | ast.Match(test) | ast.match_case(guard=ast.expr() as test):
                own += (test,)
        yield from guarded(node, own)


def jumps(loop: ast.While | ast.For, kind: type[ast.stmt]) -> Iterator[tuple[ast.expr, ...]]:
    """The tests around each `break` or `continue` that is the loop's own."""
    body = list(guarded(ast.Module(loop.body, [])))
    inner = (node for node, _ in body if isinstance(node, ast.While | ast.For))
    foreign = {node for other in inner for statement in other.body for node in ast.walk(statement)}
    return (guards for node, guards in body if isinstance(node, kind) and node not in foreign)


def calls(root: ast.AST) -> Iterator[ast.Call]:
    return (node for node in ast.walk(root) if isinstance(node, ast.Call))


def called(call: ast.Call) -> str:
    """The name of the function or the method."""
    return ast.unparse(call.func).rpartition(".")[2]


def names(*roots: ast.AST) -> set[str]:
    """Variables, and attributes that are assigned or are of `self`, under their own names."""
    found = (node for root in roots for node in ast.walk(root))
    return {ast.unparse(node) for node in found if _is_variable(node)} - {"self"}


def _is_variable(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Attribute)
        and isinstance(node.value, ast.Name)
        and (node.value.id == "self" or isinstance(node.ctx, ast.Store))
    )
