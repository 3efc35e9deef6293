"""Guards the agreement with hardware, on cut-down kernels. benchmarks/accuracy.py runs the published sizes."""

from functools import cache
from statistics import fmean

import numpy as np
import pytest

from benchmarks import accuracy
from benchmarks.expected import KINDS, held_out_errors, held_out_scores
from benchmarks.prediction import PREDICTED, Prediction, Sample, read_table
from benchmarks.samples import Samples
from benchmarks.scores import errors, pair_scores, scores, sweep_scores
from benchmarks.workloads.published import rows
from npusim.chip import load_chip
from npusim.timing.confidence import expected_errors

ROWS = {row.id: row for row in rows()}
GUARDS = [
    *("a2_ub_64x1024", "a2_ub_reread_sliced", "a2_ub_all_same", "a2_l1_all_stagger", "a2_l1_64x64"),
    *("a2_l1_64x256_odd", "a2_add_1core", "a2_add_16384_double", "a2_add_16256_double_bypass", "a2_mm"),
    *("a2_lib_1core_128x256", "a2_bank_apart", "a2_bank_srcs_same_bank", "a2_bank_dst_shifted"),
    *("950_ub_reread_whole", "950_l1_64x256_odd", "950_l1_all_same", "950_add_1core", "950_add_21760_single"),
    *("950_mm_f32out", "mte_gm_to_l1", "mte_l1_to_l0a", "mte_l0c_to_gm", "vector_peak_elemwise_add"),
]


@cache
def predict(name):
    return Sample(ROWS[name]).times()


@pytest.mark.parametrize("name", GUARDS)
def test_a_kernel_takes_as_long_as_on_the_chip(name):
    key = accuracy.headline(ROWS[name])
    assert predict(name)[key] == pytest.approx(ROWS[name].measured[key], rel=0.1)
    assert predict(name)[key] == pytest.approx(read_table(PREDICTED)[name][key], rel=0.03), (
        "refresh predicted.csv"
    )


@pytest.mark.parametrize(("key", "most"), [("task", 0.05), ("mte2", 0.15), ("mte1", 0.15), ("mac", 0.15)])
def test_the_mean_errors(key, most):
    assert (
        fmean(errors([ROWS[name] for name in GUARDS], {name: predict(name) for name in GUARDS}, key)) <= most
    )


@pytest.mark.parametrize("launch_per_block", [5, 14, 30, 100])
def test_cores_stay_in_step_however_far_apart_they_start(launch_per_block):
    row = ROWS["950_l1_all_same"]
    times = Prediction(row, row.workload.full).times({"launch_per_block": launch_per_block})
    assert times["task"] == pytest.approx(row.measured["task"], rel=0.05)


def test_a_change_of_tiling_helps_or_harms_as_on_the_chip():
    pairs = [row for row in ROWS.values() if row.id.startswith(("pair3", "pair4"))]
    assert [
        str(it) for it in pair_scores(pairs, {row.id: predict(row.id) for row in pairs}) if not it.met
    ] == []


def test_the_recorded_run_misses_only_the_targets_that_the_manual_owns_up_to():
    found = [*scores(ROWS.values(), read_table(PREDICTED)), *held_out_scores()]
    assert [score.name.strip() for score in found if not score.met] == [
        "median bias, 5 to 10 us (51)",
        "median bias, 20 to 50 us (45)",
        "median bias, 200 to inf us (23)",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_quoted_error_covers_four_in_five_rows_that_the_fit_left_out(kind):
    found, quoted = np.array(held_out_errors(*KINDS[kind][1:])), expected_errors()[kind]
    assert (found <= quoted).mean() >= 0.8 > (found <= quoted - 0.05).mean()


@pytest.mark.parametrize("family", ["sweep_b3", "sweep_b4"])
def test_tilings_are_ranked_as_on_the_chip(family):
    sweep = [row for row in ROWS.values() if row.family == family]
    spearman, pick, *_ = sweep_scores(sweep, {row.id: predict(row.id) for row in sweep})
    assert spearman.value >= 0.85
    assert pick.value <= 0.05


def test_the_scores_notice_a_miss():
    exact = {row.id: row.measured for row in ROWS.values()}
    assert all(score.met for score in scores(ROWS.values(), exact))
    wrong = exact | {"a2_mm": {"task": 6000}, "sweep_64_64_512_128": {"task": 1}}
    missed = [score.name.strip() for score in scores(ROWS.values(), wrong) if not score.met]
    assert [name.split()[0] for name in missed] == ["worst", "Sweep", "the"]


def test_the_benchmark_runs_chosen_rows(capsys):
    assert accuracy.main(["a2_add_16384_double"]) == 0
    *_, measured, predicted, _ = capsys.readouterr().out.splitlines()[1].split()[:6]
    assert (measured, float(predicted)) == ("264.02", pytest.approx(264.02, rel=0.05))


def test_every_constant_is_in_the_manual():
    manual = (PREDICTED.parents[2] / "docs" / "timing.md").read_text(encoding="utf-8")
    assert [key for key in load_chip("910B1").timing if f"`{key}`" not in manual] == []


def test_the_fit_covers_just_the_constants_that_claim_it():
    fit = pytest.importorskip("benchmarks.fit", reason="needs SciPy")
    claimed = [
        {key for key, constant in load_chip(part).timing.items() if constant.origin == "fitted"}
        for part in fit.PARTS.values()
    ]
    of_registers = {key for key in claimed[1] if key.startswith("register_")}  # registers.py fits these
    assert set().union(*claimed) - of_registers == set(fit.PRIORS)


def test_the_fit_finds_a_bandwidth_from_far_off():
    fit = pytest.importorskip("benchmarks.fit", reason="needs SciPy")
    chosen = [ROWS["950_ub_64x1024"]]
    problem = fit.Problem({"hbm_rate": 1000}, chosen, Samples(chosen))
    point, *_ = fit.descend(problem, np.log([1000]), rounds=2)
    assert problem.constants(point)["hbm_rate"] == pytest.approx(12288**2 * 2 / 185_660, rel=0.04)
