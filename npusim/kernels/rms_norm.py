"""RMS normalisation of rows in float32, alone or fused with the residual add before it and quantisation after it.

Rows that fit in a tile are read once, and the weights stay in UB. Longer rows are read twice. A tensor that a
variant does not have is passed as 0, like a null pointer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

import npusim.asc as asc
from npusim.kernels import data
from npusim.kernels.basics import BLOCK_BYTES, BLOCK_FLOATS, MOST_REPEATS, REPEAT_FLOATS
from npusim.kernels.checks import require_within, settle_choice, settle_dtype, settle_sizes
from npusim.kernels.problem import Config
from npusim.kernels.rows import Rows, spread, sweeps
from npusim.kernels.streaming import Step, StreamingProblem, cuts, sizes_up_to, vector_cycles, window
from npusim.tensors.shapes import ceil_div, round_up
from npusim.timing.rates import Rates

EPSILON = 1e-6
MOST_INT8 = 127
_LEAST_PEAK = 1e-30  # so that a row of zeros gives zeros
_SCALE_BUFFERS = 2  # three queues of three would need more event ids than there are
_RINT = asc.RoundMode.CAST_RINT


class Tensors(NamedTuple):
    x: Any
    gamma: Any
    y: Any
    residual: Any
    summed: Any  # x + residual
    channel_scales: Any
    token_scales: Any


def scratch_sizes(tile_rows: int, pitch: int) -> list[int]:
    """Elements of float32 for two tiles, the weights, two sets of 64 lanes a row, a block a row and three values."""
    rows = round_up(tile_rows, BLOCK_FLOATS)
    return [
        *[tile_rows * pitch] * 2,
        pitch,
        *[tile_rows * REPEAT_FLOATS] * 2,
        rows * BLOCK_FLOATS,
        *[rows] * 3,
    ]


class Normaliser:
    """One core's buffers, and the steps that it takes on a tile. All its tiles have one pitch, whatever their type."""

    def __init__(self, gm: Tensors, shape: tuple[int, int], tile: tuple[int, int], buffers: int) -> None:
        self.gm, self.shape, self.tile = gm, shape, tile
        self.padded = (tile[0], round_up(tile[1], BLOCK_BYTES))
        pipe = asc.TPipe()

        def queue(
            position: asc.TPosition, tensor: Any, shape: tuple[int, ...] = self.padded, buffers: int = buffers
        ) -> asc.TQue:
            made = asc.TQue(position, 1)
            if tensor is not None:
                pipe.init_buffer(made, buffers, asc.tile_bytes(tensor.dtype, shape))
            return made

        self.x_box, self.residual_box = (queue(asc.TPosition.VECIN, tensor) for tensor in (gm.x, gm.residual))
        self.y_box, self.sum_box = (queue(asc.TPosition.VECOUT, tensor) for tensor in (gm.y, gm.summed))
        self.scale_box = queue(asc.TPosition.VECOUT, gm.token_scales, tile[:1], _SCALE_BUFFERS)
        self.work, self.spare, self.weights, self.squares, self.peaks, self.blocks, *values = (
            asc.alloc_tile(asc.float32, size) for size in scratch_sizes(*self.padded)
        )
        self.root, self.peak, self.factor = values
        self.held = Rows(self.work, 0, 0, 0)
        self.weights_from: int | None = None  # the column at which those in UB start

    def begin(self, rows: int) -> None:
        asc.duplicate(self.squares, 0.0, rows * REPEAT_FLOATS)
        if self.gm.token_scales is not None:
            asc.duplicate(self.peaks, _LEAST_PEAK, rows * REPEAT_FLOATS)

    def load(self, row: int, col: int) -> None:
        """work = x + residual."""
        valid = min(self.tile[0], self.shape[0] - row), min(self.tile[1], self.shape[1] - col)
        self.held = Rows(self.work, *valid, self.padded[1])
        self._widen(self.work, self.x_box, self.gm.x, self.shape, (row, col), valid)
        if self.gm.residual is not None:
            self._widen(self.spare, self.residual_box, self.gm.residual, self.shape, (row, col), valid)
            asc.add(self.work, self.work, self.spare, self.held.size)

    def measure(self, row: int, col: int, weighs: bool) -> None:
        """Take the tile into its rows' sums of squares, and into their peaks after the weights."""
        spare, is_dynamic = self.held._replace(tensor=self.spare), self.gm.token_scales is not None
        if self.gm.summed is not None:
            self._store(self.gm.summed, self.sum_box, self.work, row, col)
        self.held.fold(_add_square, self.squares)
        if weighs or is_dynamic:
            self.weigh(col)
        if is_dynamic:
            asc.abs(self.spare, self.work, spare.size)
            spare.fold(asc.max, self.peaks)

    def weigh(self, col: int) -> None:
        """Multiply by gamma, and divide by the channels' scales, which are folded into it."""
        if self.weights_from != col:
            self.weights_from, where = col, ((1, self.shape[1]), (0, col), (1, self.held.cols))
            self._widen(self.weights, self.x_box, self.gm.gamma, *where)
            if self.gm.channel_scales is not None:
                self._widen(self.spare, self.x_box, self.gm.channel_scales, *where)
                asc.div(self.weights, self.weights, self.spare, self.held.cols)
        self.held.by_column(asc.mul, self.weights)

    def settle(self, row: int) -> None:
        """Work out each row's factor. Quantising by the row's peak cancels its root, which goes into its scale."""
        rows, root, factor = self.held.rows, self.root, self.factor
        asc.whole_reduce_sum(root, self.squares, REPEAT_FLOATS, rows, 1, 1, 8)
        asc.muls(root, root, 1 / self.shape[1], rows)
        asc.adds(root, root, EPSILON, rows)
        asc.sqrt(root, root, rows)
        asc.duplicate(factor, 1.0, rows)
        if self.gm.token_scales is None:
            asc.div(factor, factor, root, rows)
        else:
            only_value = asc.ReduceOrder.ORDER_ONLY_VALUE
            asc.whole_reduce_max(self.peak, self.peaks, REPEAT_FLOATS, rows, 1, 1, 8, only_value)
            asc.muls(self.peak, self.peak, 1 / MOST_INT8, rows)
            asc.div(factor, factor, self.peak, rows)
            scales = asc.alloc_tile(asc.float32, self.tile[0], self.scale_box)
            asc.div(scales, self.peak, root, rows)
            self._send(self.gm.token_scales, self.scale_box, scales, self.shape[:1], (row,), (rows,))
        spread(self.blocks, factor, rows)

    def finish(self, row: int, col: int) -> None:
        self.held.by_row(asc.mul, self.blocks)
        result: asc.LocalTensor = self.work
        if self.gm.y.dtype == asc.int8:  # no cast leads there from float32
            result = self.spare.reinterpret_cast(asc.float16)
            asc.cast(result, self.work, _RINT, self.held.size)
        self._store(self.gm.y, self.y_box, result, row, col)

    def _widen(self, dst: asc.Tile, box: asc.TQue, src: Any, *where: tuple[int, int]) -> None:
        tile = asc.alloc_tile(src.dtype, self.padded, box)
        rows, cols = asc.load_tile(tile, src, *where)
        box.enque(tile)
        box.deque(tile)
        _convert(dst, tile, asc.RoundMode.CAST_NONE, (rows - 1) * self.padded[1] + cols)
        box.free_tensor(tile)

    def _store(self, dst: Any, box: asc.TQue, src: asc.LocalTensor, row: int, col: int) -> None:
        tile = asc.alloc_tile(dst.dtype, self.padded, box)
        _convert(tile, src, _RINT, self.held.size)
        self._send(dst, box, tile, self.shape, (row, col), self.held[1:3])

    def _send(self, dst: Any, box: asc.TQue, tile: asc.Tile, *where: tuple[int, ...]) -> None:
        box.enque(tile)
        box.deque(tile)
        asc.store_tile(dst, tile, *where)
        box.free_tensor(tile)


def _add_square(
    lanes: asc.LocalTensor, src: asc.LocalTensor, _: Any, mask: int, repeats: int, strides: Any
) -> None:
    """lanes += src x src, as an operation of `Rows.fold`."""
    hop = strides.src0_rep_stride
    asc.mul_add_dst(
        lanes, src, src, mask, repeats, asc.BinaryRepeatParams(1, 1, 1, strides.dst_rep_stride, hop, hop)
    )


def _convert(dst: asc.LocalTensor, src: asc.LocalTensor, mode: Any, count: int) -> None:
    if dst.dtype == src.dtype:
        asc.data_copy(dst, src, round_up(count, BLOCK_FLOATS))
    else:
        asc.cast(dst, src, mode, count)


@asc.jit
def rms_norm(
    x: asc.GlobalAddress,
    gamma: asc.GlobalAddress,
    y: asc.GlobalAddress,
    residual: asc.GlobalAddress | int,
    summed: asc.GlobalAddress | int,
    channel_scales: asc.GlobalAddress | int,
    token_scales: asc.GlobalAddress | int,
    rows: int,
    cols: int,
    tile_rows: int,
    tile_cols: int,
    buffers: int,
) -> None:
    require_within("tile_rows", tile_rows, 1, MOST_REPEATS)
    given = (x, gamma, y, residual, summed, channel_scales, token_scales)
    gm = Tensors(*[None if isinstance(tensor, int) else tensor for tensor in given])
    core, last = (
        Normaliser(gm, (rows, cols), (tile_rows, tile_cols), buffers),
        (cols - 1) // tile_cols * tile_cols,
    )
    for row in range(asc.get_block_idx() * tile_rows, rows, asc.get_block_num() * tile_rows):
        core.begin(min(tile_rows, rows - row))
        for col in range(0, cols, tile_cols):
            core.load(row, col)
            core.measure(row, col, weighs=col == last)
        core.settle(row)
        core.finish(row, last)  # which is still in UB
        for col in range(0, last, tile_cols):
            core.load(row, col)
            core.weigh(col)
            core.finish(row, col)


@dataclass(frozen=True)
class RmsNorm(StreamingProblem):
    """Divide each row by its root mean square, and multiply by a weight for each column."""

    name: ClassVar[str] = "rms_norm"

    rows: int = field(metadata={"help": "Tokens."})
    cols: int = field(metadata={"help": "Elements in a row; it need not fit in UB."})
    dtype: str = field(default="float16", metadata={"help": f"One of {', '.join(data.FLOATS)}."})
    residual: bool = field(default=False, metadata={"help": "First add a residual, and store that sum too."})
    quant: str | None = field(
        default=None,
        metadata={"help": "Give int8: per_token works out a scale, and per_channel is given them."},
    )

    def __post_init__(self) -> None:
        settle_sizes(self, "rows", "cols")
        settle_dtype(self, data.FLOATS)
        settle_choice(self, "quant", (None, "per_channel", "per_token"))

    @property
    def kernel(self) -> Any:
        return rms_norm

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        """The fields of Tensors, then the rows and columns."""
        matrix, row = ((self.rows, self.cols), self.dtype), ((self.cols,), self.dtype)
        inputs = {"x": matrix, "gamma": row}
        outputs: dict[str, data.Tensor] = {"y": (matrix[0], "int8") if self.quant else matrix}
        if self.residual:
            inputs["residual"] = outputs["summed"] = matrix
        if self.quant == "per_token":
            outputs["token_scales"] = ((self.rows,), "float32")
        elif self.quant:
            inputs["channel_scales"] = row
        made = data.tensors(list(inputs.values()), list(outputs.values()), seed)
        named = dict(zip(inputs | outputs, made, strict=True))
        if seed is not None and (scales := named.get("channel_scales")) is not None:
            scales[...] = (1 + abs(scales)) / 64
        return *(named.get(name, 0) for name in Tensors._fields), self.rows, self.cols

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        given = Tensors(*arguments[:-2])
        x, gamma, y, residual, _, channel_scales, token_scales = (np.asarray(it, np.float64) for it in given)
        x = x + residual
        if self.residual and not data.close(given.summed, x, roundings=1):
            return False
        exact = x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + EPSILON) * gamma
        if not self.quant:
            return data.close(given.y, exact, roundings=64)
        scales = channel_scales
        if self.quant == "per_token":
            scales = np.maximum(abs(exact).max(axis=1, keepdims=True), _LEAST_PEAK) / MOST_INT8
            if not np.allclose(token_scales, scales[:, 0], 1e-5, 1e-20):
                return False
        # The way through float16 rounds once more, by up to a 32nd.
        return bool(np.all(abs(y - np.clip(exact / scales, -128, MOST_INT8)) <= 0.5 + 1 / 30))

    def _tiles(self) -> Iterator[dict[str, int]]:
        for tile_cols in sizes_up_to(self.cols, 16 * REPEAT_FLOATS):
            for tile_rows in sizes_up_to(self.rows, 1, MOST_REPEATS):
                yield {"tile_rows": tile_rows, "tile_cols": tile_cols}

    def _ub_bytes(self, config: Config) -> int:
        rows, pitch, item = (
            config["tile_rows"],
            round_up(config["tile_cols"], BLOCK_BYTES),
            data.item_bytes(self.dtype),
        )
        queued = rows * pitch * (item * (1 + 2 * self.residual) + (1 if self.quant else item))
        scales = _SCALE_BUFFERS * round_up(4 * rows, BLOCK_BYTES) * (self.quant == "per_token")
        return int(config["buffers"] * queued + scales + 4 * sum(scratch_sizes(rows, pitch)))

    def _held(self, config: Config, arrival: float, vector: float, departure: float) -> float:
        if config["tile_cols"] < self.cols:  # each tile's weights come through the queue of x, after it
            return vector + arrival
        return max(arrival, departure)  # the work is done in scratch space

    def _jobs(self, config: Config) -> int:
        return ceil_div(self.rows, config["tile_rows"])

    def _steps(self, config: Config, rates: Rates) -> list[Step]:
        item, tile_cols, is_dynamic = (
            data.item_bytes(self.dtype),
            config["tile_cols"],
            self.quant == "per_token",
        )
        earlier, pitch = (self.cols - 1) // tile_cols, round_up(tile_cols, BLOCK_BYTES)

        def step(times: int, rows: int, cols: int, measures: bool, finishes: bool) -> Step:
            tile, result = (window(rows, cols, self.cols, tile_cols, size, self.rows) for size in (item, 1))
            # Passes over the whole tile in one call, passes in sweeps, and calls on a value or two for each row.
            flat = (
                1
                + 2 * self.residual
                + measures * (self.residual + is_dynamic)
                + finishes * (1 + bool(self.quant))
            )
            weighs = finishes or is_dynamic
            swept, small = (
                measures * (1 + is_dynamic) + weighs + finishes,
                (8 + 5 * is_dynamic) * measures * finishes,
            )
            calls = flat + swept * len(sweeps(rows, cols, pitch)) + small + bool(earlier) * weighs
            repeats = ((flat + swept) * rows + bool(earlier) * weighs) * ceil_div(cols, REPEAT_FLOATS)
            cycles = vector_cycles(calls, repeats * (1 + rates.bank_read_write) + small * rows, rates)
            stores = (tile,) * (measures and self.residual) + (result if self.quant else tile,) * finishes
            return Step(times, (tile,) * (1 + self.residual), stores, cycles, cached=not measures)

        steps = []
        for times, rows in cuts(self.rows, config["tile_rows"]):
            steps.append(step(times, rows, self.cols - earlier * tile_cols, True, True))
            if earlier:
                steps += [step(times * earlier, rows, tile_cols, first, not first) for first in (True, False)]
        return steps
