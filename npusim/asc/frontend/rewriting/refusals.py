"""The constructs that run here as Python but that the real pyasc does not compile."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator

from npusim.asc.frontend import loops
from npusim.asc.frontend.rewriting.function import DeviceFunction
from npusim.asc.frontend.rewriting.staging import Stage, Staging, assigned_names

_BUILTINS = frozenset(
    {
        "dict",
        "float",
        "int",
        "isinstance",
        "issubclass",
        "len",
        "list",
        "range",
        "repr",
        "str",
        "tuple",
        "type",
    }
)
_SYNTAX: dict[type[ast.AST], str] = {
    ast.Break: "`break`",
    ast.Continue: "`continue`",
    ast.FunctionDef: "a nested `def`",
    ast.ClassDef: "a nested `class`",
    ast.Lambda: "`lambda`",
    ast.ListComp: "a comprehension",
    ast.SetComp: "a comprehension",
    ast.DictComp: "a comprehension",
    ast.GeneratorExp: "a comprehension",
    ast.Dict: "a dict display",
    ast.Set: "a set display",
    ast.Starred: "`*` unpacking",
    ast.NamedExpr: "`:=`",
    ast.Try: "`try`",
    ast.Raise: "`raise`",
    ast.Match: "`match`",
    ast.Import: "`import`",
    ast.ImportFrom: "`import`",
    ast.Delete: "`del`",
}


class Refusals:
    """`by_statement` tells why each statement is refused."""

    def __init__(self, function: DeviceFunction, tree: ast.FunctionDef, staging: Staging) -> None:
        self._function, self._staging = function, staging
        self._out_of_scope: set[str] = set()
        self.by_statement: dict[ast.AST, list[str]] = defaultdict(list)
        self._block(tree.body, dict(staging.parameters), None)

    def _block(
        self, statements: list[ast.stmt], names: dict[str, Stage], outer: dict[str, Stage] | None
    ) -> None:
        """`outer` has the names from before the enclosing run-time block, if there is one."""
        for statement in statements:
            reasons = self.by_statement[statement]
            reasons += (f"the real pyasc refuses {what}" for what in self._refused_in(statement))
            if isinstance(statement, ast.Return) and outer is not None:
                reasons.append("the real pyasc refuses `return` in a run-time `if` or loop")
            if isinstance(statement, ast.If | ast.For | ast.While | ast.With):
                self._compound(statement, names, outer)
            else:
                reasons += self._rebindings(statement, names, outer or {})

    def _compound(
        self,
        node: ast.If | ast.For | ast.While | ast.With,
        names: dict[str, Stage],
        outer: dict[str, Stage] | None,
    ) -> None:
        run_time, assigned = self._staging.is_run_time_block(node), assigned_names([node])
        branches = [node.body, getattr(node, "orelse", [])]
        self._out_of_scope -= assigned - assigned_names([*branches[0], *branches[1]])
        if isinstance(node, ast.For):
            self._out_of_scope -= assigned_names([ast.Expr(node.target)])
        for branch in branches:
            self._block(branch, dict(names) if run_time else names, dict(names) if run_time else outer)
        if run_time:
            self._out_of_scope |= assigned - names.keys()
            names |= dict.fromkeys(assigned & names.keys(), Stage.RUN_TIME)

    def _rebindings(self, node: ast.stmt, names: dict[str, Stage], outer: dict[str, Stage]) -> Iterator[str]:
        value = node if isinstance(node, ast.AugAssign) else getattr(node, "value", node)
        assigned = assigned_names([node])
        for name in assigned:
            names[name] = self._staging[value]
            self._out_of_scope.discard(name)
            was_run_time = outer.get(name) is Stage.RUN_TIME
            if len(assigned) == 1 and name in outer and was_run_time != self._staging.at_run_time(value):
                yield (
                    f"the real pyasc cannot switch {name} between a constant and a run-time value inside a run-time "
                    "`if` or loop; wrap the constant in asc.number(value, dtype)"
                )

    def _refused_in(self, node: ast.AST) -> Iterator[str]:
        """What is refused in a statement or an expression, apart from the statements inside it."""
        what = _SYNTAX.get(type(node)) or self._refused(node)
        if what:
            yield what
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt) and child is not getattr(node, "annotation", None):
                yield from self._refused_in(child)

    def _refused(self, node: ast.AST) -> str | None:
        run_time = self._staging.at_run_time
        match node:
            case ast.Compare(ops=[_, _, *_]):
                return "a chained comparison"
            case ast.Compare(ops=[ast.In() | ast.NotIn()]):
                return "`in`"
            case ast.BoolOp(values=[_, _, _, *_]):
                return "`and` or `or` with more than two operands; group them in pairs"
            case ast.BinOp(op=ast.Pow()) | ast.AugAssign(op=ast.Pow()) if run_time(node):
                return "`**` on a run-time value"
            case ast.UnaryOp(op=ast.Invert()) if run_time(node):
                return "`~` on a run-time value"
            case ast.Assert(test=test) if run_time(test):
                return "`assert` on a run-time value"
            case ast.AugAssign(target=ast.Attribute()):
                return "an augmented assignment to an attribute"
            case ast.For(iter=values) if not self._is_loop(values):
                return "a `for` over anything but range, asc.range or asc.static_range"
            case ast.Name(id=name, ctx=ast.Load()):
                if name in self._out_of_scope:
                    return (
                        f"{name} here, as it was first set inside a run-time `if` or loop; set it before that"
                    )
                if name in self._function.fn.__code__.co_freevars:
                    return f"the closure variable {name}; pass it as a ConstExpr, or make it a global"
                if name not in _BUILTINS and self._function.resolve(node) is vars(builtins).get(name, node):
                    return f"the builtin {name}"
        return None

    def _is_loop(self, node: ast.expr) -> bool:
        unrolled = isinstance(node, ast.Call) and self._function.resolve(node.func) is loops.static_range
        return unrolled or self._staging.is_range(node)
