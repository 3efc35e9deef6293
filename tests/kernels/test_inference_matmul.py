"""Weights in NZ, a bias, scales, fp8 and groups. The expected values are worked out here, not by `is_correct`."""

import random

import numpy as np
import pytest

import npusim
from npusim import InputError
from npusim.kernels import GroupedMatmul, Matmul
from npusim.layouts import nz_to_nd

B, A5 = "910B1", "950PR_9589"
KINDS = [
    (B, {"weight_format": "NZ", "bias": True}),
    (B, {"dtype": "float32", "weight_format": "NZ", "transpose_b": True, "bias": True}),
    (B, {"dtype": "int8", "bias": True}),
    (B, {"dtype": "int8", "dequant": "per_channel", "weight_format": "NZ", "bias": True}),
    (B, {"dtype": "int8", "dequant": "per_channel", "result_dtype": "bfloat16", "bias": True}),
    (B, {"dtype": "int8", "dequant": "per_token", "weight_format": "NZ", "transpose_b": True, "bias": True}),
    (B, {"dtype": "int8", "dequant": "per_token", "wide_output": True}),
    (A5, {"dtype": "bfloat16", "weight_format": "NZ", "bias": True}),
    (A5, {"dtype": "int8", "dequant": "per_channel", "transpose_b": True}),
    (A5, {"dtype": "float8_e5m2", "weight_format": "NZ", "result_dtype": "bfloat16", "bias": True}),
    (A5, {"dtype": "float8_e4m3fn", "dequant": "per_token", "bias": True}),
]


def check(problem, chip, config):
    arguments = problem.arguments(1)
    arguments[2][...] = 77
    run = npusim.simulate(problem.kernel, *arguments, chip=chip, **config)
    assert list(run.findings) == [], config
    named = dict(zip(problem.kernel.fn.__code__.co_varnames, arguments, strict=False))
    n, k, b = problem.n, problem.k, named["b"]
    if problem.weight_format == "NZ":
        b = nz_to_nd(b, (len(b), n, k) if problem.transpose_b else (len(b), k, n))
    b = (b.swapaxes(1, 2) if problem.transpose_b else b).astype(np.float64)
    which = np.repeat(np.arange(len(b)), getattr(problem, "rows", None) or problem.m)
    exact = np.einsum("mk,mkn->mn", named["a"].reshape(-1, k).astype(np.float64), b[which])
    bias = named["bias"][which] if problem.bias else 0
    if problem.dequant == "per_token":
        exact = exact * named["scales"][which] * named["token_scales"].reshape(-1, 1) + bias
    elif problem.dequant:
        scales = named["scales"]
        exact = (exact + bias) * (scales if scales.ndim == 2 else scales.view(np.float32)[..., 0])[which]
    else:
        exact = exact + bias
    c = named["c"].reshape(-1, n)
    tolerance = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 1e-5, "int32": 0}[c.dtype.name]
    np.testing.assert_allclose(c.astype(np.float64), exact, tolerance, 1e-4, err_msg=str(config))
    assert problem.is_correct(arguments)
    c[-1, -1] = c[-1, -1] * 2 + 1
    assert not problem.is_correct(arguments)
    return run


@pytest.mark.parametrize(("chip", "kind"), KINDS, ids=str)
def test_ragged_tiles_that_follow_each_other_on_one_core(chip, kind):
    small = {"tile_m": 16, "tile_n": 32, "l0_k": 32, "l1_ka": 64, "l1_kb": 32, "blocks": 2}
    check(Matmul(21, 75, 101, batch=2, **kind), chip, small)
    check(GroupedMatmul([0, 19, 0, 1, 16, 0], 41, 27, **kind), chip, small | {"l1_slots": 3})


@pytest.mark.parametrize(("chip", "kind"), KINDS, ids=str)
def test_a_split_of_k(chip, kind):
    problem = GroupedMatmul([3, 0, 18], 45, 1031, **kind)
    tilings = [config for config in problem.tilings(npusim.load_chip(chip)) if config["split_k"] > 1]
    check(problem, chip, random.Random(str(kind)).choice(tilings) | {"blocks": 3})


def test_a_split_of_k_lifts_the_limit_that_bias_and_scales_set_on_the_tile():
    problem = Matmul(5, 2100, 1031, "int8", dequant="per_channel", bias=True)
    wide = [config for config in problem.tilings(npusim.load_chip(B)) if config["tile_n"] > 256]
    assert wide and all(config["split_k"] > 1 for config in wide)
    check(problem, B, wide[-1])


@pytest.mark.parametrize(("chip", "kind"), [KINDS[3], KINDS[5], KINDS[10]], ids=str)
def test_the_default_of_a_wide_product(chip, kind):
    problem = Matmul(37, 1301, 70, **kind)
    check(problem, chip, problem.default(npusim.load_chip(chip)))


def test_nz_bands_that_lie_further_apart_than_a_16_bit_gap():
    problem = Matmul(1, 66_000, 17, transpose_b=True, weight_format="NZ")
    check(problem, B, {"tile_m": 16, "tile_n": 400, "l0_k": 32, "l1_ka": 32, "l1_kb": 32})


def test_an_empty_group_costs_no_weights():
    problem = GroupedMatmul([16, 0, 0, 16], 64, 64)
    run = npusim.estimate(problem.kernel, *problem.arguments(), tile_m=16, tile_n=64, blocks=2)
    assert run.traffic["GM->L1"] == 2 * (32 * 64 + 2 * 64 * 64)


def test_choices_may_have_any_spelling():
    assert Matmul(1, 1, 1, "fp8", weight_format="nz", dequant="Per-Token") == Matmul(
        1, 1, 1, "float8_e4m3fn", weight_format="NZ", dequant="per_token"
    )
    assert GroupedMatmul(np.array([1, 2]), 1, 1, dequant="none") == GroupedMatmul((1, 2), 1, 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Matmul(1, 1, 1, weight_format="ZN"), "weight_format is 'ZN', not one of ND, NZ"),
        (lambda: Matmul(1, 1, 1, "int8", dequant="per_tokn"), "Did you mean 'per_token'"),
        (lambda: Matmul(1, 1, 1, dequant="per_token"), "dequant is for int8 and fp8"),
        (lambda: Matmul(1, 1, 1, "int8", result_dtype="bf16"), "this product gives int32"),
        (lambda: Matmul(1, 1, 1, "fp8").default(npusim.load_chip(B)), "910B1 does not multiply float8"),
        (lambda: GroupedMatmul([], 1, 1), "one or more whole numbers"),
        (lambda: GroupedMatmul(8, 1, 1), "rows must be a list"),
        (lambda: GroupedMatmul([4, -1], 1, 1), r"rows\[1\] is -1"),
        (lambda: GroupedMatmul([0, 0], 1, 1), "nothing to multiply"),
        (lambda: GroupedMatmul([1], 1, 1, repeat=10**9), "number of experts"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        make()
