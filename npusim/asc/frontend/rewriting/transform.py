"""Rewriting a jit function. The result has the same file, lines, globals, closure and defaults."""

import __future__

import ast
from collections.abc import Callable
from copy import copy
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from npusim.asc.frontend import loops
from npusim.asc.frontend.constexpr import ConstExpr
from npusim.asc.frontend.rewriting import checked, operators
from npusim.asc.frontend.rewriting.endless import fixed_condition
from npusim.asc.frontend.rewriting.function import UNKNOWN, DeviceFunction
from npusim.asc.frontend.rewriting.refusals import Refusals
from npusim.asc.frontend.rewriting.staging import Stage, Staging, is_iterate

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
_PREFIX = "_npusim_"


def rewrite(function: DeviceFunction, portability: bool) -> Callable[..., Any]:
    """The function as jit means it; with no source at hand, as Python does."""
    tree = function.tree()
    if tree is None:
        return function.fn
    rewriter = (_CheckingRewriter if portability else _Rewriter)(function, tree)
    body = rewriter.visit(ast.Module(tree.body, [])).body
    return _rebuild(function.fn, tree, body, rewriter.helpers)


class _Rewriter(ast.NodeTransformer):
    loop_range: Callable[..., range] = staticmethod(loops.range)

    def __init__(self, function: DeviceFunction, tree: ast.FunctionDef) -> None:
        self.function, self.tree = function, tree
        self.staging = Staging(function, tree)
        self.helpers: dict[str, object] = {}

    def call(self, helper: Callable[..., Any], at: ast.AST, *args: ast.expr) -> ast.Call:
        name = _PREFIX + helper.__name__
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
        self.generic_visit(node)
        if is_method and isinstance(func, ast.Attribute):
            node.func = self.call(_SCALAR_METHODS[func.attr], func).func
            node.args.insert(0, func.value)
        return self.call(ConstExpr.unwrap, node, node) if callee is ConstExpr else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not self.staging.at_run_time(node.left, node.right):
            return self.generic_visit(node)
        left_leads = self.staging.at_run_time(node.left)
        return self.operation(node, node.op, left_leads, self.operand(node.left), self.operand(node.right))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not self.staging.at_run_time(node):
            return self.generic_visit(node)
        left_leads = self.staging.at_run_time(node.target)
        node.target, node.value = self.visit(node.target), self.operand(node.value)
        current = copy(node.target)
        current.ctx = ast.Load()
        value = self.operation(node, node.op, left_leads, current, node.value)
        return (
            node
            if isinstance(value, ast.BinOp)
            else ast.copy_location(ast.Assign([node.target], value), node)
        )

    def operand(self, node: ast.expr) -> ast.expr:
        is_quotient = self.staging[node] is Stage.QUOTIENT
        rewritten: ast.expr = self.visit(node)
        return self.call(operators.whole, node, rewritten) if is_quotient else rewritten

    def operation(self, at: ast.AST, op: Any, left_leads: bool, left: ast.expr, right: ast.expr) -> ast.expr:
        if type(op) in _DIVISIONS:
            return self.call(_DIVISIONS[type(op)], at, left, right)
        return ast.copy_location(ast.BinOp(left, op, right), at)

    def visit_For(self, node: ast.For) -> ast.AST:
        values, is_range = node.iter, self.staging.is_range(node.iter)
        self.generic_visit(node)
        if is_range and isinstance(values, ast.Call):
            node.iter = self.call(self.loop_range, values, *values.args)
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


class _CheckingRewriter(_Rewriter):
    """Adds the portability checks. A refused statement is reported when reached, as a constant `if` may skip it."""

    loop_range = staticmethod(checked.loop_range)

    def __init__(self, function: DeviceFunction, tree: ast.FunctionDef) -> None:
        super().__init__(function, tree)
        self.refusals = Refusals(function, tree, self.staging).by_statement
        self.narrow = "int64" not in (function.source or "")

    def visit(self, node: ast.AST) -> Any:
        reasons = self.refusals.get(node)
        rewritten = super().visit(node)
        if reasons and isinstance(node, ast.stmt):
            message = ast.Constant("; ".join(dict.fromkeys(reasons)))
            return [self.statement(checked.refused, node, message), rewritten]
        return rewritten

    def visit_Call(self, node: ast.Call) -> ast.expr:
        callee = self.function.resolve(node.func)
        rewritten = super().visit_Call(node)
        if callee is UNKNOWN or isinstance(callee, DeviceFunction):
            node.func = self.call(checked.callee, node, node.func)
        return rewritten

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        left, (op, *more), right = node.left, node.ops, node.comparators[0]
        if more or not (checked.covers(type(op).__name__) and self.staging.at_run_time(left, right)):
            return self.generic_visit(node)
        return self.operation(node, op, self.staging.at_run_time(left), self.visit(left), self.visit(right))

    def operation(self, at: ast.AST, op: Any, left_leads: bool, left: ast.expr, right: ast.expr) -> ast.expr:
        name = type(op).__name__ + ("=" if isinstance(at, ast.AugAssign) else "")
        if not checked.covers(name):
            return super().operation(at, op, left_leads, left, right)
        settings = ast.Constant(name), ast.Constant(left_leads), ast.Constant(self.narrow)
        return self.call(checked.binary, at, *settings, left, right)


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
