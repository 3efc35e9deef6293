"""Searches as JSON. Fields may be added to a format; none is removed or changes its meaning."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from npusim.errors import InputError
from npusim.tensors.atomic import atomic_write
from npusim.tuning.results import Search, value_text

FORMAT = 1
MAX_BYTES = 256 << 20


class _Version(msgspec.Struct):
    format: int


class _Document(msgspec.Struct):
    searches: list[Search]


def save_searches(path: Path, searches: Sequence[Search]) -> None:
    documents = []
    for search in searches:
        plain = replace(
            search, trials=[replace(trial, config=_plain_config(trial.config)) for trial in search.trials]
        )
        documents.append({"best": plain.best, **asdict(plain)})
    text = msgspec.json.format(msgspec.json.encode({"format": FORMAT, "searches": documents}))
    with atomic_write(path) as file:
        file.write(text + b"\n")


def load_searches(path: str | os.PathLike[str]) -> list[Search]:
    """The searches in a file from `Search.save` or `npusim tune --json`. A tiling's objects come back as text."""
    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise InputError(f"{path}: a file of searches may hold at most {MAX_BYTES >> 20} MiB")
        text = Path(path).read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
            raise InputError(f"{path}: its format is {version}, but this npusim reads format {FORMAT}")
        return msgspec.json.decode(text, type=_Document).searches
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a file of searches: {error}") from None


def _plain_config(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _plain(value) for key, value in config.items()}


def _plain(value: Any) -> Any:
    if type(value) in (tuple, list):
        return [_plain(item) for item in value]
    is_scalar = type(value) in (bool, int, str, type(None)) or (type(value) is float and math.isfinite(value))
    return value if is_scalar else value_text(value)
