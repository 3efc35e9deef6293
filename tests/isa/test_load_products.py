"""Loads feed the cube what it expects: whole products and convolutions equal numpy's."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from examples.conv2d import convolve, direct_convolution
from npusim.asc import HardEvent, TPosition
from npusim.tensors.dtypes import pack_nibbles

TYPES = {
    "910B1": ["float16", "bfloat16", "float32", "int8", "int4"],
    "950PR_9589": ["float16", "bfloat16", "float32", "int8", "float8_e4m3fn", "float8_e5m2", "hifloat8"],
}


def load_on_950(dst, src, rows, columns, bits, transpose):
    height = columns if transpose else rows
    params = asc.LoadData2DParamsV2(
        0, 0, rows // 16, columns * bits // 256, rows // 16, height // 16, transpose
    )
    asc.load_data(dst, src, params)


def load_on_910b(dst, src, rows, columns, bits, transpose):
    lanes, is_left = 256 // bits, dst.position == TPosition.A2
    fractal, down, across = 16 * lanes, rows // 16, columns // lanes
    if not transpose and is_left:
        for row in range(down):
            asc.load_data(dst[row * across * fractal :], src, asc.LoadData2DParams(row, across, down))
    elif not transpose:
        asc.load_data(dst, src, asc.LoadData2DParams(0, down * across, 1))
    elif bits >= 16:
        asc.load_data(
            dst, src, asc.LoadData3DParamsV2((0, 0, 0, 0), 1, rows, columns, columns, rows, en_transpose=True)
        )
    elif is_left:
        squares = rows // lanes
        for column in range(across):
            params = asc.LoadData2dTransposeParams(column * squares, squares, 1, 0, squares - 1)
            asc.load_data_with_transpose(dst[column * lanes * rows :], src, params)
    else:
        for row in range(rows // lanes):
            params = asc.LoadData2dTransposeParams(row, across, rows // lanes, lanes // 16 - 1)
            asc.load_data_with_transpose(dst[row * lanes * columns :], src, params)


def multiply(chip, name, a, b, a_is_transposed, b_is_transposed):
    """a @ b through GM, L1, L0 and Fixpipe; a matrix that is transposed lies that way in GM."""
    dtype = asc.DataType(name)
    (m, k), n, bits = a.shape, b.shape[1], dtype.element.bits
    total = asc.float32 if dtype.is_float() else asc.int32
    stored = [a.T if a_is_transposed else a, b.T if b_is_transposed else b]
    load = load_on_910b if chip == "910B1" else load_on_950

    def then(event):
        asc.set_flag(event, 0)
        asc.wait_flag(event, 0)

    def stage(address, gm, shape, position, transpose):
        rows, pitch = shape[0], shape[1] * bits // 8
        source, l1 = asc.GlobalTensor(), asc.LocalTensor(asc.int8, TPosition.A1, address, rows * pitch)
        source.set_global_buffer(gm)
        asc.data_copy(l1, source, asc.Nd2NzParams(1, rows, pitch, 0, pitch, rows, 1, 0))
        then(HardEvent.MTE2_MTE1)
        l0 = asc.LocalTensor(dtype, position, 0, rows * shape[1])
        load(l0, l1.reinterpret_cast(dtype), *shape, bits, transpose)
        return l0

    def kernel(a_gm, b_gm, c_gm):
        left = stage(0, a_gm, stored[0].shape, TPosition.A2, a_is_transposed)
        right = stage(1 << 16, b_gm, stored[1].shape, TPosition.B2, not b_is_transposed)
        product, out = asc.LocalTensor(total, TPosition.CO1, 0, m * n), asc.GlobalTensor()
        out.set_global_buffer(c_gm)
        then(HardEvent.MTE1_M)
        asc.mmad(product, left, right, asc.MmadParams(m, n, k))
        then(HardEvent.M_FIX)
        asc.fixpipe(out, product, asc.FixpipeParamsV220(n, m, m, n))

    typed = [np.ascontiguousarray(matrix, np.float32).astype(dtype.element.numpy) for matrix in stored]
    raw = [(pack_nibbles(matrix) if bits == 4 else matrix).view(np.int8) for matrix in typed]
    c = np.zeros((m, n), total.name)
    return c, npusim.simulate(asc.jit(kernel), *raw, c, chip=chip, kernel_type=asc.KernelType.AIC_ONLY)


@pytest.mark.parametrize("b_is_transposed", [False, True])
@pytest.mark.parametrize("a_is_transposed", [False, True])
@pytest.mark.parametrize(("chip", "name"), [(chip, name) for chip, names in TYPES.items() for name in names])
def test_matmul_equals_numpy(chip, name, a_is_transposed, b_is_transposed):
    if name == "hifloat8":
        pytest.importorskip("en_dtypes")
    square = max(16, 256 // asc.DataType(name).element.bits)
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (2 * square, 3 * square)), rng.integers(-4, 5, (3 * square, 4 * square))
    c, run = multiply(chip, name, a, b, a_is_transposed, b_is_transposed)
    np.testing.assert_array_equal(c, a @ b)
    # No load of a 910B transposes int4 into L0A.
    refused = ["unsupported-dtype"] if name == "int4" and a_is_transposed else []
    assert [finding.rule for finding in run.findings] == refused


@pytest.mark.parametrize("chip", ["910B1", "950PR_9589", "310P3"])
@pytest.mark.parametrize(
    ("taps", "pad", "stride", "dilation"), [(3, 1, 1, 1), (3, 2, 2, 2), (1, 0, 1, 1), (4, 0, 3, 1)]
)
def test_the_convolution_example_equals_a_direct_convolution(chip, taps, pad, stride, dilation):
    rng = np.random.default_rng(0)
    image, weights = (
        rng.integers(-3, 4, shape).astype(np.float16) for shape in ((32, 11, 13), (32, 32, taps, taps))
    )
    result, run = convolve(image, weights, chip, pad, stride, dilation)
    np.testing.assert_array_equal(result, direct_convolution(image, weights, pad, stride, dilation))
    assert list(run.findings) == []
