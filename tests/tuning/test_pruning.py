import numpy as np
import pytest

import npusim
from examples.add import add
from npusim.kernels import Attention, Conv2d, Matmul, RmsNorm, Softmax, Transpose
from npusim.runtime.run import program_of
from npusim.timing.bound import WorkBound
from npusim.tuning import notes
from tests.tuning.doubling import LENGTH, double, tensors

GRID = {"tile": [32, 256, 2048, 1 << 15], "slots": [1, 2], "blocks": [1, 8, 100]}


def tune_add(**settings):
    arguments = [npusim.empty(1 << 15, "float16") for _ in range(3)]
    return npusim.tune(add, *arguments, 1 << 15, space=GRID, jobs=1, **settings)


@pytest.mark.parametrize("chip", ["910B1", "950"])
@pytest.mark.parametrize(
    "problem",
    [
        Matmul(100, 130, 1030),
        Conv2d(9, 11, 16, 16),
        Attention(70, 32, causal=True),
        Softmax(50, 333),
        RmsNorm(70, 1000, residual=True, quant="per_token"),
        Transpose(301, 77),
    ],
    ids=lambda problem: problem.name,
)
def test_no_run_beats_its_bound(problem, chip):
    chip = npusim.load_chip(chip)
    tilings = list(problem.tilings(chip))
    for tiling in tilings[0], tilings[-1]:
        run = npusim.estimate(
            problem.kernel, *problem.arguments(), chip=chip, options=npusim.Options(warm_l2=True), **tiling
        )
        bound = WorkBound(program_of(run), chip)
        assert 0 < bound.time_us() <= bound.time_us(with_waits=True) <= run.time_us * (1 + 1e-9)


def test_the_bound_is_tight_where_one_pipe_does_all_the_work():
    @npusim.asc.jit
    def busy():
        ub = npusim.asc.LocalTensor(npusim.asc.float32, npusim.asc.TPosition.VECIN, 0, 8192)
        for _ in range(50):
            npusim.asc.duplicate(ub, 0, 8192)

    for blocks in (1, 144):
        run = npusim.estimate(busy, blocks=blocks)
        assert 0.85 * run.time_us < WorkBound(program_of(run), run.chip).time_us() <= run.time_us


def test_the_bound_of_one_core_that_always_hits_is_its_time():
    run = npusim.estimate(double, *tensors(), LENGTH, 256, options=npusim.Options(warm_l2=True))
    bound = WorkBound(program_of(run), run.chip)
    assert bound.time_us() < 0.7 * run.time_us
    assert bound.time_us(with_waits=True) == pytest.approx(run.time_us, rel=0.02)


def test_pruning_keeps_the_winner_and_its_ties_and_a_long_search_suggests_it(monkeypatch):
    monkeypatch.setattr(notes, "_LONG", 10_000)
    full, pruned = tune_add(), tune_add(prune=True, baseline={"tile": 32, "slots": 1, "blocks": 1})
    assert (full.method, len(full.trials), full.skipped) == ("exhaustive", 24, 0)
    assert pruned.best == full.best
    assert [it for it in pruned.trials if it.tie] == [it for it in full.trials if it.tie]
    assert pruned.method == "pruned" and pruned.skipped == 24 - len(pruned.trials) >= 6
    assert pruned.baseline.time_us == full.trials[0].time_us
    assert "prune=True" in str(full) and "prune=True" not in str(pruned)
    assert f"skipped {pruned.skipped} that cannot win" in str(pruned)


def test_skipped_tilings_come_back_when_the_winner_fails_its_check():
    space = [{"tile": 2048, "flaw": "races", "blocks": 4}, {"tile": 32}, {"tile": 64}, {"tile": 8}]
    search = npusim.tune(double, *tensors(), LENGTH, space=space, prune=True, jobs=1)
    assert search.best.config == {"tile": 64} and search.trials[0].time_us is None


def test_a_pruned_search_is_the_same_in_workers_and_from_kept_trials(monkeypatch):
    def search(**settings):
        space = {"tile": [16, 64, 1024], "blocks": [1, 8]}
        return npusim.tune(double, *tensors(), LENGTH, space=space, prune=True, **settings)

    first = search(jobs=1, cache=True)
    assert first.skipped and search(jobs=2) == first
    monkeypatch.setattr("npusim.tuning.trials.task.launch", None)
    assert search(jobs=1, cache=True) == first


def test_a_ready_made_kernel_is_pruned_unless_told_otherwise():
    problem = Softmax(64, 100)
    quick, full = npusim.tune(problem, jobs=1), npusim.tune(problem, jobs=1, prune=False)
    assert len(quick.trials) < len(full.trials) and np.isclose(quick.best.time_us, full.best.time_us)
