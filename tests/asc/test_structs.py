import struct

import pytest

import npusim
import npusim.asc as asc


class Tile(asc.Struct):
    rows = asc.Field(dtype=asc.int16, default=16, name="rowCount")
    scale = asc.Field(asc.float64, 0.5)


class Tiling(asc.Struct):
    flag = asc.Field(asc.uint8, 1)
    tile = asc.StructField(Tile)
    length = asc.Field(asc.int32)


def test_defaults_keywords_and_conversion():
    tiling = Tiling(length=7.9, flag=257)
    assert (tiling.length, tiling.flag, tiling.tile.rows) == (7, 1, 16)
    tiling.tile.rows = 2**15
    assert tiling.tile.rows == -(2**15)
    assert Tiling(length=0).tile.rows == 16


def test_assigning_a_member_copies_it():
    tile, tiling = Tile(rows=3), Tiling(length=0)
    tiling.tile = tile
    tile.rows = 4
    assert tiling.tile.rows == 3


def test_pack_has_the_c_layout():
    class Tight(asc.Struct, pack=1):
        a = asc.Field(asc.int8, -1)
        b = asc.Field(asc.float32, 2.0)

    assert Tiling(length=-5).pack() == struct.pack("<B7xh6xdi4x", 1, 16, 0.5, -5)
    assert Tight().pack() == struct.pack("<bf", -1, 2.0)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "needs a value for length"),
        ({"lenght": 1}, "Did you mean 'length'"),
        ({"length": "1"}, "Tiling.length cannot hold '1'"),
        ({"length": 1, "tile": 3}, "Tiling.tile cannot hold 3"),
    ],
)
def test_wrong_fields(fields, message):
    with pytest.raises(npusim.InputError, match=message):
        Tiling(**fields)


def test_a_kernel_may_fill_a_struct_later():
    @asc.jit
    def kernel(out: asc.ConstExpr):
        tiling = Tiling()
        tiling.length = 5
        out.append((tiling.length, tiling.flag))

    out = []
    kernel[1](out)
    assert out == [(5, 1)]


def test_each_core_gets_a_private_writable_copy():
    @asc.jit
    def kernel(out: asc.ConstExpr, tiling: Tiling):
        tiling.tile.rows = tiling.tile.rows + asc.get_block_idx() + 1
        tiling.length /= 2
        out.append((tiling.tile.rows, tiling.length))

    out, tiling = [], Tiling(length=9)
    kernel[2](out, tiling)
    assert out == [(17, 4), (18, 4)]
    assert (tiling.tile.rows, tiling.length) == (16, 9)
