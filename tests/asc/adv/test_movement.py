"""The library's calls that move, filter or make elements."""

import numpy as np
import pytest

import npusim
from npusim import asc
from tests.asc.adv.kit import NEW, OLD, adv, check, noise, on_both, rules


def numbered(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype="i2").reshape(shape)


def nz(x):
    """The last two axes as strips of 16 columns, padded with zeros, cell by cell."""
    rows, columns = x.shape[-2:]
    stored = np.zeros((*x.shape[:-2], -(-columns // 16), -(-rows // 16) * 16, 16), x.dtype)
    for column in range(columns):
        stored[..., column // 16, :rows, column % 16] = x[..., column]
    return stored


@pytest.mark.parametrize(
    ("src", "dst"), [((1, 16), (5, 16)), ((5, 1), (5, 21)), ((1,), (40,)), ((2, 1, 3), (2, 4, 3))]
)
def test_broadcast(src, dst):
    check(lambda z, x: adv.broadcast(z, x, dst, src), np.broadcast_to(numbered(*src), dst), numbered(*src))


@pytest.mark.parametrize(("src", "dst"), [((2, 16), (4, 16)), ((), ())])
def test_shapes_that_do_not_broadcast(src, dst):
    assert "field-range" in rules(lambda z, x: adv.broadcast(z, x, dst, src), numbered(64), numbered(32))


def test_pad_and_unpad():
    x, tiling = numbered(16, 13), adv.pad_tiling_func((16, 13), (16, 13))
    expected = np.pad(x, ((0, 0), (1, 2)), constant_values=-7)
    check(lambda z, x: adv.pad(z, x, adv.PadParams(1, 2, -7), tiling), expected, x)
    x, tiling = numbered(4, 16), adv.pad_tiling_func((4, 16), (4, 14))
    check(lambda z, x: adv.pad(z, x, adv.PadParams(0, 2, 0), tiling), np.pad(x[:, :14], ((0, 0), (0, 2))), x)
    check(lambda z, x: adv.unpad(z, x, adv.UnPadParams(0, 3), adv.unpad_tiling_func((4, 16))), x[:, :13], x)


def test_transposes():
    heads = numbered(2, 2, 16, 32)
    swapped = heads.swapaxes(1, 2)
    joined = swapped.reshape(2, 16, 64)
    for kind, src, expected in [
        (1, nz(heads), swapped),
        (2, nz(heads), nz(swapped)),
        (3, nz(joined), nz(heads)),
        (4, nz(joined), heads),
        (5, nz(heads), joined),
        (6, nz(heads), nz(joined)),
    ]:
        tiling = adv.get_transpose_tiling_info(heads.shape)
        check(lambda z, x, k=kind, t=tiling: adv.transpose(z, x, k, t), expected, src)
    x = numbered(3, 4, 5)
    for kind, axes in [(13, (1, 2)), (14, (0, 1)), (15, (0, 2))]:
        tiling = adv.get_transpose_tiling_info(x.shape)
        check(lambda z, x, k=kind, t=tiling: adv.transpose(z, x, k, t), x.swapaxes(*axes), x, chip=NEW)


@pytest.mark.parametrize("fractal", [False, True])
def test_trans_data_there_and_back(fractal):
    shape, plain = (3, 18, 2, 2, 3), np.zeros((3, 18, 2, 16), "i2")
    plain[..., :6] = numbered(3, 18, 2, 6)
    tiled = np.zeros((2, 2, 6, 16, 16) if fractal else (3, 2, 2, 6, 16), "i2")
    for n, c, d, at in np.ndindex(3, 18, 2, 6):
        tiled[(d, c // 16, at, n, c % 16) if fractal else (n, d, c // 16, at, c % 16)] = plain[n, c, d, at]
    formats = asc.DataFormat.NCDHW, asc.DataFormat.FRACTAL_Z_3D if fractal else asc.DataFormat.NDC1HWC0
    check(lambda z, x: adv.trans_data(z, x, *formats, shape), tiled, plain)
    check(lambda z, x: adv.trans_data(z, x, *formats[::-1], shape), plain, tiled)


def test_select_and_dropout():
    x, mask = noise((2, 16)), (noise((2, 32), seed=1) > 0).astype("u1")
    on, info = mask[:, :16] == 1, adv.DropOutShapeInfo(2, 16, 32)
    check(lambda z, x, m: adv.select(z, x, 9.0, m, info), np.where(on, 9, x), x, mask)
    check(lambda z, x, m: adv.select(z, 9.0, x, m, info), np.where(on, x, 9), x, mask)
    check(lambda *t: adv.dropout(*t, 0.25, info), x * on * 4, x, mask)
    bits = np.array([[0b10101001, 0], [0, 0b10000000]], "u1")
    kept = np.isin(np.arange(32), [0, 3, 5, 7, 31]).reshape(2, 16)
    check(lambda *t: adv.dropout(*t, 0.5, adv.DropOutShapeInfo(2, 16, 2)), x * kept * 2, x, bits)


@pytest.mark.parametrize(("chip", "written"), [(OLD, 24), (NEW, 20)])
def test_arange_fills_its_last_block_on_the_910b(chip, written):
    def body(z):
        asc.duplicate(z, 0, 32)
        adv.arange(z, 5, 3, 20)

    check(body, np.array([5 + 3 * at if at < written else 0 for at in range(32)], "i4"), chip=chip)


def test_philox_gives_the_published_answers():
    """From the known-answer tests of Random123, for 10 rounds."""
    zeros = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8], "u4")
    ones = np.array([0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD], "u4")
    full = 0xFFFFFFFF
    check(lambda z: adv.philox_random(z, (0, 0), (0,) * 4, 4, 10), zeros, chip=NEW)
    check(lambda z: adv.philox_random(z, (full,) * 2, (full,) * 4, 4, 10), ones, chip=NEW)

    def second_row(z, spare):
        adv.philox_random(spare, (0, 0), (full - 2, full, full, full), adv.PhiloxRandomParams(12, 2, 8), 10)
        asc.adds(z.reinterpret_cast(asc.int32), spare[8].reinterpret_cast(asc.int32), 0, 4)

    check(second_row, zeros, np.zeros(16, "u4"), chip=NEW)


@on_both
def test_fill_sets_gm_in_several_bursts(chip):
    @asc.jit
    def kernel(z: asc.GlobalAddress):
        asc.TPipe()
        gm = asc.GlobalTensor()
        gm.set_global_buffer(z)
        asc.adv.fill(gm, 20001, 2.5)

    z = np.zeros(20008, "f4")
    assert npusim.simulate(kernel, z, chip=chip).ok
    np.testing.assert_array_equal(z, [2.5] * 20001 + [0] * 7)


def test_sorted_pairs_take_eight_bytes():
    assert [asc.get_sort_len(10, dtype) for dtype in (asc.float32, asc.half)] == [20, 40]
    assert asc.get_sort_offset(3) == 6
