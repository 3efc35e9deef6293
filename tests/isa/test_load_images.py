"""The image load against a pixel-by-pixel reference, its rules, and the constant fill."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
import npusim.asc as asc
from npusim.asc import AippInputFormat as Format
from npusim.asc import LoadImageToLocalParams as Crop
from npusim.errors import InputError
from tests.isa.load_kernels import in_gm, launch, rules, run_load, vendor_rule

OLD, SIZE = 77, 8192
PLANES = np.random.default_rng(0).integers(0, 256, (2, 1024), np.uint8)
BYTES = {Format.RGB888_U8: 3, Format.XRGB8888_U8: 4, Format.YUV400_U8: 1, Format.YUV420SP_U8: 1}


def load_image(
    crop, input_format=Format.RGB888_U8, config=None, planes=PLANES, offset=0, size=SIZE, dtype=None
):
    config, results = config or asc.AippParams(asc.uint8), []

    def kernel(first, second):
        dst = asc.LocalTensor(dtype or config.dtype, asc.TPosition.A1, 0, size)
        npusim.poke(dst, np.full(size, OLD))
        sources = [in_gm(first)[offset:], in_gm(second)][: len(planes)]
        asc.set_aipp_functions(*sources, input_format, config=config)
        asc.load_image_to_local(dst, crop)
        results.append(npusim.peek(dst))

    return launch(kernel, planes[0].copy(), planes[-1].copy(), arch=3002), results[0]


def reference_pixel(y, x, crop, input_format, config):
    at, swap = (y * crop.src_horiz_size + x) * BYTES[input_format], config.swap_params
    first, second = PLANES.tolist()
    if input_format is Format.YUV400_U8:
        pixel = [first[at]]
    elif input_format is Format.YUV420SP_U8:
        u, v = second[y // 2 * crop.src_horiz_size + x // 2 * 2 :][:2]
        pixel = [first[at], v, u] if swap.is_swap_uv else [first[at], u, v]
    else:
        r, g, b = first[at + (input_format is Format.XRGB8888_U8 and swap.is_swap_ax) :][:3]
        pixel = [b, g, r] if swap.is_swap_rb else [r, g, b]
    csc, is_yuv = config.csc_params, input_format is Format.YUV420SP_U8
    if csc.is_enable_csc and len(pixel) == 3:
        given = [value - is_yuv * getattr(csc, f"csc_bias_in_{c}") for c, value in enumerate(pixel)]
        sums = [sum(getattr(csc, f"csc_matrix_r{r}_c{c}") * given[c] for c in range(3)) for r in range(3)]
        pixel = [
            int((s + 128) / 256) + (not is_yuv) * getattr(csc, f"csc_bias_out_{r}")
            for r, s in enumerate(sums)
        ]
    for c, value in enumerate(pixel):
        mean, low, scale = (
            getattr(config.dtc_params, f"dtc_{name}_ch{c}") for name in ("mean", "min", "var")
        )
        yield {
            "uint8": value % 256,
            "int8": (value - mean + 128) % 256 - 128,
            "float16": (value - mean - low) * scale,
        }[config.dtype.name]


def shown(index, size, before, after, mode):
    """The cropped pixel at a stored index; None in a constant border."""
    inner = index - before
    if 0 <= inner < size:
        return inner
    if inner < 0:
        return [None, 0, index, -1 - inner][mode]
    return [None, size - 1, inner - after, 2 * size - 1 - inner][mode]


def reference_image(crop, input_format, config):
    dtype, border, spare = np.dtype(config.dtype.name), config.padding_params, config.c_padding_params
    depth = 4 if spare.c_padding_mode else 32 // dtype.itemsize
    down = (
        1 if config.single_line_params.is_single_line_copy else crop.vert_size,
        crop.top_pad_size,
        crop.bot_pad_size,
    )
    across = (crop.horiz_size, crop.left_pad_size, crop.right_pad_size)
    image = np.full(SIZE, OLD, dtype)
    for row, column in product(range(sum(down)), range(sum(across))):
        y, x = shown(row, *down, border.padding_mode), shown(column, *across, border.padding_mode)
        if y is None:
            continue
        if x is None:
            pixel = [
                getattr(border, f"padding_value_ch{c}")
                for c in range(1 if input_format is Format.YUV400_U8 else 3)
            ]
        else:
            pixel = list(
                reference_pixel(y + crop.vert_start_pos, x + crop.horiz_start_pos, crop, input_format, config)
            )
        image[(row * sum(across) + column) * depth :][:depth] = pixel + [spare.c_padding_value] * (
            depth - len(pixel)
        )
    return image


FLAG, BYTE, EVEN, QUARTERS = (
    st.booleans(),
    st.integers(0, 127),
    st.sampled_from([0, 2, 4]),
    st.sampled_from([0.25, 1.0, -1.5]),
)
CROPS = st.builds(
    Crop,
    st.integers(2, 5),
    st.integers(2, 5),
    EVEN,
    EVEN,
    st.just(10),
    *[st.integers(0, 1)] * 2,
    *[st.integers(0, 2)] * 2,
)
CONFIGS = st.builds(
    asc.AippParams,
    st.sampled_from([asc.uint8, asc.int8, asc.float16]),
    st.builds(asc.AippPaddingParams, st.integers(0, 3), *[BYTE] * 4),
    st.builds(asc.AippSwapParams, FLAG, FLAG, FLAG),
    st.builds(asc.AippSingleLineParams, FLAG),
    st.builds(asc.AippDataTypeConvParams, *[BYTE] * 3, *[QUARTERS] * 6),
    st.builds(asc.AippChannelPaddingParams, st.integers(0, 1), BYTE),
    st.builds(asc.AippColorSpaceConvParams, FLAG, *[st.integers(-300, 300)] * 9, *[BYTE] * 6),
)


@settings(max_examples=100)
@given(CROPS, st.sampled_from(Format), CONFIGS)
def test_an_image_equals_the_reference(crop, input_format, config):
    run, image = load_image(crop, input_format, config)
    assert run.ok
    np.testing.assert_array_equal(image, reference_image(crop, input_format, config))


def bordered(mode):
    return asc.AippParams(asc.uint8, asc.AippPaddingParams(mode))


def int8_with_mean(mean):
    return asc.AippParams(asc.int8, dtc_params=asc.AippDataTypeConvParams(128, 128, mean))


YUV = {"input_format": Format.YUV420SP_U8}
LIMITS = [
    ("image-odd-crop", {}, {"crop": Crop(2, 2, 2, 1, 5)}, {"crop": Crop(2, 2, 1, 1, 5)}),
    ("image-odd-crop", YUV, {"crop": Crop(2, 2, 0, 2, 4)}, {"crop": Crop(2, 2, 0, 1, 4)}),
    ("image-odd-crop", YUV, {"crop": Crop(2, 2, 0, 2, 4)}, {"crop": Crop(2, 2, 0, 2, 5)}),
    (
        "image-wide-border",
        {"config": bordered(3)},
        {"crop": Crop(left_pad_size=2)},
        {"crop": Crop(left_pad_size=3)},
    ),
    ("image-wide-border", {"crop": Crop(bot_pad_size=3)}, {"config": bordered(1)}, {"config": bordered(2)}),
    ("image-missing-plane", YUV, {}, {"planes": PLANES[:1]}),
    ("field-range", {}, {"crop": Crop(right_pad_size=32)}, {"crop": Crop(right_pad_size=33)}),
    ("field-range", {}, {}, {"crop": Crop(horiz_size=1)}),
    ("field-range", {}, {"config": bordered(3)}, {"config": bordered(4)}),
    ("misaligned", {"input_format": Format.XRGB8888_U8}, {"offset": 4}, {"offset": 2}),
    ("misaligned", YUV, {"offset": 2}, {"offset": 1}),
    ("out-of-bounds", {}, {"size": 128}, {"size": 96}),
    ("gm-out-of-bounds", {}, {"planes": PLANES[:, :12]}, {"planes": PLANES[:, :11]}),
    ("dtype-mismatch", {}, {}, {"dtype": asc.float16}),
    ("unsupported-dtype", {}, {}, {"planes": PLANES.view(np.int8)}),
    ("load-ignored-field", {"crop": Crop(top_pad_size=1)}, {"config": bordered(1)}, {"config": bordered(0)}),
    ("load-unconfirmed", {}, {"config": int8_with_mean(128)}, {"config": int8_with_mean(127)}),
]


@pytest.mark.parametrize(("rule", "call", "inside", "outside"), LIMITS)
def test_limit(rule, call, inside, outside):
    call = {"crop": Crop(), **call}
    assert rules(load_image(**call | inside)[0]) == set()
    assert rules(load_image(**call | outside)[0]) == {rule}


@pytest.mark.parametrize(
    ("arch", "dst", "vendor", "ok"),
    [
        (2201, ("A1", 64, 32), None, True),
        (2201, ("A1", 64, 16), "E2", False),
        (2201, ("A1", 16 + (1 << 18)), "E3", False),
        (2201, "A2", "E1", False),
        (3510, "A2", None, False),
    ],
)
def test_the_vendor_verdict_with_no_image_named(arch, dst, vendor, ok):
    run = run_load(Crop(), arch, dst=dst)
    assert (vendor_rule(run), run.ok) == (vendor, ok)


def test_set_aipp_functions_names_its_forms():
    def kernel(image):
        asc.set_aipp_functions(in_gm(image), Format.RGB888_U8)

    with pytest.raises(InputError, match=r"takes \(src0, input_format, config\) or"):
        launch(kernel, PLANES[0].copy())


@given(
    st.tuples(*[st.integers(0, 3)] * 3),
    st.sampled_from(
        [(2201, "float32"), (2201, "bfloat16"), (3002, "int16"), (2002, "uint16"), (1001, "float16")]
    ),
    st.sampled_from(["A1", "A2", "B2"]),
    st.sampled_from([0.0, -0.0, 5]),
)
def test_init_const_value(counts, chip, position, value):
    (repeats, blocks, gap), (arch, name), results = counts, chip, []

    def kernel():
        dst = asc.LocalTensor(asc.DataType(name), asc.TPosition[position], 0, SIZE)
        npusim.poke(dst, np.full(SIZE, OLD))
        asc.init_const_value(dst, init_const_value_params=asc.InitConstValueParams(*counts, value))
        results.append(npusim.peek(dst))

    assert launch(kernel, arch=arch).ok
    expected = np.full(SIZE, OLD, results[0].dtype)
    unit = (32 if position == "A1" else 512) // expected.itemsize
    if arch in (1001, 2002):
        unit, blocks, gap = 512 // expected.itemsize, 1, 0
    for repeat in range(repeats):
        expected[repeat * (blocks + gap) * unit :][: blocks * unit] = value
    assert results[0].tobytes() == expected.tobytes()
