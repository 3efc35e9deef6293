"""The split over the keys. Each part leaves the `output`, `peak` and `total` of its own online softmax.

After a barrier, the vector cores bring the parts to one peak, add them up and divide.
"""

from collections.abc import Iterator
from typing import NamedTuple

import npusim.asc as asc
from npusim.asc import HardEvent, TPosition
from npusim.kernels.attention.passage import PRODUCTS, Passage, Place
from npusim.kernels.attention.softmax import OnlineSoftmax, Strip
from npusim.kernels.attention.tiling import Shape, Step, Tiling
from npusim.kernels.basics import BLOCK_BYTES, BLOCK_FLOATS, MOST_REPEATS, REPEAT_FLOATS, WITHIN_BLOCK
from npusim.kernels.cube.loads import LINES
from npusim.kernels.paged.tiling import Stretch
from npusim.kernels.rows import Operation, Rows, spread
from npusim.tensors.shapes import ceil_div, round_up

_MERGED = 8192  # elements of partial outputs that a vector core takes at a time


class Partials:
    """Each part has `rows` rows in `outputs`, `peaks` and `totals`. A peak or a total fills a 32 B block."""

    def __init__(
        self, outputs: asc.GlobalTensor, weights: asc.GlobalTensor, shape: Shape, tile_q: int
    ) -> None:
        self.outputs, self.peaks = outputs, weights
        self.totals = weights[weights.nbytes // weights.dtype.sizeof() // 2]
        self.rows, self._pitch = min(tile_q, shape.queries), shape.padded_value_dim

    def first_row(self, part: int | None) -> int:
        return (part or 0) * self.rows

    def output_of(self, step: Step) -> asc.GlobalTensor:
        return self.outputs[self.first_row(step.part) * self._pitch]


class Job(NamedTuple):
    """A window of the output of some queries, whose `parts` are merged."""

    parts: list[Stretch]
    row: int
    rows: int
    col: int
    cols: int


def jobs(cut: list[list[Stretch]], shape: Shape, cores: int) -> Iterator[Job]:
    queries, pitch = sum(parts[0].rows for parts in cut), shape.padded_value_dim
    # Where the cores outnumber the queries, several share a row.
    share, widest = (
        ceil_div(queries, cores),
        round_up(ceil_div(pitch, max(cores // queries, 1)), REPEAT_FLOATS),
    )
    for parts in cut:
        room, rows = _MERGED // len(parts), parts[0].rows
        height = max(min(room // pitch, MOST_REPEATS // len(parts), share), 1)
        width = min(room - room % LINES, pitch, widest)
        for row in range(0, rows, height):
            for col in range(0, shape.value_dim, width):
                yield Job(parts, row, min(height, rows - row), col, min(width, shape.value_dim - col))


class SplitSoftmax(OnlineSoftmax):
    def __init__(
        self, out: asc.GlobalTensor, passage: Passage, shape: Shape, tiling: Tiling, partials: Partials
    ) -> None:
        super().__init__(out, passage, shape, tiling)
        self._partials = partials

    def accumulate(self, step: Step) -> None:
        if not step.is_direct:
            super().accumulate(step)
            return
        for place in self._strips(step):
            self._leave(step, place, self._of_slot(step, place.mine)[1])
        asc.cross_core_wait_flag(PRODUCTS, WITHIN_BLOCK)

    def _finish(self, step: Step, place: Place, output: Strip) -> None:
        if step.part is None:
            super()._finish(step, place, output)
        else:
            self._leave(step, place, self._total[place.mine], output)

    def _leave(self, step: Step, place: Place, total: asc.LocalTensor, output: Strip | None = None) -> None:
        partials, (row, mine, rows) = self._partials, place
        first = partials.first_row(step.part) + row
        spread(self._spread, self._of_slot(step, mine)[2], rows)
        spread(self._folded, total, rows)
        self._order(HardEvent.V_MTE3)
        if output:
            spare = 4 * (output.pitch - output.columns)
            params = asc.DataCopyExtParams(rows, 4 * output.columns, spare // BLOCK_BYTES, spare)
            asc.data_copy_pad(partials.outputs[first * output.pitch], output.tensor, params)
        for dst, src in ((partials.peaks, self._spread), (partials.totals, self._folded)):
            asc.data_copy(dst[first * BLOCK_FLOATS], src, rows * BLOCK_FLOATS)
        self._order(HardEvent.MTE3_V)

    def merge(self, mine: list[Job]) -> None:
        """All cores must have left their parts. The softmax's buffers make way for those of the merge."""
        if not mine:
            return
        pipe, blocks = self._pipe, MOST_REPEATS * BLOCK_FLOATS
        pipe.reset()
        inward, self._outward = asc.TQue(TPosition.VECIN, 1), asc.TQue(TPosition.VECOUT, 1)
        pipe.init_buffer(inward, 2, 4 * (_MERGED + 2 * blocks))
        pipe.init_buffer(self._outward, 2, _MERGED)
        scratch, shape, left = asc.alloc_tile(asc.float32, blocks), self._shape, self._partials
        for job in mine:
            first, count, pitch = job.parts[0], len(job.parts), round_up(job.cols, LINES)
            outputs = inward.alloc_tensor(asc.float32)
            self._fetch(outputs, left.outputs[job.col], job, shape.padded_value_dim, pitch)
            self._fetch(outputs[_MERGED], left.peaks, job, BLOCK_FLOATS, BLOCK_FLOATS)
            self._fetch(outputs[_MERGED + blocks], left.totals, job, BLOCK_FLOATS, BLOCK_FLOATS)
            inward.enque(outputs)
            outputs, size = inward.deque(asc.float32), job.rows * BLOCK_FLOATS
            weights, totals = (Rows(outputs[_MERGED + at], count, size, size) for at in (0, blocks))
            weights.by_column(asc.sub, _over_parts(asc.max, scratch, weights))
            asc.exp(weights.tensor, weights.tensor, weights.size)
            asc.mul(totals.tensor, totals.tensor, weights.tensor, totals.size)
            weights.by_column(asc.div, _over_parts(asc.add, totals.tensor, totals))
            Rows(outputs, count * job.rows, job.cols, pitch).by_row(asc.mul, weights.tensor)
            _over_parts(asc.add, outputs, Rows(outputs, count, job.rows * pitch, job.rows * pitch))
            query = first.head * shape.queries + first.top + job.row
            self._store(Strip(outputs, job.rows, job.cols), query, job.col)
            inward.free_tensor(outputs)

    def _fetch(self, dst: asc.LocalTensor, src: asc.GlobalTensor, job: Job, pitch: int, width: int) -> None:
        """The job's rows of every part. They are whole, or there is just one."""
        height, length = self._partials.rows, 4 * job.rows * width
        start = (self._partials.first_row(job.parts[0].part) + job.row) * pitch
        params = asc.DataCopyExtParams(len(job.parts), length, 4 * height * pitch - length, 0)
        asc.data_copy_pad(dst, src[start], params, asc.DataCopyPadParams())

    def _order(self, event: HardEvent) -> None:
        flag = self._pipe.fetch_event_id(event)
        asc.set_flag(event, flag)
        asc.wait_flag(event, flag)


def _over_parts(op: Operation, dst: asc.LocalTensor, parts: Rows) -> asc.LocalTensor:
    """Combine the rows into the first of `dst`: by halves, or if that takes more calls, 64 columns at a time."""
    count, size = parts.rows, parts.pitch
    if ceil_div(size, REPEAT_FLOATS) < (count - 1).bit_length():
        if dst is not parts.tensor:
            asc.adds(dst, parts.tensor, 0, size)
        strides = asc.BinaryRepeatParams(1, 1, 1, 0, size // BLOCK_FLOATS, 0)
        for col in range(0, size, REPEAT_FLOATS):
            op(
                dst[col],
                parts.tensor[size + col],
                dst[col],
                min(REPEAT_FLOATS, size - col),
                count - 1,
                strides,
            )
        return dst
    if dst is not parts.tensor:
        asc.adds(dst, parts.tensor, 0, count * size)
    while half := count // 2:
        count -= half
        op(dst, dst, dst[count * size], half * size)
    return dst
