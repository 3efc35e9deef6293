"""GM that holds nothing yet: which of its bytes the kernel has written so far."""

from collections.abc import Sequence

import numpy as np

from npusim.chip import Buffer
from npusim.hazards.aliases import moved
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.plan import Plan
from npusim.program.records import Program


class WrittenBytes:
    """Keeps each `Argument.written` up to date. Views of one array share a mask of their own instead."""

    def __init__(self, program: Program, merged: Program, moves: dict[int, int]) -> None:
        self._moves = moves
        self.masks: dict[int, Array] = {}  # by allocation, which is address >> GM_SHIFT
        shared = {moved(number << GM_SHIFT, moves) >> GM_SHIFT for number in moves}
        for number, argument in enumerate(program.arguments, 1):
            if argument.written is None:
                continue
            home, start = divmod(moved(number << GM_SHIFT, moves), 1 << GM_SHIFT)
            if home not in shared:
                self.masks[home] = argument.written
                continue
            if home not in self.masks:
                self.masks[home] = np.ones(merged.arguments[home - 1].nbytes, np.bool_)
            self.masks[home][start : start + argument.nbytes] &= argument.written

    def visit(self, plan: Plan, addresses: Sequence[int]) -> dict[Footprint, Array]:
        """Enter a record's writes. Give its reads of unwritten bytes, marked in their (*shape, width)."""
        holes = {}
        for footprint, mask, offset in self._placed(plan, plan.reads, addresses):
            written = footprint.load_bytes(mask, offset, True)
            if not written.all():
                missing = ~written if footprint.mask is None else ~written & footprint.mask[..., None]
                holes[footprint] = missing
        for footprint, mask, offset in self._placed(plan, plan.writes, addresses):
            footprint.store_bytes(mask, offset, True)
        return holes

    def _placed(
        self, plan: Plan, footprints: Sequence[Footprint], addresses: Sequence[int]
    ) -> list[tuple[Footprint, Array, int]]:
        placed = []
        for footprint in footprints:
            if plan.ports[footprint.operand].buffer is Buffer.GM:
                address = moved(addresses[footprint.operand], self._moves)
                mask = self.masks.get(address >> GM_SHIFT)
                if mask is not None:
                    placed.append((footprint, mask, address & GM_OFFSET_MASK))
        return placed
