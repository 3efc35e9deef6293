"""Searches as CSV, a row for each trial. Columns may be added to a format; none changes its meaning."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from npusim.errors import InputError
from npusim.report.csv_files import as_text, write_csv
from npusim.timing.kinds import KINDS
from npusim.tuning.results import Search, Trial, value_text

FORMAT = 1
_HEAD = 16  # characters, which hold the first column's name

_FIGURES = (
    "time_us",
    "tie",
    "checked",
    "rule",
    "reason",
    "bottleneck",
    "instructions",
    "l2_miss_bytes",
    "hbm_read_bytes",
    "roofline_us",
)
_TABLES = ("pipe_us", "traffic", "peak_bytes")


def check_replaceable(path: Path) -> None:
    """A profile or a list of shapes is CSV too, and may be the only copy."""
    if path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            if not re.match(r'"?format\b|$', file.read(_HEAD)):
                raise InputError(f"{path} is no table of trials that npusim wrote; choose another file")


def write_search_csv(path: Path, searches: Sequence[Search]) -> None:
    """Each search's legal tilings by rank, then its rejected ones."""
    check_replaceable(path)
    groups = [groups for search in searches for groups in _trials(search)]
    header = (
        [name for at in range(len(groups[0])) for name in _names(row[at] for row in groups)] if groups else []
    )
    rows = ({name: value for group in row for name, value in group.items()} for row in groups)
    write_csv(path, header or ["format"], ([_cell(row.get(name)) for name in header] for row in rows))


def _trials(search: Search) -> Iterator[list[Mapping[str, Any]]]:
    """Each trial's cells, in groups whose columns stay together."""
    rejected: list[tuple[int | None, Trial]] = [(None, it) for it in search.trials if it.time_us is None]
    for rank, trial in [*enumerate(search.ranked, 1), *rejected]:
        yield [
            {"format": FORMAT, "kernel": search.kernel, "chip": search.chip, "label": search.label},
            _prefixed("shape", search.shape),
            {"count": search.count, "rank": rank, "name": trial.name},
            _prefixed("config", trial.config),
            {name: getattr(trial, name) for name in _FIGURES},
            *(_prefixed(name, getattr(trial, name)) for name in _TABLES),
            *(_prefixed(f"pipe_us_by_kind.{kind}", trial.pipe_us_by_kind.get(kind, {})) for kind in KINDS),
        ]


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{key}": value for key, value in values.items()}


def _names(groups: Iterable[Mapping[str, Any]]) -> Iterable[str]:
    return dict.fromkeys(name for group in groups for name in group)


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    return as_text(value if isinstance(value, str) else value_text(value))
