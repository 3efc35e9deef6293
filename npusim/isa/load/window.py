"""img2col: cutting a window from the virtual matrix of a feature map, and storing it as fractals.

The matrix has a row for each output pixel, and a column for each channel block, filter tap and channel.
Columns count whole bytes at least: callers describe 4-bit elements as pairs.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from npusim.isa.draft import BLOCK, round_up
from npusim.isa.load.fractals import LINES
from npusim.program.footprint import Array, Footprint, Offsets
from npusim.program.steps import Fill, Move, Step

_Index = TypeVar("_Index", int, Offsets)
_DST, _SRC, _RING = 0, 1, 2
_LARGEST_DESTINATION = 1 << 18  # bytes; a larger window fits no buffer, so only its extent matters


class Sweep(NamedTuple):
    """How the filter moves along one axis of the map."""

    size: int
    before: int
    after: int
    taps: int
    stride: int
    dilation: int

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def outputs(self) -> int:
        return max((self.size + self.before + self.after - self.span) // self.stride + 1, 0)

    @property
    def is_identity(self) -> bool:
        return self[1:5] == (0, 0, 1, 1)

    def pixel(self, output: Offsets, tap: Offsets) -> Offsets:
        return output[:, None] * self.stride - self.before + tap * self.dilation


class FeatureMap(NamedTuple):
    """[C1][H][W][C0] in L1, then a dense [H][W][tail] for the channels that fill no block."""

    down: Sweep
    across: Sweep
    channels: int
    width: int  # bytes in an element
    pad: bytes | None  # an element; None if undefined
    ring: tuple[int, int] | None = None  # the map's L1 address, and the address at which reads wrap to 0

    @property
    def rows(self) -> int:
        return self.down.outputs * self.across.outputs

    @property
    def columns(self) -> int:
        return self.channels * self.down.taps * self.across.taps

    def locate(self, rows: Offsets, columns: Offsets) -> tuple[Offsets, Array]:
        """The byte offset of each element of the matrix, and whether it is in the map rather than padding."""
        lanes, taps = BLOCK // self.width, self.down.taps * self.across.taps
        blocks, tail = divmod(self.channels, lanes)
        block, within = np.divmod(columns, taps * lanes)
        depth = np.where(block < blocks, lanes, max(tail, 1))
        tap, channel = np.divmod(within, depth)
        h = self.down.pixel(rows // self.across.outputs, tap // self.across.taps)
        w = self.across.pixel(rows % self.across.outputs, tap % self.across.taps)
        height, breadth = self.down.size, self.across.size
        element = block * (height * breadth * lanes) + (h * breadth + w) * depth + channel
        return element * self.width, (h >= 0) & (h < height) & (w >= 0) & (w < breadth)


class Span(NamedTuple):
    """The rows or columns of a window: `length` from `start`, and again `hop` further on for each repeat."""

    start: int
    length: int
    repeats: int = 1
    hop: int = 0

    @property
    def total(self) -> int:
        return self.length * self.repeats

    def indices(self, step: int = 1) -> Offsets:
        repeat, within = np.divmod(np.arange(0, self.total, step), self.length)
        indices: Offsets = self.start + repeat * self.hop + within
        return indices


class Axis(NamedTuple):
    """Where an index lies in memory: groups of `group` indices `near` bytes apart, the groups `far` apart."""

    group: int
    near: int
    far: int

    def offset(self, index: _Index) -> _Index:
        return index // self.group * self.far + index % self.group * self.near


class Layout(NamedTuple):
    """A matrix stored as fractals."""

    rows: Axis
    columns: Axis
    width: int

    @classmethod
    def of(cls, width: int, next_lines: int, next_lanes: int, *, transposed: bool = False) -> "Layout":
        """`next_lines` is the byte distance to the fractal below, and `next_lanes` to the one beside."""
        lines, lanes = Axis(LINES, BLOCK, next_lines), Axis(BLOCK // width, width, next_lanes)
        return cls(lanes, lines, width) if transposed else cls(lines, lanes, width)

    def cover(self, rows: int, columns: int, operand: int = _DST, base: int = 0) -> Iterator[Footprint]:
        """The first rows and columns, as strided pieces whose shapes are the same in every layout."""
        small, large = sorted((LINES, BLOCK // self.width))
        strides = tuple(axis.offset(unit) for axis in self[:2] for unit in (large, small, 1))
        for (row, tall), (column, wide) in product(
            _pieces(rows, small, large), _pieces(columns, small, large)
        ):
            offset = base + self.rows.offset(row) + self.columns.offset(column)
            yield Footprint(operand, offset, tall + wide, strides, f"u{self.width}")


def _pieces(count: int, small: int, large: int) -> Iterator[tuple[int, tuple[int, int, int]]]:
    """0 to `count` as (first index, how many large groups, small groups and single indices)."""
    if count >= large:
        yield 0, (count // large, large // small, small)
    if count % large >= small:
        yield count - count % large, (1, count % large // small, small)
    if count % small:
        yield count - count % small, (1, 1, count % small)


def undefined(layout: Layout, rows: int, columns: int) -> list[Step]:
    return [Fill(piece, None) for piece in layout.cover(rows, columns)]


def fractal_padding(layout: Layout, rows: int, columns: int) -> list[Step]:
    """The chip stores whole fractals, so their padding counts as written; no source says that it changes."""
    tall, wide = round_up(rows, LINES), round_up(columns, BLOCK // layout.width)
    if (tall, wide) == (rows, columns) or rows * columns * layout.width > _LARGEST_DESTINATION:
        return []
    down, across = layout.rows.offset(np.arange(tall))[:, None], layout.columns.offset(np.arange(wide))
    offsets = np.append(down[rows:] + across, down[:rows] + across[columns:])
    padding = Footprint.scattered(_DST, offsets, f"u{layout.width}")
    return [Move(padding, padding)]


def load_window(source: FeatureMap, rows: Span, columns: Span, layout: Layout) -> list[Step]:
    """Steps that store the window. What lies beyond the matrix's last row or column is undefined."""
    if rows.total * columns.total * source.width > _LARGEST_DESTINATION:
        return undefined(layout, rows.total, columns.total)
    lanes = BLOCK // source.width
    whole_blocks = not (source.channels % lanes or columns.start % lanes or columns.length % lanes)
    is_nz_matrix = source.down.is_identity and source.across.is_identity and source.ring is None
    if whole_blocks and is_nz_matrix and rows.repeats == columns.repeats == 1:
        return _from_matrix(source, rows, columns, layout)
    stays_in_lines = layout.columns.near == source.width
    return _gathered(source, rows, columns, layout, lanes if whole_blocks and stays_in_lines else 1)


def _from_matrix(source: FeatureMap, rows: Span, columns: Span, layout: Layout) -> list[Step]:
    tall = max(min(rows.length, source.rows - rows.start), 0)
    wide = max(min(columns.length, source.columns - columns.start), 0)
    steps = (
        []
        if (tall, wide) == (rows.length, columns.length)
        else undefined(layout, rows.length, columns.length)
    )
    nz = Layout.of(source.width, LINES * BLOCK, source.rows * BLOCK)
    first = rows.start * BLOCK + nz.columns.offset(columns.start)
    return [*steps, *map(Move, layout.cover(tall, wide), nz.cover(tall, wide, _SRC, first))]


def _gathered(source: FeatureMap, rows: Span, columns: Span, layout: Layout, run: int) -> list[Step]:
    """The general case, as tables of cells that hold `run` elements each."""
    row, column = rows.indices(), columns.indices(run)
    origins, inside = source.locate(row, column)
    defined = (row < source.rows)[:, None] & (column < source.columns)
    targets = layout.rows.offset(np.arange(len(row)))[:, None] + layout.columns.offset(
        np.arange(len(column)) * run
    )
    cell = np.dtype(f"V{run * source.width}" if run > 1 else f"u{source.width}")
    pad = None if source.pad is None else np.frombuffer(source.pad * run, cell)

    steps: list[Step] = []
    for chosen, value in ((~defined, None), (defined & ~inside, pad)):
        if chosen.any():
            steps.append(Fill(Footprint.scattered(_DST, targets[chosen], cell), value))
    reads = [(_SRC, origins, defined & inside)]
    if source.ring is not None:
        address, boundary = source.ring
        wraps = origins + address >= boundary
        reads = [
            (_SRC, origins, defined & inside & ~wraps),
            (_RING, (origins + address) % boundary, defined & inside & wraps),
        ]
    for operand, offsets, chosen in reads:
        if chosen.any():
            dst = Footprint.scattered(_DST, targets[chosen], cell)
            steps.append(Move(dst, Footprint.scattered(operand, offsets[chosen], cell)))
    return steps
