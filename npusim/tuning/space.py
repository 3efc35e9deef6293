"""The tilings to try: a grid of values or a list of points, less what a constraint refuses, or a sample."""

import inspect
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npusim.errors import InputError, did_you_mean
from npusim.kernels.problem import Config

MAX_TRIALS = 100_000
MAX_DRAWS = 1_000_000  # points offered to the constraint while sampling

Space = Mapping[str, Iterable[Any]] | Iterable[Config]
Constraint = Callable[..., object]


class Selection(NamedTuple):
    configs: list[Config]  # in the order of the space
    points: int
    excluded: int
    sampled: bool


def select(space: Space, constraint: Constraint | None, budget: int | None, seed: int) -> Selection:
    """Every point that the constraint admits, or `budget` of them. A larger budget keeps a smaller one's points."""
    size, point = _grid(space) if isinstance(space, Mapping) else _listed(space)
    if budget is None and size > MAX_TRIALS:
        raise InputError(
            f"the space has {size:,} points, over the limit of {MAX_TRIALS:,}; give a budget to try a sample"
        )
    admits = admission(constraint, point(0))
    order = range(size) if budget is None else islice(_shuffled(size, seed), MAX_DRAWS)
    chosen: dict[int, Config] = {}
    excluded = 0
    for number in order:
        if len(chosen) == budget:
            break
        if admits(config := point(number)):
            chosen[number] = config
        else:
            excluded += 1
    return Selection(
        [chosen[number] for number in sorted(chosen)], size, excluded, len(chosen) + excluded < size
    )


def value_lists(space: Mapping[str, Iterable[Any]]) -> dict[str, Sequence[Any]]:
    """Each key's values, checked."""
    return {_keyword(key): _values(key, values) for key, values in space.items()}


def admission(constraint: Constraint | None, example: Config) -> Callable[[Config], bool]:
    """The constraint as a test of a tiling. It takes the keys that it names, or else the tiling as one dict."""
    if constraint is None:
        return lambda config: True
    if not callable(constraint):
        raise InputError(f"the constraint must be a function of the tiling's keys, not {constraint!r}")
    parameters = inspect.signature(constraint).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return lambda config: bool(constraint(**config))
    named = [parameter.name for parameter in parameters if parameter.name in example]
    unknown = [it.name for it in parameters if it.name not in example and it.default is it.empty]
    if len(unknown) == 1 and not named:
        return lambda config: bool(constraint(dict(config)))
    if unknown:
        raise InputError(
            f"the constraint takes {unknown[0]!r}, which is no key of the space.{did_you_mean(unknown[0], example)}"
        )
    return lambda config: bool(constraint(**{name: config[name] for name in named if name in config}))


def as_config(tiling: object, what: str) -> Config:
    if not isinstance(tiling, Mapping):
        raise InputError(f"{what} must be a dict of the kernel's keywords, not {tiling!r}")
    return {_keyword(key): _plain(value) for key, value in tiling.items()}


def same_value(one: object, other: object) -> bool:
    """Equality that asks nothing of a user's object, which may be an array or refuse to be compared."""
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(same_value, one, other))
    scalar = int | float | str
    return one is other or (isinstance(one, scalar) and isinstance(other, scalar) and one == other)


def same_config(one: Config, other: Config) -> bool:
    return one.keys() == other.keys() and all(same_value(one[key], other[key]) for key in one)


def _grid(space: Mapping[str, Iterable[Any]]) -> tuple[int, Callable[[int], Config]]:
    lists = value_lists(space)

    def point(number: int) -> Config:
        picked = {}
        for key in reversed(lists):
            number, at = divmod(number, len(lists[key]))
            picked[key] = lists[key][at]
        return {key: picked[key] for key in lists}

    return prod(map(len, lists.values())), point


def _listed(space: Iterable[Config]) -> tuple[int, Callable[[int], Config]]:
    points = [as_config(point, "each point of a listed space") for point in _values("the space", space)]
    return len(points), points.__getitem__


def _values(key: str, values: Iterable[Any]) -> Sequence[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{key} needs a list of values to try, such as [{values!r}], not {values!r}")
    if not isinstance(values, range):
        # A set's own order may change from one process to the next.
        ordered = (
            sorted(values, key=lambda it: (len(repr(it)), repr(it))) if isinstance(values, set) else values
        )
        values = [_plain(value) for value in islice(ordered, MAX_DRAWS + 1)]
    if not values:
        raise InputError(f"{key} has no values to try")
    if values[MAX_DRAWS:]:
        raise InputError(f"{key} has more values than the limit of {MAX_DRAWS:,}")
    return values


def _keyword(key: object) -> str:
    if not isinstance(key, str):
        raise InputError(f"a tiling's keys are the names of the kernel's parameters, not {key!r}")
    return key


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.integer | np.bool_ | np.str_ | np.float64) else value


def _shuffled(size: int, seed: int) -> Iterator[int]:
    """A Fisher-Yates shuffle of range(size) that stores only what it has moved."""
    generator = random.Random(int(seed))
    moved: dict[int, int] = {}
    for place in range(size):
        other = generator.randrange(place, size)
        yield moved.get(other, other)
        moved[other] = moved.pop(place, place)
