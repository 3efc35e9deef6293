"""Slow references, an element at a time. Each yields (dst index, src index), or (dst index, Constant)."""

from itertools import product
from typing import NamedTuple

import numpy as np


class Constant(NamedTuple):
    value: object


def up(value, unit):
    return (value + unit - 1) // unit * unit


def blocks(size, count, length, src_gap, dst_gap):
    c0 = 32 // size
    for burst, i in product(range(count), range(length * c0)):
        yield burst * (length + dst_gap) * c0 + i, burst * (length + src_gap) * c0 + i


def nd2nz(size, p):
    c0 = 32 // size
    for m, r, c in product(range(p.nd_num), range(p.n_value), range(up(p.d_value, c0))):
        to = m * p.dst_nz_matrix_stride + (c // c0 * p.dst_nz_c0_stride + r * p.dst_nz_n_stride) * c0 + c % c0
        yield to, m * p.src_nd_matrix_stride + r * p.src_d_value + c if c < p.d_value else Constant(0)


def nz2nd(p):
    for m, r, c in product(range(p.nd_num), range(p.n_value), range(p.d_value)):
        origin = 256 * m * p.src_nd_matrix_stride + 16 * (c // 16 * p.src_n_stride + r) + c % 16
        yield m * p.dst_nd_matrix_stride + r * p.dst_d_stride + c, origin


def pad_in(size, count, length, src_gap, dst_gap, left, right, value):
    """Lengths and the GM gap count elements here. A `value` of None repeats each burst's first element."""
    c0 = 32 // size
    slot = up(left + length + right, c0)
    for burst, i in product(range(count), range(slot)):
        first = burst * (length + src_gap)
        filler = first if value is None else Constant(value)
        yield burst * (slot + dst_gap * c0) + i, first + i - left if left <= i < left + length else filler


def pad_out(count, length, src_gap, dst_gap):
    """In bytes."""
    for burst, i in product(range(count), range(length)):
        yield burst * (length + dst_gap) + i, burst * (up(length, 32) + 32 * src_gap) + i


def slices(size, dst, src):
    width = src[0].burst_len * 32 // size
    bursts = (src[0].end_index - src[0].start_index + 1 + src[0].stride) // (width + src[0].stride)
    for to, origin in zip(_rows(dst), _rows(src), strict=True):
        for burst, i in product(range(bursts), range(width)):
            yield to + burst * (width + dst[0].stride) + i, origin + burst * (width + src[0].stride) + i


def _rows(side):
    outer = side[:0:-1]
    shape = [info.shape_value for info in side[::-1]]
    for index in product(*(range(info.start_index, info.end_index + 1, info.stride + 1) for info in outer)):
        yield int(np.ravel_multi_index((*index, side[0].start_index), shape))


def extents(pairs):
    """How many elements dst and src need."""
    return max(to for to, _ in pairs) + 1, max(origin for _, origin in pairs if isinstance(origin, int)) + 1


def assert_matches(outcome, dst, src, pairs):
    """The bytes are those of the reference, and the footprints cover just what it touched."""
    expected, size = dst.values.copy(), src.values.itemsize
    for to, origin in pairs:
        expected[to] = origin.value if isinstance(origin, Constant) else src.values[origin]
    assert outcome.run.ok, outcome.text
    assert outcome.dst.tobytes() == expected.tobytes()
    assert outcome.touched(0, writes=True) == bytes_of((to for to, _ in pairs), size)
    assert outcome.touched(1, writes=False) == bytes_of((i for _, i in pairs if isinstance(i, int)), size)
    assert not outcome.touched(1, writes=True)


def bytes_of(indices, size):
    return {index * size + byte for index in indices for byte in range(size)}
