"""SplitV on the AI Core: each piece is a band of columns, which goes through UB in tiles of its own shape."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import gcd, prod
from typing import Any, ClassVar

import numpy as np

import npusim.asc as asc
from npusim.aicpu import split_v_shapes
from npusim.alignment import last_dim_align_base
from npusim.errors import InputError
from npusim.kernels import data
from npusim.kernels.basics import BLOCK_BYTES
from npusim.kernels.checks import settle_dtype
from npusim.kernels.problem import Config
from npusim.kernels.streaming import Step, StreamingProblem, cuts, sizes_up_to, window
from npusim.tensors.shapes import Shape, extents, round_up, whole_numbers
from npusim.timing.rates import Rates


def tile_shape(tile: int, width: int, per_block: int) -> tuple[int, int]:
    """The rows and columns of a piece that fit in `tile` elements, each row padded to whole blocks."""
    cols = min(width, tile)
    return round_up(tile, per_block) // round_up(cols, per_block), cols


@asc.jit
def split_v(
    x: asc.GlobalAddress,
    rows: int,
    widths: asc.ConstExpr[tuple[int, ...]],
    *pieces: asc.GlobalAddress,
    tile: int,
    buffers: int,
) -> None:
    """`x` is a matrix of `rows` rows, and piece k takes the next `widths[k]` of its columns."""
    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)  # from MTE2 straight to MTE3
    pipe.init_buffer(queue, buffers, asc.tile_bytes(x.dtype, tile))

    bands: Any = widths
    x_shape, per_block, blocks = (rows, sum(bands)), BLOCK_BYTES // x.dtype.sizeof(), asc.get_block_num()
    first, left = asc.get_block_idx(), 0
    for piece, width in zip(pieces, bands, strict=True):
        if width == 0:
            continue
        tile_rows, tile_cols = shape = tile_shape(tile, width, per_block)
        across = asc.ceildiv(width, tile_cols)
        jobs = asc.ceildiv(rows, tile_rows) * across
        for job in range(first, jobs, blocks):
            row, col = job // across * tile_rows, job % across * tile_cols
            valid = (min(tile_rows, rows - row), min(tile_cols, width - col))
            part = asc.alloc_tile(x.dtype, shape, queue)
            asc.load_tile(part, x, x_shape, (row, left + col), valid)
            queue.enque(part)
            queue.deque(part)
            asc.store_tile(piece, part, (rows, width), (row, col), valid)
            queue.free_tensor(part)
        first = (first + blocks - jobs % blocks) % blocks  # the next piece starts at the next core in turn
        left += width


@dataclass(frozen=True)
class SplitV(StreamingProblem):
    """Cut a tensor along one axis into pieces of given sizes."""

    name: ClassVar[str] = "split_v"

    shape: tuple[int, ...] = field(metadata={"help": "The tensor's shape."})
    sizes: tuple[int, ...] = field(
        metadata={"help": "Each piece's size on the axis; one may be -1, for the rest."}
    )
    axis: int = field(default=0, metadata={"help": "The axis to cut; a negative one counts from the end."})
    dtype: str = field(default="float16", metadata={"help": "Any type of whole bytes."})

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", extents(self.shape))
        object.__setattr__(self, "sizes", whole_numbers(self.sizes, "sizes"))
        if 0 in self.shape:
            raise InputError(f"split_v: a tensor of shape {self.shape} is empty, so there is nothing to move")
        total, length = sum(shape[self.axis] for shape in self._piece_shapes), self.shape[self.axis]
        if total != length:
            raise InputError(
                f"split_v: the sizes sum to {total:,}, but axis {self.axis} has {length:,} elements"
            )
        settle_dtype(self)

    @property
    def kernel(self) -> Any:
        return split_v

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        """The tensor, the rows and widths that the kernel sees it as, then the pieces."""
        outputs = [(shape, self.dtype) for shape in self._piece_shapes]
        x, *pieces = data.tensors([(self.shape, self.dtype)], outputs, seed)
        return x, *self._layout, *pieces

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        x, _, _, *pieces = arguments
        ends = np.cumsum([shape[self.axis] for shape in self._piece_shapes])
        return all(map(data.same_bits, pieces, np.split(x, ends[:-1], self.axis)))

    @cached_property
    def _piece_shapes(self) -> list[Shape]:
        return split_v_shapes(self.shape, self.sizes, self.axis)

    @cached_property
    def _layout(self) -> tuple[int, Shape]:
        """The axes before the cut make the rows; the rest make each piece's width."""
        return prod(self.shape[: self.axis]), tuple(prod(shape[self.axis :]) for shape in self._piece_shapes)

    @cached_property
    def _bands(self) -> Counter[tuple[int, int]]:
        """How many pieces have each width and alignment in `x`, so that a thousand equal ones cost as one."""
        widths = self._layout[1]
        lefts = accumulate(widths, initial=0)
        return Counter((width, gcd(left, 512)) for width, left in zip(widths, lefts, strict=False) if width)

    def _tiles(self) -> Iterator[dict[str, int]]:
        rows, widths = self._layout
        per_block = last_dim_align_base(self.dtype)
        return (
            {"tile": size} for size in sizes_up_to(rows * round_up(max(widths), per_block), 16 * per_block)
        )

    def _ub_bytes(self, config: Config) -> int:
        return int(config["buffers"] * asc.tile_bytes(asc.DataType(self.dtype), config["tile"]))

    def _held(self, config: Config, arrival: float, vector: float, departure: float) -> float:
        return arrival + departure  # a tile leaves from the buffer that it arrived in

    def _jobs(self, config: Config) -> int:
        return sum(step.times for step in self._moves(config["tile"]))

    def _steps(self, config: Config, rates: Rates) -> list[Step]:
        return list(self._moves(config["tile"]))

    def _moves(self, tile: int) -> Iterator[Step]:
        rows, widths = self._layout
        item, total = data.item_bytes(self.dtype), sum(widths)
        for (width, alignment), pieces in self._bands.items():
            tile_rows, tile_cols = tile_shape(tile, width, BLOCK_BYTES // item)
            cut = tile_cols if tile_cols < width else 0
            for down, height in cuts(rows, tile_rows):
                for across, cols in cuts(width, tile_cols):
                    load = window(height, cols, total, gcd(cut, alignment), item, rows)
                    store = window(height, cols, width, cut, item, rows)
                    yield Step(pieces * down * across, (load,), (store,))
