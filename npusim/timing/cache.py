"""L2: least recently used, write-back, in lines of 512 B. A read that misses fetches the whole line."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.program.footprint import Footprint, Offsets
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.records import Argument

LINE = 512
SECTOR = 128  # the least that a request moves; the most is a line
_GENERATIONS = 256  # in a full cache; the resolution of its order
_DIRTY = 1


class Lines(NamedTuple):
    """The lines of a footprint, counted from its first: a dense range, a grid of rows or a table."""

    total: int
    span: int
    grid: tuple[tuple[int, int], tuple[int, int]] | None = None  # shape and byte strides among the stamps
    table: Offsets | None = None


def lines_of(footprint: Footprint, phase: int) -> Lines:
    """`phase` is where in its line the footprint's first byte lies."""
    span = (phase + footprint.high - footprint.low - 1) // LINE + 1
    if footprint.pattern is not None:
        length, dims = footprint.pattern
        if not dims or (len(dims) == 1 and dims[0][1] - length < LINE):
            return Lines(span, span)
        if len(dims) == 1 and dims[0][1] % LINE == 0:
            (rows, pitch), columns = dims[0], (phase + length - 1) // LINE + 1
            return Lines(rows * columns, span, ((rows, columns), (pitch // LINE * 4, 4)))
    starts, ends = footprint.runs
    firsts = (starts - footprint.low + phase) // LINE
    lasts = (ends - footprint.low + phase - 1) // LINE
    firsts[1:] = np.maximum(firsts[1:], lasts[:-1] + 1)
    lengths = lasts - firsts + 1
    table = np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return Lines(len(table), span, table=table)


class Cache:
    """Each line of GM has a stamp: twice the generation of its last use, plus 1 if it is dirty.

    Generations leave oldest first, so a line is in L2 if its stamp is recent enough.
    """

    def __init__(self, arguments: Sequence[Argument], nbytes: int) -> None:
        self._sizes = {number: -(-given.nbytes // LINE) for number, given in enumerate(arguments, 1)}
        self._stamps: dict[int, NDArray[np.uint32]] = {}
        self._capacity = nbytes // LINE
        self._generation_size = max(self._capacity // _GENERATIONS, 1)
        self._counts = [0, 0, 0, 0]  # lines by stamp
        self._oldest = self._newest = 2
        self._held = 0
        self._evicted = 0  # lines of the oldest generation that have already made room

    def preload(self) -> None:
        """Read the arguments in order, as far as they fit."""
        for number, size in self._sizes.items():
            size = min(size, self._capacity - self._held)
            for first in range(0, size, self._generation_size):
                count = min(self._generation_size, size - first)
                self.touch((number << GM_SHIFT) + first * LINE, Lines(count, count), False)

    def touch(self, address: int, lines: Lines, writes: bool) -> tuple[int, float]:
        """Use the lines from `address` on. Gives how many missed, and how many dirty ones they evicted."""
        total, span, grid, table = lines
        first, stamps = (address & GM_OFFSET_MASK) // LINE, self._stamps.get(address >> GM_SHIFT)
        if stamps is None:
            size = self._sizes.get(address >> GM_SHIFT, 0)
            stamps = self._stamps[address >> GM_SHIFT] = np.zeros(size, np.uint32)
        if first + span > len(stamps):  # outside its allocation
            return total, 0
        if grid is not None:
            used = np.ndarray(grid[0], np.uint32, stamps, first * 4, grid[1])
        else:
            used = stamps[first : first + span] if table is None else stamps[first:][table]
        counts, raw = self._counts, used.tobytes()
        if raw == raw[:4] * total:
            # The usual case: one earlier transfer, or none, left all these stamps.
            old, stamp, missed = used.item(0), self._newest + writes, total
            if old >= self._oldest:
                counts[old] -= total
                stamp, missed = stamp | old & _DIRTY, 0
            counts[stamp] += total
            used.fill(stamp)
        else:
            missed = self._restamp(used, writes)
        if table is not None:
            stamps[first:][table] = used
        if counts[-1] + counts[-2] >= self._generation_size:
            counts += (0, 0)
            self._newest += 2
        self._held += missed
        return missed, self._make_room() if self._held > self._capacity else 0

    def _restamp(self, used: NDArray[np.uint32], writes: bool) -> int:
        counts, hits, dirty = self._counts, 0, 0
        ordered = np.sort(used, axis=None)
        position = int(ordered.searchsorted(np.uint32(self._oldest)))
        while position < len(ordered):
            old = ordered[position]
            count = int(ordered.searchsorted(old, "right")) - position
            counts[old] -= count
            hits, dirty, position = hits + count, dirty + count * (int(old) & _DIRTY), position + count
        if writes or not dirty:
            dirty = used.size * writes
            used.fill(self._newest + writes)
        else:
            used[...] = (used & (used >= self._oldest)) + self._newest
        counts[-1] += dirty
        counts[-2] += used.size - dirty
        return used.size - hits

    def _make_room(self) -> float:
        """Evict from the oldest generation, clean and dirty in proportion, so that write-backs spread evenly."""
        counts, written_back = self._counts, 0.0
        while self._held > self._capacity and self._oldest < self._newest:
            dirty = counts[self._oldest + _DIRTY]
            size = counts[self._oldest] + dirty
            taken = min(self._held - self._capacity, size - self._evicted)  # negative if reuse emptied it
            self._held -= taken
            self._evicted += taken
            if taken > 0:
                written_back += taken * dirty / size
            if self._evicted == size:
                self._oldest += 2
                self._evicted = 0
        return written_back
