"""Reductions and running sums along one axis of a matrix, and picking or sorting along rows."""

from collections.abc import Callable, Collection
from math import ceil, log
from typing import NamedTuple

import numpy as np

from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.isa.library import needs
from npusim.isa.library.call import Call
from npusim.isa.library.costs import PAIRED, Cost, repeats
from npusim.isa.vector.checks import FLOATS, NUMBERS, REPEAT
from npusim.program.footprint import Array
from npusim.tensors import DataType

_SORTED_AT_ONCE = 32
_FLAGS = (DataType.UINT8, DataType.FP32)


class Reduction(NamedTuple):
    function: Callable[..., Array]
    dtypes: Collection[DataType]
    adds: bool = False


REDUCTIONS = {
    "sum": Reduction(np.sum, (DataType.FP32, DataType.INT32), True),
    "mean": Reduction(np.mean, (DataType.FP32,), True),
    "prod": Reduction(np.prod, (DataType.FP32,), True),
    "max": Reduction(np.max, NUMBERS),
    "min": Reduction(np.min, NUMBERS),
    "any": Reduction(np.max, _FLAGS),
    "all": Reduction(np.min, _FLAGS),
}


def along_axis(
    call: Call, kind: str, first: int, last: int, along_last: bool, padded: bool, reuses: bool
) -> None:
    """Rows are padded to a block if the caller says so, but never where the library works on registers."""
    function, dtypes, adds = REDUCTIONS[kind]
    call.alike("dst", "src", among=dtypes)
    size = call.size("src")
    dense = not padded or (call.on_registers and kind in ("sum", "max", "min"))
    pitch = last if dense else round_up(last, call.per_block("src"))
    if call.on_registers:
        call.positive(rows=first, columns=last)
    else:
        call.padded_rows("src", first, last, pitch)
    axes = [(first, pitch), (last, 1)][:: 1 if along_last else -1]
    dst = call.rows("dst", axes[0][0], 1)
    call.compute([dst], [call.grid("src", *axes)], lambda x: function(x, axis=1, keepdims=True))
    if call.on_registers and along_last:
        _spend_on_trees(call, first, last)
    elif call.on_registers:  # rows are folded in pairs, and then what is left
        call.bill.spend(Cost(1), first * last // 2 + 1, size, 2)
        if first > 2:
            call.bill.spend(Cost(2), first * last // 4 + 1, size, 2)
    elif not along_last:
        _spend_on_halving(call, first, pitch)
        call.bill.spend(Cost(1), pitch, size)
    elif not adds:
        call.bill.instruction("simple", first, size, repeats(last, size), crowd=min(repeats(last, size), 2))
        call.bill.reduce_repeats(first, size)
    elif last * size <= REPEAT:
        call.bill.instruction("reduce_repeat", first, size)
    else:
        _spend_on_halving(call, repeats(last, size), first * REPEAT // size)
        call.bill.spend(Cost(not reuses), first * last // 2, size)
        call.bill.reduce_repeats(first, size)
    if not reuses:
        call.need = needs.reduction(first, last, size, along_last, adds)


def _spend_on_halving(call: Call, parts: int, count: int) -> None:
    """Fold `parts` of `count` elements into one."""
    for halving in range(1, (parts - 1).bit_length() + 1):
        call.bill.spend(PAIRED, ceil_div(parts, 1 << halving) * count, call.size("src"))


def _spend_on_trees(call: Call, rows: int, length: int) -> None:
    """On registers a row is folded as a tree, so no step waits long for another."""
    size = call.size("src")
    if (strips := repeats(length, size)) > 1:
        call.bill.loop(Cost(1), 1, rows * strips * REPEAT // size, size)
    call.bill.loop(Cost(0), rows, 1, size, stores=False, folds=True)


def _pairwise_sum(x: Array) -> Array:
    """Neighbours are added first, as on the chip."""
    while x.shape[1] > 1:
        x = np.pad(x, ((0, 0), (0, x.shape[1] % 2)))
        x = x[:, ::2] + x[:, 1::2]
    return x


def row_sums(call: Call, rows: int, length: int, pitch: int, mean: bool, widens: bool) -> None:
    call.alike("dst", "src", among=FLOATS)
    call.padded_rows("src", rows, length, pitch)
    call.compute(
        [call.rows("dst", rows, 1)],
        [call.rows("src", rows, length, pitch)],
        lambda x: _pairwise_sum(x) * (1 / length if mean else 1),
        floats=np.float32 if widens else None,
    )
    if call.on_registers:
        _spend_on_trees(call, rows, length)
    else:
        call.spend_on_casts(rows * pitch, *["src"] * widens)
        call.bill.sum_each_row(rows, length, 4 if widens else call.size("src"))
        call.bill.spend(Cost(mean), rows)
    call.need = needs.row_sum(length, call.size("src"))


def xor_sum(call: Call, count: int) -> None:
    call.alike("dst", "src0", "src1", among=(DataType.INT16,))
    call.positive(count=count)
    sources = [call.row("src0", count), call.row("src1", count)]
    call.compute(
        [call.row("dst", 1)], sources, lambda a, b: np.clip((a ^ b).sum(), -(1 << 15), (1 << 15) - 1)
    )
    call.bill.spend(Cost(5, paired=3), count, 2)
    call.bill.reduction(1, count)
    call.need = needs.exactly(needs.copies(3, 2 * count).most)


def cumsum(call: Call, rows: int, length: int, along_last: bool) -> None:
    call.alike("dst", "last_row", "src", among=FLOATS)
    call.padded_rows("src", rows, length, length)
    dst, src = (call.rows(role, rows, length) for role in ("dst", "src"))
    axis = int(along_last)
    call.compute([dst], [src], lambda x: x.cumsum(axis), lambda tags: np.maximum.accumulate(tags, axis))
    if call.present("last_row"):
        call.copy(call.row("last_row", length), call.row("dst", length, (rows - 1) * length))
    call.spend_on_casts(rows * length, "dst", "src")
    steps, width = (length, rows) if along_last else (rows, length)
    if call.on_registers:  # each sum waits for the one before it
        call.bill.loop(Cost(0), repeats(width), steps * REPEAT // 4, folds=True)
        for _ in range(3 * along_last):  # there, back, and out of the scratch space
            call.bill.spend(Cost(0), rows * length)
    else:
        call.bill.instruction("simple", repeats(width), times=steps, crowd=2)
        call.bill.instruction("transpose", ceil_div(rows * length, 128), call.size("src"), 2 * along_last)
    call.need = needs.cumsum(rows, length, call.size("src"), along_last)


def _order(x: Array, descending: bool) -> Array:
    """Ties keep their order, and NaN comes first."""
    if x.dtype.kind in "iu":
        return np.argsort(~x if descending else x, axis=-1, kind="stable")
    return np.lexsort((-x if descending else x, ~np.isnan(x)), axis=-1)


def _spend_on_sorting(call: Call, rows: int, length: int, kept: int) -> None:
    """Each row is sorted in runs, which are merged four at a time; then values and indices are parted."""
    runs, size = ceil_div(length, _SORTED_AT_ONCE), call.size("src")
    merges = ceil(log(runs, 4))
    call.bill.for_each_row("sort", rows * (1 + merges), runs, size)
    if not call.on_registers:  # four merged runs are copied back, a block at a time
        call.bill.for_each_row("simple", rows * ((runs.bit_length() - 1) // 2), length * 8 // BLOCK)
    call.bill.for_each_row("simple", 2 * rows, repeats(kept, 8))


def top_k(call: Call, rows: int, pitch: int, length: int, k: int, largest: bool, small: bool) -> None:
    """A row's padding competes too. In small mode the results are packed, and each row has indices of its own."""
    call.alike("dst", "src", among=() if call.on_registers else FLOATS)
    call.positive(k=k)
    call.padded_rows("src", rows, length, pitch)
    if k > length or pitch % _SORTED_AT_ONCE or (small and pitch != _SORTED_AT_ONCE):
        call.refuse(
            f"it needs k up to n, and an inner of {'' if small else 'a multiple of '}{_SORTED_AT_ONCE}"
        )
    extras = call.present("src_index", "finish")
    sources = [call.rows("src", rows, pitch)]
    sources += [
        call.rows(role, rows, 1) if role == "finish" else call.rows(role, rows, pitch, pitch * small)
        for role in extras
    ]

    def function(x: Array, *others: Array) -> tuple[Array, ...]:
        given, order = dict(zip(extras, others, strict=True)), _order(x, largest)[:, :k]
        indices = np.take_along_axis(given["src_index"], order, 1) if "src_index" in given else order
        return np.take_along_axis(x, order, 1), np.where(given.get("finish", False), length, indices)

    results = [
        call.rows(role, rows, k, k if small else round_up(k, call.per_block(role)))
        for role in ("dst", "dst_index")
    ]
    call.compute(results, sources, function)
    if small:  # all the rows at once
        call.bill.instruction("sort", rows, call.size("src"))
        call.bill.instruction("simple", rows, times=2)
    else:
        _spend_on_sorting(call, rows, pitch, k)
    call.need = top_k_need(rows, pitch, small)


def top_k_need(rows: int, pitch: int, small: bool) -> needs.Need:
    """Pairs of a score and an index, twice for merging, and the indices themselves."""
    return needs.exactly(12 * rows * pitch if small else 20 * pitch)


def sort(call: Call, count: int, descending: bool) -> None:
    call.needs_registers()
    call.alike("dst", "src")
    call.alike("dst_index", "src_index")
    call.positive(count=count)

    def function(x: Array, indices: Array | None = None) -> tuple[Array, ...]:
        order = _order(x, descending)
        return x[order], order if indices is None else indices[order]

    results = [call.row(role, count) for role in call.present("dst", "dst_index")]
    call.compute(results, [call.row(role, count) for role in call.present("src", "src_index")], function)
    _spend_on_sorting(call, 1, round_up(count, BLOCK), count)
