"""Pictures are checked against the bytes that really arrive, and transposing moves against numpy."""

import re

import ml_dtypes
import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import InputError, Session
from tests.session.test_session import matrix


def numbered(rows, columns, dtype=np.int16):
    """Each element tells its place, and none is 0."""
    return np.arange(1, rows * columns + 1).reshape(rows, columns).astype(dtype)


def bits_of(tensor):
    return tensor.raw.to_numpy().view(np.int16)


def assert_tells_the_truth(picture, landed, columns):
    """`landed` is the destination, fractal by fractal."""
    for number in picture.blocks:
        cells = picture.elements(number).split()
        told = [
            0 if it == "pad" else int(it.split(",")[0]) * columns + int(it.split(",")[1]) + 1 for it in cells
        ]
        assert told == landed.reshape(-1, 256)[number].tolist()


def test_the_way_to_l0b_shows_padding_the_new_order_and_the_transposes():
    s = Session("910B1")
    l1 = s.move(s.put(numbered(17, 33).view(np.float16)), "L1")
    l0 = s.move(l1, "L0B")
    assert str(l0.picture()).splitlines() == [
        "2 x load_data",
        "",
        "from L1: 17 x 33 float16 as NZ, in fractals of 16 x 16",
        "  [0][2][4]",
        "  [1][3][5]",
        "",
        "to L0B: 17 x 33 float16 as ZN, in fractals of 16 x 16",
        "  [ 0T][ 2T][4T+]",
        "  [1T+][3T+][5T+]",
        "",
        "A number names a block of the source; T transposed; + partly padding.",
    ]
    assert_tells_the_truth(l0.picture(), bits_of(l0), 33)
    assert {number: it.sources for number, it in l1.picture().blocks.items()} == {
        0: (0,), 1: (3,), 2: (1,), 3: (4,), 4: (2,), 5: (5,),
    }  # fmt: skip
    assert not any(it.transposed for it in l1.picture().blocks.values())
    assert list(s.transfers[-1].picture().blocks) == [3, 4, 5]


def test_your_own_strides_and_overruns_are_drawn():
    s = Session("910B1")
    l1, l0 = s.move(s.put(matrix(32, 48)), "L1"), s.alloc("L0A", (16, 64), "float16")
    params = asc.LoadData2DParams(start_index=1, repeat_times=3, src_stride=2, dst_gap=1)
    picture = s.load_data(l0[256:], l1, params).picture()
    assert {number: it.sources for number, it in picture.blocks.items()} == {1: (1,), 3: (3,)}
    assert " . [1] . [3]" in str(picture) and "512 B land past the destination" in str(picture)
    strayed = s.load_data(l0, l1, asc.LoadData2DParams(start_index=5, repeat_times=2, src_stride=1))
    assert "[5][?]" in str(strayed.picture())


def test_img2col_shows_the_border_as_padding():
    s = Session("910B1")
    image, l0 = s.move(s.put(numbered(16, 16).view(np.float16)), "L1"), s.alloc("L0A", (16, 144), "float16")
    window = asc.LoadData3DParamsV2((1, 1, 1, 1), 4, 4, 16, 144, 16, filter_w=3, filter_h=3)
    picture = s.load_data(l0, image, window).picture()
    assert [it.padded for it in picture.blocks.values()] == [tap != 4 for tap in range(9)]
    assert_tells_the_truth(picture, bits_of(l0), 16)


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.int4, np.float32])
def test_other_widths_are_seen_to_be_transposed(dtype):
    s = Session("910B1")
    l1 = s.move(s.put(matrix(64, 64, dtype)), "L1")
    turned, plain = (s.move(l1, "L0B", transpose=flag).picture().blocks.values() for flag in (False, True))
    assert all(it.transposed and not it.padded for it in turned)
    assert [(it.sources, it.transposed) for it in plain] == [((at,), False) for at in range(len(plain))]


def test_rows_results_and_fills_have_pictures_too():
    s = Session("910B1")
    rows = s.move(s.put(matrix(2, 20)), "UB").picture()
    assert "  [0 ][1+]\n  [2 ][3+]" in str(rows)
    result, narrow = s.alloc("L0C", (32, 32), "float32"), s.alloc("GM", (32, 32), "float16")
    cast = s.fixpipe(narrow, result, asc.FixpipeParamsV220(32, 32, 32, 32, asc.QuantModes.F322F16))
    assert [it.sources for it in cast.picture().blocks.values()] == [(0,), (2,), (1,), (3,)]
    filled = s.init_const_value(s.alloc("L1", (16, 32), "float16"), asc.InitConstValueParams(1, 16, 0, 0))
    assert "[pad]  ." in str(filled.picture())


def test_a_notebook_gets_the_same_cells_and_a_large_tensor_is_cut():
    s = Session("910B1")
    l1 = s.move(s.put(matrix(512, 256)), "L1")
    text, html = str(l1.picture()), s.transfers[-1]._repr_html_()
    assert "of 32 x 16 fractals, these are rows 0-15 and columns 0-11" in text
    assert re.findall(r">([^<>]+)</td>", html) == re.findall(r"\[ *(\S+?) *\]", text)
    ub = s.alloc("UB", 128, "float16")
    computed = s.add(ub, ub, ub, 128)
    assert computed._repr_html_() is None
    with pytest.raises(InputError, match="moves nothing"):
        computed.picture()


@pytest.mark.parametrize("chip", ["910B1", "310P3", "310B1", "950PR_9589"])
@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.float32])
def test_a_transposing_move_gives_the_transpose(chip, dtype):
    if dtype is np.float32 and chip == "310P3":
        with pytest.raises(InputError, match="float32"):
            (s := Session(chip)).move(s.put(matrix(16, 16, dtype)), "L0A", transpose=True)
        return
    for shape in ((64, 32), (17, 70), (40, 5), (7, 44)):
        for buffer, layout in (("L0A", "ND"), ("L0B", "NZ")):
            a, s = matrix(*shape, dtype), Session(chip)
            try:
                moved = s.move(s.put(a, layout), buffer, transpose=True)
            except InputError:
                assert (chip, dtype, buffer) == ("310P3", np.int8, "L0A")  # it has no such instruction
                continue
            np.testing.assert_array_equal(moved.to_numpy(), a.T)


@pytest.mark.parametrize("chip", ["910B1", "950PR_9589"])
def test_a_result_goes_to_gm_as_nz(chip):
    a, b, s = matrix(20, 16), matrix(16, 40), Session(chip)
    c = s.alloc("L0C", (20, 40), "float32")
    params = asc.MmadParams(20, 40, 16, cmatrix_source=False, cmatrix_init_val=True)
    s.mmad(c, s.move(s.put(a), "L0A"), s.move(s.put(b), "L0B"), params)
    stored = s.move(c, "GM", layout="NZ")
    assert stored.layout == "NZ"
    np.testing.assert_array_equal(stored.to_numpy(), a.astype(np.float32) @ b.astype(np.float32))


def test_cost_takes_a_layout_and_a_transpose(cli):
    turning, plain = (npusim.cost("L1", "L0B", (128, 128), transpose=flag) for flag in (False, True))
    assert plain.cycles < turning.cycles
    assert npusim.cost("L1", "L0B", (128, 128), layout="zn") == plain
    nd, nz = (npusim.cost("GM", "L1", (1024, 16), layout=it, warm_l2=True) for it in ("ND", "NZ"))
    assert nz.cycles < nd.cycles
    status, out, _ = cli("cost", "GM", "L0A", "--shape=32x16", "--layout=NZ", "--transpose", "--picture")
    assert status == 0 and "to L0A: 16 x 32 float16 as ZZ" in out and "[0T][1T]" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("GM L1 --transpose", "only on the way to L0A or L0B"),
        ("L1 L0A --layout ND", "the layout here is NZ"),
        ("GM L1 --layout NZ --pitch 64", "the layout here is ND"),
        ("UB GM --layout NZ", "can give only ND"),
        ("GM L1 --layout rows", "ND or NZ or ZN"),
    ],
)
def test_a_layout_or_a_transpose_that_cannot_be_had_is_refused(cli, arguments, cause):
    status, _, err = cli("cost", *arguments.split(), "--shape", "32x32")
    assert status == 2 and cause in err
