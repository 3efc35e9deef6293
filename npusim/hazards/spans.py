"""A footprint at an address, and how to find the others that share a byte with it."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import TypeVar

from npusim.chip import Buffer
from npusim.program.footprint import Footprint
from npusim.program.ranges import Ranges

SHORT_SCAN = 12  # up to this many spans, trying each is quicker than asking an index
_MOST_NEIGHBOURS = 32

_Value = TypeVar("_Value")


class Span:
    """The bytes of one access. Get one from a `SpanTable`, so that equal spans are one object."""

    __slots__ = (
        "address",
        "buffer",
        "dense",
        "footprint",
        "high",
        "low",
        "neighbours",
        "seen_among",
        "valid_among",
    )

    def __init__(self, buffer: Buffer, footprint: Footprint, address: int) -> None:
        self.buffer = buffer
        self.footprint = footprint
        self.address = address
        self.low = address + footprint.low
        self.high = address + footprint.high
        self.dense = footprint.pattern is not None and not footprint.pattern[1]
        # The table's memo of what overlaps it, and how many spans the table had when last asked and answered.
        self.neighbours: list[Span] | None = None
        self.seen_among = self.valid_among = 0

    @property
    def ranges(self) -> Ranges:
        return Ranges(*self.footprint.runs).shifted(self.address)

    def overlaps(self, other: "Span") -> bool:
        if self.low >= other.high or other.low >= self.high:
            return False
        if self.low == other.low or (self.dense and other.dense):
            return True
        return _interleaved_overlap(self.footprint, other.footprint, other.address - self.address)

    def covers(self, other: "Span") -> bool:
        """Whether it plainly holds every byte of `other`; False where that would take work to tell."""
        if self.dense:
            return self.low <= other.low and other.high <= self.high
        pattern = self.footprint.pattern
        return self is other or (
            self.low == other.low and pattern is not None and pattern == other.footprint.pattern
        )


@lru_cache(maxsize=1 << 14)
def _interleaved_overlap(first: Footprint, second: Footprint, distance: int) -> bool:
    return Ranges(*first.runs).meets(Ranges(*second.runs).shifted(distance))


def _width(footprint: Footprint, pitch: int) -> int:
    """How many columns a footprint takes, from that of its first byte, with memory cut into rows of `pitch`."""
    if footprint.pattern is None:
        return footprint.high - footprint.low
    run, dims = footprint.pattern
    return run + sum((count - 1) * (stride % pitch) for count, stride in dims)


@lru_cache(maxsize=1 << 12)
def _size_class(footprint: Footprint) -> tuple[int, int, int]:
    """The row pitch under which it is narrowest (1 if dense), then its extent and width as powers of two."""
    dims = footprint.pattern[1] if footprint.pattern else ()
    pitch = min((stride for _, stride in dims), key=lambda row: _width(footprint, row) / row, default=1)
    extent, width = footprint.high - footprint.low, min(_width(footprint, pitch), pitch)
    return pitch, 1 << (extent - 1).bit_length(), 1 << (width - 1).bit_length()


def _within(cells: dict[int, _Value], first: int, last: int) -> list[_Value]:
    if last - first < len(cells):
        return [cells[key] for key in range(first, last + 1) if key in cells]
    return [cell for key, cell in cells.items() if first <= key <= last]


_Band = dict[tuple[int, int], dict[int, list[Span]]]  # by pitch and width, then by column


class SpanIndex:
    """A set of spans that finds those overlapping a given one without looking at the rest.

    Spans of like extent lie in bands, by their first byte. Inside a band, those of one pitch and width lie in
    columns, so the tiles of a matrix, whose extents overlap along whole rows, fall into different cells.
    A search meets only the pitches of the bands that it touches, however many a ragged batch has elsewhere.
    """

    def __init__(self) -> None:
        self._bands: dict[int, dict[int, _Band]] = {}  # by extent, then by first byte // extent

    def add(self, span: Span) -> None:
        pitch, extent, width = _size_class(span.footprint)
        band = self._bands.setdefault(extent, {}).setdefault(span.low // extent, {})
        band.setdefault((pitch, width), {}).setdefault(span.low % pitch // width, []).append(span)

    def remove(self, span: Span) -> None:
        pitch, extent, width = _size_class(span.footprint)
        band, column = self._bands[extent][span.low // extent], span.low % pitch // width
        columns = band[pitch, width]
        columns[column].remove(span)
        if not columns[column]:
            del columns[column]
            if not columns:
                del band[pitch, width]

    def overlapping(self, span: Span) -> Iterator[Span]:
        return filter(span.overlaps, self.near(span))

    def near(self, span: Span) -> Iterator[Span]:
        """All that overlap `span`, and a few that do not."""
        cells: list[list[Span]] = []
        for extent, bands in self._bands.items():
            for band in _within(bands, (span.low - extent + 1) // extent, (span.high - 1) // extent):
                for (pitch, width), columns in band.items():
                    reach = width - 1 + _width(span.footprint, pitch) if pitch > 1 else 1
                    if reach + width >= pitch:
                        cells += columns.values()
                        continue
                    first = (span.low - width + 1) % pitch
                    cells += _within(columns, first // width, (first + reach - 1) // width)
                    if first + reach > pitch:
                        cells += _within(columns, 0, (first + reach - 1 - pitch) // width)
        return chain.from_iterable(cells)


class SpanTable:
    """Every span met in one kind of buffer, on whichever core."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._spans: dict[tuple[Footprint, int], Span] = {}
        self._index = SpanIndex()
        self._unindexed: list[Span] = []  # indexed on demand, as those of GM never are

    def span(self, footprint: Footprint, address: int) -> Span:
        span = self._spans.get((footprint, address))
        if span is None:
            span = self._spans[footprint, address] = Span(self._buffer, footprint, address)
            self._unindexed.append(span)
        return span

    def overlapping(self, span: Span, among: Collection[Span]) -> Iterator[Span]:
        """Those of a set of this table's spans that share a byte with `span`."""
        if len(among) <= SHORT_SCAN:
            return filter(span.overlaps, among)
        return filter(among.__contains__, self._all_overlapping(span))

    def neighbours(self, span: Span) -> list[Span] | None:
        """All spans that share a byte with this one; None if they are many, or new ones still keep coming."""
        count = len(self._spans)
        if span.valid_among != count:
            if span.seen_among != count:
                span.seen_among = count
                return None
            found = list(islice(self._all_overlapping(span), _MOST_NEIGHBOURS + 1))
            span.neighbours, span.valid_among = found if len(found) <= _MOST_NEIGHBOURS else None, count
        return span.neighbours

    def _all_overlapping(self, span: Span) -> Iterator[Span]:
        while self._unindexed:
            self._index.add(self._unindexed.pop())
        return self._index.overlapping(span)
