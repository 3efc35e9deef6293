from itertools import product

import pytest

import npusim
from npusim import InputError, tune
from npusim.kernels import Elementwise, Matmul
from npusim.tuning.screening import nearest, screen, trial_budget

CONFIGS = [{"a": a, "b": b, "c": c} for a, b, c in product(range(10), range(10), range(3))]
ROUGH = [100 + 3 * it["a"] + 3 * it["b"] + 0.5 * it["c"] for it in CONFIGS]
SMALL = Matmul(48, 64, 64)
CHIP = npusim.load_chip("910B1")


def screened(true_time, budget, **settings):
    """The time of each tiling that was tried, by its place, in the order of the trials."""
    times = {0: true_time(CONFIGS[0], ROUGH[0])}

    def simulate(places):
        times.update((at, true_time(CONFIGS[at], ROUGH[at])) for at in places)
        return [times[at] for at in places]

    screen(CONFIGS, ROUGH, dict(times), budget, simulate, **settings)
    return times


def fastest(times):
    return CONFIGS[min((at for at in times if times[at]), key=times.get)]


def skewed(config, rough):
    return rough * (1.3 if config["a"] < 3 else 1)


def test_screening_learns_where_the_estimate_errs():
    times = screened(skewed, 20)
    assert len(times) == 21
    assert fastest(times) == {"a": 3, "b": 0, "c": 0}


def test_screening_turns_away_from_a_value_that_is_rejected():
    times = screened(lambda config, rough: None if config["a"] == 0 else rough, 12)
    assert fastest(times) == {"a": 1, "b": 0, "c": 0}
    assert list(times.values()).count(None) <= 4


def test_screening_stops_early_and_starts_from_a_related_winner():
    start = nearest(CONFIGS, ROUGH, {"a": 3, "b": 0, "c": 7})
    warm = screened(skewed, 63, starts=[start], stops_early=True)
    assert fastest(warm) == CONFIGS[list(warm)[1]] == {"a": 3, "b": 0, "c": 0}
    assert len(warm) < 40


def test_longer_kernels_get_fewer_trials():
    assert [trial_budget(count) for count in (100, 100_000, 10**7)] == [64, 40, 12]


def test_a_ready_made_kernel_is_screened_within_its_budget_and_checked_against_numpy():
    problem = Matmul(96, 128, 256)
    search = tune(problem, budget=5, goldens=True, jobs=1)
    assert (search.method, len(search.trials)) == ("screened", 5)
    assert search.points == len(list(problem.tilings(CHIP)))
    assert [it.config for it in search.trials if it.name == "default"] == [problem.default(CHIP)]
    best = search.best
    assert best.time_us == npusim.estimate(problem.kernel, *problem.arguments(), **best.config).time_us
    assert (best.checked, search.shape["k"]) == ("outputs", 256)
    assert search.equivalents == problem.equivalents(best.config, CHIP) != {}


def test_a_ready_made_kernel_with_wrong_outputs_has_no_winner(monkeypatch):
    monkeypatch.setattr(Elementwise, "is_correct", lambda self, arguments: False)
    search = tune(Elementwise(100), budget=2, goldens=True, jobs=1)
    assert (search.best, list(search.rejections)) == (None, ["wrong-output"])


def test_a_space_and_a_constraint_narrow_it_and_a_baseline_may_lie_outside():
    within = [it for it in SMALL.tilings(CHIP) if it["tile_m"] == 16]
    wanted = [it for it in within if it["tile_n"] == 32]
    search = tune(
        SMALL, space={"tile_m": [16]}, constraint=lambda tile_n: tile_n == 32, baseline={"blocks": 7}, jobs=1
    )
    assert [it.config for it in search.trials] == [*wanted, {**SMALL.default(CHIP), "blocks": 7}]
    assert (search.method, search.excluded) == ("exhaustive", len(within) - len(wanted))
    assert search.baseline is search.trials[-1]


def test_a_constraint_that_refuses_everything_is_the_verdict():
    assert "the constraint refused" in tune(SMALL, constraint=lambda tile_m: False, jobs=1).verdict


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": {"tile_m": [17]}}, "has such a tile_m; they have 16, "),
        ({"baseline": {"tilem": 16}}, "Did you mean 'tile_m'"),
        ({"baseline": {"tile_m": "big"}}, "tile_m takes a value like"),
        ({"blocks": 4}, "brings its own arguments"),
        ({"goldens": {"c": 0}}, "makes its own data"),
    ],
)
def test_a_mistake_in_the_call_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        tune(SMALL, **settings)
