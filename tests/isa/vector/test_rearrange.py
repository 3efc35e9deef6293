import numpy as np
import pytest

import npusim
from npusim import asc
from npusim.errors import InputError, Unsupported
from tests.isa.vector.bench import noise, output, rules, run, zeros

KIND, FIVE_HD = asc.TransposeType, asc.TransDataTo5HDParams


def rows(tensor, pitch):
    return [tensor[row * pitch :] for row in range(16)]


def test_brcb_fills_a_block_with_each_element():
    x, expected = noise((2, 8)), zeros((8, 2, 8))
    result = output(lambda d, s: asc.brcb(d, s, 2, asc.BrcbRepeatParams(2, 1)), expected, x)
    expected[...] = x.T[..., None]
    np.testing.assert_array_equal(result, expected)


def test_a_tile_is_transposed_in_place():
    x = noise((16, 16), "f2")
    np.testing.assert_array_equal(output(lambda t: asc.transpose(t, t), x), x.T)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4"])
def test_between_nchw_and_nhwc(dtype):
    x, scratch = noise((2, 3, 4, 8), dtype, low=-99, high=99), zeros(7 * 1024, "u1")
    nhwc = x.transpose(0, 2, 3, 1).copy()
    for kind, source, expected in ((KIND.TRANSPOSE_NCHW2NHWC, x, nhwc), (KIND.TRANSPOSE_NHWC2NCHW, nhwc, x)):
        params = asc.TransposeParamsExt(2, 3, 4, 8, kind)
        result = output(lambda *t, params=params: asc.transpose(*t, params), expected * 0, source, scratch)
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("form", ["tensors", "addresses", "tables"])
def test_5hd_transposes_16_rows(form):
    def body(dst, src, *tables):
        sides = [rows(dst, 16), rows(src, 48)]
        if form != "tensors":
            sides = [[view.get_phy_addr() for view in side] for side in sides]
        if form == "tables":
            for table, side in zip(tables, sides, strict=True):
                npusim.poke(table, side)
            sides = tables
        asc.trans_data_to_5hd(*sides, FIVE_HD(False, False, 3, 16, 1))

    x = noise((16, 48), "f2")
    np.testing.assert_array_equal(
        output(body, zeros((48, 16), "f2"), x, zeros(16, "u8"), zeros(16, "u8")), x.T
    )


def test_5hd_of_other_widths():
    x = noise((16, 8))
    result = output(lambda d, s: asc.trans_data_to_5hd(rows(d, 8), rows(s, 8), FIVE_HD()), zeros((8, 16)), x)
    np.testing.assert_array_equal(result, x.T)
    x = noise((16, 32), "i1", low=-99, high=99)
    result = output(
        lambda d, s: asc.trans_data_to_5hd(rows(d, 32), rows(s, 32), FIVE_HD(False, True)), x * 0, x
    )
    np.testing.assert_array_equal(result, np.pad(x[:, 16:].T, ((0, 0), (0, 16))))


def test_a_single_5hd_repeat_is_moved_on_by_its_stride():
    x = noise((16, 32), "f2")
    params = FIVE_HD(repeat_times=1, src_rep_stride=1)
    result = output(
        lambda d, s: asc.trans_data_to_5hd(rows(d, 16), rows(s, 32), params), zeros((16, 16), "f2"), x
    )
    np.testing.assert_array_equal(result, x[:, 16:].T)


def test_5hd_from_separate_tensors():
    x = noise((16, 16), "f2")
    result = output(
        lambda d, *sources: asc.trans_data_to_5hd(rows(d, 16), sources[::-1], FIVE_HD()), x * 0, *x
    )
    np.testing.assert_array_equal(result, x[::-1].T)


def permute(dst, src, scratch, *sizes, kind=KIND.TRANSPOSE_NCHW2NHWC):
    asc.transpose(dst, src, scratch, asc.TransposeParamsExt(*sizes, kind))


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda a, b, t: permute(a, b, t, 1, 2, 4, 2), []),
        (lambda a, b, t: permute(a, b, t, 1, 3, 4, 2), ["out-of-bounds"]),
        (lambda a, b, t: permute(a, b, t, 1, 2, 3, 2), ["field-range"]),
        (lambda a, b, t: permute(a, b, t, 1, 0, 4, 2), ["no-op"]),
        (lambda a, b, t: permute(a, a[16:], t, 1, 2, 4, 2), []),
        (lambda a, b, t: permute(a, a[8:], t, 1, 2, 4, 2), ["operand-overlap"]),
        (lambda a, b, t: asc.transpose(a, b), ["unsupported-dtype"]),
        (lambda a, b, t: asc.brcb(a, a, 2, asc.BrcbRepeatParams()), ["operand-overlap"]),
        (lambda a, b, t: asc.trans_data_to_5hd(rows(a, 8), rows(b, 4), FIVE_HD()), ["misaligned-offset"]),
    ],
)
def test_rules(call, expected):
    assert rules(call, noise(128), noise(128), zeros(2048, "u1")) == expected


def test_calls_that_cannot_be_understood_say_why():
    with pytest.raises(InputError, match="no known dtype"):
        run(lambda: asc.trans_data_to_5hd([0] * 16, [512] * 16, FIVE_HD()))
    with pytest.raises(Unsupported, match="TRANSPOSE_NZ2ND_0213"):
        run(lambda t: permute(t, t, t, 1, 1, 1, 1, kind=KIND.TRANSPOSE_NZ2ND_0213), noise(8))
