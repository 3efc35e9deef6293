"""A convolution's sizes and its tiling, as the kernel and the search both see them."""

from dataclasses import dataclass
from typing import NamedTuple

from npusim.kernels.checks import Keywords, require_multiple, require_within
from npusim.kernels.cube.loads import LINES
from npusim.kernels.cube.pipeline import MOST_L1_SLOTS
from npusim.tensors.shapes import ceil_div, round_up


class Reach(NamedTuple):
    """What some outputs along one axis read: `size` pixels from `first`, with padding before and after."""

    first: int
    size: int
    before: int
    after: int


class Shape(NamedTuple):
    """x is [batch][height][width][channels] and w is [filters][filter_size][filter_size][channels]."""

    height: int
    width: int
    channels: int
    filters: int
    filter_size: int
    stride: int
    padding: int
    dilation: int
    batch: int

    @property
    def taps(self) -> int:
        return self.filter_size**2

    @property
    def span(self) -> int:
        return self.dilation * (self.filter_size - 1) + 1

    @property
    def outputs(self) -> tuple[int, int]:
        """The height and width of y."""
        spare = 2 * self.padding - self.span
        return (self.height + spare) // self.stride + 1, (self.width + spare) // self.stride + 1

    def extent(self, outputs: int) -> int:
        """The pixels, padding included, under so many neighbouring outputs."""
        return (outputs - 1) * self.stride + self.span

    def reach(self, first_output: int, outputs: int, size: int) -> Reach:
        """Along an axis of `size` pixels. If the outputs see only padding, the size is not above 0."""
        start = first_output * self.stride - self.padding
        stop = start + self.extent(outputs)
        if outputs == (size + 2 * self.padding - self.span) // self.stride + 1:
            stop = max(stop, size)  # whole rows follow one another in GM, so one copy takes them all
        return Reach(max(start, 0), min(stop, size) - max(start, 0), max(-start, 0), max(stop - size, 0))


@dataclass(frozen=True)
class Tiling(Keywords):
    """The keywords of the convolution kernel."""

    tile_m: int = 128  # output pixels in a tile: as many whole rows as fit, or else a piece of one
    tile_n: int = 128  # filters in a tile
    l0_k: int = 32  # the depth of one Mmad, in channels x taps
    l1_channels: int = 32  # channels of a patch of x, and of a panel of w, in L1
    l1_slots: int = 2  # patches in L1
    weight_slots: int = 2  # panels in L1; if they hold all the channels, they serve tile after tile

    def check(self, shape: Shape, lanes: int) -> None:
        """Refuse what would give a wrong result. Whether the buffers fit is left to the simulator."""
        for name, unit in {"tile_m": LINES, "tile_n": LINES, "l0_k": lanes, "l1_channels": lanes}.items():
            require_multiple(name, getattr(self, name), unit)
        if self.l1_channels < shape.channels:
            require_multiple("l1_channels x taps", self.l1_channels * shape.taps, self.l0_k)
        require_within("l1_slots", self.l1_slots, 1, MOST_L1_SLOTS)
        require_within("weight_slots", self.weight_slots, 1, MOST_L1_SLOTS)

    def window(self, shape: Shape) -> tuple[int, int]:
        """The rows and columns of y in a tile."""
        height, width = shape.outputs
        return min(max(self.tile_m // width, 1), height), min(self.tile_m, width)

    def grid(self, shape: Shape) -> tuple[int, int, int, int]:
        """Tiles by filters, image, row and column; the cores take them in turn, in that order."""
        (height, width), (rows, columns) = shape.outputs, self.window(shape)
        return (
            ceil_div(shape.filters, self.tile_n),
            shape.batch,
            ceil_div(height, rows),
            ceil_div(width, columns),
        )

    def slot_sizes(self, shape: Shape) -> tuple[int, int]:
        """The most elements in a patch and in a panel."""
        rows, columns = self.window(shape)
        pixels = (shape.extent(rows) + shape.stride - 1) * (shape.extent(columns) + shape.stride - 1)
        if shape.padding < shape.span:  # so no patch is all padding
            pixels = min(pixels, shape.height * shape.width)
        return round_up(pixels, LINES) * self.l1_channels, self.tile_n * shape.taps * self.l1_channels
