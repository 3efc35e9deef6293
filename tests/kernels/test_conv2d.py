import random

import numpy as np
import pytest

import npusim
from npusim.errors import InputError
from npusim.kernels.conv2d import Conv2d

CHIPS = ["910B1", "950PR_9589"]


def check(problem, chip, config):
    """Small whole numbers make every sum exact, so the result must equal numpy's bit for bit."""
    arguments = problem.arguments(0)
    x, w, y = arguments[:3]
    rng = np.random.default_rng(1)
    x[...], w[...], y[...] = rng.integers(-3, 4, x.shape), rng.integers(-3, 4, w.shape), 77
    run = npusim.simulate(problem.kernel, *arguments, chip=chip, **config)
    stride, dilation, pad = problem.stride, problem.dilation, (problem.padding, problem.padding)
    span = dilation * (problem.filter_size - 1) + 1
    padded = np.pad(x.astype(np.float64), ((0, 0), pad, pad, (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (span, span), axis=(1, 2))
    taps = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    exact = np.einsum("nhwcyx,fyxc->nhwf", taps, w.astype(np.float64), optimize=True)
    assert list(run.findings) == [], config
    np.testing.assert_array_equal(y, exact.astype(y.dtype), err_msg=str(config))
    return run


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "float32"])
@pytest.mark.parametrize("geometry", [(3, 1, 1, 1), (3, 2, 2, 2), (2, 3, 0, 1)])
def test_equals_numpy_on_ragged_shapes_under_random_tilings(chip, dtype, geometry):
    rng = random.Random(f"{chip} {dtype} {geometry}")
    sizes = rng.randint(3, 12), rng.randint(3, 30), rng.randint(1, 70), rng.randint(1, 50)
    problem = Conv2d(*sizes, *geometry, batch=rng.randint(1, 2), dtype=dtype)
    config = rng.choice(list(problem.tilings(npusim.load_chip(chip))))
    check(problem, chip, config | {"blocks": 2})  # so that each core has several tiles


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "problem",
    [
        Conv2d(1, 1, 1, 1, 1),
        Conv2d(20, 20, 3, 20, 7, stride=2, padding=3),
        Conv2d(2, 1200, 5, 3, 2),  # a row is many tiles
        Conv2d(2, 3, 4, 5, 1, padding=9),  # some tiles see only padding
        Conv2d(1, 2, 66_000, 2, 1, dtype="int8"),  # past a 16-bit stride
    ],
)
def test_extreme_shapes(chip, problem):
    check(problem, chip, problem.default(npusim.load_chip(chip)))


def test_weights_that_fit_l1_are_read_once():
    config = {"tile_m": 32, "tile_n": 16, "l1_channels": 16, "l0_k": 16, "weight_slots": 1}
    run = check(Conv2d(16, 16, 16, 16, 1), "910B1", config)
    assert run.traffic["GM->L1"] == 2 * (16 * 16 * 16 + 16 * 16)


def test_is_correct_notices_one_wrong_element():
    problem = Conv2d(9, 9, 20, 20, stride=2, padding=1, dilation=2)
    arguments = problem.arguments(3)
    npusim.simulate(problem.kernel, *arguments, **problem.default(npusim.load_chip("910B1")))
    assert problem.is_correct(arguments)
    arguments[2][0, 1, 2, 3] += 1
    assert not problem.is_correct(arguments)


def test_the_rough_estimate_follows_the_simulator():
    problem, chip = Conv2d(14, 14, 128, 128, padding=1), npusim.load_chip("910B1")
    config = problem.default(chip)
    run = npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config)
    assert problem.rough_time_us(config, chip) == pytest.approx(run.time_us, rel=0.3)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="the filter spans 5 pixels, but the padded input is only 4 x 9"):
        Conv2d(4, 9, 1, 1, dilation=2)
    with pytest.raises(InputError, match="stride is 64, outside 1 to 63"):
        Conv2d(4, 4, 1, 1, stride=64)
    with pytest.raises(InputError, match="no tiling fits 910B1"):
        Conv2d(99, 99, 1, 1, 40).tilings(npusim.load_chip("910B1"))
    problem = Conv2d(8, 8, 64, 16)
    with pytest.raises(InputError, match="l1_channels x taps is 288"):
        npusim.estimate(problem.kernel, *problem.arguments(), l1_channels=32, l0_k=64)
