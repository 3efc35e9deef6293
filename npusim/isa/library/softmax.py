"""Softmax and its relatives, along rows, in float32. A row's statistic, such as its sum, fills a 32 B block."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from npusim.isa.library import needs
from npusim.isa.library.call import Call, Cost, by_cell
from npusim.isa.vector.checks import FLOATS
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.footprint import Array, Footprint

_FRACTAL = 16  # columns in a strip of NZ data
_PARTS = 8  # in which version 3 takes a row's mean

Results = dict[str, Array]


class Tile(NamedTuple):
    """Rows of `length` elements, padded to `pitch`. With `packed`, a statistic is one element, not a block."""

    rows: int
    length: int
    pitch: int
    nz: bool = False
    packed: bool = False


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


def _spend(call: Call, tile: Tile, cost: Cost, reductions: int) -> None:
    call.spend(cost, tile.rows * tile.pitch)
    for _ in range(reductions):
        call.spend_on_reduction(tile.rows, tile.length)
    if call.present("exp_max"):
        call.spend(Cost(4, 1), 8 * tile.rows)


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
    _spend(call, tile, Cost(1 + logarithm, 1 + logarithm, 1), 2)
    call.need = needs.softmax(tile.rows, tile.pitch, call.size("src"))


def simple(call: Call, tile: Tile) -> None:
    _check(call, tile)
    _along_rows(call, tile, (), lambda x, in_sum, in_max: {"dst": np.exp(x - in_max) / in_sum})
    _spend(call, tile, Cost(1, 1, 1), 0)
    if call.size("src") == 2:
        call.need = needs.softmax(tile.rows, tile.pitch, 2)


def flash_v2(call: Call, tile: Tile) -> None:
    _check(call, tile)
    _along_rows(call, tile, ("max", "sum", "exp_max", "reduce_max"), _running)
    _spend(call, tile, Cost(1, 1), 2)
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
    _spend(call, tile, Cost(2, 1), 3)
    call.need = needs.softmax(rows, length, 4, 2, 5)


def grad(call: Call, front: bool, tile: Tile) -> None:
    """With `front`, dst gets only each row's sum of `grad * src`."""
    _check(call, tile)

    def function(x: Array, gradient: Array) -> Results:
        total = _total(x * gradient)
        return {"dst": total if front else (gradient - total) * x}

    _along_rows(call, tile, (), function, small_dst=front)
    _spend(call, tile, Cost(1 if front else 3), 1)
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
    call.spend(Cost(2), 8 * tile.rows)
