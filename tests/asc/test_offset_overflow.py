"""A 32-bit product that overflows is reported where it makes an address, and nowhere else."""

import inspect

import numpy as np
import pytest

import npusim
import npusim.asc as asc

ROW, WIDTH = 40_000, 1 << 16  # their product lies between 2**31 and 2**32


class Tiling(asc.Struct):
    narrow = asc.Field(asc.int32, ROW)
    unsigned = asc.Field(asc.uint32, ROW)
    wide = asc.Field(asc.int64, ROW)


def plus_one(value):
    return value + 1


@asc.jit
def start_of(row):
    return row * WIDTH


@asc.jit
def wrapping(x, row, tiling, table):
    gm, rows = asc.GlobalTensor(), asc.GlobalTensor()
    gm.set_global_buffer(x)
    rows.set_global_buffer(table)
    gm[row * WIDTH :]  # wraps
    x + (row << 16)  # wraps
    gm.set_value(tiling.narrow * WIDTH // 2, 0)  # wraps
    gm[tiling.unsigned * WIDTH * 2 // 2]  # wraps
    gm[(row * WIDTH).cast(asc.int64)]  # wraps
    gm[tiling.wide + rows.get_value(0) * WIDTH]  # wraps
    gm[row * 53_687 + WIDTH]  # wraps
    start = row * WIDTH  # wraps
    for offset in range(plus_one(start), start + 3):
        gm[offset]


@asc.jit
def sound(x, row, tiling, table):
    gm, rows = asc.GlobalTensor(), asc.GlobalTensor()
    gm.set_global_buffer(x)
    rows.set_global_buffer(table)
    gm[row.cast(asc.int64) * WIDTH :]
    gm[WIDTH * asc.number(row, asc.int64)]
    gm[start_of(plus_one(tiling.wide) / 1)]
    gm[(tiling.unsigned + 1) * WIDTH]
    gm[rows.get_value(0) * WIDTH]
    gm[ROW * WIDTH + row]
    gm[row * WIDTH - (row - 1) * WIDTH]
    gm[row * 1_103_515_245 & 1023]
    gm.set_value(0, row * WIDTH)
    for each in range(tiling.wide, tiling.wide + 2):
        gm[each * WIDTH]


def findings(kernel, table_type):
    table = np.array([ROW], table_type)
    return npusim.estimate(kernel, npusim.empty(1 << 32, "int8"), ROW, Tiling(), table).findings


def test_each_product_that_wraps_is_reported():
    lines, first = inspect.getsourcelines(wrapping.fn)
    found = findings(wrapping, np.int32)
    assert [(each.location.line, each.rule) for each in found] == [
        (first + at, "offset-overflow") for at, line in enumerate(lines) if "# wraps" in line
    ]
    assert f"is {ROW * WIDTH - 2**32:,}, not {ROW * WIDTH:,}" in found[0].message
    assert found[-1].related.line == first + len(lines) - 1


def test_wide_and_harmless_products_are_not():
    assert findings(sound, np.int64) == []


@pytest.mark.parametrize(("row", "count"), [(32_767, 0), (32_768, 1), (np.int64(32_768), 0)])
def test_the_limit_and_a_wide_argument(row, count):
    @asc.jit
    def kernel(x, row):
        x + start_of(row)

    assert len(npusim.estimate(kernel, npusim.empty(1 << 32, "int8"), row).findings) == count
