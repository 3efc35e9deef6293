"""The three ways to choose trials: a user's space, a ready-made kernel's screened space, and named tilings."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from npusim.chip import Chip
from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Config, Problem
from npusim.tuning.results import BASELINE, Method, Trial
from npusim.tuning.screening import screen, trial_budget
from npusim.tuning.space import Constraint, Selection, Space, admission, same_config, value_lists
from npusim.tuning.trials.runner import Runner

DEFAULT = "default"


class Tried(NamedTuple):
    trials: list[Trial]
    method: Method
    points: int
    excluded: int = 0


def try_selection(runner: Runner, selection: Selection, baseline: Config | None) -> Tried:
    configs = list(selection.configs)
    runner.task.require_launchable(configs)
    at = None
    if baseline is not None:
        runner.task.require_launchable([baseline])
        at = _place(configs, baseline)
    trials = runner.run(configs)
    if at is not None:
        trials[at] = replace(trials[at], name=BASELINE)
    return Tried(
        trials, "sampled" if selection.sampled else "exhaustive", selection.points, selection.excluded
    )


def try_named(runner: Runner, tilings: Mapping[str, Config]) -> Tried:
    """Each gets every check, since the user means to choose among them."""
    for config in tilings.values():
        runner.task.require_launchable([config])
    trials = runner.run(list(tilings.values()), runner.task.full_checks)
    return Tried(
        [replace(trial, name=name) for name, trial in zip(tilings, trials, strict=True)],
        "compared",
        len(trials),
    )


def try_screened(
    runner: Runner,
    problem: Problem,
    space: Space | None,
    constraint: Constraint | None,
    budget: int | None,
    baseline: Config | None,
) -> Tried:
    """The default tiling, the baseline, and those of the kernel's own space that screening picks."""
    chip = runner.task.chip
    everything = list(problem.tilings(chip))
    default = problem.default(chip)
    runner.task.require_launchable([default])
    within = everything if space is None else _restricted(everything, space, problem)
    admits = admission(constraint, default)
    configs = list(filter(admits, within))
    points, excluded = len(within), len(within) - len(configs)
    rough_us = [problem.rough_time_us(config, chip) for config in configs]

    names: dict[int, str | None] = {}
    if default in configs or (space is None and constraint is None):
        names[_place(configs, default)] = DEFAULT
    elif configs:
        names[rough_us.index(min(rough_us))] = None
    if baseline is not None:
        names[_place(configs, baseline)] = BASELINE
    trials = dict(zip(names, runner.run([configs[at] for at in names]), strict=True))

    screened = len(rough_us)  # the baseline may lie outside the space, and have no estimate
    if budget is None:
        budget = trial_budget(next((trial.instructions for trial in trials.values()), None))
    known = {at: trial for at, trial in trials.items() if at < screened}
    if budget >= screened:
        rest = [at for at in range(screened) if at not in known]
        trials.update(zip(rest, runner.run([configs[at] for at in rest]), strict=True))
    else:
        left = max(budget - len(known), 0)
        runner.progress.expect(left)
        trials |= screen(configs[:screened], rough_us, known, left, runner.run)
    ordered = [replace(trials[at], name=names.get(at)) for at in sorted(trials)]
    return Tried(ordered, "exhaustive" if len(trials) == len(configs) else "screened", points, excluded)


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
