"""A ready-made kernel's shape from text: one value, or a CSV file with a row for each layer of a model."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from math import log2
from pathlib import Path
from typing import Any, NamedTuple, get_origin, get_type_hints

from msgspec.structs import replace

from npusim.chip import Chip
from npusim.chip.files import blaming
from npusim.csv_table import Row, column_key, read_rows
from npusim.errors import InputError, did_you_mean
from npusim.kernels import PROBLEMS, Config, Problem
from npusim.tuning.results import Search

MAX_SHAPES = 1000
MAX_BYTES = 1 << 20

_RELATED = 2  # shapes whose winners a search starts from
_LABEL, _COUNT, _KERNEL = "layer name", "layer count", "layer kernel"  # no field can have these names
_OTHER_COLUMNS = {
    "name": _LABEL,
    "layer": _LABEL,
    "layername": _LABEL,
    "label": _LABEL,
    "count": _COUNT,
    "kernel": _KERNEL,
}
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
    if any(re.fullmatch(r"0\d\d", part) for part in parts[1:]):
        raise InputError(
            f"{name} is a list, so write its numbers with no mark for thousands, not {text[:40]!r}"
        )
    return tuple(map(int, parts))


def default_values(problem: type[Problem]) -> dict[str, Any]:
    return {field.name: field.default for field in shape_fields(problem) if field.default is not None}


def read_layers(
    path: Path, problem: type[Problem] | None, defaults: Mapping[str, Any], *chips: Chip
) -> list[Layer]:
    """Every row, checked. A column is named like a field.

    A row that names no kernel is of `problem`, for whose absent and empty fields `defaults` stand in.
    """
    fields = {kind: shape_fields(kind) for kind in PROBLEMS.values()}
    columns = _OTHER_COLUMNS | {column_key(it.name): it.name for its in fields.values() for it in its}
    required = (
        ["kernel"] if problem is None else [it.name for it in fields[problem] if it.name not in defaults]
    )
    with blaming(path):
        rows = list(
            islice(
                read_rows(path, columns.get, f"the columns {', '.join(required)}", MAX_BYTES), MAX_SHAPES + 1
            )
        )
        if len(rows) > MAX_SHAPES:
            raise InputError(f"a list may hold at most {MAX_SHAPES:,} shapes")
        rows = [row for row in rows if not _is_total(row)]
        if not rows:
            raise InputError("there is no shape below the header")
        kinds = [_kernel_of(row, problem) for row in rows]
        known = dict.fromkeys(
            ["name", "count", *(it.name for kind in kinds for it in fields[kind]), "kernel"]
        )
        _check_columns(rows[0], list(known), [] if _KERNEL in rows[0].cells else required)
        rows = _without_exponents(rows)
        numbers = [
            row.cells.get(name, "")
            for row, kind in zip(rows, kinds, strict=True)
            for name in (_COUNT, *(it.name for it in fields[kind] if it.kind is int))
        ]
        marks = {found[1] for cell in numbers if (found := _surely_grouped(cell))}
        return [
            _layer(
                row, kind, fields[kind], defaults if kind is problem else default_values(kind), marks, chips
            )
            for row, kind in zip(rows, kinds, strict=True)
        ]


def tune_layers(
    layers: Iterable[Layer], search_of: Callable[[Problem, Sequence[Config]], Search]
) -> Iterator[Search]:
    """A search for each layer. Layers of one shape share it, and each starts from the winners of those most like it."""
    searches: dict[Problem, Search] = {}
    for label, problem, times in layers:
        if problem not in searches:
            winners = {
                other: search.best.config
                for other, search in searches.items()
                if type(other) is type(problem) and search.best
            }
            nearest = sorted(winners, key=partial(_distance, problem))[:_RELATED]
            try:
                searches[problem] = search_of(problem, [winners[other] for other in nearest])
            except InputError as error:
                error.args = (f"{label}: {error}",)
                raise
        yield replace(searches[problem], label=label, count=times)


def _distance(one: Problem, other: Problem) -> float:
    """Each doubling of a size, or of a list's sum, counts as 1, as does any other difference."""
    values = ((getattr(it, field.name) for field in shape_fields(type(it))) for it in (one, other))
    pairs = zip(
        *([sum(value) if type(value) is tuple else value for value in its] for its in values), strict=True
    )
    return sum(abs(log2(a / b)) if type(a) is int is type(b) and a > 0 < b else a != b for a, b in pairs)


def _is_total(row: Row) -> bool:
    return column_key(row.cells.get(_LABEL) or row.cells.get(_KERNEL, "")) in _TOTALS


def _kernel_of(row: Row, usual: type[Problem] | None) -> type[Problem]:
    name, kinds = row.cells.get(_KERNEL, ""), {column_key(name): kind for name, kind in PROBLEMS.items()}
    kind = kinds.get(column_key(name)) if name else usual
    if kind is None:
        cause = (
            f"there is no kernel {name[:40]!r}.{did_you_mean(name[:40], PROBLEMS)}"
            if name
            else "the row needs a kernel's name, in a column headed kernel."
        )
        raise InputError(f"line {row.line}: {cause} The kernels are {', '.join(PROBLEMS)}")
    return kind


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
    chips: Sequence[Chip],
) -> Layer:
    try:
        values, own = dict(defaults), {_LABEL, _COUNT, _KERNEL, *(field.name for field in fields)}
        for name in (name for name, cell in row.cells.items() if cell and name not in own):
            raise InputError(
                f"{problem.name} has no {name}, so that cell would have no effect; leave it empty"
            )
        for field in fields:
            if cell := row.cells.get(field.name):
                values[field.name] = _value(field, cell, marks)
            elif field.name not in values:
                raise InputError(f"{field.name} is empty")
        times = _whole("count", row.cells.get(_COUNT) or "1", marks)
        if times < 1:
            raise InputError(f"count must be at least 1, not {times}")
        shape = problem(**values)
        for chip in chips:
            next(shape.tilings(chip), None)  # refuses a shape that the chip cannot take
    except InputError as error:
        raise InputError(f"line {row.line}: {error}") from None
    return Layer(" ".join(row.cells.get(_LABEL, "").split()) or f"line {row.line}", shape, times)


def _value(field: ShapeField, cell: str, marks: Collection[str]) -> object:
    if field.kind is tuple:
        if (grouped := _GROUPED.fullmatch(cell)) and grouped[1] in marks and grouped[1] in ", ":
            raise InputError(
                f"{field.name} is {cell!r}, which may be one number or a list; write 32768, or 32x768"
            )
        is_single = _WHOLE.fullmatch(cell.lstrip("'")) and "," not in cell
        return (_whole(field.name, cell, marks),) if is_single else whole_numbers(field.name, cell)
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
