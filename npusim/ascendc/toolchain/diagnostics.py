"""The compiler's and the linker's errors, at the user's own lines, and with what npusim lacks named."""

import re
from pathlib import Path

from npusim.ascendc.errors import CompileError
from npusim.ascendc.toolchain import families
from npusim.ascendc.toolchain.cache import root
from npusim.ascendc.toolchain.extensions import TORCH_HEADER
from npusim.ascendc.toolchain.support import HOME

_BUILT_IN = (
    r"(?:copy|load|img2col|create|set|get)_\w+|mad\w*|scatter_\w+|vld_va_reg|__builtin_cce_\w+"
    r"|v(?:add|sub|mul|div|max|min|exp|ln|abs|rec|r?sqrt|l?relu|and|or|not|sh[lr]|axpy|brcb|sel|cmp|conv|copy|gather)\w*"
    r"|vcg?(?:add|max|min)|vreduce\w*|vtranspose|vbitsort|vmrgsort4|vector_dup|vci|vag_b\d+|movvp|v(?:ld|st)\w+"
)
_UNKNOWN = re.compile(
    r"error: no (?:member|type|template) named '(?P<member>\w+)' in (?:namespace )?"
    r"'(?P<owner>(?:AscendC|matmul|platform_ascendc)[^'<]*)"
    r"|error: (?:use of undeclared identifier|unknown type name|no template named) "
    rf"'(?P<free>[A-Z]+[a-z]\w*|acl\w+|ACL_\w+|{_BUILT_IN})'"
    r"|error: '(?P<header>[^']+)' file not found"
)
_PLACE = re.compile(
    r"(?P<file>[^\s:][^:\n]*):(?P<line>\d+):(?:\d+:)? (?P<kind>(?:fatal )?error|note|warning): "
)
_MOST_NOTES = 4
_OWN_ENTRY = (
    "an aclnn entry that is written by hand in op_api, or that comes with CANN, is unsupported by npusim. "
    "Run the operator with npusim.ascendc.load_op, or call the entry that npusim generates from its OpDef: "
    "include aclnn_NAME.h by that name alone, with no op_api among the sources or the -I folders"
)


def is_ours(file: str) -> bool:
    return file.startswith((str(HOME), str(root())))


def compile_error(output: str, source: object) -> CompileError:
    if family := families.family_in(output):
        return CompileError(f"{source}: {families.message(family)}", output)
    lines: list[str] = []
    for message in _errors(output):
        lines += _shortened(message)
    for found in dict.fromkeys(filter(None, map(_lacking, _UNKNOWN.finditer(output)))):
        lines.append(f"npusim: {found}")
    return CompileError("\n".join(lines) or output.strip(), output)


def _errors(output: str) -> list[list[list[str]]]:
    """Each error with its notes, each of those with the lines that quote the source."""
    errors: list[list[list[str]]] = []
    for line in output.splitlines():
        place = _PLACE.match(line)
        if place and "error" in place["kind"]:
            errors.append([])
        if place and errors:
            errors[-1].append([line, *_quoted(Path(place["file"]), int(place["line"]))])
    return errors


def _quoted(file: Path, number: int) -> list[str]:
    """Clang would quote the rewritten text."""
    lines = file.read_bytes().splitlines()[number - 1 : number] if file.is_file() else []
    return [f"{number:5} | {line.decode(errors='replace').strip()}" for line in lines]


def _shortened(message: list[list[str]]) -> list[str]:
    """An error inside npusim's headers moves to the user's line that led there."""
    error, *notes = message
    theirs = [note for note in notes if not is_ours(note[0])]
    ours, first = _PLACE.match(error[0]), theirs and _PLACE.match(theirs[0][0])
    if is_ours(error[0]) and ours and first:
        error = [f"{first['file']}:{first['line']}: error: {error[0][ours.end() :]}", *theirs.pop(0)[1:]]
    if "no matching" in error[0]:
        reasons = (re.sub(r"^.*?note: ", "  ", note[0]) for note in notes if is_ours(note[0]))
        theirs.insert(0, list(dict.fromkeys(reasons))[:_MOST_NOTES])
        if theirs[0]:
            theirs[0].append("  If the manual has this overload, it is unsupported by npusim.")
    return [*error, *(line for note in theirs[:_MOST_NOTES] for line in note)]


def _lacking(found: re.Match[str]) -> str:
    if found["member"]:
        return f"{found['owner']}::{found['member']} is unsupported by npusim, unless the name is misspelt"
    if found["free"] and found["free"].startswith("aclnn"):
        return f"{found['free']} is not among the generated entries, and {_OWN_ENTRY}"
    if found["free"]:
        return f"if {found['free']} is part of Ascend C or ACL, it is unsupported by npusim"
    if re.search(r"(?:^|/)(?:opdev/|aclnn_kernels/|aclnn_\w+\.h)", found["header"]):
        return f"if {found['header']} is an operator's entry, name that project with -I. But {_OWN_ENTRY}"
    if TORCH_HEADER.fullmatch(found["header"]):
        return "the host code of a torch extension is unsupported by npusim; load its kernel with npusim.ascendc.load"
    return f"give the folder of {found['header']} with -I; if it is a header of CANN, it is unsupported by npusim"


def link_error(output: str) -> CompileError:
    missing = dict.fromkeys(re.findall(r"([^\s:]+:\d+): undefined reference to `([^']+)'", output))
    lines = [
        f"{place}: error: {name} is declared, but none of the sources defines it" for place, name in missing
    ]
    if "undefined reference to `aclnn" in output:
        lines.append(f"npusim: {_OWN_ENTRY}")
    if "undefined reference to `main'" in output:
        lines.append("no source defines main(); to run a kernel alone, use npusim.ascendc.load in Python")
    return CompileError("\n".join(lines) or output.strip(), output)
