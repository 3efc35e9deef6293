"""A tensor with no data, of which only the pages that have been given some take memory."""

from collections.abc import Iterable, Sequence

import numpy as np

from npusim.program.footprint import Array, Footprint

_PAGE = 1 << 14
_FEW_PAGES = 16
_WIDEST_WINDOW = 1 << 12  # pages


class SparseTensor:
    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.pages: dict[int, Array] = {}  # two rows: the bytes, and 1 for each that is known

    def is_blank(self, footprint: Footprint, offset: int) -> bool:
        """True only if none of those bytes is known."""
        return not self.pages or self.pages.keys().isdisjoint(self.numbers(footprint, offset))

    def numbers(self, footprint: Footprint, offset: int) -> Iterable[int]:
        """Of the pages that a footprint touches, and maybe of a few between them."""

        def pages(low: int, high: int) -> range:
            low, high = max(offset + low, 0), min(offset + high, self.nbytes)
            return range(low // _PAGE, -(-high // _PAGE) if high > low else 0)

        spanned = pages(footprint.low, footprint.high)
        if len(spanned) <= _FEW_PAGES:
            return spanned
        runs = zip(*(edges.tolist() for edges in footprint.runs), strict=True)
        return {number for run in runs for number in pages(*run)}


class Window:
    """A dense copy of the pages under some footprints, in which those are `placed` at `offset`."""

    def __init__(self, tensor: SparseTensor, footprints: Sequence[Footprint], offset: int) -> None:
        numbers = sorted({number for footprint in footprints for number in tensor.numbers(footprint, offset)})
        first, last = (numbers[0], numbers[-1]) if numbers else (0, -1)
        self._tensor, self.placed = tensor, {footprint: footprint for footprint in footprints}
        if last - first < _WIDEST_WINDOW:
            self._starts, self.offset = (
                {number: (number - first) * _PAGE for number in numbers},
                offset - first * _PAGE,
            )
        else:  # the gaps are closed, so each cell needs an offset of its own
            self._starts, self.offset = {number: at * _PAGE for at, number in enumerate(numbers)}, 0
            for it in footprints:
                page, within = np.divmod(it.offsets() + offset, _PAGE)
                table = np.where(np.isin(page, numbers), np.searchsorted(numbers, page), -2) * _PAGE + within
                self.placed[it] = Footprint.scattered(it.operand, table, it.dtype, it.mask)
        size = self._starts[last] + min(_PAGE, tensor.nbytes - last * _PAGE) if numbers else 0
        self._rows = np.zeros((2, size), np.uint8)
        self.data, self.known = self._rows
        for number in tensor.pages.keys() & numbers:
            self._page(number)[...] = tensor.pages[number]

    def keep(self) -> None:
        """Give the tensor what has been written here."""
        for number in self._starts:
            if self._page(number)[1].any():
                self._tensor.pages[number] = self._page(number).copy()
            else:
                self._tensor.pages.pop(number, None)

    def _page(self, number: int) -> Array:
        return self._rows[:, self._starts[number] :][:, :_PAGE]
