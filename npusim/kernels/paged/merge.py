"""The split over the keys. Each core leaves the output of its own keys, and the logarithm of their total weight.

After a barrier, the vector cores take the mean of those outputs under those weights.
"""

from collections.abc import Iterator
from typing import NamedTuple

import npusim.asc as asc
from npusim.asc import HardEvent, TPosition
from npusim.kernels.attention.softmax import OnlineSoftmax, Strip, Workspaces
from npusim.kernels.attention.tiling import Shape, Step, Tiling
from npusim.kernels.basics import BLOCK_BYTES, BLOCK_FLOATS, MOST_REPEATS, REPEAT_FLOATS
from npusim.kernels.cube.loads import LINES
from npusim.kernels.paged.tiling import Stretch
from npusim.kernels.rows import Operation, Rows, spread
from npusim.tensors.shapes import ceil_div, round_up

_MERGED = 8192  # elements of partial outputs that a vector core takes at a time


class Partials(NamedTuple):
    """Each part has `rows` rows in both workspaces. A logarithm fills a 32 B block."""

    outputs: asc.GlobalTensor
    logarithms: asc.GlobalTensor
    rows: int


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
        self, out: asc.GlobalTensor, workspaces: Workspaces, shape: Shape, tiling: Tiling, partials: Partials
    ) -> None:
        super().__init__(out, workspaces, shape, tiling)
        self._partials = partials

    def _finish(self, step: Step, row: int, mine: int, output: Strip) -> None:
        if step.part is None:
            super()._finish(step, row, mine, output)
            return
        (outputs, logarithms, height), rows, total = self._partials, output.rows, self._total[mine]
        asc.ln(total, total, rows)
        asc.add(total, total, self._of_slot(step, mine)[2], rows)
        spread(self._spread, total, rows)
        self._order(HardEvent.V_MTE3)
        first, spare = step.part * height + row, 4 * (output.pitch - output.columns)
        params = asc.DataCopyExtParams(rows, 4 * output.columns, spare // BLOCK_BYTES, spare)
        asc.data_copy_pad(outputs[first * output.pitch], output.tensor, params)
        asc.data_copy(logarithms[first * BLOCK_FLOATS], self._spread, rows * BLOCK_FLOATS)
        self._order(HardEvent.MTE3_V)

    def merge(self, mine: list[Job]) -> None:
        """All cores must have left their parts. The softmax's buffers make way for those of the merge."""
        if not mine:
            return
        pipe, blocks = self._pipe, MOST_REPEATS * BLOCK_FLOATS
        pipe.reset()
        inward, self._outward = asc.TQue(TPosition.VECIN, 1), asc.TQue(TPosition.VECOUT, 1)
        pipe.init_buffer(inward, 2, 4 * (_MERGED + blocks))
        pipe.init_buffer(self._outward, 2, _MERGED)
        scratch, shape = asc.alloc_tile(asc.float32, blocks), self._shape
        for job in mine:
            first, count, pitch = job.parts[0], len(job.parts), round_up(job.cols, LINES)
            outputs = inward.alloc_tensor(asc.float32)
            self._fetch(outputs, self._partials.outputs[job.col], job, shape.padded_value_dim, pitch)
            self._fetch(outputs[_MERGED], self._partials.logarithms, job, BLOCK_FLOATS, BLOCK_FLOATS)
            inward.enque(outputs)
            outputs, size = inward.deque(asc.float32), job.rows * BLOCK_FLOATS
            weights = Rows(outputs[_MERGED], count, size, size)
            weights.by_column(asc.sub, _over_parts(asc.max, scratch, weights))
            asc.exp(weights.tensor, weights.tensor, weights.size)
            weights.by_column(asc.div, _over_parts(asc.add, scratch, weights))
            Rows(outputs, count * job.rows, job.cols, pitch).by_row(asc.mul, weights.tensor)
            _over_parts(asc.add, outputs, Rows(outputs, count, job.rows * pitch, job.rows * pitch))
            query = first.head * shape.queries + first.top + job.row
            merged = Strip(outputs, job.rows, job.cols)
            self._store(self._out[query * shape.value_dim + job.col], merged, shape.value_dim)
            inward.free_tensor(outputs)

    def _fetch(self, dst: asc.LocalTensor, src: asc.GlobalTensor, job: Job, pitch: int, width: int) -> None:
        """The job's rows of every part. They are whole, or there is just one."""
        height, length = self._partials.rows, 4 * job.rows * width
        start = ((job.parts[0].part or 0) * height + job.row) * pitch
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
