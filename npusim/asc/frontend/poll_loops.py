"""Telling a poll from a plain read: its value decides when a loop ends, and the loop steps neither its index
nor what it is compared with.

The answer comes from the source, since a poll that succeeds at once behaves just like a plain read.
"""

import ast
import dis
import linecache
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, partial
from numbers import Number
from types import CodeType, FrameType
from typing import NamedTuple

from npusim.program.findings import Location
from npusim.runtime.frontend import LoopState

_READ_NOTHING = {"min", "max", "int", "len", "cast", "ceildiv", "number", "get_block_num", "get_task_ratio"}
_MOST_ITEMS = 64  # of a container, in a loop's state


class _Lines(NamedTuple):
    polling: dict[int, frozenset[str]]  # with each loop's scratch names
    returning: set[int]  # a call here gives its function's result
    discarding: set[int]  # nothing uses the result of a call here


class _Assignment(NamedTuple):
    names: set[str]
    value: ast.expr
    guards: tuple[ast.expr, ...]  # the tests of the enclosing `if`s
    steps: bool  # the new value derives from the old


class PollFinder:
    """The source is read once in a run."""

    def __init__(self) -> None:
        self._plain: set[Location] = set()
        self._files: dict[str, _Lines | None] = {}

    def find(self, where: Location, frames: Iterator[FrameType]) -> LoopState | None:
        """The loop that the read now being made at `where` polls for, in its function or in a caller."""
        if where not in self._plain:
            for frame in frames:
                lines = self._lines(frame.f_code)
                if frame.f_lineno in lines.polling:
                    return partial(_state, [frame, *frames], lines.polling[frame.f_lineno])
                if frame.f_lineno not in lines.returning:
                    break
            self._plain.add(where)
        return None

    def is_discarded(self, frames: Iterator[FrameType]) -> bool:
        """Whether nothing uses the result of the call that is now being made."""
        for frame in frames:
            lines = self._lines(frame.f_code)
            if frame.f_lineno not in lines.returning:
                return frame.f_lineno in lines.discarding
        return False

    def _lines(self, code: CodeType) -> _Lines:
        name = code.co_filename
        if name not in self._files:
            self._files[name] = _from_source("".join(linecache.getlines(name)))
        return self._files[name] or _from_bytecode(code)


def may_poll(file: str) -> bool:
    """Whether a file has a loop that a scalar read may end."""
    source = "".join(linecache.getlines(file))
    lines = _from_source(source) if "get_value" in source or "by_pass_dcache" in source else None
    return bool(lines and lines.polling)


def _state(frames: list[FrameType], scratch: frozenset[str]) -> Hashable:
    """The variables of a loop and of its callers, but for those with no bearing on when it ends."""
    return tuple(
        (frame.f_lasti, name, _summary(value))
        for frame in frames
        for name, value in frame.f_locals.items()
        if frame is not frames[0] or name not in scratch
    )


def _summary(value: object) -> Hashable:
    if isinstance(value, Number):
        return value
    inner = getattr(value, "__dict__", value)
    items = list(inner.values()) if isinstance(inner, dict) else inner
    if not isinstance(items, list | tuple):
        return None
    return len(items), *(item for item in items[:_MOST_ITEMS] if isinstance(item, Number))


@lru_cache(maxsize=256)
def _from_bytecode(code: CodeType) -> _Lines:
    """Without source, every read in a `while` loop counts as a poll."""
    instructions = list(dis.get_instructions(code))
    for_loops = {step.offset for step in instructions if step.opname == "FOR_ITER"}
    loops = [
        range(step.argval, step.offset + 1)
        for step in instructions
        if "BACKWARD" in step.opname and step.argval not in for_loops
    ]
    lines = (line for start, _, line in code.co_lines() if line and any(start in loop for loop in loops))
    return _Lines(dict.fromkeys(lines, frozenset()), set(), set())


@lru_cache(maxsize=32)
def _from_source(source: str) -> _Lines | None:
    try:
        functions = [
            node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.Lambda)
        ]
    except SyntaxError:
        return None
    lines = _Lines({}, set(), set())
    for function in functions:
        assignments = list(_assignments(function))
        results = [node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
        sources, _ = _feeding([function.body] if isinstance(function, ast.Lambda) else results, assignments)
        lines.returning.update(_call_lines(sources, set()))
        lines.discarding.update(_discarding_lines(function))
        for loop in ast.walk(function):
            if isinstance(loop, ast.While) or (isinstance(loop, ast.For) and _only_counts(loop)):
                lines.polling.update(_polling_lines(loop, assignments))
    return lines if functions else None


def _discarding_lines(function: ast.AST) -> Iterator[int]:
    """Those of an `atomic_add` that stands alone, or whose variable nothing reads."""
    nodes = list(ast.walk(function))
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for node in nodes:
        match node:
            case ast.Expr(ast.Call() as call):
                pass
            case ast.Assign([ast.Name(name)], ast.Call() as call) if name not in read:
                pass
            case _:
                continue
        if [inner for inner in _calls(call) if ast.unparse(inner.func).endswith("atomic_add")] == [call]:
            yield call.lineno


def _polling_lines(loop: ast.While | ast.For, in_function: list[_Assignment]) -> dict[int, frozenset[str]]:
    inside = list(_assignments(loop))
    conditions = [loop.test] if isinstance(loop, ast.While) else []
    for node, guards in _guarded(loop):
        if isinstance(node, ast.Break | ast.Return):
            conditions += guards
    assigned = {name for one in inside for name in one.names}
    cursors = assigned - {name for one in inside if not one.steps for name in one.names}
    counters = cursors & _stepped_anyway(loop, inside)
    _, deciding = _feeding(conditions, inside)
    # What is compared with a counter is the loop's bound: the loop ends though it never changes.
    sources, awaited = _feeding(conditions, inside, lambda part: not _names(part) & counters)
    # The first attempt often stands before the loop.
    reread = {name for assigned in inside if any(_calls(assigned.value)) for name in assigned.names}
    for name in reread & awaited:
        before = [one.value for one in in_function if name in one.names and one.value.lineno < loop.lineno]
        sources += before[-1:]
    counter = _names(loop.target) if isinstance(loop, ast.For) else set()
    return dict.fromkeys(_call_lines(sources, cursors), frozenset(assigned - deciding - counter))


def _stepped_anyway(loop: ast.AST, inside: list[_Assignment]) -> set[str]:
    """The variables that every turn assigns, whatever it has read."""
    exits = {
        node.test
        for node in ast.walk(loop)
        if isinstance(node, ast.If)
        and any(isinstance(last, ast.Break | ast.Return) for last in (node.body[-1], *node.orelse[-1:]))
    }
    found: set[str] = set()
    for one in inside:
        others = [other for other in inside if not other.names & one.names]
        sources, _ = _feeding([one.value, *(set(one.guards) - exits)], others)
        calls = {ast.unparse(call.func).rpartition(".")[2] for source in sources for call in _calls(source)}
        if calls <= _READ_NOTHING:
            found |= one.names
    return found


def _only_counts(loop: ast.For) -> bool:
    """Whether it is a number of tries: the body never looks at the variable."""
    return not any(_names(loop.target) & _names(statement) for statement in loop.body)


def _feeding(
    results: Iterable[ast.expr], assignments: list[_Assignment], wanted: Callable[[ast.expr], bool] = bool
) -> tuple[list[ast.expr], set[str]]:
    """The expressions and names whose values can reach the results, through the `wanted` parts of conditions."""
    sources, names = list(filter(wanted, _parts(results))), set[str]()
    for source in sources:  # grows as it goes
        new = _names(source) - names
        names |= new
        for assignment in assignments:
            if assignment.names & new:
                sources += filter(wanted, _parts((assignment.value, *assignment.guards)))
    return sources, names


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


def _assignments(root: ast.AST) -> Iterator[_Assignment]:
    for node, guards in _guarded(root):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            names = _names(*node.targets) if isinstance(node, ast.Assign) else _names(node.target)
            steps = isinstance(node, ast.AugAssign) or bool(names & _names(node.value))
            yield _Assignment(names, node.value, guards, steps)


def _guarded(
    root: ast.AST, guards: tuple[ast.expr, ...] = ()
) -> Iterator[tuple[ast.AST, tuple[ast.expr, ...]]]:
    """Every node below `root`, in source order, with the tests of the `if`s around it."""
    for node in ast.iter_child_nodes(root):
        yield node, guards
        yield from _guarded(node, (*guards, node.test) if isinstance(node, ast.If) else guards)


def _call_lines(sources: Iterable[ast.expr], cursors: set[str]) -> Iterator[int]:
    for source in sources:
        for call in _calls(source):
            if not _names(call) & cursors:
                yield from range(call.lineno, (call.end_lineno or call.lineno) + 1)


def _calls(root: ast.AST) -> Iterator[ast.Call]:
    return (node for node in ast.walk(root) if isinstance(node, ast.Call))


def _names(*roots: ast.AST) -> set[str]:
    """Variables, and attributes of `self` under their own names."""
    found = (node for root in roots for node in ast.walk(root))
    return {ast.unparse(node) for node in found if _is_variable(node)} - {"self"}


def _is_variable(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self"
    )
