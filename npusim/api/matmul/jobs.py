"""What a caller asks of the cube core: the matrices, and how its buffers are divided among them."""

from collections.abc import Callable
from typing import NamedTuple

from npusim.api.matmul.sides import Side
from npusim.isa.cube.conversions import QuantModes
from npusim.isa.draft import ceil_div, round_up
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.tensors.dtypes import DataType

Tile = tuple[int, int]  # its row and column among the result's tiles
Window = tuple[int, int, int, int]  # first row, first column, height and width
CopyIn = Callable[[Operand, Tile, tuple[int, int]], object]  # to L1; indices and sizes as (outer, k)


def view(operand: Operand, offset: int = 0, dtype: DataType | None = None) -> Operand:
    """A new operand, `offset` of its elements on."""
    old = operand.port
    new = old if dtype is None else port(old.buffer, dtype, old.bypasses_l2)
    return Operand(new, operand.address + offset * old.bits // 8, operand.region)


class Matrix(NamedTuple):
    """One caller's part of an input. What L1 holds of it stays valid as long as this compares equal.

    One that lies in L1 and is not `nz` is a row of padded base tiles.
    """

    start: Operand  # equal only to itself, so setting the same tensor again drops the cache
    outer: int
    k: int
    pitch: int  # of the stored rows, in elements; for NZ, the rows of a column of blocks
    nz: bool
    offset: int = 0  # in elements, for a member of a batch
    by_columns: bool = False  # `pitch` is then that of the columns
    constant: float | None = None  # the value of every element
    copy_in: CopyIn | None = None  # the user's own copy into L1

    def reach(self, side: Side) -> int:
        """The elements from `start` to its last."""
        rows, columns = side.stored(self.outer, self.k)
        if self.nz:
            return self.offset + ((ceil_div(columns, side.lanes) - 1) * self.pitch + rows) * side.lanes
        lines, length = (columns, rows) if self.by_columns else (rows, columns)
        return self.offset + (lines - 1) * self.pitch + length


class Feed(NamedTuple):
    """How one input passes through L1."""

    role: str  # A, B, scale A, scale B or index
    side: Side
    dtype: DataType
    resident: bool = False  # it is in L1 already
    whole: tuple[Matrix, ...] = ()  # these are fetched at once, before the first product
    shared: bool = False  # and the block's other caller may find them there

    @property
    def axis(self) -> int:
        """0 if its outer axis is M, and 1 if that is N."""
        return 0 if self.role.endswith("A") else 1


class Conversion(NamedTuple):
    """What Fixpipe does to the result."""

    mode: QuantModes
    scalar: int = 0
    per_column: Operand | None = None
    relu: bool = False


class Layout(NamedTuple):
    """All that decides how the cube core's buffers are divided."""

    feeds: tuple[Feed, ...]  # A and B come first
    accumulator: DataType
    k_tiles: int
    n_first: bool
    mdl: bool
    preload: int  # 1 for A, 2 for B
    l0_buffers: tuple[int, int]
    l0c_buffers: int  # 0 if the caller brings its own
    unit_flag: bool
    bias: DataType | None
    per_column_quant: bool
    reuses_l0: bool = False  # a base tile that L0A or L0B still holds is not loaded again

    @property
    def a(self) -> Side:
        return self.feeds[0].side

    @property
    def b(self) -> Side:
        return self.feeds[1].side

    @property
    def is_sparse(self) -> bool:
        return self.feeds[-1].role == "index"


class Schedule(NamedTuple):
    """Which tiles each `iterate` computes, beyond the order that the layout gives."""

    triangle: int = 0  # 1 keeps the tiles on and above the diagonal, and -1 those on and below
    in_pairs: bool = False
    partial_output: bool = False  # each step along K is a result of its own
    first_k: int = 0  # the K loop starts at this tile, and wraps round


class Job(NamedTuple):
    """One product."""

    layout: Layout
    matrices: tuple[Matrix, ...]  # one for each feed
    bias: Operand | None
    conversion: Conversion
    schedule: Schedule
    hf32: tuple[bool, bool] | None = None  # the register's value, if the object sets it
    column_unit: int = 1  # a result's rows are padded with zeros to a multiple of this
    copy_out: Callable[..., object] | None = None  # the user's own Fixpipe

    @property
    def a(self) -> Matrix:
        return self.matrices[0]

    @property
    def b(self) -> Matrix:
        return self.matrices[1]

    def window(self, tile: Tile) -> Window:
        base_m, base_n = self.layout.a.base, self.layout.b.base
        row, column = tile[0] * base_m, tile[1] * base_n
        return row, column, min(base_m, self.a.outer - row), min(base_n, self.b.outer - column)

    def columns_computed(self, width: int) -> int:
        return round_up(width, self.column_unit)
