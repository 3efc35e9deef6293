"""The slots of L1 that K and V share. Their products take turns, so all the slots hold what is needed next."""

from collections import deque
from collections.abc import Iterable
from typing import Self

import npusim.asc as asc
from npusim.kernels.cube.pipeline import L1_FREE, Feed, MatrixFeed, Panel, Step

Piece = tuple[MatrixFeed, Panel]


class SharedRing(Feed[Piece]):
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
