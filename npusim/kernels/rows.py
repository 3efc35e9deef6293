"""Arithmetic on rows of float32 in UB: along each row, with a value for each row, or with one for each column.

A row's own value fills a 32 B block, which a block stride of 0 spreads along the row.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import npusim.asc as asc
from npusim.kernels.basics import BLOCK_FLOATS, MOST_REPEATS, REPEAT_FLOATS

MOST_STRIDE = 255  # blocks
Operation = Callable[..., None]


class Strides(NamedTuple):
    """The BinaryRepeatParams of each use of a sweep."""

    folding: Any  # lanes = op(rows, lanes)
    by_row: Any  # rows = op(rows, blocks)
    by_column: Any  # rows = op(rows, one row)


class Sweep(NamedTuple):
    """One instruction's share of the rows: its repeats go down them, or along one of them."""

    row: int
    col: int
    mask: int
    repeats: int
    strides: Strides


def _strides(hop: int, is_down: bool) -> Strides:
    return Strides(
        asc.BinaryRepeatParams(1, 1, 1, 8 * is_down, hop, 8 * is_down),
        asc.BinaryRepeatParams(1, 1, 0, hop, hop, int(is_down)),
        asc.BinaryRepeatParams(1, 1, 1, hop, hop, 0 if is_down else 8),
    )


@lru_cache(maxsize=256)
def sweeps(rows: int, cols: int, pitch: int) -> tuple[Sweep, ...]:
    """The fewest instructions that cover `rows` by `cols` elements."""
    stride, whole = pitch // BLOCK_FLOATS, cols - cols % REPEAT_FLOATS
    down, along = _strides(stride, True), _strides(8, False)
    if stride <= MOST_STRIDE and whole // REPEAT_FLOATS <= rows:
        return tuple(
            Sweep(0, col, min(REPEAT_FLOATS, cols - col), rows, down) for col in range(0, cols, REPEAT_FLOATS)
        )
    found = [
        Sweep(row, col, REPEAT_FLOATS, min((whole - col) // REPEAT_FLOATS, MOST_REPEATS), along)
        for row in range(rows)
        for col in range(0, whole, MOST_REPEATS * REPEAT_FLOATS)
    ]
    if whole < cols and stride <= MOST_STRIDE:
        found.append(Sweep(0, whole, cols - whole, rows, down))
    elif whole < cols:
        found += [Sweep(row, whole, cols - whole, 1, along) for row in range(rows)]
    return tuple(found)


def spread(blocks: asc.LocalTensor, values: asc.LocalTensor, count: int) -> None:
    """Fill a block with each of the values, which go eight at a time."""
    asc.brcb(blocks, values, asc.ceildiv(count, BLOCK_FLOATS), asc.BrcbRepeatParams())


class Rows(NamedTuple):
    """At most 255 rows, `pitch` elements apart."""

    tensor: asc.LocalTensor
    rows: int
    cols: int
    pitch: int

    @property
    def size(self) -> int:
        """The elements from the first to the last, with the padding between rows."""
        return (self.rows - 1) * self.pitch + self.cols

    def fold(self, op: Operation, lanes: asc.LocalTensor) -> None:
        """Combine each row into its own 64 `lanes`. Reducing a repeat is slow, so that is left to do once a row."""
        for row, col, mask, repeats, strides in sweeps(*self[1:]):
            mine = lanes[row * REPEAT_FLOATS]
            op(mine, self.tensor[row * self.pitch + col], mine, mask, repeats, strides.folding)

    def by_row(self, op: Operation, blocks: asc.LocalTensor) -> None:
        """Combine each row, in place, with its own block."""
        for row, col, mask, repeats, strides in sweeps(*self[1:]):
            part = self.tensor[row * self.pitch + col]
            op(part, part, blocks[row * BLOCK_FLOATS], mask, repeats, strides.by_row)

    def by_column(self, op: Operation, values: asc.LocalTensor) -> None:
        """Combine each row, in place, with the one row of `values`."""
        for row, col, mask, repeats, strides in sweeps(*self[1:]):
            part = self.tensor[row * self.pitch + col]
            op(part, part, values[col], mask, repeats, strides.by_column)
