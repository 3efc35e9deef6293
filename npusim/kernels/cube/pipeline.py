"""The stages of a cube core, each a ring of buffers: panels of K in L1, steps in L0A and L0B, tiles in L0C.

A ring's slots start free. The pipe that fills a slot waits for its "free" flag and sets its "full" flag, and the
pipe that empties it does the reverse. `close` takes back the flags that are up at the end.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any, Generic, NamedTuple, TypeVar

import npusim.asc as asc
from npusim.asc import HardEvent, TPosition, set_flag, wait_flag
from npusim.chip import Buffer, Chip
from npusim.isa.cube.mmad import SELF_ORDERED_FRACTALS
from npusim.kernels.cube.loads import (
    LINES,
    Load,
    copy_bands,
    copy_to_l1,
    features,
    lanes_of,
    load_to_l0,
    square_side,
)
from npusim.tensors.shapes import round_up

L0_SLOTS = 2
MOST_L1_SLOTS = 3  # for each of two operands, since flag ids 6 and 7 are best left alone

L1_FULL, L1_FREE = HardEvent.MTE2_MTE1, HardEvent.MTE1_MTE2
_L0_FULL, _L0_FREE = HardEvent.MTE1_M, HardEvent.M_MTE1
_CONVERSIONS = {asc.float16: asc.QuantModes.F322F16, asc.bfloat16: asc.QuantModes.F322BF16}

P = TypeVar("P")
Step = tuple[Load, asc.LocalTensor]


def ring(
    dtype: asc.DataType, position: TPosition, address: int, size: int, slots: int
) -> list[asc.LocalTensor]:
    """`slots` tensors of `size` elements, end to end from the byte `address`."""
    return [
        asc.LocalTensor(dtype, position, address + slot * size * dtype.sizeof(), size)
        for slot in range(slots)
    ]


class Panel(NamedTuple):
    """What one slot of L1 holds; `start` is its first element in GM."""

    start: int
    lines: int
    depth: int
    bias: int | None = None  # the first element of its bias, if it starts a tile that has one


class Feed(ABC, Generic[P]):
    """Brings panels into L1 as early as a slot is free, and hands them to L0 one step at a time."""

    step: int  # how deep a step is
    line_unit = LINES  # what its loads pad the lines to
    aligns_k = False  # whether they pad float32 to 16 along K
    keeps = False  # whether a panel that is still in its slot is spared a second copy

    def __init__(self, slots: list[asc.LocalTensor], first_flag: int, panels: Iterable[P]) -> None:
        self.slots, self._first_flag, self._panels = slots, first_flag, iter(panels)
        self._fetched: deque[tuple[int, P, bool]] = deque()  # with whether it was copied for this use
        self._slot = 0
        self._panel: P  # the one in use
        self._steps: list[Step] = []  # what is left of the panel in use, last step first
        for slot in range(len(slots)):
            set_flag(L1_FREE, first_flag + slot)

    @abstractmethod
    def copy(self, dst: asc.LocalTensor, panel: P) -> None:
        """Issue the copy from GM."""

    @abstractmethod
    def cut(self, slot: int, panel: P) -> list[Step]:
        """The panel's steps, in order."""

    def fetch(self, slot: int, panel: P | None = None) -> None:
        """Fill a slot with `panel`, or else with the next of the feed's own, if there is one."""
        panel = panel or next(self._panels, None)
        if panel is not None:
            wait_flag(L1_FREE, self._first_flag + slot)
            self.copy(self.slots[slot], panel)
            set_flag(L1_FULL, self._first_flag + slot)
            self._fetched.append((slot, panel, True))

    def load(self, dst: asc.LocalTensor) -> None:
        """Load the next step into L0."""
        if not self._steps:
            self._slot, self._panel, is_new = self._fetched.popleft()
            self._steps = self.cut(self._slot, self._panel)[::-1]
            if is_new:
                wait_flag(L1_FULL, self._first_flag + self._slot)
        load, src = self._steps.pop()
        load(dst, src)
        if not self._steps:
            self._let_go()

    def _let_go(self) -> None:
        """The panel in use is all in L0."""
        following = next(self._panels, None)
        if self.keeps and following == self._panel:
            # It takes no flags either, since they would queue behind the copies of other feeds.
            self._fetched.append((self._slot, self._panel, False))
        else:
            set_flag(L1_FREE, self._first_flag + self._slot)
            self.fetch(self._slot, following)

    def close(self) -> None:
        for slot in range(len(self.slots)):
            wait_flag(L1_FREE, self._first_flag + slot)


class Matrix(NamedTuple):
    """An operand in GM, with `pitch` elements from row to row, or if it is NZ, `pitch` rows in each band."""

    gm: asc.GlobalTensor
    pitch: int
    is_left: bool
    turned: bool
    is_nz: bool = False

    def panels(
        self, base: int, first_line: int, lines: int, walk: list[range], depth: int
    ) -> Iterator[Panel]:
        """The panels, `depth` deep, of some lines of the matrix that starts at element `base`."""
        down, across = (lanes_of(self.gm.dtype), self.pitch) if self.is_nz else (self.pitch, 1)
        line_stride, k_stride = (across, down) if self.turned else (down, across)
        for ks in walk:
            for k in ks[::depth]:
                yield Panel(base + first_line * line_stride + k * k_stride, lines, min(depth, ks.stop - k))


class MatrixFeed(Feed[Panel]):
    """Feeds a matrix in steps of `step` along K."""

    def __init__(
        self,
        matrix: Matrix,
        step: int,
        slots: list[asc.LocalTensor],
        first_flag: int,
        panels: Iterable[Panel],
    ) -> None:
        super().__init__(slots, first_flag, panels)
        self.matrix, self.step, self.lanes = matrix, step, lanes_of(matrix.gm.dtype)
        if matrix.turned:
            self.line_unit = square_side(self.lanes)
            self.aligns_k = self.lanes < LINES and features().can_align_k
        self._cuts: dict[tuple[int, int, int], list[Step]] = {}

    def copy(self, dst: asc.LocalTensor, panel: Panel) -> None:
        matrix, (start, lines, depth, _) = self.matrix, panel
        rows, columns = (depth, lines) if matrix.turned else (lines, depth)
        copy = copy_bands if matrix.is_nz else copy_to_l1
        copy(dst, matrix.gm[start], rows, columns, matrix.pitch, self._band_rows(panel))

    def cut(self, slot: int, panel: Panel) -> list[Step]:
        _, lines, depth, _ = panel
        if (slot, lines, depth) not in self._cuts:
            matrix, step, lanes, band_rows = self.matrix, self.step, self.lanes, self._band_rows(panel)
            self._cuts[slot, lines, depth] = [
                (
                    load_to_l0(matrix.is_left, matrix.turned, lines, min(step, depth - k), band_rows, lanes),
                    self.slots[slot][k * (lanes if matrix.turned else band_rows)],
                )
                for k in range(0, depth, step)
            ]
        return self._cuts[slot, lines, depth]

    def _band_rows(self, panel: Panel) -> int:
        if self.matrix.turned:
            return round_up(panel.depth, square_side(self.lanes))
        return round_up(panel.lines, LINES)


def prime(*feeds: Feed[Any]) -> None:
    """Start to fill every slot, the feeds taking turns so that the first step can start soonest."""
    for slot in range(MOST_L1_SLOTS):
        for feed in feeds:
            if slot < len(feed.slots):
                feed.fetch(slot)


class Cube:
    """Multiplies tiles of at most `m` x `n`, in steps of `step` along K, and stores them.

    L0C holds two tiles if they fit. Under the unit flag, Mmad and Fixpipe hand a tile to and fro piece by piece, so
    each starts before the other ends. That needs Fixpipe to store every piece; a ragged tile uses ordinary flags.
    """

    def __init__(self, dtype: asc.DataType, m: int, n: int, step: int, right_size: int = 0) -> None:
        """`right_size` is the elements of a slot of L0B, where the widest product has not the deepest step."""
        lefts = ring(dtype, TPosition.A2, 0, m * step, L0_SLOTS)
        rights = ring(dtype, TPosition.B2, 0, right_size or n * step, L0_SLOTS)
        self._inputs = cycle(zip(range(L0_SLOTS), lefts, rights, strict=True))
        sums = asc.int32 if dtype.is_int() else asc.float32
        self._results = ring(
            sums, TPosition.CO1, 0, m * n, result_slots(m, n, asc.property(asc.TOTAL_L0C_SIZE))
        )
        self._slot = 0
        self._flagged: set[int] = set()  # slots of L0C whose last store sets a "free" flag
        self._tile = (0, 0, 0, False)  # m, n, rows in L0C, whether under the unit flag
        for slot in range(L0_SLOTS):
            set_flag(_L0_FREE, slot)

    def multiply(
        self, left: Feed[Any], right: Feed[Any], m: int, n: int, k: int, bias: asc.LocalTensor | None = None
    ) -> None:
        """Sum the next `k` of both feeds into L0C, starting from zero or from a `bias` in the bias table."""
        # One row would switch A to the matrix-vector layout, so Mmad always takes whole fractals.
        rows, columns = round_up(m, left.line_unit), round_up(n, right.line_unit)
        whole = rows == m and columns == round_up(n, LINES)
        self._tile = (m, n, rows, whole)
        self._claim_result(whole)
        step, last, result = left.step, (k - 1) // left.step, self._results[self._slot]

        def product(index: int) -> asc.MmadParams:
            return asc.MmadParams(
                rows,
                columns,
                min(step, k - index * step),
                unit_flag=(3 if index == last else 2) if whole else 0,
                cmatrix_source=index == 0 and bias is not None,
                cmatrix_init_val=index == 0 and bias is None,
                k_direction_align=left.aligns_k,
            )

        products = [product(0), *[product(1)] * (last - 1), product(last)] if last else [product(0)]
        needs_barrier = rows * columns < SELF_ORDERED_FRACTALS * LINES * LINES
        for params, (slot, a, b) in zip(products, self._inputs, strict=False):
            wait_flag(_L0_FREE, slot)
            left.load(a)
            right.load(b)
            set_flag(_L0_FULL, slot)
            wait_flag(_L0_FULL, slot)
            if params.cmatrix_source:
                asc.mmad(result, a, b, bias, params)
            else:
                asc.mmad(result, a, b, params)
            if needs_barrier:
                asc.pipe_barrier(asc.PipeID.PIPE_M)
            set_flag(_L0_FREE, slot)

    def store(
        self, dst: asc.GlobalTensor | asc.LocalTensor, pitch: int, scales: asc.LocalTensor | None = None
    ) -> None:
        """Write the last product as rows `pitch` apart, converted to the type of `dst`; `scales` are in L1.

        Into UB, each vector core gets half of the rows, and the first any odd one.
        """
        (m, n, rows, whole), slot = self._tile, self._slot
        conversion = _CONVERSIONS.get(dst.dtype, asc.QuantModes.NoQuant)
        conversion = conversion if scales is None else asc.QuantModes.VDEQF16
        if not whole:
            set_flag(HardEvent.M_FIX, slot)
            wait_flag(HardEvent.M_FIX, slot)
        params: Any = asc.FixpipeParamsV220(n, m, rows, pitch, conversion, unit_flag=3 if whole else 0)
        if isinstance(dst, asc.LocalTensor):
            sizes = round_up(n, LINES), round_up(m, 2) if m > 1 else 1, rows, pitch
            params = asc.FixpipeParamsArch3510(*sizes, unit_flag=params.unit_flag, dual_dst_ctl=int(m > 1))
        rest: list[Any] = [params] if scales is None else [scales, params]
        asc.fixpipe(dst, self._results[slot], *rest)
        if not whole:
            set_flag(HardEvent.FIX_M, slot)
            self._flagged.add(slot)
        self._slot = (slot + 1) % len(self._results)

    def close(self) -> None:
        for slot in range(L0_SLOTS):
            wait_flag(_L0_FREE, slot)
        for slot in self._flagged:
            wait_flag(HardEvent.FIX_M, slot)

    def _claim_result(self, whole: bool) -> None:
        """Wait until the slot's previous tile is stored, unless the unit flag sees to that."""
        if self._slot in self._flagged:
            self._flagged.remove(self._slot)
        elif whole:
            return
        else:
            set_flag(HardEvent.FIX_M, self._slot)
        wait_flag(HardEvent.FIX_M, self._slot)


def deepest_step(m: int, n: int, size: int, chip: Chip) -> int:
    """How deep a step of an `m` x `n` tile L0A and L0B have room for, in elements of `size` bytes."""
    return min(chip.capacity(Buffer.L0A) // m, chip.capacity(Buffer.L0B) // n) // (L0_SLOTS * size)


def result_slots(m: int, n: int, l0c_bytes: int) -> int:
    return 2 if 2 * 4 * m * n <= l0c_bytes else 1
