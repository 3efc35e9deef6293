"""Normalisations and their gradients, in float32. Means and variances are packed, one element for each row."""

from math import prod

import numpy as np

from npusim.isa.library import needs
from npusim.isa.library.call import Call, by_cell
from npusim.isa.library.costs import PAIRED, Cost, repeats
from npusim.isa.vector.checks import FLOATS
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.footprint import Array, Footprint
from npusim.tensors import DataType

_F32 = (DataType.FP32,)


def _float(scalar: Scalar, dtype: DataType = DataType.FP32) -> Array:
    return element(scalar, dtype).astype(np.float32)


def _moments(x: Array) -> tuple[Array, Array]:
    axes = tuple(range(1, x.ndim))
    mean = x.mean(axis=axes, keepdims=True)
    return mean, np.square(x - mean).mean(axis=axes, keepdims=True)


def _statistics(call: Call, rows: int, *roles: str) -> list[Footprint]:
    return [call.rows(role, rows, 1) for role in call.present(*roles)]


def _spend(call: Call, rows: int, length: int, whole: Cost, by_row: Cost, reductions: int) -> None:
    """On 2201 `whole` works on all the rows at once, and `by_row` on one at a time."""
    bill = call.bill
    call.spend_on_casts(rows * length, "dst", "src")
    if not call.on_registers:
        bill.spend(whole, rows * length)
        bill.by_rows(by_row, rows, length)
        bill.spend(Cost(2, 1, 1), rows)
        for _ in range(reductions):
            bill.reduction(rows, length)
    elif call.present("rstd"):  # a long, exact reciprocal for each row, and then only multiplications
        for _ in range(reductions):
            bill.loop(Cost(2), 1, rows * length)
            bill.loop(Cost(0), rows, 1, stores=False, folds=True)
        bill.loop(Cost(22, 1, 1, depth=9), rows, 1, stores=False)
        bill.loop(Cost(3), rows, length, loads=2, joins=True)
    else:
        for number in range(reductions):
            bill.loop(Cost(1 + 2 * number), rows, length, stores=False, folds=True, joins=number > 0)
        bill.loop(Cost(by_row.simple, 2, 1), rows, length, loads=3, joins=reductions > 0)


def _spend_on_rmsnorm(call: Call, rows: int, length: int) -> None:
    bill = call.bill
    call.spend_on_casts(rows * length, "dst", "src")
    if call.on_registers:
        bill.loop(Cost(1), rows, length, stores=False, folds=True)
        bill.loop(Cost(4, 1, 1), rows, length, loads=2)
        return
    bill.spend(Cost(1), rows * length)
    bill.sum_each_row(rows, length)
    bill.spend(Cost(3, 2), rows)
    bill.by_rows(Cost(1), rows, length)
    (bill.by_columns if repeats(length) < rows else bill.by_rows)(PAIRED, rows, length)


def rmsnorm(
    call: Call,
    epsilon: Scalar,
    main: tuple[int, int],
    tail: tuple[int, int],
    pitch: int,
    length: int,
    factor: float,
) -> None:
    """`main` is (chunks, rows in each) and `tail` is (first element, rows). `factor` makes a sum a mean."""
    if min(*main, *tail, length) < 0 or length > pitch:
        call.refuse("the tiling has a negative size, or an original_h_length above its h_length")
    call.alike("dst", "src", "gamma", among=FLOATS)
    call.positive(**{"the tiling's number of rows": prod(main) + tail[1], "original_h_length": length})
    floor = _float(epsilon, call.type("src"))

    def function(x: Array, gamma: Array) -> Array:
        mean = np.square(x[:, :length]).sum(axis=1, keepdims=True) * np.float32(factor)
        result: Array = x / np.sqrt(mean + floor) * gamma
        return result

    def spread(x: Array, gamma: Array) -> Array:
        return by_cell(x, gamma, x[:, :length].max(axis=1, keepdims=True))

    for start, rows in ((0, prod(main)), tail):
        if rows:
            dst, src = (call.rows(role, rows, pitch, pitch, start) for role in ("dst", "src"))
            call.compute([dst], [src, call.row("gamma", pitch)], function, spread)
    for rows in [main[1]] * min(main[0], 1 << 13) + [tail[1]]:
        if rows:
            _spend_on_rmsnorm(call, rows, pitch)
    call.need = needs.exactly(needs.rmsnorm(1, pitch, call.size("src")).least)


def layernorm(call: Call, rows: int, length: int, pitch: int, epsilon: Scalar, alpha: Scalar = 1) -> None:
    """The operands that are present decide which normalisation this is.

    With gx, the input is `alpha * src + gx`. With in_mean and in_variance, those are not worked out.
    """
    call.alike("dst", "src", "gx", among=FLOATS)
    call.alike("gamma", "beta", among=FLOATS)
    call.alike("mean", "variance", "rstd", "in_mean", "in_variance", among=FLOATS)
    call.padded_rows("src", rows, length, pitch)
    tiles, vectors = call.present("src", "gx"), call.present("gamma", "beta")
    known, wanted = call.present("in_mean", "in_variance"), call.present("mean", "variance", "rstd")
    floor, weight = _float(epsilon, call.type(wanted[0])), _float(alpha, call.type("src"))

    def function(*values: Array) -> tuple[Array, ...]:
        given = dict(zip(tiles + known + vectors, values, strict=True))
        x = weight * given["src"] + given["gx"] if "gx" in given else given["src"]
        mean, variance = (given["in_mean"], given["in_variance"]) if known else _moments(x)
        deviation = np.sqrt(variance + floor)
        found = {"mean": mean, "variance": variance, "rstd": 1 / deviation}
        y = given.get("gamma", 1) * ((x - mean) / deviation) + given.get("beta", 0)
        return (*(found[role] for role in wanted), y)

    sources = [call.rows(role, rows, length, pitch) for role in tiles] + _statistics(call, rows, *known)
    sources += [call.row(role, length) for role in vectors]
    call.compute(
        [*_statistics(call, rows, *wanted), call.rows("dst", rows, length, pitch)], sources, function
    )
    call.carry_padding("dst", "src", rows, length, pitch)
    by_row = Cost(2 + len(vectors) + ("rstd" in wanted and not known), paired=len(vectors))
    _spend(call, rows, pitch, Cost(4 if known else 7, paired=2), by_row, 2 * (not known))
    if "gx" in tiles and not call.on_registers:  # this one reduces row by row
        call.bill.for_each_row("reduce_repeat", 4 * rows, 1)
    call.need = needs.float_rows(rows, 2 * pitch) if known else needs.layernorm(rows, pitch)


def batchnorm(call: Call, batch: int, features: int, epsilon: Scalar) -> None:
    """Over the batch, for each feature. gamma and beta have an element for each member of the batch."""
    call.alike("dst", "mean", "variance", "src", "gamma", "beta", among=FLOATS)
    call.padded_rows("src", batch, features, features)
    floor = _float(epsilon, call.type("src"))

    def function(x: Array, gamma: Array, beta: Array) -> tuple[Array, ...]:
        mean, variance = _moments(x)
        return mean, variance, gamma * ((x - mean) / np.sqrt(variance + floor)) + beta

    dst, src = (call.grid(role, (features, 1), (batch, features)) for role in ("dst", "src"))
    sources = [src, call.row("gamma", batch), call.row("beta", batch)]
    call.compute([*_statistics(call, features, "mean", "variance"), dst], sources, function)
    _spend(call, batch, features, Cost(5, paired=2), Cost(4, paired=2), 0)
    call.need = needs.layernorm(features, batch)


def groupnorm(
    call: Call, batch: int, groups: int, channels: int, length: int, pitch: int, epsilon: Scalar
) -> None:
    """Each group has `channels` channels, and each channel is a padded row."""
    call.alike("dst", "mean", "variance", "src", "gamma", "beta", among=FLOATS)
    call.positive(n=batch, g=groups, d=channels)
    rows, floor = batch * groups, _float(epsilon, call.type("src"))
    call.padded_rows("src", rows * channels, length, pitch)

    def function(x: Array, *vectors: Array) -> tuple[Array, ...]:
        mean, variance = _moments(x)
        gamma, beta = (np.tile(vector, batch).reshape(rows, channels, 1) for vector in vectors)
        return mean[:, 0], variance[:, 0], gamma * ((x - mean) / np.sqrt(variance + floor)) + beta

    axes = (rows, channels * pitch), (channels, pitch), (length, 1)
    sources = [call.grid("src", *axes), *(call.row(role, groups * channels) for role in ("gamma", "beta"))]
    call.compute([*_statistics(call, rows, "mean", "variance"), call.grid("dst", *axes)], sources, function)
    call.carry_padding("dst", "src", rows * channels, length, pitch)
    _spend(call, rows, channels * pitch, Cost(3, paired=1), Cost(4, paired=2), 2)
    call.need = needs.layernorm(rows, channels * pitch)


def layernorm_grad(call: Call, rows: int, length: int, pitch: int, epsilon: Scalar) -> None:
    call.alike("dst", "res_for_gamma", "dy", "src", "variance", "mean", "gamma", among=FLOATS)
    call.padded_rows("src", rows, length, pitch)
    floor = _float(epsilon, call.type("src"))

    def function(dy: Array, x: Array, variance: Array, mean: Array, gamma: Array) -> tuple[Array, ...]:
        rstd = 1 / np.sqrt(variance + floor)
        normal, scaled = (x - mean) * rstd, dy * gamma
        slope = (scaled * normal).mean(axis=1, keepdims=True)
        direct = scaled - normal * slope
        return rstd * (direct - direct.mean(axis=1, keepdims=True)), normal

    dst, normal, dy, x = (
        call.rows(role, rows, length, pitch) for role in ("dst", "res_for_gamma", "dy", "src")
    )
    sources = [dy, x, *_statistics(call, rows, "variance", "mean"), call.row("gamma", length)]
    call.compute([dst, normal], sources, function)
    for role in ("dst", "res_for_gamma"):
        call.carry_padding(role, "src", rows, length, pitch)
    _spend(call, rows, pitch, Cost(10, paired=7), Cost(6, paired=1), 3)
    call.need = needs.float_rows(rows, 6 * pitch)


def layernorm_grad_beta(call: Call, rows: int, pitch: int) -> None:
    call.alike("gamma", "beta", "res_for_gamma", "dy", among=FLOATS)
    call.padded_rows("dy", rows, pitch, pitch)
    call.compute(
        _statistics(call, pitch, "gamma", "beta"),
        [call.grid(role, (pitch, 1), (rows, pitch)) for role in ("res_for_gamma", "dy")],
        lambda normal, dy: ((normal * dy).sum(axis=1, keepdims=True), dy.sum(axis=1, keepdims=True)),
    )
    call.spend_on_casts(rows * pitch, "res_for_gamma", "dy")
    call.bill.spend(Cost(3, paired=3), rows * pitch)
    call.need = needs.float_rows(rows, 8 // call.size("dy") * pitch)


def welford_update(call: Call, count: int, kept: int, reciprocal: float) -> None:
    """One more sample for each of `count` running means. Up to element `kept`, the others are copied."""
    call.alike("mean", "variance", "in_mean", "in_variance", among=_F32)
    call.alike("src", among=FLOATS)
    call.positive(ab_compute_length=count)

    def function(mean: Array, squares: Array, x: Array) -> tuple[Array, ...]:
        moved = mean + (x - mean) * np.float32(reciprocal)
        return moved, squares + (x - mean) * (x - moved)

    sources = [call.row(role, count) for role in ("in_mean", "in_variance", "src")]
    call.compute([call.row("mean", count), call.row("variance", count)], sources, function, by_cell)
    for role in ("mean", "variance") if kept > count else ():
        call.copy(*(call.row(side, kept - count, count) for side in (role, f"in_{role}")))
    call.spend_on_casts(count, "src")
    call.bill.spend(Cost(6, paired=5), count)
    call.need = needs.copies(2 if call.size("src") == 4 else 3, 4 * count)


def welford_finalize(
    call: Call, count: int, runs: tuple[tuple[int, int], ...], mean_factor: float, variance_factor: float
) -> None:
    """Join `count` running means. Each stands for `counts` samples, or else as `runs` of (samples, length) say."""
    call.alike("mean", "variance", "in_mean", "in_variance", among=_F32)
    call.positive(ab_length=count)
    if runs and (sum(length for _, length in runs) != count or min(map(min, runs)) < 0):
        call.refuse(f"head_count_length and tail_count_length must add up to ab_length, which is {count:,}")

    def function(means: Array, squares: Array, counts: Array | None = None) -> tuple[Array, ...]:
        weights = (np.repeat(*np.transpose(runs)) if counts is None else counts).astype(np.float32)
        mean = (weights * means).sum() * np.float32(mean_factor)
        return mean, (squares.sum() + (weights * np.square(means - mean)).sum()) * np.float32(variance_factor)

    sources = [call.row(role, count) for role in call.present("in_mean", "in_variance", "counts")]
    call.compute([call.row("mean", 1), call.row("variance", 1)], sources, function)
    call.bill.spend(Cost(7), count)
    for _ in range(2):
        call.bill.reduction(1, count)
    call.need = needs.copies(4, 4 * count)
