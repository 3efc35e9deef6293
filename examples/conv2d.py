"""A float16 convolution on the cube: img2col while loading L0A, then Mmad. One kernel for 910B, 950 and 310P."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent, TPosition

C0 = 16  # channels in a block
TILE = 64  # output pixels in one product


def output_size(size, taps, pad, stride, dilation):
    return (size + 2 * pad - dilation * (taps - 1) - 1) // stride + 1


@asc.jit
def store(y_gm, y_l0, rows, pixels, filters, arch):
    """L0C already holds [filter block][pixel][16], as the output does."""
    padded = asc.ceildiv(rows, 16) * 16
    if arch != 2002:
        asc.set_flag(HardEvent.M_FIX, 0)
        asc.wait_flag(HardEvent.M_FIX, 0)
        pitch = pixels * (16 if arch == 3510 else 2)  # the 950 counts elements, and the 910B blocks of 32 B
        params = asc.FixpipeParamsV220(n_size=filters, m_size=rows, src_stride=padded, dst_stride=pitch)
        asc.fixpipe(y_gm, y_l0, params, asc.FixpipeConfig(asc.CO2Layout.NZ))
    else:
        y_ub = asc.LocalTensor(asc.float32, TPosition.CO2, 0, padded * filters)
        asc.set_flag(HardEvent.M_V, 0)
        asc.wait_flag(HardEvent.M_V, 0)
        in_fractals = asc.DataCopyEnhancedParams(asc.BlockMode.BLOCK_MODE_MATRIX)
        asc.data_copy(y_ub, y_l0, asc.DataCopyParams(1, padded * filters // 256, 0, 0), in_fractals)
        asc.set_flag(HardEvent.V_MTE3, 0)
        asc.wait_flag(HardEvent.V_MTE3, 0)
        # A pixel of 16 float32 results is two 32 B blocks.
        asc.data_copy(
            y_gm, y_ub, asc.DataCopyParams(filters // C0, 2 * rows, 2 * (padded - rows), 2 * (pixels - rows))
        )


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def conv2d(x, w, y, height, width, channels, filters, taps, pad, stride, dilation, arch):
    """x is [C1][H][W][16], w is [C1][kh][kw][filters][16] and y is [filters / 16][pixels][16].

    Each block makes TILE output pixels, summing over one block of channels at a time.
    """
    pixels = output_size(height, taps, pad, stride, dilation) * output_size(
        width, taps, pad, stride, dilation
    )
    first = asc.get_block_idx() * TILE
    rows, depth = min(TILE, pixels - first), taps * taps * C0
    padded, plane = asc.ceildiv(rows, 16) * 16, height * width * C0

    x_gm, w_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    w_gm.set_global_buffer(w)
    y_gm.set_global_buffer(y)
    x_size, w_size = height * width * channels, taps * taps * channels * filters
    x_l1 = asc.LocalTensor(asc.float16, TPosition.A1, 0, x_size)
    w_l1 = asc.LocalTensor(asc.float16, TPosition.B1, 2 * x_size, w_size)
    x_l0 = asc.LocalTensor(asc.float16, TPosition.A2, 0, padded * depth)
    w_l0 = asc.LocalTensor(asc.float16, TPosition.B2, 0, depth * filters)
    y_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, padded * filters)

    asc.data_copy(x_l1, x_gm, x_size)
    asc.data_copy(w_l1, w_gm, w_size)
    asc.set_flag(HardEvent.MTE2_MTE1, 0)
    asc.wait_flag(HardEvent.MTE2_MTE1, 0)

    window = asc.LoadData3DParamsV2(
        pad_list=(pad, pad, pad, pad),
        l1_h=height,
        l1_w=width,
        channel_size=C0,
        k_extension=depth,
        m_extension=padded,  # rows past the last pixel are undefined, and never stored
        m_start_pt=first,
        stride_w=stride,
        stride_h=stride,
        filter_w=taps,
        filter_h=taps,
        dilation_filter_w=dilation,
        dilation_filter_h=dilation,
    )
    weights = asc.LoadData2DParams(repeat_times=depth * filters // 256, src_stride=1)
    for block in range(channels // C0):
        asc.load_data(x_l0, x_l1[block * plane :], window)
        asc.load_data(w_l0, w_l1[block * depth * filters :], weights)
        asc.set_flag(HardEvent.MTE1_M, 0)
        asc.wait_flag(HardEvent.MTE1_M, 0)
        product = asc.MmadParams(
            padded, filters, depth, unit_flag=0, cmatrix_source=False, cmatrix_init_val=block == 0
        )
        asc.mmad(y_l0, x_l0, w_l0, product)
        asc.set_flag(HardEvent.M_MTE1, 0)
        asc.wait_flag(HardEvent.M_MTE1, 0)

    store(y_gm[first * C0 :], y_l0, rows, pixels, filters, arch)


def convolve(image, weights, chip, pad=1, stride=1, dilation=1):
    """A [C][H][W] image with [F][C][k][k] weights, C and F multiples of 16. Gives [F][Ho][Wo] and the run."""
    (channels, height, width), (filters, _, taps, _) = image.shape, weights.shape
    out_h, out_w = (output_size(size, taps, pad, stride, dilation) for size in (height, width))
    x = image.reshape(-1, C0, height, width).transpose(0, 2, 3, 1).copy()
    w = weights.reshape(filters, -1, C0, taps, taps).transpose(1, 3, 4, 0, 2).copy()
    y = np.zeros((filters // C0, out_h, out_w, C0), np.float32)
    arch = npusim.load_chip(chip).arch
    sizes = (height, width, channels, filters, taps, pad, stride, dilation)
    run = npusim.simulate(conv2d, x, w, y, *sizes, arch, chip=chip, blocks=-(-out_h * out_w // TILE))
    return y.transpose(0, 3, 1, 2).reshape(filters, out_h, out_w), run


def direct_convolution(image, weights, pad=1, stride=1, dilation=1):
    span = dilation * (weights.shape[-1] - 1) + 1
    padded = np.pad(image.astype(np.float32), ((0, 0), (pad, pad), (pad, pad)))
    patches = np.lib.stride_tricks.sliding_window_view(padded, (span, span), axis=(1, 2))
    return np.einsum("chwyx,fcyx->fhw", patches[:, ::stride, ::stride, ::dilation, ::dilation], weights)


def main():
    # Small whole numbers make every sum exact, so the order of summation cannot matter.
    rng = np.random.default_rng(0)
    image, weights = (
        rng.integers(-3, 4, shape).astype(np.float16) for shape in ((32, 18, 21), (48, 32, 3, 3))
    )
    for chip in ("910B1", "950PR_9589", "310P3"):
        result, run = convolve(image, weights, chip)
        np.testing.assert_array_equal(result, direct_convolution(image, weights))
        print(
            f"{chip}: equals a direct convolution, {len(run.findings)} findings, about {run.time_us:.1f} us"
        )


if __name__ == "__main__":
    main()
