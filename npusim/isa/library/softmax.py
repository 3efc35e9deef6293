"""Softmax and its relatives, along rows, in float32. A row's statistic, such as its sum, fills a 32 B block."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from npusim.isa.draft import ceil_div
from npusim.isa.library import needs
from npusim.isa.library.call import Call, by_cell
from npusim.isa.library.costs import PAIRED, Cost, crowding, repeats
from npusim.isa.vector.checks import FLOATS
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.footprint import Array, Footprint
from npusim.program.work import VectorUnit

_FRACTAL = 16  # columns in a strip of NZ data
_PARTS = 8  # in which version 3 takes a row's mean
_SHORT_ROW = 192  # below this, 2201 meets rows with their statistics a block of each at a time
_LONG_ROW = 512  # from this on, it folds each row by itself

Results = dict[str, Array]


class Tile(NamedTuple):
    """Rows of `length` elements, padded to `pitch`. With `packed`, a statistic is one element, not a block."""

    rows: int
    length: int
    pitch: int
    nz: bool = False
    packed: bool = False
    basic: bool = False  # the caller vouches for a shape that suits the library's fastest path


def _peak(x: Array) -> Array:
    highest: Array = x.max(axis=1, keepdims=True)
    return highest


def _total(x: Array) -> Array:
    summed: Array = x.sum(axis=1, keepdims=True)
    return summed


def _check(call: Call, tile: Tile) -> None:
    if tile.pitch < 0:
        call.refuse("src has no shape; call src.set_shape_info(asc.ShapeInfo(...)) first, or pass a shape")
    call.alike("dst", "src", "grad", among=FLOATS)
    call.alike("sum", "max", "mean", "in_sum", "in_max", "in_mean", "reduce_max", among=FLOATS)
    call.padded_rows("dst", *tile[:3])
    if tile.nz and tile.pitch % _FRACTAL:
        call.refuse(f"rows of NZ data are padded to a multiple of {_FRACTAL} elements, not {tile.pitch:,}")


def _data(call: Call, role: str, tile: Tile) -> Footprint:
    if not tile.nz:
        return call.rows(role, *tile[:3])
    strips = (tile.pitch // _FRACTAL, tile.rows * _FRACTAL)
    return call.grid(role, (tile.rows, _FRACTAL), strips, (_FRACTAL, 1))


def _statistic(call: Call, role: str, tile: Tile, whole: bool) -> Footprint:
    pitch = 1 if tile.packed else call.per_block(role)
    if not tile.packed:
        call.bounds_hints[call.roles.index(role)] = f"each of the {tile.rows:,} rows fills a 32 B block"
    return call.rows(role, tile.rows, pitch if whole else 1, pitch)


def _along_rows(
    call: Call,
    tile: Tile,
    statistics: Sequence[str],
    function: Callable[..., Results],
    small_dst: bool = False,
) -> None:
    """`function` gets src, then grad and the earlier statistics if present; it gives results by role."""
    tiles = [_data(call, role, tile) for role in call.present("src", "grad")]
    earlier = [_statistic(call, role, tile, False) for role in call.present("in_sum", "in_max", "in_mean")]
    statistics = call.present(*statistics)
    results = [_statistic(call, role, tile, True) for role in statistics]
    results.append(_statistic(call, "dst", tile, True) if small_dst else _data(call, "dst", tile))

    def live(values: Sequence[Array]) -> list[Array]:
        return [x.reshape(tile.rows, -1)[:, : tile.length] for x in values]

    def compute(*values: Array) -> tuple[Array, ...]:
        found = function(*live(values))
        dst = found["dst"]
        if tile.nz and not small_dst:
            dst = np.pad(dst, ((0, 0), (0, tile.pitch - tile.length))).reshape(results[-1].shape)
        return (*(found[role] for role in statistics), dst)

    call.compute(results, tiles + earlier, compute, live=live)
    if not (tile.nz or small_dst):
        call.carry_padding("dst", "src", *tile[:3])
    call.spend_on_casts(tile.rows * tile.pitch, "dst", "src")


def _spend_on_reduction(call: Call, tile: Tile) -> None:
    """Each row's maximum or sum, broadcast to a block, on 2201."""
    bill, rows, strips = call.bill, tile.rows, repeats(tile.length)
    if tile.length < _LONG_ROW:
        bill.instruction("simple", rows, times=max(strips - 1, 1), crowd=min(strips, 2))
    elif tile.basic:
        bill.instruction("reduce_block", rows * strips)
    else:
        bill.for_each_row("reduce_block", rows, 8)
        bill.for_each_row("simple", rows * (strips > 8), strips - 8, crowd=2)
    bill.reduce_repeats(rows)
    bill.spend(Cost(2 - tile.basic), 8 * rows)


def _spend_with_statistic(call: Call, tile: Tile, *units: VectorUnit) -> None:
    """An operation of each row with a value of its own, on 2201."""
    blocks = ceil_div(tile.pitch, 8)
    for unit in units:
        if tile.basic or tile.nz:
            call.bill.instruction(unit, tile.rows, times=repeats(tile.pitch), crowd=2)
        elif tile.pitch < _SHORT_ROW:
            call.bill.instruction(unit, ceil_div(tile.rows, 8), times=blocks, crowd=crowding(blocks) + 1)
        else:
            call.bill.for_each_row(unit, tile.rows, repeats(tile.pitch), crowd=2)


def _spend(call: Call, tile: Tile, divides: bool, logarithm: bool = False) -> None:
    """The maxima, the powers and their sums, and then any division and logarithm."""
    bill, rows = call.bill, tile.rows
    if call.on_registers:
        bill.loop(Cost(0), rows, tile.length, stores=False, folds=True)
        bill.loop(Cost(1, 1), rows, tile.length, folds=True, joins=True)
        if divides:
            bill.loop(Cost(0, logarithm, 1), rows, tile.length, loads=2)
        if call.present("exp_max"):
            bill.loop(Cost(4, 1, depth=3), rows, 8, loads=2, joins=not divides)
        return
    bill.spend(Cost(0, 1), rows * tile.pitch)
    _spend_with_statistic(call, tile, "simple")
    for _ in range(2):
        _spend_on_reduction(call, tile)
    if divides:
        _spend_with_statistic(call, tile, "divide")
    if logarithm:
        _spend_with_statistic(call, tile, "transcendental", "simple")
    if call.present("exp_max"):
        bill.spend(Cost(4, 1), 8 * rows)
    statistics = call.present("sum", "max", "exp_max", "in_sum", "in_max")
    call.spend_on_casts(16 * rows, *statistics, *statistics[:2])


def _running(x: Array, in_sum: Array | None = None, in_max: Array | None = None) -> Results:
    """The powers of this tile, with the statistics of it and of the tiles before it."""
    own = _peak(x)
    peak = own if in_max is None else np.maximum(own, in_max)
    powers = np.exp(x - peak)
    found = {"dst": powers, "max": peak, "reduce_max": own, "sum": _total(powers)}
    if in_sum is not None:
        found["exp_max"] = np.exp(in_max - peak)
        found["sum"] += found["exp_max"] * in_sum
    return found


def softmax(call: Call, logarithm: bool, tile: Tile) -> None:
    """Also the first flash softmax, if it has earlier statistics. The library's logarithm is to base 10."""
    _check(call, tile)

    def function(x: Array, in_sum: Array | None = None, in_max: Array | None = None) -> Results:
        found = _running(x, in_sum, in_max)
        found["dst"] /= found["sum"]
        if in_sum is not None:
            found["exp_max"] *= in_sum / found["sum"]
        return found | {"dst": np.log10(found["dst"])} if logarithm else found

    _along_rows(call, tile, ("max", "sum", "exp_max"), function)
    _spend(call, tile, True, logarithm)
    call.need = needs.softmax(tile.rows, tile.pitch, call.size("src"))


def simple(call: Call, tile: Tile) -> None:
    _check(call, tile)
    _along_rows(call, tile, (), lambda x, in_sum, in_max: {"dst": np.exp(x - in_max) / in_sum})
    if call.on_registers:
        call.bill.loop(Cost(1, 1, 1), *tile[:2])
    else:
        call.bill.spend(Cost(0, 1), tile.rows * tile.pitch)
        _spend_with_statistic(call, tile, "simple", "divide")
        call.spend_on_casts(16 * tile.rows, "in_sum", "in_max")
    if call.size("src") == 2:
        call.need = needs.softmax(tile.rows, tile.pitch, 2)


def flash_v2(call: Call, tile: Tile) -> None:
    _check(call, tile)
    _along_rows(call, tile, ("max", "sum", "exp_max", "reduce_max"), _running)
    _spend(call, tile, False)
    call.need = needs.softmax_flash_v2(tile.rows, tile.pitch, call.size("src"), call.size("max"))


def flash_v3(call: Call, loops: int, alpha: float, tile: Tile) -> None:
    """Each eighth of a row is shifted by how far its mean lies from the row's, before the powers are taken."""
    _check(call, tile)
    rows, length = tile[:2]
    if length < 512 or length % 64 or alpha == 1 or (loops < 1 and call.present("in_mean")):
        call.refuse(
            "it needs rows of 512 elements or more in steps of 64, a loop_cnt from 1, and alpha below 1"
        )
    gain = np.float32(alpha / (1 - alpha))

    def function(x: Array, *earlier: Array) -> Results:
        # The manual's order: the first 512 elements count in runs of 64, and the others in runs of 8.
        head = x[:, :512].reshape(rows, _PARTS, 64).sum(axis=2)
        parts = (head + x[:, 512:].reshape(rows, -1, _PARTS, 8).sum(axis=(1, 3))) / (length // _PARTS)
        own = parts.mean(axis=1, keepdims=True)
        x = x - ((own - parts) * gain).repeat(length // _PARTS, axis=1)
        if not earlier:
            return _running(x) | {"mean": own}
        in_sum, in_max, in_mean = earlier
        mean = (own + in_mean * (loops - 1)) / loops
        shifted = _running(x + (own - mean) * gain, in_sum, in_max + (in_mean - mean) * gain)
        return shifted | {"mean": mean}

    _along_rows(call, tile, ("mean", "max", "sum", "exp_max"), function)
    call.bill.spend(PAIRED, rows * length)
    call.bill.reduction(rows, length)
    _spend(call, tile, False)
    call.need = needs.softmax(rows, length, 4, 2, 5)


def grad(call: Call, front: bool, tile: Tile) -> None:
    """With `front`, dst gets only each row's sum of `grad * src`."""
    _check(call, tile)

    def function(x: Array, gradient: Array) -> Results:
        total = _total(x * gradient)
        return {"dst": total if front else (gradient - total) * x}

    _along_rows(call, tile, (), function, small_dst=front)
    bill, rows, strips = call.bill, tile.rows, repeats(tile.length)
    if call.on_registers:
        bill.loop(Cost(1), rows, tile.length, loads=2, stores=False, folds=True)
        if not front:
            bill.loop(Cost(2), rows, tile.length, loads=2, joins=True)
    else:
        bill.spend(PAIRED if front else Cost(3, paired=3), rows * tile.pitch)
        bill.instruction("reduce_block", rows, times=strips)
        bill.instruction("simple", ceil_div(rows, 8), times=strips)
        bill.instruction("reduce_block", ceil_div(rows, 8))
        if not front:  # the sums are spread over their rows, a block of each at a time
            bill.instruction("simple", rows * strips, crowd=crowding(ceil_div(tile.pitch, 8)))
    call.need = needs.softmax_grad(tile.rows, tile.pitch, call.size("src"), front)


def has_bits(maxima: Array, bits: int) -> Array:
    matches: Array = maxima.view(f"u{maxima.itemsize}") == bits % (1 << 8 * maxima.itemsize)
    return matches


def adjust(call: Call, bits: int, to: Scalar, tile: Tile) -> None:
    """Rows whose maximum has these bits become `to`."""
    _check(call, tile)
    dst, value = _data(call, "dst", tile), element(to, call.type("dst"))
    shape = (-1, *[1] * (len(dst.shape) - 1))
    call.compute(
        [dst],
        [dst, _statistic(call, "max", tile, False)],
        lambda x, maxima: np.where(has_bits(maxima, bits).reshape(shape), value, x),
        lambda x, maxima: by_cell(x, maxima.reshape(shape)),
        floats=None,
    )
    call.bill.spend(Cost(2), 8 * tile.rows)
