"""Building the program that holds a project's host code."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from npusim.ascendc.errors import CompileError
from npusim.ascendc.operators.headers import HOME, header_options
from npusim.ascendc.operators.project import Project
from npusim.ascendc.toolchain import stand_ins
from npusim.ascendc.toolchain.cache import digest, kept
from npusim.ascendc.toolchain.compiler import Compiler, Failed, find_compiler, run_tool
from npusim.ascendc.toolchain.diagnostics import compile_error, is_ours
from npusim.ascendc.toolchain.includes import included_files
from npusim.ascendc.toolchain.linking import link
from npusim.ascendc.toolchain.support import LANGUAGE, include_options, runtime_object

# The vendor builds host code with g++, which lets these pass.
_OPTIONS = [
    *LANGUAGE,
    "-Wno-address-of-temporary",
    "-Wno-enum-constexpr-conversion",
    "-fno-omit-frame-pointer",
]
_MARKER = re.compile(rb'^# \d+ "(.*)".*$', re.MULTILINE)
_CACHED_PATH = re.compile(rb"/(?:headers|preludes|operators)/[0-9a-f]{32}/")
_COPY = re.compile(
    rb"""(\bmemcpy(?:_s)?\s*\([^;"]*?(?:GetData|iling)[^;"]*?,\s*)"""
    rb"(?:\w+_cast<[\w *]+>|\([\w ]+\* *\)|) *(&[\w.>-]+|\( *&[\w.>-]+ *\))(?=\s*,)"
)


def host_files(project: Project, sources: Sequence[Path]) -> list[Path]:
    """These sources, and the project's headers that they may include."""
    folders = project.include_folders("op_host")
    return list(dict.fromkeys(path for source in sources for path in included_files(source, folders)))


def host_program(project: Project, arch: int, infers: bool) -> Path:
    """Shape inference is compiled only if it is wanted, or if the rest does not link without it."""
    sources, inference = project.host_sources(arch)
    try:
        return _program(project, sources + inference * infers)
    except _Unlinked:
        sources += project.shared_sources(host_files(project, sources + inference * infers))
    try:
        return _program(project, sources + inference * infers)
    except _Unlinked:
        pass
    try:
        return _program(project, sources + inference)
    except _Unlinked as error:
        raise CompileError(
            f"{error}\nif another file defines it, give that file to load_op in sources="
        ) from None


def _typed_copy(found: re.Match[bytes]) -> bytes:
    """A tiling struct is often copied as plain bytes, which would lose the names of its fields."""
    arguments = found[1].partition(b"(")[2]
    is_outermost = arguments.count(b"(") == arguments.count(b")") and arguments.count(
        b"<"
    ) <= arguments.count(b">")
    return b"%b::npusim::op::noted(%b)" % (found[1], found[2]) if is_outermost else found[0]


class _Unlinked(Exception):
    pass


def _program(project: Project, sources: Sequence[Path]) -> Path:
    compiler = find_compiler()
    prelude, runtime = _prelude(compiler), runtime_object(compiler)
    options = project.options(project.include_folders("op_host"))
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        objects = list(threads.map(partial(_object, compiler, prelude, options), sources))
    objects.append(_own_object(compiler))

    def make(draft: Path) -> None:
        try:
            link(objects, draft / "host", starts_npusim=False)
        except CompileError as error:
            (draft / "failure").write_text(str(error), errors="surrogateescape")

    folder = kept("programs", digest(objects, runtime), make)
    if (folder / "failure").exists():
        raise _Unlinked((folder / "failure").read_text(errors="surrogateescape"))
    return folder / "host"


class _Prelude(NamedTuple):
    folder: Path
    meaning: str  # it stays the same where only comments or paths change, and so do the objects


@cache
def _prelude(compiler: Compiler) -> _Prelude:
    command = [*compiler.command, *_OPTIONS, *include_options(), "-isystem", str(HOME / "include")]
    # In a precompiled header, delayed parsing breaks the templates of libstdc++ that name __is_pointer.
    command += [
        "-fno-delayed-template-parsing",
        "-x",
        "c++-header",
        str(HOME / "include" / "npusim" / "op" / "prelude.h"),
    ]
    text = run_tool([*command, "-E", "-dD"])
    ours = (Path(os.fsdecode(it)) for it in dict.fromkeys(_MARKER.findall(text)) if is_ours(os.fsdecode(it)))

    def make(draft: Path) -> None:
        run_tool([*command, "-E", "-dM", "-o", draft / "macros.h"])
        run_tool(
            [
                *command,
                "-fpch-instantiate-templates",
                "-Xclang",
                "-fno-pch-timestamp",
                "-o",
                draft / "prelude.pch",
            ]
        )

    folder = kept("preludes", digest(compiler.identity, command, text, *map(Path.read_bytes, ours)), make)
    return _Prelude(folder, digest(compiler.identity, _OPTIONS, _MARKER.sub(b"", text)))


@cache
def _own_object(compiler: Compiler) -> Path:
    return _object(compiler, _prelude(compiler), header_options(), HOME / "host.cpp")


def _object(compiler: Compiler, prelude: _Prelude, options: Sequence[str], source: Path) -> Path:
    command = [*compiler.command, *_OPTIONS]
    reading = [*options, *include_options(), "-imacros", str(prelude.folder / "macros.h")]
    reading += ["-idirafter", str(stand_ins.folder())]
    precompiled = ["-include-pch", str(prelude.folder / "prelude.pch"), "-Xclang", "-fno-validate-pch"]

    def make(draft: Path) -> None:
        output = ["-fdebug-compilation-dir=/", "-c", "-o", str(draft / "object.o")]
        run_tool([*command, *precompiled, "-x", "c++", "-", *output], text)

    try:
        text = _COPY.sub(_typed_copy, run_tool([*command, *reading, "-x", "c++", source, "-E"]))
        key = digest(prelude.meaning, _CACHED_PATH.sub(b"/", text))
        return kept("objects", key, make) / "object.o"
    except Failed as failure:
        if stand_ins.supply(failure.output):
            return _object(compiler, prelude, options, source)
        raise compile_error(failure.output, source) from None
