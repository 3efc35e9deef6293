import random

import numpy as np
import pytest

import npusim
from npusim.errors import InputError
from npusim.kernels.attention import Attention

CHIPS = ["910B1", "950PR_9589"]
TOLERANCE = {"float16": 3e-3, "bfloat16": 3e-2}


def check(problem, chip, config, sharpness=1):
    arguments = problem.arguments(0)
    arguments[0][...] *= sharpness
    run = npusim.simulate(problem.kernel, *arguments, chip=chip, **config)
    q, k, v, out = (tensor.astype(np.float64) for tensor in arguments[:4])
    scores = q @ k.swapaxes(2, 3) / np.sqrt(problem.head_dim)
    if problem.causal:
        queries, keys = scores.shape[2:]
        scores[..., np.arange(keys) > np.arange(keys - queries, keys)[:, None]] = -np.inf
    weights = np.exp(scores - scores.max(3, keepdims=True))
    expected = weights / weights.sum(3, keepdims=True) @ v
    assert list(run.findings) == [], config
    np.testing.assert_allclose(out, expected, rtol=0, atol=TOLERANCE[problem.dtype], err_msg=str(config))
    return run


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("causal", [False, True])
def test_equals_numpy_on_ragged_shapes_under_random_tilings(chip, dtype, causal):
    rng = random.Random(f"{chip} {dtype} {causal}")
    queries, (heads, batch) = rng.randint(17, 70), rng.choice([(2, 1), (1, 2)])
    problem = Attention(
        queries, rng.randint(1, 140), heads, batch, queries + rng.randint(0, 150), causal, dtype
    )
    config = rng.choice(list(problem.tilings(npusim.load_chip(chip))))
    check(problem, chip, config | {"blocks": 2})


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("lookahead", [0, 1, 2])
def test_scores_far_apart_as_the_slots_come_round(chip, lookahead):
    """Without the running peak, exp would overflow."""
    config = {"tile_q": 48, "tile_keys": 32, "strip_rows": 16, "lookahead": lookahead, "blocks": 1}
    check(Attention(100, 24, causal=True), chip, config, sharpness=50)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    "problem", [Attention(1, 1), Attention(1, 64, 2, keys=700, causal=True), Attention(20, 512, keys=9)]
)
def test_extreme_shapes(chip, problem):
    check(problem, chip, problem.default(npusim.load_chip(chip)))


def test_the_causal_mask_spares_the_hidden_blocks():
    config = {"tile_q": 32, "tile_keys": 32, "strip_rows": 16, "blocks": 2}
    runs = [
        npusim.estimate(problem.kernel, *problem.arguments(), **config)
        for problem in (Attention(128, 32), Attention(128, 32, causal=True))
    ]
    assert runs[1].traffic["L0C->GM"] * 16 == runs[0].traffic["L0C->GM"] * (1 + 2 + 3 + 4)


def test_lookahead_overlaps_cube_and_vector_cores_and_the_rough_estimate_knows():
    problem, chip, times = Attention(128, 128, keys=1024), npusim.load_chip("910B1"), []
    for lookahead in (0, 2):
        config = {"tile_keys": 128, "lookahead": lookahead, "blocks": 1}
        times.append(npusim.estimate(problem.kernel, *problem.arguments(), **config).time_us)
        assert problem.rough_time_us(config, chip) == pytest.approx(times[-1], rel=0.3)
    assert times[1] < 0.8 * times[0]


def test_is_correct_notices_one_wrong_element():
    problem = Attention(30, 16, keys=50, causal=True)
    arguments = problem.arguments(3)
    npusim.simulate(problem.kernel, *arguments, **problem.default(npusim.load_chip("910B1")))
    assert problem.is_correct(arguments)
    arguments[3][0, 0, 20, 3] += 0.01
    assert not problem.is_correct(arguments)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="head_dim is 513, outside 1 to 512"):
        Attention(8, 513)
    with pytest.raises(InputError, match="leaves the first query none"):
        Attention(8, 16, keys=7, causal=True)
    with pytest.raises(InputError, match="takes float16, bfloat16, not int8"):
        Attention(8, 16, dtype="int8")
    problem = Attention(8, 16)
    with pytest.raises(InputError, match="lookahead is 3, outside 0 to 2"):
        npusim.estimate(problem.kernel, *problem.arguments(), lookahead=3)
