"""Tiles in UB whose rows are padded to 32 B, and moving windows of a GM tensor in and out of them.

These are npusim's own; pyasc has none of them. They issue only `data_copy_pad`, and no flags.
"""

from functools import lru_cache
from itertools import product
from math import prod
from operator import mul, sub
from typing import Any, NamedTuple

from npusim.alignment import last_dim_align_base, pad, pad_for_ub
from npusim.api.dtypes import DataType, dtype_of, element_of
from npusim.api.queues import TBuf, TQueBind
from npusim.api.shapes import ShapeInfo
from npusim.api.site import here
from npusim.api.tensor import GlobalAddress, GlobalTensor, LocalTensor
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.isa.copies.blocks import MAX_BURSTS
from npusim.isa.copies.padded import DataCopyExtParams, DataCopyPadExtParams, copy_pad_in, copy_pad_out
from npusim.isa.draft import BLOCK, round_up
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.runtime.memory.allocation import pipe_of
from npusim.runtime.memory.positions import TPosition
from npusim.tensors import DataType as Element
from npusim.tensors.shapes import Shape, ShapeLike, data_size, row_major_strides, shape_text, whole_numbers

__all__ = ["Tile", "alloc_tile", "load_tile", "store_tile", "tile_bytes"]

TILE_WINDOW = rule(
    "tile-window",
    "bounds",
    "error",
    "The window of `load_tile` or `store_tile` leaves the raw shape, or is larger than the tile.",
)

_LONGEST_GAP = (1 << 32) - 1  # bytes between bursts in GM


class Tile(LocalTensor):
    """A LocalTensor that holds `shape` elements in rows of whole 32 B blocks. `alloc_tile` makes one."""

    __slots__ = ()
    shape_info: ShapeInfo

    @property
    def shape(self) -> Shape:
        return self.shape_info.original_shape

    @property
    def raw_shape(self) -> Shape:
        """The shape with its last dim padded."""
        return self.shape_info.shape

    @property
    def pitch(self) -> int:
        """Elements from the start of one row to the next."""
        return self.shape_info.shape[-1]

    def reinterpret_cast(self, dtype: DataType) -> LocalTensor:
        """The same bytes as a plain LocalTensor, since the shape counts the old elements."""
        view = LocalTensor.over(self.region, dtype, self.position)
        view.address = self.address
        return view


def tile_bytes(dtype: DataType, shape: ShapeLike) -> int:
    """The UB that a tile takes, padding included: the length to give `init_buffer`."""
    element = element_of(dtype)
    return data_size(element, _padded(element, whole_numbers(shape, "a tile's shape")))


def alloc_tile(dtype: DataType, shape: ShapeLike, source: TQueBind | LocalTensor | None = None) -> Tile:
    """A tile in UB: in a queue's next free buffer, over a TBuf or a tensor, or else in new space of the TPipe."""
    element = element_of(dtype)
    dims = whole_numbers(shape, "a tile's shape")
    raw_shape = _padded(element, dims)
    if source is None:
        core, where = here()
        region = pipe_of(core).allocate(where, Buffer.UB, data_size(element, raw_shape))
        space = LocalTensor.over(region, dtype_of(element), TPosition.VECCALC)
    elif isinstance(source, TBuf):
        space = source.get(dtype_of(element))
    elif isinstance(source, TQueBind):
        space = source.alloc_tensor(dtype_of(element))
    elif isinstance(source, LocalTensor):
        space = source.reinterpret_cast(dtype_of(element))
    else:
        raise InputError(f"a tile's source is a queue, a TBuf or a LocalTensor, not {source!r}")
    if space.port.buffer is not Buffer.UB:
        raise InputError(f"a tile lies in UB, but this source is in {space.port.buffer.name}")
    tile = Tile.__new__(Tile)
    tile.port, tile.address, tile.region = space.port, space.address, space.region
    tile.position, tile.shape_info = space.position, ShapeInfo(raw_shape, dims)
    return tile


def load_tile(
    tile: Tile,
    src: GlobalTensor | GlobalAddress,
    raw_shape: ShapeLike,
    offset: ShapeLike | None = None,
    valid: ShapeLike | None = None,
    *,
    pad_value: float | None = None,
) -> Shape:
    """Copy `valid` elements at the coordinates `offset` of `src`, read as `raw_shape`, to the tile's corner.

    `valid` defaults to as much of the tile as `raw_shape` has left, and is returned. `pad_value` fills each
    loaded row to the end of its last 32 B block.
    """
    core, where = here()
    start, valid, route = _window(core, where, "load_tile", tile, src, raw_shape, offset, valid)
    if pad_value is None:
        padding = DataCopyPadExtParams(src.port.dtype)
    else:
        spare = pad(valid[-1], last_dim_align_base(src.port.dtype)) - valid[-1]
        padding = DataCopyPadExtParams(src.port.dtype, True, 0, spare, pad_value)
    for in_ub, in_gm, count in route.calls:
        params = DataCopyExtParams(count, route.length, route.gm_gap, route.ub_gap)
        copy_pad_in(core, where, _at(tile, in_ub), _at(src, start + in_gm), params, padding)
    return valid


def store_tile(
    dst: GlobalTensor | GlobalAddress,
    tile: Tile,
    raw_shape: ShapeLike,
    offset: ShapeLike | None = None,
    valid: ShapeLike | None = None,
) -> Shape:
    """The reverse of `load_tile`. It writes the window's bytes and no others."""
    core, where = here()
    start, valid, route = _window(core, where, "store_tile", tile, dst, raw_shape, offset, valid)
    for in_ub, in_gm, count in route.calls:
        params = DataCopyExtParams(count, route.length, route.ub_gap, route.gm_gap)
        copy_pad_out(core, where, _at(dst, start + in_gm), _at(tile, in_ub), params)
    return valid


class _Route(NamedTuple):
    """The instructions that move a window. All have bursts of one length and spacing."""

    length: int  # bytes
    ub_gap: int  # blocks
    gm_gap: int  # bytes
    calls: tuple[tuple[int, int, int], ...]  # bytes into the tile, bytes into the window, bursts


class _Axis(NamedTuple):
    """Strides are in bytes."""

    steps: int
    ub_stride: int
    gm_stride: int


@lru_cache(maxsize=256)
def _padded(element: Element, shape: Shape) -> Shape:
    if not shape or min(shape) < 1:
        raise InputError(f"a tile has one or more dims, each at least 1, not {shape}")
    return pad_for_ub(element, shape)


def _at(tensor: Operand, nbytes: int) -> Operand:
    return Operand(tensor.port, tensor.address + nbytes, tensor.region)


def _window(
    core: Core, where: Location, call: str, tile: Any, gm: Any, raw_shape: Any, offset: Any, valid: Any
) -> tuple[int, Shape, _Route]:
    """The window's first byte, its shape, and how to move it. A faulty one is reported and cut to what fits."""
    if not (isinstance(tile, Tile) and isinstance(gm, GlobalTensor | GlobalAddress)):
        raise InputError(
            f"{call} moves between a tile from alloc_tile and a tensor in GM, the destination first; "
            f"it got {type(tile).__name__} for the tile and {type(gm).__name__} for GM"
        )
    raw = whole_numbers(raw_shape, "the raw shape")
    corner = (0,) * len(raw) if offset is None else whole_numbers(offset, "the offset")
    wanted = None if valid is None else whole_numbers(valid, "the valid shape")
    if (
        len(raw) < len(tile.shape)
        or len(corner) != len(raw)
        or len(raw if wanted is None else wanted) != len(raw)
    ):
        raise InputError(
            f"{call}: the raw shape {raw} needs at least the tile's {len(tile.shape)} dims, and the offset "
            f"{corner} and the valid shape one entry for each of its own"
        )
    single = (1,) * (len(raw) - len(tile.shape))
    room = tuple(map(min, single + tile.shape, map(sub, raw, corner)))
    if wanted is None:
        wanted = room
    if min(*corner, *wanted, *map(sub, room, wanted)) < 0:
        core.report(TILE_WINDOW, where, _misfit(call, single + tile.shape, raw, corner, wanted))
        wanted = tuple(
            max(min(dim, left), 0) * (at >= 0) for dim, left, at in zip(wanted, room, corner, strict=True)
        )
    bits = gm.port.bits
    if bits < 8 and (raw[-1] | corner[-1] | wanted[-1]) & 1:
        raise InputError(
            f"{call} moves whole bytes, so with {gm.port.dtype} the last entries of the raw shape {raw}, the "
            f"offset {corner} and the valid shape {wanted} must be even"
        )
    strides, route = _route(bits, single + tile.raw_shape, tile.port.bits, raw, wanted)
    return sum(map(mul, corner, strides)) * bits >> 3, wanted, route


def _misfit(call: str, tile: Shape, raw: Shape, offset: Shape, valid: Shape) -> str:
    for axis, (held, limit, at, dim) in enumerate(zip(tile, raw, offset, valid, strict=True)):
        if not 0 <= at <= limit:
            return f"{call}: on axis {axis} the offset is {at:,}, outside the raw shape {shape_text(raw)}"
        if at + dim > limit:
            return (
                f"{call}: on axis {axis} the window ends at {at + dim:,}, past the raw shape "
                f"{shape_text(raw)}; leave out valid to cut the last tile short"
            )
        if not 0 <= dim <= held:
            break
    return f"{call}: on axis {axis} the valid shape has {dim:,} elements, outside the tile's 0 to {held:,}"


@lru_cache(maxsize=1024)
def _route(bits: int, tile: Shape, tile_bits: int, raw: Shape, valid: Shape) -> tuple[Shape, _Route]:
    """The raw tensor's strides in elements, and the window's route."""
    strides = row_major_strides(raw)
    if not prod(valid):
        return strides, _Route(0, 0, 0, ())
    length, axes = valid[-1] * bits >> 3, list[_Axis]()
    outer = zip(valid[:-1], row_major_strides(tile), strides, strict=False)
    # From the inside out, an axis joins the burst or the axis below it if it continues that on both sides.
    for steps, in_ub, in_gm in reversed(list(outer)):
        axis = _Axis(steps, in_ub * tile_bits >> 3, in_gm * bits >> 3)
        if steps == 1:
            continue
        if not axes and axis.ub_stride == axis.gm_stride == length:
            length *= steps
        elif axes and axis[1:] == (axes[-1].steps * axes[-1].ub_stride, axes[-1].steps * axes[-1].gm_stride):
            axes[-1] = axes[-1]._replace(steps=axes[-1].steps * steps)
        else:
            axes.append(axis)

    # One instruction walks the longest axis whose gap fits its field; the others are loops.
    slot = round_up(length, BLOCK)
    walkable = [axis for axis in axes if axis.gm_stride - length <= _LONGEST_GAP]
    walked = max(walkable, default=_Axis(1, slot, length))
    loops = [
        [(step * axis.ub_stride, step * axis.gm_stride) for step in range(axis.steps)]
        for axis in reversed(axes)
        if axis is not walked
    ]
    calls = tuple(
        (
            sum(in_ub for in_ub, _ in place) + first * walked.ub_stride,
            sum(in_gm for _, in_gm in place) + first * walked.gm_stride,
            min(walked.steps - first, MAX_BURSTS),
        )
        for place in product(*loops)
        for first in range(0, walked.steps, MAX_BURSTS)
    )
    return strides, _Route(length, (walked.ub_stride - slot) // BLOCK, walked.gm_stride - length, calls)
