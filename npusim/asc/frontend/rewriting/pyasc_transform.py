"""Rewriting a function so that it computes what the real pyasc does, or tells where that would differ."""

import ast
from collections.abc import Callable
from functools import cached_property, lru_cache
from types import FunctionType
from typing import Any

from npusim.api.numeric import ceildiv
from npusim.asc.frontend import loops, scalars
from npusim.asc.frontend.rewriting import pyasc_values
from npusim.asc.frontend.rewriting.calls import device_call
from npusim.asc.frontend.rewriting.function import UNKNOWN, DeviceFunction
from npusim.asc.frontend.rewriting.operators import WATCHED
from npusim.asc.frontend.rewriting.pyasc_values import OPERATIONS, RunTime
from npusim.asc.frontend.rewriting.reach import is_library
from npusim.asc.frontend.rewriting.refusals import Refusals
from npusim.asc.frontend.rewriting.transform import Operation, Rewriter

# The calls whose result is no int32 in pyasc, but for those that are told a dtype.
_WIDE_RESULTS = {
    "get_sub_block_idx": "int64", "get_task_ratio": "int64", "get_sub_block_num": "uint64",
    "scalar_get_sff_value": "int64", "scalar_get_count_of_value": "int64", "scalar_count_leading_zero": "int64",
    "count_bits_cnt_same_as_sign_bit": "int64",
}  # fmt: skip
_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)


class PyascRewriter(Rewriter):
    """In a function that was written for `npusim.asc`, it only adds the findings.

    With `portability`, a refused statement is reported when it is reached, as a constant `if` may skip it.
    """

    def __init__(self, function: DeviceFunction, tree: ast.FunctionDef, portability: bool) -> None:
        super().__init__(function, tree)
        self.as_pyasc, self.portability = function.is_for_pyasc, portability
        self.refusals = Refusals(function, tree, self.staging).by_statement if portability else {}
        self.tests = {part for node in ast.walk(tree) if hasattr(node, "test") for part in _truths(node.test)}
        self.loop_values = pyasc_values.loop_values if self.as_pyasc else _checked_loop_values
        if self.as_pyasc:
            self.scalar_methods = self.scalar_methods | {"ceildiv": pyasc_values.ceildiv}

    def visit(self, node: ast.AST) -> Any:
        reasons = self.refusals.get(node)
        rewritten = super().visit(node)
        if reasons and isinstance(node, ast.stmt):
            message = ast.Constant("; ".join(dict.fromkeys(reasons)))
            return [self.statement(_refused, node, message), rewritten]
        return rewritten

    def visit_Call(self, node: ast.Call) -> ast.expr:
        func, callee = node.func, self.function.resolve(node.func)
        name = ast.unparse(func).rpartition(".")[2] if isinstance(callee, FunctionType) else ""
        is_helper = isinstance(callee, FunctionType) and (
            callee is ceildiv or not is_library(callee.__module__)
        )
        run_time = self._run_time_arguments(node) if is_helper and self.as_pyasc else ()
        rewritten = super().visit_Call(node)
        if run_time:
            node.func = self.call(_helper, node, node.func, ast.Constant(run_time))
        elif isinstance(callee, DeviceFunction) or (
            callee is UNKNOWN and (self.portability or isinstance(func, ast.Name))
        ):
            settings = ast.Constant(self.as_pyasc), ast.Constant(self.portability)
            node.func = self.call(device_call, node, node.func, *settings)
        elif not is_helper and name in _WIDE_RESULTS:
            return self.call(scalars.WIDE[_WIDE_RESULTS[name]], node, rewritten)
        return rewritten

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        left, (op, *more), right = node.left, node.ops, node.comparators[0]
        if more or not (type(op).__name__ in OPERATIONS and self.staging.at_run_time(left, right)):
            return self.generic_visit(node)
        kind = self.kind_of(op, left, right)
        return self.operation(node, kind, self.operand(left), self.operand(right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not (isinstance(node.op, ast.USub) and self.as_pyasc and self.staging.at_run_time(node.operand)):
            return self.generic_visit(node)
        kind = Operation(ast.Mult(), "Mult", RunTime.LEFT, False)
        return self.operation(node, kind, self.visit(node.operand), ast.Constant(-1))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        """Both sides are evaluated, unless the second divides: on a chip, a division by zero does not trap."""
        divides = any(isinstance(part, _DIVISIONS) for part in ast.walk(node.values[-1]))
        applies = self.as_pyasc and self.function.is_jit and self.staging.at_run_time(node)
        self.generic_visit(node)
        if not applies or divides or len(node.values) > 2:
            return node
        settings = ast.Constant(isinstance(node.op, ast.And)), ast.Constant(node in self.tests)
        return self.call(pyasc_values.logical, node, *settings, *node.values)

    def operation(self, at: ast.AST, kind: Operation, left: ast.expr, right: ast.expr) -> ast.expr:
        if kind.name not in OPERATIONS:
            return super().operation(at, kind, left, right)
        settings = ast.Constant(kind.name), ast.Constant(int(kind.run_time))
        return self.call(
            pyasc_values.binary if self.as_pyasc else _checked_binary, at, *settings, left, right
        )

    def _run_time_arguments(self, node: ast.Call) -> Any:
        """Their positions and keywords; none if there is no telling."""
        given: dict[Any, ast.expr] = {
            **dict(enumerate(node.args)),
            **{it.arg: it.value for it in node.keywords},
        }
        unpacks = None in given or any(isinstance(value, ast.Starred) for value in node.args)
        return (
            () if unpacks else tuple(slot for slot, value in given.items() if self.staging.at_run_time(value))
        )


class _Helper(DeviceFunction):
    """A plain function that is given run-time values. The real pyasc runs it as it compiles, with its own scalars."""

    is_for_pyasc, is_jit = True, False

    def __init__(self, fn: FunctionType, run_time: tuple[int | str, ...]) -> None:
        super().__init__(fn)
        self._run_time = set(run_time)

    @cached_property
    def constexprs(self) -> dict[str, tuple[type, ...]]:
        code = self.fn.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return {name: (object,) for place, name in enumerate(names) if not {place, name} & self._run_time}

    def _rewrite(self, portability: bool) -> Callable[..., Any]:
        tree = self.tree()
        return self.fn if tree is None else PyascRewriter(self, tree, portability=False).rewritten()


@lru_cache(maxsize=256)
def _helper(fn: Any, run_time: tuple[int | str, ...]) -> Any:
    return _Helper(fn, run_time).variant(False) if isinstance(fn, FunctionType) else fn


def _truths(test: ast.expr) -> list[ast.expr]:
    """The parts of a condition of which only the truth counts."""
    parts = (
        test.values
        if isinstance(test, ast.BoolOp)
        else [test.operand]
        if isinstance(test, ast.UnaryOp)
        else []
    )
    return [test, *(inner for part in parts for inner in _truths(part))]


def _checked_binary(operation: str, run_time: int, a: Any, b: Any) -> Any:
    result = WATCHED.get(operation, OPERATIONS[operation])(a, b)
    if isinstance(a, int | float) and isinstance(b, int | float):
        try:
            pyasc_values.binary(operation, run_time, a, b, rounds_alike=True)
        except ZeroDivisionError as error:
            pyasc_values.report(pyasc_values.MIXED_TYPES, str(error))
    return result


def _checked_loop_values(*bounds: Any) -> Any:
    pyasc_values.loop_values(*bounds)
    return loops.counted(*bounds)


def _refused(message: str) -> None:
    pyasc_values.report(pyasc_values.REFUSED, message)
