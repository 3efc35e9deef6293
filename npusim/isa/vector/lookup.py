"""Addressing by a table of byte offsets that lies in UB.

Where the table's values are known when the call is issued, the footprint is exact. Where they are not, it is
the whole tensor, and no verdict that depends on the values is given.
"""

from collections.abc import Callable

import numpy as np

from npusim.isa.vector.checks import VectorDraft
from npusim.isa.vector.lanes import row
from npusim.isa.vector.rearrange import MISALIGNED_OFFSET
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand

Peek = Callable[[Operand, int], bytes | None]  # the first bytes of an operand as V will find them, if known
Known = bytes | int  # a table's bytes; or, if they are not known, the size of the tensor that it points into


def known_table(peek: Peek, table: Operand, entries: int, tensor: Operand) -> Known:
    values = peek(table, 4 * entries)
    return tensor.nbytes if values is None else values


class Lookup:
    """The elements of one operand that a table points at: `run` neighbours from each entry, on a last axis."""

    def __init__(
        self,
        draft: VectorDraft,
        operand: int,
        table: Footprint,
        known: Known,
        *,
        base: int = 0,
        run: int = 1,
        mask: Array | None = None,
    ) -> None:
        dtype = draft.dtype(operand)
        self._size, self._base, self._run = dtype.bits // 8, base, run
        self.exact = isinstance(known, bytes)
        if not isinstance(known, bytes):
            self.footprint = row(operand, dtype, max(known // self._size, 1))
            return
        offsets = table.load(np.frombuffer(known, np.uint8), 0)
        if table.mask is not None:
            offsets = np.where(table.mask, offsets, -base)
            mask = table.mask[..., None] if mask is None else mask
        unit, role = run * self._size, draft.roles[table.operand]
        stray = offsets[(offsets.astype(np.int64) + base) % unit != 0]
        if stray.size:
            message = (
                f"{role} holds {int(stray[0]):,}, but offsets count bytes and must be multiples of {unit}"
            )
            draft.report(MISALIGNED_OFFSET, message)
        draft.bounds_hints[operand] = f"{role} counts bytes, and reaches {int(offsets.max()):,}"
        self.footprint = Footprint.scattered(operand, self.indices(offsets) * self._size, dtype.numpy, mask)

    def indices(self, offsets: Array) -> Array:
        """Element numbers, for the table's values."""
        first: Array = (offsets.astype(np.int64) + self._base) // self._size
        return first[..., None] + np.arange(self._run)

    def values(self, loaded: Array, offsets: Array) -> Array:
        """The elements, given what was loaded from `footprint` and from the table."""
        return loaded if self.exact else loaded.take(self.indices(offsets), mode="clip")

    def tags(self, loaded: Array, offsets: Array) -> Array:
        """Like `values`, for `Compute.spread`."""
        own = np.broadcast_to(offsets[..., None], (*offsets.shape, self._run))
        return np.maximum(loaded, own) if self.exact else own
