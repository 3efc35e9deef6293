"""What L2 holds when a launch starts, and when it ends."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Stamps = NDArray[np.uint32]


class Place(NamedTuple):
    """Where an argument lies in memory that outlives a launch. Views of one tensor share a key."""

    key: Hashable
    offset: int = 0  # bytes


@dataclass(frozen=True, eq=False)
class L2Contents:
    """The lines that a launch left in L2, their age, and which are dirty. Only the cache reads the fields."""

    runs: Mapping[Hashable, tuple[Stamps, NDArray[np.intp]]]  # by key: stamps, and how many lines have each
    counts: tuple[int, ...]  # lines by stamp
    held: int
    evicted: int


@dataclass(frozen=True)
class L2Start:
    """The state of L2 at a launch. By default it is empty, as under the vendor's profiler."""

    warm: bool | tuple[int, ...] = False
    """Read in all the arguments, or those with these indexes in `Program.arguments`, as far as they fit."""

    dirty: bool = False
    """Fill the rest with dirty lines of other tensors, each of which is written back when it is evicted."""

    contents: L2Contents | None = None
    """What an earlier launch left: its `Timing.l2_end`. The warm arguments are newer, the dirty fill older."""

    places: tuple[Place, ...] | None = None
    """One for each of `Program.arguments`, to find them in `contents`. With it, `Timing.l2_end` is given."""


EMPTY_L2 = L2Start()
