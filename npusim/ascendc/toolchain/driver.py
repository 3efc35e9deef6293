"""`npusim-cc`: stands where CANN's compiler would, for CMake and for builds by hand."""

import re
import shutil
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import npusim
from npusim.ascendc.errors import CompileError
from npusim.ascendc.toolchain.compiler import find_compiler
from npusim.ascendc.toolchain.linking import link
from npusim.ascendc.toolchain.support import HOME, INCLUDE, generated
from npusim.ascendc.toolchain.targets import DEFAULT_ARCH, SOURCE_SUFFIXES, TARGETS
from npusim.ascendc.toolchain.units import Settings, Source
from npusim.errors import InputError

# The runtime stands for all of CANN's libraries.
CANN_LIBRARIES = (
    "acl_rt", "ascend_dump", "ascend_hal", "ascendalog", "ascendc_runtime", "ascendcl", "c_sec", "error_manager",
    "exe_graph", "graph", "graph_base", "mmpa", "msprofiler", "nnopbase", "opapi", "platform", "profapi", "register",
    "rt2_registry", "runtime", "tiling_api", "unified_dlog", "ge_common_base",
    # Those of the vendor's simulator and of its CPU twin.
    "ascendc_acl_stub", "npu_drv", "runtime_camodel", "cpudebug", "tikcpp_debug", "tikicpulib_cceprint",
    "tikicpulib_npuchk", "tikicpulib_stubreg",
)  # fmt: skip
_PREPROCESSOR = ("-I", "-D", "-U", "-isystem", "-iquote", "-include")
_STRING_ABI = "_GLIBCXX_USE_CXX11_ABI"  # the precompiled headers fix it, so plain files must follow
_WITH_VALUE = (*_PREPROCESSOR, "-o", "-x", "-MF", "-MT", "-L", "-l", "-mllvm", "-Xaicore-start", "-Xlinker")


def main(argv: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        if arguments == ["--cmake-settings"]:
            print(HOME / "cmake", INCLUDE, generated(), " ".join(CANN_LIBRARIES), sep="\n")
        elif arguments[:1] == ["--op-package"] or (arguments[:1] == ["--make-home"] and len(arguments) == 2):
            from npusim.ascendc.operators import packages

            if arguments[0] == "--make-home":
                packages.make_home(Path(arguments[1]), CANN_LIBRARIES)
            else:
                packages.make_package(arguments[1:], CANN_LIBRARIES)
        elif arguments == ["--version"]:
            print(f"npusim-cc {npusim.__version__}, with {find_compiler().command[0]}")
        elif not arguments or {"-h", "--help"} & set(arguments):
            ArgumentParser(
                "npusim-cc",
                usage="%(prog)s SOURCE... [-c] [-shared] [-dc] [-o OUTPUT] [--npu-arch=dav-2201] [-I DIR] [-D NAME]",
                description="Build an Ascend C program against npusim. Run it as it is, or with `npusim run`.",
                epilog="`%(prog)s --make-home DIR` makes a stand-in for CANN's folder, with DIR/set_env.sh to source.",
            ).print_help()
        else:
            _build(_options(arguments))
    except (InputError, OSError) as error:
        print(error if isinstance(error, CompileError) else f"npusim-cc: {error}", file=sys.stderr)
        sys.exit(1)


def _options(arguments: list[str]) -> list[tuple[str, str]]:
    """Each option with its value, however the two were written. A file has the option ""."""
    options, words = [], iter(arguments)
    for word in words:
        joined = next(
            (name for name in (*_PREPROCESSOR[:3], "-L", "-l", "-x") if word.startswith(name)), None
        )
        if word in _WITH_VALUE or word in ("--npu-arch", "--npu-soc"):
            options.append((word, next(words, "")))
        elif joined:
            options.append((joined, word[len(joined) :]))
        elif word.startswith("--"):
            options.append((word.partition("=")[0], word.partition("=")[2]))
        else:
            options.append((word, "") if word.startswith("-") else ("", word))
    return options


def _architecture(given: dict[str, str]) -> int:
    if soc := given.get("--npu-soc") or given.get("--cce-soc-version"):
        from npusim.chip import load_chip

        return load_chip(soc).arch
    if core := given.get("--cce-aicore-arch"):
        for arch, target in TARGETS.items():
            if re.match(rf"dav-[cm]{target.core_version}\b", core):
                return arch
        raise InputError(f"--cce-aicore-arch is {core!r}, not a core such as dav-c220")
    found = re.fullmatch(r"(?:dav-)?(\d{4})", given.get("--npu-arch", str(DEFAULT_ARCH)))
    if found is None:
        raise InputError(f"--npu-arch is {given['--npu-arch']!r}, not an architecture such as dav-2201")
    return int(found[1])


def _build(options: list[tuple[str, str]]) -> None:
    given = dict(options)
    settings = Settings(
        _architecture(given),
        preprocessor=tuple(
            word
            for name, value in options
            if name in _PREPROCESSOR and not value.startswith(_STRING_ABI)
            for word in (name, value)
        ),
        host=tuple(name for name, _ in options if re.fullmatch(r"-O[0-3s]", name)),
        auto_sync=given.get("--cce-auto-sync") != "off",
        separate="-dc" in given,
    )
    if "--launchers" in given:
        for value in (value for name, value in options if not name):
            Source(Path(value), settings).write_launchers(Path(given["--launchers"]))
        return
    inputs: list[str | Path] = []
    for name, value in options:
        if not name and (Path(value).suffix in SOURCE_SUFFIXES or "-c" in given):
            source = Source(Path(value), settings)
            inputs.append(source.host_object())
            if "-c" in given:
                output = given.get("-o", Path(value).with_suffix(".o").name)
                shutil.copyfile(inputs[-1], output)
                if "-MF" in given:
                    rule = [f"{_escaped(output)}:", *map(_escaped, source.files)]
                    Path(given["-MF"]).write_text(" ".join(rule) + "\n", errors="surrogateescape")
        elif not name or name.startswith("-Wl,"):
            inputs.append(name or value)
        elif name in ("-L", "-Xlinker") or (name == "-l" and value not in CANN_LIBRARIES):
            inputs += [name, value]
    if "-c" not in given:
        link(inputs, Path(given.get("-o", "a.out")), shared=bool({"-shared", "--shared"} & set(given)))


def _escaped(path: str) -> str:
    return re.sub(r"([ #])", r"\\\1", path).replace("$", "$$")
