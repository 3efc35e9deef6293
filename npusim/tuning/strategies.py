"""The three ways to choose trials: a user's space, a ready-made kernel's screened space, and named tilings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from npusim.chip import Chip
from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Config, Problem
from npusim.tuning.pruning import Results, cutoff_us, prune, trials_of
from npusim.tuning.results import BASELINE, Method
from npusim.tuning.screening import FEWEST_TRIALS, nearest, screen, trial_budget
from npusim.tuning.space import Constraint, Selection, Space, admission, same_config, value_lists
from npusim.tuning.trials.bounds import Bound, Limit
from npusim.tuning.trials.runner import Runner

DEFAULT = "default"


class Tried(NamedTuple):
    configs: list[Config]
    results: Results
    method: Method
    points: int
    excluded: int = 0


def try_selection(runner: Runner, selection: Selection, baseline: Config | None, prunes: bool) -> Tried:
    configs = list(selection.configs)
    runner.task.require_launchable(configs)
    names: dict[int, str | None] = {}
    if baseline is not None:
        runner.task.require_launchable([baseline])
        names[_place(configs, baseline)] = BASELINE
    results = _try_all(runner, configs, names, prunes)
    method: Method = "sampled" if selection.sampled else "exhaustive"
    return Tried(configs, results, method, selection.points, selection.excluded)


def try_named(runner: Runner, tilings: Mapping[str, Config]) -> Tried:
    """Each gets every check, since the user means to choose among them."""
    configs = list(tilings.values())
    for config in configs:
        runner.task.require_launchable([config])
    trials = zip(tilings, runner.run(configs, runner.task.full_checks), strict=True)
    return Tried(
        configs, dict(enumerate(replace(it, name=name) for name, it in trials)), "compared", len(configs)
    )


def try_screened(
    runner: Runner,
    problem: Problem,
    space: Space | None,
    constraint: Constraint | None,
    budget: int | None,
    baseline: Config | None,
    prunes: bool,
    related: Sequence[Config],
) -> Tried:
    """The default tiling, the baseline, and those of the kernel's own space that screening picks.

    It starts from the tilings that are most like `related`, which won at other shapes.
    """
    chip = runner.task.chip
    everything = list(problem.tilings(chip))
    default = problem.default(chip)
    runner.task.require_launchable([default])
    within = everything if space is None else _restricted(everything, space, problem)
    admits = admission(constraint, default)
    configs = list(filter(admits, within))
    points, excluded = len(within), len(within) - len(configs)
    rough_us = [problem.rough_time_us(config, chip) for config in configs]
    screened = len(configs)  # the baseline may lie outside the space, and have no estimate

    names: dict[int, str | None] = {}
    if default in configs or (space is None and constraint is None):
        names[_place(configs, default)] = DEFAULT
    elif configs:
        names[rough_us.index(min(rough_us))] = None
    if baseline is not None:
        names[_place(configs, baseline)] = BASELINE
    if screened <= (budget or FEWEST_TRIALS):
        return Tried(configs, _try_all(runner, configs, names, prunes), "exhaustive", points, excluded)
    results = _try_named_places(runner, configs, names)
    if budget is None:
        budget = trial_budget(next((trial.instructions for trial in trials_of(results).values()), None))

    def simulate(places: list[int]) -> list[float | None]:
        chosen = [configs[at] for at in places]
        found = (
            runner.run_within(chosen, Limit(cutoff_us(results.values()))) if prunes else runner.run(chosen)
        )
        results.update(zip(places, found, strict=True))
        return [result.time_us for result in found]

    known = {at: result.time_us for at, result in results.items() if at < screened}
    left = max(min(budget, screened) - len(known), 0)
    if not prunes:
        runner.progress.expect(left)
    starts = [nearest(configs[:screened], rough_us, winner) for winner in related if screened]
    screen(configs[:screened], rough_us, known, left, simulate, starts, stops_early=prunes)
    return Tried(
        configs, results, "exhaustive" if len(results) == len(configs) else "screened", points, excluded
    )


def _try_named_places(runner: Runner, configs: list[Config], names: dict[int, str | None]) -> Results:
    trials = runner.run([configs[at] for at in names])
    return {at: replace(trial, name=names[at]) for at, trial in zip(names, trials, strict=True)}


def _try_all(runner: Runner, configs: list[Config], names: dict[int, str | None], prunes: bool) -> Results:
    """The named tilings are timed in any case."""
    if not prunes:
        return _try_named_places(runner, configs, dict.fromkeys(range(len(configs))) | names)
    results: Results = dict.fromkeys(range(len(configs)), Bound())
    results |= _try_named_places(runner, configs, names)
    prune(configs, results, runner)
    return results


def completed(problem: Problem, chip: Chip, tiling: Config) -> Config:
    """A tiling of a ready-made kernel, with the default's values for the keys that it leaves out."""
    default = problem.default(chip)
    for key, value in tiling.items():
        _require_key(key, default, problem)
        wanted = str if isinstance(default[key], str) else int
        if not isinstance(value, wanted):
            raise InputError(f"{key} takes a value like {default[key]!r}, not {value!r}")
    return {**default, **tiling}


def _restricted(configs: list[Config], space: Space, problem: Problem) -> list[Config]:
    if not isinstance(space, Mapping):
        raise InputError(f"the space of {problem.name} can only be narrowed, by a dict of the values to keep")
    for key, values in value_lists(space).items():
        _require_key(key, configs[0], problem)
        kept = [config for config in configs if config[key] in values]
        if not kept:
            present = ", ".join(map(str, sorted({config[key] for config in configs})))
            raise InputError(
                f"no tiling of {problem.name} that is left has such a {key}; they have {present}"
            )
        configs = kept
    return configs


def _require_key(key: str, example: Config, problem: Problem) -> None:
    if key not in example:
        raise InputError(
            f"a tiling of {problem.name} has no key {key!r}.{did_you_mean(key, example)} "
            f"Its keys are {', '.join(example)}"
        )


def _place(configs: list[Config], config: Config) -> int:
    """Where a tiling stands in the list, which gains it if need be."""
    for at, other in enumerate(configs):
        if same_config(other, config):
            return at
    configs.append(config)
    return len(configs) - 1
