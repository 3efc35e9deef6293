"""A convolution tiling's time in closed form, from what the busiest core does."""

from math import prod

from npusim.chip import Chip
from npusim.kernels.conv2d.tiling import Shape, Tiling
from npusim.kernels.cube.costs import costs_of, softly_larger
from npusim.tensors.shapes import ceil_div, round_up


def rough_time_us(shape: Shape, size: int, out_size: int, tiling: Tiling, blocks: int, chip: Chip) -> float:
    """`size` and `out_size` are the bytes of an element of x and of y."""
    costs, grid, cores = costs_of(chip, size), tiling.grid(shape), min(blocks, chip.cube_cores)
    rates, (rows, columns), waves = costs.rates, tiling.window(shape), ceil_div(prod(grid), cores)
    m, n, k = (
        rows * columns,
        min(tiling.tile_n, shape.filters),
        round_up(shape.channels, costs.lanes) * shape.taps,
    )
    step, groups = min(tiling.l0_k, k), ceil_div(shape.channels, tiling.l1_channels)
    load = costs.img2col(m, step, shape.stride) + costs.load(False, False, n, step)
    pace = costs.step(m, n, step, load)
    steps, store = k / step * pace, costs.write(m, n, shape.filters, out_size)
    stall = costs.stall(tiling.tile_m, tiling.tile_n, m, store.hit, costs.mmad(m, n, step))

    pixels = min(shape.extent(rows), shape.height) * min(
        shape.extent(columns) + shape.stride - 1, shape.width
    )
    patches = costs.strip(pixels, shape.channels, tiling.l1_channels, shape.channels, False)
    filter_length = shape.taps * shape.channels
    weights = costs.strip(n, filter_length, min(tiling.l1_channels, shape.channels), filter_length, False)
    kept = tiling.weight_slots % groups == 0
    weight_loads = min(waves, grid[0] * tiling.weight_slots // groups) if kept else waves
    sharers = min(cores, prod(grid[1:]))
    first_weights = max(weights.miss, sharers * weights.per_sharer)
    later_weights = max(weights.hit, sharers * weights.per_sharer) * (weight_loads - 1)
    # x comes from HBM for the first tile of filters only, but tiles of one wave wait for it together.
    missing = 1 if waves == 1 else 1 / min(grid[0], waves)
    own = waves * (patches.hit + missing * (patches.miss - patches.hit)) + first_weights + later_weights
    x_bytes = shape.batch * shape.height * shape.width * shape.channels * size
    hbm = (x_bytes + shape.filters * filter_length * size) / rates.hbm_rate
    l2 = prod(grid) * (patches.l2 + store.l2) + cores * weight_loads * weights.l2
    loading = max(own, hbm, l2)

    slots = tiling.l1_slots if kept else min(tiling.l1_slots, tiling.weight_slots)
    holding = waves * max(steps - groups * (2 * pace - load), k / step * load)
    loading = max(loading, (loading + waves * groups * rates.miss_latency + holding) / slots)
    first = max(patches.miss + first_weights, hbm / waves) / groups + rates.miss_latency + load
    by_cube = first + waves * max(steps + stall, store.hit) - max(stall, store.hit - steps)
    cycles = softly_larger(by_cube, loading + rates.miss_latency + steps / groups)
    return costs.microseconds(float(cycles) + store.hit + rates.store_latency, blocks)
