import numpy as np
import pytest

from npusim import asc
from tests.isa.vector.bench import noise, output, rules, zeros

ORDER = np.random.default_rng(0).permutation(200).astype("u4")


def behind_a_late_flag(call):
    """The call is issued while V waits, so the values in its tables are not known yet."""

    def body(*tensors):
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        call(*tensors)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)

    return body


timings = pytest.mark.parametrize("timing", [lambda call: call, behind_a_late_flag])


@timings
@pytest.mark.parametrize("dtype", ["f2", "i4"])
def test_gather_counts_bytes(timing, dtype):
    x = noise(208, dtype, low=-999, high=999)
    body = timing(lambda d, s, o: asc.gather(d, s, o, 8 * x.itemsize, 200))
    np.testing.assert_array_equal(output(body, zeros(200, dtype), x, ORDER * x.itemsize), x[8 + ORDER])


@timings
def test_gather_with_a_mask_ignores_the_other_offsets(timing):
    x, offsets, expected = noise(200), ORDER[:128].reshape(2, 64) * 4, zeros((2, 128))
    offsets[:, 1] = 2**32 - 1
    result = output(timing(lambda *t: asc.gather(*t, 0, [0b101, 0], 2, 16)), expected, x, offsets)
    expected[:, [0, 2]] = x[offsets[:, [0, 2]] // 4]
    np.testing.assert_array_equal(result, expected)


@timings
def test_scatter(timing):
    x, expected = noise(150), zeros(200)
    result = output(timing(lambda *t: asc.scatter(*t, 0, count=150)), expected, x, ORDER * 4, chip="310B1")
    expected[ORDER[:150]] = x
    np.testing.assert_array_equal(result, expected)


@timings
def test_gatherb(timing):
    x = noise((200, 16), "f2")
    body = timing(lambda *t: asc.gatherb(*t, 2, asc.GatherRepeatParams()))
    np.testing.assert_array_equal(output(body, zeros((16, 16), "f2"), x, ORDER * 32), x[ORDER[:16]])


@timings
@pytest.mark.parametrize("per_block", [False, True])
def test_bilinear_interpolation_rounds_every_step(timing, per_block):
    pixels, weights = noise((200, 16), "f2"), noise(48, "f2", 1)
    expected = zeros((2, 8, 16), "f2")
    for v, h, b in np.ndindex(2, 3, 8):
        t = v * 3 + h
        expected[v, b] += pixels[ORDER[8 * t + b]] * weights[8 * t + b if per_block else t]
    body = timing(lambda *t: asc.bilinear_interpolation(*t[:4], 128, 3, per_block, 1, 128, 2, t[4]))
    result = output(body, expected * 0, pixels, ORDER * 32, weights, zeros(3072, "u1"))
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("pattern", "kept"), [(1, np.s_[::2]), (2, np.s_[1::2]), (3, np.s_[::4]), (6, np.s_[3::4]), (7, np.s_[:])]
)
@pytest.mark.parametrize("lanes", [None, 37, 70])
def test_gather_mask_with_a_built_in_pattern(pattern, kept, lanes):
    x = noise((3, 72))
    expected = x[:, : lanes or 64][:, kept].ravel()

    def body(dst, src):
        params = asc.GatherMaskParams(1, 3, 9, 0)
        assert asc.gather_mask(dst, src, pattern, bool(lanes), lanes or 0, params) == len(expected)
        assert asc.get_gather_mask_remain_count() == len(expected)

    np.testing.assert_array_equal(output(body, expected * 0, x), expected)


def test_gather_mask_with_a_tensor_of_bits():
    x, flags = noise((2, 128), "f2"), noise((2, 256), seed=1) > 0
    expected = x[flags[:, :128]]

    def body(*tensors):
        assert asc.gather_mask(*tensors, False, 0, asc.GatherMaskParams(1, 2, 8, 1)) == len(expected)

    pattern = np.packbits(flags, axis=1, bitorder="little").view("u2")
    np.testing.assert_array_equal(output(body, expected * 0, x, pattern), expected)


@pytest.mark.parametrize(
    ("call", "offsets", "chip", "expected"),
    [
        (lambda d, s, o: asc.gather(d, s, o, 0, 2), [0, 60], "910B1", []),
        (lambda d, s, o: asc.gather(d, s, o, 0, 2), [0, 64], "910B1", ["out-of-bounds"]),
        (lambda d, s, o: asc.gather(d, s, o, 0, 2), [0, 3], "910B1", ["misaligned-offset"]),
        (lambda d, s, o: asc.gather(s, s, o, 0, 2), [8, 12], "910B1", []),
        (lambda d, s, o: asc.gather(s, s, o, 0, 2), [4, 12], "910B1", ["operand-overlap"]),
        (lambda d, s, o: asc.gather(s, s, o, 0, 2), [4, 0], "910B1", ["gather-in-place"]),
        (lambda d, s, o: asc.gather(s, s, o, 0, 2), [0, 0], "910B1", ["gather-in-place"]),
        (lambda d, s, o: asc.scatter(d, s, o, 0, 2), [0, 4], "910B1", ["no-path"]),
        (lambda d, s, o: asc.scatter(d, s, o, 0, 2), [4, 4], "310B1", ["repeated-offset"]),
        (
            lambda d, s, o: asc.gather_mask(d, s, 8, True, 8, asc.GatherMaskParams()),
            [0],
            "910B1",
            ["field-range"],
        ),
    ],
)
def test_rules(call, offsets, chip, expected):
    assert rules(call, zeros(16), noise(16), np.array(offsets, "u4"), chip=chip) == expected


def test_a_small_scratch_tensor_is_a_warning():
    def body(*t):
        asc.bilinear_interpolation(*t[:4], 16, 1, False, 1, 128, 1, t[4])

    x = noise(16, "f2")
    assert rules(body, x, x, zeros(8, "u4"), x, zeros(767, "u1")) == ["small-scratch"]
