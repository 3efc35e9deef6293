"""Bytes that one pipe wrote twice in no fixed order. They hold either value, which matters only if read."""

from itertools import islice

from msgspec import Struct

from npusim.hazards.history import Access, Mode
from npusim.hazards.spans import Span, SpanIndex
from npusim.program.ranges import Ranges

_MOST_STACKED = 8


class UnorderedPair(Struct):
    """Two unordered writes of one pipe. `left` is what no later write has replaced; None for all they share."""

    first: Access
    second: Access
    left: Ranges | None = None


class UnorderedWrites:
    """Those of one memory."""

    def __init__(self) -> None:
        self.open: dict[Span, dict[Span, UnorderedPair]] = {}  # by the second write's span, then the first's
        self._index = SpanIndex()

    def add(self, first: Access, second: Access) -> None:
        """Where many are open already, those do as witnesses; each more would slow every later write."""
        stacked = islice(self._index.overlapping(second.span), _MOST_STACKED)
        if sum(len(self.open[span]) for span in stacked) >= _MOST_STACKED:
            return
        if second.span not in self.open:
            self.open[second.span] = {}
            self._index.add(second.span)
        self.open[second.span][first.span] = UnorderedPair(first, second)

    def settle(self, access: Access) -> list[UnorderedPair]:
        """Give the disputes whose bytes an access reads, and forget those that it reads or overwrites."""
        read = []
        for span in list(self._index.overlapping(access.span)):
            disputes = self.open[span]
            for other, dispute in list(disputes.items()):
                if access.mode is Mode.WRITE and (access.span.covers(span) or access.span.covers(other)):
                    del disputes[other]
                elif access.span.overlaps(other):
                    left = dispute.left or span.ranges.common(other.ranges)
                    if access.mode is Mode.WRITE:
                        dispute.left = left.without(access.span.ranges)
                        if not dispute.left:
                            del disputes[other]
                    elif left.meets(access.span.ranges):
                        read.append(disputes.pop(other))
            if not disputes:
                del self.open[span]
                self._index.remove(span)
        return read
