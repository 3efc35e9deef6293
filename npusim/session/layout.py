"""How a session's tensor lies in its buffer. Leading dimensions count as rows."""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

from npusim.chip import Buffer
from npusim.chip.architectures import ARCHITECTURES
from npusim.errors import InputError
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.isa.load.fractals import LINES
from npusim.program.footprint import Array
from npusim.tensors import DataType, layouts
from npusim.tensors.shapes import whole_numbers


@dataclass(frozen=True)
class Layout:
    order: Literal["ND", "NZ", "ZZ", "ZN"]
    dtype: DataType
    shape: tuple[int, ...]
    width: int  # ND: the row pitch; else the elements in a line of a fractal

    @classmethod
    def usual(
        cls, buffer: Buffer, arch: int, dtype: DataType, shape: tuple[int, ...], pitch: int | None = None
    ) -> "Layout":
        """The layout that the instructions which read this buffer expect."""
        per_block = BLOCK * 8 // dtype.bits
        if pitch is not None:
            (pitch,) = whole_numbers([pitch], "a pitch")
            if buffer is not Buffer.GM or pitch < shape[-1]:
                raise InputError(f"a pitch is for GM, and is at least the {shape[-1]:,} elements of a row")
        match buffer:
            case Buffer.GM:
                ends_on_a_byte = dtype.pads_rows or (dtype.bits < 8 and prod(shape[:-1]) == 1)
                return cls("ND", dtype, shape, round_up(pitch or shape[-1], 2 if ends_on_a_byte else 1))
            case Buffer.L0C:
                return cls("NZ", dtype, shape, LINES)
            case Buffer.L0B:
                return cls("ZN", dtype, shape, per_block)
            case Buffer.L0A if not ARCHITECTURES[arch].a_is_nz:
                return cls("ZZ", dtype, shape, per_block)
            case Buffer.L0A | Buffer.L1:
                return cls("NZ", dtype, shape, per_block)
        return cls("ND", dtype, shape, round_up(shape[-1], per_block))

    @property
    def rows(self) -> int:
        return prod(self.shape[:-1])

    @property
    def columns(self) -> int:
        return self.shape[-1]

    @property
    def down(self) -> int:
        """Fractals from top to bottom."""
        return ceil_div(self.rows, self.width if self.order == "ZN" else LINES)

    @property
    def across(self) -> int:
        """Fractals from left to right."""
        return ceil_div(self.columns, LINES if self.order == "ZN" else self.width)

    @property
    def raw_shape(self) -> tuple[int, ...]:
        if self.order == "ND":
            return (*self.shape[:-1], self.width)
        fractals = (self.across, self.down) if self.order == "NZ" else (self.down, self.across)
        return (*fractals, LINES, self.width)

    @property
    def stored_bytes(self) -> int:
        return self.bytes_of(prod(self.raw_shape))

    @property
    def splits_bytes(self) -> bool:
        """Whether a row of 4-bit elements starts or ends in the middle of a byte."""
        return self.dtype.bits < 8 and self.width % 2 == 1

    def positions(self, elements: Any) -> tuple[Any, Any]:
        """The row and the column of each stored element, by its number. Padding lies past the tensor's."""
        line, place = divmod(elements, self.width)
        if self.order == "ND":
            return line, place
        fractal, line = divmod(line, LINES)
        if self.order == "NZ":
            return fractal % self.down * LINES + line, fractal // self.down * self.width + place
        down, across = divmod(fractal, self.across)
        if self.order == "ZZ":
            return down * LINES + line, across * self.width + place
        return down * self.width + place, across * LINES + line

    def in_bytes(self) -> "Layout":
        """The same memory, counted in bytes."""
        return Layout(
            self.order, DataType.UINT8, (self.rows, self.bytes_of(self.columns)), self.bytes_of(self.width)
        )

    def bytes_of(self, elements: int) -> int:
        return ceil_div(elements * self.dtype.bits, 8)

    def decode(self, raw: Array) -> Array:
        """The tensor, from its stored elements."""
        if self.order == "ND":
            return raw[..., : self.columns].copy()
        to_matrix = {"NZ": layouts.nz_to_nd, "ZZ": layouts.zz_to_nd, "ZN": layouts.zn_to_nd}[self.order]
        return to_matrix(raw.ravel(), (self.rows, self.columns), c0=self.width).reshape(self.shape)


def order_named(name: Any, known: tuple[str, ...]) -> str:
    """The order of a layout, as a user may spell it."""
    order = str(getattr(name, "name", name)).strip().upper().removeprefix("FRACTAL_")
    if order not in known:
        raise InputError(f"the layout here is {' or '.join(known)}, not {name!r}")
    return order
