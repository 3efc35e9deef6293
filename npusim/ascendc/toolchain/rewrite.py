"""Turning the dialect into plain C++. It works on preprocessed text, and keeps every line where it is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from npusim.ascendc.errors import CompileError

SKIPPED = r"""R"(?P<raw>[^(\s]*)\(.*?\)(?P=raw)"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])*'|^\#[^\n]*"""
_QUALIFIERS = (
    r"\b(?:__global__|__vector__|__cube__|__kfc_workspace__)\b|\b__(?:mix|schedmode)__\s*\([^()]*\)"
    r"|\[\[\s*bisheng::[^\]]*\]\]|\bnpusim_task_type\s*\([^()]*\)"
)
_DIALECT = re.compile(
    rf"{SKIPPED}|(?P<launch>(?<!operator)<<<)"
    rf"|(?P<cast>\(\s*(?:const\s+|volatile\s+)*__(?:ubuf|ssbuf)__\b[^(),;]*\*\s*\))"
    rf"|(?P<named_cast>\breinterpret_cast\s*<[^;()]*?__(?:ubuf|ssbuf)__\b[^;()]*\*\s*>\s*\()|(?P<kernel>\b__global__\b)"
    r"|(?P<function>\b__simd_vf__\b)"
    rf"|(?P<blank>{_QUALIFIERS}|\b__(?:ubuf|ssbuf)__\b|\[\s*(?:host\s*,\s*)?aicore\s*(?:,\s*host\s*)?\])",
    re.MULTILINE | re.DOTALL,
)
_BRACKETS = re.compile(rf"{SKIPPED}|(?P<mark>[(){{}};]|>>>)", re.MULTILINE | re.DOTALL)
LINE_MARKER = re.compile(r'^# (\d+) "((?:\\.|[^"\\])*)".*$', re.MULTILINE)
_NOT_A_KERNEL_NAME = re.compile(
    r"__attribute__|__mix__|__schedmode__|core_ratio|alignas|decltype|__launch_bounds__"
)
_TYPE_WORDS = {
    "void",
    "bool",
    "char",
    "short",
    "int",
    "long",
    "unsigned",
    "signed",
    "float",
    "double",
    "const",
}
_TASK_TYPE = re.compile(r"\bnpusim_task_type\s*\(\s*([^(),]+?)\s*,\s*(?:\w*::)*KERNEL_TYPE_(\w+)\s*\)")
_MIXES = {(1, 0): "MIX_AIC_1_0", (0, 1): "MIX_AIV_1_0", (1, 1): "MIX_AIC_1_1", (1, 2): "MIX_AIC_1_2"}
_IN_ARGUMENTS = re.compile(
    rf"{SKIPPED}|->|<<|[<>]=|\s(?:<|>>?)\s|(?P<mark>[,<>()\[\]{{}}])", re.MULTILINE | re.DOTALL
)
_MAY_BE_UNTYPED = re.compile(r"[A-Za-z_(](?:[^\"'{}<]*(?<!\.\.\.)|[^\"'{}]*\))")
IDENTITY = "NpusimKernel_"  # with a kernel's name: the struct in its body, whose typeid tells it from others


class KernelText(NamedTuple):
    """What the text says of a kernel. `types` has the stated kernel types, under "default" or a tiling key."""

    name: str
    parameters: list[str]
    template: list[tuple[str, str | None]]  # each parameter's name and default
    types: dict[str, str]


class Rewritten(NamedTuple):
    text: str
    kernels: list[KernelText]
    launches: int


def rewrite(text: str, on_host: bool, workspace_from_end: int = 0) -> Rewritten:
    """On the host a kernel's body is dropped for a call that notes its arguments. On a device it is listed.

    With `workspace_from_end`, that parameter is the whole workspace, and the body sees only the user's part.
    """
    rewriter = _Rewriter(text, on_host, workspace_from_end)
    return Rewritten(rewriter.part(0, len(text)), rewriter.kernels, rewriter.launches)


class _Rewriter:
    def __init__(self, text: str, on_host: bool, workspace_from_end: int) -> None:
        self._text, self._on_host, self._workspace_from_end = text, on_host, workspace_from_end
        self.kernels: list[KernelText] = []
        self.launches = 0

    def part(self, start: int, stop: int) -> str:
        text, pieces = self._text, []
        while found := _DIALECT.search(text, start, stop):
            pieces.append(text[start : found.start()])
            new, start = self._replace(found)
            pieces.append(new)
        return "".join([*pieces, text[start:stop]])

    def _replace(self, found: re.Match[str]) -> tuple[str, int]:
        text, end = self._text, found.end()
        if found["launch"]:
            return self._launch(end)
        if found["kernel"]:
            return self._kernel(found.start(), end)
        if found["function"]:
            return self._vector_function(end)
        plain = found[0].replace("__ubuf__", "").replace("__ssbuf__", "")
        pointer = "npusim::InSsbuffer" if "__ssbuf__" in found[0] else "npusim::OnChip"
        if found["cast"]:
            follows_name = re.search(
                r"[\w>](?<!return)\s*$", text[max(found.start() - 40, 0) : found.start()]
            )
            is_cast = not follows_name and re.compile(r"\s*[\w(&]").match(text, end)
            return plain + (f"({pointer})" if is_cast else ""), end
        if found["named_cast"]:
            closing = self._closing(end - 1)
            cast = plain.replace("reinterpret_cast", "static_cast")
            return f"{cast}{pointer}({self.part(end, closing)}))", closing + 1
        return (lines_only(found[0]) if found["blank"] else found[0]), end

    def _vector_function(self, start: int) -> tuple[str, int]:
        """It may be called directly, so its body opens the scope."""
        ends = (at for at, mark, depth in self._marks(start) if mark in ";{" and not depth)
        body = next(ends, None)
        if body is None or self._text[body] == ";":
            return "", start
        return f"{self.part(start, body)}{{ const npusim::registers::Scope npusim_function;", body + 1

    def _launch(self, start: int) -> tuple[str, int]:
        """`k<<<c>>>(a)` becomes `k(a), launch(c)`, which is still a call, so that overloads and deduction work."""
        closing = next((at for at, mark, depth in self._marks(start) if mark == ">>>" and not depth), None)
        opening = closing and next((at for at, mark, _ in self._marks(closing + 3) if mark == "("), None)
        if closing is None or opening is None:
            raise CompileError(
                f"{place_of(self._text, start)}: error: a launch is kernel<<<blocks, ...>>>(arguments)"
            )
        end = self._closing(opening) + 1
        self.launches += 1
        settings = " ".join(LINE_MARKER.sub("", self.part(start, closing)).split())
        passed = _untyped_allowed(self.part(opening, end))
        arguments = lines_only(self._text[start:opening]) + passed
        return f"{arguments}, npusim::launch({settings})", end

    def _kernel(self, start: int, after: int) -> tuple[str, int]:
        text = self._text
        for opening, mark, depth in self._marks(after):
            name = re.search(r"(\w+)\s*(<.*>)?\s*$", _bare(text[after:opening]), re.DOTALL)
            if mark == "(" and not depth and name and not _NOT_A_KERNEL_NAME.fullmatch(name[1]):
                break
        else:
            return "", after
        closing = self._closing(opening)
        body, mark = next(((at, mark) for at, mark, _ in self._marks(closing + 1) if mark in ";{"), (0, ";"))
        if mark == ";":
            return "", after
        end = self._closing(body) + 1
        head = _bare(text[self._statement_start(start) : opening])
        declared, names, kept = self._parameters(opening + 1, closing)
        kernel = KernelText(
            name[1], [it.rstrip(".") for it in names], _template(head), self._types(head, body, end)
        )
        self.kernels.append(kernel)
        identity = IDENTITY + kernel.name
        lines = lines_only(text[opening:closing])
        signature = f"{self.part(after, opening)}({declared}{lines}){self.part(closing + 1, body)}"
        plain = ", ".join(split_arguments(declared, without_defaults=True))
        if not self._on_host:
            prologue = "npusim::enter_kernel(); "
            prologue += "".join(f"AscendC::SetSysWorkspace((uint8_t*){it}); " for it in kept)
            if 0 < self._workspace_from_end <= len(names):
                prologue += f"npusim::divide_workspace({names[-self._workspace_from_end]}); "
            inner = (
                f"struct {identity} {{ static void run({plain}) {{ {prologue}{self.part(body + 1, end)} }};"
            )
            listing = f"(void)&npusim::Listed<{identity}>::entry; {identity}::run({', '.join(names)});"
            file, line = place_of(text, end).rsplit(":", 1)  # the call that forwards is no line of the user's
            return f'{signature}{{ {inner}\n# 1 "<npusim>"\n{listing}\n# {line} "{file}"\n}}', end
        staged = ", ".join(["&npusim_unit", str(len(self.kernels) - 1), *names])
        stub = f"{{ struct {identity} {{}}; npusim::stage<{identity}>({staged}); }}"
        is_first = [it.name for it in self.kernels].count(kernel.name) == 1
        if is_first and not re.search(r"\btemplate\b|::\s*\w+$", head):
            stub += _launchers(kernel.name, plain, len(names))
        return signature + stub + lines_only(text[body:end]), end

    def _parameters(self, start: int, stop: int) -> tuple[str, list[str], list[str]]:
        """On one line and all named; their names; and the names of those that are the system's workspace."""
        declared, names, workspaces = [], [], []
        for number, parameter in enumerate(split_arguments(_bare(self._text[start:stop]))):
            left, equals, default = parameter.partition("=")
            is_workspace = "__kfc_workspace__" in left
            left = re.sub(r"\b__(?:kfc_workspace__|ubuf__|restrict(?:__)?)\b", "", left).strip()
            if left == "void":
                continue
            found = re.fullmatch(r"(.*[\s*&.])(\w+)\s*(\[.*\])?", left)
            is_named = found and found[2] not in _TYPE_WORDS and found[1].strip() not in ("const", "struct")
            name = found[2] if found and is_named else f"argument{number}"
            declared.append(f"{left}{'' if is_named else ' ' + name}{equals}{default}")
            names.append(name + "..." * ("..." in left))
            workspaces += [name] * is_workspace
        return ", ".join(declared), names, workspaces

    def _types(self, head: str, body: int, end: int) -> dict[str, str]:
        if ratio := re.search(r"(?:__mix__|core_ratio)\s*\(\s*(\d+)\s*,\s*(\d+)\s*\)", head):
            return {"default": _MIXES.get((int(ratio[1]), int(ratio[2])), "MIX_AIC_1_2")}
        if kind := re.search(r"\b__(vector|cube)__\b", head):
            return {"default": "AIV_ONLY" if kind[1] == "vector" else "AIC_ONLY"}
        stated = _TASK_TYPE.findall(_bare(self._text[body:end]))
        if not stated and len(_DIALECT_KERNELS.findall(self._text)) == 1:
            stated = _TASK_TYPE.findall(_bare(self._text))
        return dict(stated)

    def _marks(self, start: int) -> Iterator[tuple[int, str, int]]:
        """The brackets, semicolons and `>>>` from `start` on, each with the number of brackets around it."""
        depth = 0
        for found in _BRACKETS.finditer(self._text, start):
            if mark := found["mark"]:
                depth -= mark in ")}"
                yield found.start(), mark, depth
                depth += mark in "({"

    def _closing(self, opening: int) -> int:
        for at, mark, depth in self._marks(opening):
            if mark in ")}" and not depth:
                return at
        raise CompileError(f"{place_of(self._text, opening)}: error: this bracket is never closed")

    def _statement_start(self, at: int) -> int:
        return max(self._text.rfind(mark, 0, at) for mark in ";{}") + 1


_DIALECT_KERNELS = re.compile(r"\b__global__\b")


def _launchers(kernel: str, parameters: str, count: int) -> str:
    """What ACLRT_LAUNCH_KERNEL calls: one for the generated header, and one for a program that declares it itself."""
    kind, launch = f"void(*)({parameters})", f"npusim_launch_{kernel}"
    loose = "".join(f", npusim::Passed<{kind}, {at}> a{at}" for at in range(count))
    head = f"uint32_t npusim_plain_{kernel}(uint32_t blocks, void*{loose})"
    return (
        f' extern "C" __attribute__((weak)) uint32_t {launch}(uint32_t n_, std::initializer_list<npusim::Loose> all_)'
        f" {{ return npusim::launch_loosely(static_cast<{kind}>({kernel}), n_, all_); }}"
        f' extern "C" __attribute__((weak)) {head} asm("aclrtlaunch_{kernel}");'
        f" {head} {{ return {launch}(blocks, {{{', '.join(f'a{at}' for at in range(count))}}}); }}"
    )


def _untyped_allowed(arguments: str) -> str:
    """A launch takes a `void*` for any pointer, since CANN's generated launchers do. Other types stay as they are."""
    pieces, start, depth = ["("], 1, 0
    for found in _IN_ARGUMENTS.finditer(arguments, 1):
        mark = found["mark"] or " "
        if not depth and mark in ",)":
            argument, start = arguments[start : found.start()], found.end()
            if _MAY_BE_UNTYPED.fullmatch(bare := _bare(argument)):
                argument = f"_Generic(({bare}), void*: npusim::AnyPointer({bare}), default: {argument})"
            pieces += [argument, mark]
        depth += (mark in "([{<") - (mark in ")]}>")
    # A comparison looks like a bracket. If one has spoilt the count, nothing is changed.
    return "".join(pieces) if start == len(arguments) and depth == -1 else arguments


def split_arguments(text: str, without_defaults: bool = False) -> list[str]:
    parts, depth = [""], 0
    for piece in re.split(r"(<<|>=|<=|->|[,<>(){}\[\]])", text):
        depth += (piece in tuple("<({[")) - (piece in tuple(">)}]"))
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [(part.partition("=")[0] if without_defaults else part).strip() for part in parts if part.strip()]


def _template(head: str) -> list[tuple[str, str | None]]:
    found = re.search(r"\btemplate\s*<(.*)>", head)
    parts = (part.partition("=") for part in split_arguments(found[1] if found else ""))
    return [(re.findall(r"\w+", left)[-1], default.strip() or None) for left, _, default in parts]


def _bare(text: str) -> str:
    return " ".join(LINE_MARKER.sub("", text).split())


def lines_only(text: str) -> str:
    """The line breaks and line markers of a text that is dropped."""
    return "\n".join(line if line.startswith("# ") else "" for line in text.split("\n")) + " "


def place_of(text: str, at: int) -> str:
    """The file and line of a position in preprocessed text."""
    *_, marker = LINE_MARKER.finditer(text, 0, at)
    return f"{marker[2]}:{int(marker[1]) + text.count(chr(10), marker.end() + 1, at)}"
