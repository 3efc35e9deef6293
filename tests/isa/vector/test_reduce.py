import numpy as np
import pytest

from npusim import asc
from tests.isa.vector.bench import noise, output, rules, zeros

ORDER = asc.ReduceOrder


def tree(values):
    """Neighbours first, each sum rounded to the values' type."""
    middle = len(values) // 2
    return values[0] if len(values) == 1 else tree(values[:middle]) + tree(values[middle:])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_repeat_is_summed_in_a_tree(dtype):
    lanes = 256 // np.dtype(dtype).itemsize
    x = noise((3, lanes), dtype)
    expected = [tree(np.where(np.arange(lanes) < 50, each, 0)) for each in x]
    for call in (
        lambda d, s: asc.whole_reduce_sum(d, s, 50, 3, 2, 1, 8),
        lambda d, s: asc.repeat_reduce_sum(d, s, 3, 50, 0, 1, 2, 8),
    ):
        np.testing.assert_array_equal(output(call, zeros((3, 2), dtype), x), np.stack([expected, [0] * 3], 1))


def test_float16_partial_sums_overflow_or_saturate():
    def total(dst, src, saturates):
        asc.set_saturation_flag(saturates)
        asc.whole_reduce_sum(dst, src, 4, 1, 1, 1, 8)

    x = np.array([60000, 60000, -30000, 100], "f2")
    assert output(lambda d, s: total(d, s, False), zeros(1, "f2"), x) == np.inf
    assert output(lambda d, s: total(d, s, True), zeros(1, "f2"), x) == np.float16(65504) + (x[2] + x[3])


@pytest.mark.parametrize(
    ("call", "best"), [(asc.whole_reduce_max, np.argmax), (asc.whole_reduce_min, np.argmin)]
)
@pytest.mark.parametrize("order", list(ORDER))
def test_extremes_come_with_the_first_index(call, best, order):
    x = np.rint(noise((4, 128), "f2"))
    lanes = best(x[:, 2:64], axis=1) + 2
    values = x[np.arange(4), lanes].view("u2")
    expected = {
        ORDER.ORDER_VALUE_INDEX: np.stack([values, lanes], 1),
        ORDER.ORDER_INDEX_VALUE: np.stack([lanes, values], 1),
        ORDER.ORDER_ONLY_VALUE: np.append(values, [0] * 4),
        ORDER.ORDER_ONLY_INDEX: lanes.astype("u4").view("u2"),
    }[order]
    result = output(lambda d, s: call(d, s, [2**64 - 4, 0], 4, 1, 1, 8, order), zeros(8, "f2"), x)
    np.testing.assert_array_equal(result.view("u2"), expected.ravel())


@pytest.mark.parametrize(("chip", "masked"), [("910B1", 7), ("950PR_9589", -np.inf)])
def test_a_masked_block_depends_on_the_architecture(chip, masked):
    x = noise((2, 8, 2, 8))
    expected = np.full((2, 8), masked, "f4")
    expected[:, 0], expected[:, 2] = x[:, 0, 0].max(axis=1), x[:, 2, 0, :2].max(axis=1)
    dst = np.full((2, 8), 7, "f4")
    result = output(lambda d, s: asc.block_reduce_max(d, s, 2, [0x300FF, 0], 1, 2, 16), dst, x, chip=chip)
    np.testing.assert_array_equal(result, expected)


def test_blocks_and_pairs():
    x = noise((2, 8, 16), "f2")
    result = output(lambda d, s: asc.block_reduce_sum(d, s, 2, 128, 1, 1, 8), zeros((2, 8), "f2"), x)
    np.testing.assert_array_equal(result, tree(x.transpose(2, 0, 1)))
    result = output(lambda d, s: asc.block_reduce_min(d, s, 2, 128, 1, 1, 8), zeros((2, 8), "f2"), x)
    np.testing.assert_array_equal(result, x.min(axis=2))
    result = output(lambda d, s: asc.pair_reduce_sum(d, s, 2, 128, 1, 1, 8), zeros((2, 8, 8), "f2"), x)
    np.testing.assert_array_equal(result, x[..., ::2] + x[..., 1::2])


def test_the_count_form_adds_repeats_in_order_and_the_mask_form_in_a_tree():
    x = zeros((4, 64))
    x[:, 0] = [2**24, 0, 1, 1]
    assert output(lambda *t: asc.reduce_sum(*t, count=256), zeros(1), x, zeros(8)) == 2**24
    assert output(lambda *t: asc.reduce_sum(*t, 64, 4, 8), zeros(1), x, zeros(8)) == 2**24 + 2


def test_one_tensor_may_be_source_scratch_and_result():
    x = np.arange(300, dtype="f4")
    result = output(lambda t: asc.reduce_sum(t, t, t, 300), x)
    assert result[0] == x.sum()
    assert np.isnan(result[1:8]).all()


@pytest.mark.parametrize(("call", "best"), [(asc.reduce_max, np.argmax), (asc.reduce_min, np.argmin)])
def test_the_overall_extreme(call, best):
    x = noise(700)
    result = output(lambda *t: call(*t, 650, cal_index=True), zeros(2), x, zeros(24))
    assert (result[0], result.view("u4")[1]) == (x[best(x[:650])], best(x[:650]))
    rows = x[:640].reshape(5, 128)[:, :40]
    result = output(lambda *t: call(*t, mask=40, repeat_time=5, src_rep_stride=16), zeros(2), x, zeros(16))
    assert result.tolist() == [rows.flat[best(rows)], 0]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda d, s: asc.whole_reduce_sum(d[1:], s, 64, 1, 1, 1, 8), []),
        (lambda d, s: asc.whole_reduce_max(d[1:], s, 64, 1, 1, 1, 8), ["misaligned"]),
        (lambda d, s: asc.block_reduce_sum(d[4:], s, 1, 64, 1, 1, 8), ["misaligned"]),
        (lambda d, s: asc.reduce_sum(d, s, d[8:], 512), []),
        (lambda d, s: asc.reduce_sum(d, s, d[8:], 513), ["out-of-bounds"]),
        (
            lambda *t: asc.reduce_sum(*(x.reinterpret_cast(asc.int32) for x in (*t, t[0])), 8),
            ["unsupported-dtype"],
        ),
    ],
)
def test_rules(call, expected):
    assert rules(call, zeros(16), noise(600)) == expected
