"""Whether two accesses share a byte."""

import numpy as np

from npusim.program.footprint import Footprint

Placed = tuple[Footprint, int]  # a footprint, and its operand's address


def overlap(first: Placed, second: Placed) -> bool:
    (one, at), (other, other_at) = first, second
    shift = other_at - at
    if one.low >= other.high + shift or other.low + shift >= one.high:
        return False
    if is_dense(one) and is_dense(other):
        return True
    (starts, ends), (other_starts, other_ends) = one.runs, other.runs
    started = np.searchsorted(starts, other_ends + shift)
    ended = np.searchsorted(ends, other_starts + shift, "right")
    return bool((started > ended).any())


def is_dense(footprint: Footprint) -> bool:
    return footprint.pattern is not None and not footprint.pattern[1]
