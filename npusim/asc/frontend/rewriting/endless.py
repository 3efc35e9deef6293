"""Spotting a `while` loop that nothing can end, so that it need not run up to the instruction limit."""

import ast
from collections.abc import Collection

_EXITS = (ast.Break, ast.Return, ast.Raise, ast.Assert, ast.Yield, ast.YieldFrom)
_ARITHMETIC = (ast.Name, ast.Constant, ast.Compare, ast.BoolOp, ast.BinOp, ast.UnaryOp)


def fixed_condition(loop: ast.While, function: ast.FunctionDef, local: Collection[str]) -> list[str] | None:
    """The variables of the loop's test, if it has no other exit and ends only if one of them is mutated."""
    test = [node for node in ast.walk(loop.test) if isinstance(node, ast.expr)]
    names = {node.id for node in test if isinstance(node, ast.Name)}
    inside = list(ast.walk(loop))
    assigned = {
        node.id for node in inside if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
    }
    if (
        all(isinstance(node, _ARITHMETIC) for node in test)
        and all(name in local and name not in assigned for name in names)
        and not any(isinstance(node, _EXITS) for node in inside)
        and not any(isinstance(node, ast.Try | ast.With) for node in ast.walk(function))
    ):
        return sorted(names)
    return None
