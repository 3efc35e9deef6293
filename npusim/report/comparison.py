"""Estimates beside measurements, and what a calibration changed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
from typer import style

from npusim.calibration.comparison import Figure, doubts, time_figures, traffic_figures
from npusim.calibration.counters import PATH_COLUMNS, TASK_TIME
from npusim.calibration.pairing import Pair
from npusim.calibration.refit import MAX_FACTOR, Calibration, mean_errors
from npusim.report.text import columns, printable
from npusim.report.units import counted, microseconds, size
from npusim.tensors.atomic import atomic_write

FORMAT = 1
_PATHS = {column: path for path, column in PATH_COLUMNS.items()}


def comparison_text(pairs: Sequence[Pair]) -> str:
    sections, errors = [], []
    for pair in pairs:
        figures = _figures(pair)
        sections.append("\n".join(_pair_lines(pair, figures)))
        errors += [abs(figure.error or 0) for figure in figures if figure.column == TASK_TIME]
    if len(errors) > 1:
        sections.append(
            f"Task time over {len(errors):,} launches: mean error {fmean(errors):.1%}, largest {max(errors):.1%}"
        )
    return "\n\n".join(sections)


def write_comparison(path: Path, pairs: Sequence[Pair]) -> None:
    document = {"format": FORMAT, "comparisons": [_pair_fields(pair) for pair in pairs]}
    with atomic_write(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def calibration_text(calibration: Calibration) -> str:
    sections = (_constant_lines(calibration), _undetermined_lines(calibration), _error_lines(calibration))
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _figures(pair: Pair) -> list[Figure]:
    return time_figures(pair.run, pair.measured) + traffic_figures(pair.run, pair.measured)


def _pair_fields(pair: Pair) -> dict[str, Any]:
    return {
        "launch": pair.launch,
        "kernel": pair.run.kernel,
        "chip": pair.run.chip.name,
        "op": pair.measured.name,
        "profile": pair.measured.place,
        "repeats": pair.repeats,
        "figures": {
            figure.column: {"measured": figure.measured, "estimated": figure.estimated, "error": figure.error}
            for figure in _figures(pair)
        },
        "notes": list(doubts(pair)),
    }


def _pair_lines(pair: Pair, figures: list[Figure]) -> Iterator[str]:
    run, measured = pair.run, pair.measured
    title = f"Launch {pair.launch}: {run.kernel} on {run.chip.name}, {counted(run.blocks, 'block')}"
    yield style(printable(title), bold=True)
    repeats = f" (medians of {pair.repeats:,} measurements)" if pair.repeats > 1 else ""
    yield printable(f"  against {measured.name or 'the kernel'} in {measured.place}{repeats}")
    yield from (f"  {style('note', fg='yellow')}: {printable(doubt)}" for doubt in doubts(pair))
    rows = [
        (
            _label(figure.column),
            _amount(figure, figure.measured),
            _amount(figure, figure.estimated),
            _error(figure),
        )
        for figure in figures
    ]
    if rows:
        yield ""
        yield from columns([("", "measured", "estimated", "error"), *rows], right=(1, 2, 3))


def _label(column: str) -> str:
    if column == TASK_TIME:
        return "task time"
    if column in _PATHS:
        return f"{_PATHS[column]} per core"
    side, _, pipe = column.removesuffix("_time(us)").partition("_")
    core = "cube core" if side == "aic" else "vector core"
    return {"": f"{core} time", "scalar": "  scalar (issue only)", "cube": "  mac"}.get(pipe, f"  {pipe}")


def _amount(figure: Figure, value: float) -> str:
    return microseconds(value) if figure.unit == "us" else size(value * 1024)


def _error(figure: Figure) -> str:
    return "" if figure.error is None else f"{figure.error:+z,.1%}"


def _constant_lines(calibration: Calibration) -> Iterator[str]:
    rows = [
        (
            constant.key,
            f"{constant.before.value:,g} {constant.before.unit}",
            f"{constant.after.value:,g} {constant.after.unit}",
            f"+-{constant.uncertainty:,.0%}",
        )
        for constant in calibration.fitted
    ]
    if rows:
        yield style("Fitted", bold=True)
        yield from columns([("constant", "before", "after", "uncertainty"), *rows], right=(1, 2, 3))
    for constant in calibration.fitted:
        if constant.at_limit:
            yield (
                f"  note: {constant.key} stopped at a factor of {MAX_FACTOR}; "
                "the difference probably has another cause"
            )
    before, after = calibration.before[0].run.chip.clock_mhz, calibration.chip.clock_mhz
    if rows and before != after:
        yield f"  note: the clock is now the profile's {after:g} MHz, not {before:g} MHz"


def _undetermined_lines(calibration: Calibration) -> Iterator[str]:
    if calibration.undetermined:
        yield style("Not determined by these measurements, and left as they were", bold=True)
        yield from columns([("constant", "reason"), *calibration.undetermined.items()])


def _error_lines(calibration: Calibration) -> Iterator[str]:
    if not calibration.fitted:
        return
    rows = [("", "measured", "before", "after")]
    for before, after in zip(calibration.before, calibration.after, strict=True):
        for old, new in zip(
            *(time_figures(pair.run, pair.measured)[:1] for pair in (before, after)), strict=True
        ):
            if old.column == TASK_TIME:
                launch = printable(f"launch {before.launch}, {before.run.kernel}")
                rows.append((launch, microseconds(old.measured), _error(old), _error(new)))
    errors = zip(mean_errors(calibration.before), mean_errors(calibration.after), strict=True)
    for label, (was, now) in zip(("mean of task times", "mean of core and pipe times"), errors, strict=True):
        if was is not None and now is not None:
            rows.append((label, "", f"{was:.1%}", f"{now:.1%}"))
    yield style("Error on the measurements that were fitted; expect more on others", bold=True)
    yield from columns(rows, right=(1, 2, 3))
    for pair in calibration.after:
        yield from (printable(f"  note: launch {pair.launch}: {doubt}") for doubt in doubts(pair))
