"""A tiling as the library uses it: A and B as two like sides, and the order of the result's tiles."""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.isa.draft import BLOCK, ceil_div, round_up

LINE = 16  # rows of a fractal
RESULT_BYTES = 4  # of an element in L0C or in the bias table
BIAS_ROW = 64  # the bias table is filled in units of this many bytes
QUANT_BYTES = 8


class Side(NamedTuple):
    """A or B. Its *outer* axis is M or N, and the other is K."""

    element_bytes: int
    k_is_rows: bool  # as it is stored: true of a transposed A and of a plain B
    base: int
    base_k: int
    depth: int
    step: int
    step_k: int

    @property
    def lanes(self) -> int:
        """Elements in a 32 B block."""
        return BLOCK // self.element_bytes

    def stored(self, outer: int, k: int) -> tuple[int, int]:
        """As (row, column)."""
        return (k, outer) if self.k_is_rows else (outer, k)

    def padded(self, outer: int, k: int) -> tuple[int, int]:
        """The rows and columns that this much takes on the chip. A transposing load moves whole squares."""
        if self.k_is_rows:
            square = max(LINE, self.lanes)
            return round_up(k, square), round_up(outer, square)
        return round_up(outer, LINE), round_up(k, self.lanes)

    def nbytes(self, outer: int, k: int) -> int:
        rows, columns = self.padded(outer, k)
        return rows * columns * self.element_bytes

    @property
    def tile_bytes(self) -> int:
        return self.nbytes(self.base, self.base_k)

    def norm_buffers(self, k_tiles: int) -> tuple[int, int]:
        """In the Norm template, how many of the `depth` tiles are cached, and how many stream."""
        if self.depth >= k_tiles * self.step and (self.depth, k_tiles) != (2, 1):
            return self.depth, 0
        return max(self.depth - 2, 0), min(self.depth, 2)


def accumulator_bytes(base_m: int, base_n: int) -> int:
    return round_up(base_m, LINE) * round_up(base_n, LINE) * RESULT_BYTES


def bias_bytes(base_n: int, element_bytes: int) -> int:
    return round_up(base_n * element_bytes, BIAS_ROW)


def tile_order(a: Side, b: Side, m: int, n: int, n_first: bool) -> Iterator[tuple[int, int]]:
    """Each tile's (row, column). M first goes down a group of `step_n` columns at a time; N first mirrors it."""
    rows, columns = ceil_div(m, a.base), ceil_div(n, b.base)
    swept, grouped, step = (columns, rows, a.step) if n_first else (rows, columns, b.step)
    for first in range(0, grouped, step):
        for sweep in range(swept):
            for member in range(first, min(first + step, grouped)):
                yield (member, sweep) if n_first else (sweep, member)
