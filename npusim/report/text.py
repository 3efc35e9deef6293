"""The pieces that all reports for a terminal are made of."""

import linecache
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from typer import style

from npusim.program.findings import Location
from npusim.timing.explanation import Advice

_BAR_WIDTH = 20
_COMMENT = re.compile(r"\s*(  #|(?<=[;{])\s*//).*")


def advice_lines(advice: Iterable[Advice], base: str | None = None) -> Iterator[str]:
    for piece in advice:
        yield f"  {style('advice', fg='cyan', bold=True)}: {printable(piece.message)}"
        if piece.location is not None:
            yield from (f"  {line}" for line in excerpt(piece.location, base, "-->"))


def plain(text: str) -> str:
    """Without colours."""
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def printable(text: str) -> str:
    """The user's own text cannot steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def short_path(file: str, base: str | None = None) -> str:
    """Relative to `base`, or else to the working directory, if it lies below it."""
    return file.removeprefix((base or os.getcwd()) + os.sep)


def raw_line(file: str, number: int) -> str:
    """Empty if there is no such line."""
    lines = linecache.getlines(file) or _lines_in_gbk(file)
    return lines[number - 1] if 1 <= number <= len(lines) else ""


@lru_cache(maxsize=64)
def _lines_in_gbk(file: str) -> list[str]:
    """Python gives up on a file that is not UTF-8. A C++ compiler does not, and Chinese comments are often GBK."""
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return []
    with open(file, encoding="gb18030", errors="replace") as source:
        return source.readlines()


def source_line(where: Location) -> str:
    return printable(raw_line(where.file, where.line).strip())


def bar(share: float) -> str:
    filled = round(min(share, 1) * _BAR_WIDTH)
    return f"{'#' * filled:.<{_BAR_WIDTH}}"


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> Iterator[str]:
    """Rows in aligned columns under a bold heading; those numbered in `right` are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = [
            cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row)
        ]
        line = "  ".join(cells).rstrip()
        yield "  " + (line if number else style(line, bold=True))


def excerpt(where: Location, base: str | None, marker: str, underline: str = "") -> Iterator[str]:
    if not where.line:
        return
    yield f"  {style(marker, fg='blue')} {printable(short_path(where.file, base))}:{where.line}"
    if source := source_line(where):
        yield f"{style(f'{where.line:>5} |', fg='blue')} {source}"
        if underline:
            yield f"{style('      |', fg='blue')} {underline * len(_COMMENT.sub('', source))}"
    for caller in where.callers:
        place = printable(f"{short_path(caller.file, base)}:{caller.line}")
        yield f"      {style('called from', fg='blue')} {place}  {source_line(caller)}".rstrip()
