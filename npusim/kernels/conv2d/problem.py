"""The convolution as the search sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, ClassVar

import numpy as np

from npusim.chip import Buffer, Chip
from npusim.errors import InputError
from npusim.kernels import data
from npusim.kernels.checks import MOST_INT32, require_chip, settle_dtype, settle_sizes
from npusim.kernels.conv2d import cost
from npusim.kernels.conv2d.kernel import conv2d
from npusim.kernels.conv2d.tiling import Shape, Tiling
from npusim.kernels.cube.loads import LINE_BYTES, LINES
from npusim.kernels.cube.pipeline import deepest_step
from npusim.kernels.problem import Config, Problem
from npusim.tensors.shapes import round_up

_SIDES = (16, 32, 64, 96, 128, 192, 256, 384, 512)
_GROUP_BYTES = (32, 64, 128, 256, 512, 1024)  # of a pixel's channels
_SLOTS = ((1, 1), (2, 1), (2, 2), (3, 3))


@dataclass(frozen=True)
class Conv2d(Problem):
    """A 2D convolution with square filters: x and y are NHWC, and the weights OHWI."""

    name: ClassVar[str] = "conv2d"

    height: int = field(metadata={"help": "Of the input, in pixels."})
    width: int = field(metadata={"help": "Of the input, in pixels."})
    channels: int = field(metadata={"help": "Channels of the input."})
    filters: int = field(metadata={"help": "Channels of the output."})
    filter_size: int = field(default=3, metadata={"help": "A filter's height and width."})
    stride: int = field(default=1, metadata={"help": "Pixels from one output to the next."})
    padding: int = field(default=0, metadata={"help": "Pixels of zeros on each side."})
    dilation: int = field(default=1, metadata={"help": "Pixels from one tap to the next."})
    batch: int = field(default=1, metadata={"help": "How many images."})
    dtype: str = field(
        default="float16", metadata={"help": "float16, bfloat16, float32 or int8 (into int32)."}
    )

    def __post_init__(self) -> None:
        settle_sizes(self, "height", "width", "channels", "filters", "batch", high=MOST_INT32)
        settle_sizes(self, "filter_size", "dilation", high=255)  # these limits are img2col's
        settle_sizes(self, "stride", high=63)
        settle_sizes(self, "padding", low=0, high=255)
        settle_dtype(self, data.SUMS)
        if min(self._shape.outputs) < 1:
            raise InputError(
                f"the filter spans {self._shape.span:,} pixels, but the padded input is only "
                f"{self.height + 2 * self.padding:,} x {self.width + 2 * self.padding:,}"
            )

    @property
    def kernel(self) -> Any:
        return conv2d

    def arguments(self, seed: int | None = None) -> tuple[Any, ...]:
        return (*data.tensors(*self._tensors, seed), *self._shape)

    def is_correct(self, arguments: tuple[Any, ...]) -> bool:
        x, w = (operand.astype(np.float64) for operand in arguments[:2])
        x = np.pad(x, ((0, 0), (self.padding,) * 2, (self.padding,) * 2, (0, 0)))
        (height, width), exact = self._shape.outputs, np.zeros(arguments[2].shape)
        for down, across in np.ndindex(w.shape[1:3]):
            under = x[:, down * self.dilation :: self.stride, across * self.dilation :: self.stride]
            exact += under[:, :height, :width] @ w[:, down, across].T
        return data.is_sum_of_products(arguments[2], exact, w[0].size)

    def tilings(self, chip: Chip) -> Iterator[Config]:
        require_chip(self, chip)
        fitting = list(self._fitting(chip))
        if not fitting:
            raise InputError(
                f"no tiling fits {chip.name}: {LINES} filters of {self.filter_size} x {self.filter_size}, with the "
                f"pixels under {LINES} outputs, take more than its {chip.capacity(Buffer.L1):,} B of L1"
            )
        # A tile far smaller than both the largest and a core's share of y only adds traffic.
        share = self.batch * prod(self._shape.outputs) * self.filters // chip.cube_cores
        least = min(share, max(tiling.tile_m * tiling.tile_n for tiling in fitting)) // 4
        return (
            {**vars(tiling), "blocks": min(prod(tiling.grid(self._shape)), chip.cube_cores)}
            for tiling in fitting
            if tiling.tile_m * tiling.tile_n >= least
        )

    def rough_time_us(self, config: Config, chip: Chip) -> float:
        size, out_size, tiling = (
            data.item_bytes(self.dtype),
            data.item_bytes(self._out_dtype),
            Tiling.of(config),
        )
        tiling.check(self._shape, LINE_BYTES // size)
        return cost.rough_time_us(self._shape, size, out_size, tiling, config["blocks"], chip)

    def _fitting(self, chip: Chip) -> Iterator[Tiling]:
        shape, size = self._shape, data.item_bytes(self.dtype)
        lanes, channels = LINE_BYTES // size, round_up(self.channels, LINE_BYTES // size)
        pixels = {round_up(prod(Tiling(side).window(shape)), LINES) for side in _SIDES}
        filters = {min(side, round_up(self.filters, LINES)) for side in _SIDES}
        groups = {min(nbytes // size, channels) for nbytes in _GROUP_BYTES}
        for m, n, group, slots in product(sorted(pixels), sorted(filters), sorted(groups), _SLOTS):
            depth = group * shape.taps
            steps = range(lanes, min(deepest_step(m, n, size, chip), depth) + 1, lanes)
            step = max((step for step in steps if group == channels or depth % step == 0), default=0)
            tiling = Tiling(m, n, step, group, *slots)
            patch, panel = tiling.slot_sizes(shape)
            in_l1 = size * (tiling.l1_slots * patch + tiling.weight_slots * panel)
            if step and 4 * m * n <= chip.capacity(Buffer.L0C) and in_l1 <= chip.capacity(Buffer.L1):
                yield tiling

    @cached_property
    def _shape(self) -> Shape:
        return Shape(*(getattr(self, name) for name in Shape._fields))

    @property
    def _out_dtype(self) -> str:
        return "int32" if self.dtype == "int8" else self.dtype

    @property
    def _tensors(self) -> tuple[list[data.Tensor], list[data.Tensor]]:
        x = (self.batch, self.height, self.width, self.channels)
        w = (self.filters, self.filter_size, self.filter_size, self.channels)
        y = (self.batch, *self._shape.outputs, self.filters)
        return [(x, self.dtype), (w, self.dtype)], [(y, self._out_dtype)]
