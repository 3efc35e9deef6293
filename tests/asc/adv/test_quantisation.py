"""Quantisation and its inverses, element by element."""

import ml_dtypes
import numpy as np
import pytest

from npusim import asc
from tests.asc.adv.kit import NEW, OLD, adv, check, noise

X, WEIGHTS = noise((4, 64)), noise((4, 64), "i1", low=-99, high=99)
POLICY = adv.QuantizePolicy
# How each policy's scales stretch over 4 by 64, with groups of 2 rows or of 32 columns.
POLICIES = [
    (POLICY.PER_CHANNEL, 1, (4, 1)),
    (POLICY.PER_TOKEN, 1, (1, 64)),
    (POLICY.PER_GROUP, 1, (1, 32)),
    (POLICY.PER_GROUP, 0, (2, 1)),
]


def shared(group, dtype="f4", seed=1):
    few = noise((4 // group[0], 64 // group[1]), dtype, seed, 1, 9)
    return few, np.kron(few, np.ones(group, dtype))


def test_quant_by_channel_works_in_float16():
    (scale, scales), (offset, offsets) = shared((4, 1), "f2"), shared((4, 1), "f2", 2)
    x = X.astype("f2")
    check(adv.quant, np.rint(x * scales + offsets).astype("i1"), x, scale, offset)


@pytest.mark.parametrize(("policy", "axis", "group"), POLICIES)
def test_the_950s_three(policy, axis, group):
    (scale, scales), (offset, offsets) = shared(group), shared(group, seed=2)
    params = adv.QuantizeParams(4, 64, max(group))
    down = adv.QuantizeConfig(policy, True, asc.RoundMode.CAST_FLOOR, axis)
    back = adv.DequantizeConfig(policy, True, axis)
    for call, config, expected, src in [
        (adv.quantize, down, np.floor(X * scales + offsets).astype("i1"), X),
        (adv.dequantize, back, WEIGHTS * scales, WEIGHTS.astype("i4")),
        (adv.anti_quantize, back, (WEIGHTS + offsets) * scales, WEIGHTS),
    ]:
        check(lambda *t, c=call, k=config: c(*t, params, k), expected, src, scale, offset, chip=NEW)


def test_quantize_to_fp8():
    expected = (X * 16).astype(ml_dtypes.float8_e4m3fn)
    params, config = adv.QuantizeParams(4, 64), adv.QuantizeConfig()
    check(lambda z, x: adv.quantize(z, x, 16.0, None, params, config), expected, X, chip=NEW)


def test_dequant_takes_one_row_for_many_and_reads_a_float_from_a_word():
    scale, scales = shared((4, 1))
    sums, words = WEIGHTS.astype("i4"), scale.view("u4").astype("u8") | 1 << 46
    check(adv.dequant, WEIGHTS * scales, sums, scale)
    check(
        lambda *t: adv.dequant(*t, adv.DequantParams(4, 64, 64)), (WEIGHTS * scales).astype("f2"), sums, words
    )


@pytest.mark.parametrize(("transposed", "k", "group"), [(False, 4, (2, 1)), (True, 64, (1, 4))])
def test_anti_quant_by_group(transposed, k, group):
    (scale, scales), (offset, offsets) = shared(group, "f2"), shared(group, "f2", 2)
    shape, expected = adv.AntiQuantShapeInfo(*offset.shape, *scale.shape), (WEIGHTS + offsets) * scales
    check(
        lambda *t: adv.anti_quant(*t, k, shape, is_transpose=transposed),
        expected,
        WEIGHTS,
        scale,
        offset,
        tolerance=0,
    )


def test_anti_quant_unpacks_int4():
    packed = np.full(32, 0x7F, "u1")
    expected = np.tile(np.array([0, 16], "f2"), 32)
    check(lambda z, x: adv.anti_quant(z, x.reinterpret_cast(asc.int4), 2.0, 1.0), expected, packed)


@pytest.mark.parametrize("chip", [OLD, NEW])
def test_quant_narrows_float32_scales_in_place_on_2201_only(chip):
    scale, offset = noise(64, seed=1), noise(64, seed=2)
    after = [scale.copy(), offset.copy()]
    for array in after * (chip == OLD):
        array.view("f2")[:64] = array.astype("f2")

    def body(scale_after, offset_after, z, x, scales, offsets):
        adv.quant(z, x, scales, offsets)
        asc.data_copy(scale_after, scales, 64)
        asc.data_copy(offset_after, offsets, 64)

    check(body, after, np.zeros(X.shape, "i1"), X, scale, offset, chip=chip, tolerance=0)
