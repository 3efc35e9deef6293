"""Rewriting a jit function. The result has the same file, lines, globals, closure and defaults."""

import __future__

import ast
from collections.abc import Callable
from copy import copy
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from npusim.asc.frontend import loops
from npusim.asc.frontend.constexpr import ConstExpr
from npusim.asc.frontend.dialect import is_ready_made
from npusim.asc.frontend.rewriting import operators
from npusim.asc.frontend.rewriting.endless import fixed_condition
from npusim.asc.frontend.rewriting.function import UNKNOWN, DeviceFunction
from npusim.asc.frontend.rewriting.staging import Stage, Staging, is_iterate, is_one_of

_DIVISIONS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Div: operators.divide,
    ast.FloorDiv: operators.floor_divide,
    ast.Mod: operators.remainder,
}
_SCALAR_METHODS: dict[str, Callable[..., Any]] = {
    "cast": operators.cast,
    "ceildiv": operators.ceildiv,
    "logical_and": operators.logical_and,
    "logical_or": operators.logical_or,
}
_ON_NUMBERS = (min, max, int, float)
_PREFIX = "_npusim_"


class Operation(NamedTuple):
    """An operator with a run-time operand."""

    op: Any
    name: str  # of its node, with "=" after it in an augmented assignment
    run_time: int  # 1 for the left operand, 2 for the right, 3 for both
    watched: bool  # an offset may overflow here


class Rewriter(ast.NodeTransformer):
    """Gives a function the meaning that it has under `npusim.asc`."""

    loop_values: Callable[..., Any] = staticmethod(loops.counted)
    scalar_methods = _SCALAR_METHODS

    def __init__(self, function: DeviceFunction, tree: ast.FunctionDef) -> None:
        self.function, self.tree = function, tree
        self.staging = Staging(function, tree)
        self.helpers: dict[str, object] = {}

    def rewritten(self) -> Callable[..., Any]:
        body = self.visit(ast.Module(self.tree.body, [])).body
        return _rebuild(self.function.fn, self.tree, body, self.helpers)

    def call(self, helper: Callable[..., Any], at: ast.AST, *args: ast.expr) -> ast.Call:
        name = f"{_PREFIX}{helper.__name__}_{id(helper)}"
        self.helpers[name] = helper
        return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), list(args), []), at)

    def statement(self, helper: Callable[..., Any], at: ast.stmt, *args: ast.expr) -> ast.stmt:
        """A call that counts as the first line of `at`."""
        line = ast.Pass(
            lineno=at.lineno, end_lineno=at.lineno, col_offset=at.col_offset, end_col_offset=at.col_offset
        )
        return ast.copy_location(ast.Expr(self.call(helper, line, *args)), line)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and isinstance(self.function.resolve(node), ConstExpr):
            return self.call(ConstExpr.unwrap, node, node)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr == "dtype" and isinstance(node.ctx, ast.Load) and self.staging.at_run_time(node.value):
            return self.call(operators.dtype, node, self.visit(node.value))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        func, callee = node.func, self.function.resolve(node.func)
        is_method = (
            isinstance(func, ast.Attribute)
            and func.attr in _SCALAR_METHODS
            and callee is UNKNOWN
            and not isinstance(self.function.resolve(func.value), ModuleType)
        )
        on_numbers = self.staging.at_run_time(*node.args) and _takes_numbers(callee)
        self.generic_visit(node)
        if on_numbers:
            node.func, node.args = self.call(operators.on_numbers, func).func, [node.func, *node.args]
        if is_method and isinstance(func, ast.Attribute):
            node.func = self.call(self.scalar_methods[func.attr], func).func
            node.args.insert(0, func.value)
        return self.call(ConstExpr.unwrap, node, node) if callee is ConstExpr else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not self.staging.at_run_time(node.left, node.right):
            return self.generic_visit(node)
        kind = self.kind_of(node.op, node.left, node.right)
        return self.operation(node, kind, self.operand(node.left), self.operand(node.right))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not self.staging.at_run_time(node):
            return self.generic_visit(node)
        kind = self.kind_of(node.op, node.target, node.value, "=")
        node.target, node.value = self.visit(node.target), self.operand(node.value)
        current = copy(node.target)
        current.ctx = ast.Load()
        value = self.operation(node, kind, current, node.value)
        return (
            node
            if isinstance(value, ast.BinOp)
            else ast.copy_location(ast.Assign([node.target], value), node)
        )

    def operand(self, node: ast.expr) -> ast.expr:
        is_quotient = self.staging[node] is Stage.QUOTIENT
        rewritten: ast.expr = self.visit(node)
        return self.call(operators.whole, node, rewritten) if is_quotient else rewritten

    def kind_of(self, op: Any, left: ast.expr, right: ast.expr, suffix: str = "") -> Operation:
        """Ask before the operands are rewritten."""
        run_time = self.staging.at_run_time
        products = (node for side in (left, right) for node in ast.walk(side) if run_time(node))
        has_product = any(isinstance(getattr(node, "op", None), ast.Mult | ast.LShift) for node in products)
        # An assignment's target is read again, so it must not call anything.
        repeatable = not suffix or not any(isinstance(node, ast.Call) for node in ast.walk(left))
        watched = repeatable and (has_product or not isinstance(op, ast.Add))
        return Operation(op, type(op).__name__ + suffix, run_time(left) + 2 * run_time(right), watched)

    def operation(self, at: ast.AST, kind: Operation, left: ast.expr, right: ast.expr) -> ast.expr:
        if type(kind.op) in _DIVISIONS:
            return self.call(_DIVISIONS[type(kind.op)], at, left, right)
        if kind.watched and kind.name in operators.WATCHED and not is_ready_made(self.function.fn):
            return self.call(operators.WATCHED[kind.name], at, left, right)
        return ast.copy_location(ast.BinOp(left, kind.op, right), at)

    def visit_For(self, node: ast.For) -> ast.AST:
        values, is_range = node.iter, self.staging.is_range(node.iter)
        self.generic_visit(node)
        if is_range and isinstance(values, ast.Call):
            node.iter = self.call(self.loop_values, values, *values.args)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        code = self.function.fn.__code__
        fixed = fixed_condition(node, self.tree, set(code.co_varnames) - set(code.co_cellvars))
        self.generic_visit(node)
        if fixed is not None:
            variables = (ast.Name(name, ast.Load()) for name in fixed)
            node.body.insert(0, self.statement(operators.tick_endless, node, *variables))
        node.body.insert(0, self.statement(operators.tick, node))
        return node

    def visit_With(self, node: ast.With) -> ast.AST:
        iterating = set(filter(is_iterate, node.items))  # before the calls are rewritten
        self.generic_visit(node)
        body = node.body
        for item in reversed(node.items):
            target = item.optional_vars or ast.Name(f"{_PREFIX}tile", ast.Store())
            inner = (
                ast.For(target, item.context_expr, body, []) if item in iterating else ast.With([item], body)
            )
            body = [ast.copy_location(inner, node)]
        return body[0]


def _takes_numbers(callee: object) -> bool:
    return is_one_of(callee, _ON_NUMBERS) or getattr(callee, "__module__", None) in ("math", "numpy")


def _rebuild(
    fn: FunctionType, tree: ast.FunctionDef, body: list[ast.stmt], helpers: dict[str, object]
) -> FunctionType:
    """Compile the new body inside a function whose parameters become its closure: `fn`'s own, and the helpers."""
    old = fn.__code__
    cells = dict(zip(old.co_freevars, fn.__closure__ or (), strict=True))
    cells |= {name: CellType(helper) for name, helper in helpers.items()}
    # Under its own name, the function would hide the global that a recursive call means.
    tree.name, tree.body, tree.decorator_list = f"{_PREFIX}function", body, []
    module = ast.parse(f"def enclosing({', '.join(cells)}): pass")
    module.body[0].body = [tree]  # type: ignore[attr-defined]
    flags = old.co_flags & __future__.annotations.compiler_flag
    code = compile(ast.fix_missing_locations(module), old.co_filename, "exec", flags, dont_inherit=True)
    code = _inner_code(code, tree.name).replace(co_name=old.co_name, co_qualname=old.co_qualname)
    defaults = tuple(map(ConstExpr.unwrap, fn.__defaults__ or ()))
    new = FunctionType(
        code, fn.__globals__, fn.__name__, defaults, tuple(cells[name] for name in code.co_freevars)
    )
    new.__kwdefaults__ = {name: ConstExpr.unwrap(value) for name, value in (fn.__kwdefaults__ or {}).items()}
    return new


def _inner_code(module: CodeType, name: str) -> CodeType:
    waiting = [module]
    while waiting[-1].co_name != name:
        waiting += [constant for constant in waiting.pop().co_consts if isinstance(constant, CodeType)]
    return waiting[-1]
