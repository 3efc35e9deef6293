"""A matmul tiling's time in closed form, wave by wave: a wave is one tile on every core."""

from collections import Counter, OrderedDict
from functools import lru_cache
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.chip import Chip
from npusim.kernels.cube.costs import Costs, Traffic, softly_larger
from npusim.kernels.matmul.kernel import sum_chunk
from npusim.kernels.matmul.order import Order
from npusim.kernels.matmul.tiling import Shape, Tiling

_MOST_WAVES = 192  # later ones are taken to be like these
Table = NDArray[np.float64]


class Waves(NamedTuple):
    """By wave and core: the tile's size, as an index into `sizes`, and what its strips of A and B meet."""

    sizes: list[tuple[int, int, int]]
    size: NDArray[np.intp]  # one past `sizes` for an idle core
    misses: Table  # 1 if the strip is not in L2; the last axis is A and B
    sharers: Table  # cores that read the strip in this wave
    overflowing: Table  # by wave: 1 once L2 is full, so that stores push out earlier ones
    scale: float  # all the waves over those listed


def rough_time_us(shape: Shape, size: int, out_size: int, tiling: Tiling, blocks: int, chip: Chip) -> float:
    """`size` and `out_size` are the bytes of an element of A and of C."""
    costs, parts = Costs(chip, size), tiling.parts_of_k(shape.k)
    rates, slots, cores = costs.rates, tiling.l1_slots, min(blocks, chip.cube_cores)
    stored = 4 if len(parts) > 1 else out_size
    tile = (tiling.tile_m, tiling.tile_n, len(parts[0]))
    waves = _waves(shape, tile, tiling.order(shape, cores), size, stored, chip.l2_bytes)
    prices = [_price(shape, sizes, tiling, stored, costs) for sizes in waves.sizes]
    reads = np.array([*(price[0] for price in prices), np.zeros((2, 5))])[waves.size]
    hit, miss, l2, hbm, per_sharer = np.moveaxis(reads, -1, 0)
    rest = np.array([*(price[1] for price in prices), np.zeros(10)])[waves.size]
    steps, stall, store, store_l2, store_hbm, last_steps = np.moveaxis(rest[..., :6], -1, 0)
    panels, holding = rest[..., 6:8], rest[..., 8:]

    own = np.maximum(hit + waves.misses * (miss - hit), per_sharer * waves.sharers)
    from_hbm = (hbm * waves.misses / waves.sharers).sum((1, 2)) + waves.overflowing * store_hbm.sum(1)
    shared = np.maximum(from_hbm, l2.sum((1, 2)) + store_l2.sum(1))[:, None] * (steps > 0)
    loading = np.maximum(own.sum(2), shared)
    latency = rates.hit_latency + waves.misses * (rates.miss_latency - rates.hit_latency)
    # A slot of L1 is filled, then emptied, before it can be filled again.
    filling = loading[..., None] * (1 if slots == 1 else own / np.maximum(own.sum(2, keepdims=True), 1))
    round_trips = (filling + panels * latency + holding).max(2) / slots
    buffered = loading / np.maximum(panels.min(2), 1) * (slots - 1)
    pace = np.maximum(np.maximum(loading, round_trips) + np.maximum(stall - buffered, 0), store)
    cycles = softly_larger(steps + stall, pace)

    # Nothing overlaps the first panels' arrival, nor the last panel's product and the last store.
    shares = own[0] / np.maximum(own[0].sum(1, keepdims=True), 1)
    first = loading[0] * (shares / np.maximum(panels[0], 1)).sum(1) + rates.miss_latency
    count = (steps > 0).sum(0)
    last = (np.maximum(count - 1, 0), np.arange(cores))
    by_cube = first + steps[0] + stall[0]
    by_loads = np.maximum(pace[0], loading[0] + rates.miss_latency) + last_steps[last]
    ends = cycles[1:].sum(0) * waves.scale + softly_larger(by_cube, by_loads) - stall[last]
    ends += np.maximum(store[last], store_l2.sum(1)[last[0]]) + rates.store_latency + rates.cube_latency
    total = ends.max() + (_adding_up(shape, len(parts), out_size, cores, costs) if len(parts) > 1 else 0)
    return costs.microseconds(float(total), blocks)


def _price(
    shape: Shape, sizes: tuple[int, int, int], tiling: Tiling, stored: int, costs: Costs
) -> tuple[tuple[Traffic, Traffic], list[float]]:
    (m, n, k), (turns_a, turns_b), step, rates = sizes, shape.turns, tiling.l0_k, costs.rates
    a = costs.strip(m, k, tiling.l1_ka, shape.m if turns_a else shape.k, turns_a)
    b = costs.strip(n, k, tiling.l1_kb, shape.n if turns_b else shape.k, turns_b)
    step = min(step, k)
    load = costs.load(True, turns_a, m, step) + costs.load(False, turns_b, n, step)
    pace, mmad, store = (
        costs.step(m, n, step, load),
        costs.mmad(m, n, step),
        costs.write(m, n, shape.n, stored),
    )
    stall = costs.stall(tiling.tile_m, tiling.tile_n, m, store.hit, mmad)
    panels = [-(-k // depth) for depth in (tiling.l1_ka, tiling.l1_kb)]
    # A panel is let go once its last step is in L0, which runs two steps ahead of the cube.
    ahead = 2 * pace - load - rates.local_latency
    holding = [max(k / step * pace - count * ahead, k / step * load) for count in panels]
    tail = min((k - 1) % depth + 1 for depth in (tiling.l1_ka, tiling.l1_kb))
    last_steps = load + tail / step * pace
    steps = k / step * pace
    return (a, b), [steps, stall, store.hit, store.l2, store.hbm, last_steps, *panels, *holding]


@lru_cache(maxsize=64)
def _waves(shape: Shape, tile: tuple[int, int, int], order: Order, size: int, stored: int, l2: int) -> Waves:
    """Follow whole strips of A and B through an L2 that drops the least recently used."""
    tile_m, tile_n, part = tile
    all_waves = zip_longest(*map(order.tiles, range(order.cores)))
    sizes: dict[tuple[int, int, int], int] = {}
    cached: OrderedDict[object, int] = OrderedDict()
    held, rows, overflowing = 0, [], [0]
    for wave in islice(all_waves, _MOST_WAVES):
        tiles = [place for place in wave if place]
        sharers = Counter(
            strip for layer, row, column in tiles for strip in ((0, layer, row), (1, layer, column))
        )
        missing = sharers.keys() - cached.keys()
        for place in wave:
            if place is None:
                rows.append((-1, 0, 0, 1, 1))
                continue
            layer, row, column = place
            m, n = min(tile_m, shape.m - row * tile_m), min(tile_n, shape.n - column * tile_n)
            k = min(part, shape.k - layer // shape.batch * part)
            a, b = (0, layer, row), (1, layer, column)
            rows.append(
                (sizes.setdefault((m, n, k), len(sizes)), a in missing, b in missing, sharers[a], sharers[b])
            )
            for key, nbytes in ((a, m * k * size), (b, n * k * size), ((place,), m * n * stored)):
                held += nbytes - cached.pop(key, 0)
                cached[key] = nbytes
        overflowing.append(overflowing[-1] or held > l2)
        while held > l2:
            held -= cached.popitem(last=False)[1]
    table = np.array(rows, np.float64).reshape(-1, order.cores, 5)
    scale = max(order.waves - 1, 1) / max(len(table) - 1, 1)
    index = table[..., 0].astype(np.intp)
    return Waves(list(sizes), index, table[..., 1:3], table[..., 3:], np.array(overflowing[1:], float), scale)


def _adding_up(shape: Shape, parts: int, out_size: int, cores: int, costs: Costs) -> float:
    """The barrier, and the vector cores' sum of the parts."""
    rates, outputs = costs.rates, shape.batch * shape.m * shape.n
    chunk = sum_chunk(outputs, 2 * cores)
    read = max(rates.copy_interval, rates.hit_burst + 4 * chunk / rates.vector_hit_rate)
    read = max(read, (read + rates.hit_latency + 2 * rates.vector_startup) / 4, 4 * rates.vector_issue)
    reading = max(-(-outputs // (2 * cores * chunk)) * parts * read, parts * 4 * outputs / rates.l2_rate)
    writing = out_size * chunk / rates.vector_store_rate + rates.store_latency
    return (
        3 * rates.cross_core_latency + rates.hit_latency + reading + 4 * chunk / rates.ub_rate * 3 + writing
    )
