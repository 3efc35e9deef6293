import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim import layouts
from npusim.errors import InputError

types = st.sampled_from([(ml_dtypes.int4, 64), (np.int8, 32), (np.float16, 16), (np.float32, 8)])


def zz_index(r, c, rows, columns, c0):
    return ((r // 16) * -(-columns // c0) + c // c0) * 16 * c0 + r % 16 * c0 + c % c0


def nz_index(r, c, rows, columns, c0):
    return ((c // c0) * -(-rows // 16) + r // 16) * 16 * c0 + r % 16 * c0 + c % c0


def zn_index(r, c, rows, columns, c0):
    return nz_index(c, r, columns, rows, c0)


def nonzero(shape, dtype):
    return np.random.default_rng(0).integers(1, 8, shape, np.int8).astype(dtype)


@pytest.mark.parametrize(("name", "index"), [("zz", zz_index), ("nz", nz_index), ("zn", zn_index)])
@given(types, st.integers(1, 70), st.integers(1, 70))
def test_fractals_follow_the_index_formulas(name, index, element, rows, columns):
    dtype, c0 = element
    encode, decode = getattr(layouts, f"nd_to_{name}"), getattr(layouts, f"{name}_to_nd")
    matrices = nonzero((2, rows, columns), dtype)
    blocked = encode(matrices)
    expected = np.zeros(blocked[1].size, dtype)
    expected[index(*np.indices((rows, columns)), rows, columns, c0)] = matrices[1]
    assert (blocked.shape[-2:], blocked[1].tobytes()) == ((16, c0), expected.tobytes())
    np.testing.assert_array_equal(decode(blocked, matrices.shape), matrices, strict=True)
    dump = np.concatenate([expected, expected[:5]])
    np.testing.assert_array_equal(decode(dump, (rows, columns)), matrices[1])


def test_l0c_has_16_columns_for_any_dtype():
    matrix = nonzero((20, 40), np.float32)
    blocked = layouts.nd_to_nz(matrix, c0=16)
    assert (blocked.shape, blocked[2, 1, 3, 7]) == ((3, 2, 16, 16), matrix[19, 39])
    np.testing.assert_array_equal(layouts.nz_to_nd(blocked, (20, 40), c0=16), matrix)


def test_a_stride_reads_a_corner_of_a_larger_buffer():
    matrix = nonzero((48, 64), np.float16)
    for name, stride in (("nz", 3), ("zz", 4), ("zn", 4)):
        dump = getattr(layouts, f"nd_to_{name}")(matrix).ravel()
        corner = getattr(layouts, f"{name}_to_nd")(dump, (17, 20), stride=stride)
        np.testing.assert_array_equal(corner, matrix[:17, :20])


@given(types, st.integers(1, 70))
def test_nc1hwc0(element, channels):
    dtype, c0 = element
    images = nonzero((2, channels, 3, 2), dtype)
    expected = np.zeros((2, -(-channels // c0), 3, 2, c0), dtype)
    for channel in range(channels):
        expected[:, channel // c0, :, :, channel % c0] = images[:, channel]
    np.testing.assert_array_equal(layouts.nchw_to_nc1hwc0(images), expected, strict=True)
    np.testing.assert_array_equal(layouts.nc1hwc0_to_nchw(expected.ravel(), images.shape), images)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: layouts.nd_to_nz(np.zeros(4)), "at least 2 dims"),
        (lambda: layouts.nd_to_nz(np.zeros((4, 4)), c0=0), "c0 must be"),
        (lambda: layouts.nchw_to_nc1hwc0(np.zeros((4, 4))), "4 dims"),
        (lambda: layouts.nz_to_nd(np.zeros(255, np.float16), (3, 3)), "takes 256 elements"),
        (lambda: layouts.nz_to_nd(np.zeros((2, 1, 16, 16), np.float16), (32, 16)), "laid out as"),
        (lambda: layouts.nz_to_nd(np.zeros(512, np.float16), (32, 16), stride=1), "less than the 2"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
