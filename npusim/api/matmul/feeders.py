"""How L1 is managed for one side: which base tiles it keeps, and when each is fetched."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from itertools import cycle, product
from typing import NamedTuple

from npusim.api.matmul.jobs import Feed, Matrix, view
from npusim.api.matmul.panels import Panel, fetch
from npusim.api.matmul.sides import Side
from npusim.api.matmul.slots import ReleaseFlag, Space, order
from npusim.chip import Buffer, Pipe
from npusim.isa.draft import ceil_div
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.runtime.sync.flags import Flag
from npusim.tensors.dtypes import DataType

Tiles = dict[tuple[int, int], Panel]  # by index along the outer axis, and along K


class Feeder(ABC):
    def make_way(self, where: Location, matrix: Matrix, outer: int, k: int) -> None:  # noqa: B027
        """Give back what this tile does not lie in. The tile given before must have been loaded.

        All feeders do so before any waits for a tile, or B's copy could not start until A's had arrived.
        """

    @abstractmethod
    def tile(self, where: Location, matrix: Matrix, outer: int, k: int) -> Panel:
        """The base tile with these indices, ready for MTE1."""


class NormFeeder(Feeder):
    """One base tile to a copy. The first tiles of a group stay cached; the others stream through."""

    def __init__(self, space: Space, side: Side, dtype: DataType, k_tiles: int, group: int) -> None:
        """`group` is how many tiles along the outer axis share the cache."""
        self._core, self._side, self._k_tiles, self._group = space.core, side, k_tiles, group
        cached, streaming = side.norm_buffers(k_tiles)
        self._cache = [space.take(Buffer.L1, dtype, side.tile_bytes) for _ in range(cached)]
        self._cache_turn = space.turn(Pipe.MTE1, Pipe.MTE2)
        self._cached_group: Hashable = None
        self._held: dict[int, Panel] = {}
        self._streams = _ring(space, dtype, streaming, side.tile_bytes)
        self._streamed: ReleaseFlag | None = None

    def make_way(self, where: Location, matrix: Matrix, outer: int, k: int) -> None:
        if self._streamed is not None:
            self._streamed.release(where)
        if self._cached_group != (matrix, outer // self._group):
            self._cache_turn.release(where)

    def tile(self, where: Location, matrix: Matrix, outer: int, k: int) -> Panel:
        group, member = divmod(outer, self._group)
        slot = member * self._k_tiles + k
        if slot >= len(self._cache):
            buffer, self._streamed = next(self._streams)
            self._streamed.claim(where)
            return self._fetch(where, buffer, matrix, outer, k)
        if self._cached_group != (matrix, group):
            self._cached_group, self._held = (matrix, group), {}
            self._cache_turn.claim(where)
        if slot not in self._held:
            self._held[slot] = self._fetch(where, self._cache[slot], matrix, outer, k)
        return self._held[slot]

    def _fetch(self, where: Location, buffer: Operand, matrix: Matrix, outer: int, k: int) -> Panel:
        side = self._side
        first, size = (outer * side.base, k * side.base_k), (side.base, side.base_k)
        panel = fetch(self._core, where, side, buffer, matrix, first, size)
        order(self._core, where, Pipe.MTE2, Pipe.MTE1)
        return panel


class _Slab(NamedTuple):
    key: tuple[Matrix, int, int]
    tiles: Tiles
    turn: ReleaseFlag
    arrival: Flag


class MdlFeeder(Feeder):
    """A slab of `step` x `step_k` base tiles to a copy, in one buffer or two."""

    def __init__(self, space: Space, side: Side, dtype: DataType, preloads: bool) -> None:
        self._core, self._side = space.core, side
        tiles = side.step * side.step_k
        buffers = 2 if side.depth >= 2 * tiles else 1
        self._buffers = _ring(space, dtype, buffers, tiles * side.tile_bytes)
        self._preloads = preloads and buffers == 2
        self._current: _Slab | None = None
        self._ahead: _Slab | None = None
        space.on_vacate.append(self._take_ahead)

    def make_way(self, where: Location, matrix: Matrix, outer: int, k: int) -> None:
        if self._current is not None and self._current.key != self._key(matrix, outer, k):
            self._current.turn.release(where)

    def tile(self, where: Location, matrix: Matrix, outer: int, k: int) -> Panel:
        side, slab = self._side, self._current
        _, group, _ = key = self._key(matrix, outer, k)
        if slab is None or slab.key != key:
            slab = self._take_ahead(where)
            if slab is None or slab.key != key:
                slab = self._fetch(where, key)
                slab.arrival.collect(where)
            self._current = slab
            spans_k = side.step_k * side.base_k >= matrix.k
            if self._preloads and spans_k and (group + 1) * side.step * side.base < matrix.outer:
                self._ahead = self._fetch(where, (matrix, group + 1, 0))
        return slab.tiles[outer, k]

    def _key(self, matrix: Matrix, outer: int, k: int) -> tuple[Matrix, int, int]:
        return matrix, outer // self._side.step, k // self._side.step_k

    def _take_ahead(self, where: Location) -> _Slab | None:
        slab, self._ahead = self._ahead, None
        if slab is not None:
            slab.arrival.collect(where)
        return slab

    def _fetch(self, where: Location, key: tuple[Matrix, int, int]) -> _Slab:
        side, (matrix, group, k_group) = self._side, key
        buffer, turn = next(self._buffers)
        turn.claim(where)
        outers, ks = _tile_ranges(side, matrix)
        outers, ks = outers[group * side.step :][: side.step], ks[k_group * side.step_k :][: side.step_k]
        tiles = _fetch_slab(self._core, where, side, buffer, matrix, outers, ks)
        return _Slab(key, tiles, turn, self._core.flags.channel((Pipe.MTE2, Pipe.MTE1)).post(where))


class WholeFeeder(Feeder):
    """Every matrix of a batch, or one that two callers share, fetched whole before the first product."""

    def __init__(self, space: Space, where: Location, feed: Feed, is_there: bool) -> None:
        """With `is_there`, the last user of this space has left the same matrix in it."""
        space.turn(Pipe.MTE1, Pipe.MTE2).claim(where)
        self._resident, self._copies = ResidentFeeder(feed.side), {}
        for matrix in feed.whole:
            buffer = space.take(Buffer.L1, feed.dtype, whole_bytes(feed.side, matrix))
            self._copies[matrix] = copy_in_l1(feed.side, matrix, buffer)
            if not is_there:
                fetch_whole(space.core, where, feed.side, buffer, matrix)
        order(space.core, where, Pipe.MTE2, Pipe.MTE1)

    def tile(self, where: Location, matrix: Matrix, outer: int, k: int) -> Panel:
        return self._resident.tile(where, self._copies[matrix], outer, k)


class ResidentFeeder(Feeder):
    """A matrix that is in L1 already."""

    def __init__(self, side: Side) -> None:
        self._side = side

    def tile(self, where: Location, matrix: Matrix, outer: int, k: int) -> Panel:
        side, start = self._side, view(matrix.start, matrix.offset)
        first = outer * side.base, k * side.base_k
        if matrix.nz:
            return Panel(start, matrix.pitch).at(*side.stored(*first), side.lanes)
        slot = outer * ceil_div(matrix.k, side.base_k) + k
        size = min(side.base, matrix.outer - first[0]), min(side.base_k, matrix.k - first[1])
        return Panel(view(start, slot * side.tile_bytes * 8 // side.bits), side.padded(*size)[0])


def whole_bytes(side: Side, matrix: Matrix) -> int:
    """What a whole matrix takes of L1."""
    if side.tiles_abut:
        return side.nbytes(matrix.outer, matrix.k)
    outers, ks = _tile_ranges(side, matrix)
    return len(outers) * len(ks) * side.tile_bytes


def fetch_whole(core: Core, where: Location, side: Side, buffer: Operand, matrix: Matrix) -> None:
    _fetch_slab(core, where, side, buffer, matrix, *_tile_ranges(side, matrix))


def copy_in_l1(side: Side, matrix: Matrix, buffer: Operand) -> Matrix:
    """What `fetch_whole` leaves in the buffer."""
    return Matrix(buffer, matrix.outer, matrix.k, side.padded(matrix.outer, matrix.k)[0], side.tiles_abut)


def _ring(space: Space, dtype: DataType, count: int, nbytes: int) -> "cycle[tuple[Operand, ReleaseFlag]]":
    return cycle(
        [(space.take(Buffer.L1, dtype, nbytes), space.turn(Pipe.MTE1, Pipe.MTE2)) for _ in range(count)]
    )


def _tile_ranges(side: Side, matrix: Matrix) -> tuple[range, range]:
    return range(ceil_div(matrix.outer, side.base)), range(ceil_div(matrix.k, side.base_k))


def _fetch_slab(
    core: Core, where: Location, side: Side, buffer: Operand, matrix: Matrix, outers: range, ks: range
) -> Tiles:
    base, base_k = side.base, side.base_k
    if not side.tiles_abut:
        spacing = side.tile_bytes * 8 // side.bits
        return {
            (outer, k): fetch(
                core,
                where,
                side,
                view(buffer, slot * spacing),
                matrix,
                (outer * base, k * base_k),
                (base, base_k),
            )
            for slot, (outer, k) in enumerate(product(outers, ks))
        }
    first, size = (outers[0] * base, ks[0] * base_k), (len(outers) * base, len(ks) * base_k)
    slab = fetch(core, where, side, buffer, matrix, first, size)
    return {
        (outer, k): slab.at(*side.stored(outer * base - first[0], k * base_k - first[1]), side.lanes)
        for outer, k in product(outers, ks)
    }
