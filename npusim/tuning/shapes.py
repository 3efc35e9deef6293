"""A ready-made kernel's shape from text: one value, or a CSV file with a row for each layer of a model."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, get_origin, get_type_hints

from msgspec.structs import replace

from npusim.chip import Chip
from npusim.chip.files import blaming
from npusim.csv_table import Row, column_key, read_rows
from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Problem
from npusim.tuning.results import Search

MAX_SHAPES = 1000
MAX_BYTES = 1 << 20

_LABEL, _COUNT = "layer name", "layer count"  # no field can have these names
_OTHER_COLUMNS = {"name": _LABEL, "layer": _LABEL, "layername": _LABEL, "label": _LABEL, "count": _COUNT}
_TOTALS = ("total", "totals", "subtotal", "grandtotal")  # a spreadsheet's sums are no layer
_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0"), False),
}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.\s'_\N{RIGHT SINGLE QUOTATION MARK}])\d{3}(\1\d{3})*([.,]0{1,2})?")
_THREE_ZEROS = re.compile(r"[1-9]\d{0,2}[.,]000")
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d{0,30}))?[eE]\+?(\d\d?)")
_WHOLE = re.compile(r"([-+]?\d{1,18})([.,]0*)?")


class ShapeField(NamedTuple):
    name: str
    kind: type  # int, bool, str or tuple
    default: Any  # None if the field is required; a default of None is the word "none"
    help: str


class Layer(NamedTuple):
    label: str
    problem: Problem
    times: int


def shape_fields(problem: type[Problem]) -> list[ShapeField]:
    hints = get_type_hints(problem)
    return [
        ShapeField(
            field.name,
            str if field.default is None else get_origin(hints[field.name]) or hints[field.name],
            None
            if field.default is dataclasses.MISSING
            else "none"
            if field.default is None
            else field.default,
            field.metadata.get("help", ""),
        )
        for field in dataclasses.fields(problem)  # type: ignore[arg-type]
    ]


def whole_numbers(name: str, text: str) -> tuple[int, ...]:
    """A tuple, written 8x16x32 or 8,16,32."""
    parts = re.split(r"\s*[xX*\N{MULTIPLICATION SIGN},;]\s*|\s+", text.strip("()[], "))
    if not all(re.fullmatch(r"-?\d{1,18}", part) for part in parts):
        raise InputError(f"{name} takes whole numbers such as 8,16,32, not {text[:40]!r}")
    return tuple(map(int, parts))


def read_layers(path: Path, problem: type[Problem], defaults: Mapping[str, Any], chip: Chip) -> list[Layer]:
    """Every row, checked. A column is named like a field; `defaults` stand in for absent and empty ones."""
    fields = shape_fields(problem)
    columns = _OTHER_COLUMNS | {column_key(field.name): field.name for field in fields}
    required = [field.name for field in fields if field.name not in defaults]
    with blaming(path):
        rows = list(
            islice(
                read_rows(path, columns.get, f"the columns {', '.join(required)}", MAX_BYTES), MAX_SHAPES + 1
            )
        )
        if len(rows) > MAX_SHAPES:
            raise InputError(f"a list may hold at most {MAX_SHAPES:,} shapes")
        rows = [row for row in rows if column_key(row.cells.get(_LABEL, "")) not in _TOTALS]
        if not rows:
            raise InputError("there is no shape below the header")
        _check_columns(rows[0], ["name", "count", *(field.name for field in fields)], required)
        rows = _without_exponents(rows)
        marks = {found[1] for row in rows for cell in row.cells.values() if (found := _surely_grouped(cell))}
        return [_layer(row, problem, fields, defaults, marks, chip) for row in rows]


def tune_layers(layers: Iterable[Layer], search_of: Callable[[Problem], Search]) -> Iterator[Search]:
    """A search for each layer. Layers of one shape share it."""
    searches: dict[Problem, Search] = {}
    for label, problem, times in layers:
        if problem not in searches:
            try:
                searches[problem] = search_of(problem)
            except InputError as error:
                raise InputError(f"{label}: {error}") from None
        yield replace(searches[problem], label=label, count=times)


def _without_exponents(rows: list[Row]) -> list[Row]:
    """The rows, with each whole number like 4.096E+03 written out, unless it may have been rounded.

    A spreadsheet shows 12288 as 1.23E+04, with fewer decimals than the exponent. But where a file also has an
    exact number with another count of decimals, its writer has only dropped zeros.
    """
    cells = {cell for row in rows for column, cell in row.cells.items() if column != _LABEL}
    matches = filter(None, (_SCIENTIFIC.fullmatch(cell.lstrip("'")) for cell in cells))
    numbers = {found[0]: (found[1], found[2] or "", int(found[3])) for found in matches}
    exact = {len(decimals) for _, decimals, places in numbers.values() if len(decimals) >= places}
    plain = {
        text: first + decimals[:places].ljust(places, "0")
        for text, (first, decimals, places) in numbers.items()
        if (len(decimals) >= places or exact - {len(decimals)}) and not decimals[places:].strip("0")
    }
    return [
        row._replace(
            cells={
                column: cell if column == _LABEL else plain.get(cell.lstrip("'"), cell)
                for column, cell in row.cells.items()
            }
        )
        for row in rows
    ]


def _check_columns(row: Row, known: list[str], required: list[str]) -> None:
    if row.unread:
        raise InputError(
            f"the column {row.unread[0][:40]!r} would have no effect.{did_you_mean(row.unread[0][:40], known)} "
            f"The columns are {', '.join(known)}; a heading that starts with 'note' marks one as free text"
        )
    if missing := [name for name in required if name not in row.cells]:
        raise InputError(f"there is no column {missing[0]!r}; the header needs {', '.join(required)}")


def _layer(
    row: Row,
    problem: type[Problem],
    fields: list[ShapeField],
    defaults: Mapping[str, Any],
    marks: Collection[str],
    chip: Chip,
) -> Layer:
    try:
        values = dict(defaults)
        for field in fields:
            if cell := row.cells.get(field.name):
                values[field.name] = _value(field, cell, marks)
            elif field.name not in values:
                raise InputError(f"{field.name} is empty")
        times = _whole("count", row.cells.get(_COUNT) or "1", marks)
        if times < 1:
            raise InputError(f"count must be at least 1, not {times}")
        shape = problem(**values)
        next(shape.tilings(chip), None)  # refuses a shape that the chip cannot take
    except InputError as error:
        raise InputError(f"line {row.line}: {error}") from None
    return Layer(" ".join(row.cells.get(_LABEL, "").split()) or f"line {row.line}", shape, times)


def _value(field: ShapeField, cell: str, marks: Collection[str]) -> object:
    if field.kind is tuple:
        return whole_numbers(field.name, cell)
    if field.kind is bool:
        truth = re.sub(r"(?<=[01])[.,]0*$", "", cell.casefold())
        if truth not in _TRUTHS:
            raise InputError(f"{field.name} must be true or false, not {cell[:40]!r}")
        return _TRUTHS[truth]
    return _whole(field.name, cell, marks) if field.kind is int else cell.casefold()


def _whole(name: str, cell: str, thousands_marks: Collection[str]) -> int:
    text = cell.lstrip("'")
    if _THREE_ZEROS.fullmatch(text) and text[-4] not in thousands_marks:
        raise InputError(
            f"{name} is {cell!r}, which may mean {text[:-4]} or {text[:-4]}000; write only the digits"
        )
    if len(text) < 30 and (grouped := _GROUPED.fullmatch(text)):
        return int(re.sub(r"\D", "", text.removesuffix(grouped[3] or "")))
    if not (plain := _WHOLE.fullmatch(text)):
        raise InputError(f"{name} must be a whole number, not {cell[:40]!r}")
    return int(plain[1])


def _surely_grouped(cell: str) -> re.Match[str] | None:
    return None if _THREE_ZEROS.fullmatch(cell) else _GROUPED.fullmatch(cell)
