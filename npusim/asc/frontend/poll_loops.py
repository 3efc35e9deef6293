"""Telling a poll from a plain read: its value decides when a loop ends, and the loop steps neither its index
nor what it is compared with.

The answer comes from the source, since a poll that succeeds at once behaves just like a plain read.
"""

import ast
import dis
import linecache
from collections.abc import Hashable, Iterable, Iterator, Set
from functools import lru_cache, partial
from numbers import Number
from types import CodeType, FrameType
from typing import NamedTuple

from npusim.asc.frontend.dataflow import (
    Assignment,
    assignments,
    called,
    calls,
    feeding,
    guarded,
    jumps,
    names,
)
from npusim.program.findings import Location
from npusim.runtime.frontend import LoopState

READERS = {"get_value", "read_gm_by_pass_dcache", "atomic_add", "atomic_cas", "atomic_exch", "atomic_max"}
_READ_NOTHING = {
    "min", "max", "int", "len", "range", "cast", "ceildiv", "number", "get_block_num", "get_task_ratio", "print",
    "printf",
}  # fmt: skip
_COPIES = {"data_copy", "data_copy_pad"}
_MOST_ITEMS = 64  # of a container, in a loop's state


class _Loop(NamedTuple):
    scratch: frozenset[str]  # its variables that have no bearing on when it ends
    fields: frozenset[str] = frozenset()  # the attributes that do
    copies_on: bool = False  # each turn copies other bytes, so a read of UB is a search


class _Lines(NamedTuple):
    polling: dict[int, _Loop]
    calling: dict[int, _Loop]  # a call here may set the fields that its loop waits for
    returning: set[int]  # a call here gives its function's result
    storing: dict[int, set[str]]  # a call here gives these attributes their values
    discarding: set[int]  # nothing uses the result of a call here


class PollFinder:
    """The source is read once in a run."""

    def __init__(self) -> None:
        self._plain: set[tuple[Location, bool]] = set()
        self._files: dict[str, _Lines | None] = {}

    def find(self, where: Location, in_ub: bool, frames: Iterator[FrameType]) -> LoopState | None:
        """The loop that the read now being made at `where` polls for, in its function or in a caller."""
        if (where, in_ub) in self._plain:
            return None
        is_returned, fields = True, set[str]()
        for frame in frames:
            lines, line = self._lines(frame.f_code), frame.f_lineno
            loop = lines.polling.get(line) if is_returned else None
            if loop is None and line in lines.calling and lines.calling[line].fields & fields:
                loop = lines.calling[line]
            if loop is not None and not (in_ub and loop.copies_on):
                return partial(_state, [frame, *frames], loop.scratch)
            fields |= lines.storing.get(line, set()) if is_returned else set()
            is_returned = is_returned and line in lines.returning
            if not (is_returned or fields):
                break
        self._plain.add((where, in_ub))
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
    lines = _from_source("".join(linecache.getlines(file)))
    return bool(lines and (lines.polling or lines.calling))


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
    return _Lines(dict.fromkeys(lines, _Loop(frozenset())), {}, set(), {}, set())


@lru_cache(maxsize=32)
def _from_source(source: str) -> _Lines | None:
    try:
        functions = [
            node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef | ast.Lambda)
        ]
    except SyntaxError:
        return None
    lines = _Lines({}, {}, set(), {}, set())
    for function in functions:
        assigned = list(assignments(function))
        sources, _ = feeding(_results(function), assigned)
        lines.returning.update(_call_lines(sources))
        lines.discarding.update(_discarding_lines(function))
        for one in assigned:
            if fields := _fields(one.names):
                for line in _call_lines(feeding([one.value, *one.guards], assigned)[0]):
                    lines.storing.setdefault(line, set()).update(fields)
        for loop in ast.walk(function):
            if isinstance(loop, ast.While | ast.For) and _may_wait(loop):
                _add_loop(lines, loop, function, assigned)
    return lines if functions else None


def _discarding_lines(function: ast.AST) -> Iterator[int]:
    """Those of an atomic update that stands alone, or whose variable nothing reads."""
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
        if [inner for inner in calls(call) if called(inner).startswith("atomic_")] == [call]:
            yield call.lineno


def _results(function: ast.FunctionDef | ast.Lambda) -> list[ast.expr]:
    """What it returns, and the tests that choose among that."""
    if isinstance(function, ast.Lambda):
        return [function.body]
    returns = ((node.value, guards) for node, guards in guarded(function) if isinstance(node, ast.Return))
    return [part for value, guards in returns if value for part in (value, *guards)]


def _may_wait(loop: ast.While | ast.For) -> bool:
    """A `for` must be a number of tries: its variable reaches no call."""
    if isinstance(loop.body[-1], ast.Break | ast.Return) and not any(jumps(loop, ast.Continue)):
        return False
    if isinstance(loop, ast.While):
        return True
    passed = [call for statement in loop.body for call in _reads(statement)]
    return not names(loop.target) & feeding(passed, list(assignments(loop)))[1]


def _add_loop(
    lines: _Lines, loop: ast.While | ast.For, function: ast.AST, in_function: list[Assignment]
) -> None:
    inside = list(assignments(loop))
    exits = [
        *jumps(loop, ast.Break),
        *(guards for node, guards in guarded(loop) if isinstance(node, ast.Return)),
    ]
    ways = [*exits, *jumps(loop, ast.Continue)] if exits else []
    conditions = [test for guards in ways for test in guards] + (
        [loop.test] if isinstance(loop, ast.While) else []
    )
    match loop:
        case ast.For(iter=ast.Call(ast.Name("iter"), [_, _]) as until):
            conditions.append(until)
    assigned = {name for one in inside for name in one.names}
    cursors = assigned - {name for one in inside if not one.steps for name in one.names}
    tries = names(loop.target) if isinstance(loop, ast.For) else set()
    counters = ((cursors | _derived(inside, cursors)) & _stepped_anyway(loop, inside)) | tries
    sums = cursors & {name for one in inside if one.adds and not one.guards for name in one.names}
    patient = _stepped_on_success(loop, inside)
    circling = {name for one in inside if _remainders(one.value) for name in one.names}
    cursors -= patient | circling
    cursors |= _derived(inside, cursors) - patient

    def is_awaited(part: ast.expr) -> bool:
        """What is compared with a counter is the loop's bound: the loop ends though it never changes."""
        in_turn = (names(call) & circling | names(*_remainders(call)) for call in _reads(part))
        others = names(part).difference(*in_turn)
        is_bound = isinstance(part, ast.Compare) and others & sums and any(_reads(part))
        return not (is_bound or others & counters)

    _, deciding = feeding(conditions, inside)
    sources, awaited = feeding(conditions, inside, is_awaited)
    # The first attempt often stands before the loop.
    reread = {name for one in inside if any(calls(one.value)) for name in one.names}
    for name in reread & awaited:
        before = [one.value for one in in_function if name in one.names and one.value.lineno < loop.lineno]
        sources += before[-1:]
    attempts = {ast.dump(call) for source in sources for call in _reads(source)}
    for node in ast.walk(function):
        if isinstance(node, ast.If) and node.lineno < loop.lineno and _skips(node, loop):
            sources += [call for call in calls(node.test) if ast.dump(call) in attempts]
    copies = [call for call in calls(loop) if called(call) in _COPIES and len(call.args) > 1]
    moving = [counters & feeding([call.args[1]], inside)[1] for call in copies]
    fields = {node.attr for source in sources for node in ast.walk(source) if isinstance(node, ast.Attribute)}
    fields -= {called(call) for source in sources for call in calls(source)}
    found = _Loop(frozenset(assigned - deciding - tries), frozenset(fields), bool(copies) and all(moving))
    lines.polling.update(dict.fromkeys(_call_lines(sources, cursors), found))
    if fields and not counters & deciding:
        lines.calling.update(dict.fromkeys(_call_lines([loop], cursors), found))


def _derived(inside: list[Assignment], moving: Set[str]) -> set[str]:
    """The variables that are only ever worked out from `moving` or from their own last value, with no read."""
    plain = [
        one._replace(guards=()) for one in inside if not (any(_reads(one.value)) or _remainders(one.value))
    ]
    found = [
        one.value for one in plain if not one.steps and feeding([one.value], plain)[1] & (one.names | moving)
    ]
    others = {name for one in inside if one.value not in found for name in one.names}
    return {name for one in inside for name in one.names} - others


def _remainders(root: ast.AST) -> list[ast.BinOp]:
    """An index that is a remainder comes round again, so its loop may poll several flags in turn."""
    return [node for node in ast.walk(root) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod)]


def _skips(branch: ast.If, loop: ast.AST) -> bool:
    return loop in ast.walk(branch) or isinstance(branch.body[-1], ast.Return)


def _stepped_anyway(loop: ast.AST, inside: list[Assignment]) -> set[str]:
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
        sources, _ = feeding([one.value, *(set(one.guards) - exits)], others)
        reads = [call for source in sources for call in _reads(source)]
        # A plain function of the variable alone, as in `i = following(i)`, has no tensor to read.
        if all(isinstance(call.func, ast.Name) and names(*call.args) == one.names for call in reads):
            found |= one.names
    return found


def _stepped_on_success(loop: ast.AST, inside: list[Assignment]) -> set[str]:
    """The variables that stand still until a read passes a test, as the index of the next flag to await does."""
    tests = {
        node.test
        for node in ast.walk(loop)
        if isinstance(node, ast.If) and not node.orelse
        if any(any(_reads(source)) for source in feeding([node.test], inside)[0])
    }
    patient = {name for one in inside if tests & set(one.guards) for name in one.names}
    return patient - {name for one in inside if not tests & set(one.guards) for name in one.names}


def _fields(variables: set[str]) -> set[str]:
    return {name.partition(".")[2] for name in variables if "." in name}


def _reads(root: ast.AST) -> Iterator[ast.Call]:
    """The calls that may read memory."""
    return (call for call in calls(root) if called(call) not in _READ_NOTHING)


def _call_lines(sources: Iterable[ast.AST], cursors: Set[str] = frozenset()) -> Iterator[int]:
    for source in sources:
        for call in calls(source):
            if not (names(call) - names(*_remainders(call))) & cursors:
                yield from range(call.lineno, (call.end_lineno or call.lineno) + 1)
