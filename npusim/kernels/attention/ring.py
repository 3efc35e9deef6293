"""Attention's operands in L1: the slots that K and V share, and the queries."""

from collections import deque
from collections.abc import Iterable
from itertools import groupby
from typing import Self

import npusim.asc as asc
from npusim.kernels.cube.pipeline import L1_FREE, Feed, MatrixFeed, Panel, Step

Piece = tuple[MatrixFeed, Panel]


class QueryFeed(Feed[tuple[Panel, ...]]):
    """Brings several blocks of queries under one flag. A later copy would queue behind the keys that wait for it."""

    keeps = True

    def __init__(self, feed: MatrixFeed, places: list[asc.LocalTensor], uses: Iterable[Panel]) -> None:
        """`uses` has the block of each product. The feed only copies and cuts."""
        runs = [(block, len(list(same))) for block, same in groupby(uses)]
        batches = [runs[first : first + len(places)] for first in range(0, len(runs), len(places))]
        self._order = (at for batch in batches for at, (_, count) in enumerate(batch) for _ in range(count))
        self._feed, self.step, feed.slots = feed, feed.step, places
        panels = (
            blocks
            for batch in batches
            for blocks, counts in [zip(*batch, strict=True)]
            for _ in range(sum(counts))
        )
        super().__init__(places[:1], 0, panels)

    def copy(self, dst: asc.LocalTensor, panel: tuple[Panel, ...]) -> None:
        for place, block in zip(self._feed.slots, panel, strict=False):
            self._feed.copy(place, block)

    def cut(self, slot: int, panel: tuple[Panel, ...]) -> list[Step]:
        place = next(self._order)
        return self._feed.cut(place, panel[place])


class SharedRing(Feed[Piece]):
    """The products with K and V take turns, so all the slots hold what is needed next."""

    def __init__(self, feeds: Iterable[MatrixFeed], slots: list[asc.LocalTensor], first_flag: int) -> None:
        """The feeds only copy and cut. They are made with no slots, so that they raise no flags."""
        super().__init__(slots, first_flag, ())
        for feed in feeds:
            feed.slots = slots
        self._free, self._wanted = deque(range(len(slots))), deque[Piece]()
        self._held: deque[int] = deque()  # slots whose panels have a second use
        self._holds = False

    def request(self, pieces: Iterable[Piece]) -> None:
        """Fetch these next, each as soon as a slot is free."""
        self._wanted += pieces
        while self._free and self._wanted:
            self.fetch(self._free.popleft(), self._wanted.popleft())

    def reuse(self, pieces: Iterable[Piece]) -> None:
        """These come next, and lie within the panels that have been held longest."""
        self._fetched.extendleft(reversed([(self._held.popleft(), piece, False) for piece in pieces]))

    def turn_of(self, feed: MatrixFeed, holds: bool = False) -> Self:
        """The ring, with the steps of the feed whose panels come next. `holds` keeps those for `reuse`."""
        self.step, self.line_unit, self.aligns_k, self._holds = (
            feed.step,
            feed.line_unit,
            feed.aligns_k,
            holds,
        )
        return self

    def copy(self, dst: asc.LocalTensor, panel: Piece) -> None:
        panel[0].copy(dst, panel[1])

    def cut(self, slot: int, panel: Piece) -> list[Step]:
        return panel[0].cut(slot, panel[1])

    def _let_go(self) -> None:
        if self._holds:
            self._held.append(self._slot)
        else:
            asc.set_flag(L1_FREE, self._first_flag + self._slot)
            self._free.append(self._slot)
            self.request(())
