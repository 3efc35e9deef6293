"""The `key,value` .csv that describes one of pypto's headerless .data files."""

import re
from pathlib import Path

from npusim.errors import InputError
from npusim.tensors.dtypes import DataType
from npusim.tensors.shapes import Shape, element_count, parse_shape, shape_text

SIZE_LIMIT = 1 << 16
# A spreadsheet may have changed the separator, added quotes or empty columns, or put a title above.
_PUNCTUATION = " \t\N{NO-BREAK SPACE}\"',;|"
_ENTRY = re.compile(rf"(dtype|shape|element[ _-]?count)[{_PUNCTUATION}]*(?<=[{_PUNCTUATION}])(.*)", re.I)


def sidecar_of(path: Path) -> Path:
    """Where the description of a .data file lies."""
    shouted = path.with_suffix(".CSV")
    return shouted if shouted.is_file() else path.with_suffix(".csv")


def sidecar_text(dtype: DataType, shape: Shape) -> str:
    """The description as pypto writes it."""
    return (
        f"key,value\ndtype,{dtype.value}\nshape,{shape_text(shape)}\nelement_count,{element_count(shape)}\n"
    )


def read_sidecar(path: Path) -> tuple[DataType, Shape]:
    """The dtype and shape that the file states. Raises InputError if it does not, or contradicts itself."""
    try:
        entries = _entries(path)
        for key in ("dtype", "shape"):
            if key not in entries:
                raise InputError(f"it has no {key!r} row")
        dtype, shape = DataType.of(entries["dtype"]), parse_shape(entries["shape"])
        count = str(element_count(shape))
        stated = entries.get("elementcount", count)
        if re.sub(r"\.0{1,2}$|[,.\s](?=\d{3})", "", stated) != count:
            raise InputError(f"its element_count is {stated}, but the shape {entries['shape']} holds {count}")
    except InputError as error:
        raise InputError(f"{path.name} does not describe a tensor: {error}") from None
    return dtype, shape


def _entries(path: Path) -> dict[str, str]:
    if path.stat().st_size > SIZE_LIMIT:
        raise InputError(f"it is longer than {SIZE_LIMIT:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text") from None
    entries: dict[str, str] = {}
    for line in text.splitlines():
        if entry := _ENTRY.match(line.lstrip(_PUNCTUATION)):
            key, value = re.sub("[ _-]", "", entry[1].lower()), entry[2].rstrip(_PUNCTUATION)
            if entries.setdefault(key, value) != value:
                raise InputError(f"it gives {entry[1]} twice, as {entries[key]} and {value}")
    return entries
