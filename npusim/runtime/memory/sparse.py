"""A tensor with no data, of which only the pages that have been given some take memory."""

from collections.abc import Iterable

import numpy as np

from npusim.program.footprint import Array, Footprint

_PAGE = 1 << 14
_FEW_PAGES = 16


class SparseTensor:
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._pages: dict[int, Array] = {}  # two rows: the bytes, and 1 for each that is known

    def is_blank(self, footprint: Footprint, offset: int) -> bool:
        """True only if none of those bytes is known."""
        return not self._pages or self._pages.keys().isdisjoint(self._numbers(footprint, offset))

    def window(self, footprints: list[Footprint], offset: int) -> tuple[int, Array]:
        """Where a stretch that spans the footprints starts, and both its rows, filled in where they lie."""
        low = min(max(offset + min(each.low for each in footprints), 0), self.nbytes) // _PAGE * _PAGE
        high = -(-(offset + max(each.high for each in footprints)) // _PAGE) * _PAGE
        rows = np.zeros((2, max(min(high, self.nbytes) - low, 0)), np.uint8)
        for footprint in footprints:
            for number in self._pages.keys() & self._numbers(footprint, offset):
                rows[:, number * _PAGE - low :][:, :_PAGE] = self._pages[number]
        return low, rows

    def update(self, footprint: Footprint, offset: int, start: int, rows: Array) -> None:
        """Take back the pages that a footprint has written in a window."""
        for number in self._numbers(footprint, offset):
            page = rows[:, number * _PAGE - start :][:, :_PAGE]
            if page[1].any():
                self._pages[number] = page.copy()
            else:
                self._pages.pop(number, None)

    def _numbers(self, footprint: Footprint, offset: int) -> Iterable[int]:
        def pages(low: int, high: int) -> range:
            low, high = max(offset + low, 0), min(offset + high, self.nbytes)
            return range(low // _PAGE, -(-high // _PAGE) if high > low else 0)

        spanned = pages(footprint.low, footprint.high)
        if len(spanned) <= _FEW_PAGES:
            return spanned
        runs = zip(*(edges.tolist() for edges in footprint.runs), strict=True)
        return {number for run in runs for number in pages(*run)}
