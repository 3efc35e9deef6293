"""What a caller asks of the cube core: matrices in GM, and where the result goes."""

from typing import NamedTuple

from npusim.api.matmul.sides import LINE, Side
from npusim.isa.copies.atomics import Operation
from npusim.isa.cube.conversions import QuantModes
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.tensors.dtypes import DataType


def view(operand: Operand, offset: int = 0, dtype: DataType | None = None) -> Operand:
    """A new operand, `offset` of its elements on."""
    old = operand.port
    new = old if dtype is None else port(old.buffer, dtype, old.bypasses_l2)
    return Operand(new, operand.address + offset * old.bits // 8, operand.region)


class Matrix(NamedTuple):
    """One caller's part of A or B. What L1 holds of it stays valid as long as this compares equal."""

    start: Operand  # equal only to itself, so setting the same tensor again drops the cache
    outer: int
    k: int
    pitch: int  # of the stored rows, in elements; for NZ, the rows of a column of blocks
    nz: bool
    offset: int = 0  # in elements, for a member of a batch

    def reach(self, side: Side) -> int:
        """The elements from its first to its last."""
        rows, columns = side.stored(self.outer, self.k)
        if self.nz:
            return ((ceil_div(columns, side.lanes) - 1) * self.pitch + rows) * side.lanes
        return (rows - 1) * self.pitch + columns


class Piece(NamedTuple):
    """The columns of a tile that one Fixpipe writes."""

    column: int
    width: int
    first: int  # element of the output
    stride: int  # as Fixpipe counts it
    nz: bool


class Output(NamedTuple):
    """Where tiles go: to their place in a matrix, or with `sequential` each densely at the start."""

    start: Operand
    rows: int
    pitch: int
    nz: bool
    sequential: bool = False
    atomic: Operation | None = None

    @property
    def band(self) -> int:
        """Columns that lie side by side in NZ."""
        return 2 * LINE if self.start.port.bits == 8 else LINE

    def place(self, row: int, column: int, height: int, width: int) -> tuple[int, int]:
        """A tile's first element, and the elements from one row, or one NZ band, to the next."""
        rows, pitch = (height, width) if self.sequential else (self.rows, self.pitch)
        row, column = (0, 0) if self.sequential else (row, column)
        if self.nz:
            rows = round_up(rows, LINE)
            return column * rows + row * self.band, rows * self.band
        return row * pitch + column, pitch

    def pieces(self, row: int, column: int, height: int, width: int) -> list[Piece]:
        """The last band of a ragged NZ tile goes as rows, which leaves its padding alone."""
        first, stride = self.place(row, column, height, width)
        if not self.nz:
            return [Piece(0, width, first, stride, nz=False)]
        rest = width % self.band if width % LINE else 0
        whole = width - rest
        pieces = (
            Piece(0, whole, first, stride * self.start.port.bits // (8 * BLOCK), nz=True),
            Piece(whole, rest, first + whole // self.band * stride, round_up(rest, LINE), nz=False),
        )
        return [piece for piece in pieces if piece.width]

    def reach(self, row: int, column: int, height: int, width: int) -> int:
        """The elements from the start to a tile's end."""
        first, stride = self.place(row, column, height, width)
        if not self.nz:
            return first + (height - 1) * stride + width
        bands, last = divmod(round_up(width, LINE) - 1, self.band)
        return first + bands * stride + height * (last + 1)


class Conversion(NamedTuple):
    """What Fixpipe does to the result."""

    mode: QuantModes
    scalar: int = 0
    per_column: Operand | None = None


class Layout(NamedTuple):
    """All that decides how the cube core's buffers are divided."""

    a: Side
    b: Side
    dtypes: tuple[DataType, DataType, DataType]  # of A, B and the accumulator
    k_tiles: int
    n_first: bool
    mdl: bool
    preload: int  # 1 for A, 2 for B
    l0_buffers: int
    l0c_buffers: int
    unit_flag: bool
    bias: DataType | None
    per_column_quant: bool
    whole_batch: tuple[tuple[Matrix, ...], tuple[Matrix, ...]] | None = None  # all in L1 at once


class Job(NamedTuple):
    """One product."""

    layout: Layout
    a: Matrix
    b: Matrix
    bias: Operand | None
    conversion: Conversion

    def window(self, tile: tuple[int, int]) -> tuple[int, int, int, int]:
        """A tile's first row and column, and its height and width."""
        base_m, base_n = self.layout.a.base, self.layout.b.base
        row, column = tile[0] * base_m, tile[1] * base_n
        return row, column, min(base_m, self.a.outer - row), min(base_n, self.b.outer - column)
