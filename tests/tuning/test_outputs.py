"""A tiling that skips outputs, or races through shared memory, never wins."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import LogicalTensorData, RawTensorData
from npusim.runtime.host import hosting
from npusim.tuning.arguments import Arguments
from npusim.tuning.goldens import read_goldens
from npusim.tuning.launches import LaunchTuner
from npusim.tuning.settings import searching
from tests.tuning.doubling import double

LENGTH = 7936  # 31 tiles of 256
TILES = {"tile": [256, 1024, 4096]}


def tune(x, y, length=LENGTH, kernel=double, **settings):
    return npusim.tune(kernel, x, y, length, **{"space": TILES, "jobs": 1, **settings})


def tune_launch(*arguments, kernel=double, check=True):
    searches = []
    with searching(observer=searches.append, jobs=1), hosting(before_launch=LaunchTuner(TILES, None, check)):
        npusim.estimate(kernel, *arguments, 256)
    return searches[0]


def values(scale, length=LENGTH):
    return np.random.default_rng(0).random(length, np.float32) * np.float32(scale)


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize("scale", [1e-30, 2e-4, 1e30])
def test_goldens_reject_a_skipped_tail_at_any_scale(scale, prune):
    x = values(scale)
    search = tune(x, np.zeros_like(x), goldens={"y": 2 * x}, prune=prune)
    assert search.best.config == {"tile": 256} and search.rejections == {"wrong-output": 2}


def test_a_skipped_output_is_wrong_however_near_it_lies_to_its_golden():
    x = values(1)
    search = tune(x, 2 * x * np.float32(1.00001), goldens={"y": 2 * x}, space={"tile": [1024]})
    assert search.best is None and "768 of its elements are never written" in search.trials[0].reason


def test_a_skipped_tail_whose_golden_is_zero_is_found_too():
    x = values(1)
    x[4096:] = 0
    search = tune(x, np.zeros_like(x), goldens={"y": 2 * x})
    assert search.best.config == {"tile": 256}
    assert "writes 16,384 B of y, where tile=" in search.trials[2].reason


def test_an_output_that_no_tiling_fills_may_match_its_golden():
    x = values(1, 8192)
    golden = np.append(2 * x, np.zeros(64, np.float32))
    assert not tune(x, np.zeros_like(golden), 8192, goldens={"y": golden}).rejections


@pytest.mark.parametrize("make", [np.zeros, npusim.empty])
def test_a_baseline_needs_no_data_to_reject_a_skipped_tail(make):
    search = tune(make(LENGTH, "float32"), make(LENGTH, "float32"), baseline={"tile": 256})
    assert search.best is search.baseline
    assert (
        "never writes 3,072 B of y that the baseline writes: bytes 28,672-31,743" in search.trials[1].reason
    )
    assert "not compared: no goldens were given. It writes every byte" in str(search)


def test_with_no_reference_a_winner_that_writes_less_draws_a_warning_and_an_idle_one_loses():
    arguments = values(1), np.zeros(LENGTH, np.float32)
    for prune in (False, True):
        search = tune(*arguments, space={"tile": [256, 4096, 8192]}, prune=prune)
        assert search.best.config == {"tile": 4096} and search.trials[-1].rule == "wrong-output"
    assert "writes only 16,384 B of y, where tile=256 writes 31,744 B" in str(tune(*arguments))
    assert tune(*arguments, baseline={"tile": 256}, goldens=False).best.config == {"tile": 4096}


@pytest.mark.parametrize(
    ("x", "why"),
    [
        (values(2e-4), None),
        (np.zeros(LENGTH, np.float32), "changes no value"),
        (npusim.empty(LENGTH, "float32"), "npusim.empty"),
    ],
)
def test_a_scripts_launch_is_the_reference_or_the_report_says_why_not(x, why):
    search = tune_launch(x, np.zeros(LENGTH, np.float32), LENGTH)
    assert search.best.config == {"tile": 256}
    assert "outputs match" in str(search) if why is None else why in search.notes[0]


@asc.jit
def staged(x, y, length: int, space, tile: int):
    for start in range(0, length, tile):
        double(x + start, space, tile, tile)
        double(space, y + start, tile, tile)


def test_a_workspace_may_depend_on_the_tiling():
    x = values(1, 8192)
    search = tune_launch(x, np.zeros_like(x), 8192, np.zeros_like(x), kernel=staged)
    assert not search.rejections and search.best.checked == "outputs"
    assert "The baseline reads space" in search.notes[0]


@pytest.mark.parametrize(
    ("dtype", "passes", "fails"),
    [(np.float32, 5e-4, 5e-3), (np.float16, 2e-3, 2e-2), (ml_dtypes.bfloat16, 0.01, 0.1)],
)
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_one_element_out_of_tolerance_is_enough(dtype, passes, fails, scale):
    golden = ((1 + values(1, 100_000)) * scale).astype(dtype)
    golden[7] = 60_000  # which must not widen the tolerance of the rest
    before = Arguments((golden, np.zeros_like(golden)), {})
    check = read_goldens({"y": golden}, {}, double, before)

    def verdict(error):
        output = golden.copy()
        output[5] = float(output[5]) * (1 + error)
        return check.mismatch(before, Arguments((golden, output), {}), {})

    assert verdict(passes) is None and "first at [5]" in verdict(fails)


SHIFTED = {"space": {"tile": [1024], "blocks": [1, 8]}}


def shifted(window):
    return window[64:], window[:8192], 8192


def test_overlap_survives_goldens_and_kept_trials():
    window = np.arange(8192 + 64, dtype=np.float32)
    apart = tune(*(np.copy(it) for it in shifted(window)[:2]), 8192, **SHIFTED, cache=True)
    assert apart.best.config["blocks"] == 8
    assert tune(*shifted(window), **SHIFTED, cache=True).best.config["blocks"] == 1
    assert tune(*shifted(window), **SHIFTED, goldens={"y": 2 * window[64:]}).best.config["blocks"] == 1
    assert np.array_equal(window, np.arange(8192 + 64))


def test_overlap_survives_workers():
    window = np.arange(8192 + 64, dtype=np.float32)
    assert tune(*shifted(window), **SHIFTED, jobs=2).best.config["blocks"] == 1


@pytest.mark.parametrize("duplicate", [Arguments.copied, lambda it: pickle.loads(pickle.dumps(it))])
def test_copies_of_any_kind_of_view_share_memory_as_the_originals_do(duplicate):
    torch = pytest.importorskip("torch")
    a = np.zeros((4, 4), np.float32)
    raw = RawTensorData.from_numpy(a)
    views = [
        a[::-1].T,
        np.broadcast_to(a[2], (3, 4)),
        torch.from_numpy(a)[2],
        LogicalTensorData(raw, (2, 2), None, (2, 1)),
    ]
    twin = duplicate(Arguments([a, *views], {"y": npusim.unwritten(a), "list": npusim.tensor_list(raw)}))
    whole, *copies = twin.positional
    whole[2, 1] = 5
    assert not a.any() and twin.keywords["y"].tensor is whole
    a[2, 1] = 5
    for copy, view in zip([*copies, *twin.keywords["list"].tensors], [*views, raw], strict=True):
        assert np.array_equal(np.asarray(copy), np.asarray(view))


def test_a_search_says_what_it_ignored():
    search = tune(values(1, 8192), values(1, 8192), 8192, flaw="races", options=npusim.Options(ignore="race"))
    assert search.best.ignored and f"were ignored: {search.best.ignored[0]}" in str(search)


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min])
def test_a_mask_does_not_widen_the_tolerance_of_the_values_beside_it(fill):
    golden = np.where(np.arange(LENGTH) % 4, np.float32(fill), 1 + values(1))
    before = Arguments((golden, np.zeros_like(golden)), {})
    check, output = read_goldens({"y": golden}, {}, double, before), golden.copy()
    assert check.mismatch(before, Arguments((golden, output), {}), {}) is None
    output[4] += 0.1
    assert "first at [4]" in check.mismatch(before, Arguments((golden, output), {}), {})
