"""Finds and reads the files that describe chips."""

import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from npusim.chip.constants import match_keys
from npusim.errors import InputError

FORMAT = 1
MAX_FILE_BYTES = 1 << 20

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
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the chip file: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"a chip file may hold at most {MAX_FILE_BYTES:,} B")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: Path, keys: Iterable[str]) -> dict[str, Any]:
    """The file's top-level entries, which must be among `keys`, after a check of its format version."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}") from None
    # The version goes first, since a later format may have keys that this one lacks.
    for key, version in document.items():
        if key.casefold() == "format" and str(version) != str(FORMAT):
            raise InputError(f"format is {version!r}, but this npusim reads format {FORMAT}")
    return match_keys(document, ("format", *keys))


def table_at(document: dict[str, Any], key: str) -> dict[str, Any]:
    """The table under `key`; empty if there is none."""
    table = document.get(key, {})
    if not isinstance(table, dict):
        raise InputError(f"{key} must be a table, written [{key}], not {table!r}")
    return table
