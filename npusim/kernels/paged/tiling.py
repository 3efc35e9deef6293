"""A paged attention's tiling, and which core takes which keys."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from npusim.errors import InputError
from npusim.kernels.attention.tiling import KV_SLOTS, Shape, Step, Tiling
from npusim.kernels.checks import require_within
from npusim.tensors.shapes import ceil_div

L1_KEYS = (16, 32, 64, 128, 256, 512)
MOST_PARTS = 3  # of one core
_QUERY_ELEMENTS, _MOST_Q_BLOCKS = 1 << 15, 8  # in L1 at a time
_GRAIN = 32  # keys; cuts fall on its multiples
_START = 3  # grains that take as long as starting on other queries


class Stretch(NamedTuple):
    """Some queries of one KV head of one request, and the keys that one core takes for them."""

    head: int
    top: int
    rows: int
    first_key: int
    stop: int
    part: int | None = None  # its place among the partial results, if other cores have more of these keys


class Shares(NamedTuple):
    by_core: list[list[Stretch]]
    cut: list[list[Stretch]]  # for each set of queries whose keys are split, the stretches to merge


@dataclass(frozen=True)
class PagedTiling(Tiling):
    """The keywords of the paged attention kernel."""

    tile_q: int = 16
    strip_rows: int = 8
    l1_keys: int = 64  # in a panel of K or V
    l1_slots: int = KV_SLOTS  # panels in L1
    split_keys: int = 1  # 1 gives every core as many keys; 0 leaves each KV head of a request to one core
    on_chip: int = 0  # 1 takes the 950's paths between cube and vector cores; 0 goes through GM

    def check(self) -> None:
        super().check()
        require_within("split_keys", self.split_keys, 0, 1)
        require_within("on_chip", self.on_chip, 0, 1)
        require_within(
            "l1_slots", self.l1_slots, 1, KV_SLOTS + self.on_chip
        )  # the probabilities' flag is free
        if self.l1_keys not in L1_KEYS:
            raise InputError(f"l1_keys is {self.l1_keys!r}, not one of {', '.join(map(str, L1_KEYS))}")

    def panel_keys(self, shape: Shape) -> int:
        return min(self.tile_keys, self.l1_keys)

    def kv_slots(self) -> int:
        return self.l1_slots

    def is_on_chip(self) -> bool:
        return bool(self.on_chip)

    def q_blocks(self, shape: Shape) -> int:
        return max(min(_QUERY_ELEMENTS // (self.tile_q * shape.padded_dim), _MOST_Q_BLOCKS), 1)

    def shares(self, shape: Shape, lengths: tuple[int, ...], cores: int) -> Shares:
        return _shares(shape, lengths, self.tile_q, self.tile_keys, self.split_keys, cores)

    def steps_of(self, stretches: list[Stretch]) -> Iterator[Step]:
        number = 0
        for head, top, rows, start, stop, part in stretches:
            for first in range(start, stop, self.tile_keys):
                keys = min(self.tile_keys, stop - first)
                yield Step(
                    number % self.slots,
                    head,
                    top,
                    rows,
                    first,
                    keys,
                    first == start,
                    first + keys == stop,
                    part,
                )
                number += 1


@lru_cache(maxsize=64)
def _shares(
    shape: Shape, lengths: tuple[int, ...], tile_q: int, tile_keys: int, split: int, cores: int
) -> Shares:
    kv_heads = shape.heads // len(lengths)
    wholes = [
        Stretch(head, top, min(tile_q, shape.queries - top), 0, lengths[head // kv_heads])
        for head in range(shape.heads)
        for top in range(0, shape.queries, tile_q)
    ]
    return _evenly(wholes, cores, tile_keys) if split else _longest_first(wholes, cores)


def _grains(whole: Stretch) -> int:
    return ceil_div(whole.stop, _GRAIN)


def _longest_first(wholes: list[Stretch], cores: int) -> Shares:
    """Each goes to the core that has the least so far."""
    by_core: list[list[Stretch]] = [[] for _ in range(cores)]
    loads = [(0, core) for core in range(cores)]
    for whole in sorted(wholes, key=_grains, reverse=True):
        load, core = loads[0]
        by_core[core].append(whole)
        heapq.heapreplace(loads, (load + _START + _grains(whole), core))
    return Shares(by_core, [])


def _evenly(wholes: list[Stretch], cores: int, tile_keys: int) -> Shares:
    """All the keys are laid end to end and cut into equal shares.

    Where a share ends in a cut, its last step is a part of its own. That is direct, so the merge can start sooner.
    """
    total = sum(_START + _grains(whole) for whole in wholes) - _START  # every core makes one start anyway
    ends = [ceil_div(total * (core + 1), cores) for core in range(cores)]
    by_core: list[list[Stretch]] = [[] for _ in range(cores)]
    partial: list[Stretch] = []
    origin = -_START
    for whole in wholes:
        origin, first = origin + _START, 0
        while first < whole.stop:
            core = bisect_right(ends, origin + first // _GRAIN)
            stop = min((ends[core] - origin) * _GRAIN, whole.stop)
            is_cut, is_final = (
                (first, stop) != (0, whole.stop),
                ends[core] <= origin + _grains(whole) + _START,
            )
            if is_cut and is_final:
                stop = first + ((stop - first - 1) // tile_keys * tile_keys or stop - first)
            stretch = whole._replace(first_key=first, stop=stop)
            if is_cut:
                stretch = stretch._replace(part=len(partial))
                partial.append(stretch)
            by_core[core].append(stretch)
            first = stop
        origin += _grains(whole)
    return Shares(by_core, [list(parts) for _, parts in groupby(partial, lambda stretch: stretch[:2])])
