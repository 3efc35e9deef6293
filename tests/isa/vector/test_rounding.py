"""Casts, against exact rational arithmetic and against searches through every value of the target type."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim import asc
from tests.isa.vector.bench import noise, output, zeros

MODE = asc.RoundMode
DIRECTED = [MODE.CAST_RINT, MODE.CAST_FLOOR, MODE.CAST_CEIL, MODE.CAST_ROUND, MODE.CAST_TRUNC]


def cast(values, dtype, mode):
    return output(lambda d, s: asc.cast(d, s, mode, len(values)), zeros(len(values), dtype), values)


def pick(mode, x, below, above, below_is_even):
    """One of two neighbours of x."""
    inward, outward = (below, above) if x >= 0 else (above, below)
    nearest = None if x - below == above - x else below if x - below < above - x else above
    even, odd = (below, above) if below_is_even else (above, below)
    return {
        MODE.CAST_RINT: even if nearest is None else nearest,
        MODE.CAST_FLOOR: below,
        MODE.CAST_CEIL: above,
        MODE.CAST_ROUND: outward if nearest is None else nearest,
        MODE.CAST_TRUNC: inward,
        MODE.CAST_ODD: odd,
    }[mode]


def whole(mode, value):
    x = Fraction(float(value))
    return pick(mode, x, math.floor(x), math.ceil(x), math.floor(x) % 2 == 0)


@pytest.mark.parametrize(
    ("dtype", "mode"),
    [(np.float16, mode) for mode in (*DIRECTED, MODE.CAST_ODD)]
    + [(ml_dtypes.bfloat16, mode) for mode in DIRECTED],
)
def test_float32_narrows_to_the_right_neighbour(dtype, mode):
    codes = np.arange(1 << 16, dtype="u2")
    with np.errstate(invalid="ignore"):
        every = codes.view(dtype).astype("f8")
    order = [
        code for code in np.argsort(every)[: np.count_nonzero(~np.isnan(every))] if np.isfinite(every[code])
    ]
    ladder = every[order]
    steps = np.random.default_rng(0).integers(0, len(ladder) - 1, 150)
    values = np.concatenate(
        [ladder[steps] + share * np.diff(ladder)[steps] for share in (0, 0.25, 0.5, 0.75)]
    )
    values = np.append(values, [1e-7, -2e-8, 3e-8, 65519, 65520, -1e6, 3.4e38]).astype("f4")
    beyond = (
        2 * ladder[-1] - ladder[-2]
    )  # IEEE 754 rounds as if the ladder went on, and this rung is infinity
    expected = []
    for x in values.astype("f8"):
        low = np.searchsorted(ladder, x, "right") - 1
        if abs(x) <= ladder[-1]:
            chosen = (
                x if ladder[low] == x else pick(mode, x, ladder[low], ladder[low + 1], order[low] % 2 == 0)
            )
        elif x > 0:
            chosen = pick(mode, min(x, beyond - 1e-9 * beyond), ladder[-1], beyond, False)
        else:
            chosen = pick(mode, max(x, 1e-9 * beyond - beyond), -beyond, ladder[0], True)
        expected.append(chosen * np.inf if abs(chosen) == beyond else chosen)
    np.testing.assert_array_equal(cast(values, dtype, mode).astype("f8"), expected)


@pytest.mark.parametrize("mode", DIRECTED)
@pytest.mark.parametrize(
    ("source", "target"), [("f4", "i2"), ("f4", "i4"), ("f4", "i8"), ("f2", "i1"), ("f2", "u1")]
)
def test_floats_round_to_integers_and_saturate(source, target, mode):
    largest = np.finfo(source).max
    values = np.array(
        [*np.arange(-3, 3.1, 0.25), 0.49999997, 127.5, -128.5, 255.5, 40000, largest, -largest], source
    )
    limits = np.iinfo(target)
    expected = [min(max(whole(mode, value), limits.min), limits.max) for value in values]
    assert cast(values, target, mode).tolist() == expected


@pytest.mark.parametrize("mode", DIRECTED)
def test_float32_rounds_to_whole_numbers(mode):
    values = np.arange(-3, 3.1, 0.25, dtype="f4")
    assert cast(values, "f4", mode).tolist() == [whole(mode, value) for value in values]


@pytest.mark.parametrize("mode", DIRECTED)
def test_int64_is_rounded_once(mode):
    step = 1 << 37  # between float32 neighbours above 2 ** 60
    values = [sign * (2**60 + extra) for sign in (1, -1) for extra in (1, step // 2, step // 2 + 1, step - 1)]
    expected = [pick(mode, x, x // step * step, x // step * step + step, x // step % 2 == 0) for x in values]
    assert [int(value) for value in cast(np.array(values), "f4", mode)] == expected


def test_special_values():
    values = np.array([np.nan, np.inf, -np.inf], "f4")
    assert cast(values, "i4", MODE.CAST_RINT).tolist() == [0, 2**31 - 1, -(2**31)]
    np.testing.assert_array_equal(cast(values, "f2", MODE.CAST_NONE), values)
    assert cast(np.array([40000, -40000, 7], "i4"), "i2", MODE.CAST_NONE).tolist() == [32767, -32768, 7]


@pytest.mark.parametrize("form", [(200,), (128, 2, asc.UnaryRepeatParams(1, 1, 2, 8))])
def test_int4_packs_the_even_element_low(form):
    x, count = noise(256, "f2", low=-10, high=10), 200 if len(form) == 1 else 256
    codes = np.rint(x).clip(-8, 7).astype("i1").view("u1") & 15
    packed = output(
        lambda d, s: asc.cast(d.reinterpret_cast(asc.int4), s, MODE.CAST_RINT, *form), zeros(128, "u1"), x
    )
    np.testing.assert_array_equal(packed[: count // 2], (codes[::2] | codes[1::2] << 4)[: count // 2])
    back = output(lambda d, s: asc.cast(d, s.reinterpret_cast(asc.int4), MODE.CAST_NONE, count), x, packed)
    np.testing.assert_array_equal(back[:count], np.rint(x).clip(-8, 7)[:count])


def test_int32_to_float16_is_scaled():
    a, b = noise(64, "i4", 0, -9000, 9000), noise(64, "i4", 1, -9000, 9000)
    scale = float(np.float16(0.3))
    for call, expected in (
        (lambda d, x, y: asc.cast(d, x, MODE.CAST_NONE, 64), a * scale),
        (lambda d, x, y: asc.cast_deq(d, x, count=64), a * scale),
        (lambda d, x, y: asc.add_deq_relu(d, x, y, 64), (a + b).clip(0) * scale),
    ):
        result = output(lambda *t, call=call: (asc.set_deq_scale(0.3), call(*t)), zeros(64, "f2"), a, b)
        np.testing.assert_array_equal(result, expected.astype("f2"))


@pytest.mark.parametrize("high", [False, True])
def test_cast_deq_fills_half_of_each_block(high):
    def body(dst, src):
        asc.set_deq_scale(0.5, -3, True)
        asc.cast_deq(dst, src, count=160, is_vec_deq=False, half_block=high)

    x, expected = noise((10, 16), "i2", low=-400, high=400), zeros((10, 2, 16), "i1")
    result = output(body, expected, x)
    expected[:, int(high)] = (np.rint(x / 2) - 3).clip(-128, 127)
    np.testing.assert_array_equal(result, expected)


def test_cast_deq_with_parameters_for_each_lane():
    def body(dst, src, table):
        asc.set_deq_scale(table, asc.VdeqInfo([float(lane) for lane in range(16)], [5] * 16, [False] * 16))
        asc.cast_deq(dst, src, 128, 1, asc.UnaryRepeatParams(), half_block=False)
        assert npusim.peek(table)[1] == 5 << 37 | 0x3F800000

    x = noise((8, 16), "i2", low=-5, high=30)
    result = output(body, zeros((8, 32), "u1"), x, zeros(16, "u8"))
    np.testing.assert_array_equal(result[:, :16], (x * np.arange(16) + 5).clip(0, 255))
