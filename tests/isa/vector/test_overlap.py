"""Which calls may work in place. One tensor holds all the operands, at the offsets given."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.isa.vector.bench import rules

OVERLAP, CONVERSION = ["operand-overlap"], ["conversion-overlap"]


def halves(t):
    return t.reinterpret_cast(asc.float16)


def brcb(t, to):
    asc.brcb(t[to], t, 1, asc.BrcbRepeatParams(1, 8))


def brcb_over_used_source(t, origin):
    """The second repeat writes blocks 16, 18 and so on. It reads the second block of the source."""
    asc.brcb(t, t[origin], 2, asc.BrcbRepeatParams(2, 16))


def copy(t, to):
    asc.copy(t[to], t, 64, 1, asc.CopyRepeatParams(1, 1, 8, 8))


def widen(t, origin):
    asc.cast(t, halves(t[origin]), asc.RoundMode.CAST_NONE, 64)


def narrow(t, to):
    asc.cast(halves(t[to]), t, asc.RoundMode.CAST_NONE, 64)


def axpy(t, origin):
    asc.axpy(t, halves(t[origin]), 2, 64)


def transpose(t, to):
    asc.transpose(halves(t[to]), halves(t))


def transpose_blocks(t, to):
    dst, src = ([halves(t[start + 8 * row]) for row in range(16)] for start in (to, 0))
    asc.trans_data_to_5hd(dst, src, asc.TransDataTo5HDParams(False, False, 1, 0, 0))


def row_sums(t, to):
    asc.whole_reduce_sum(t[to], t, 64, 4, 1, 1, 8)


def sort(t, to):
    asc.sort32(t[to], t, t[256].reinterpret_cast(asc.uint32), 1)


def gather_blocks(t, to):
    offsets = asc.LocalTensor(asc.uint32, asc.TPosition.VECCALC, 4096, 8)
    npusim.poke(offsets, 32 * np.arange(8)[::-1])
    asc.gatherb(t[to], t, offsets, 1, asc.GatherRepeatParams(1, 8))


def quantise(t, to):
    asc.set_deq_scale(1.0, 0, True)
    asc.cast_deq(t[to].reinterpret_cast(asc.int8), t.reinterpret_cast(asc.int16), 128)


@pytest.mark.parametrize(
    ("call", "wrong", "found", "right"),
    [
        (brcb, 0, OVERLAP, [8]),
        (brcb_over_used_source, 120, OVERLAP, [128]),
        (copy, 8, OVERLAP, [0, 64]),
        (widen, 0, CONVERSION, [32, 64]),
        (narrow, 32, CONVERSION, [0, 64]),
        (axpy, 32, OVERLAP, [64]),
        (transpose, 8, OVERLAP, [0, 128]),
        (transpose_blocks, 8, OVERLAP, [0, 128]),
        (row_sums, 64, OVERLAP, [0, 256]),
        (sort, 0, OVERLAP, [32]),
        (gather_blocks, 0, OVERLAP, [64]),
        (quantise, 8, OVERLAP, [0, 64]),
    ],
)
def test_no_call_is_exempt(call, wrong, found, right):
    for offset in (wrong, *right):
        expected = found if offset == wrong else []
        assert rules(lambda t, offset=offset: call(t, offset), np.zeros(512, "f4")) == expected, offset
