"""Reads a CSV file as a tool wrote it or as a spreadsheet saved it again."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from npusim.errors import InputError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
# Free text for people, and the row numbers that pandas writes.
_NOTES = re.compile(r"(note|remark|comment|description).*|unnamed\d*")
_ORDINARY = re.compile(r"\d{1,20}(\.\d{1,20})?")
_PLAIN = {mark: re.compile(rf"(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?") for mark in ".,"}


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    short: bool  # it has fewer cells than the header; the last columns then read as empty
    filled: int  # the cells up to the last that is not empty, leaving aside the user's notes
    unread: tuple[str, ...]  # the headings of the file's other columns, notes aside


def column_key(heading: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(
        r"[\W_]+", "", normalize("NFKC", heading).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    )


def read_rows(
    path: Path, name_of: Callable[[str], str | None], expected: str, max_bytes: int
) -> Iterator[Row]:
    """The rows that are not empty, with the columns for whose `column_key` `name_of` gives a name.

    The header is the early line with the most such columns; `expected` describes it, should there be none.
    """
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"the file is larger than {max_bytes >> 20:,} MiB; keep only the rows that matter"
            )
        with path.open(encoding="utf-8-sig", newline="") as file:
            skipped, delimiter = _find_header(list(islice(file, _HEADER_WITHIN)), name_of, expected)
            file.seek(0)
            yield from _rows(islice(file, skipped, None), skipped, delimiter, name_of)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"not a valid CSV file: {error}") from None


def number_reader(cells: Iterable[str]) -> Callable[[str], float]:
    """Reads numbers that are not negative, with the decimal mark that these cells of one file show."""
    distinct = set(cells)
    shown = {"."}
    if any("," in cell for cell in distinct):
        shown = {mark for readings in map(_readings, distinct) if len(readings) == 1 for mark in readings}

    def read(cell: str) -> float:
        if "," not in shown and _ORDINARY.fullmatch(cell):
            return float(cell)
        readings = _readings(cell)
        if not readings:
            raise InputError(f"expected a number that is not negative, not {cell[:40]!r}")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if len(shown) == 1:
            return readings[next(iter(shown))]
        if shown or "," in cell:
            raise InputError(
                f"the separator in {cell!r} may mark decimals or thousands; write 1234.5 throughout"
            )
        return readings["."]

    return read


def _readings(cell: str) -> dict[str, float]:
    """The cell's value by each decimal mark that it allows."""
    return {mark: number for mark in ".," if (number := _read_number(cell, mark)) is not None}


def _read_number(cell: str, mark: str) -> float | None:
    text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", normalize("NFKC", cell).lstrip("'+"))
    if _GROUPED[mark].fullmatch(text):
        text = text.replace("," if mark == "." else ".", "")
    if len(text) > 40 or not _PLAIN[mark].fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if isfinite(number) else None


def _find_header(lines: list[str], name_of: Callable[[str], str | None], expected: str) -> tuple[int, str]:
    known = {
        (number, delimiter): sum(
            name_of(column_key(heading)) is not None
            for heading in next(csv.reader([line], delimiter=delimiter))
        )
        for number, line in enumerate(lines)
        for delimiter in _DELIMITERS
    }
    if not any(known.values()):
        raise InputError(f"found no header row with {expected}" if lines else "the file is empty")
    return max(known, key=known.__getitem__)


def _rows(
    lines: Iterable[str], skipped: int, delimiter: str, name_of: Callable[[str], str | None]
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    header = [heading.strip() for heading in next(reader)]
    places: dict[str, int] = {}
    for place, heading in enumerate(header):
        name = name_of(column_key(heading))
        if name is not None and places.setdefault(name, place) != place:
            raise InputError(f"line {skipped + 1}: the column {heading!r} is there twice")
    width = max(place for place, heading in enumerate(header) if heading) + 1
    data = [
        place for place, heading in enumerate(header) if heading and not _NOTES.fullmatch(column_key(heading))
    ]
    unread = tuple(header[place] for place in data if place not in places.values())
    for written in reader:
        cells, line = [cell.strip() for cell in written], skipped + reader.line_num
        if not any(cells) or cells[0].startswith("#") or cells[:width] == header[:width]:
            continue
        if any(cells[len(header) :]):
            raise InputError(f"line {line} has {len(cells)} cells, but the header has {len(header)}")
        # Where the header ends with a separator, a row that lacks one cell is as long as the named columns.
        short = len(cells) < width or (len(cells) == width < len(header) and not cells[-1])
        cells += [""] * (width - len(cells))
        filled = next((place + 1 for place in reversed(data) if cells[place]), 0)
        yield Row(line, {name: cells[place] for name, place in places.items()}, short, filled, unread)
