import operator

import numpy as np
import pytest

import npusim
from npusim import asc
from tests.isa.vector.bench import noise, output, rules, zeros

SEL, DENSE = asc.SelMode, asc.BinaryRepeatParams()
A, B = np.rint(noise(256, "f2")), np.rint(noise(256, "f2", 1))
FLAGS = noise(256, seed=2) > 0


def bits(flags):
    return np.array(
        [sum(int(flag) << n for n, flag in enumerate(byte)) for byte in flags.reshape(-1, 8)], "u1"
    )


@pytest.mark.parametrize("mode", list(asc.CMPMODE))
def test_one_bit_for_each_lane(mode):
    test, dst = getattr(operator, mode.name.lower()), zeros(32, "u1")
    for call, expected in (
        (lambda d, a, b: asc.compare(d, a, b, mode, 256), test(A, B)),
        (
            lambda d, a, b: asc.compare(d, a, b, cmp_mode=mode, mask=3, repeat_times=2, repeat_params=DENSE),
            test(A, B),
        ),
        (lambda d, a, b: asc.compare_scalar(d, a, 1, mode, count=256), test(A, 1)),
        (
            lambda d, a, b: asc.compare_scalar(d, a, 0, mode, 128, 2, asc.UnaryRepeatParams(1, 1, 8, 0)),
            np.tile(test(A[:128], 0), 2),
        ),
    ):
        np.testing.assert_array_equal(output(call, dst, A, B), bits(expected))


def test_select_modes():
    for call, expected in (
        (lambda d, m, a, b: asc.select(d, m, a, b, SEL.VSEL_TENSOR_TENSOR_MODE, 250), np.where(FLAGS, A, B)),
        (
            lambda d, m, a, b: asc.select(d, m, a, -0.5, SEL.VSEL_TENSOR_SCALAR_MODE, 250),
            np.where(FLAGS, A, -0.5),
        ),
        (
            lambda d, m, a, b: asc.select(d, m, a, b, SEL.VSEL_CMPMASK_SPR, 128, 2, DENSE),
            np.where(np.tile(FLAGS[:128], 2), A, B),
        ),
    ):
        np.testing.assert_array_equal(output(call, zeros(256, "f2"), bits(FLAGS), A, B)[:250], expected[:250])


def test_select_with_holes_and_a_broadcast_source():
    def body(*tensors):
        params = asc.BinaryRepeatParams(1, 1, 0, 8, 8, 0)
        asc.select(*tensors, SEL.VSEL_TENSOR_TENSOR_MODE, [0xF0F0F, 0], 2, params)

    live = np.isin(np.arange(256) % 128, [0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19])
    expected = np.where(live, np.where(FLAGS, A, np.tile(B[:16], 16)), 0)
    np.testing.assert_array_equal(output(body, zeros(256, "f2"), bits(FLAGS), A, B), expected)


def test_the_compare_register_feeds_select_and_can_be_stored():
    def body(dst, saved, a, b):
        asc.compare(a, b, asc.CMPMODE.GT, 128, DENSE)
        asc.select(dst, a, b, repeat_times=1, repeat_params=DENSE, sel_mode=SEL.VSEL_CMPMASK_SPR)
        asc.get_cmp_mask(saved)
        np.testing.assert_array_equal(npusim.peek(saved), bits(A > B)[:16])

    np.testing.assert_array_equal(
        output(body, zeros(128, "f2"), zeros(16, "u1"), A, B), np.maximum(A, B)[:128]
    )


def test_the_register_may_hold_the_scalar_or_the_address_of_the_bits():
    def with_scalar(dst, mask, a, b):
        asc.set_cmp_mask(b)
        asc.select(dst, mask, a, 2, DENSE)

    def with_address(dst, mask, a, b, pointer):
        npusim.poke(pointer, [mask.get_phy_addr()])
        asc.set_cmp_mask(pointer)
        asc.select(dst, a, b, 2, DENSE, SEL.VSEL_TENSOR_TENSOR_MODE)

    arrays = zeros(256, "f2"), bits(FLAGS), A, B
    np.testing.assert_array_equal(output(with_scalar, *arrays), np.where(FLAGS, A, B[0]))
    np.testing.assert_array_equal(output(with_address, *arrays, zeros(8, "u4")), np.where(FLAGS, A, B))


@pytest.mark.parametrize(
    ("dtype", "mode", "count", "expected"),
    [
        ("f4", "LT", 128, []),
        ("f4", "LT", 100, ["field-range"]),
        ("i4", "EQ", 64, []),
        ("i4", "LT", 64, ["unsupported-dtype"]),
    ],
)
def test_rules(dtype, mode, count, expected):
    found = rules(
        lambda d, s: asc.compare(d, s, s, asc.CMPMODE[mode], count), zeros(32, "u1"), noise(128, dtype)
    )
    assert found == expected
