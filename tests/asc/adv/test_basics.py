"""The vector calls of `asc.adv`, against numpy and the standard library."""

import math

import numpy as np
import pytest

import npusim
from npusim import asc
from tests.asc.test_vector import computed, launch, spare
from tests.isa.vector.bench import noise, rules, zeros


def slope_of_lgamma(x):
    return (math.lgamma(x + 1e-6) - math.lgamma(x - 1e-6)) / 2e-6


REFERENCES = {
    "digamma": slope_of_lgamma,
    "frac": lambda x: math.modf(x)[0],
    "round": round,
    "sign": lambda x: math.copysign(1, x),
}
DOMAINS = {"acos": (-1, 1), "asin": (-1, 1), "atanh": (-1, 1), "acosh": (1, 9), "log": (0, 9)}
NAMES = (
    "acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc exp floor frac lgamma log round sign "
    "sin sinh tan tanh trunc"
)


@pytest.mark.parametrize("name", NAMES.split())
def test_maths(name):
    x = noise(64, "f4", 0, *DOMAINS.get(name, (-4, 4)))
    if name == "round":
        x[:4] = [0.5, 1.5, 2.5, -2.5]
    reference = REFERENCES.get(name) or getattr(math, name)
    result = computed(lambda z, a, _: getattr(asc.adv, name)(z, a), x, x)
    np.testing.assert_allclose(result, [reference(value) for value in x.tolist()], rtol=1e-6, atol=1e-7)


def test_power_and_xor():
    x, y = noise(64, "f2", low=0), noise(64, "f2", 1, -2, 2)
    np.testing.assert_allclose(computed(asc.adv.power, x, x, y), x.astype("f8") ** y, rtol=1e-3)
    x, y = np.array([2, -3, 5, 1, -1, -1, 7, 0], "i4"), np.array([10, 3, -1, -4, -3, -2, 0, 2], "i4")
    assert computed(asc.adv.power, x, x, y).tolist() == [1024, -27, 0, 1, -1, 1, 1, 0]
    x, y = noise(64, "i2", 0, -999, 999), noise(64, "i2", 1, -999, 999)
    np.testing.assert_array_equal(computed(asc.adv.xor, x, x, y), x ^ y)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_quant_works_in_float16(dtype):
    x = noise(4096, dtype, low=-70, high=70)
    expected = np.rint(x.astype("f2") * np.float16(2) + np.float16(0.9)).clip(-128, 127).astype("i1")
    config = asc.adv.QuantConfig(4096, 0, 0, 0)
    result = computed(lambda z, a, _: asc.adv.quant(z, a, 2.0, 0.9, config=config), expected, x)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 1e-3), ("f4", 1e-5)])
def test_softmax_in_place_on_padded_rows(dtype, tolerance):
    x = noise((2, 3, 48), dtype)
    live, per_block = x[..., :41].astype("f8"), 32 // x.itemsize
    powers = np.exp(live - live.max(-1, keepdims=True))

    def body(z, a, _):
        sums, maxima = spare(a.dtype, 6 * per_block), spare(a.dtype, 6 * per_block)
        asc.adds(z, a, 0, x.size)
        z.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, x.shape), asc.array(asc.int32, live.shape)))
        asc.adv.softmax(z, sums, maxima, z, asc.adv.SoftmaxTiling())
        np.testing.assert_array_equal(npusim.peek(maxima), live.max(-1).repeat(per_block))
        np.testing.assert_allclose(npusim.peek(sums), powers.sum(-1).repeat(per_block), rtol=tolerance)

    expected = powers / powers.sum(-1, keepdims=True)
    np.testing.assert_allclose(computed(body, x, x)[..., :41], expected, rtol=tolerance, atol=1e-7)


def test_rmsnorm_follows_its_tiling():
    x, gamma = noise((5, 32)), noise(32, seed=1)
    tiling = asc.adv.RmsNormTiling(
        h_length=32,
        original_h_length=30,
        reciprocal_of_h_length=1 / 30,
        loop_round=2,
        main_bs_length=2,
        input_tail_pos=128,
        tail_bs_length=1,
    )
    expected = x * gamma / np.sqrt((x[:, :30] ** 2).mean(1, keepdims=True) + 0.01)
    np.testing.assert_allclose(
        computed(lambda *t: asc.adv.rmsnorm(*t, 0.01, tiling), x, x, gamma), expected, rtol=1e-5
    )


def test_scratch_space_is_overwritten():
    def body(z, x, y):
        asc.adv.sin(z, x, temp_buffer=y.reinterpret_cast(asc.uint8))
        asc.add(z, z, y, 64)

    assert "uninitialised" in [
        finding.kind for finding in launch(body, zeros(64), noise(64), noise(64)).findings
    ]


def test_a_full_ub_leaves_no_scratch_space():
    def body(z, x, _):
        spare(asc.uint8, 192 * 1024 - 3 * 256)
        asc.adv.sin(z, x)

    assert "no-scratch" in [finding.rule for finding in launch(body, zeros(64), noise(64), noise(64)).errors]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda a, b, t: asc.adv.sin(a, b, temp_buffer=t), []),
        (lambda a, b, t: asc.adv.sin(a, a, temp_buffer=t), ["library-overlap"]),
        (lambda a, b, t: asc.adv.sin(a, b), ["library-overlap"]),
        (lambda a, b, t: asc.adv.softmax(a, a, a, b, asc.adv.SoftmaxTiling(), t), ["field-range"]),
        (lambda a, b, t: asc.adv.rmsnorm(a, b, b, 0.1, asc.adv.RmsNormTiling(), t), ["no-op"]),
    ],
)
def test_rules(call, expected):
    assert rules(call, zeros(64), noise(64), zeros(1024, "u1")) == expected
