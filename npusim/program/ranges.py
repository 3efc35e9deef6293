"""Sets of bytes, as the starts and ends of disjoint ascending ranges."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npusim.program.footprint import Array, Footprint, Offsets

Placed = tuple[Footprint, int]  # a footprint, and its operand's address
_MOST_LISTED = 4


class Ranges(NamedTuple):
    starts: Offsets
    ends: Offsets

    @classmethod
    def between(cls, start: int, end: int) -> "Ranges":
        count = int(end > start)
        return cls(np.full(count, start, np.int64), np.full(count, end, np.int64))

    @classmethod
    def from_pairs(cls, pairs: Sequence[tuple[int, int]]) -> "Ranges":
        return cls(*np.array(pairs, np.int64).reshape(-1, 2).T)

    @classmethod
    def of(cls, members: Array) -> "Ranges":
        """The ranges that hold these numbers, which may come in any order and more than once."""
        members = np.sort(members, axis=None).astype(np.int64)
        if not members.size:
            return cls(members, members)
        breaks = np.flatnonzero(np.diff(members) > 1)
        return cls(members[np.append(0, breaks + 1)], members[np.append(breaks, -1)] + 1)

    @classmethod
    def union(cls, pieces: Sequence["Ranges"]) -> "Ranges":
        """Each piece's ranges may overlap, and come in any order."""
        starts, ends = (np.sort(np.concatenate(edges)) for edges in zip(*pieces, strict=True))
        if not starts.size:
            return cls(starts, ends)
        breaks = np.flatnonzero(starts[1:] > ends[:-1])
        return cls(starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)])

    @property
    def size(self) -> int:
        return int((self.ends - self.starts).sum())

    def __bool__(self) -> bool:
        return len(self.starts) > 0

    def __str__(self) -> str:
        """Such as "0-17, 32-49", with both ends included; a long list is cut short."""
        listed = [
            f"{start:,}" if end == start + 1 else f"{start:,}-{end - 1:,}"
            for start, end in zip(self.starts[:_MOST_LISTED], self.ends[:_MOST_LISTED], strict=True)
        ]
        if len(self.starts) > _MOST_LISTED:
            return f"{listed[0]}, {listed[1]} and {len(self.starts) - 2:,} more ranges up to {self.ends[-1] - 1:,}"
        return ", ".join(listed)

    def pairs(self) -> tuple[tuple[int, int], ...]:
        return tuple(zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def shifted(self, by: int) -> "Ranges":
        return Ranges(self.starts + by, self.ends + by)

    def meets(self, other: "Ranges") -> bool:
        few, many = (self, other) if len(self.starts) < len(other.starts) else (other, self)
        return bool((many.ends.searchsorted(few.starts, "right") < many.starts.searchsorted(few.ends)).any())

    def common(self, other: "Ranges") -> "Ranges":
        return self._part(other, inside=True)

    def without(self, other: "Ranges") -> "Ranges":
        return self._part(other, inside=False)

    def _part(self, other: "Ranges", inside: bool) -> "Ranges":
        edges = np.unique(np.concatenate([*self, *other]))
        kept = self._holds(edges[:-1]) & (other._holds(edges[:-1]) == inside)
        return Ranges(edges[:-1][kept], edges[1:][kept])

    def _holds(self, points: Offsets) -> Array:
        return self.starts.searchsorted(points, "right") > self.ends.searchsorted(points, "right")


def overlap(first: Placed, second: Placed) -> bool:
    """Whether two accesses share a byte."""
    (one, at), (other, other_at) = first, second
    shift = other_at - at
    if one.low >= other.high + shift or other.low + shift >= one.high:
        return False
    return (is_dense(one) and is_dense(other)) or Ranges(*one.runs).meets(Ranges(*other.runs).shifted(shift))


def is_dense(footprint: Footprint) -> bool:
    return footprint.pattern is not None and not footprint.pattern[1]
