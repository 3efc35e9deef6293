"""An attention tiling's time in closed form, from what the busiest block's cube and vector cores do."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer, Chip
from npusim.kernels.attention.tiling import Shape, Tiling, first_half
from npusim.kernels.basics import REPEAT_FLOATS
from npusim.kernels.cube.costs import Costs, costs_of, softly_larger
from npusim.kernels.cube.loads import LINES
from npusim.kernels.rows import sweeps
from npusim.tensors.shapes import ceil_div, round_up


class VectorPrice(NamedTuple):
    """A step's cycles on a vector core."""

    weigh: float  # these two are the vector unit's alone
    accumulate: float
    weighing: float  # these two include the copies that nothing hides
    accumulating: float
    pace: float


def rough_time_us(shape: Shape, tiling: Tiling, blocks: int, chip: Chip) -> float:
    costs, cores = costs_of(chip, 2), min(blocks, chip.cube_cores)
    steps = _busiest(shape, Tiling(tiling.tile_q, tiling.tile_keys), cores)
    prices = np.array([_price(shape, tiling, *kind, cores, costs) for kind in steps])
    counts = np.array(list(steps.values()))
    cube, vector, chain, weighing = counts @ prices
    # A step is a chain of four stages, and as many steps as there are slots are under way at once.
    if tiling.lookahead:
        pace = softly_larger(softly_larger(cube, vector), chain / tiling.slots)
        cycles = pace + (chain - max(cube, vector)) / counts.sum()
    else:
        cycles = chain - (vector - weighing) * (1 - 1 / counts.sum())
    compulsory = 4 * shape.heads * (shape.queries + shape.keys) * shape.head_dim / costs.rates.hbm_rate
    return costs.microseconds(float(max(cycles, compulsory)), blocks)


@lru_cache(maxsize=64)
def _busiest(shape: Shape, tiling: Tiling, cores: int) -> Counter[tuple[int, int, bool]]:
    """The steps of the core with the most scores, counted by rows, keys and whether each is its queries' last."""

    def seen(core: int) -> Counter[tuple[int, int]]:
        blocks = tiling.query_blocks(shape, core, cores)
        return Counter((rows, shape.last_key(top + rows - 1) + 1) for _, top, rows in blocks)

    loads = map(seen, {0, cores // 2, cores - 1})
    busiest = max(loads, key=lambda load: sum(rows * keys * count for (rows, keys), count in load.items()))
    steps: Counter[tuple[int, int, bool]] = Counter()
    for (rows, keys), count in busiest.items():
        whole, last = divmod(keys - 1, tiling.tile_keys)
        steps[rows, tiling.tile_keys, False] += count * whole
        steps[rows, last + 1, True] += count
    return +steps


def _price(
    shape: Shape, tiling: Tiling, rows: int, keys: int, is_last: bool, cores: int, costs: Costs
) -> tuple[float, float, float, float]:
    """One step's cycles on the cube core, on a vector core, from end to end, and in `weigh` alone."""
    rates, dim, panel = costs.rates, shape.head_dim, min(tiling.panel_keys(shape), keys)
    (qk_step, pv_step), pieces = tiling.l0_k(shape), keys / panel
    one_panel = product_cycles(rows, panel, dim, qk_step, False, costs)
    k_or_v, p = (
        costs.read(panel, dim, dim).times(pieces),
        costs.read(rows, keys, round_up(keys, REPEAT_FLOATS)),
    )
    # A head's keys come from HBM once, but the blocks that work on it in one wave all wait for that.
    waves = shape.heads * shape.queries / (tiling.tile_q * cores)
    missing = min(max(tiling.tile_q / shape.queries, 1 / waves), 1)
    fetch = k_or_v.hit + missing * (k_or_v.miss - k_or_v.hit)
    scores = costs.write(rows, panel, tiling.tile_keys, 4).times(pieces)
    products = costs.write(rows, dim, shape.padded_dim, 4)
    qk = max(pieces * one_panel, scores.hit, fetch) + one_panel
    pv = p.hit + max(product_cycles(rows, dim, keys, pv_step, True, costs), fetch) + rates.hit_latency
    shared = cores * (2 * (k_or_v.l2 + p.l2 + scores.l2 + products.l2))
    cube = max(pv + qk - min(scores.hit, pv) / 2, scores.hit + products.hit, shared)

    price = vector_price(shape, tiling, rows, keys, is_last, costs)
    hand_over = rates.cross_core_latency + rates.store_latency + rates.hit_latency
    chain = qk + price.weighing + pv + products.hit + price.accumulating + 3 * hand_over
    return cube, price.pace, chain, price.pace - price.accumulate


@lru_cache(maxsize=1024)
def product_cycles(m: int, n: int, k: int, step: int, turned: bool, costs: Costs) -> float:
    """The cube's time if L1 has the data; `turned` is about the right operand."""
    depth = min(step, k)
    return (
        k
        / depth
        * costs.step(m, n, depth, costs.load(True, False, m, depth) + costs.load(False, turned, n, depth))
    )


@lru_cache(maxsize=1024)
def vector_price(
    shape: Shape, tiling: Tiling, rows: int, keys: int, is_last: bool, costs: Costs
) -> VectorPrice:
    rates, dim, half = costs.rates, shape.value_dim, first_half(rows)
    strips = ceil_div(half, tiling.strip_rows)
    wide, deep = (half * round_up(columns, LINES) / REPEAT_FLOATS for columns in (keys, dim))
    bands = ceil_div(keys, REPEAT_FLOATS)
    masked = min(bands, 2) if shape.causal and is_last else 0
    call = rates.vector_startup + rates.barrier
    by_key, by_value = (len(sweeps(ceil_div(half, strips), columns, columns)) for columns in (keys, dim))
    weigh = strips * (10 + 3 * by_key + 2 * masked) * call + half * (
        3 * bands + 2 * masked + 2 * rates.vector_reduce
    )
    weigh += wide * (2 + rates.vector_transcendental + 2 * rates.bank_read_write)
    accumulate = strips * (3 + by_value) * call + 2 * deep * (1 + rates.bank_read_write)
    if is_last:
        accumulate += strips * (2 + by_value) * call + deep * (1 + rates.vector_divide)
    sources = ((keys, tiling.tile_keys), (dim, shape.padded_value_dim))  # float32, so two elements each
    inward = [costs.read(half, 2 * columns, 2 * pitch, Buffer.UB).hit for columns, pitch in sources]
    outward = costs.write(half, keys, tiling.tile_keys, 2, Buffer.UB).hit
    weighing = max(weigh, inward[0]) + (min(weigh, inward[0]) + outward) / strips
    accumulating = max(accumulate, inward[1]) + min(accumulate, inward[1]) / strips
    return VectorPrice(weigh, accumulate, weighing, accumulating, max(weigh + accumulate, sum(inward)))
