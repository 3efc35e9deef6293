"""A matmul tiling's time in closed form, wave by wave: a wave is one tile on every core."""

from npusim.chip import Chip
from npusim.kernels.cube.costs import Costs
from npusim.kernels.matmul.tiling import Shape, Tiling


def rough_time_us(shape: Shape, size: int, out_size: int, tiling: Tiling, blocks: int, chip: Chip) -> float:
    costs, order = Costs(chip, size), tiling.order(shape, blocks)
    m, n, k = min(tiling.tile_m, shape.m), min(tiling.tile_n, shape.n), len(tiling.parts_of_k(shape.k)[0])
    ta, tb = shape.turns
    load = costs.load(True, ta, m, tiling.l0_k) + costs.load(False, tb, n, tiling.l0_k)
    steps = costs.step(m, n, tiling.l0_k, load) * k / tiling.l0_k
    reads = costs.strip(m, k, tiling.l1_ka, shape.m if ta else shape.k, ta).plus(
        costs.strip(n, k, tiling.l1_kb, shape.n if tb else shape.k, tb)
    )
    waves = -(-order.layers * order.down * order.across // blocks)
    return costs.microseconds(
        waves * (max(steps, reads.hit) if tiling.l1_slots > 1 else steps + reads.hit), blocks
    )
