"""A value for each column of a product: a bias that Mmad starts from, and a scale that Fixpipe applies."""

from collections.abc import Iterable
from functools import partial
from itertools import cycle

import npusim.asc as asc
from npusim.asc import HardEvent, TPosition, set_flag, wait_flag
from npusim.kernels.cube.loads import LINES, Load, copy_to_l1
from npusim.kernels.cube.pipeline import L0_SLOTS, Cube, Matrix, MatrixFeed, Panel, Step, ring
from npusim.tensors.shapes import round_up

BIAS_BYTES, SCALE_BYTES = 4, 8
SCALE_SLOTS = 2


class BiasedFeed(MatrixFeed):
    """Feeds the right matrix. A panel with a `bias` brings that along, at the end of its slot and under its flags."""

    def __init__(
        self,
        matrix: Matrix,
        step: int,
        slots: list[asc.LocalTensor],
        first_flag: int,
        panels: Iterable[Panel],
        bias: asc.GlobalTensor,
        widest: int,
    ) -> None:
        super().__init__(matrix, step, slots, first_flag, panels)
        self._bias, self.table = bias, asc.LocalTensor(bias.dtype, TPosition.C2, 0, widest)
        self._tail = slots[0].get_size() - widest * BIAS_BYTES // matrix.gm.dtype.sizeof()
        self._steps_since = L0_SLOTS  # the table was last filled

    def copy(self, dst: asc.LocalTensor, panel: Panel) -> None:
        super().copy(dst, panel)
        if panel.bias is not None:
            copy_to_l1(self._bias_in(dst), self._bias[panel.bias], 1, panel.lines, panel.lines, 1)

    def cut(self, slot: int, panel: Panel) -> list[Step]:
        steps = super().cut(slot, panel)
        if panel.bias is not None:
            (load, src), is_in_use = steps[0], self._steps_since < L0_SLOTS
            steps = [(partial(self._fill_table, slot, panel.lines, is_in_use, load), src), *steps[1:]]
            self._steps_since = 0
        self._steps_since += len(steps)
        return steps

    def _bias_in(self, slot: asc.LocalTensor) -> asc.LocalTensor:
        return slot[self._tail].reinterpret_cast(self._bias.dtype)

    def _fill_table(
        self, slot: int, count: int, is_in_use: bool, load: Load, dst: asc.LocalTensor, src: asc.LocalTensor
    ) -> None:
        if is_in_use:  # otherwise the wait for a free slot of L0 has covered the table's last reader
            set_flag(HardEvent.M_MTE1, L0_SLOTS)
            wait_flag(HardEvent.M_MTE1, L0_SLOTS)
        asc.data_copy(self.table, self._bias_in(self.slots[slot]), round_up(count, LINES))
        load(dst, src)


class Scales:
    """Brings Fixpipe's 64-bit parameters into L1, from the byte `address` on. In GM each is two uint32."""

    def __init__(self, words: asc.GlobalTensor, address: int, widest: int) -> None:
        self._words = words
        self._turns = cycle(enumerate(ring(asc.uint32, TPosition.C1, address, 2 * widest, SCALE_SLOTS)))
        for slot in range(SCALE_SLOTS):
            set_flag(HardEvent.FIX_MTE2, slot)

    def fetch(self, first: int, count: int) -> None:
        """Start to copy those of the next tile."""
        self._slot, self._tensor = next(self._turns)
        wait_flag(HardEvent.FIX_MTE2, self._slot)
        copy_to_l1(self._tensor, self._words[2 * first], 1, 2 * count, 2 * count, 1)
        set_flag(HardEvent.MTE2_FIX, self._slot)

    def store(self, cube: Cube, dst: asc.GlobalTensor, pitch: int) -> None:
        wait_flag(HardEvent.MTE2_FIX, self._slot)
        cube.store(dst, pitch, self._tensor.reinterpret_cast(asc.uint64))
        set_flag(HardEvent.FIX_MTE2, self._slot)

    def close(self) -> None:
        for slot in range(SCALE_SLOTS):
            wait_flag(HardEvent.FIX_MTE2, slot)
