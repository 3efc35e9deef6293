"""Addressing, masks and the rules of elementwise calls, against a lane-by-lane model."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import asc
from npusim.errors import InputError
from tests.isa.vector.bench import noise, output, rules, run, zeros

BINARY, UNARY = asc.BinaryRepeatParams, asc.UnaryRepeatParams
ONES = 2**64 - 1


def place(array, repeat, lane, block_stride, repeat_stride):
    per_block = 32 // array.itemsize
    return (repeat * repeat_stride + lane // per_block * block_stride) * per_block + lane % per_block


def selected(mask, lanes):
    if isinstance(mask, int):
        return range(mask)
    return [lane for lane in range(lanes) if mask[lane // 64] >> lane % 64 & 1]


masks = st.integers(1, 64) | st.tuples(st.integers(1, ONES), st.integers(0, ONES)).map(list)
sides = st.tuples(st.integers(0, 3), st.integers(0, 20))


@settings(max_examples=40)
@given(
    st.sampled_from(["float16", "float32", "int32"]),
    masks,
    st.integers(1, 3),
    st.integers(1, 3),
    sides,
    sides,
)
def test_mask_form_follows_the_index_formula(dtype, mask, repeats, dst_block, first, second):
    dst, a, b = (noise(1200, dtype, seed, -90, 90) for seed in range(3))
    expected = dst.copy()
    for repeat in range(repeats):
        for lane in selected(mask, 256 // dst.itemsize):
            difference = a[place(a, repeat, lane, *first)] - b[place(b, repeat, lane, *second)]
            expected[place(dst, repeat, lane, dst_block, 24)] = difference
    params = BINARY(dst_block, first[0], second[0], 24, first[1], second[1])
    np.testing.assert_array_equal(output(lambda *t: asc.sub(*t, mask, repeats, params), dst, a, b), expected)


@settings(max_examples=40)
@given(st.sampled_from([("f2", "f4"), ("f4", "f2"), ("i1", "f2")]), masks, st.integers(1, 3), sides)
def test_each_side_of_a_cast_has_its_own_blocks(dtypes, mask, dst_block, side):
    src, dst = noise(2400, dtypes[0], 1, -90, 90), noise(2400, dtypes[1])
    expected = dst.copy()
    for repeat in range(2):
        for lane in selected(mask, 256 // max(src.itemsize, dst.itemsize)):
            expected[place(dst, repeat, lane, dst_block, 24)] = src[place(src, repeat, lane, *side)]
    params = UNARY(dst_block, side[0], 24, side[1])
    result = output(lambda d, s: asc.cast(d, s, asc.RoundMode.CAST_NONE, mask, 2, params), dst, src)
    np.testing.assert_array_equal(result, expected)


def test_counter_mode_counts_elements_and_keeps_strides():
    def body(dst, src):
        asc.set_mask_count()
        asc.set_vector_mask(150, dtype=asc.float32, mode=asc.MaskMode.COUNTER)
        asc.relu(dst, src, 0, 1, UNARY(1, 1, 16, 8), is_set_mask=False)

    src, expected = noise((3, 64)), np.full((3, 128), 9, "f4")
    result = output(body, expected, src)
    expected[:2, :64], expected[2, :22] = src[:2].clip(0), src[2, :22].clip(0)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("prepare", "lanes"),
    [
        (lambda t: None, range(128)),
        (lambda t: asc.set_vector_mask(70, dtype=asc.half, mode=asc.MaskMode.NORMAL), range(70)),
        (lambda t: asc.set_vector_mask(1, 6, dtype=asc.half, mode=asc.MaskMode.NORMAL), [1, 2, 64]),
        (lambda t: asc.duplicate(t, 0, 5, 1, 1, 8), range(5)),
        (lambda t: (asc.duplicate(t, 0, 5, 1, 1, 8), asc.reset_mask()), range(128)),
        (lambda t: (asc.set_mask_count(), asc.set_vector_mask(0, 3), asc.set_mask_norm()), [0, 1]),
    ],
)
def test_the_mask_register(prepare, lanes):
    def body(dst):
        prepare(dst)
        asc.duplicate(dst, 1, 0, 1, 1, 8, is_set_mask=False)

    assert list(np.flatnonzero(output(body, zeros(128, "f2")))) == list(lanes)


def test_a_count_form_call_leaves_a_full_mask_and_draws_a_warning():
    def body(dst):
        asc.set_mask_count()
        asc.set_vector_mask(0, 3)
        asc.duplicate(dst, 0, 9)
        asc.duplicate(dst, 1, 0, 1, 1, 8, is_set_mask=False)

    outcome, result = run(body, zeros(128, "f2"))
    assert result.all() and [it.rule for it in outcome.findings] == ["mask-overwritten"]


def test_four_byte_types_ignore_the_high_word():
    result = output(lambda t: asc.duplicate(t, 1, [ONES, ONES], 1, 1, 8), zeros(128))
    assert list(np.flatnonzero(result)) == list(range(64))


def test_scalars_take_the_tensors_type_first():
    x = noise(64, "f2")
    np.testing.assert_array_equal(output(lambda t: asc.muls(t, t, 0.1, 64), x), x * np.float16(0.1))
    assert output(lambda t: asc.adds(t, t, 2.9, 1), np.array([5], "i4")) == 7
    assert output(lambda t: asc.duplicate(t, 70000, 1), zeros(1, "i2")) == 70000 - 65536


def test_negative_zero_is_not_zero():
    def body(dst):
        for start, zero in ((0, 0.0), (8, -0.0)):
            asc.duplicate(dst[start:], zero, 8)

    assert list(np.signbit(output(body, noise(16)))) == [False] * 8 + [True] * 8


def test_rows_can_be_folded_into_src1():
    rows, total = noise((5, 64)), noise(64, seed=1)
    expected = total
    for each in rows:
        expected = each + expected
    result = output(lambda d, s: asc.add(d, s, d, 64, 5, BINARY(1, 1, 1, 0, 8, 0)), total, rows)
    np.testing.assert_array_equal(result, expected)


def test_axpy_accumulates_over_repeats():
    rows = np.arange(192, dtype="f4").reshape(3, 64)
    result = output(lambda d, s: asc.axpy(d, s, 2, 64, 3, UNARY(1, 1, 0, 8)), zeros(64), rows)
    np.testing.assert_array_equal(result, 2 * rows.sum(axis=0))


def test_a_forbidden_overlap_gives_what_the_repeats_would():
    x = np.arange(192, dtype="f4")
    outcome, result = run(lambda t: asc.adds(t[64:], t, 1, 128), x)
    assert [finding.rule for finding in outcome.errors] == ["operand-overlap"]
    np.testing.assert_array_equal(result, np.concatenate([x[:64], x[:64] + 1, x[:64] + 2]))


def test_narrowing_in_place():
    x = noise(256)
    result = output(lambda t: asc.cast(t.reinterpret_cast(asc.half), t, asc.RoundMode.CAST_NONE, 256), x)
    np.testing.assert_array_equal(result.view("f2")[:256], x.astype("f2"))


def as_type(tensor, dtype):
    return tensor.reinterpret_cast(dtype)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda a, b: asc.add(a, a, a, 256), None),
        (lambda a, b: asc.add(a, a, a[32:], 32), None),
        (lambda a, b: asc.add(a, a, a[24:], 32), "operand-overlap"),
        (lambda a, b: asc.add(a, a, a[8:], 8, 4, BINARY()), None),
        (lambda a, b: asc.add(a, a, b, 64, 2, BINARY(1, 1, 1, 0, 0, 8)), "operand-overlap"),
        (lambda a, b: asc.div(a, b, a, 64, 2, BINARY(1, 1, 1, 0, 8, 0)), "operand-overlap"),
        (lambda a, b: asc.cast(a, as_type(a, asc.half), asc.RoundMode.CAST_NONE, 128), "operand-overlap"),
        (lambda a, b: asc.abs(a, b, 257), "out-of-bounds"),
        (lambda a, b: asc.abs(a[248:], b, 8, 1, UNARY()), None),
        (lambda a, b: asc.abs(b[248:], a, 9, 1, UNARY()), "out-of-bounds"),
        (lambda a, b: asc.abs(a[4:], b, 8), "misaligned"),
        (lambda a, b: asc.abs(a, b, 0), "no-op"),
        (lambda a, b: asc.abs(a, b, -1), "field-range"),
        (lambda a, b: asc.abs(a, b, 0, 1, UNARY()), "no-op"),
        (lambda a, b: asc.abs(a, b, 65, 1, UNARY()), "mask-clipped"),
        (lambda a, b: asc.abs(a, b, 64, 255, UNARY(1, 1, 0, 0)), None),
        (lambda a, b: asc.abs(a, b, 64, 257, UNARY(1, 1, 0, 0)), "field-range"),
        (lambda a, b: asc.abs(a, b, 64, 1, UNARY(1, 1, 255, 8)), None),
        (lambda a, b: asc.abs(a, b, 64, 1, UNARY(1, 1, 256, 8)), "field-range"),
        (lambda a, b: asc.abs(a, b, 8, 1, UNARY(0, 1, 8, 8)), None),
        (lambda a, b: asc.abs(a, b, 9, 1, UNARY(0, 1, 8, 8)), "zero-block-stride"),
        (lambda a, b: asc.abs(a, as_type(b, asc.half), 8), "dtype-mismatch"),
        (lambda a, b: asc.exp(as_type(a, asc.int32), as_type(b, asc.int32), 8), "unsupported-dtype"),
        (lambda a, b: asc.adds(as_type(a, asc.int8), as_type(b, asc.int8), 1, 8), "unlisted-dtype"),
        (lambda a, b: asc.abs(a, asc.LocalTensor(asc.float32, asc.TPosition.A1, 0, 8), 8), "no-path"),
        (lambda a, b: asc.cast(as_type(a, asc.int32), b, asc.RoundMode.CAST_NONE, 8), "unsupported-dtype"),
        (lambda a, b: asc.cast(as_type(a, asc.int8), b, asc.RoundMode.CAST_RINT, 8), "unsupported-dtype"),
        (lambda a, b: asc.cast(as_type(a, asc.half), as_type(b, asc.int32), 0, 8), "deq-scale-unset"),
        (lambda a, b: asc.cast(as_type(a, asc.int4), as_type(b, asc.half), 0, 7), "field-range"),
    ],
)
def test_rules(call, expected):
    assert rules(call, noise(256), noise(256)) == ([expected] if expected else [])


def test_a_huge_count_is_a_finding():
    assert "out-of-bounds" in rules(lambda a, b: asc.add(a, b, b, 2**31 - 1), noise(8), noise(8))


def test_bfloat16_arithmetic_depends_on_the_architecture():
    x = noise(64, ml_dtypes.bfloat16)
    assert rules(lambda t: asc.mul(t, t, t, 64), x) == ["unsupported-dtype"]
    np.testing.assert_array_equal(output(lambda t: asc.mul(t, t, t, 64), x, chip="950PR_9589"), x * x)


def test_older_chips_reject_an_empty_mask():
    assert rules(lambda t: asc.abs(t, t, 0, 1, UNARY()), noise(64), chip="310P3") == ["field-range"]


def test_an_incomplete_call_names_the_forms():
    with pytest.raises(InputError, match=r"add takes .*count.*mask, repeat_times, BinaryRepeatParams"):
        run(lambda t: asc.add(t, t, t, 64, 2), noise(64))


def test_copy_in_counter_mode_counts_each_repeat():
    def body(dst, src):
        asc.set_mask_count()
        asc.copy(dst, src, 100, 2, asc.CopyRepeatParams(1, 1, 16, 13))

    src = noise((2, 104))
    np.testing.assert_array_equal(output(body, zeros((2, 128)), src), np.pad(src[:, :100], ((0, 0), (0, 28))))
