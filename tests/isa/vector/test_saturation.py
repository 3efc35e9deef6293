"""Overflow on each chip, and the switch. The values are those of the manual's table of boundary values."""

import numpy as np
import pytest

import npusim.asc as asc
from tests.isa.copies.bench import Tensor, execute
from tests.isa.vector.bench import output, rules, zeros

INF, NAN, MOST = np.inf, np.nan, 65504
MODE = asc.SaturationMode
A, B = np.array([MOST, -MOST, INF, NAN, 1], "f2"), np.array([MOST, -MOST, -INF, 1, 2], "f2")
OVERFLOWED, SATURATED = [INF, -INF, NAN, NAN, 3], [MOST, -MOST, 0, 0, 3]


def switched(mode, on, call):
    return lambda *tensors: (asc.set_saturation_flag(on, mode), call(*tensors))


def add(dst, a, b):
    asc.add(dst, a, b, a.get_size())


def cast(dst, src):
    asc.cast(dst, src, asc.RoundMode.CAST_RINT, src.get_size())


@pytest.mark.parametrize(
    ("chip", "expected"),
    [
        ("910B1", OVERFLOWED),
        ("950PR_9589", OVERFLOWED),
        ("910A", SATURATED),
        ("310P3", SATURATED),
        ("310B1", SATURATED),
    ],
)
def test_float16_overflow_by_default(chip, expected):
    np.testing.assert_array_equal(output(add, zeros(5, "f2"), A, B, chip=chip), expected)
    wide = np.array([1e6, -1e6, NAN, NAN, 3], "f4")
    np.testing.assert_array_equal(output(cast, zeros(5, "f2"), wide, chip=chip), expected)


def test_the_switch_acts_on_later_runs_of_the_same_line():
    def both(first, second, a, b):
        for dst, on in ((first, True), (second, False)):
            asc.set_saturation_flag(on)
            assert asc.get_saturation_flag() is on
            add(dst[0], a, b)

    results = output(lambda dst, a, b: both(dst, dst[16], a, b), zeros((2, 16), "f2"), A, B)
    np.testing.assert_array_equal(results[:, :5], [SATURATED, OVERFLOWED])


def test_float32_and_plain_moves_never_saturate():
    large = np.array([3e38, NAN], "f4")
    np.testing.assert_array_equal(output(switched(MODE.FLOAT, True, add), zeros(2), large, large), [INF, NAN])
    fill = switched(MODE.FLOAT, True, lambda dst: asc.duplicate(dst, -INF, 2))
    assert output(fill, zeros(2, "f2")).tolist() == [-INF] * 2


@pytest.mark.parametrize(
    ("on", "sums", "narrowed"), [(False, [-2, 0], [4464, -4464]), (True, [32767, -32768], [32767, -32768])]
)
def test_integers_wrap_or_saturate(on, sums, narrowed):
    ends, wide = np.array([32767, -32768], "i2"), np.array([70000, -70000], "f4")
    assert output(switched(MODE.INT, on, add), zeros(2, "i2"), ends, ends).tolist() == sums
    assert output(switched(MODE.CAST, on, cast), zeros(2, "i2"), wide).tolist() == narrowed


@pytest.mark.parametrize(("on", "expected"), [(False, INF), (True, MOST)])
def test_fixpipe_follows_the_switch(on, expected):
    def drain(dst, src):
        asc.fixpipe(dst, src, asc.FixpipeParamsV220(16, 1, 16, 16, asc.QuantModes.F322F16))

    tensors = Tensor("GM", zeros(16, "f2")), Tensor("CO1", np.full(16, 1e6, "f4"))
    assert execute(switched(MODE.FLOAT, on, drain), *tensors).dst.tolist() == [expected] * 16


def test_only_the_910b_has_the_switch():
    assert rules(lambda: asc.set_saturation_flag(True), chip="310P3") == ["no-path"]
