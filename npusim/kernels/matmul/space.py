"""The matmul tilings that fit a chip."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from npusim.chip import Buffer, Chip
from npusim.kernels.basics import MOST_BLOCKS
from npusim.kernels.cube.columns import BIAS_BYTES, SCALE_BYTES, SCALE_SLOTS
from npusim.kernels.cube.loads import LINE_BYTES, square_side
from npusim.kernels.cube.pipeline import MOST_L1_SLOTS, deepest_step
from npusim.kernels.matmul.tiling import LARGEST_HANDED_TILE, Shape, Tiling
from npusim.tensors.shapes import ceil_div, round_up
from npusim.timing.cache import LINE

_SIDES = (16, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512)
_WIDE_SIDES = (640, 768, 1024)  # fewer of the lines that they read are shared with the next tile
_DEEPEST_STEP = 512
_PANEL_BYTES = (128, 256, 512, 1024, 2048)  # of a line
_SWIZZLES = ((1, 1), (4, 0), (8, 0), (4, 1), (8, 1))  # and (1, 0), the default
_MANY_WAVES = 6  # with fewer, the order of the tiles matters little
_STAGGERED_FROM = 96  # rows
_FEWEST_STARTS = 3  # along K; with fewer, staggered cores only fetch more at once
_SHORTEST_PART = 256  # of K


def tilings(shape: Shape, size: int, most_parts: int, chip: Chip) -> Iterator[tuple[Tiling, int]]:
    """Each with its number of blocks; `size` is the bytes of an element."""
    widest = _widest(shape, chip)
    # The vector cores finish the parts of K, bias and scales included, so those set no limit.
    for tile in _tiles(shape, size, _WIDE_SIDES[-1] if most_parts > 1 and shape.scaled_by else widest, chip):
        for parted in _splits(tile, shape, most_parts, chip.cube_cores):
            if tile.tile_n > widest and parted.split_k == 1:
                continue
            orders = list(_orders(parted, shape, chip))
            for buffered, (order, blocks) in product(_buffers(parted, shape, size, chip), orders):
                tiling = replace(buffered, **order)
                if not tiling.stagger or tiling.starts(len(tiling.parts_of_k(shape.k)[0])) >= _FEWEST_STARTS:
                    yield tiling, blocks


def _tiles(shape: Shape, size: int, widest: int, chip: Chip) -> Iterator[Tiling]:
    """Tiles of C, each with the deepest step that L0 has room for.

    A tile far smaller or thinner than both L0C and a core's share of C allow only adds traffic.
    """
    lanes, room = LINE_BYTES // size, chip.capacity(Buffer.L0C) // 4
    (unit_m, unit_n), unit_k = shape.line_units(lanes), square_side(lanes)
    heights = shape.groups or (shape.m,)
    padded_m = shape.batch * sum(round_up(height, unit_m) for height in heights)
    share = padded_m * round_up(shape.n, unit_n) // chip.cube_cores
    is_misaligned = shape.turns[1] and not shape.nz_b and shape.n * size % LINE
    widths = [n for n in _sides(shape.n, unit_n, _SIDES + _WIDE_SIDES * bool(is_misaligned)) if n <= widest]
    if shape.scaled_by == "vector":
        room = min(room, LARGEST_HANDED_TILE)
    traffic = {
        (m, n): 1 / m + 1 / n
        for m, n in product(_sides(max(heights), unit_m), widths)
        if m * n <= room and deepest_step(m, n, size, chip) >= unit_k
    }
    if not traffic:
        return
    usual = min((cost for (m, n), cost in traffic.items() if m * n <= share), default=max(traffic.values()))
    least = min(share, max(m * n for m, n in traffic)) // 3
    for (m, n), cost in traffic.items():
        if m * n >= least and cost <= 1.5 * usual:
            step = 1 << deepest_step(m, n, size, chip).bit_length() - 1
            yield Tiling(m, n, min(step, _DEEPEST_STEP, round_up(shape.k, unit_k)))


def _widest(shape: Shape, chip: Chip) -> int:
    """A tile's bias must fit the bias table, and its scales the Fixpipe buffer."""
    return min(
        chip.capacity(Buffer.BT) // BIAS_BYTES if shape.cube_bias else _WIDE_SIDES[-1],
        chip.capacity(Buffer.FB) // SCALE_BYTES if shape.scaled_by == "fixpipe" else _WIDE_SIDES[-1],
    )


def _sides(size: int, unit: int, offered: tuple[int, ...] = _SIDES) -> list[int]:
    """Of several sides that need as many tiles, only the shortest and the powers of two."""
    sides = sorted({min(side, round_up(size, unit)) for side in offered if side % unit == 0})
    shortest = {ceil_div(size, side): side for side in reversed(sides)}
    return [side for side in sides if side in shortest.values() or side.bit_count() == 1]


def _splits(tile: Tiling, shape: Shape, most_parts: int, cores: int) -> Iterator[Tiling]:
    """K whole, and in as many parts as would keep all the cores busy, or half of them."""
    order = tile.order(shape, cores)
    spare = cores // (order.layers * order.down * order.across)
    wanted = {1, *(min(parts, most_parts, shape.k // _SHORTEST_PART) for parts in (spare, spare // 2))} - {0}
    for parts in sorted({len(replace(tile, split_k=parts).parts_of_k(shape.k)) for parts in wanted}):
        yield replace(tile, split_k=parts)


def _buffers(tile: Tiling, shape: Shape, size: int, chip: Chip) -> Iterator[Tiling]:
    """Panels in two slots, A's and B's within a factor of two; equal ones in three; and the deepest in one."""
    k = len(tile.parts_of_k(shape.k)[0])
    depths = sorted({round_up(min(nbytes // size, k), tile.l0_k) for nbytes in _PANEL_BYTES})
    waves = tile.order(shape, chip.cube_cores).waves
    bias = tile.tile_n * BIAS_BYTES * shape.cube_bias
    room = chip.capacity(Buffer.L1) - tile.tile_n * SCALE_BYTES * SCALE_SLOTS * (shape.scaled_by == "fixpipe")

    def fitting(slots: int, pairs: Iterable[tuple[int, int]]) -> list[Tiling]:
        return [
            replace(tile, l1_ka=ka, l1_kb=kb, l1_slots=slots)
            for ka, kb in pairs
            if slots * (size * (tile.tile_m * ka + tile.tile_n * kb) + bias) <= room
            and slots <= waves * ceil_div(k, min(ka, kb))
        ]

    equal = [(depth, depth) for depth in depths]
    yield from fitting(1, equal)[-1:]
    yield from fitting(2, (pair for pair in product(depths, depths) if max(pair) <= 2 * min(pair)))
    yield from fitting(MOST_L1_SLOTS, equal)


def _orders(tile: Tiling, shape: Shape, chip: Chip) -> Iterator[tuple[dict[str, int], int]]:
    """Ways to share out the tiles, on the fewest cores that need no more waves, and on all."""
    cores = min(chip.cube_cores, MOST_BLOCKS) if shape.scaled_by == "vector" else chip.cube_cores
    order = tile.order(shape, cores)
    count, extents = order.layers * order.down * order.across, (order.down, order.across)
    fewest = ceil_div(count, order.waves)
    if fewest < cores:
        yield {}, fewest
    # Cores that read one tall strip of A in step would wait their turns.
    if order.down == 1 < order.across and tile.tile_m >= _STAGGERED_FROM:
        yield {"stagger": 1}, fewest
    if count < cores:
        return
    yield {}, cores
    if order.waves > 1 and min(extents) > 1:
        for swizzle, direction in _SWIZZLES if order.waves >= _MANY_WAVES else _SWIZZLES[:2]:
            if swizzle < extents[direction]:
                yield {"swizzle": swizzle, "swizzle_direction": direction}, cores
    if order.waves >= _MANY_WAVES and order.layers == 1:
        grids = [(rows, cores // rows) for rows in range(1, cores + 1)]
        rows, columns = min(
            grids,
            key=lambda grid: (ceil_div(order.down, grid[0]) * ceil_div(order.across, grid[1]), sum(grid)),
        )
        yield {"swizzle_direction": 1, "grid_m": rows}, rows * columns
