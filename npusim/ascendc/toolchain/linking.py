"""Linking programs, and the images that hold their device code."""

import os
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from npusim.ascendc.toolchain.cache import digest, kept
from npusim.ascendc.toolchain.compiler import Failed, binary_tool, find_compiler, run_tool
from npusim.ascendc.toolchain.diagnostics import link_error
from npusim.ascendc.toolchain.support import RUNTIME, runtime_object
from npusim.ascendc.toolchain.units import Settings, Source


def link(
    inputs: Sequence[str | Path], output: Path, *, shared: bool = False, starts_npusim: bool = True
) -> None:
    """`inputs` are objects, libraries and the linker's options."""
    compiler = find_compiler()
    binary_tool("ld")
    ours = program_objects() if starts_npusim and not shared else [runtime_object(compiler)]
    try:
        kind = "-shared" if shared else "-rdynamic"
        run_tool([*compiler.command, kind, *inputs, *ours, "-ldl", "-pthread", "-o", output])
    except Failed as failure:
        raise link_error(failure.output) from None


def program_objects() -> list[Path]:
    """What every executable is linked with."""
    return [runtime_object(find_compiler()), runtime_object(find_compiler(), "start"), _interpreter_object()]


def _interpreter_object() -> Path:
    escaped = "".join(f"\\{byte:03o}" for byte in os.fsencode(sys.executable))
    text = f'extern "C" const char npusim_python[] = "{escaped}";'
    command = [*find_compiler().command, "-fPIC", "-x", "c++", "-", "-c", "-o"]
    return (
        kept("runtime", digest(text), lambda draft: run_tool([*command, draft / "path.o"], text.encode()))
        / "path.o"
    )


def build_program(sources: Sequence[Source]) -> Path:
    compiler = find_compiler()
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        runtime = threads.submit(runtime_object, compiler)
        objects = list(threads.map(Source.host_object, sources))
    key = digest(objects, runtime.result(), sys.executable)
    return kept("programs", key, lambda draft: link(objects, draft / "program")) / "program"


def sources_of(paths: Sequence[Path], settings: Settings) -> list[Source]:
    """With several files, one may call the device functions of another."""
    sources = [Source(path, settings) for path in paths]
    if len(sources) > 1 and any(
        path.suffix == ".asc" and not Source(path, settings).text("host").kernels for path in paths
    ):
        return [Source(path, settings._replace(separate=path.suffix == ".asc")) for path in paths]
    return sources


def server_program() -> Path:
    """It runs the kernels that Python loads."""
    compiler = find_compiler()
    main = runtime_object(compiler, "server")
    key = digest(main, runtime_object(compiler))
    return kept("programs", key, lambda draft: link([main], draft / "server", starts_npusim=False)) / "server"


def link_image(objects: Sequence[bytes]) -> Path:
    compiler = find_compiler()
    bounds = runtime_object(compiler, "image")

    def make(draft: Path) -> None:
        paths = [draft / f"{number}.o" for number in range(len(objects))]
        for path, data in zip(paths, objects, strict=True):
            path.write_bytes(data)
        # Dropped code leaves its lines at address 0, where nothing that is live may lie.
        linker = ["-Wl,--gc-sections,-Ttext-segment=0x10000000,--wrap=exit", "-T", str(RUNTIME / "image.ld")]
        try:
            run_tool(
                [
                    *compiler.command,
                    "-shared",
                    "-nostartfiles",
                    *linker,
                    *paths,
                    bounds,
                    "-o",
                    draft / "image.so",
                ]
            )
        except Failed as failure:
            raise link_error(failure.output) from None

    return kept("images", digest(bounds, *objects), make) / "image.so"


def reaches(image: Path, start: str, goal: str) -> bool:
    """Whether a symbol that contains `start` leads, by any chain of references, to one that contains `goal`."""
    references: dict[str, set[str]] = {}
    listing = run_tool([binary_tool("objdump"), "-r", *sorted(image.parent.glob("*.o"))]).decode(
        errors="replace"
    )
    for section in listing.split("RELOCATION RECORDS FOR [")[1:]:
        name, _, rows = section.partition("]")
        targets = re.findall(r"^\w+ \w+ +([^\s+-]+)", rows, re.MULTILINE)
        references.setdefault(_symbol(name), set()).update(map(_symbol, targets))
    waiting = [name for name in references if start in name]
    seen = set(waiting)
    while waiting:
        fresh = references.get(waiting.pop(), set()) - seen
        seen |= fresh
        waiting += fresh
    return any(goal in name for name in seen)


def _symbol(name: str) -> str:
    """Each function has a section of its own, which is named after it."""
    return name.removeprefix(".text.")
