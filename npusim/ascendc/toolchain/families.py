"""The families of the language that npusim does not run. Using one gives one message, and mentioning one gives none.

Their headers are empty here. A function that is written with one loses its body, and is refused when it is called.
"""

import re
from collections.abc import Iterator
from typing import NoReturn

from npusim.ascendc.errors import CompileError
from npusim.ascendc.toolchain.rewrite import LINE_MARKER, SKIPPED, lines_only, place_of
from npusim.errors import Unsupported

_SIMT, _C_API, _TENSOR_API = "the SIMT API", "the C API", "the tensor API"

_IN_CODE = {
    _SIMT: r"__simt_vf__|__simt_callee__|__launch_bounds__|threadIdx(?=\s*\.)|(?:block|grid)(?:Idx|Dim)(?=\s*\.[xyz]\b)"
    r"|Simt::(?!VF_CALL|Dim3)\w+",
    _TENSOR_API: r"Te(?=::)|AscendC::Te",
    _C_API: r"asc_(?!vf_call|dump|printf|mark_stamp|time_stamp|prof_)\w+(?=\s*[(<])",
}
_IN_ERRORS = {
    _SIMT: r"\bSimt\b|\b__simt_\w+|'(?:threadIdx|__launch_bounds__)'",
    _TENSOR_API: r"\bAscendC::Te\b|\bTe::|'(?:MakeMemPtr|\w+LayoutPtn)'",
    _C_API: r"(?:undeclared identifier|unknown type name) 'asc_\w+'",
    "AI CPU kernels": r"\baicpu_api\.h|\b__aicpu__\b",
    "graphs": r"(?:undeclared identifier|unknown type name) 'aclmdl\w+'|'ge/ge_\w+\.h' file not found",
    "run-time compilation": r"'acl/acl_rt_compile\.h' file not found",
    "HCCL": r"'hccl/[\w/]+\.h' file not found|named 'Hccl' in namespace 'AscendC'",
}
# A program may well call things of its own `Te` or `asc_sort`, so these count only where the header is included.
_HEADERS = {_TENSOR_API: "tensor_api/", _C_API: "c_api/"}
_SIMT_WORDS = ("__simt_", "__launch_bounds__", "Simt::", "threadIdx", "blockIdx.x", "gridDim.x")
_SIMT_QUALIFIERS = re.compile(r"\b__simt_(?:vf|callee)__\b|\b__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)")
_BRACES = re.compile(rf"{SKIPPED}|(?P<mark>[{{}};])", re.MULTILINE | re.DOTALL)
_ENDS_A_SIGNATURE = re.compile(r"\)\s*(?:(?:const|noexcept|override)\s*)*$")
_NEEDS_ITS_BODY = re.compile(r"\b(?:auto|constexpr)\b")
_OWN_FUNCTION = re.compile(r"\b(?!return|else)\w+[\s*&]+(asc_\w+)\s*\(")


def message(family: str) -> str:
    return f"this program uses {family}, which npusim does not support"


def refuse(family: str) -> NoReturn:
    raise Unsupported(message(family))


def family_in(errors: str) -> str | None:
    """The family that the compiler's errors are about."""
    return next((family for family, sign in _IN_ERRORS.items() if re.search(sign, errors)), None)


def without_families(text: str) -> str:
    """Preprocessed text, with every line where it was. A kernel that is itself of such a family is refused now."""
    families = [_SIMT] * any(word in text for word in _SIMT_WORDS)
    families += [family for family, folder in _HEADERS.items() if f"/{folder}" in text]
    if not families:
        return text
    either = "|".join(f"({_IN_CODE[family]})" for family in families)
    signs = re.compile(rf"\b(?:{either})\b|{SKIPPED}", re.MULTILINE | re.DOTALL)
    own = set(_OWN_FUNCTION.findall(text)) if _C_API in families else set()
    pieces, done = [], 0
    for start, body, end in _functions(text):
        found = (it for it in signs.finditer(text, start, end) if any(it.groups()[: len(families)]))
        sign = next((it for it in found if it[0] not in own and not _is_variable(it, start, end)), None)
        if sign is None:
            continue
        family = families[sign.groups().index(sign[0])]
        if re.search(r"\b__global__\b", text[start:body]):
            raise CompileError(f"{place_of(text, sign.start())}: {message(family)}")
        if not _NEEDS_ITS_BODY.search(text, start, body):
            refusal = f'{{ npusim::refuse_family("{family}");{lines_only(text[body:end])}}}'
            pieces += [text[done:body], refusal]
            done = end
    return _SIMT_QUALIFIERS.sub(lambda it: lines_only(it[0]), "".join([*pieces, text[done:]]))


def _is_variable(sign: re.Match[str], start: int, end: int) -> bool:
    """Whether the function declares that name itself, as in `Coord blockIdx = ...`."""
    declaration = re.compile(rf"\b(?!return|else|namespace)\w+[\s&]+{re.escape(sign[0])}\s*[=;,){{]")
    return bool(declaration.search(sign.string, start, end))


def _functions(text: str) -> Iterator[tuple[int, int, int]]:
    """Where each function's signature starts, where its body starts, and where that ends."""
    start = body = depth = 0
    for found in _BRACES.finditer(text):
        mark = found["mark"]
        if depth:
            depth += (mark == "{") - (mark == "}")
            if not depth:
                yield start, body, found.end()
                start = found.end()
        elif mark == "{" and _ENDS_A_SIGNATURE.search(LINE_MARKER.sub("", text[start : found.start()])):
            body, depth = found.start(), 1
        elif mark:
            start = found.end()
