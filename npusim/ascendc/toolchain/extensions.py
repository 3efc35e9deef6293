"""A torch extension often has its kernels and its torch code in one file. A device pass keeps what the kernels use."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from npusim.ascendc.toolchain.rewrite import LINE_MARKER, SKIPPED, lines_only

TORCH_HEADER = re.compile(r"(?:torch|torch_npu|ATen|c10|pybind11)/[\w/.-]+|Python\.h")
_CANN_HOST_HEADER = re.compile(r"(?:acl|aclnn|aclnnop|exe_graph|graph|hccl|register)/[\w/]+\.h")
_MISSING = re.compile(r"'([^'.][^']*)' file not found")
_NAMESPACES = "at|at_npu|c10|c10_npu|py|pybind11|torch|torch_npu"
_HOST_ONLY = re.compile(rf"\b(?:{_NAMESPACES})::|\bnamespace\s+(?:{_NAMESPACES})\b|(?<!operator)<<<")
_ROOT = re.compile(r"\b__global__\b|\bnpusim::Listed\b")
_MARKS = re.compile(rf"{SKIPPED}|(?P<mark>[(){{}};])", re.MULTILINE | re.DOTALL)
_TEXTS = re.compile(SKIPPED, re.MULTILINE | re.DOTALL)
_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w\s:]*|extern\s*)")
_ATTRIBUTE = re.compile(r"\b(?:__attribute__|alignas|decltype)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_CLASS = re.compile(r"\s*(?:template\s*|typedef\s+)*(?:struct|class|union)\b\s*([\w:]*)[^(]*")
_FUNCTION = re.compile(r"[^=({]*?((?:\w+\s*::\s*)*~?\w+)\s*\((?!\s*\*)")
_ALWAYS = re.compile(r"\b(?:operator|static_assert|using\s+namespace)\b")


def header_to_leave_out(errors: str, is_extension: bool) -> str | None:
    """The missing header, if only an extension's host code can need it."""
    name = found[1] if (found := _MISSING.search(errors)) and ".." not in found[1] else ""
    return (
        name if TORCH_HEADER.fullmatch(name) or (is_extension and _CANN_HOST_HEADER.fullmatch(name)) else None
    )


class _Declaration(NamedTuple):
    start: int
    end: int
    code: str  # without strings and line markers

    def is_used_by(self, words: set[str]) -> bool:
        if _ROOT.search(self.code):
            return True
        head = _head(self.code)
        if _HOST_ONLY.search(self.code):
            return False
        if _ALWAYS.search(head):
            return True
        if kind := _CLASS.fullmatch(head):
            return not words.isdisjoint(re.findall(r"\w+", f"{kind[1]} {self.code.rpartition('}')[2]}"))
        if function := _FUNCTION.match(head):
            return words.issuperset(re.findall(r"\w+", function[1]))
        return not words.isdisjoint(re.findall(r"\b([A-Za-z_]\w*)\s*[=,;:\[{})]", self.code))


def device_part(text: str) -> str:
    """Preprocessed text without the user's declarations that no kernel reaches by name. Every line stays in place."""
    unused, words = list(_declarations(text)), set[str]()
    while used := {it for it in unused if it.is_used_by(words)}:
        words.update(word for it in used for word in re.findall(r"\w+", it.code))
        unused = [it for it in unused if it not in used]
    pieces, done = [], 0
    for start, end, _ in unused:
        pieces += [text[done:start], lines_only(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])


def _head(code: str) -> str:
    """What stands before a body, without attributes and template arguments."""
    head, changes = _ATTRIBUTE.sub(" ", code.partition("{")[0]), 1
    while changes:
        head, changes = re.subn(r"<[^<>]*>", " ", head)
    return head


def _declarations(text: str) -> Iterator[_Declaration]:
    """Those at namespace scope, but for the system's headers."""
    start = depth = 0
    is_system = is_function = False
    for found in _MARKS.finditer(text):
        mark, end = found["mark"], found.end()
        if not mark:
            if marker := LINE_MARKER.match(found[0]):
                is_system = " 3" in found[0][marker.end(2) :]
            continue
        if not depth and mark in "{}":
            head = _head(_TEXTS.sub(" ", text[start : found.start()]))
            if mark == "}" or _SCOPE.fullmatch(head):
                start = end
                continue
            is_function = "operator" in head or bool(_FUNCTION.match(head))
        depth += (mark in "({") - (mark in ")}")
        ends_a_body = mark == "}" and is_function and not re.compile(r"\s*[,{]").match(text, end)
        if not depth and (mark == ";" or ends_a_body):
            if not is_system:
                yield _Declaration(start, end, _TEXTS.sub(" ", text[start:end]))
            start, is_function = end, False
