"""From the return addresses on a C++ stack to the user's lines."""

import os
import re
import subprocess
from contextlib import suppress

from npusim.ascendc.bridge.forms import Frames
from npusim.ascendc.toolchain.compiler import binary_tool
from npusim.ascendc.toolchain.diagnostics import is_ours
from npusim.program.findings import Location

_LINE = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
_LIBRARY = re.compile(r"/include/(?:[\w-]+/)?c\+\+/|^/usr/include/|(?:^|/)<[^/]*$|^\?\?")


class Symbols:
    """A lasting addr2line for each file of one process."""

    def __init__(self, program: str) -> None:
        self._program = program
        self._tools: dict[str, subprocess.Popen[str]] = {}
        self._lines: dict[tuple[str, int], list[Location]] = {}
        self._locations: dict[Frames, Location] = {}

    def locate(self, frames: Frames) -> Location:
        where = self._locations.get(frames)
        if where is None:
            lines = [line for frame in frames for line in self._lines_at(*frame)]
            first, *callers = lines or [Location(self._program, 0)]
            where = self._locations[frames] = Location(first.file, first.line, tuple(callers))
        return where

    def close(self) -> None:
        for tool in self._tools.values():
            with suppress(OSError), tool:
                tool.kill()
        self._tools.clear()

    def _lines_at(self, file: str, address: int) -> list[Location]:
        if (file, address) not in self._lines:
            is_system = file == "?" or file.startswith(("/lib", "/usr/lib"))
            found = (
                []
                if is_system
                else filter(None, map(_LINE.fullmatch, self._ask(file or self._program, address)))
            )
            lines = [Location(os.path.normpath(line[1]), int(line[2])) for line in found]
            self._lines[file, address] = [
                it for it in lines if it.line and not is_ours(it.file) and not _LIBRARY.search(it.file)
            ]
        return self._lines[file, address]

    def _ask(self, file: str, address: int) -> list[str]:
        if file not in self._tools:
            command = [binary_tool("addr2line"), "--addresses", "--inlines", "--exe", file]
            pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
            self._tools[file] = subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=quiet,
                text=True,
                errors="surrogateescape",
                process_group=0,
            )
        tool = self._tools[file]
        assert tool.stdin is not None and tool.stdout is not None
        # An address may have several lines, so a second address marks their end.
        with suppress(BrokenPipeError):
            print(f"{address:#x}\n0x0", file=tool.stdin, flush=True)
        tool.stdout.readline()
        lines = []
        while (line := tool.stdout.readline()) and not line.startswith("0x"):
            lines.append(line.rstrip("\n"))
        tool.stdout.readline()
        return lines
