import numpy as np
import pytest

import npusim
from npusim import InputError
from npusim.kernels import PagedAttention
from npusim.kernels.attention.tiling import Shape
from npusim.kernels.paged.tiling import MOST_PARTS, PagedTiling

B, A5 = "910B1", "950PR_9589"


def check(problem, chip, config):
    """Against a reference that looks up key after key. What no request owns is NaN."""
    arguments = problem.arguments(0)
    q, k, v, out, table, lengths = arguments[:6]
    q *= 3  # so that the parts of a split have very different weights
    places = [np.divmod(np.arange(length), problem.block_size) for length in lengths]
    places = [(row[pages], rows) for row, (pages, rows) in zip(table, places, strict=True)]
    for pages, rows in places:
        k[pages[-1], :, rows[-1] + 1 :] = v[pages[-1], :, rows[-1] + 1 :] = np.nan
    run = npusim.simulate(problem.kernel, *arguments, chip=chip, **config)
    assert list(run.findings) == [], config
    for request, head in np.ndindex(q.shape[:2]):
        (pages, rows), shared = places[request], head * problem.kv_heads // problem.heads
        keys, values = (cache[pages, shared, rows].astype(np.float64) for cache in (k, v))
        weights = np.exp(keys @ q[request, head].astype(np.float64) / np.sqrt(problem.head_dim))
        exact = weights @ values[:, : problem.value_dim] / weights.sum()
        tolerance = 3e-3 if problem.dtype == "float16" else 2e-2
        np.testing.assert_allclose(out[request, head].astype(np.float64), exact, atol=tolerance)
    assert problem.is_correct(arguments)
    out[-1, -1, -1] += 0.1
    assert not problem.is_correct(arguments)
    return run


@pytest.mark.parametrize(("chip", "on_chip"), [(B, 0), (A5, 0), (A5, 1)])
@pytest.mark.parametrize(("split", "lookahead"), [(0, 0), (1, 1), (1, 2)])
def test_grouped_heads_and_uneven_lengths(chip, on_chip, split, lookahead):
    problem = PagedAttention([203, 1, 77], heads=22, kv_heads=2, head_dim=40, value_dim=24, block_size=48)
    config = {"tile_keys": 64, "l1_keys": 32, "lookahead": lookahead, "split_keys": split, "blocks": 5}
    check(problem, chip, {**config, "on_chip": on_chip})


@pytest.mark.parametrize("heads", [1, 17, 35])
def test_on_chip_only_the_queries_and_the_cache_are_read_and_only_the_output_is_written(heads):
    problem = PagedAttention([150, 3, 40], heads, kv_heads=1, head_dim=24, block_size=16)
    config = {"tile_q": 32 if heads > 32 else 16, "tile_keys": 32, "l1_keys": 16, "l1_slots": 5}
    run = check(problem, A5, {**config, "on_chip": 1, "split_keys": 0, "blocks": 1})
    assert run.traffic["GM->L1"] == 2 * 24 * (3 * heads + 2 * 193 * (1 + (heads > 1)))
    assert {path for path in run.traffic if "GM" in path} == {"GM->L1", "UB->GM"}


def test_on_chip_is_refused_on_a_910b():
    problem = PagedAttention([40])
    with pytest.raises(InputError, match="only the 950"):
        npusim.estimate(problem.kernel, *problem.arguments(), chip=B, on_chip=1, blocks=1)


def test_a_core_with_more_blocks_of_queries_than_l1_holds():
    check(PagedAttention([5, 20, 1] * 3, heads=6, kv_heads=2, head_dim=16), B, {"blocks": 1})


@pytest.mark.parametrize(("chip", "dtype"), [(B, "bfloat16"), (A5, "float16")])
def test_mla_reads_its_values_from_the_keys(chip, dtype):
    problem = PagedAttention([300, 45], heads=20, kv_heads=1, head_dim=576, value_dim=512, dtype=dtype)
    arguments = problem.arguments()
    assert arguments[1] is arguments[2]
    check(problem, chip, problem.default(npusim.load_chip(chip)))


@pytest.mark.parametrize("chip", [B, A5])
@pytest.mark.parametrize(
    ("tile_keys", "lookahead", "l1_slots", "reuses"),
    [(32, 2, 4, True), (32, 1, 3, True), (96, 0, 4, True), (64, 1, 4, False), (32, 1, 1, False)],
)
def test_mla_takes_its_values_from_l1_if_a_slot_is_to_spare(chip, tile_keys, lookahead, l1_slots, reuses):
    problem = PagedAttention([203, 1, 77], heads=5, kv_heads=1, head_dim=80, value_dim=48, block_size=48)
    config = {"tile_keys": tile_keys, "l1_keys": 32, "lookahead": lookahead, "l1_slots": l1_slots}
    run = check(problem, chip, {**config, "split_keys": 0, "blocks": 2})
    queries, keys, probabilities, values = 3 * 5 * 80, 281 * 80, 5 * 281, 281 * 48
    assert run.traffic["GM->L1"] == 2 * (queries + keys + probabilities + values * (not reuses))


def test_many_wide_parts_are_merged_in_columns():
    problem = PagedAttention([700], heads=2, kv_heads=1, head_dim=500)
    check(problem, B, {"tile_keys": 32, "blocks": 24})


def test_more_cores_than_keys():
    check(PagedAttention([40], heads=33, kv_heads=1, head_dim=16), B, {"blocks": 24})


@pytest.mark.parametrize("chip", [B, A5])
@pytest.mark.parametrize(("lengths", "kv_heads"), [([32768], 1), ([9000, 17, 800, 2500], 2)])
def test_long_requests_are_shared_and_near_the_roofline(chip, lengths, kv_heads):
    problem, chip = PagedAttention(lengths, 8 * kv_heads, kv_heads), npusim.load_chip(chip)
    config = problem.default(chip)
    run = npusim.estimate(problem.kernel, *problem.arguments(), chip=chip, **config)
    roofline_us = sum(lengths) * kv_heads * 128 * 2 * 2 / chip.timing["hbm_rate"].value / 1000
    launch = {"chip": chip, "blocks": config["blocks"], "kernel_type": run.kernel_type}
    launch_us = npusim.estimate(npusim.asc.jit(_nothing), **launch).time_us
    assert config["split_keys"] and run.time_us < 1.5 * roofline_us + launch_us


def _nothing():
    pass


@pytest.mark.parametrize("cores", [1, 3, 24])
@pytest.mark.parametrize("split", [0, 1])
def test_every_key_goes_to_one_core(cores, split):
    lengths = (5000, 1, 33, 640)
    shares = PagedTiling(tile_keys=80, split_keys=split).shares(
        Shape(8, 20, 5000, 64, False, 64), lengths, cores
    )
    taken = [(*it[:2], key) for mine in shares.by_core for it in mine for key in range(it.first_key, it.stop)]
    assert sorted(taken) == [
        (h, top, key) for h in range(8) for top in (0, 16) for key in range(lengths[h // 2])
    ]
    assert all(sum(it.part is not None for it in mine) <= MOST_PARTS for mine in shares.by_core)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"lengths": [5, 0]}, r"lengths\[1\] is 0"),
        ({"heads": 6, "kv_heads": 4}, "multiple of the 4 kv_heads"),
        ({"head_dim": 576}, "value_dim is 576, outside 1 to 512"),
        ({"lengths": [2**30], "block_size": 1}, "block table"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(InputError, match=message):
        PagedAttention(**{"lengths": [5], **fields})
