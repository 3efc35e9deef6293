"""A run beside its measurement, figure by figure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import ceil, isclose
from statistics import fmean
from typing import Literal, NamedTuple

from npusim.calibration.counters import PATH_COLUMNS, TASK_TIME, core_times, core_traffic, path_kilobytes
from npusim.calibration.pairing import Pair
from npusim.calibration.profiles import FIGURES, Measurement
from npusim.runtime.kernel_type import resident_blocks
from npusim.runtime.run import Run, program_of

_CLOCK_TOLERANCE = 0.005
_TRAFFIC_TOLERANCE = 0.25  # the profiler counts whole requests


class Figure(NamedTuple):
    column: str
    measured: float
    estimated: float

    @property
    def unit(self) -> Literal["us", "KiB"]:
        return "KiB" if self.column in PATH_COLUMNS.values() else "us"

    @property
    def error(self) -> float | None:
        """Of the estimate, relative to the measurement."""
        return self.estimated / self.measured - 1 if self.measured else None


def time_figures(run: Run, measured: Measurement) -> list[Figure]:
    """The times that both sides have."""
    estimates = _means(core_times(run))
    if measured.all_waves or measured.line is not None:
        waves = ceil(run.blocks / resident_blocks(run.kernel_type, run.chip))
        estimates = {column: time * waves for column, time in estimates.items()}
    if run.time_us is not None:
        estimates[TASK_TIME] = run.time_us
    return _beside(measured, estimates)


def traffic_figures(run: Run, measured: Measurement) -> list[Figure]:
    program = program_of(run)
    cores = (path_kilobytes(trace.kind, core_traffic(program, trace)) for trace in program.traces)
    return _beside(measured, _means(cores))


def clock_differs(run: Run, measured: Measurement) -> bool:
    clock = run.chip.clock_mhz
    return not isclose(measured.clock_mhz or clock, clock, rel_tol=_CLOCK_TOLERANCE)


def other_launch(pair: Pair) -> str | None:
    """Plain evidence that the profile shows another launch than the script's."""
    run, measured = pair.run, pair.measured
    if measured.blocks not in (None, run.blocks):
        return (
            f"the script launches with blocks={run.blocks}, but the profile's Block Dim is {measured.blocks}"
        )
    sides = [
        {column[:3] for column in figures if column.startswith(("aic", "aiv"))}
        for figures in (measured.figures, _means(core_times(run)))
    ]
    if all(sides) and not sides[0] & sides[1]:
        kinds = ("cube", "vector") if "aic" in sides[0] else ("vector", "cube")
        return f"the profile shows only {kinds[0]} cores, but the launch has only {kinds[1]} cores"
    return None


def doubts(pair: Pair) -> Iterator[str]:
    """Reasons to suspect that like is not being compared with like."""
    run, measured = pair.run, pair.measured
    if reason := other_launch(pair):
        yield reason
    if clock_differs(run, measured):
        yield f"the profile was taken at {measured.clock_mhz:g} MHz, but {run.chip.name} has {run.chip.clock_mhz:g} MHz"
    if any(
        not isclose(figure.measured, figure.estimated, rel_tol=_TRAFFIC_TOLERANCE, abs_tol=1)
        for figure in traffic_figures(run, measured)
    ):
        yield "the bytes moved differ; check that shapes, types and tiling are those of the profile"
    if run.time_us is None:
        yield "the kernel did not come to its end, so it has no time"


def _means(cores: Iterable[dict[str, float]]) -> dict[str, float]:
    values: dict[str, list[float]] = defaultdict(list)
    for core in cores:
        for column, value in core.items():
            values[column].append(value)
    return {column: fmean(numbers) for column, numbers in values.items()}


def _beside(measured: Measurement, estimates: dict[str, float]) -> list[Figure]:
    shared = [column for column in FIGURES if column in measured.figures and column in estimates]
    figures = [Figure(column, measured.figures[column], estimates[column]) for column in shared]
    return [figure for figure in figures if figure.measured or figure.estimated]
