"""Finding clang, and running it and the system's binary tools."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from npusim.errors import InputError

OLDEST = 16
_SETTING = "NPUSIM_CLANG"
_ADVICE = (
    f"Install clang {OLDEST} or later, as with `apt install clang-{OLDEST}`, or name it in {_SETTING}. Without root, "
    "install npusim with its `compiler` extra, or run `pip install ziglang`. Python kernels need no compiler"
)


class Compiler(NamedTuple):
    command: tuple[str, ...]
    identity: str


class Failed(InputError):
    """A tool ended with an error; `output` is what it said. Its callers explain those that a user's source causes."""

    def __init__(self, output: str) -> None:
        super().__init__(f"the compiler cannot build npusim's own C++; is g++ installed? It said:\n{output}")
        self.output = output


def find_compiler() -> Compiler:
    if sys.platform != "linux":
        raise InputError("C++ kernels run on Linux only, which includes WSL; Python kernels run anywhere")
    return _found(os.environ.get(_SETTING), os.environ.get("PATH", ""))


@cache
def _found(named: str | None, path: str) -> Compiler:
    if named:
        program = shutil.which(named)
        if program is None or _version(program) < OLDEST:
            raise InputError(f"{_SETTING} is {named!r}, which is not clang {OLDEST} or later")
        return _compiler(program)
    plain = shutil.which("clang++")
    if plain and _version(plain) >= OLDEST:
        return _compiler(plain)
    numbered = (
        found for folder in path.split(os.pathsep) for found in Path(folder).glob("clang++-[0-9][0-9]")
    )
    newest = max(numbered, key=lambda found: found.name, default=None)
    if newest and int(newest.name[-2:]) >= OLDEST:
        return _compiler(str(newest))
    if (package := find_spec("ziglang")) and package.origin:
        home = Path(package.origin).parent
        # Its clang is a plain one, but it has to be told of its own headers and of the system's C library.
        system = f"--target={os.uname().machine}-linux-gnu"
        return _compiler(
            str(home / "zig"), "clang", "--driver-mode=g++", system, "-resource-dir", str(home / "lib")
        )
    raise InputError(f"C++ kernels need a compiler, and none was found. {_ADVICE}")


def _compiler(program: str, *options: str) -> Compiler:
    status = os.stat(program)
    return Compiler((program, *options), f"{os.path.realpath(program)} {status.st_size} {status.st_mtime_ns}")


def _version(program: str) -> int:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace").stdout
    found = re.search(r"clang version (\d+)", said)
    return int(found[1]) if found else 0


def binary_tool(name: str) -> str:
    """One of binutils, which also brings the linker that clang needs."""
    program = shutil.which(name)
    if program is None:
        raise InputError(
            f"C++ kernels need `{name}`; install binutils and the C++ library, as with `apt install g++`"
        )
    return program


def run_tool(command: Sequence[str | Path], given: bytes = b"") -> bytes:
    done = subprocess.run(command, input=given, capture_output=True)
    if done.returncode:
        raise Failed(
            done.stderr.decode(errors="replace") or f"{command[0]} ended with status {done.returncode}"
        )
    return done.stdout


def demangled(symbol: str) -> str:
    return run_tool([binary_tool("c++filt")], symbol.encode()).decode().strip()
