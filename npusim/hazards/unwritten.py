"""GM that holds nothing yet: which of its bytes the kernel has written so far."""

from collections.abc import Hashable, Sequence

import numpy as np

from npusim.chip import Buffer
from npusim.hazards.aliases import moved
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.plan import Plan
from npusim.program.ranges import Placed, overlap
from npusim.program.records import Op, Program

_MOST_STORES = 64  # of one instruction, that are watched for a read


class WrittenBytes:
    """Keeps each `Argument.written` up to date. Views of one array share a mask of their own instead."""

    def __init__(self, program: Program, merged: Program, moves: dict[int, int]) -> None:
        self._moves = moves
        self.masks: dict[int, Array] = {}  # by allocation, which is address >> GM_SHIFT
        self.read_back: set[Hashable] = (
            set()
        )  # the names that `leave_holes` gave to stores that were read again
        self._watched: dict[int, dict[Hashable, list[Placed]]] = {}
        self._sums: dict[Op, set[int]] = {}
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
        for footprint, home, offset in self._placed(plan, plan.reads, addresses):
            mask, watched = self.masks[home], {} if plan.atomic else self._watched.get(home, {})
            for name in [
                name
                for name, stores in watched.items()
                if any(overlap(it, (footprint, offset)) for it in stores)
            ]:
                self.read_back.add(name)
                del watched[name]
            written = footprint.load_bytes(mask, offset, True)
            if not written.all():
                missing = ~written if footprint.mask is None else ~written & footprint.mask[..., None]
                holes[footprint] = missing
        for footprint, home, offset in self._placed(plan, plan.writes, addresses):
            footprint.store_bytes(self.masks[home], offset, True)
        return holes

    def leave_holes(
        self, op: Op, footprint: Footprint, address: int, defined: Array, source: int
    ) -> Hashable:
        """Undefined bytes that a store leaves count as unwritten. Gives a name for its stores to this array.

        `source` is the address that they were first read from. If that is the same place and no byte is defined,
        this is a sum with no start value, and not padding: it is harmless only if its last store is read back too.
        """
        home, offset = divmod(moved(address, self._moves), 1 << GM_SHIFT)
        name: Hashable = (op, home)
        if source == address and not defined.any():
            sums = self._sums.setdefault(op, set())
            if address in sums or len(sums) < _MOST_STORES:
                sums.add(address)
                name = (op, home, offset)
                self.read_back.discard(name)
        if home in self.masks and not (op.plan and op.plan.atomic):
            footprint.store_bytes(self.masks[home], offset, defined)
            if name not in self.read_back:
                stores = self._watched.setdefault(home, {}).setdefault(name, [])
                stores += [(footprint, offset)] * (len(stores) < _MOST_STORES)
        return name

    def _placed(
        self, plan: Plan, footprints: Sequence[Footprint], addresses: Sequence[int]
    ) -> list[tuple[Footprint, int, int]]:
        placed = []
        for footprint in footprints:
            if plan.ports[footprint.operand].buffer is Buffer.GM:
                address = moved(addresses[footprint.operand], self._moves)
                if address >> GM_SHIFT in self.masks:
                    placed.append((footprint, address >> GM_SHIFT, address & GM_OFFSET_MASK))
        return placed
