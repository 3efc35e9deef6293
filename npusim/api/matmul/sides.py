"""A tiling as the library uses it: A and B as two like sides."""

from typing import NamedTuple

from npusim.isa.draft import BLOCK, round_up

LINE = 16  # rows of a fractal
RESULT_BYTES = 4  # of an element in L0C or in the bias table
BIAS_ROW = 64  # the bias table is filled in units of this many bytes
QUANT_BYTES = 8
MX_DEPTH = 64  # elements along K for each pair of scales


class Side(NamedTuple):
    """A or B, or a table that goes with one. Its *outer* axis is M or N, and the other is K."""

    bits: int
    k_is_rows: bool  # as it is stored: true of a transposed A and of a plain B
    base: int
    base_k: int
    depth: int = 1
    step: int = 1
    step_k: int = 1
    k_unit: int = 1  # K is padded with zeros to a multiple of this
    is_table: bool = False  # MX scales or sparse indices, whose rows are not padded

    @property
    def lanes(self) -> int:
        """Elements in a 32 B block."""
        return 8 * BLOCK // self.bits

    def buffered(self, depth: int, step: int, step_k: int) -> "Side":
        return self._replace(depth=max(depth, 1), step=max(step, 1), step_k=max(step_k, 1))

    def stored(self, outer: int, k: int) -> tuple[int, int]:
        """As (row, column)."""
        return (k, outer) if self.k_is_rows else (outer, k)

    def padded(self, outer: int, k: int) -> tuple[int, int]:
        """The rows and columns that this much takes on the chip. A transposing load moves whole squares."""
        if self.is_table:
            rows, columns = self.stored(outer, k)
            return rows, round_up(columns, self.lanes)
        k = round_up(k, self.k_unit)
        if self.k_is_rows:
            square = max(LINE, self.lanes)
            return round_up(k, square), round_up(outer, square)
        return round_up(outer, LINE), round_up(k, self.lanes)

    def nbytes(self, outer: int, k: int) -> int:
        rows, columns = self.padded(outer, k)
        return rows * columns * self.bits // 8

    @property
    def tile_bytes(self) -> int:
        return self.nbytes(self.base, self.base_k)

    @property
    def tiles_abut(self) -> bool:
        """Whether base tiles need no padding, so that they can be loaded from one NZ matrix."""
        return self.padded(self.base, self.base_k) == self.stored(self.base, self.base_k)

    def norm_buffers(self, k_tiles: int) -> tuple[int, int]:
        """In the Norm template, how many of the `depth` tiles are cached, and how many stream."""
        if self.depth >= k_tiles * self.step and (self.depth, k_tiles) != (2, 1):
            return self.depth, 0
        return max(self.depth - 2, 0), min(self.depth, 2)


def accumulator_bytes(base_m: int, base_n: int) -> int:
    return round_up(base_m, LINE) * round_up(base_n, LINE) * RESULT_BYTES


def bias_bytes(base_n: int, element_bytes: int) -> int:
    return round_up(base_n * element_bytes, BIAS_ROW)
