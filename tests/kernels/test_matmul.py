import random

import numpy as np
import pytest

import npusim
from npusim.errors import InputError
from npusim.kernels.matmul import Matmul
from npusim.kernels.matmul.order import Order
from npusim.runtime.run import timing_of

CHIPS = ["910B1", "950PR_9589"]
DTYPES = ["float16", "bfloat16", "int8", "float32"]


def check(problem, chip, config):
    """Small whole numbers make every sum exact, so the result must equal numpy's bit for bit."""
    arguments = problem.arguments(0)
    a, b, c = arguments[:3]
    rng = np.random.default_rng(1)
    a[...], b[...], c[...] = rng.integers(-3, 4, a.shape), rng.integers(-3, 4, b.shape), 77
    run = npusim.simulate(problem.kernel, *arguments, chip=chip, **config)
    left = a.swapaxes(1, 2) if problem.transpose_a else a
    right = b.swapaxes(1, 2) if problem.transpose_b else b
    assert list(run.findings) == [], config
    exact = left.astype(np.float64) @ right.astype(np.float64)
    np.testing.assert_array_equal(c, exact.astype(c.dtype), err_msg=str(config))
    return run


def some_tilings(problem, chip, count, keep=lambda config: True):
    tilings = [config for config in problem.tilings(npusim.load_chip(chip)) if keep(config)]
    return random.Random(f"{problem} {chip}").sample(tilings, count)


def time_of(problem, chip, config):
    return npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config).time_us


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", [(False, False), (False, True), (True, False), (True, True)])
def test_equals_numpy_on_ragged_shapes_under_random_tilings(chip, dtype, layout):
    rng = random.Random(f"{chip} {dtype} {layout}")
    sizes = [rng.randint(17, 200) for _ in "mnk"]
    problem = Matmul(*sizes, dtype, rng.randint(1, 2), *layout, wide_output=rng.random() < 0.3)
    (config,) = some_tilings(problem, chip, 1)
    check(problem, chip, config | {"blocks": 2, "grid_m": 0})  # so that each core has several tiles


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 300, 77), (90, 1, 50), (33, 47, 1)])
def test_a_side_of_one(chip, shape):
    problem = Matmul(*shape, transpose_a=True)
    check(problem, chip, problem.default(npusim.load_chip(chip)))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("shape", [(3, 5, 66_001), (2, 65_600, 3)])
def test_rows_longer_than_a_16_bit_stride(chip, shape):
    problem = Matmul(*shape, transpose_b=shape[2] > 3, wide_output=True)
    check(problem, chip, problem.default(npusim.load_chip(chip)))


@pytest.mark.parametrize(("chip", "dtype"), list(zip(CHIPS * 2, DTYPES, strict=True)))
def test_split_k(chip, dtype):
    problem = Matmul(21, 70, 1500, dtype, batch=2)
    (config,) = some_tilings(problem, chip, 1, lambda config: config["split_k"] > 1)
    assert check(problem, chip, config).traffic["UB->GM"] == problem.arguments(0)[2].nbytes


@pytest.mark.parametrize("slots", [1, 2, 3])
def test_uneven_panels_in_a_grid_of_cores(slots):
    config = {"tile_m": 32, "tile_n": 48, "l0_k": 16, "l1_ka": 48, "l1_kb": 32, "l1_slots": slots}
    check(Matmul(100, 150, 130), "910B1", config | {"grid_m": 2, "swizzle": 2, "blocks": 4})


@pytest.mark.parametrize("split_k", [1, 2])
def test_staggered_cores_cover_all_of_k(split_k):
    tiling = {"tile_m": 32, "tile_n": 16, "l0_k": 32, "l1_ka": 64, "l1_kb": 96, "split_k": split_k}
    check(Matmul(20, 70, 1300), "910B1", tiling | {"stagger": 1, "blocks": 5})


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_misaligned_weights_are_offered_wide_tiles(chip, dtype):
    problem = Matmul(3, 25_001, 70, dtype)
    check(problem, chip, some_tilings(problem, chip, 1, lambda config: config["tile_n"] == 1024)[0])


def test_many_parts_of_k_share_the_buffers_of_their_sum():
    check(Matmul(5, 70, 1100), "910B1", {"tile_m": 16, "tile_n": 80, "split_k": 18, "blocks": 3})


@pytest.mark.parametrize(
    ("problem", "nbytes"),
    [
        (Matmul(128, 4096, 4096), 2 * 4096 * (4096 + 256)),  # all cores read one tall A
        (Matmul(2, 50257, 768), 2 * 50257 * 770),  # rows of B start anywhere in a line
        (Matmul(32, 256, 7168, transpose_b=True), 2 * 7168 * 288),  # so could parts of K
    ],
)
def test_defaults_are_near_the_roofline_of_awkward_shapes(problem, nbytes):
    chip = npusim.load_chip("910B1")
    run = npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **problem.default(chip))
    assert run.time_us < timing_of(run).launch_us + 1.5 * nbytes / chip.timing["hbm_rate"].value / 1000


def test_the_default_for_a_short_k_is_near_the_best():
    problem, chip = Matmul(256, 2048, 512, transpose_b=True), npusim.load_chip("910B1")
    assert time_of(problem, chip, problem.default(chip)) < 1.1 * npusim.tune(problem, chip=chip).best.time_us


def test_whole_and_ragged_tiles_take_turns_in_a_full_l0c():
    check(Matmul(136, 600, 70), "910B1", {"swizzle": 2, "blocks": 1})


@pytest.mark.parametrize("chip", ["910B4", "910_9391", "950DT_9571"])
def test_other_parts(chip):
    problem = Matmul(130, 70, 90)
    check(problem, chip, problem.default(npusim.load_chip(chip)))


@pytest.mark.parametrize("grid_m", [0, 1, 2, 3])
@pytest.mark.parametrize(("swizzle", "direction"), [(1, 0), (3, 0), (2, 1), (9, 1)])
def test_every_order_has_each_tile_once(grid_m, swizzle, direction):
    order = Order(2, 7, 5, swizzle, direction, grid_m, cores=6)
    by_core = [list(order.tiles(core)) for core in range(6)]
    assert sorted(tile for tiles in by_core for tile in tiles) == list(np.ndindex(2, 7, 5))
    assert max(map(len, by_core)) == order.waves


def test_the_swizzle_goes_to_and_fro_in_bands():
    tiles = [tile[1:] for tile in Order(1, 3, 2, 2, 0, 0, cores=1).tiles(0)]
    assert tiles == [(0, 0), (1, 0), (0, 1), (1, 1), (2, 1), (2, 0)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_is_correct_notices_one_wrong_element(dtype):
    problem = Matmul(20, 30, 200, dtype)
    arguments = problem.arguments(3)
    npusim.simulate(problem.kernel, *arguments, **problem.default(npusim.load_chip("910B1")))
    assert problem.is_correct(arguments)
    arguments[2][0, 7, 9] += 1
    assert not problem.is_correct(arguments)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_large_matmul_has_500_distinct_tilings(chip):
    tilings = [tuple(config.items()) for config in Matmul(4096, 4096, 4096).tilings(npusim.load_chip(chip))]
    assert len(set(tilings)) == len(tilings) >= 500


def test_the_rough_estimate_follows_the_simulator_and_the_chip():
    problem, chip = Matmul(512, 384, 640), npusim.load_chip("910B1")
    config = problem.default(chip)
    for each in (chip, chip.with_timing(hbm_rate=200), chip.with_timing(l1_to_l0b_rate=16)):
        assert problem.rough_time_us(config, each) == pytest.approx(time_of(problem, each, config), rel=0.2)
    others = [time_of(problem, chip, other) for other in some_tilings(problem, "910B1", 6)]
    assert time_of(problem, chip, config) < 1.05 * min(others)


def test_equivalents_of_the_published_tiling():
    config = {"l1_ka": 512, "l1_kb": 256, "grid_m": 4, "swizzle_direction": 1, "blocks": 24}
    terms = Matmul(8192, 8192, 8192).equivalents(config, npusim.load_chip("910B1"))
    assert set(terms["TCubeTiling"].split(", ")) >= {
        "used_core_num=24", "single_core_m=2048", "single_core_n=1536", "single_core_k=8192", "base_m=128",
        "base_n=256", "base_k=64", "step_k_a=8", "step_k_b=4", "depth_a1=16", "depth_b1=8", "db_l0c=1",
    }  # fmt: skip
    assert "L0TileShape = GemmShape<128, 256, 64>" in terms["Tile shapes"]
    assert "Swizzle<1, 1>" in terms["Tile shapes"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tile_m": 100}, "tile_m is 100, but must be a positive multiple of 16"),
        ({"l1_ka": 96}, "l1_ka is 96, but must be a positive multiple of 64"),
        ({"l1_slots": 4}, "l1_slots is 4, outside 1 to 3"),
        ({"grid_m": 3, "blocks": 4}, "does not divide the 4 blocks"),
        ({"split_k": 2}, "split_k needs"),
        ({"tilem": 16}, "Did you mean 'tile_m'"),
    ],
)
def test_a_tiling_that_makes_no_sense_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        time_of(Matmul(64, 64, 64), "910B1", change)


def test_a_tiling_that_overflows_a_buffer_is_a_finding():
    problem = Matmul(64, 64, 64)
    run = npusim.estimate(problem.kernel, *problem.arguments(), tile_m=256, tile_n=256)
    assert {finding.kind for finding in run.errors} == {"capacity"}


def test_bad_shapes_and_chips_are_refused():
    with pytest.raises(InputError, match="n is 0"):
        Matmul(1, 0, 1)
    with pytest.raises(InputError, match="Did you mean 'float16'"):
        Matmul(1, 1, 1, "flaot16")
    with pytest.raises(InputError, match="not for 310P3"):
        Matmul(1, 1, 1).tilings(npusim.load_chip("310P3"))
    with pytest.raises(InputError, match="tensors take"):
        Matmul(10**6, 10**6, 10**6).tilings(npusim.load_chip("910B1"))


def test_the_cube_tiling_keeps_to_the_rules_of_the_library():
    """It has at most two slots, and 2 panels of A would not divide 3 of B."""
    config = {"tile_n": 64, "l1_ka": 512, "l1_kb": 256, "l1_slots": 3, "blocks": 1}
    terms = Matmul(128, 64, 640).equivalents(config, npusim.load_chip("910B1"))
    assert set(terms["TCubeTiling"].split(", ")) >= {"step_k_a=4", "step_k_b=4", "depth_a1=8", "depth_b1=8"}


def test_sizes_may_be_numpy_integers():
    chip = npusim.load_chip("910B1")
    assert Matmul(*np.int16([300, 200, 100])).default(chip) == Matmul(300, 200, 100).default(chip)
