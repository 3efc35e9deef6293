"""Where the tiles of a result go."""

from typing import NamedTuple

from npusim.api.matmul.enums import CubeFormat
from npusim.api.matmul.jobs import Window, view
from npusim.api.matmul.sides import LINE
from npusim.isa.copies.atomics import Operation
from npusim.isa.draft import BLOCK, round_up
from npusim.program.operands import Operand

SPLIT_M, SPLIT_N = 1, 2  # as Fixpipe numbers them


class Piece(NamedTuple):
    """The columns of a tile that one Fixpipe writes."""

    column: int
    width: int
    first: int  # element of the output
    stride: int  # in elements, from one row, column or NZ band to the next
    format: CubeFormat


class Output(NamedTuple):
    """Tiles go to their place in a matrix, or with `sequential` each densely to the start."""

    start: Operand
    rows: int
    pitch: int
    format: CubeFormat
    sequential: bool = False
    atomic: Operation | None = None
    channel_split: bool = False
    sub_block: int = 0  # the vector core whose UB it is in
    split: int = 0  # each vector core gets half of a tile's rows, or of its columns

    @property
    def band(self) -> int:
        """Columns that lie side by side in NZ."""
        return LINE // 2 if self.channel_split else 2 * LINE if self.start.port.bits == 8 else LINE

    @property
    def row_unit(self) -> int:
        """The elements to which rows are padded."""
        return 8 * BLOCK // self.start.port.bits if self.format == CubeFormat.ND_ALIGN else 1

    def at(self, offset: int) -> "Output":
        return self._replace(start=view(self.start, offset))

    def place(self, window: Window) -> tuple[int, int]:
        """A tile's first element, and the elements from one row, column or NZ band to the next."""
        row, column, height, width = window
        rows, pitch = (height, width) if self.sequential else (self.rows, self.pitch)
        row, column = (0, 0) if self.sequential else (row, column)
        if self.split == SPLIT_M:
            row, rows = row // 2, (rows + 1) // 2
        elif self.split == SPLIT_N:
            column, pitch = column // 2, pitch // 2
        if self.format == CubeFormat.NZ:
            rows = round_up(rows, LINE)
            return column * rows + row * self.band, rows * self.band
        if self.format == CubeFormat.COLUMN_MAJOR:
            return column * rows + row, rows
        pitch = round_up(pitch, self.row_unit)
        return row * pitch + column, pitch

    def pieces(self, window: Window, padded_width: int) -> list[Piece]:
        """The last band of a ragged NZ tile goes as rows, which leaves its padding alone."""
        (first, stride), width = self.place(window), window[3]
        if self.format == CubeFormat.COLUMN_MAJOR:
            return [Piece(0, width, first, stride, self.format)]
        if self.format != CubeFormat.NZ:
            return [Piece(0, padded_width, first, stride, CubeFormat.ND)]
        if self.channel_split:
            return [Piece(0, round_up(width, self.band), first, stride, self.format)]
        rest = width % self.band if width % LINE else 0
        whole = width - rest
        pieces = (
            Piece(0, whole, first, stride, self.format),
            Piece(whole, rest, first + whole // self.band * stride, round_up(rest, LINE), CubeFormat.ND),
        )
        return [piece for piece in pieces if piece.width]

    def reach(self, window: Window) -> int:
        """The elements from the start to a tile's end."""
        (first, stride), (height, width) = self.place(window), window[2:]
        height = (height + 1) // 2 if self.split == SPLIT_M else height
        width = width // 2 if self.split == SPLIT_N else width
        if self.format == CubeFormat.COLUMN_MAJOR:
            return first + (width - 1) * stride + height
        if self.format != CubeFormat.NZ:
            return first + (height - 1) * stride + round_up(width, self.row_unit)
        bands, last = divmod(round_up(width, min(LINE, self.band)) - 1, self.band)
        return first + bands * stride + height * (last + 1)
