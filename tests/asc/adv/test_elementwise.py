"""Activations and the 950's elementwise calls; scratch space and time."""

import math

import numpy as np
import pytest

from npusim import asc
from tests.asc.adv.kit import NEW, adv, check, launch, noise, on_both, rules

X, Y = noise(70), noise(70, seed=1)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


@on_both
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda z, x, _: adv.sigmoid(z, x, 70), sigmoid(X)),
        (lambda z, x, _: adv.silu(z, x, 70), X * sigmoid(X)),
        (lambda z, x, _: adv.swish(z, x, 0.5, 70), X * sigmoid(X / 2)),
        (lambda z, x, _: adv.gelu(z, x, 70), gelu(X)),
        (lambda z, x, _: adv.faster_gelu(z, x, 70), X * sigmoid(1.702 * X)),
        (lambda z, x, y: adv.swiglu(z, x, y, 2.0, 70), X * Y * sigmoid(2 * Y)),
        (lambda z, x, y: adv.geglu(z, x, y, 70), X * gelu(Y)),
        (lambda z, x, y: adv.reglu(z, x, y, 70), X * Y * (Y > 0)),
        (lambda z, x, y: adv.fmod(z, x, y, 70), X - np.trunc(X / Y) * Y),
        (lambda z, x, _: adv.power(z, 2.0, x, 70), np.exp2(X)),
        (lambda z, x, _: adv.power(z, x, 3.0, 70), X * X * X),
        (lambda z, x, _: adv.clamp_max(z, x, 1.0, 70), X.clip(None, 1)),
        (lambda z, x, _: adv.clamp_min(z, x, 1.0, 70), X.clip(1, None)),
    ],
)
def test_on_both_chips(chip, call, expected):
    check(call, expected, X, Y, chip=chip)


def test_faster_gelu_v2_is_near_the_exact_gelu():
    exact = np.array([x * (1 + math.erf(x / math.sqrt(2))) / 2 for x in X], "f4")
    check(lambda z, x: adv.faster_gelu_v2(z, x, 70), exact, X, tolerance=0.02)


def test_the_950s_calls():
    odd = np.array([1, np.nan, np.inf, -np.inf, 0, 2.5, -0.5, 3], "f4")
    a, b = np.array([0, 3, 0, -5], "i4"), np.array([0, 0, 6, 6], "i4")
    for call, expected, sources in [
        (lambda z, x: adv.is_nan(z, x, 8), odd != odd, [odd]),
        (lambda z, x: adv.is_inf(z, x, 8), (abs(odd) == np.inf).astype("f4"), [odd]),
        (lambda z, x: adv.rint(z, x, 8), np.array([1, np.nan, np.inf, -np.inf, 0, 2, 0, 3], "f4"), [odd]),
        (lambda z, x: adv.clamp(z, x, 0.0, 2.0, 8), np.array([1, np.nan, 2, 0, 0, 2, 0, 2], "f4"), [odd]),
        (lambda z, x, y: adv.fma(z, x, y, x, 70), X * Y + X, [X, Y]),
        (lambda z, x, y: adv.hypot(z, x, y, 70), np.sqrt(X * X + Y * Y), [X, Y]),
        (lambda s, c, x: adv.sin_cos(s, c, x, 70), [np.sin(X), np.cos(X)], [X]),
        (lambda z, x, on: adv.where(z, x, 7.0, on, 70), np.where(Y > 0, X, 7), [X, Y > 0]),
        (lambda z, x, y: adv.logical_xor(z, x, y, 4), np.array([0, 1, 1, 0], bool), [a, b]),
        (lambda z, x, y: adv.logical_ors(z, x, y, 4), a != 0, [a, b]),
        (lambda z, x, y: adv.bitwise_and(z, x, y, 4), np.array([0, 0, 0, 2], "i4"), [a, b]),
    ]:
        check(call, expected, *sources, chip=NEW)


def test_the_910b_lacks_them():
    assert rules(lambda z, x: adv.rint(z, x, 70), X.copy(), X) == {"no-path"}


@pytest.mark.parametrize(("nbytes", "expected"), [(384, set()), (352, {"small-scratch"})])
def test_scratch_space_far_below_the_least(nbytes, expected):
    assert adv.get_sin_max_min_tmp_size([70], 4) == (840, 768)
    assert rules(lambda z, x, t: adv.sin(z, x, 70, t), X.copy(), X, np.zeros(nbytes, "u1")) == expected


def test_only_the_start_of_a_large_scratch_tensor_is_spoilt():
    def body(z, x, t):
        adv.sigmoid(z, x, 70, t.reinterpret_cast(asc.uint8))
        asc.add(z, z, t[1024], 70)

    check(body, sigmoid(X) + 1, X, np.ones(2048, "f4"))


def test_more_scratch_space_is_faster_and_the_cost_is_called_a_guess():
    x = noise(4096)
    runs = [
        launch(lambda z, x, t: adv.sigmoid(z, x, temp_buffer=t), [x.copy()], [x, np.zeros(size, "u1")])
        for size in adv.get_sigmoid_max_min_tmp_size(x.shape, 4)
    ]
    assert runs[0].time_us < runs[1].time_us - 1
    assert any("guess" in note and "sigmoid" in note for note in runs[0].notes)


def test_floats_have_no_bitwise_not():
    found = rules(lambda z, x: adv.bitwise_not(z, x, count=64), noise(64), noise(64), chip=NEW)
    assert found == {"field-range"}
