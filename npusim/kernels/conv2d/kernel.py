"""A convolution on the cube cores: img2col on the way from L1 to L0A, then Mmad.

It is a matmul whose rows are output pixels, whose columns are filters, and whose K runs over blocks of channels,
then taps, then the channels of a block. x, w and y all have their channels last.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import npusim.asc as asc
from npusim.asc import TPosition
from npusim.isa.load.support import LOADS
from npusim.kernels.basics import in_gm
from npusim.kernels.conv2d.tiling import Reach, Shape, Tiling
from npusim.kernels.cube.loads import LINES, copy_to_l1, lanes_of
from npusim.kernels.cube.pipeline import Cube, Feed, Matrix, MatrixFeed, Panel, Step, prime, ring
from npusim.tensors.shapes import round_up


class Tile(NamedTuple):
    first_filter: int
    image: int
    top: int
    left: int
    rows: int
    columns: int


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def conv2d(
    x: asc.GlobalAddress,
    w: asc.GlobalAddress,
    y: asc.GlobalAddress,
    height: int,
    width: int,
    channels: int,
    filters: int,
    filter_size: int = 3,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
    batch: int = 1,
    **keywords: int,
) -> None:
    """The keywords are the fields of Tiling."""
    shape = Shape(height, width, channels, filters, filter_size, stride, padding, dilation, batch)
    convolve(in_gm(x), in_gm(w), in_gm(y), shape, Tiling.of(keywords))


def convolve(
    x: asc.GlobalTensor, w: asc.GlobalTensor, y: asc.GlobalTensor, shape: Shape, tiling: Tiling
) -> None:
    dtype, lanes = x.dtype, lanes_of(x.dtype)
    tiling.check(shape, lanes)
    tiles = list(tiles_of(asc.get_block_idx(), asc.get_block_num(), shape, tiling))
    groups = [
        (first, min(tiling.l1_channels, shape.channels - first))
        for first in range(0, shape.channels, tiling.l1_channels)
    ]

    def filters_in(tile: Tile) -> int:
        return min(tiling.tile_n, shape.filters - tile.first_filter)

    def depth_of(channels: int) -> int:
        return round_up(channels, lanes) * shape.taps

    patches = (patch_of(tile, *group, shape) for tile in tiles for group in groups)
    panels = (
        Panel(tile.first_filter * shape.taps * shape.channels + first, filters_in(tile), depth_of(channels))
        for tile in tiles
        for first, channels in groups
    )
    x_size, w_size = tiling.slot_sizes(shape)
    x_l1 = ring(dtype, TPosition.A1, 0, x_size, tiling.l1_slots)
    w_l1 = ring(dtype, TPosition.B1, len(x_l1) * x_size * dtype.sizeof(), w_size, tiling.weight_slots)
    x_feed = PatchFeed(x, shape, tiling.l0_k, x_l1, patches)
    w_feed = WeightFeed(w, shape, tiling.l0_k, w_l1, len(x_l1), panels)
    cube = Cube(dtype, tiling.tile_m, tiling.tile_n, tiling.l0_k)
    if LOADS[asc.get_arch_version()].strided_3d:  # such an img2col needs this register set
        asc.set_load_data_repeat(asc.LoadDataRepeatParam())

    prime(x_feed, w_feed)
    height, width = shape.outputs
    for tile in tiles:
        cube.multiply(x_feed, w_feed, tile.rows * tile.columns, filters_in(tile), depth_of(shape.channels))
        pixel = (tile.image * height + tile.top) * width + tile.left
        cube.store(y[pixel * shape.filters + tile.first_filter], shape.filters)
    for stage in (x_feed, w_feed, cube):
        stage.close()


def tiles_of(core: int, cores: int, shape: Shape, tiling: Tiling) -> Iterator[Tile]:
    (height, width), (rows, columns), grid = shape.outputs, tiling.window(shape), tiling.grid(shape)
    for number in range(core, prod(grid), cores):
        rest, column = divmod(number, grid[3])
        rest, row = divmod(rest, grid[2])
        group, image = divmod(rest, grid[1])
        top, left = row * rows, column * columns
        yield Tile(
            group * tiling.tile_n, image, top, left, min(rows, height - top), min(columns, width - left)
        )


class Patch(NamedTuple):
    """The pixels of x under a tile, for some channels. `start` is its first element, or None for zeros."""

    start: int | None
    height: int
    width: int
    pads: tuple[int, int, int, int]  # left, right, top, bottom
    channels: int
    outputs: int


def patch_of(tile: Tile, first_channel: int, channels: int, shape: Shape) -> Patch:
    down, across = (
        shape.reach(tile.top, tile.rows, shape.height),
        shape.reach(tile.left, tile.columns, shape.width),
    )
    start: int | None = None
    if down.size > 0 and across.size > 0:
        start = ((tile.image * shape.height + down.first) * shape.width + across.first) * shape.channels
        start += first_channel
    else:  # img2col takes no empty map, so the padding is written out
        down, across = (Reach(0, shape.extent(outputs), 0, 0) for outputs in (tile.rows, tile.columns))
    pads = (across.before, across.after, down.before, down.after)
    return Patch(start, down.size, across.size, pads, channels, tile.rows * tile.columns)


class PatchFeed(Feed[Patch]):
    """The ND to NZ copy of [pixels][channels] gives just the [C1][H][W][C0] that img2col reads."""

    def __init__(
        self,
        x: asc.GlobalTensor,
        shape: Shape,
        step: int,
        slots: list[asc.LocalTensor],
        patches: Iterable[Patch],
    ) -> None:
        super().__init__(slots, 0, patches)
        self._x, self._shape, self.step, self._lanes = x, shape, step, lanes_of(x.dtype)
        self._cuts: dict[object, list[Step]] = {}

    def copy(self, dst: asc.LocalTensor, panel: Patch) -> None:
        start, height, width, _, channels, _ = panel
        pitch, pixels = self._shape.channels, height * width
        if start is None:
            blocks = pixels * asc.ceildiv(channels, self._lanes)
            asc.init_const_value(dst.reinterpret_cast(asc.float16), asc.InitConstValueParams(1, blocks))
        elif width == self._shape.width:
            copy_to_l1(dst, self._x[start], pixels, channels, pitch, pixels)
        else:
            for row in range(height):
                src = self._x[start + row * self._shape.width * pitch]
                copy_to_l1(dst[row * width * self._lanes], src, width, channels, pitch, pixels)

    def cut(self, slot: int, panel: Patch) -> list[Step]:
        key = (slot, panel[1:])
        if key not in self._cuts:
            depth = round_up(panel.channels, self._lanes) * self._shape.taps
            windows = (self._window(panel, k, min(self.step, depth - k)) for k in range(0, depth, self.step))
            self._cuts[key] = [
                (partial(asc.load_data, params=window), self.slots[slot]) for window in windows
            ]
        return self._cuts[key]

    def _window(self, patch: Patch, first_column: int, columns: int) -> asc.LoadData3DParamsV2:
        shape = self._shape
        return asc.LoadData3DParamsV2(
            pad_list=patch.pads,
            l1_h=patch.height,
            l1_w=patch.width,
            channel_size=round_up(patch.channels, self._lanes),
            k_extension=columns,
            m_extension=round_up(patch.outputs, LINES),  # rows past the last pixel are never stored
            k_start_pt=first_column,
            stride_w=shape.stride,
            stride_h=shape.stride,
            filter_w=shape.filter_size,
            filter_h=shape.filter_size,
            dilation_filter_w=shape.dilation,
            dilation_filter_h=shape.dilation,
        )


class WeightFeed(MatrixFeed):
    """One copy per tap interleaves the taps' bands, which puts K in the order of img2col."""

    keeps = True

    def __init__(
        self,
        w: asc.GlobalTensor,
        shape: Shape,
        step: int,
        slots: list[asc.LocalTensor],
        first_flag: int,
        panels: Iterable[Panel],
    ) -> None:
        matrix = Matrix(w, shape.taps * shape.channels, is_left=False, turned=False)
        super().__init__(matrix, step, slots, first_flag, panels)
        self._taps, self._channels = shape.taps, shape.channels

    def copy(self, dst: asc.LocalTensor, panel: Panel) -> None:
        (start, filters, depth, _), matrix, taps = panel, self.matrix, self._taps
        channels, band = min(depth // taps, self._channels - start % self._channels), round_up(filters, LINES)
        for tap in range(taps):
            src = matrix.gm[start + tap * self._channels]
            copy_to_l1(dst[tap * band * self.lanes], src, filters, channels, matrix.pitch, taps * band)
