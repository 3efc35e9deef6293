"""The `key,value` .csv that describes one of pypto's headerless .data files."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from npusim.errors import InputError
from npusim.tensors.dtypes import DataType
from npusim.tensors.shapes import Shape, element_count, parse_shape, shape_text

SIZE_LIMIT = 1 << 16
_KEYS = ("dtype", "shape", "elementcount")


def sidecar_of(path: Path) -> Path:
    """Where the description of a .data file lies."""
    shouted = path.with_suffix(".CSV")
    return shouted if shouted.is_file() else path.with_suffix(".csv")


def sidecar_text(dtype: DataType, shape: Shape) -> str:
    """The description as pypto writes it."""
    return (
        f"key,value\ndtype,{dtype.value}\nshape,{shape_text(shape)}\nelement_count,{element_count(shape)}\n"
    )


def read_sidecar(path: Path) -> tuple[DataType, Shape, int]:
    """The dtype, the valid shape and the count of stored elements, which for a partial tile is the whole tile's.

    Raises InputError if the file does not state them, or contradicts itself.
    """
    try:
        entries = _entries(path)
        for key in ("dtype", "shape"):
            if key not in entries:
                raise InputError(f"it has no {key!r} row")
        dtype, shape = DataType.of(entries["dtype"]), parse_shape(entries["shape"])
        count = element_count(shape)
        stated = re.sub(r"\.0{1,2}$|[,.\s](?=\d{3})", "", entries.get("elementcount", str(count)))
        if not re.fullmatch("[0-9]{1,120}", stated) or int(stated) < count:
            raise InputError(f"its element_count is {stated}, but the shape {entries['shape']} holds {count}")
    except InputError as error:
        raise InputError(f"{path.name} does not describe a tensor: {error}") from None
    return dtype, shape, int(stated)


def _entries(path: Path) -> dict[str, str]:
    if path.stat().st_size > SIZE_LIMIT:
        raise InputError(f"it is longer than {SIZE_LIMIT:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None
    # A spreadsheet may have changed the separator or the columns, or put a title above.
    for separator in ",;\t|":
        if entries := _key_values(csv.reader(text.splitlines(), delimiter=separator, skipinitialspace=True)):
            return entries
    return {}


def _key_values(rows: Iterable[list[str]]) -> dict[str, str]:
    entries: dict[str, str] = {}
    key_column, value_column = 0, 1
    for row in rows:
        names = [re.sub(r"[\s_-]", "", cell.lower()) for cell in row]
        if "key" in names and "value" in names:
            key_column, value_column = names.index("key"), names.index("value")
        elif len(row) > max(key_column, value_column) and (key := names[key_column]) in _KEYS:
            value = row[value_column].strip()
            if entries.setdefault(key, value) != value:
                raise InputError(f"it gives {row[key_column]} twice, as {entries[key]} and {value}")
    return entries
