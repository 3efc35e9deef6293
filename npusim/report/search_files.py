"""Writing searches in each of their formats."""

from collections.abc import Sequence
from pathlib import Path

from npusim.errors import InputError
from npusim.report.search_csv import write_search_csv
from npusim.tuning.results import Search
from npusim.tuning.saved import save_searches


def _write_page(path: Path, searches: Sequence[Search]) -> None:
    from npusim.report.html import write_search_page

    write_search_page(path, searches)


WRITERS = {"json": save_searches, "csv": write_search_csv, "html": _write_page}


def write_by_suffix(path: Path, searches: Sequence[Search]) -> None:
    write = WRITERS.get(path.suffix.casefold().removeprefix("."))
    if write is None:
        raise InputError(f"cannot tell the format of {path}; end its name in .json, .csv or .html")
    write(path, searches)
