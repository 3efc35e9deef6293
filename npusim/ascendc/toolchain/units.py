"""Compiling one source file: a pass for each kind of core, and one for the host, whose object carries the others."""

import json
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from npusim.ascendc.errors import CompileError
from npusim.ascendc.toolchain import stand_ins
from npusim.ascendc.toolchain.cache import digest, kept
from npusim.ascendc.toolchain.compiler import Failed, find_compiler, run_tool
from npusim.ascendc.toolchain.diagnostics import compile_error
from npusim.ascendc.toolchain.extensions import device_part, header_to_leave_out
from npusim.ascendc.toolchain.families import without_families
from npusim.ascendc.toolchain.rewrite import KernelText, Rewritten, rewrite
from npusim.ascendc.toolchain.support import include_options, pass_options, precompiled
from npusim.ascendc.toolchain.targets import CUBE, DEFAULT_ARCH, HOST, VECTOR, target_of
from npusim.errors import InputError

_MARKED_FILE = re.compile(r'^# 1 "(/(?:[^"\\\n]|\\.)*)"', re.MULTILINE)
_CUBE_NAMES = re.compile(r"\b(?:Mmad|LoadData|Fixpipe|Matmul|mad\b|load_cbuf_to|copy_matrix_cc)")
# Clang takes a section that it knows only from a precompiled header to be read-only.
_OPENING = "static __BLOCK_LOCAL__ char npusim_writable;\n"
_TAKES_PLAIN_WORDS = re.compile(r"\b(?:[vp]lds?|psts?|[vp](?:un)?pack)\s*\(")  # see registers/builtins.h
_OPERATOR_HEADER = re.compile(r"(?:template_argument|op_kernel/(?:math|platform)_util)\.h' file not found")
_OF_OPERATORS = re.compile(r"(?:GET_TILING_DATA|COPY_TILING_WITH)\w* *\(\s*[\w:<> ]+,\s*[\w(&]")
_VECTOR_TYPES, _CUBE_TYPES = {"AIV_ONLY", "MIX_AIV_1_0"}, {"AIC_ONLY", "MIX_AIC_1_0"}


class Settings(NamedTuple):
    """How to compile. `preprocessor` holds options such as -I and -D; `host` holds those for host code alone."""

    arch: int = DEFAULT_ARCH
    preprocessor: tuple[str, ...] = ()
    host: tuple[str, ...] = ()
    auto_sync: bool = True
    separate: bool = False  # its device code is linked with that of the other such files, as with `-dc`

    def workspace_from_end(self) -> int:
        """In the older projects, macros say that the workspace is the last parameter, or the one before."""
        macros = {word.removeprefix("-D").partition("=")[0] for word in self.preprocessor}
        return ("HAVE_WORKSPACE" in macros) * (1 + ("HAVE_TILING" in macros))


class Unit(NamedTuple):
    """The device code of one source file: an object for each pass that a kernel needs."""

    objects: dict[str, bytes]
    kernels: list[KernelText]
    arch: int
    auto_sync: bool
    separate: bool

    def pack(self) -> bytes:
        head = self._replace(objects={name: len(data) for name, data in self.objects.items()})  # type: ignore[misc]
        return json.dumps(head).encode() + b"\n" + b"".join(self.objects.values())

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        head, _, rest = packed.partition(b"\n")
        sizes, kernels, *settings = json.loads(head)
        objects = {}
        for name, size in sizes.items():
            objects[name], rest = rest[:size], rest[size:]
        return cls(objects, [KernelText(*kernel) for kernel in kernels], *settings)


class Source:
    """A file, with `before` and `after` as further text around it."""

    def __init__(self, path: Path, settings: Settings, before: str = "", after: str = "") -> None:
        if not path.is_file():
            raise InputError(
                f"cannot compile {path}: {'it is not a file' if path.exists() else 'there is no such file'}"
            )
        self.path, self.settings = path.absolute(), settings
        self._around = (before, after)
        self._compiler = find_compiler()
        self._texts: dict[str, Rewritten] = {}
        self._operator_options: list[str] = []
        if not before and any("ORIG_DTYPE_" in word for word in settings.preprocessor):
            self._take_as_operator()  # #if would take DT_FLOAT and its kin for 0
        self.files: dict[str, None] = {}  # all that the passes so far have read

    def text(self, name: str) -> Rewritten:
        """What one pass compiles."""
        if name not in self._texts:
            macros = precompiled(self._compiler, self.settings.arch, name) / "macros.h"
            options = [*pass_options(self.settings.arch, name), "-imacros", str(macros)]
            text = self._preprocess(options) if name == HOST else self._device_text(options)
            if not self._operator_options and _OF_OPERATORS.search(text):
                self._take_as_operator()
                return self.text(name)
            if self.settings.arch == 3510 and _TAKES_PLAIN_WORDS.search(text):
                text = f"using namespace npusim::registers::builtins::plain_words;\n{text}"
            self._texts[name] = rewrite(
                without_families(text), name == HOST, self.settings.workspace_from_end()
            )
        return self._texts[name]

    def device_passes(self) -> list[str]:
        """Those that some kernel needs."""
        passes = list(target_of(self.settings.arch).passes)
        if CUBE not in passes or self.settings.separate:
            return passes
        stated = [set(kernel.types.values()) for kernel in self.text(VECTOR).kernels]
        if all(types and types <= _CUBE_TYPES for types in stated) and stated:
            return [CUBE]
        if all(types <= _VECTOR_TYPES for types in stated) and stated:
            unstated = not all("default" in kernel.types for kernel in self.text(VECTOR).kernels)
            return passes if unstated and _CUBE_NAMES.search(self.text(CUBE).text) else [VECTOR]
        return passes

    def unit(self, passes: Sequence[str] | None = None) -> Unit:
        names = self.device_passes() if passes is None else passes
        with ThreadPoolExecutor() as threads:
            objects = dict(zip(names, threads.map(self._device_object, names), strict=True))
        kernels = max((self.text(name).kernels for name in names), key=len, default=[])
        return Unit(objects, kernels, self.settings.arch, self.settings.auto_sync, self.settings.separate)

    def host_object(self) -> Path:
        if self.path.suffix != ".asc" and (plain := self._plain_object()):
            return plain
        host = self.text(HOST)
        has_device_code = host.kernels or self.settings.separate
        unit = self.unit(None if has_device_code else ())._replace(kernels=host.kernels).pack()

        def carrying(draft: Path) -> str:
            (draft / "unit").write_bytes(unit)
            return f"NPUSIM_UNIT({self.settings.arch})\n{host.text}"

        return self._compile(HOST, digest(host.text, unit), carrying, self.settings.host)

    def write_launchers(self, folder: Path) -> None:
        for kernel in self.text(HOST).kernels:
            stand_ins.write_launcher(folder, kernel.name)

    def _take_as_operator(self) -> None:
        """An operator's kernel is built without its project, as by a unit test."""
        from npusim.ascendc.operators.headers import header_options

        self._operator_options = [*header_options(), "-include", "npusim/op/kernel.h"]

    def _device_text(self, options: list[str], left_out: tuple[str, ...] = ()) -> str:
        def write(draft: Path) -> None:
            for header in left_out:
                (draft / header).parent.mkdir(parents=True, exist_ok=True)
                (draft / header).touch()

        empty = ["-idirafter", str(kept("empty-headers", digest(left_out), write))] if left_out else []
        try:
            text = self._preprocess([*options, *empty])
        except CompileError as error:
            if (header := header_to_leave_out(error.output, bool(left_out))) is None or header in left_out:
                raise
            return self._device_text(options, (*left_out, header))
        return device_part(text) if left_out else text

    def _device_object(self, name: str) -> bytes:
        text = self.text(name).text
        return self._compile(name, digest(text), lambda _: text, ()).read_bytes()

    def _compile(self, name: str, key: str, text: Callable[[Path], str], more: Sequence[str]) -> Path:
        prelude = precompiled(self._compiler, self.settings.arch, name)
        options = [
            *pass_options(self.settings.arch, name),
            *more,
            "-include-pch",
            str(prelude / "prelude.pch"),
        ]
        options += ["-Xclang", "-fno-validate-pch", "-fdebug-compilation-dir=/"]

        def make(draft: Path) -> None:
            self._to_object(draft, [*options, "-I", str(draft)], _OPENING + text(draft))

        return kept("objects", digest(options, key, _OPENING), make) / "object.o"

    def _plain_object(self) -> Path | None:
        """A file with nothing of Ascend C in it must not see the prelude's names."""
        options = ["-std=c++17", "-w", "-fPIC", "-gline-tables-only", "-gdwarf-4", *self.settings.host]
        text = self._preprocess([*options, *include_options(), "-DNPUSIM_PROBE"], lenient=True)
        if not text or re.search(r"\b(?:npusim_needs_prelude|__global__|__aicore__)\b|<<<", text):
            return None
        make = partial(self._to_object, options=options, text=text)
        return kept("objects", digest(self._compiler.identity, options, text), make) / "object.o"

    def _to_object(self, draft: Path, options: list[str], text: str) -> None:
        try:
            command = [
                *self._compiler.command,
                *options,
                "-x",
                "c++",
                "-",
                "-c",
                "-o",
                str(draft / "object.o"),
            ]
            run_tool(command, text.encode(errors="surrogateescape"))
        except Failed as failure:
            raise compile_error(failure.output, self.path) from None

    def _preprocess(self, options: list[str], lenient: bool = False) -> str:
        before, after = self._around
        command = [
            *self._compiler.command,
            *options,
            *self._operator_options,
            *self.settings.preprocessor,
            "-idirafter",
            str(stand_ins.folder()),
        ]
        # A path cannot be quoted in an #include, so the file is named to the compiler itself.
        prologue = kept(
            "prologues", digest(before), lambda draft: (draft / "before.h").write_text(before, "utf-8")
        )
        command += ["-include", str(prologue / "before.h")] * bool(before)
        command += ["-include", str(self.path), "-x", "c++", "-"] if after else ["-x", "c++", str(self.path)]
        try:
            text = run_tool([*command, "-E"], after.encode()).decode(errors="surrogateescape")
        except Failed as failure:
            if stand_ins.supply(failure.output):
                return self._preprocess(options, lenient)
            if lenient:
                return ""
            if not self._operator_options and _OPERATOR_HEADER.search(failure.output):
                self._take_as_operator()
                return self._preprocess(options)
            raise compile_error(failure.output, self.path) from None
        self.files |= dict.fromkeys(filter(os.path.isfile, _MARKED_FILE.findall(text)))
        return text
