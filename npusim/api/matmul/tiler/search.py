"""Choosing the base tile and the use of L1 for each split, by a rough count of one caller's cycles."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from npusim.api.matmul.sides import (
    LINE,
    MX_DEPTH,
    QUANT_BYTES,
    RESULT_BYTES,
    Side,
    accumulator_bytes,
    bias_bytes,
)
from npusim.api.matmul.tiler.enums import ScheduleType
from npusim.api.matmul.tiler.request import FREE, NoTiling, Request, Sizes
from npusim.api.matmul.tiler.splits import Split, ranked_splits
from npusim.api.matmul.validity import plain_sides
from npusim.chip import Buffer
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.timing.rates import rates_of

_DEEPEST_STREAM = 4  # base tiles along K in one slab
_WIDEST_GROUP = 16


class Choice(NamedTuple):
    cycles: float
    split: Split
    a: Side
    b: Side
    n_first: bool
    l0_buffers: int


def best_choice(request: Request) -> Choice:
    for splits in ranked_splits(request):
        choices = (choice for split in splits for choice in _choices(request, split))
        best = min(choices, key=lambda choice: (choice.cycles, prod(choice.split.counts)), default=None)
        if best is not None:
            return best
    buffers = [Buffer.L0A, Buffer.L0B, Buffer.L0C, Buffer.L1]
    buffers += [Buffer.BT] * request.has_bias + [Buffer.UB] * request.c.in_ub
    rooms = ", ".join(f"{request.room(buffer):,} B of {buffer.name}" for buffer in buffers)
    raise NoTiling(f"no base tile fits {rooms}; check set_fix_split and set_buffer_space")


def _choices(request: Request, split: Split) -> Iterator[Choice]:
    orders = (False, True) if _may_reorder(request) else (bool(request.n_first),)
    for base_m, base_n in _base_tiles(request, split.single):
        room = request.room(Buffer.L1) - (bias_bytes(base_n, request.bias_bytes) if request.has_bias else 0)
        if min(request.a.bits, request.c.bits) <= 8 and not request.is_scaled:
            room -= base_n * QUANT_BYTES
        if request.is_scaled or request.is_sparse:
            room -= ceil_div(room, 5 if request.is_sparse else 4 * request.a.bits + 1)  # for their tables
        fitted = _fit_k(request, base_m, base_n, split.single[2], room)
        if fitted is None:
            continue
        a, b, l0_buffers = fitted
        if request.schedule == ScheduleType.N_BUFFER_33:
            yield from _three_by_three(request, split, a, b, l0_buffers, room)
            continue
        for n_first in orders:
            for held_a, held_b in _l1_uses(request, a, b, split.single, n_first, room):
                cycles = _cycles(request, held_a, held_b, split.single, n_first) * split.handicap
                yield Choice(cycles, split, held_a, held_b, n_first, l0_buffers)


def _three_by_three(
    request: Request, split: Split, a: Side, b: Side, l0_buffers: int, room: int
) -> Iterator[Choice]:
    """All of A stays in L1, as at most 3 x 3 tiles, and B passes it a column of tiles at a time."""
    rows, k_tiles = ceil_div(split.single[0], a.base), ceil_div(split.single[2], a.base_k)
    a, b = a.buffered(rows * k_tiles, rows, k_tiles), b.buffered(2 * k_tiles, 1, k_tiles)
    if max(rows, k_tiles) <= 3 and a.depth * a.tile_bytes + b.depth * b.tile_bytes <= room:
        yield Choice(
            _cycles(request, a, b, split.single, False) * split.handicap, split, a, b, False, l0_buffers
        )


def _may_reorder(request: Request) -> bool:
    """A script that names an order, or takes its tiles into UB, finds their places from their numbers."""
    return request.n_first is None and not request.c.in_ub


def _base_tiles(request: Request, single: Sizes) -> Iterator[tuple[int, int]]:
    """For each height, the greatest width that fits; tiles inside another are left out."""
    fixed = FREE not in request.base[:2]
    elements = request.room(Buffer.L0C) // RESULT_BYTES // (2 if _in_pairs(request) and not fixed else 1)
    if request.c.in_ub:
        elements = min(elements, 8 * request.room(Buffer.UB) // request.c.bits // (1 if fixed else 2))
    longest = request.room(Buffer.L0A) // (4 * BLOCK * 2)  # leaves four fractals of K, twice
    least_k = ceil_div(single[2], 3) if request.schedule == ScheduleType.N_BUFFER_33 else request.base[2]
    if least_k > 0:
        longest = min(
            longest, 8 * request.room(Buffer.L0A) // (round_up(least_k, _k_unit(request)) * request.a.bits)
        )
    widest = min(longest, request.room(Buffer.BT) // RESULT_BYTES) if request.has_bias else longest
    if request.has_bias and request.base[1] * RESULT_BYTES > request.room(Buffer.BT):
        return
    widths, best = _bases(request, 1, single[1], widest), 0
    for height in _bases(request, 0, single[0], longest):
        width = next((width for width in widths if height * width <= elements), 0)
        if width > best:
            best = width
            yield height, width


def _bases(request: Request, axis: int, size: int, most: int) -> list[int]:
    """From large to small. They divide the size if any can."""
    if request.base[axis] != FREE:
        return [request.base[axis]]
    given, unit = (request.a, request.b)[axis], LINE
    k_is_rows = given.transposed != bool(axis)
    if given.nz or given.position is not Buffer.GM or (k_is_rows and (given.bits == 4 or request.is_scaled)):
        unit = max(unit, given.lanes)
    if axis and request.c.nz and request.c.bits == 8:
        unit = max(unit, BLOCK)
    bases = range(min(round_up(size, unit), most) // unit * unit, 0, -unit)
    return [base for base in bases if size % base == 0] or sorted(
        {round_up(ceil_div(size, ceil_div(size, base)), unit) for base in bases}, reverse=True
    )


def _k_unit(request: Request) -> int:
    return MX_DEPTH if request.is_scaled else max(LINE, request.a.lanes * (2 if request.is_sparse else 1))


def _in_pairs(request: Request) -> bool:
    return request.schedule == ScheduleType.OUTER_PRODUCT


def _fit_k(request: Request, base_m: int, base_n: int, k: int, l1: int) -> tuple[Side, Side, int] | None:
    """The deepest tiles that fit twice, or else once; and how often."""
    unit, fixed = _k_unit(request), request.base[2]
    if request.schedule == ScheduleType.N_BUFFER_33 and fixed == FREE:
        fixed = round_up(ceil_div(k, 3), unit)
    a, b = plain_sides(*request.inputs, base_m, base_n, unit)
    for copies in (2, 1):
        units = min(
            request.room(Buffer.L0A) // a.tile_bytes,
            request.room(Buffer.L0B) // b.tile_bytes,
            l1 // (a.tile_bytes + b.tile_bytes),
        )
        deepest = units // copies * unit
        if deepest >= max(fixed, 1):
            deepest = 1 << deepest.bit_length() - 1 if deepest < k else deepest  # rows start on whole sectors
            base_k = min(deepest, round_up(k, unit)) if fixed == FREE else fixed
            return *plain_sides(*request.inputs, base_m, base_n, base_k), copies
    return None


def _l1_uses(
    request: Request, a: Side, b: Side, single: Sizes, n_first: bool, room: int
) -> Iterator[tuple[Side, Side]]:
    """Each side either streams through L1 or stays there over all of K. All are valid for MDL too."""
    k_tiles = ceil_div(single[2], a.base_k)
    swept, grouped = (b, a) if n_first else (a, b)
    widest = _WIDEST_GROUP if _may_reorder(request) else 2 if _in_pairs(request) else 1
    widest = min(ceil_div(single[not n_first], grouped.base), widest)

    def streaming(side: Side, step_k: int) -> Side:
        return side._replace(depth=2 * step_k, step_k=step_k)

    def staying(side: Side, step: int) -> Side:
        return side._replace(depth=step * k_tiles, step=step, step_k=k_tiles)

    def spare(side: Side) -> int:
        return room - side.depth * side.tile_bytes

    uses = []
    if step_k := min(room // (2 * (a.tile_bytes + b.tile_bytes)), _DEEPEST_STREAM, k_tiles):
        uses.append((streaming(swept, step_k), streaming(grouped, step_k)))
    if step := min(spare(staying(swept, 1)) // (k_tiles * grouped.tile_bytes), widest):
        uses.append((staying(swept, 1), staying(grouped, step)))
    if step_k := min(spare(staying(grouped, 1)) // (2 * swept.tile_bytes), _DEEPEST_STREAM, k_tiles):
        uses.append((streaming(swept, step_k), staying(grouped, 1)))
    if _in_pairs(request):
        uses = [use for use in uses if use[1].step > 1] or uses
    for one, other in [use for use in uses if min(use[0].depth, use[1].depth) > 0] or [(swept, grouped)]:
        yield (other, one) if n_first else (one, other)


def _cycles(request: Request, a: Side, b: Side, single: Sizes, n_first: bool) -> float:
    rates, (m, n, k) = rates_of(request.chip), single
    rows, columns, k_tiles = ceil_div(m, a.base), ceil_div(n, b.base), ceil_div(k, a.base_k)
    steps = rows * columns * k_tiles
    fractals = ceil_div(m, LINE) * ceil_div(n, LINE) * ceil_div(k, a.lanes)
    cube = fractals * (rates.cube_float32 if a.bits == 32 else 1) + steps * rates.cube_interval
    into_l0 = columns * a.nbytes(m, k) / rates.l1_to_l0a_rate + rows * b.nbytes(n, k) / rates.l1_to_l0b_rate
    into_l0 += 2 * steps * rates.local_interval

    into_l1, first_tiles = 0.0, 0.0
    groups = ceil_div(rows, a.step) if n_first else ceil_div(columns, b.step)
    for side, size, own, uses, is_grouped in (
        (a, m, rows, columns, n_first),
        (b, n, columns, rows, not n_first),
    ):
        cached = min(side.norm_buffers(k_tiles)[0] / (k_tiles * side.step), 1)
        reads = cached * (1 if is_grouped or own == 1 else groups) + (1 - cached) * uses
        bursts = k * own if side.k_is_rows else size * k_tiles
        once = bursts * rates.hit_burst + side.nbytes(size, k) / rates.nd2nz_rate
        into_l1 += reads * max(once, own * k_tiles * rates.copy_interval)
        first_tiles += once / (own * k_tiles)

    store = m * columns * rates.store_burst + m * n * request.c.bits / 8 / rates.cube_store_rate
    waits = rows * columns * (rates.store_latency + rates.cube_latency)
    stages = (cube + store + waits, into_l0, into_l1)
    # Stages never overlap perfectly, so less work in the others still counts for something.
    return rates.miss_latency + first_tiles + max(stages) + sum(stages) / 8


def accumulators(request: Request, choice: Choice) -> int:
    """How many results L0C holds, for a kernel that uses no unit flag."""
    return min(request.room(Buffer.L0C) // accumulator_bytes(choice.a.base, choice.b.base), 2)
