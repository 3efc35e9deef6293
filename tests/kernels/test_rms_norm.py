import numpy as np
import pytest

import npusim
from npusim.kernels import RmsNorm


@pytest.mark.parametrize("tile", [(3, 333), (2, 100)], ids=["whole rows", "rows in pieces"])
@pytest.mark.parametrize(
    ("chip", "dtype", "residual", "quant"),
    [
        ("910B1", "float16", False, None),
        ("910B1", "bfloat16", True, "per_token"),
        ("910B1", "float32", True, "per_channel"),
        ("950PR_9589", "float32", False, "per_token"),
        ("950PR_9589", "bfloat16", True, None),
        ("950PR_9589", "float16", False, "per_channel"),
    ],
)
def test_equals_numpy(chip, dtype, residual, quant, tile):
    problem = RmsNorm(11, 333, dtype, residual, quant)
    arguments = problem.arguments(0)
    x, gamma, y, added, summed, channel_scales, token_scales = arguments[:7]
    x[4] = 0
    if residual:
        added[4] = 0
    config = {"tile_rows": tile[0], "tile_cols": tile[1], "buffers": tile[0] - 1, "blocks": 2}
    assert list(npusim.simulate(problem.kernel, *arguments, chip=chip, **config).findings) == []

    total = x.astype(np.float64) + np.asarray(added, np.float64)
    exact = total / np.sqrt((total**2).mean(1, keepdims=True) + 1e-6) * gamma.astype(np.float64)
    if residual:
        np.testing.assert_array_equal(summed, total.astype(np.float32).astype(x.dtype))
    if quant == "per_token":
        assert abs(y.astype(int)).max(1).tolist() == [127] * 4 + [0] + [127] * 6
        assert np.all(abs(y * token_scales[:, None] - exact) <= 0.54 * token_scales[:, None])
    elif quant:
        np.testing.assert_allclose(y, (exact / channel_scales.astype(np.float64)).clip(-128, 127), atol=0.54)
    else:
        np.testing.assert_allclose(y.astype(np.float64), exact, 2**-10 if dtype == "float16" else 2**-7, 1e-7)
    assert problem.is_correct(arguments)
    y[-1, -1] += 2
    assert not problem.is_correct(arguments)


def test_the_fullest_tiling_fits_ub():
    problem, chip = RmsNorm(3, 7168, "bfloat16", True, "per_token"), npusim.load_chip("910B1")
    config = max(problem.tilings(chip), key=problem._ub_bytes)
    assert not npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config).findings


def test_three_buffers_for_every_output_have_enough_event_ids():
    problem = RmsNorm(6, 64, residual=True, quant="per_token")
    arguments, config = problem.arguments(0), {"tile_rows": 1, "tile_cols": 64, "buffers": 3, "blocks": 1}
    assert not npusim.simulate(problem.kernel, *arguments, **config).findings
    assert problem.is_correct(arguments)


def test_rows_longer_than_ub_get_a_second_buffer_for_their_weights():
    problem, chip = RmsNorm(128, 16384, residual=True, quant="per_channel"), npusim.load_chip("950")
    default = problem.default(chip)
    chosen, single = (
        npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config).time_us
        for config in (default, {**default, "buffers": 1})
    )
    assert chosen < 0.9 * single
