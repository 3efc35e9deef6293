"""Matrix transpose: tiles go through UB, where `trans_data_to_5hd` turns them 16 rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import npusim.asc as asc
from npusim.kernels import data
from npusim.kernels.basics import BLOCK_BYTES, MOST_REPEATS
from npusim.kernels.checks import settle_dtype, settle_sizes
from npusim.kernels.problem import Config
from npusim.kernels.streaming import Step, StreamingProblem, cuts, sizes_up_to, vector_cycles, window
from npusim.tensors.shapes import ceil_div, round_up
from npusim.timing.rates import Rates

STRIP = 16  # rows that one instruction turns


def tile_shapes(tile_rows: int, tile_cols: int, item: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """A tile before and after, grown to whole strips and whole blocks."""
    rows, cols = round_up(tile_rows, STRIP), round_up(tile_cols, BLOCK_BYTES // item)
    return (rows, cols), (cols, rows)


def turn(dst: asc.Tile, src: asc.Tile, rows: int, cols: int) -> None:
    """dst = src.T, for the first `rows` and `cols`. Each repeat takes one block of each of a strip's rows."""
    item, src_pitch, dst_pitch = src.dtype.sizeof(), src.pitch, dst.pitch
    per_block = BLOCK_BYTES // item
    for col in range(0, cols, MOST_REPEATS * per_block):
        repeats = min(asc.ceildiv(cols - col, per_block), MOST_REPEATS)
        # A lone repeat would be moved on by its strides. `per_block` rows of dst take `dst_pitch` blocks.
        strides = (dst_pitch, 1) if repeats > 1 else (0, 0)
        for row in range(0, rows, STRIP):
            blocks = [src[(row + i) * src_pitch + col] for i in range(STRIP)]
            corner = col * dst_pitch + row - row % per_block
            if item == 4:  # 16 results fill two blocks
                places = [dst[corner + i // 2 * dst_pitch + i % 2 * 8] for i in range(STRIP)]
                asc.trans_data_to_5hd(
                    places, blocks, asc.TransDataTo5HDParams(False, False, repeats, *strides)
                )
                continue
            for half in range(per_block // STRIP):  # with bytes, a call reads and writes half of each block
                places = [dst[corner + (half * STRIP + i) * dst_pitch] for i in range(STRIP)]
                params = asc.TransDataTo5HDParams(row % per_block != 0, half == 1, repeats, *strides)
                asc.trans_data_to_5hd(places, blocks, params)


@asc.jit
def transpose(
    x: asc.GlobalAddress,
    y: asc.GlobalAddress,
    rows: int,
    cols: int,
    tile_rows: int,
    tile_cols: int,
    buffers: int,
) -> None:
    in_shape, out_shape = tile_shapes(tile_rows, tile_cols, x.dtype.sizeof())
    pipe = asc.TPipe()
    inbox, outbox = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inbox, buffers, asc.tile_bytes(x.dtype, in_shape))
    pipe.init_buffer(outbox, buffers, asc.tile_bytes(x.dtype, out_shape))

    across = asc.ceildiv(cols, tile_cols)
    for job in range(asc.get_block_idx(), asc.ceildiv(rows, tile_rows) * across, asc.get_block_num()):
        row, col = job // across * tile_rows, job % across * tile_cols
        height, width = min(tile_rows, rows - row), min(tile_cols, cols - col)
        src = asc.alloc_tile(x.dtype, in_shape, inbox)
        asc.load_tile(src, x, (rows, cols), (row, col), (height, width))
        inbox.enque(src)

        inbox.deque(src)
        dst = asc.alloc_tile(x.dtype, out_shape, outbox)
        turn(dst, src, height, width)
        inbox.free_tensor(src)
        outbox.enque(dst)

        outbox.deque(dst)
        asc.store_tile(y, dst, (cols, rows), (col, row), (width, height))
        outbox.free_tensor(dst)


@dataclass(frozen=True)
class Transpose(StreamingProblem):
    """Transpose a matrix."""

    name: ClassVar[str] = "transpose"

    rows: int = field(metadata={"help": "Rows of the input."})
    cols: int = field(metadata={"help": "Columns of the input."})
    dtype: str = field(default="float16", metadata={"help": "Any type of 1, 2 or 4 bytes."})

    def __post_init__(self) -> None:
        settle_sizes(self, "rows", "cols")
        settle_dtype(self, widths=(1, 2, 4))

    @property
    def kernel(self) -> Any:
        return transpose

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        """The input, the output, and the input's rows and columns."""
        x, y = ((self.rows, self.cols), self.dtype), ((self.cols, self.rows), self.dtype)
        return *data.tensors([x], [y], seed), self.rows, self.cols

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        x, y, *_ = arguments
        return data.same_bits(y, x.T)

    def _tiles(self) -> Iterator[dict[str, int]]:
        unit = 64 // data.item_bytes(self.dtype)
        for tile_rows in sizes_up_to(self.rows, unit):
            for tile_cols in sizes_up_to(self.cols, unit):
                yield {"tile_rows": tile_rows, "tile_cols": tile_cols}

    def _ub_bytes(self, config: Config) -> int:
        dtype = asc.DataType(self.dtype)
        shapes = tile_shapes(config["tile_rows"], config["tile_cols"], dtype.sizeof())
        return int(config["buffers"] * sum(asc.tile_bytes(dtype, shape) for shape in shapes))

    def _jobs(self, config: Config) -> int:
        return ceil_div(self.rows, config["tile_rows"]) * ceil_div(self.cols, config["tile_cols"])

    def _steps(self, config: Config, rates: Rates) -> list[Step]:
        item, tile_rows, tile_cols = data.item_bytes(self.dtype), config["tile_rows"], config["tile_cols"]
        steps = []
        for down, height in cuts(self.rows, tile_rows):
            for across, width in cuts(self.cols, tile_cols):
                strips = ceil_div(height, STRIP) * (2 if item == 1 else 1)
                repeats = ceil_div(width * item, BLOCK_BYTES)  # each moves 512 B
                calls = strips * ceil_div(repeats, MOST_REPEATS)
                cycles = vector_cycles(calls, strips * repeats * 2 * rates.vector_shuffle, rates)
                load = window(height, width, self.cols, tile_cols, item, self.rows)
                store = window(width, height, self.rows, tile_rows, item, self.cols)
                steps.append(Step(down * across, (load,), (store,), cycles, abreast=True))
        return steps
