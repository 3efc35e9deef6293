"""Measurements are made on a chip whose constants are known, and the fit must find those again."""

import numpy as np
import pytest

import npusim
from npusim.calibration.counters import TASK_TIME, core_times
from npusim.calibration.pairing import Pair
from npusim.calibration.profiles import Measurement
from npusim.calibration.refit import DEFAULT_CONSTANTS, calibrate, mean_errors
from tests.report.samples import run_double

pytest.importorskip("scipy")
CHIP = npusim.load_chip("910B1")
SHAPES = ((1, 2, 16384), (2, 4, 256), (8, 1, 4096))  # blocks, tiles, tile


def scaled(**factors):
    return CHIP.with_timing(**{key: CHIP.timing[key].value * factor for key, factor in factors.items()})


def measure(real, shapes=SHAPES, noise=0.0, pipes=True):
    rng, pairs = np.random.default_rng(0), []
    for number, shape in enumerate(shapes, 1):
        run = run_double(*shape, launch=npusim.estimate)
        truth = run.retime(real)
        cores = list(core_times(truth))
        figures = {column: np.mean([core[column] for core in cores]) for column in cores[0] if pipes}
        figures[TASK_TIME] = truth.time_us
        figures = {column: time * rng.normal(1, noise) for column, time in figures.items()}
        pairs.append(Pair(number, run, Measurement("profile", figures=figures)))
    return pairs


def factors(result):
    return {
        each.key: result.chip.timing[each.key].value / CHIP.timing[each.key].value for each in result.fitted
    }


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 0.01), (0.02, 0.15)])
def test_known_constants_are_found_again(noise, tolerance):
    truth = {"launch": 2.5, "vector_miss_rate": 0.6, "vector_store_rate": 0.7}
    result = calibrate(measure(scaled(**truth), noise=noise), list(truth), "mine")
    assert factors(result) == pytest.approx(truth, rel=tolerance)
    assert mean_errors(result.before).task > 0.15 and mean_errors(result.after).task < 0.005 + noise * 1.5
    unseen = run_double(3, 5, 8192)
    assert unseen.retime(result.chip).time_us == pytest.approx(
        unseen.retime(scaled(**truth)).time_us, rel=tolerance / 2
    )


def test_a_limit_that_does_not_bind_at_first_is_found():
    pairs = measure(scaled(hbm_rate=0.3), shapes=[(12, 2, 16384)])
    assert pairs[0].run.retime(scaled(hbm_rate=0.9)).time_us == pytest.approx(pairs[0].run.time_us, rel=0.001)
    assert factors(calibrate(pairs, ["hbm_rate"], "mine")) == pytest.approx({"hbm_rate": 0.3}, rel=0.02)


def test_what_the_data_cannot_determine_is_named_and_left_alone():
    pairs = measure(scaled(launch=2), shapes=[(4, 1, 256), (4, 2, 4096)], pipes=False)
    result = calibrate(pairs, ["launch", "launch_per_block", "CUBE_HIT_RATE"], "mine")
    assert factors(result) == pytest.approx({"launch": 2}, rel=0.01)
    assert result.undetermined == {
        "launch_per_block": "its effect cannot be told from that of launch",
        "cube_hit_rate": "no measured time depends on it",
    }
    assert all(result.chip.timing[key] == CHIP.timing[key] for key in CHIP.timing if key != "launch")


def test_two_block_counts_tell_the_launch_costs_apart():
    truth = {"launch": 2, "launch_per_block": 0.5}
    pairs = measure(scaled(**truth), shapes=[(1, 1, 64), (16, 1, 64)], pipes=False)
    assert factors(calibrate(pairs, list(truth), "mine")) == pytest.approx(truth, rel=0.01)


def test_one_number_fits_one_of_the_default_constants():
    result = calibrate(measure(scaled(launch=1.5), shapes=[(2, 1, 1024)], pipes=False), [], "mine")
    assert factors(result) == pytest.approx({"launch": 1.5}, rel=0.01)
    assert list(result.undetermined) == list(DEFAULT_CONSTANTS[1:])


def test_a_wild_measurement_stops_at_the_limit():
    (fitted,) = calibrate(measure(scaled(launch=500), shapes=[(1, 1, 64)]), ["launch"], "mine").fitted
    assert fitted.at_limit and fitted.after.value == pytest.approx(20 * fitted.before.value, rel=0.01)
