"""Running what a command is given: C++ sources, a built program or a Python script."""

import sys
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from npusim.ascendc.toolchain.targets import SOURCE_SUFFIXES
from npusim.cli.scripts import check_script, run_script
from npusim.errors import InputError, Unsupported

_ELF = b"\x7fELF"


def is_source(path: Path | str) -> bool:
    return Path(path).suffix.lower() in SOURCE_SUFFIXES


def split_sources(first: Path, rest: Sequence[str]) -> tuple[list[Path], list[str]]:
    """The sources that lead a command line, and the program's own arguments."""
    more = list(takewhile(is_source, rest)) if is_source(first) else []
    return [first, *map(Path, more)], list(rest[len(more) :])


def _is_cpp(path: Path) -> bool:
    """Whether it is C++, as a source or already built, and not a Python script."""
    with open(path, "rb") as file:
        return is_source(path) or file.read(len(_ELF)) == _ELF


def run_program(
    paths: Sequence[Path],
    arguments: Sequence[str],
    includes: Sequence[Path] = (),
    defines: Sequence[str] = (),
) -> bool:
    """Whether the program was built and returned 0. Any message is printed."""
    check_script(paths[0])
    if not _is_cpp(paths[0]):
        return run_script(paths[0], arguments)

    from npusim.ascendc import program
    from npusim.ascendc.bridge.child import Ended
    from npusim.ascendc.errors import CompileError
    from npusim.ascendc.operators.entries import entry_options
    from npusim.ascendc.toolchain.linking import build_program, sources_of
    from npusim.ascendc.toolchain.units import Settings
    from npusim.runtime.host import current_host

    built = paths[0]
    try:
        if is_source(built):
            options = [
                *(f"-I{folder.absolute()}" for folder in includes),
                *(f"-D{macro}" for macro in defines),
                *entry_options(paths, includes, defines),
            ]
            built = build_program(sources_of(paths, Settings(current_host().chip.arch, tuple(options))))
    except CompileError as error:
        print(error, file=sys.stderr)
        return False
    try:
        status = program.run_program(built, arguments)
    except (InputError, Unsupported) as error:
        if not getattr(error, "is_located", False) and not isinstance(error, Ended):
            raise
        print(error if getattr(error, "is_located", False) else f"npusim: {error}", file=sys.stderr)
        return False
    if status:
        print(f"npusim: the program returned {status}", file=sys.stderr)
    return not status
