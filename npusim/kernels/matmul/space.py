"""The matmul tilings that fit a chip."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from npusim.chip import Buffer, Chip
from npusim.kernels.cube.loads import LINE_BYTES, round_up, square_side
from npusim.kernels.cube.pipeline import L0_SLOTS, MOST_L1_SLOTS
from npusim.kernels.matmul.tiling import Shape, Tiling

_SIDES = (16, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512)
_DEEPEST_STEP = 512
_PANEL_BYTES = (128, 256, 512, 1024, 2048)  # of a line
_SWIZZLES = ((1, 0), (4, 0), (8, 0), (1, 1), (4, 1))
_SHORTEST_PART = 256  # of K


def tilings(shape: Shape, size: int, most_parts: int, chip: Chip) -> Iterator[tuple[Tiling, int]]:
    """Each with its number of blocks; `size` is the bytes of an element."""
    for tile in _tiles(shape, size, chip):
        for parted in _splits(tile, shape, most_parts, chip.cube_cores):
            orders = list(_orders(parted, shape, size, chip))
            for buffered, (order, blocks) in product(_buffers(parted, shape, size, chip), orders):
                yield replace(buffered, **order), blocks


def _tiles(shape: Shape, size: int, chip: Chip) -> Iterator[Tiling]:
    """Tiles of C, each with the deepest step that L0 has room for.

    A tile far smaller than both L0C and a core's share of C only adds traffic.
    """
    lanes, room = LINE_BYTES // size, chip.capacity(Buffer.L0C) // 4
    unit_m, unit_n = shape.line_units(lanes)
    share = shape.batch * round_up(shape.m, unit_m) * round_up(shape.n, unit_n) // chip.cube_cores
    tiles = [(m, n) for m in _sides(shape.m, unit_m) for n in _sides(shape.n, unit_n) if m * n <= room]
    least = min(share, max(m * n for m, n in tiles)) // 3
    for m, n in tiles:
        fitting = min(chip.capacity(Buffer.L0A) // m, chip.capacity(Buffer.L0B) // n) // (L0_SLOTS * size)
        if m * n >= least and fitting >= square_side(lanes):
            step = min(1 << fitting.bit_length() - 1, _DEEPEST_STEP, round_up(shape.k, square_side(lanes)))
            yield Tiling(m, n, step)


def _sides(size: int, unit: int) -> list[int]:
    whole = round_up(size, unit)
    return sorted({min(side, whole) for side in _SIDES if side % unit == 0})


def _splits(tile: Tiling, shape: Shape, most_parts: int, cores: int) -> Iterator[Tiling]:
    """K whole, and in as many parts as would keep all the cores busy, or half of them."""
    order = tile.order(shape, cores)
    spare = cores // (order.layers * order.down * order.across)
    wanted = {1, *(min(parts, most_parts, shape.k // _SHORTEST_PART) for parts in (spare, spare // 2))} - {0}
    for parts in sorted({len(replace(tile, split_k=parts).parts_of_k(shape.k)) for parts in wanted}):
        yield replace(tile, split_k=parts)


def _buffers(tile: Tiling, shape: Shape, size: int, chip: Chip) -> Iterator[Tiling]:
    """Panels of A and B that are within a factor of two of each other, in one to three slots."""
    k = len(tile.parts_of_k(shape.k)[0])
    depths = sorted({round_up(min(nbytes // size, k), tile.l0_k) for nbytes in _PANEL_BYTES})
    for slots, ka, kb in product(range(1, MOST_L1_SLOTS + 1), depths, depths):
        nbytes = slots * size * (tile.tile_m * ka + tile.tile_n * kb)
        balanced = ka == kb if slots == 1 else max(ka, kb) <= 2 * min(ka, kb)
        if balanced and nbytes <= chip.capacity(Buffer.L1):
            yield replace(tile, l1_ka=ka, l1_kb=kb, l1_slots=slots)


def _orders(tile: Tiling, shape: Shape, size: int, chip: Chip) -> Iterator[tuple[dict[str, int], int]]:
    """Ways to share out the tiles: on all the cores, and on the fewest that need no more waves."""
    order = tile.order(shape, chip.cube_cores)
    count = order.layers * order.down * order.across
    waves = -(-count // chip.cube_cores)
    fewest = -(-count // waves)
    if waves == 1:
        yield {}, count
        return
    walks = {(1, 0): None}
    if min(order.down, order.across) > 1:
        extents = (order.down, order.across)
        walks = {walk: None for walk in _SWIZZLES if walk[0] < extents[walk[1]]}
    for blocks, (swizzle, direction) in product(sorted({fewest, chip.cube_cores}), walks):
        yield {"swizzle": swizzle, "swizzle_direction": direction}, blocks
    if order.layers == 1:
        grids = [(rows, chip.cube_cores // rows) for rows in range(1, chip.cube_cores + 1)]
        rows, columns = min(
            grids, key=lambda grid: (-(-order.down // grid[0]) * -(-order.across // grid[1]), sum(grid))
        )
        yield {"swizzle_direction": 1, "grid_m": rows}, rows * columns
