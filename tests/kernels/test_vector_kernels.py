import random
import runpy
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim import InputError
from npusim.chip import Buffer
from npusim.kernels import Copy, Elementwise, Softmax, SplitV, Transpose
from npusim.kernels.elementwise import OPERATIONS

on_both_chips = pytest.mark.parametrize(
    "chip", [npusim.load_chip("910B1"), npusim.load_chip("950PR_9589")], ids=["910B", "950"]
)
A2 = npusim.load_chip("910B1")

ONE_OF_EACH = [
    Copy(9, 33, 50, 41),
    Transpose(9, 33),
    Elementwise(333),
    Softmax(9, 33),
    SplitV((9, 33), (4, -1)),
]
RAGGED = [
    Copy(1, 1),
    Copy(37, 333, dtype="bool"),
    Copy(37, 333, 400, 341, "bfloat16"),
    Copy(5000, 1, 3, dtype="int8"),
    Copy(3, 5, 70_001, 2**21 + 1, "int64"),
    Transpose(1, 1),
    Transpose(1, 300, "uint8"),
    Transpose(300, 1),
    *(Transpose(70, 133, dtype) for dtype in ("int8", "bfloat16", "float32")),
    Elementwise(1),
    *(Elementwise(3001, op, ("float16", "bfloat16", "float32")[k % 3]) for k, op in enumerate(OPERATIONS)),
    Elementwise(3001, "exp", "bfloat16"),
    Softmax(1, 1),
    Softmax(300, 1, "bfloat16"),
    Softmax(19, 133),
    Softmax(3, 2500, "float32"),
    Softmax(1, 140_001, "bfloat16"),  # longer than UB
    SplitV((1,), (1,)),
    SplitV((10_001,), (3, -1), dtype="int64"),
    SplitV((33, 7, 5), (1, 0, -1, 2), 1, "int8"),
]


def simulate(problem, chip, config, arguments=None):
    arguments = arguments or problem.arguments(seed=1)
    run = npusim.simulate(problem.kernel, *arguments, chip=chip, **config)
    assert not run.findings, config
    return arguments


@on_both_chips
@pytest.mark.parametrize("problem", RAGGED, ids=repr)
def test_the_default_and_a_random_tiling_equal_numpy(problem, chip):
    tilings = list(problem.tilings(chip))
    assert len({tuple(config.items()) for config in tilings}) == len(tilings)
    for config in (problem.default(chip), random.Random(f"{problem}{chip}").choice(tilings)):
        assert problem.is_correct(simulate(problem, chip, config)), config


@on_both_chips
@pytest.mark.parametrize("seed", range(20))
def test_tiles_of_any_size_equal_numpy(seed, chip):
    pick = random.Random(seed).randint
    rows, cols, dtype = pick(1, 40), pick(1, 200), ("float16", "float32", "bfloat16")[seed % 3]
    flat = {"tile": pick(100, 900)}
    matrix = {"tile_rows": pick(rows // 3 + 1, 45), "tile_cols": pick(cols // 3 + 1, 150)}
    problem, tile = [
        (Copy(rows, cols, cols + pick(0, 9), cols + pick(1, 9), dtype), matrix),
        (Transpose(rows, cols, "int8" if dtype == "bfloat16" else dtype), matrix),
        (Elementwise(rows * cols, "sub", dtype), flat),
        (Softmax(rows, cols, dtype), matrix),
    ][seed % 4]
    config = {**tile, "buffers": pick(1, 3), "blocks": pick(1, 5)}
    assert problem.is_correct(simulate(problem, chip, config)), config


@on_both_chips
@pytest.mark.parametrize("seed", range(15))
def test_split_v_equals_np_split(seed, chip):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 14, seed % 4 + 1))
    axis = int(rng.integers(-len(shape), len(shape)))
    ends = np.sort(rng.integers(0, shape[axis] + 1, rng.integers(0, 5)))
    dtype = ("int8", "float16", "bfloat16", "float32", "int64")[seed % 5]
    problem = SplitV(shape, tuple(np.diff([0, *ends, shape[axis]])), axis, dtype)
    config = {"tile": int(rng.integers(20, 400)), "buffers": 1 + seed % 2, "blocks": int(rng.integers(1, 8))}
    x, _, _, *pieces = simulate(problem, chip, config)
    for piece, expected in zip(pieces, np.split(x, ends, axis), strict=True):
        np.testing.assert_array_equal(piece, expected, strict=True)


@on_both_chips
@pytest.mark.parametrize(
    ("problem", "tile_rows", "tile_cols"),
    [
        (Transpose(3, 4100), 3, 2049),
        (Transpose(2, 1500, "float32"), 2, 1000),
        (Softmax(255, 3), 255, 3),
        (Softmax(2, 2040, "float32"), 2, 2040),  # the widest stride
        (Softmax(2, 2041, "float32"), 2, 2041),
        (Softmax(1, 16_449), 1, 16_449),  # more repeats than one instruction has
    ],
    ids=repr,
)
def test_tiles_at_the_limits_of_the_instructions(problem, tile_rows, tile_cols, chip):
    config = {"tile_rows": tile_rows, "tile_cols": tile_cols, "buffers": 1}
    assert problem.is_correct(simulate(problem, chip, config))


@on_both_chips
@pytest.mark.parametrize("tile_cols", [64, 200])
def test_softmax_of_masked_and_huge_values(tile_cols, chip):
    x = np.full((3, 200), -np.inf, np.float32)
    x[0, [150, 199]] = 7
    x[1] = np.where(np.arange(200) == 70, 3e38, -3e38)
    x[2, :4] = -1e30
    expected = np.zeros_like(x)
    expected[0, [150, 199]], expected[1, 70], expected[2, :4] = 0.5, 1, 0.25
    y = np.ones_like(x)
    simulate(Softmax(3, 200), chip, {"tile_rows": 2, "tile_cols": tile_cols, "buffers": 2}, (x, y, 3, 200))
    np.testing.assert_array_equal(y, expected)


@on_both_chips
def test_a_pitch_beyond_32_bits(chip):
    problem = Copy(3, 5, src_pitch=2**31 + 7)
    config = {"tile_rows": 3, "tile_cols": 5, "buffers": 1}
    run = npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config)
    assert (run.findings, run.traffic) == ([], {"GM->UB": 30, "UB->GM": 30})


@pytest.mark.parametrize(("problem", "output"), [*zip(ONE_OF_EACH, (1, 1, 2, 1, -1), strict=True)], ids=repr)
def test_one_wrong_element_is_noticed(problem, output):
    arguments = simulate(problem, A2, problem.default(A2))
    arguments[output].reshape(-1)[-1] += 0.25
    assert not problem.is_correct(arguments)


def test_a_copy_that_writes_between_the_rows_is_noticed():
    problem = Copy(9, 33, dst_pitch=41)
    arguments = simulate(problem, A2, problem.default(A2))
    arguments[1][33] = 1
    assert not problem.is_correct(arguments)


@on_both_chips
@pytest.mark.parametrize(
    "problem",
    [
        Copy(300, 1001, 1024),
        Transpose(500, 333, "int8"),
        Elementwise(300_001, dtype="bfloat16"),
        Softmax(101, 1001),
        SplitV((300, 1001), (1, -1), 1),
    ],
    ids=repr,
)
def test_large_tilings_fit_and_the_rough_time_ranks(problem, chip):
    tilings = list(problem.tilings(chip))
    fullest = max(tilings, key=problem._ub_bytes)
    sample = [fullest, *random.Random(0).sample(tilings, 7), problem.default(chip)]
    runs = [npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config) for config in sample]
    assert not any(run.findings for run in runs)
    assert chip.usable(Buffer.UB) / 2 < runs[0].peak_bytes["UB"] <= chip.usable(Buffer.UB)
    times = np.array([run.time_us for run in runs])
    rough = np.array([problem.rough_time_us(config, chip) for config in sample])
    assert np.corrcoef(np.log(times), np.log(rough))[0, 1] > 0.9
    assert times[-1] < 1.25 * times.min()


def test_the_rough_time_follows_the_chip():
    problem = Elementwise(1 << 26)
    config = problem.default(A2)
    slower = A2.with_timing(hbm_rate=A2.timing["hbm_rate"].value / 2)
    assert problem.rough_time_us(config, slower) / problem.rough_time_us(config, A2) == pytest.approx(2, 0.1)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Transpose(10**6, 10**6).default(A2), "the tensors take 4,000,000,000,000 B"),
        (lambda: Copy(0, 4), "rows is 0, but must be at least 1"),
        (lambda: Copy(4, 2.5), "cols must be a whole number"),
        (lambda: Copy(4, 8, dst_pitch=7), "dst_pitch is 7, so rows of 8 elements would overlap"),
        (lambda: Copy(4, 8, dtype="int4"), "int4 has 4 bits"),
        (lambda: Transpose(4, 8, "int64"), "elements of 1, 2, 4 bytes"),
        (lambda: Elementwise(8, "mult"), "Did you mean 'mul'"),
        (lambda: Softmax(4, 8, "int8"), "takes float16, bfloat16, float32, not int8"),
        (lambda: Softmax(4, 8, "flaot16"), "flaot16"),
        (lambda: SplitV((4, 8), (3, 4), 1), "sum to 7, but axis 1 has 8"),
        (lambda: SplitV((4, 8), (4,), 2), "split_dim"),
        (lambda: SplitV((4, 8), (-1, -1)), "-1"),
        (lambda: SplitV((4, 0), (4,)), "is empty"),
    ],
)
def test_bad_fields_are_refused(make, words):
    with pytest.raises(InputError, match=words):
        make()


def test_spellings_of_one_problem_are_equal():
    assert SplitV([4, 8], [1, 3], dtype=np.float16) == SplitV((4, 8), (1, 3), dtype="FP16")


def test_the_example_shows_what_unaligned_pieces_cost(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/split_v.py"))["main"](rows=8192)
    lines = capsys.readouterr().out.replace(",", "").splitlines()[2:]
    padding, times = ([float(line.split()[column]) for line in lines] for column in (-2, -1))
    assert padding == [0, 0, 8192 * 32, 0, 8192 * 8 * 32]
    assert times[0] < times[2] < times[4]
