"""Finds and reads the files that describe chips."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from npusim.errors import InputError

FORMAT = 2
MAX_CHARACTERS = 1_000_000

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Puts the file's name in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read the chip file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a chip file may hold at most {MAX_CHARACTERS:,} characters")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    """The file's entries other than `format`, in today's terms."""
    text = read_text(path)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        raise InputError(f"not valid TOML: {error}: {line.strip()[:80]!r}") from None
    for key in [key for key in document if key.casefold() == "format"]:
        version = document.pop(key)
        if version in (1, "1"):
            _upgrade_format_1(document)
        elif version not in (FORMAT, str(FORMAT)):
            raise InputError(f"format is {version!r}, but this npusim reads formats 1 to {FORMAT}")
    return document


def _upgrade_format_1(document: dict[str, Any]) -> None:
    """Format 1 had no `cube_start`, so a launch cost that such a file sets already includes it."""
    for name, timing in document.items():
        if name.casefold() == "timing" and isinstance(timing, dict):
            keys = {key.casefold() for key in timing}
            if keys & {"launch", "block_start"} and "cube_start" not in keys:
                timing["cube_start"] = 0


def table_at(document: dict[str, Any], key: str) -> dict[str, Any]:
    """The table under `key`; empty if there is none."""
    table = document.get(key, {})
    if not isinstance(table, dict):
        raise InputError(f"{key} must be a table, written [{key}], not {table!r}")
    return table
