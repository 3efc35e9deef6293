"""The ways to share a product among callers, from the safest for a script to the least safe."""

from collections import defaultdict
from itertools import product
from math import prod
from typing import NamedTuple

from npusim.api.matmul.sides import LINE, MX_DEPTH
from npusim.api.matmul.tiler.request import FREE, NoTiling, Request, Sizes
from npusim.chip import Buffer
from npusim.isa.draft import BLOCK, ceil_div, round_up

# Where base tiles cannot divide a size, callers still get equal parts unless that is this many times slower.
_RAGGED_HANDICAP = 4
_MX_COLUMNS = 128  # narrower parts would fetch their scales a few bytes at a time


class Split(NamedTuple):
    single: Sizes
    counts: Sizes
    handicap: int


def ranked_splits(request: Request) -> list[list[Split]]:
    """Groups of equally safe splits, the safest first."""
    shape = request.shape
    if request.batch.get("batch_num"):
        return [[Split(shape, (1, 1, 1), 1)]]
    callers = min(request.callers, request.chip.vector_cores)
    may_split_k = request.splits_k and not (request.has_bias or request.c.in_ub)
    options = [_sizes(request, axis, callers if axis < 2 or may_split_k else 1) for axis in range(3)]
    groups: dict[tuple[int, ...], list[Split]] = defaultdict(list)
    for sm, sn, sk in product(*options):
        counts = ceil_div(shape[0], sm), ceil_div(shape[1], sn), ceil_div(shape[2], sk)
        if prod(counts) > callers and FREE in request.single[:2]:
            continue
        uneven_parts, uneven_tiles, handicap = 0, 0, 1
        for size, single, base in zip(shape, (sm, sn, sk), request.base, strict=True):
            unit = LINE if base == FREE else base
            if size % unit == 0:
                uneven_parts += size % single > 0
                uneven_tiles += single % unit > 0
            elif size % single:
                handicap *= _RAGGED_HANDICAP
        is_odd = callers % 2 == 0 and prod(counts) % 2 == 1
        # A result in UB is copied out in whole tiles, and a launch of used_core_num // 2 loses an odd caller.
        first = (
            (uneven_parts, uneven_tiles, is_odd) if request.c.in_ub else (is_odd, uneven_parts, uneven_tiles)
        )
        rank = (
            _cuts_a_plain_copy(request, counts),
            _cuts_padded_rows(request, counts),
            *first,
            _is_wide(request, (sm, sn)),
        )
        groups[rank].append(Split((sm, sn, sk), counts, handicap))
    if not groups:
        raise NoTiling(
            f"the single-core sizes that were asked for need more than the {callers:,} callers of set_dim"
        )
    return [groups[rank] for rank in sorted(groups)]


def _cuts_a_plain_copy(request: Request, counts: Sizes) -> bool:
    """Kernels bring an NZ input on to the chip with one copy, which is right only if it has all its rows."""
    *outers, k = request.shape
    return any(
        count > 1 and 0 < given.nz * outer * k * given.bits // 8 <= request.room(given.position) // 2
        for given, outer, count in zip(request.inputs, outers, counts, strict=False)
        if given.position is not Buffer.GM
    )


def _cuts_padded_rows(request: Request, counts: Sizes) -> bool:
    """Kernels find their rows of an ND_ALIGN result by N, as if it had no padding."""
    return request.c.pads_rows and counts[0] > 1 and request.shape[1] * request.c.bits % (8 * BLOCK) > 0


def _is_wide(request: Request, single: tuple[int, int]) -> bool:
    """Kernels that fix the tile and take it into UB often find its place as if there were one line of tiles."""
    across = 0 if request.n_first else 1
    return request.c.in_ub and FREE != request.base[across] < single[across]


def _sizes(request: Request, axis: int, most_parts: int) -> list[int]:
    """What one caller may get of an axis."""
    size, base, fixed = request.shape[axis], request.base[axis], request.single[axis]
    if fixed != FREE:
        if axis == 2 and fixed < size and most_parts == 1:
            raise NoTiling("to split K, call enable_multi_core_split_k(True), with C in GM and no bias")
        sizes = {min(fixed, size)}
    else:
        needed = max(request.alignment[axis], 1)
        fractal = _nz_unit(request, axis)
        parts = range(1, min(most_parts, ceil_div(size, LINE)) + 1)
        units = {needed, fractal, LINE, max(base, LINE)}
        sizes = {min(round_up(ceil_div(size, count), unit), size) for count in parts for unit in units - {1}}
        sizes |= {size // count for count in parts if size % count == 0}
        low, high = request.smallest[axis], request.largest[axis]
        sizes |= {bound for bound in (low, high) if 0 < bound < size and most_parts > 1}
        sizes = {
            single
            for single in sizes
            if (single == size or single % needed == single % fractal == 0)
            and min(low, size) <= single <= (size if high == FREE else high)
        }
        if not sizes:
            raise NoTiling(f"no single_core_{'mnk'[axis]} meets set_single_range and set_align_split")
    if not (roomy := [single for single in sorted(sizes, reverse=True) if round_up(single, LINE) >= base]):
        raise NoTiling(
            f"set_fix_split asks for base_{'mnk'[axis]} {base:,}, but a caller has only {max(sizes):,}"
        )
    return roomy


def _nz_unit(request: Request, axis: int) -> int:
    """A caller's part of an NZ matrix starts on a fractal, as does one of 4 bits or with a table."""
    a, b, c = request.a, request.b, request.c
    if request.is_scaled and axis:
        return _MX_COLUMNS if axis == 1 else MX_DEPTH
    if request.is_sparse and axis:
        return LINE if axis == 1 else 2 * a.lanes
    if a.bits == 4 and not (a.nz or b.nz or c.nz):
        return LINE
    spanning = ((a, c), (b, c), (a, b))[axis]
    unit = 8 * BLOCK // c.bits if c.pads_rows and axis == 1 else 1  # or its padding would reach the next part
    return max([unit, *(max(LINE, 8 * BLOCK // matrix.bits) for matrix in spanning if matrix.nz)])
