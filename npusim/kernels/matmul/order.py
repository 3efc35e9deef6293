"""Which core computes which tile of C, and in what order."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from npusim.tensors.shapes import ceil_div


class Order(NamedTuple):
    """A walk over `layers` grids of `down` x `across` tiles; a layer is one part of K of one matrix of the batch.

    The walk goes to and fro along bands that are `swizzle` tiles high (direction 0) or wide (direction 1), so
    that the tiles in work at one time share their operands in L2. With `grid_m` 0 the cores take its tiles in turn.
    Otherwise they form a grid of `grid_m` rows, and each walks over a rectangle of its own.
    """

    layers: int
    down: int
    across: int
    swizzle: int
    swizzle_direction: int
    grid_m: int
    cores: int

    @property
    def rectangle(self) -> tuple[int, int]:
        """The rows and columns of tiles that a core of the grid has."""
        return ceil_div(self.down, self.grid_m), ceil_div(self.across, self.cores // self.grid_m)

    @property
    def waves(self) -> int:
        """How many tiles the busiest core has."""
        if self.grid_m:
            return self.layers * prod(self.rectangle)
        return ceil_div(self.layers * self.down * self.across, self.cores)

    def tiles(self, core: int) -> Iterator[tuple[int, int, int]]:
        """The layer, row and column of each tile of one core."""
        rows, columns, first, stride = range(self.down), range(self.across), core, self.cores
        if self.grid_m:
            column, row = divmod(core, self.grid_m)
            high, wide = self.rectangle
            rows, columns = rows[row * high :][:high], columns[column * wide :][:wide]
            first, stride = 0, 1
        count = len(rows) * len(columns)
        for number in range(first, self.layers * count, stride):
            layer, index = divmod(number, count)
            if self.swizzle_direction:
                column, row = _in_bands(index, len(columns), len(rows), self.swizzle)
            else:
                row, column = _in_bands(index, len(rows), len(columns), self.swizzle)
            yield layer, rows[row], columns[column]


def _in_bands(index: int, rows: int, columns: int, band_rows: int) -> tuple[int, int]:
    band, place = divmod(index, band_rows * columns)
    column, row = divmod(place, min(band_rows, rows - band * band_rows))
    return band * band_rows + row, columns - 1 - column if band % 2 else column
