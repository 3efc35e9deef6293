"""Refits a chip's timing constants to measurements, by least squares on the logarithms of times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import log
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.calibration.comparison import Figure, clock_differs, other_launch, time_figures
from npusim.calibration.counters import TASK_TIME
from npusim.calibration.pairing import Pair
from npusim.chip import Chip, Constant
from npusim.chip.constants import match_keys
from npusim.chip.variants import make_variant
from npusim.errors import InputError

# Of two constants that the data cannot tell apart, the earlier is fitted.
DEFAULT_CONSTANTS = (
    "launch",
    "hbm_rate",
    "vector_miss_rate",
    "vector_store_rate",
    "cube_miss_rate",
    "cube_store_rate",
    "l2_rate",
    "vector_hit_rate",
    "cube_hit_rate",
    "launch_per_block",
    "block_start",
    "cube_start",
    "miss_latency",
    "vector_startup",
)
MAX_FACTOR = 20  # between a fitted value and the one before
_JUMPS = (-log(4), -log(2), log(2))  # by which a constant is tried, in case its limit does not bind yet
_COUNTS = ("entries", "groups")
_NOISE = 0.01  # of a measurement, at the least
_MOST_UNCERTAIN = 0.25  # a constant that such noise would move by more is not determined
_STEP = 0.03  # for slopes: wide enough to span the small jumps of a schedule
_PIPE_WEIGHT = 0.5
_PIPE_FLOOR = 0.05  # of the longest time; keeps a pipe that is nearly idle from ruling the fit
_PULL = 0.002  # towards the old values, so that what the data leave open stays in place
_MOST_STEPS = 25

Vector = NDArray[np.float64]
Shifts = dict[str, float]  # the logarithm of each constant's new value over its old one


class Fitted(NamedTuple):
    key: str
    before: Constant
    after: Constant
    uncertainty: float  # one standard error, relative
    at_limit: bool


class MeanErrors(NamedTuple):
    """Mean absolute relative errors; None where nothing of the kind was measured."""

    task: float | None
    cores: float | None  # the times of cores and pipes, weighted by their length


@dataclass(frozen=True)
class Calibration:
    chip: Chip
    fitted: list[Fitted]
    undetermined: dict[str, str]  # with the reason; these keep their values
    before: list[Pair]
    after: list[Pair]


def require_scipy() -> None:
    if find_spec("scipy") is None:
        raise InputError("calibrating needs SciPy; install it with: pip install 'npusim[calibrate]'")


def constants_to_fit(chip: Chip, names: Sequence[str]) -> list[str]:
    """The chip's keys for these names, or the usual ones if there are none."""
    keys = list(match_keys(dict.fromkeys(names or DEFAULT_CONSTANTS), chip.timing, "timing constant"))
    for key in keys:
        if chip.timing[key].unit in _COUNTS:
            raise InputError(f"{key} is a count and cannot be fitted; set it in a chip file")
        if not chip.timing[key].value and names:
            raise InputError(f"{key} is 0, and a fit only scales it; give it a first guess in a chip file")
    return keys


def calibrate(
    pairs: Sequence[Pair], names: Sequence[str], chip_name: str, on_trial: Callable[[], None] = lambda: None
) -> Calibration:
    """Fit those of the named constants that the measurements determine. `on_trial` is called for each retiming."""
    chip = _starting_chip(pairs, chip_name)
    model, keys = _Model(chip, pairs, on_trial), constants_to_fit(chip, names)
    undetermined = {key: "no measured time depends on it" for key in keys if not model.feels(key)}
    shifts = {key: 0.0 for key in keys if key not in undetermined}
    # A limit that does not bind has no slope, so the search may have to start where it does.
    starts = [shifts | {key: jump} for key in shifts for jump in (0, *_JUMPS)]
    shifts = min(starts, key=model.cost, default=shifts)
    while shifts:
        shifts = _descend(model, shifts)
        dropped = _undetermined(model.slopes(shifts), list(shifts))
        if not dropped:
            break
        undetermined |= dropped
        shifts = {key: shift for key, shift in shifts.items() if key not in dropped}
        shifts = min(shifts, dict.fromkeys(shifts, 0.0), key=model.cost)
    fitted = _fitted(model, shifts) if shifts else []
    chip = chip.with_timing(**{constant.key: constant.after for constant in fitted})
    after = [replace(pair, run=pair.run.retime(chip)) for pair in pairs]
    reasons = {key: undetermined[key] for key in keys if key in undetermined}
    return Calibration(chip, fitted, reasons, list(pairs), after)


def mean_errors(pairs: Sequence[Pair]) -> MeanErrors:
    tasks, cores = [], []
    for pair in pairs:
        figures = _targets(pair)
        tasks += [abs(figure.error or 0) for figure in figures if figure.column == TASK_TIME]
        parts = [figure for figure in figures if figure.column != TASK_TIME]
        if parts:
            missed = sum(abs(figure.estimated - figure.measured) for figure in parts)
            cores.append(missed / sum(figure.measured for figure in parts))
    return MeanErrors(fmean(tasks) if tasks else None, fmean(cores) if cores else None)


def _starting_chip(pairs: Sequence[Pair], name: str) -> Chip:
    """The runs' chip, at the clock of the measurements."""
    chip = pairs[0].run.chip
    for pair in pairs:
        launch = f"launch {pair.launch} ({pair.run.kernel})"
        if pair.run.chip != chip:
            raise InputError(f"{launch} runs on {pair.run.chip.name}, not {chip.name}; choose with --launch")
        if reason := other_launch(pair):
            raise InputError(f"{launch} is not what {pair.measured.place} measured: {reason}")
        if not _targets(pair):
            raise InputError(f"{pair.measured.place} has no time to fit {launch} to")
    figures = dict(chip.figures)
    clocks = sorted({pair.measured.clock_mhz for pair in pairs if pair.measured.clock_mhz})
    if clocks and any(clock_differs(pair.run, pair.measured) for pair in pairs):
        if len(clocks) > 1:
            raise InputError(
                f"the profiles were taken at {clocks[0]:g} to {clocks[-1]:g} MHz; keep to one clock"
            )
        figures["clock_mhz"] = Constant(clocks[0], "MHz", "user", "The profile's Current Freq.")
    return make_variant(chip, name, figures, chip.timing)


def _targets(pair: Pair) -> list[Figure]:
    """The scalar pipe's time is left out: most of it is arithmetic, which the model does not see."""
    figures = time_figures(pair.run, pair.measured)
    return [figure for figure in figures if figure.measured and "scalar" not in figure.column]


class _Model:
    """How far the estimates are from the measurements, as a function of the constants."""

    def __init__(self, chip: Chip, pairs: Sequence[Pair], on_trial: Callable[[], None]) -> None:
        self.chip, self.pairs, self._on_trial = chip, pairs, on_trial
        self._known: dict[frozenset[tuple[str, float]], Vector] = {}

    def value(self, key: str, shift: float) -> float:
        return self.chip.timing[key].value * float(np.exp(shift))

    def residuals(self, shifts: Shifts) -> Vector:
        point = frozenset((key, shift) for key, shift in shifts.items() if shift)
        if point not in self._known:
            self._on_trial()
            chip = self.chip.with_timing(**{key: self.value(key, shift) for key, shift in point})
            retimed = (replace(pair, run=pair.run.retime(chip)) for pair in self.pairs)
            self._known[point] = np.concatenate([_misses(_targets(pair)) for pair in retimed])
        return self._known[point]

    def cost(self, shifts: Shifts) -> float:
        return float(np.square(self.residuals(shifts)).sum())

    def feels(self, key: str) -> bool:
        """Whether a jump of the constant changes any time noticeably."""
        changes = [self.residuals({key: jump}) - self.residuals({}) for jump in _JUMPS]
        return bool(np.abs(changes).max() > _NOISE / 10)

    def slopes(self, shifts: Shifts) -> Vector:
        """A column for each constant."""
        moved = [self.residuals(shifts | {key: shift + _STEP}) for key, shift in shifts.items()]
        return np.asarray((np.array(moved) - self.residuals(shifts)).T / _STEP)


def _misses(figures: list[Figure]) -> list[float]:
    floor = _PIPE_FLOOR * max(figure.measured for figure in figures)
    return [
        log(figure.estimated / figure.measured)
        if figure.column == TASK_TIME
        else _PIPE_WEIGHT * log((figure.estimated + floor) / (figure.measured + floor))
        for figure in figures
    ]


def _descend(model: _Model, start: Shifts) -> Shifts:
    from scipy.optimize import least_squares

    def named(point: Vector) -> Shifts:
        return dict(zip(start, point.tolist(), strict=True))

    solution = least_squares(
        lambda point: np.append(model.residuals(named(point)), _PULL * point),
        list(start.values()),
        lambda point: np.vstack((model.slopes(named(point)), _PULL * np.eye(len(start)))),
        bounds=(-log(MAX_FACTOR), log(MAX_FACTOR)),
        method="dogbox",
        xtol=1e-3,
        ftol=1e-3,
        max_nfev=_MOST_STEPS,
    )
    return named(solution.x)


def _spreads(slopes: Vector) -> Vector:
    """How far each constant would move, relatively, for each unit of noise in the measurements."""
    covariance = np.linalg.inv(slopes.T @ slopes + 1e-10 * np.eye(slopes.shape[1]))
    return np.asarray(np.sqrt(np.diag(covariance)))


def _undetermined(slopes: Vector, keys: list[str]) -> dict[str, str]:
    """The constants to give up, last first, so that the data determine all the others."""
    strengths, limit = np.linalg.norm(slopes, axis=0), _MOST_UNCERTAIN / _NOISE
    kept = [at for at in range(len(keys)) if strengths[at] * limit >= 1]
    dropped = {key: "it barely affects the measured times" for at, key in enumerate(keys) if at not in kept}
    confounded = []
    while kept and (vague := np.flatnonzero(_spreads(slopes[:, kept]) > limit)).size:
        confounded.append(kept.pop(vague[-1]))
    for at in confounded:
        shares = np.abs(np.linalg.lstsq(slopes[:, kept], slopes[:, at], rcond=None)[0]) * strengths[kept]
        alike = [keys[other] for other, share in zip(kept, shares, strict=True) if share >= shares.max() / 3]
        dropped[keys[at]] = f"its effect cannot be told from that of {' and '.join(alike)}"
    return dropped


def _fitted(model: _Model, shifts: Shifts) -> list[Fitted]:
    freedom = max(len(model.residuals(shifts)) - len(shifts), 1)
    noise = max((model.cost(shifts) / freedom) ** 0.5, _NOISE)
    note = f"Calibrated on {', '.join(dict.fromkeys(pair.run.kernel for pair in model.pairs))}."
    fitted = []
    for (key, shift), spread in zip(shifts.items(), _spreads(model.slopes(shifts)), strict=True):
        before = model.chip.timing[key]
        after = Constant(float(f"{model.value(key, shift):.4g}"), before.unit, "fitted", note)
        fitted.append(Fitted(key, before, after, float(spread * noise), abs(shift) > 0.99 * log(MAX_FACTOR)))
    return fitted
