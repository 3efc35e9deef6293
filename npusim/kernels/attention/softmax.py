"""The vector cores' share of attention: a softmax that sees its rows one block of keys at a time.

For each query it keeps the largest score so far (`peak`), the sum of exp(score - peak) (`total`), and the values
weighted likewise (`output`). When the peak rises, the other two `fade` by exp(old peak - new peak).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import npusim.asc as asc
from npusim.asc import PipeID, TPosition
from npusim.kernels.attention.passage import PROBABILITIES, PRODUCTS, SCORES, Passage, Place, store_rows
from npusim.kernels.attention.tiling import Shape, Step, Tiling, first_half
from npusim.kernels.basics import BLOCK_FLOATS, REPEAT_FLOATS, WITHIN_BLOCK
from npusim.kernels.cube.loads import LINES
from npusim.kernels.rows import Rows, spread
from npusim.tensors.shapes import round_up

HUGE = 2.0**100  # above any score; its multiples by small whole numbers and halves are exact


class Strip(NamedTuple):
    """Some rows of float32 in UB. A repeat of the vector unit covers up to 64 columns of one row."""

    tensor: asc.LocalTensor
    rows: int
    columns: int

    @property
    def pitch(self) -> int:
        return round_up(self.columns, LINES)

    @property
    def size(self) -> int:
        return self.rows * self.pitch

    def bands(self) -> Iterator[tuple[int, asc.LocalTensor, int]]:
        """The first column, the view and the width of each band of 64 columns."""
        for first in range(0, self.columns, REPEAT_FLOATS):
            yield first, self.tensor[first], min(REPEAT_FLOATS, self.columns - first)


class OnlineSoftmax:
    def __init__(self, out: asc.GlobalTensor, passage: Passage, shape: Shape, tiling: Tiling) -> None:
        self._out, self._passage, self._shape, self._tiling = out, passage, shape, tiling
        self._pipe = pipe = asc.TPipe()
        words = tiling.ub_sizes(shape)
        passage.open_on_vector(pipe)
        self._outward = asc.TQue(TPosition.VECOUT, 1)
        pipe.init_buffer(self._outward, 2, 4 * words["outward"] // 2)

        def floats(name: str) -> asc.LocalTensor:
            buffer = asc.TBuf(TPosition.VECCALC)
            pipe.init_buffer(buffer, 4 * words[name])
            return buffer.get(asc.float32)

        self._output, self._peak, self._total = map(floats, ("output", "peak", "total"))
        # These three last from `weigh` to `accumulate`, so each slot has its own.
        self._by_slot = list(map(floats, ("fade", "sums", "last_peak")))
        self._folded, self._spread, self._fresh, self._slope = map(
            floats, ("folded", "spread", "fresh", "slope")
        )
        if shape.causal:
            self._fill_slope()

    def run(self, steps: list[Step]) -> None:
        for step, for_scores in self._tiling.schedule(steps):
            (self.weigh if for_scores else self.accumulate)(step)

    def weigh(self, step: Step) -> None:
        """Turn the step's scores into exp(score - peak)."""
        asc.cross_core_wait_flag(SCORES, WITHIN_BLOCK)
        for place in self._strips(step):
            with self._passage.scores(step, place) as tensor:
                scores = Strip(tensor, place.rows, step.keys)
                self._exponentiate(scores, step, place)
                with self._narrowed(scores) as narrow:
                    self._passage.send_probabilities(step, place, narrow)
        asc.cross_core_set_flag(PROBABILITIES, WITHIN_BLOCK, PipeID.PIPE_MTE3)

    def accumulate(self, step: Step) -> None:
        """Add the step's P V to the output and, after the last step, finish that."""
        asc.cross_core_wait_flag(PRODUCTS, WITHIN_BLOCK)
        for place in self._strips(step):
            shape, (_, mine, rows) = self._shape, place
            output = Strip(self._output[mine * shape.padded_value_dim], rows, shape.value_dim)
            total, (fade, sums, _) = self._total[mine], self._of_slot(step, mine)
            with self._passage.products(step, place) as products:
                if not step.is_first:
                    self._by_row(asc.mul, output, fade)
                    asc.add(output.tensor, output.tensor, products, output.size)
                    asc.fused_mul_add(total, fade, sums, rows)
                else:
                    asc.adds(output.tensor, products, 0, output.size)
                    asc.adds(total, sums, 0, rows)
            if step.is_last:
                self._finish(step, place, output)

    def _exponentiate(self, scores: Strip, step: Step, place: Place) -> None:
        (row, mine, rows), fresh = place, self._fresh
        peak, (fade, sums, last_peak) = self._peak[mine], self._of_slot(step, mine)
        asc.muls(scores.tensor, scores.tensor, self._shape.head_dim**-0.5, scores.size)
        self._mask(scores, self._shape.last_key(step.top + row) - step.first_key)
        lanes, only_value = self._fold(asc.max, scores), asc.ReduceOrder.ORDER_ONLY_VALUE
        asc.whole_reduce_max(peak if step.is_first else fresh, self._folded, lanes, rows, 1, 1, 8, only_value)
        if not step.is_first:
            asc.max(fresh, fresh, peak, rows)
            asc.sub(fade, peak, fresh, rows)
            asc.exp(fade, fade, rows)
            asc.adds(peak, fresh, 0, rows)
        if step.is_last and step.part is not None:
            asc.adds(last_peak, peak, 0, rows)
        self._by_row(asc.sub, scores, peak)
        asc.exp(scores.tensor, scores.tensor, scores.size)
        asc.whole_reduce_sum(sums, self._folded, self._fold(asc.add, scores), rows, 1, 1, 8)

    def _finish(self, step: Step, place: Place, output: Strip) -> None:
        self._by_row(asc.div, output, self._total[place.mine])
        self._store(output, step.head * self._shape.queries + step.top + place.row)

    def _strips(self, step: Step) -> Iterator[Place]:
        half, height = first_half(step.rows), self._tiling.strip_rows
        first, stop = (half, step.rows) if asc.get_sub_block_idx() else (0, half)
        for row in range(first, stop, height):
            yield Place(row, row - first, min(height, stop - row))

    def _of_slot(self, step: Step, row: int) -> list[asc.LocalTensor]:
        place = step.slot * self._tiling.tile_q // 2 + row
        return [values[place] for values in self._by_slot]

    def _store(self, strip: Strip, query: int, col: int = 0) -> None:
        pitch = self._shape.value_dim
        with self._narrowed(strip) as narrow:
            store_rows(self._out[query * pitch + col], narrow, strip.rows, strip.columns, pitch)

    @contextmanager
    def _narrowed(self, strip: Strip) -> Iterator[asc.LocalTensor]:
        """Rounded to 16 bits, for MTE3 to take."""
        narrow = self._outward.alloc_tensor(self._out.dtype)
        asc.cast(narrow, strip.tensor, asc.RoundMode.CAST_RINT, strip.size)
        self._outward.enque(narrow)
        narrow = self._outward.deque(self._out.dtype)
        yield narrow
        self._outward.free_tensor(narrow)

    def _fold(self, combine: Callable[..., None], strip: Strip) -> int:
        """Combine the bands into one, since reducing is slow. Gives its width."""
        folded, hop = self._folded, strip.pitch // BLOCK_FLOATS
        lanes = min(strip.columns, REPEAT_FLOATS)
        asc.adds(folded, strip.tensor, 0, lanes, strip.rows, asc.UnaryRepeatParams(1, 1, 8, hop))
        if strip.columns > lanes:
            Rows(strip.tensor[lanes], strip.rows, strip.columns - lanes, strip.pitch).fold(combine, folded)
        return lanes

    def _by_row(self, combine: Callable[..., None], strip: Strip, values: asc.LocalTensor) -> None:
        """Combine each row with its own value, which is spread over a block that every block of the row reads."""
        spread(self._spread, values, strip.rows)
        Rows(*strip, strip.pitch).by_row(combine, self._spread)

    def _fill_slope(self) -> None:
        """slope[row][column] = (row - column + 1/2) x HUGE, by doubling what is there."""
        slope, size = self._slope, self._tiling.strip_rows * REPEAT_FLOATS
        for column in range(BLOCK_FLOATS):
            slope.set_value(column, (0.5 - column) * HUGE)
        filled = BLOCK_FLOATS
        while filled < size:
            change = -filled if filled < REPEAT_FLOATS else filled // REPEAT_FLOATS
            asc.adds(slope[filled], slope, change * HUGE, min(filled, size - filled))
            filled *= 2

    def _mask(self, scores: Strip, last_seen: int) -> None:
        """Push down the scores past column `last_seen` of the first row, and one further on in each later row."""
        hop, ceiling = scores.pitch // BLOCK_FLOATS, self._folded
        for first, band, width in scores.bands():
            if first + width - 1 > last_seen:
                asc.adds(ceiling, self._slope, (last_seen - first) * HUGE, scores.rows * REPEAT_FLOATS)
                asc.min(band, band, ceiling, width, scores.rows, asc.BinaryRepeatParams(1, 1, 1, hop, hop, 8))
