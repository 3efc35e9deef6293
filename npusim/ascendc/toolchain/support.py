"""What every program is built on: the generated headers, the precompiled ones and the runtime."""

import json
import os
from functools import cache
from pathlib import Path

import npusim
from npusim.ascendc.toolchain.cache import digest, kept
from npusim.ascendc.toolchain.compiler import Compiler, run_tool
from npusim.ascendc.toolchain.targets import HOST, macros

HOME = Path(__file__).resolve().parents[1]
INCLUDE, RUNTIME = HOME / "include", HOME / "runtime"
PROTOCOL = f"{npusim.__version__}/2"

LANGUAGE = [
    "-std=c++17", "-w", "-fPIC", "-fdelayed-template-parsing", "-Wno-c++11-narrowing", "-Wno-register",
    "-Wno-non-pod-varargs", "-Wno-invalid-constexpr", "-Wno-reserved-user-defined-literal", "-fno-finite-loops",
    "-fno-strict-return", "-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off", "-gline-tables-only", "-gdwarf-4",
    "-ferror-limit=5", "-ftemplate-backtrace-limit=0", "-fno-color-diagnostics",
    "-ftrivial-auto-var-init=zero", "-fdeclspec",
]  # fmt: skip
# At -O1 and above, calls lose their lines. The sanitizers' hooks are the runtime's own.
_DEVICE = [
    "-O0", "-fno-omit-frame-pointer", "-ffunction-sections", "-fdata-sections", "-fvisibility=hidden",
    "-fsanitize=thread,integer-divide-by-zero", "-fno-sanitize-ignorelist",
    "-fno-sanitize-thread-atomics", "-fno-sanitize-thread-func-entry-exit", "-fsanitize-coverage=trace-pc,no-prune",
    "-fsanitize-coverage=trace-loads,trace-stores,trace-cmp", "-mllvm", "-tsan-instrument-read-before-write",
    "-fno-strict-float-cast-overflow",
]  # fmt: skip
_PARTS = (
    "channel",
    "calls",
    "fibers",
    "window",
    "faults",
    "divisions",
    "launches",
    "acl",
    "registers",
    "rehearsals",
)


@cache
def generated() -> Path:
    """The folder of the generated headers. Finding it loads the API only after npusim's files have changed."""
    stamps = [
        (path, (status := os.stat(path)).st_mtime_ns, status.st_size)
        for folder in ("api", "isa", "ascendc")
        for path in sorted((HOME.parent / folder).rglob("*.py"))
    ]
    index = kept("index", digest(stamps), lambda draft: (draft / "key").write_text(_generate().name))
    key = (index / "key").read_text()
    return kept("headers", key, lambda draft: _write(draft, _files()))


def _files() -> dict[str, str]:
    from npusim.ascendc.toolchain.generate import generated_files

    return generated_files()


def _generate() -> Path:
    files = _files()
    return kept("headers", digest(sorted(files.items())), lambda draft: _write(draft, files))


def _write(draft: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_text(text, encoding="utf-8")


@cache
def cpp_names() -> dict[str, str]:
    """From the Python names that messages use to the C++ names."""
    names: dict[str, str] = json.loads((generated() / "npusim" / "generated" / "names.json").read_bytes())
    return names


def include_options() -> list[str]:
    return ["-isystem", str(INCLUDE), "-isystem", str(generated())]


def pass_options(arch: int, name: str) -> list[str]:
    return [*LANGUAGE, *macros(arch, name), *([] if name == HOST else _DEVICE), *include_options()]


@cache
def _contents(folder: Path) -> str:
    return digest(*(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()))


@cache
def precompiled(compiler: Compiler, arch: int, name: str) -> Path:
    """A folder with the prelude of one pass, as `prelude.pch`, and its macros alone, as `macros.h`."""
    # Parsed late, libstdc++ would find that some of its names, such as __is_pointer, are clang's keywords.
    options = [*pass_options(arch, name), "-fno-delayed-template-parsing"]
    command = [*compiler.command, *options, "-x", "c++-header", str(INCLUDE / "npusim" / "prelude.h")]

    def make(draft: Path) -> None:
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
        run_tool([*command, "-E", "-dM", "-o", draft / "macros.h"])

    return kept("preludes", digest(compiler.identity, options, _contents(INCLUDE / "npusim")), make)


@cache
def runtime_object(compiler: Compiler, *parts: str) -> Path:
    """The runtime, or some other files of its folder, as one object."""
    text = "".join(f'#include "{part}.cpp"\n' for part in parts or _PARTS)
    options = ["-std=c++17", "-O2", "-fPIC", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"]
    options.append(
        "-fno-c++-static-destructors"
    )  # a shared library's copy would destroy the same objects again
    options.append(f'-DNPUSIM_PROTOCOL="{PROTOCOL}"')
    wire = [
        (INCLUDE / name).read_bytes()
        for name in ("npusim/wire.h", "npusim/launch.h", "npusim/registers/tape.h", "acl/acl.h")
    ]

    def make(draft: Path) -> None:
        sources = ["-I", str(RUNTIME), "-I", str(INCLUDE), "-x", "c++", "-"]
        run_tool([*compiler.command, *options, *sources, "-c", "-o", draft / "runtime.o"], text.encode())

    return (
        kept("runtime", digest(compiler.identity, options, text, _contents(RUNTIME), *wire), make)
        / "runtime.o"
    )
