"""A matmul tiling's time in closed form, wave by wave: a wave is one tile on every core."""

from collections import Counter, OrderedDict
from functools import lru_cache
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npusim.chip import Chip
from npusim.kernels.basics import REPEAT_FLOATS
from npusim.kernels.cube.costs import Costs, Cycles, Traffic, costs_of, softly_larger
from npusim.kernels.cube.loads import LINES
from npusim.kernels.matmul.finish import INWARD_BUFFERS, PIECE, piece_size
from npusim.kernels.matmul.order import Order
from npusim.kernels.matmul.tiling import Shape, Tiling
from npusim.tensors.shapes import ceil_div

_MOST_WAVES = 96  # later ones are taken to be like these
Table = NDArray[np.float64]


class Waves(NamedTuple):
    """By wave and core: the tile's size, as an index into `sizes`, and what its strips of A and B meet."""

    sizes: list[tuple[int, int, int]]
    size: NDArray[np.intp]  # -1 for an idle core
    misses: Table  # 1 if the strip is not in L2; the last axis is A and B
    sharers: Table  # cores that read the strip in this wave
    overflowing: Table  # by wave: 1 once L2 is full, so that stores push out earlier ones
    scale: float  # all the waves over those listed


class Price(NamedTuple):
    """One tile's cycles, or by wave and core. Pairs are for A and B."""

    steps: Cycles  # of the cube, if L1 always has data
    stall: Cycles
    last_steps: Cycles  # once the last panel is there
    store: Cycles  # these three have the fields of Traffic
    strips: Cycles
    first_panels: Cycles
    panels: Cycles  # how many
    holding: Cycles  # how long they stay in their slots


def rough_time_us(shape: Shape, size: int, out_size: int, tiling: Tiling, blocks: int, chip: Chip) -> float:
    """`size` and `out_size` are the bytes of an element of A and of C."""
    costs, parts = costs_of(chip, size), tiling.parts_of_k(shape.k)
    rates, slots, cores = costs.rates, tiling.l1_slots, min(blocks, chip.cube_cores)
    stored = 4 if len(parts) > 1 or shape.scaled_by == "vector" else out_size
    tile = (tiling.tile_m, tiling.tile_n, len(parts[0]))
    waves = _waves(shape, tile, tiling.order(shape, cores), size, stored, chip.l2_bytes)
    by_size = zip(*(_price(shape, sizes, tiling, stored, costs) for sizes in waves.sizes), strict=True)
    price = Price(*(np.array([*field, np.zeros(np.shape(field[0]))])[waves.size] for field in by_size))
    store, strips, first = (Traffic(*np.moveaxis(fields, -1, 0)) for fields in price[3:6])
    busy = waves.size >= 0

    # Of the cores that share a strip, only those that start at one place along K wait for one another.
    in_step = np.ceil(waves.sharers / tiling.starts(len(parts[0])))
    missing = waves.misses * in_step / waves.sharers
    if shape.groups:  # tiles of unlike heights put the cores out of step, so only the first reader waits
        missing[1:] /= waves.sharers[1:]
    own = np.maximum(strips.hit + missing * (strips.miss - strips.hit), strips.per_sharer * in_step)
    hbm = (strips.hbm * waves.misses / waves.sharers).sum((1, 2)) + waves.overflowing * store.hbm.sum(1)
    l2 = strips.l2.sum((1, 2)) + np.append(0, store.l2.sum(1)[:-1])
    shared = np.maximum(hbm, l2 + hbm * (1 - rates.hbm_rate / rates.l2_rate))  # a miss holds L2 as well
    queued = shared[:, None] * busy
    if shape.groups and len(shared) > 2:
        # Out of step, each core waits for the memories in proportion to its own time.
        alone = np.maximum(own.sum(2), price.steps)[:-1]
        queued[:-1] = shared[:-1].sum() * alone / alone.sum(0).max()
    loading = softly_larger(own.sum(2), queued)
    # A slot of L1 is filled, after a panel of the other operand, and emptied before it can be filled again.
    share = own / np.maximum(own.sum(2, keepdims=True) * price.panels, 1)
    latency = costs.miss_latency(float(hbm.sum() / np.maximum(loading, price.steps).max(1).sum()))
    filling = loading * share.sum(2) + np.where(waves.misses.any(2), latency, rates.hit_latency)
    round_trips = (price.panels * filling[..., None] + price.holding).max(2) / slots
    buffered = loading / np.maximum(price.panels.min(2), 1) * (slots - 1)
    pace = softly_larger(loading, round_trips) + np.maximum(price.stall - buffered, 0)
    cycles = softly_larger(price.steps + price.stall, np.maximum(pace, store.hit))

    # Nothing overlaps the first panels' arrival, nor the last panel's product and the last store.
    cold = np.minimum(first.hbm[0], strips.hbm[0]) / waves.sharers[0]
    arrival = np.maximum(np.maximum(first.miss[0].sum(1), cold.sum()), first.l2[0].sum()) + rates.hit_latency
    last = (np.maximum(busy.sum(0) - 1, 0), np.arange(cores))
    by_loads = softly_larger(loading[0], round_trips[0]) + rates.hit_latency + price.last_steps[0]
    ends = softly_larger(arrival + price.steps[0], by_loads) + price.stall[0] - price.stall[last]
    ends += cycles[1:].sum(0) * waves.scale
    ends += np.maximum(store.hit[last], store.l2.sum(1)[last[0]]) + rates.store_latency + rates.cube_latency
    total = ends.max() + (_adding_up(shape, len(parts), out_size, cores, costs) if len(parts) > 1 else 0)
    if shape.scaled_by == "vector" and len(parts) == 1:
        # The vector cores work on one tile while the cube works on the next.
        scaling = np.array([*(_scaling(m, n, costs) for m, n, _ in waves.sizes), 0])[waves.size]
        ends += scaling[last] + np.maximum(scaling - cycles, 0)[1:].sum(0) * waves.scale
        total = ends.max() + rates.cross_core_latency + rates.miss_latency + rates.store_latency
    return costs.microseconds(float(total) + costs.reading(len(shape.groups)), blocks)


def _price(shape: Shape, sizes: tuple[int, int, int], tiling: Tiling, stored: int, costs: Costs) -> Price:
    (m, n, k), (turns_a, turns_b) = sizes, shape.turns
    step, depths = min(tiling.l0_k, k), (min(tiling.l1_ka, k), min(tiling.l1_kb, k))
    apart = len(tiling.parts_of_k(shape.k)[0]) * (k < shape.k)
    a = (depths[0], shape.pitches[0], turns_a, False, apart)
    b = (depths[1], shape.pitches[1], turns_b, shape.nz_b, apart)
    load = costs.load(True, turns_a, m, step) + costs.load(False, turns_b, n, step)
    pace, mmad, store = (
        costs.step(m, n, step, load),
        costs.mmad(m, n, step),
        costs.write(m, n, shape.n, stored),
    )
    panels = [ceil_div(k, depth) for depth in depths]
    # A panel is let go once its last step is in L0, which runs two steps ahead of the cube.
    ahead = 2 * pace - load - costs.rates.local_latency
    return Price(
        k / step * pace,
        costs.stall(tiling.tile_m, tiling.tile_n, m, store.hit, mmad),
        min((k - 1) % depth + 1 for depth in depths) / step * pace,
        store,
        (costs.strip(m, k, *a), costs.strip(n, k, *b)),
        (costs.panel(m, *a), costs.panel(n, *b)),
        panels,
        [max(k / step * pace - count * ahead, k / step * load) for count in panels],
    )


@lru_cache(maxsize=64)
def _waves(shape: Shape, tile: tuple[int, int, int], order: Order, size: int, stored: int, l2: int) -> Waves:
    """Follow whole strips of A and B through an L2 that drops the least recently used."""
    tile_m, tile_n, part = tile
    all_waves = zip_longest(*map(order.tiles, range(order.cores)))
    sizes: dict[tuple[int, int, int], int] = {}
    cached: OrderedDict[object, int] = OrderedDict()
    held, rows, overflowing = 0, [], [0]
    row_tiles = shape.row_tiles(tile_m)

    def strips(layer: int, row: int, column: int) -> tuple[object, object]:
        return (layer, row), (layer, row_tiles[row][0], column)

    for wave in islice(all_waves, _MOST_WAVES):
        sharers = Counter(strip for place in wave if place for strip in strips(*place))
        missing = sharers.keys() - cached.keys()
        for place in wave:
            if place is None:
                rows.append((-1, 0, 0, 1, 1))
                continue
            layer, row, column = place
            m, n = row_tiles[row][2], min(tile_n, shape.n - column * tile_n)
            k = min(part, shape.k - layer // shape.batch * part)
            if shape.groups and m % LINES:  # so that there are few sizes to price
                m += LINES // 2 - m % LINES
            a, b = strips(*place)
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


def _scaling(m: int, n: int, costs: Costs) -> float:
    """A vector core's half of a tile: its way in, six passes, and its way out."""
    rates, elements = costs.rates, ceil_div(m, 2) * n
    calls = ceil_div(elements, PIECE) * (4 + 3 * min(ceil_div(n, REPEAT_FLOATS), ceil_div(m, 2)))
    moving = min(elements, PIECE) * (4 / rates.vector_hit_rate + 2 / rates.vector_store_rate)
    passes = 6 * elements / REPEAT_FLOATS * (1 + rates.bank_read_write)
    return moving + calls * (rates.vector_startup + rates.barrier) + passes


def _adding_up(shape: Shape, parts: int, out_size: int, cores: int, costs: Costs) -> float:
    """The barrier, and the vector cores' sum of the parts."""
    rates, outputs = costs.rates, shape.batch * shape.m * shape.n
    chunk = piece_size(outputs, 2 * cores)
    read = max(rates.copy_interval, rates.hit_burst + 4 * chunk / rates.vector_hit_rate)
    in_flight = INWARD_BUFFERS * min(PIECE // chunk, ceil_div(parts, INWARD_BUFFERS))
    read = max(
        read, (read + rates.hit_latency + 2 * rates.vector_startup) / in_flight, 4 * rates.vector_issue
    )
    reading = max(ceil_div(outputs, 2 * cores * chunk) * parts * read, parts * 4 * outputs / rates.l2_rate)
    writing = out_size * chunk / rates.vector_store_rate + rates.store_latency
    return (
        3 * rates.cross_core_latency + rates.hit_latency + reading + 4 * chunk / rates.ub_rate * 3 + writing
    )
