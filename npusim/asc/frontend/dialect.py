"""Whether a jit function was written for the real pyasc, as `import asc` shows, or for `npusim.asc`."""

import ast
import linecache
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType

_Import = tuple[
    int, range, bool
]  # how deep its function lies, that function's lines, and whether it is pyasc's


def is_ready_made(fn: FunctionType) -> bool:
    """npusim's own kernels stand for code that holds its offsets in 64 bits."""
    return (fn.__module__ or "").startswith("npusim.kernels.")


def is_for_pyasc(fn: FunctionType) -> bool:
    """The nearest import in its file decides, and `import asc` where there are both.

    With neither, as in a notebook's later cell, it is whether the program has imported `asc` at all.
    """
    code = fn.__code__
    if is_ready_made(fn) or sys.modules.get("asc") is not sys.modules["npusim.asc"]:
        return False
    imports = _imports("".join(linecache.getlines(code.co_filename, fn.__globals__)))
    in_scope = [(depth, is_pyasc) for depth, lines, is_pyasc in imports if code.co_firstlineno in lines]
    return max(in_scope, default=(0, True))[1]


@lru_cache(maxsize=16)
def _imports(source: str) -> list[_Import]:
    try:
        return list(_imports_below(ast.parse(source), 0, range(sys.maxsize)))
    except SyntaxError:
        return []


def _imports_below(root: ast.AST, depth: int, lines: range) -> Iterator[_Import]:
    for node in ast.iter_child_nodes(root):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in node.names:
                path = (
                    f"{node.module}.{alias.name}." if isinstance(node, ast.ImportFrom) else f"{alias.name}."
                )
                if path.startswith(("asc.", "npusim.asc.")):
                    yield depth, lines, path.startswith("asc.")
        elif isinstance(node, ast.FunctionDef):
            yield from _imports_below(node, depth + 1, range(node.lineno, (node.end_lineno or 0) + 1))
        elif not isinstance(node, ast.expr):
            yield from _imports_below(node, depth, lines)
