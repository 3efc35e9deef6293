"""Strided copy: a matrix goes from GM through UB to GM, with any row pitch on either side."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

import npusim.asc as asc
from npusim.errors import InputError
from npusim.kernels import data
from npusim.kernels.checks import settle_dtype, settle_sizes
from npusim.kernels.problem import Config
from npusim.kernels.streaming import Step, StreamingProblem, cuts, sizes_up_to, window
from npusim.tensors.dtypes import Array
from npusim.tensors.shapes import ceil_div
from npusim.timing.rates import Rates


@asc.jit
def copy(
    src: asc.GlobalAddress,
    dst: asc.GlobalAddress,
    rows: int,
    cols: int,
    src_pitch: int,
    dst_pitch: int,
    tile_rows: int,
    tile_cols: int,
    buffers: int,
) -> None:
    shape = (tile_rows, tile_cols)
    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)  # from MTE2 straight to MTE3
    pipe.init_buffer(queue, buffers, asc.tile_bytes(src.dtype, shape))

    across = asc.ceildiv(cols, tile_cols)
    for job in range(asc.get_block_idx(), asc.ceildiv(rows, tile_rows) * across, asc.get_block_num()):
        row, col = job // across * tile_rows, job % across * tile_cols
        valid = (min(tile_rows, rows - row), min(tile_cols, cols - col))
        tile = asc.alloc_tile(src.dtype, shape, queue)
        asc.load_tile(tile, src, (rows, src_pitch), (row, col), valid)
        queue.enque(tile)
        queue.deque(tile)
        asc.store_tile(dst, tile, (rows, dst_pitch), (row, col), valid)
        queue.free_tensor(tile)


@dataclass(frozen=True)
class Copy(StreamingProblem):
    """Copy a matrix whose rows lie any distance apart."""

    name: ClassVar[str] = "copy"

    rows: int = field(metadata={"help": "Rows to copy."})
    cols: int = field(metadata={"help": "Elements in a row."})
    src_pitch: int = field(
        default=0, metadata={"help": "Elements from one source row to the next; 0 is cols."}
    )
    dst_pitch: int = field(default=0, metadata={"help": "The same in the destination."})
    dtype: str = field(default="float16", metadata={"help": "Any type of whole bytes."})

    def __post_init__(self) -> None:
        settle_sizes(self, "rows", "cols")
        for name in ("src_pitch", "dst_pitch"):
            settle_sizes(self, name, low=0)
            if 0 < (pitch := getattr(self, name)) < self.cols:
                raise InputError(
                    f"copy: {name} is {pitch:,}, so rows of {self.cols:,} elements would overlap"
                )
        settle_dtype(self)

    @property
    def kernel(self) -> Any:
        return copy

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        """The two flat tensors, each ending with its last row, then the rows, columns and pitches."""
        rows, cols, *pitches = self._layout
        flat = [(((rows - 1) * pitch + cols,), self.dtype) for pitch in pitches]
        matrix, src, dst = data.tensors([((rows, cols), self.dtype)], flat, seed)
        if seed is not None:
            self._rows_of(src, pitches[0])[:] = matrix
        return src, dst, *self._layout

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        src, dst, _, _, src_pitch, dst_pitch = arguments
        word = f"u{dst.itemsize}"
        copied = self._rows_of(dst.view(word), dst_pitch)
        gaps_are_blank = np.count_nonzero(dst.view(word)) == np.count_nonzero(copied)
        return bool(gaps_are_blank) and data.same_bits(copied, self._rows_of(src, src_pitch))

    @property
    def _layout(self) -> tuple[int, int, int, int]:
        """Rows, columns and the two pitches. With no gaps on either side, the matrix is one long row."""
        pitches = (self.src_pitch or self.cols, self.dst_pitch or self.cols)
        if self.rows == 1 or pitches == (self.cols, self.cols):
            size = self.rows * self.cols
            return 1, size, size, size
        return self.rows, self.cols, *pitches

    def _rows_of(self, flat: Array, pitch: int) -> Array:
        return np.ndarray(self._layout[:2], flat.dtype, flat, strides=(pitch * flat.itemsize, flat.itemsize))

    def _tiles(self) -> Iterator[dict[str, int]]:
        rows, cols, *_ = self._layout
        for tile_cols in sizes_up_to(cols, 512 // data.item_bytes(self.dtype)):
            for tile_rows in sizes_up_to(rows, 1):
                yield {"tile_rows": tile_rows, "tile_cols": tile_cols}

    def _ub_bytes(self, config: Config) -> int:
        tile = asc.tile_bytes(asc.DataType(self.dtype), (config["tile_rows"], config["tile_cols"]))
        return int(config["buffers"] * tile)

    def _held(self, config: Config, arrival: float, vector: float, departure: float) -> float:
        return arrival + departure  # a tile leaves from the buffer that it arrived in

    def _jobs(self, config: Config) -> int:
        rows, cols, *_ = self._layout
        return ceil_div(rows, config["tile_rows"]) * ceil_div(cols, config["tile_cols"])

    def _steps(self, config: Config, rates: Rates) -> list[Step]:
        rows, cols, src_pitch, dst_pitch = self._layout
        item, tile_cols = data.item_bytes(self.dtype), config["tile_cols"]
        cut = tile_cols if tile_cols < cols else 0
        return [
            Step(
                down * across,
                (window(height, width, src_pitch, cut, item, rows, src_pitch - cols),),
                (window(height, width, dst_pitch, cut, item, rows, dst_pitch - cols),),
                abreast=True,
            )
            for down, height in cuts(rows, config["tile_rows"])
            for across, width in cuts(cols, tile_cols)
        ]
