"""The TCubeTiling that a matmul prints must work, as printed, in the Matmul library."""

import random
from itertools import product

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.kernels import Matmul
from tests.asc.matmul_kit import MDL, assert_clean, launch, numbers, times

CHIPS = ["910B1", "950PR_9589"]
DTYPES = ["float16", "bfloat16", "int8", "float32"]


def printed_tiling(problem, config, chip):
    text = problem.equivalents(config, npusim.load_chip(chip))["TCubeTiling"]
    fields = (field.split("=") for field in text.split(", "))
    return asc.adv.TCubeTiling(**{name: int(value) for name, value in fields})


def check(problem, config, chip, template):
    """The cores take the parts of `single_core_m` x `single_core_n` x `single_core_k` in turn."""
    tiling = printed_tiling(problem, config, chip)
    m, n, k, turn_a, turn_b = problem.m, problem.n, problem.k, problem.transpose_a, problem.transpose_b
    high, wide, deep = tiling.single_core_m, tiling.single_core_n, tiling.single_core_k
    parts = list(product(range(problem.batch), range(0, k, deep), range(0, m, high), range(0, n, wide)))

    def steps(mm, t):
        for layer, first, top, left in parts[asc.get_block_idx() :: tiling.used_core_num]:
            mm.set_tensor_a(t.a[layer * m * k + (first * m + top if turn_a else top * k + first) :], turn_a)
            mm.set_tensor_b(t.b[layer * n * k + (left * k + first if turn_b else first * n + left) :], turn_b)
            mm.set_tail(min(high, m - top), min(wide, n - left), min(deep, k - first))
            mm.iterate_all(t.c[(layer * m + top) * n + left :], en_atomic=int(deep < k))
        mm.end()

    a, b, c = problem.arguments(0)[:3]
    a[...], b[...] = numbers(a.shape), numbers(b.shape, seed=1)
    types = {"a": {"is_trans": turn_a}, "b": {"is_trans": turn_b}}
    bias = np.zeros(8, np.int32 if problem.dtype == "int8" else np.float32)
    options = {"chip": chip, "blocks": tiling.used_core_num, "matmul_cube_only": True}
    assert_clean(launch(a, b, c, tiling, steps, bias=bias, types=types, config=template, **options))
    exact = times(a.swapaxes(1, 2) if turn_a else a, b.swapaxes(1, 2) if turn_b else b)
    np.testing.assert_array_equal(c, exact.astype(c.dtype), err_msg=str(config))


@pytest.mark.parametrize(("chip", "dtype"), list(zip(CHIPS * 2, DTYPES, strict=True)))
@pytest.mark.parametrize("layout", list(product([False, True], repeat=2)), ids=str)
def test_random_tilings_equal_numpy_in_either_template(chip, dtype, layout):
    rng = random.Random(f"{dtype} {layout}")
    sizes = rng.randint(1, 90), rng.randint(1, 90), rng.randint(1, 600)
    problem = Matmul(*sizes, dtype, rng.randint(1, 2), *layout, wide_output=rng.random() < 0.5)
    config = rng.choice(list(problem.tilings(npusim.load_chip(chip))))
    for template in (MDL, {}):
        check(problem, config | {"blocks": 2, "grid_m": 0}, chip, template)


def test_a_grid_of_cores():
    config = {"tile_m": 32, "tile_n": 48, "l0_k": 16, "l1_ka": 64, "l1_kb": 32, "grid_m": 2, "blocks": 4}
    check(Matmul(100, 150, 120), config, "910B1", MDL)


def test_a_lone_column_of_int8_takes_more_of_l1_in_the_library():
    """Our panels just fill L1. The library's would take 544 KiB, since it pads B's tiles to 32 columns."""
    config = {"tile_m": 160, "tile_n": 16, "l0_k": 128, "l1_ka": 1536, "l1_kb": 1024, "blocks": 1}
    check(Matmul(160, 1, 1500, "int8", transpose_a=True), config, "950PR_9589", MDL)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"blocks": 4}, ""),
        ({"blocks": 3}, "; each core must loop over its share of the 4 single-core parts"),
        ({"blocks": 8, "split_k": 2}, "; add the 2 parts of K atomically into a zeroed 32-bit C"),
    ],
)
def test_it_says_what_the_caller_must_do(config, words):
    problem, chip = Matmul(200, 300, 1024, wide_output=True), "910B1"
    assert (
        problem.equivalents(config, npusim.load_chip(chip))["Its use"]
        == "MDL template, cube cores only" + words
    )
    check(problem, config, chip, MDL)
