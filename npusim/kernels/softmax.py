"""Row softmax in float32, with no scalar reads.

Rows that fit in a tile are read once. Longer ones are read twice: first for a running maximum and sum, then
for the results.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

import npusim.asc as asc
from npusim.alignment import last_dim_align_base
from npusim.kernels import data
from npusim.kernels.basics import BLOCK_FLOATS, MOST_REPEATS, REPEAT_FLOATS
from npusim.kernels.checks import settle_dtype, settle_sizes
from npusim.kernels.problem import Config
from npusim.kernels.rows import Rows, spread, sweeps
from npusim.kernels.streaming import Step, StreamingProblem, cuts, sizes_up_to, vector_cycles, window
from npusim.tensors.shapes import ceil_div, round_up
from npusim.timing.rates import Rates

LOWEST = float(np.finfo(np.float32).min)  # not -inf, so that a masked stretch of a row gives no NaN


def scratch_sizes(tile_rows: int, pitch: int) -> list[int]:
    """Elements of float32 for the tile, each row's 64 partial results, its one result, and four blocks."""
    rows = round_up(tile_rows, BLOCK_FLOATS)  # brcb spreads eight results at a time
    return [tile_rows * pitch, tile_rows * REPEAT_FLOATS, rows, *[rows * BLOCK_FLOATS] * 4]


class Softmaxer:
    """One core's buffers, and the steps that it takes on a tile."""

    def __init__(
        self,
        x: asc.GlobalAddress,
        y: asc.GlobalAddress,
        shape: tuple[int, int],
        tile: tuple[int, int],
        buffers: int,
    ) -> None:
        self.x, self.y, self.shape, self.tile = x, y, shape, tile
        self.pitch = round_up(tile[1], last_dim_align_base(x.dtype.element))
        pipe = asc.TPipe()
        self.inbox, self.outbox = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
        for queue in (self.inbox, self.outbox):
            pipe.init_buffer(queue, buffers, asc.tile_bytes(x.dtype, tile))
        self.work, self.lanes, self.results, self.peak, self.total, self.new_peak, self.new_total = (
            asc.alloc_tile(asc.float32, size) for size in scratch_sizes(tile[0], self.pitch)
        )
        self.rows = self.cols = 0  # of the tile in `work`

    def load(self, row: int, col: int) -> None:
        tile = asc.alloc_tile(self.x.dtype, self.tile, self.inbox)
        self.rows, self.cols = asc.load_tile(tile, self.x, self.shape, (row, col))
        self.inbox.enque(tile)
        self.inbox.deque(tile)
        self.convert(self.work, tile, asc.RoundMode.CAST_NONE)
        self.inbox.free_tensor(tile)

    def store(self, row: int, col: int) -> None:
        tile = asc.alloc_tile(self.y.dtype, self.tile, self.outbox)
        self.convert(tile, self.work, asc.RoundMode.CAST_RINT)
        self.outbox.enque(tile)
        self.outbox.deque(tile)
        asc.store_tile(self.y, tile, self.shape, (row, col))
        self.outbox.free_tensor(tile)

    def convert(self, dst: asc.Tile, src: asc.Tile, mode: Any) -> None:
        count = (self.rows - 1) * self.pitch + round_up(self.cols, BLOCK_FLOATS)
        if dst.dtype == src.dtype:
            asc.data_copy(dst, src, count)
        else:
            asc.cast(dst, src, mode, count)

    @property
    def held(self) -> Rows:
        return Rows(self.work, self.rows, self.cols, self.pitch)

    def row_maxima(self, blocks: asc.Tile) -> None:
        asc.duplicate(self.lanes, LOWEST, self.rows * REPEAT_FLOATS)
        self.held.fold(asc.max, self.lanes)
        asc.whole_reduce_max(
            self.results, self.lanes, REPEAT_FLOATS, self.rows, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE
        )
        spread(blocks, self.results, self.rows)

    def row_sums(self, blocks: asc.Tile) -> None:
        asc.duplicate(self.lanes, 0.0, self.rows * REPEAT_FLOATS)
        self.held.fold(asc.add, self.lanes)
        asc.whole_reduce_sum(self.results, self.lanes, REPEAT_FLOATS, self.rows, 1, 1, 8)
        spread(blocks, self.results, self.rows)

    def exponentiate(self, peak: asc.Tile) -> None:
        self.held.by_row(asc.sub, peak)
        asc.exp(self.work, self.work, self.held.size)

    def absorb(self) -> None:
        """Take one more stretch of the rows into their peaks and totals."""
        count = self.rows * BLOCK_FLOATS
        self.row_maxima(self.new_peak)
        asc.max(self.new_peak, self.new_peak, self.peak, count)
        self.exponentiate(self.new_peak)
        self.row_sums(self.new_total)
        asc.sub(self.peak, self.peak, self.new_peak, count)
        asc.exp(self.peak, self.peak, count)
        asc.fused_mul_add(self.total, self.peak, self.new_total, count)  # total * peak + new_total
        self.peak, self.new_peak = self.new_peak, self.peak


@asc.jit
def softmax(
    x: asc.GlobalAddress,
    y: asc.GlobalAddress,
    rows: int,
    cols: int,
    tile_rows: int,
    tile_cols: int,
    buffers: int,
) -> None:
    core = Softmaxer(x, y, (rows, cols), (tile_rows, tile_cols), buffers)
    for row in range(asc.get_block_idx() * tile_rows, rows, asc.get_block_num() * tile_rows):
        core.load(row, 0)
        core.row_maxima(core.peak)
        core.exponentiate(core.peak)
        core.row_sums(core.total)
        for col in range(tile_cols, cols, tile_cols):
            core.load(row, col)
            core.absorb()

        last = (cols - 1) // tile_cols * tile_cols  # its exponentials are still in UB, and up to date
        core.held.by_row(asc.div, core.total)
        core.store(row, last)
        for col in range(0, last, tile_cols):
            core.load(row, col)
            core.exponentiate(core.peak)
            core.held.by_row(asc.div, core.total)
            core.store(row, col)


@dataclass(frozen=True)
class Softmax(StreamingProblem):
    """The softmax of each row of a matrix."""

    name: ClassVar[str] = "softmax"

    rows: int = field(metadata={"help": "Rows of the matrix."})
    cols: int = field(metadata={"help": "Elements in a row; it need not fit in UB."})
    dtype: str = field(default="float16", metadata={"help": f"One of {', '.join(data.FLOATS)}."})

    def __post_init__(self) -> None:
        settle_sizes(self, "rows", "cols")
        settle_dtype(self, data.FLOATS)

    @property
    def kernel(self) -> Any:
        return softmax

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        """The input, the output, and their rows and columns."""
        matrix = ((self.rows, self.cols), self.dtype)
        return *data.tensors([matrix], [matrix], seed, spread=3), self.rows, self.cols

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        x, y, *_ = arguments
        wide = x.astype(np.float64)
        powers = np.exp(wide - wide.max(axis=1, keepdims=True))
        return data.close(y, powers / powers.sum(axis=1, keepdims=True), roundings=256)

    def _tiles(self) -> Iterator[dict[str, int]]:
        for tile_cols in sizes_up_to(self.cols, 16 * REPEAT_FLOATS):
            for tile_rows in sizes_up_to(self.rows, 1, MOST_REPEATS):
                yield {"tile_rows": tile_rows, "tile_cols": tile_cols}

    def _pitch(self, config: Config) -> int:
        return round_up(config["tile_cols"], last_dim_align_base(self.dtype))

    def _ub_bytes(self, config: Config) -> int:
        tile = asc.tile_bytes(asc.DataType(self.dtype), (config["tile_rows"], config["tile_cols"]))
        return int(
            2 * config["buffers"] * tile + 4 * sum(scratch_sizes(config["tile_rows"], self._pitch(config)))
        )

    def _held(self, config: Config, arrival: float, vector: float, departure: float) -> float:
        return max(arrival, departure)  # the work is done in scratch space

    def _jobs(self, config: Config) -> int:
        return ceil_div(self.rows, config["tile_rows"])

    def _steps(self, config: Config, rates: Rates) -> list[Step]:
        item, tile_cols, pitch = data.item_bytes(self.dtype), config["tile_cols"], self._pitch(config)
        earlier = (self.cols - 1) // tile_cols  # the stretches that are read twice
        steps = []
        for times, rows in cuts(self.rows, config["tile_rows"]):
            if earlier:
                tile = (window(rows, tile_cols, self.cols, tile_cols, item, self.rows),)
                powers, reductions, division = _cycles(rows, tile_cols, pitch, rates)
                steps.append(
                    Step(times * earlier, tile, (), powers + reductions + vector_cycles(4, 0, rates))
                )
                steps.append(Step(times * earlier, tile, tile, powers + division, cached=True))
            last = self.cols - earlier * tile_cols
            tile = (window(rows, last, self.cols, tile_cols, item, self.rows),)
            steps.append(Step(times, tile, tile, sum(_cycles(rows, last, pitch, rates))))
        return steps


def _cycles(rows: int, cols: int, pitch: int, rates: Rates) -> tuple[float, float, float]:
    """The vector unit's time on a tile: up to its exponentials, for its two reductions, and from the division on."""
    calls, repeats = len(sweeps(rows, cols, pitch)), rows * asc.ceildiv(cols, REPEAT_FLOATS)
    flat = ((rows - 1) * pitch + cols) / REPEAT_FLOATS
    return (
        vector_cycles(2 + calls, repeats + flat * (1 + rates.vector_transcendental), rates),
        2 * vector_cycles(3 + calls, repeats + rows * (1 + rates.vector_reduce), rates),
        vector_cycles(1 + calls, repeats * rates.vector_divide + flat, rates),
    )
