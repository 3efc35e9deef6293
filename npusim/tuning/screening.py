"""Choosing which of a ready-made kernel's many tilings to simulate.

The kernel's closed-form estimate ranks them all. Simulations then show where it errs: a Bayesian linear
model gives each value of each key its own correction, and each round tries the tilings that could be
fastest, given the corrections so far and how uncertain they still are. Nothing depends on the clock.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from npusim.kernels.problem import Config

FEWEST_TRIALS, MOST_TRIALS = 12, 64
INSTRUCTIONS = 4_000_000  # simulated in all, if that gives a number of trials between those two

_SHORTLIST = 4096
_ROUNDS = 6
_EARLY_ROUND = 4  # trials
_PLAUSIBLE = 1.25  # times the best estimate, for another shape's winner
# Standard deviations of log(simulated / estimated): what all tilings share, one value's part, and the rest.
_SHARED, _PER_VALUE, _NOISE = 1.0, 0.03, 0.015
_OPTIMISM = 1.0  # standard deviations
_REJECTED = 0.5  # counts as this much slower than the others

Floats = NDArray[np.float64]


def trial_budget(instructions: int | None) -> int:
    """How many tilings to simulate, when one takes this many instructions."""
    return min(max(INSTRUCTIONS // (instructions or 1), FEWEST_TRIALS), MOST_TRIALS)


def nearest(configs: Sequence[Config], rough_us: Sequence[float], other: Config) -> int:
    """The place of the tiling that shares most values with one of another shape; of several, the fastest."""
    return min(
        range(len(configs)),
        key=lambda at: (sum(other.get(key) != value for key, value in configs[at].items()), rough_us[at]),
    )


def screen(
    configs: Sequence[Config],
    rough_us: Sequence[float],
    known: Mapping[int, float | None],
    budget: int,
    simulate: Callable[[list[int]], list[float | None]],
    starts: Sequence[int] = (),
    stops_early: bool = False,
) -> None:
    """Simulate `budget` tilings besides those whose times are `known`, beginning with `starts`.

    Tilings go by their place in `configs`. With `stops_early`, it ends once none has a hope of winning.
    """
    promising = np.argsort(rough_us, kind="stable")[: max(_SHORTLIST, 2 * budget)].tolist()
    waiting = [
        at for at in dict.fromkeys(starts) if at not in known and rough_us[at] <= _PLAUSIBLE * min(rough_us)
    ]
    places = list(dict.fromkeys([*known, *waiting, *promising]))
    model = _Corrections([configs[place] for place in places], np.log([rough_us[place] for place in places]))
    times = dict(known)
    for row in range(len(known)):
        model.pick(row)
    budget = min(budget, len(places) - len(known))
    round_size = _EARLY_ROUND if stops_early else 2 * -(-budget // (2 * _ROUNDS))  # even, for two workers
    while budget:
        model.learn([times[places[row]] for row in model.picked])
        best = min(filter(None, times.values()), default=np.inf)
        if stops_early and len(times) >= FEWEST_TRIALS and model.best_hope() > np.log(best):
            return
        chosen = [
            places[model.pick(places.index(waiting.pop(0)) if waiting else None)]
            for _ in range(min(round_size, budget))
        ]
        times.update(zip(chosen, simulate(chosen), strict=True))
        budget -= len(chosen)


class _Corrections:
    def __init__(self, configs: Sequence[Config], log_rough: Floats) -> None:
        values = {pair: None for config in configs for pair in config.items()}
        column = {pair: at for at, pair in enumerate(values, 1)}
        self._features = np.zeros((len(configs), 1 + len(values)))
        self._features[:, 0] = _SHARED
        for row, config in enumerate(configs):
            self._features[row, [column[pair] for pair in config.items()]] = _PER_VALUE
        self._log_rough = self._expected = log_rough
        self._covariance = np.eye(1 + len(values))
        self._variance = np.square(self._features).sum(axis=1)
        self.picked: list[int] = []

    def best_hope(self) -> float:
        """The logarithm of the best time that a tiling not yet picked may well have."""
        return float(self._hopes().min())

    def _hopes(self) -> Floats:
        hope = self._expected - _OPTIMISM * np.sqrt(np.maximum(self._variance, 0))
        hope[self.picked] = np.inf
        rounded: Floats = hope.round(9)  # so that a tie falls the same way on any computer
        return rounded

    def pick(self, row: int | None = None) -> int:
        """The most hopeful tiling left. Its trial will settle its values, so the next pick looks elsewhere."""
        if row is None:
            row = int(np.argmin(self._hopes()))
        spread = self._covariance @ self._features[row]
        total = self._features[row] @ spread + _NOISE**2
        self._covariance -= np.outer(spread, spread) / total
        self._variance -= np.square(self._features @ spread) / total
        self.picked.append(row)
        return row

    def learn(self, times_us: Sequence[float | None]) -> None:
        """Take in the time of each pick so far."""
        errors = np.log([time or np.nan for time in times_us]) - self._log_rough[self.picked]
        legal = ~np.isnan(errors)
        errors[~legal] = errors[legal].max(initial=0) + _REJECTED
        weights = self._covariance @ self._features[self.picked].T @ errors / _NOISE**2
        self._expected = self._log_rough + self._features @ weights
