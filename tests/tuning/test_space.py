from itertools import product

import numpy as np
import pytest

from npusim import InputError
from npusim.tuning.space import select

GRID = {"a": [1, 2, 3], "b": range(4)}


def pairs(selection):
    return [tuple(config.values()) for config in selection.configs]


def test_a_grid_runs_in_the_order_of_nested_loops():
    assert pairs(select(GRID, None, None, 0)) == list(product(*GRID.values()))


def test_numpy_values_become_python_ones_and_sets_get_an_order():
    (a, b), *_ = chosen = pairs(select({"a": np.array([8]), "b": {128, 64, 1024}}, None, None, 0))
    assert (type(a), type(b), chosen) == (int, int, [(8, 64), (8, 128), (8, 1024)])


@pytest.mark.parametrize(
    "constraint",
    [lambda b, a: a < b, lambda config: config["a"] < config["b"], lambda **keys: keys["a"] < keys["b"]],
)
def test_a_constraint_takes_keys_or_the_whole_tiling(constraint):
    selection = select(GRID, constraint, None, 0)
    assert (pairs(selection), selection.excluded, selection.points) == ([(1, 2), (1, 3), (2, 3)], 9, 12)


def test_a_sample_of_a_vast_space_is_seeded_legal_and_grows_with_its_budget():
    vast = {key: range(1000) for key in "abcdefg"}

    def sample(budget, seed):
        return set(pairs(select(vast, lambda a: a % 2, budget, seed)))

    assert len(sample(20, 1)) == 20
    assert all(point[0] % 2 for point in sample(20, 1))
    assert sample(20, 1) == sample(20, 1) != sample(20, 2)
    assert sample(20, 1) < sample(30, 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_budget_as_large_as_the_space_takes_each_point_once(seed):
    assert select(GRID, None, 12, seed) == select(GRID, None, None, 0)
    assert select(GRID, None, 11, seed).sampled


@pytest.mark.parametrize(
    ("space", "constraint", "message"),
    [
        (
            {"a": range(1000), "b": range(101)},
            None,
            "101,000 points, over the limit of 100,000; give a budget",
        ),
        ({"a": range(10**30)}, None, "a has more values than the limit"),
        ({"a": []}, None, "a has no values"),
        ({"a": 64}, None, r"such as \[64\]"),
        ({"a": "fast"}, None, r"such as \['fast'\]"),
        ([64], None, "must be a dict"),
        ({"tile": [1], "b": [1]}, lambda b, tiel: True, "Did you mean 'tile'"),
    ],
)
def test_a_bad_space_is_refused(space, constraint, message):
    with pytest.raises(InputError, match=message):
        select(space, constraint, None, 0)
