"""A paged attention tiling's time, from following the panels of one core through its three units."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice

from npusim.chip import Chip
from npusim.kernels.attention.cost import product_cycles, vector_price
from npusim.kernels.attention.tiling import Shape, Step, first_half
from npusim.kernels.cube.costs import Costs, Traffic, costs_of
from npusim.kernels.paged.merge import jobs
from npusim.kernels.paged.tiling import PagedTiling, Stretch
from npusim.tensors.shapes import ceil_div

_SHARPNESS = 8
_MOST_STEPS = 16  # later ones are taken to be like these


def rough_time_us(
    shape: Shape,
    lengths: tuple[int, ...],
    block_size: int,
    tiling: PagedTiling,
    blocks: int,
    chip: Chip,
) -> float:
    costs, shares = costs_of(chip, 2), tiling.shares(shape, lengths, blocks)
    rates, rereads = costs.rates, ceil_div(shape.queries, tiling.tile_q)

    def size(stretches: list[Stretch]) -> int:
        """Keys, and as many more for each step as take as long as starting it."""
        counts = [stretch.stop - stretch.first_key for stretch in stretches]
        return sum(count + 32 * ceil_div(count, tiling.tile_keys) for count in counts)

    busiest, all_keys = max(shares.by_core, key=size), sum(lengths) * shape.heads // len(lengths)
    crowd = all_keys * rereads / sum(stretch.stop - stretch.first_key for stretch in busiest)

    @cache
    def read(keys: int, for_scores: bool) -> Traffic:
        columns, rows = shape.head_dim if for_scores else shape.value_dim, min(keys, block_size)
        pitch = shape.head_dim if shape.is_latent else columns
        traffic = costs.read(rows, columns, pitch).times(keys / rows)
        if shape.is_latent and not for_scores:  # the keys have brought them into L2
            return traffic._replace(miss=traffic.hit, hbm=0)
        return traffic._replace(hbm=keys * columns * 2 / rates.hbm_rate / rereads)

    @cache
    def holding(keys: int, for_scores: bool) -> float:
        """The cores are in step, so they wait for HBM together."""
        traffic = read(keys, for_scores)
        alone = traffic.hit + (traffic.miss - traffic.hit) / min(rereads, 1 + len(busiest) // 2)
        # Scores, probabilities and products each go into L2 and out again, and take its time from the misses.
        passed = min(tiling.tile_q, shape.queries) * keys * (12 + 8 * shape.value_dim / tiling.tile_keys)
        shared = max(traffic.hbm + for_scores * (not tiling.on_chip) * passed / rates.l2_rate, traffic.l2)
        return float(max(alone, crowd * shared))

    def load(keys: int, for_scores: bool) -> tuple[float, float]:
        """A panel comes page by page, so only the wait for one page hides the latency."""
        rows = min(block_size, tiling.panel_keys(shape))
        page = read(rows, for_scores)
        latency = page.hit + costs.miss_latency(1) * bool(page.hbm) - holding(rows, for_scores)
        return holding(keys, for_scores), max(latency, rates.hit_latency)

    def finish(stretches: list[Stretch]) -> float:
        steps = list(islice(tiling.steps_of(stretches), _MOST_STEPS))
        scale = size(stretches) / sum(step.keys + 32 for step in steps)
        followed, tail = _follow(shape, tiling, steps, load, costs)
        # The nearer a core comes to its own rate, the less it can make up for a wait.
        alone = scale * sum(read(step.keys, use).miss for step in steps for use in uses)
        limits = max((followed - tail) * scale, compulsory), alone
        return float(sum(limit**_SHARPNESS for limit in limits) ** (1 / _SHARPNESS)) + tail

    uses = (True,) if tiling.reuses_keys(shape) else (True, False)
    compulsory = all_keys * 2 * (shape.head_dim + shape.value_dim * (not shape.is_latent)) / rates.hbm_rate
    most_varied = max(shares.by_core, key=lambda stretches: (len(stretches), size(stretches)))
    cycles = max(finish(busiest), finish(most_varied) if most_varied is not busiest else 0)
    cycles += costs.reading(len(lengths)) + costs.reading(1)  # the lengths, then the first page
    if shares.cut:
        merges = list(jobs(shares.cut, shape, 2 * blocks))
        job = max(merges, key=lambda job: len(job.parts) * job.rows * job.cols)
        calls = (
            11 + ceil_div(job.cols, 64) + min(job.rows * job.cols // 64, (len(job.parts) - 1).bit_length())
        )
        each = calls * (rates.vector_startup + rates.barrier) + len(job.parts) * job.rows * job.cols / 12
        cycles += 2 * rates.cross_core_latency + rates.hit_latency + ceil_div(len(merges), 2 * blocks) * each
    return costs.microseconds(cycles, blocks)


def _follow(
    shape: Shape,
    tiling: PagedTiling,
    steps: list[Step],
    load: Callable[[int, bool], tuple[float, float]],
    costs: Costs,
) -> tuple[float, float]:
    """When the last output is stored, and how long that is after the last panel has arrived.

    `load` gives the cycles for which a panel holds its pipe, and those from then until it is there.
    """
    rates, panel = costs.rates, tiling.panel_keys(shape)
    l0_scores, l0_values = tiling.l0_k(shape)
    on_chip = tiling.on_chip
    sending = rates.cross_core_latency + (rates.local_latency if on_chip else rates.store_latency)

    def panels(step: Step) -> list[int]:
        return [min(panel, step.keys - first) for first in range(0, step.keys, panel)]

    rounds, reuses = tiling.rounds(shape, steps), tiling.reuses_keys(shape)
    waiting: deque[tuple[int, bool]] = deque()
    free = deque([0.0] * tiling.l1_slots)  # since when
    arrivals: deque[float] = deque()
    weighed: deque[float] = deque()
    loader = cube = vector = arrived = 0.0

    def fetch(uses: Iterable[tuple[Step, bool]] = ()) -> None:
        nonlocal loader, arrived
        waiting.extend((keys, for_scores) for step, for_scores in uses for keys in panels(step))
        while waiting and free:
            start, (cycles, latency) = max(loader, free.popleft()), load(*waiting.popleft())
            loader = start + cycles
            arrived = loader + latency
            arrivals.append(arrived)

    fetch(next(rounds))
    blocks = 0  # of queries
    for step, for_scores in tiling.schedule(steps):
        price = vector_price(shape, tiling, step.rows, step.keys, step.is_last, costs)
        if on_chip and not for_scores:
            cube = max(cube, weighed.popleft())
        elif not for_scores:
            loader = max(loader, weighed.popleft()) + costs.read(step.rows, step.keys, tiling.tile_keys).hit
            cube = max(cube, loader + rates.hit_latency, arrived)  # a flag waits for all earlier copies
            fetch(next(rounds, ()))
        elif step.is_first and not step.is_direct:
            if blocks and not blocks % tiling.q_blocks(shape):  # the next batch comes into L1
                cube = max(max(loader, cube) + costs.miss_latency(1), arrived)
            blocks += 1
        for keys in panels(step):
            n, k, depth = (
                (keys, shape.head_dim, l0_scores) if for_scores else (shape.value_dim, keys, l0_values)
            )
            if for_scores or not reuses:
                cube = max(cube, arrivals.popleft())
            cube += product_cycles(step.rows, n, k, depth, not for_scores, costs)
            if not (for_scores and reuses):
                free.append(cube)
                fetch()
        columns = min(panel, step.keys) if for_scores else shape.value_dim
        if step.part is not None and step.is_last and not for_scores:  # its weights go to GM
            vector += 2 * rates.vector_startup + rates.store_latency
        if step.is_direct and not for_scores:
            vector = max(
                vector, cube + costs.write(step.rows, columns, columns, 4).hit + rates.cross_core_latency
            )
            continue
        if on_chip:
            stored = cube + 4 * step.rows * columns / rates.l0c_to_ub_rate + sending
            busy = through = price.weigh if for_scores else price.accumulate
            through += (
                for_scores * first_half(step.rows) * (2 * step.keys / rates.l1_ub_rate + rates.local_latency)
            )
        else:
            stored = (
                cube + costs.write(step.rows, columns, tiling.tile_keys, 4).hit + sending + rates.hit_latency
            )
            busy, through = (
                (price.weigh, price.weighing) if for_scores else (price.accumulate, price.accumulating)
            )
        vector = max(vector + busy, stored + through)
        if for_scores:
            weighed.append(vector + sending)
    return vector + rates.store_latency, vector + rates.store_latency - arrived
