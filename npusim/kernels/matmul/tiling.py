"""A matmul's sizes and its tiling, as the kernel and the search both see them."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from math import lcm
from typing import Literal, NamedTuple

from npusim.errors import InputError
from npusim.kernels.checks import Keywords, require_multiple, require_within
from npusim.kernels.cube.loads import LINES, square_side
from npusim.kernels.cube.pipeline import MOST_L1_SLOTS
from npusim.kernels.matmul.order import Order
from npusim.tensors.shapes import ceil_div, round_up

LARGEST_HANDED_TILE = 1 << 16  # elements of a tile that the vector cores scale
Scaler = Literal["fixpipe", "vector"] | None


class Tile(NamedTuple):
    """An `m` x `n` window of C, for one part of K. `top` counts rows through the whole batch."""

    part: int
    matrix: int  # which B
    top: int
    left: int
    m: int
    n: int


class Shape(NamedTuple):
    """A is m x k and B is k x n, each stored the other way round if transposed."""

    m: int
    n: int
    k: int
    batch: int = 1
    transpose_a: bool = False
    transpose_b: bool = False
    nz_b: bool = False
    groups: tuple[int, ...] = ()  # rows of A for each B, if there are several to one A
    cube_bias: bool = False  # the sums start from a bias
    scaled_by: Scaler = None  # unless K is split, which leaves all scaling to the vector cores

    def row_tiles(self, tile_m: int) -> list[tuple[int, int, int]]:
        """The group, first row and height of each row of tiles."""
        return _row_tiles(self.groups or (self.m,), tile_m)

    @property
    def turns(self) -> tuple[bool, bool]:
        """Whether A and B must be turned. A single line lies the same way in either layout of ND."""
        return self.transpose_a and self.m > 1, not self.transpose_b and (self.n > 1 or self.nz_b)

    @property
    def pitches(self) -> tuple[int, int]:
        """Those of A and B, as Matrix takes them."""
        turns_a, turns_b = self.turns
        rows_b, columns_b = (self.k, self.n) if turns_b else (self.n, self.k)
        return self.m if turns_a else self.k, round_up(rows_b, LINES) if self.nz_b else columns_b

    def size_of_b(self, lanes: int) -> int:
        """The elements of one matrix. NZ pads it to whole fractals."""
        if not self.nz_b:
            return self.n * self.k
        return self.pitches[1] * round_up(self.k if self.transpose_b else self.n, lanes)

    def line_units(self, lanes: int) -> tuple[int, int]:
        """What a tile's height and width are padded to in L0."""
        left, right = (square_side(lanes) if turned else LINES for turned in self.turns)
        return left, right


@dataclass(frozen=True)
class Tiling(Keywords):
    """The keywords of the matmul kernels. The defaults suit large 16-bit matrices on a 910B."""

    tile_m: int = 128  # a tile of C stays in L0C until it is summed
    tile_n: int = 256
    l0_k: int = 64  # the depth of one Mmad
    l1_ka: int = 256  # the depth of a panel of A in L1
    l1_kb: int = 256
    l1_slots: int = 2  # panels of each operand in L1
    swizzle: int = 1  # these three are explained in Order
    swizzle_direction: int = 0
    grid_m: int = 0
    split_k: int = 1
    stagger: int = 0  # with 1, the cores start at different places along K

    def check(self, shape: Shape, lanes: int, cores: int) -> None:
        """Refuse what would give a wrong product. Whether the buffers fit is left to the simulator."""
        unit_m, unit_n = shape.line_units(lanes)
        units = {"tile_m": unit_m, "tile_n": unit_n, "l0_k": square_side(lanes)}
        for name, unit in (units | {"l1_ka": self.l0_k, "l1_kb": self.l0_k}).items():
            require_multiple(name, getattr(self, name), unit)
        require_within("l1_slots", self.l1_slots, 1, MOST_L1_SLOTS)
        require_within("swizzle", self.swizzle, 1, 65535)
        require_within("swizzle_direction", self.swizzle_direction, 0, 1)
        require_within("grid_m", self.grid_m, 0, cores)
        require_within("stagger", self.stagger, 0, 1)
        require_within("split_k", self.split_k, 1, 65535)
        if self.grid_m and cores % self.grid_m:
            raise InputError(f"grid_m is {self.grid_m}, which does not divide the {cores} blocks")

    def parts_of_k(self, k: int) -> list[range]:
        """At most `split_k` parts, each of whole steps."""
        depth = round_up(ceil_div(k, self.split_k), self.l0_k)
        return [range(start, min(start + depth, k)) for start in range(0, k, depth)]

    def starts(self, depth: int) -> int:
        """At how many places a walk over this much of K can start: those where whole panels of A and B both do."""
        return max(depth // lcm(self.l1_ka, self.l1_kb), 1) if self.stagger else 1

    def walk(self, ks: range, core: int) -> list[range]:
        """A part of K in the order of one core. A ragged end stays last."""
        unit, starts = lcm(self.l1_ka, self.l1_kb), self.starts(len(ks))
        first, last = core % starts * unit, starts * unit
        return [ks[first:last], ks[:first], ks[last:]]

    def order(self, shape: Shape, cores: int) -> Order:
        layers = shape.batch * len(self.parts_of_k(shape.k))
        down, across = len(shape.row_tiles(self.tile_m)), ceil_div(shape.n, self.tile_n)
        return Order(layers, down, across, self.swizzle, self.swizzle_direction, self.grid_m, cores)

    def tiles(self, shape: Shape, core: int, cores: int) -> list[Tile]:
        """One core's, in order."""
        found, row_tiles = [], shape.row_tiles(self.tile_m)
        for layer, row, column in self.order(shape, cores).tiles(core):
            (part, layer), (group, top, m) = divmod(layer, shape.batch), row_tiles[row]
            left = column * self.tile_n
            found.append(
                Tile(part, layer + group, layer * shape.m + top, left, m, min(self.tile_n, shape.n - left))
            )
        return found


@lru_cache(maxsize=64)
def _row_tiles(groups: tuple[int, ...], tile_m: int) -> list[tuple[int, int, int]]:
    return [
        (group, end - rows + down, min(tile_m, rows - down))
        for group, (rows, end) in enumerate(zip(groups, accumulate(groups), strict=True))
        for down in range(0, rows, tile_m)
    ]
