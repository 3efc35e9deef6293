"""Calls that only move elements: broadcast, padding, transposes and changes of layout."""

from collections.abc import Sequence
from math import prod

import numpy as np

from npusim.errors import Unsupported
from npusim.isa.draft import ceil_div, round_up
from npusim.isa.library import needs
from npusim.isa.library.call import Call
from npusim.isa.library.costs import Cost, crowding
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.footprint import Array

_SIDE = 16  # of a fractal
_PADDING = -1
_SWAPS = {7: (0, 2, 1), 13: (0, 2, 1), 14: (1, 0, 2), 15: (2, 1, 0)}  # by transpose type


def _numbered(call: Call, *shape: int) -> Array:
    """The place of each element of a dense source."""
    call.alike("dst", "src")
    call.positive(**{f"dimension {axis}": size for axis, size in enumerate(shape)})
    return np.arange(prod(shape), dtype=np.int32).reshape(shape)


def _grown(places: Array, *units: int) -> Array:
    """The last axes padded to multiples of `units`."""
    ends = [0] * (places.ndim - len(units))
    ends += [-size % unit for size, unit in zip(places.shape[len(ends) :], units, strict=True)]
    return np.pad(places, [(0, end) for end in ends], constant_values=_PADDING)


def _gather(call: Call, places: Array, transposes: int, padding: Scalar = 0) -> None:
    """dst gets src's elements from `places`, in order, and `padding` where there is no place."""
    places = places.ravel()
    real, value = places != _PADDING, element(padding, call.type("dst"))
    call.compute(
        [call.row("dst", places.size)],
        [call.row("src", int(places.max()) + 1)],
        lambda x: np.where(real, x[places], value),
        lambda tags: tags[places] * real,
        floats=None,
    )
    size = call.size("dst")
    call.bill.instruction("transpose", ceil_div(places.size * size, 512), size, transposes)
    call.need = needs.copies(transposes, places.size * size)


def broadcast(call: Call, dst_shape: tuple[int, ...], src_shape: tuple[int, ...]) -> None:
    call.alike("dst", "src")
    if not dst_shape:
        call.refuse("the shapes have no dimension")
    if len(src_shape) != len(dst_shape) or any(
        a not in (1, b) for a, b in zip(src_shape, dst_shape, strict=True)
    ):
        call.refuse(f"the shape {src_shape} does not broadcast to {dst_shape}; each size must be equal or 1")
    call.positive(**{f"dimension {axis}": size for axis, size in enumerate(dst_shape)})

    def axes(shape: Sequence[int]) -> list[tuple[int, int]]:
        return [(size, prod(shape[axis + 1 :]) * (shape[axis] > 1)) for axis, size in enumerate(dst_shape)]

    call.copy(call.grid("dst", *axes(dst_shape)), call.grid("src", *axes(src_shape)))
    count, size, length = prod(dst_shape), call.size("dst"), dst_shape[-1]
    rows, blocks = count // length, ceil_div(length, call.per_block("dst"))
    extra = bool(length % call.per_block("dst")) + 2 * (size == 1)
    if call.on_registers:
        call.bill.loop(Cost(0), *((1, count) if extra else (rows, length)), max(size, 2))
        return
    if src_shape[-1] == length and rows > 1 and blocks < 256:  # a block of eight rows at a time
        call.bill.spend(Cost(1), 1)
        call.bill.for_each_row("simple", ceil_div(rows, 8), blocks, crowd=min(crowding(blocks), rows))
    else:
        call.bill.by_rows(Cost(1), *((rows, length) if src_shape[-1] == length else (1, count)), max(size, 2))
    call.bill.spend(Cost(extra), count, max(size, 2))
    if src_shape[-1] < length < count:
        call.bill.spend(Cost(1), rows * 8)
        call.need = needs.broadcast(rows, length, size)


def pad(call: Call, height: int, width: int, live: int, left: int, right: int, value: Scalar) -> None:
    """Rows grow to a whole number of blocks; if they are that already, the end of each is overwritten."""
    places, unit = _numbered(call, height, width), call.per_block("src")
    if width % unit:
        places = np.pad(places, ((0, 0), (left, 0)), constant_values=_PADDING)
    else:
        places[:, live : live + right] = _PADDING
    if left + (width if width % unit else live) + right > round_up(width, unit) or not 0 < live <= width:
        call.refuse(f"a padded row must end within the {round_up(width, unit):,} elements of its last block")
    _gather(call, _grown(places, unit), 2, value)


def unpad(call: Call, height: int, width: int, right: int) -> None:
    places = _numbered(call, height, width)
    if width % call.per_block("src") or not 0 <= right < width:
        call.refuse("rows must be a multiple of 32 B long, and longer than right_pad")
    _gather(call, places[:, : width - right], 2)


def _as_nz(places: Array) -> Array:
    padded = _grown(places, _SIDE, _SIDE)
    return padded.reshape(*padded.shape[:-1], -1, _SIDE).swapaxes(-2, -3)


def _from_nz(call: Call, *shape: int) -> Array:
    """The places of the elements of matrices that are stored as NZ."""
    *outer, rows, columns = shape
    stored = _numbered(call, *outer, ceil_div(columns, _SIDE), round_up(rows, _SIDE), _SIDE)
    return stored.swapaxes(-2, -3).reshape(*outer, stored.shape[-2], -1)[..., :rows, :columns]


def transpose(call: Call, kind: int, shape: tuple[int, ...]) -> None:
    """Types 1 to 6 split, join or swap the heads of (batch, heads, sequence, head size)."""
    if kind in _SWAPS:
        if kind > 7:
            call.needs_registers()
        _gather(call, _numbered(call, *shape[1:]).transpose(_SWAPS[kind]), 1)
        return
    if not 1 <= kind <= 6:
        raise Unsupported(f"asc.adv.transpose with transpose type {kind}")
    batch, heads, sequence, size = shape
    places: Array
    if kind in (3, 4):
        joined = _from_nz(call, batch, sequence, heads * size)
        places = joined.reshape(batch, sequence, heads, size).swapaxes(1, 2)
    else:
        places = _from_nz(call, *shape).swapaxes(1, 2)
    if kind in (5, 6):
        places = places.reshape(batch, sequence, -1)
    _gather(call, _as_nz(places) if kind in (2, 3, 6) else _grown(places, _SIDE), 2)


def trans_data(call: Call, fractal: bool, from_plain: bool, shape: tuple[int, ...]) -> None:
    """Between NCDHW of this shape, whose planes are padded to 16, and FRACTAL_Z_3D or else NDC1HWC0."""
    batch, channels, depth, height, width = shape
    area = height * width
    plain = _numbered(call, batch, channels, depth, round_up(area, _SIDE))
    padded = _grown(plain[..., :area], _SIDE if fractal else 1, _SIDE, 1, 1)
    split = padded.reshape(len(padded), -1, _SIDE, depth, area)
    places = split.transpose((3, 1, 4, 0, 2) if fractal else (0, 3, 1, 4, 2)).ravel()
    if not from_plain:
        real, back = np.flatnonzero(places != _PADDING), np.full(plain.size, _PADDING)
        back[places[real]] = real
        places = back
    _gather(call, places, 2)
