"""Telling a kernel's run-time values from its constants, without running it.

Run-time values are the parameters that are not ConstExpr, `range` variables, the results of API calls, of device
functions and of conditional expressions, and whatever is computed from those.
"""

import ast
from enum import IntEnum
from typing import Any

from npusim.api.dtypes import DataType
from npusim.api.numeric import ceildiv
from npusim.api.shapes import TensorShape
from npusim.api.structs import Struct
from npusim.asc.frontend import loops
from npusim.asc.frontend.constexpr import ConstExpr
from npusim.asc.frontend.rewriting.function import DeviceFunction

_KEEP_CONSTANTS = (ConstExpr, DataType, TensorShape, ceildiv, loops.static_range)
_ALWAYS_CONSTANT = (len, isinstance, type)
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Stage(IntEnum):
    """When a value is known. Where paths meet, the later stage wins."""

    CONSTANT = 0
    QUOTIENT = 1  # a constant from `/` or a global float: often a size, such as 128.0
    RUN_TIME = 2


_Names = dict[str, Stage]


def is_one_of(value: object, candidates: tuple[object, ...]) -> bool:
    return any(value is candidate for candidate in candidates)


def assigned_names(statements: list[ast.stmt]) -> set[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def is_iterate(item: ast.withitem) -> bool:
    """Whether this is `with mm.iterate(...)`, which is a loop."""
    match item.context_expr:
        case ast.Call(func=ast.Attribute(attr="iterate")):
            return True
    return False


class Staging:
    """`staging[node]` is the stage of an expression of the function."""

    def __init__(self, function: DeviceFunction, tree: ast.FunctionDef) -> None:
        self._function = function
        self._stages: dict[ast.AST, Stage] = {}
        self.parameters = dict.fromkeys(_parameters(tree.args), Stage.RUN_TIME)
        self.parameters |= dict.fromkeys(function.constexprs, Stage.CONSTANT)
        self._block(tree.body, dict(self.parameters))

    def __getitem__(self, node: ast.AST) -> Stage:
        return self._stages.get(node, Stage.CONSTANT)

    def at_run_time(self, *nodes: ast.AST) -> bool:
        return any(self[node] is Stage.RUN_TIME for node in nodes)

    def is_range(self, node: ast.expr) -> bool:
        """Whether this is a call of `range` or `asc.range`."""
        return (
            self._function.is_jit
            and isinstance(node, ast.Call)
            and is_one_of(self._function.resolve(node.func), (range, loops.range))
        )

    def is_run_time_block(self, node: ast.stmt) -> bool:
        """Whether the real compiler makes a branch or loop of this, instead of deciding or unrolling it."""
        match node:
            case _ if not self._function.is_jit:
                return False
            case ast.If(test=test):
                return self.at_run_time(test)
            case ast.For(iter=values):
                return self.is_range(values)
            case ast.With(items=items):
                return any(map(is_iterate, items))
        return isinstance(node, ast.While)

    def _block(self, statements: list[ast.stmt], names: _Names) -> None:
        for statement in statements:
            self._statement(statement, names)

    def _statement(self, node: ast.AST, names: _Names) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                self._expression(value, names)
                for target in targets:
                    self._assign(target, value, names)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._expression(value, names)
                self._assign(target, value, names)
            case ast.AugAssign(target=target, op=op, value=value):
                self._stages[node] = max(self[node], self._expression(ast.BinOp(target, op, value), names))
                self._assign(target, node, names)
            case ast.If():
                self._branch(node, names)
            case ast.For() | ast.While() | ast.With():
                self._loop(node, names)
            case ast.FunctionDef(args=args, body=body):
                self._block(body, names | dict.fromkeys(_parameters(args), Stage.CONSTANT))
            case ast.expr():
                self._expression(node, names)
            case _:
                for child in ast.iter_child_nodes(node):
                    self._statement(child, names)

    def _branch(self, node: ast.If, names: _Names) -> None:
        self._expression(node.test, names)
        otherwise = dict(names)
        self._block(node.body, names)
        self._block(node.orelse, otherwise)
        _merge(names, otherwise)
        if self.is_run_time_block(node):
            names |= dict.fromkeys(assigned_names([node]), Stage.RUN_TIME)

    def _loop(self, node: ast.For | ast.While | ast.With, names: _Names) -> None:
        if isinstance(node, ast.For):
            stage = self._expression(node.iter, names)
            self._bind(node.target, Stage.RUN_TIME if self.is_range(node.iter) else stage, names)
        elif isinstance(node, ast.With):
            for item in node.items:
                stage = self._expression(item.context_expr, names)
                if item.optional_vars:
                    self._bind(item.optional_vars, Stage.RUN_TIME if is_iterate(item) else stage, names)
        if self.is_run_time_block(node):
            names |= dict.fromkeys(assigned_names(node.body), Stage.RUN_TIME)
        before = None
        while names != before:
            before = dict(names)
            if isinstance(node, ast.While):
                self._expression(node.test, names)
            self._block(node.body, names)
            _merge(names, before)
        self._block(getattr(node, "orelse", []), names)

    def _assign(self, target: ast.expr, value: ast.AST, names: _Names) -> None:
        if (
            isinstance(target, ast.Tuple)
            and isinstance(value, ast.Tuple)
            and len(target.elts) == len(value.elts)
        ):
            for part, item in zip(target.elts, value.elts, strict=True):
                self._assign(part, item, names)
        else:
            self._bind(target, self[value], names)

    def _bind(self, target: ast.expr, stage: Stage, names: _Names) -> None:
        match target:
            case ast.Name(id=name):
                names[name] = stage
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    self._bind(part, stage, names)
            case ast.Subscript(value=ast.Name(id=name)) if name in names:
                self._expression(target, names)
                names[name] = max(names[name], stage)
            case _:
                self._expression(target, names)

    def _expression(self, node: ast.AST, names: _Names) -> Stage:
        if isinstance(node, ast.Lambda):
            names = names | dict.fromkeys(_parameters(node.args), Stage.CONSTANT)
        elif isinstance(node, _COMPREHENSIONS):
            names = dict(names)
            for generator in node.generators:
                self._bind(generator.target, self._expression(generator.iter, names), names)
        parts = (self._expression(child, names) for child in ast.iter_child_nodes(node))
        stage = self._own_stage(node, max(parts, default=Stage.CONSTANT), names)
        self._stages[node] = max(self[node], stage)
        return stage

    def _own_stage(self, node: ast.AST, of_parts: Stage, names: _Names) -> Stage:
        match node:
            case ast.Name(id=name) if name in names:
                return names[name]
            case ast.Attribute(attr="dtype"):
                return Stage.CONSTANT
            case ast.Name() | ast.Attribute():
                is_float = isinstance(ConstExpr.unwrap(self._function.resolve(node)), float)
                return Stage.QUOTIENT if is_float else of_parts
            case ast.BinOp(op=ast.Div()):
                return max(of_parts, Stage.QUOTIENT)
            case ast.IfExp() if self._function.is_jit:
                return Stage.RUN_TIME
            case ast.NamedExpr(target=target, value=value):
                self._assign(target, value, names)
                return self[value]
            case ast.Call(func=ast.Attribute(attr="sizeof")):
                return Stage.CONSTANT
            case ast.Call(func=func):
                callee = self._function.resolve(func)
                if is_one_of(callee, _ALWAYS_CONSTANT):
                    return Stage.CONSTANT
                return Stage.RUN_TIME if _gives_run_time_value(callee) else of_parts
        return of_parts


def _gives_run_time_value(callee: Any) -> bool:
    if isinstance(callee, DeviceFunction) or (isinstance(callee, type) and issubclass(callee, Struct)):
        return True
    module = getattr(callee, "__module__", None) or ""
    return module.startswith(("npusim.api.", "npusim.asc.", "npusim.isa.")) and not is_one_of(
        callee, _KEEP_CONSTANTS
    )


def _parameters(arguments: ast.arguments) -> list[str]:
    return [node.arg for node in ast.iter_child_nodes(arguments) if isinstance(node, ast.arg)]


def _merge(names: _Names, other: _Names) -> None:
    for name, stage in other.items():
        names[name] = max(stage, names.get(name, stage))
