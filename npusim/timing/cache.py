"""L2: least recently used, write-back, in lines of 512 B. A read that misses fetches the whole line."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from npusim.program.footprint import Footprint, Offsets
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.records import Argument
from npusim.timing.l2_state import EMPTY_L2, L2Contents, L2Start, Place, Stamps

LINE = 512
SECTOR = 128  # the least that a request moves; the most is a line
_GENERATIONS = 256  # in a full cache; the resolution of its order
_DIRTY = 1
_FILL, _FIRST = 2, 4  # the stamps of other tensors' lines, and of the first generation; 0 is never used
_NOTHING = L2Contents({}, (0,) * _FIRST, 0, 0)


class Lines(Struct):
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

    def __init__(self, arguments: Sequence[Argument], nbytes: int, start: L2Start = EMPTY_L2) -> None:
        places = start.places or [Place(object()) for _ in arguments]
        self._windows = {  # by number: the argument's key, and its first and last lines there
            number: (key, offset // LINE, offset // LINE - (-given.nbytes // LINE))
            for number, (given, (key, offset)) in enumerate(zip(arguments, places, strict=True), 1)
        }
        self._stamps: dict[int, Stamps] = {}  # views of the keys' stamps
        self._stamps_by_key: dict[Hashable, Stamps] = {}
        self._capacity = nbytes // LINE
        self._generation_size = max(self._capacity // _GENERATIONS, 1)
        self._earlier = earlier = start.contents or _NOTHING
        self._counts = [*earlier.counts, 0, 0]  # lines by stamp
        self._oldest, self._newest = _FIRST, len(earlier.counts)
        self._held = earlier.held
        self._evicted = earlier.evicted  # lines of the oldest generation that have already made room
        self._make_room()
        self._preload(range(len(arguments)) if start.warm is True else start.warm or ())
        if start.dirty and self._held < self._capacity:
            self._counts[_FILL + _DIRTY] = self._capacity - self._held
            self._held, self._oldest, self._evicted = self._capacity, _FILL, 0

    def contents(self) -> L2Contents:
        """What is held now. Its stamps start again from the first, so that they never run out."""
        runs, shift = {}, self._oldest - _FIRST
        used = {key: _run_lengths(stamps) for key, stamps in self._stamps_by_key.items()}
        for key, (stamps, lengths) in {**self._earlier.runs, **used}.items():
            if (held := stamps >= self._oldest).any():
                runs[key] = np.where(held, stamps.astype(np.int64) - shift, 0).astype(np.uint32), lengths
        return L2Contents(
            runs, (0,) * _FIRST + tuple(self._counts[self._oldest :]), self._held, self._evicted
        )

    def _preload(self, indexes: Iterable[int]) -> None:
        room = self._capacity
        for index in indexes:
            size = min(len(self._stamps_of(index + 1)), room)
            room -= size
            for first in range(0, size, self._generation_size):
                count = min(self._generation_size, size - first)
                self.touch((index + 1 << GM_SHIFT) + first * LINE, Lines(count, count), False)

    def _stamps_of(self, number: int) -> Stamps:
        key, first, end = self._windows.get(number, (None, 0, 0))
        if key not in self._stamps_by_key:
            earlier = np.repeat(*self._earlier.runs[key]) if key in self._earlier.runs else ()
            size = max(len(earlier), end, *(end for other, _, end in self._windows.values() if other == key))
            self._stamps_by_key[key] = np.zeros(size, np.uint32)
            self._stamps_by_key[key][: len(earlier)] = earlier
        self._stamps[number] = self._stamps_by_key[key][first:end]
        return self._stamps[number]

    def touch(self, address: int, lines: Lines, writes: bool) -> tuple[int, float]:
        """Use the lines from `address` on. Gives how many missed, and how many dirty ones they evicted."""
        total, span, grid, table = lines.total, lines.span, lines.grid, lines.table
        first, stamps = (address & GM_OFFSET_MASK) // LINE, self._stamps.get(address >> GM_SHIFT)
        if stamps is None:
            stamps = self._stamps_of(address >> GM_SHIFT)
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

    def _restamp(self, used: Stamps, writes: bool) -> int:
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


def _run_lengths(stamps: Stamps) -> tuple[Stamps, NDArray[np.intp]]:
    firsts = np.flatnonzero(np.append(len(stamps) > 0, stamps[1:] != stamps[:-1]))
    return stamps[firsts], np.diff(firsts, append=len(stamps))
