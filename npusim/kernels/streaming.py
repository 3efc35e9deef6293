"""What the kernels that stream tiles through UB have in common: their tilings, and the rough time of one."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer, Chip
from npusim.errors import InputError
from npusim.kernels.basics import BLOCK_BYTES
from npusim.kernels.checks import require_chip
from npusim.kernels.cube.costs import costs_of
from npusim.kernels.problem import Config, Problem
from npusim.tensors.shapes import ceil_div, round_up
from npusim.timing.cache import LINE, SECTOR
from npusim.timing.memory import RECENT
from npusim.timing.rates import Rates, rates_of

_HALVINGS = 5
_SHARPNESS = 12
_FINEST = 32  # no tiling has more than this many times the fewest tiles, unless to keep the cores busy


class Transfer(NamedTuple):
    """A tile's rows in GM, in bytes. Every tile of its kind starts on a multiple of `grain`."""

    rows: int
    length: int
    pitch: int
    grain: int
    gap: int = 0  # of each pitch, what no tile touches


class Step(NamedTuple):
    """Something that the cores, together, do `times` times: load tiles, compute, store a tile."""

    times: int
    loads: tuple[Transfer, ...]
    stores: tuple[Transfer, ...]
    vector_cycles: float = 0
    cached: bool = False  # the loads were made a moment ago, so they hit in L2
    abreast: bool = False  # tiles that share lines load at once, so they wait for one another's misses


class StreamingProblem(Problem):
    """A kernel for the vector cores. A tiling is a tile's size, `buffers` per queue, and `blocks`."""

    @abstractmethod
    def _tiles(self) -> Iterable[dict[str, int]]:
        """The tile sizes to try, as keywords of the kernel, whether or not they fit."""

    @abstractmethod
    def _ub_bytes(self, config: Config) -> int: ...

    @abstractmethod
    def _jobs(self, config: Config) -> int:
        """How many shares of work are dealt out to the cores."""

    @abstractmethod
    def _steps(self, config: Config, rates: Rates) -> list[Step]: ...

    def _held(self, config: Config, arrival: float, vector: float, departure: float) -> float:
        """The cycles for which a step keeps a queue's buffer, given those of its three stages."""
        return vector + max(arrival, departure)

    def tilings(self, chip: Chip) -> Iterator[Config]:
        require_chip(self, chip)
        rates, room, cores = rates_of(chip), chip.usable(Buffer.UB), chip.vector_cores
        fitting = [
            (tile, _totals(self, tuple(tile.items()), rates))
            for tile in self._tiles()
            if self._ub_bytes({**tile, "buffers": 1}) <= room
        ]
        if not fitting:
            raise InputError(f"no tile of the {self.name} kernel fits the {room:,} B of UB of {chip.name}")
        most_steps = max(_FINEST * min(totals.steps for _, totals in fitting), 4 * cores)
        counts = {1, 2, 4, 8, 12, 16, cores // 2, 3 * cores // 4, cores}
        return (
            {**tile, "buffers": buffers, "blocks": blocks}
            for tile, totals in fitting
            if totals.steps <= most_steps
            for blocks in sorted({min(count, cores, totals.jobs) for count in counts})
            for buffers in (1, 2, 3)
            if buffers <= ceil_div(totals.steps, blocks)
            and self._ub_bytes({**tile, "buffers": buffers}) <= room
        )

    def rough_time_us(self, config: Config, chip: Chip) -> float:
        rates = rates_of(chip)
        tile = tuple((key, value) for key, value in config.items() if key not in ("buffers", "blocks"))
        jobs, steps, mean, largest = _totals(self, tile, rates)
        resident = min(config["blocks"], chip.vector_cores)
        busy = min(resident, jobs)

        # Stores stay in L2 until it is full.
        written_back = mean.stored * max(1 - chip.l2_bytes / (steps * (mean.fetched + mean.stored)), 0)
        hbm = mean.hbm + written_back * rates.hbm_write_cost / rates.hbm_rate
        shared = max(hbm, mean.l2_load + mean.l2_store + hbm - mean.fetched / rates.l2_rate)

        def ends(load: float) -> float:
            """When the last core does, if HBM is busy for that share of the time."""
            latency = costs_of(chip, 1).miss_latency(load)
            arrival = max(mean.load + rates.hit_latency, mean.hit + latency)
            held = self._held(config, arrival, mean.vector, mean.store + rates.store_latency)
            period = max(mean.load, mean.vector, mean.store, held / config["buffers"])
            first = (
                max(largest.load + rates.hit_latency, largest.hit + latency) + largest.vector + largest.store
            )
            # Cores start one after another, and the first of them get the jobs that are left over.
            each, more = divmod(jobs, busy)
            return max(
                rates.dispatched(core) + first + (count * steps / jobs - 1) * period
                for core, count in ((busy, each), (more, each + bool(more)))
            )

        # HBM's latency grows with its load, which falls as the latency grows.
        low, high, start = 0.0, 1.0, rates.dispatched(1)
        for _ in range(_HALVINGS):
            load = (low + high) / 2
            low, high = (load, high) if steps * hbm > load * max(ends(load) - start, RECENT) else (low, load)

        # All cores' traffic, once enough have started to keep HBM busy; then the last step's end.
        by_memory = rates.launch_per_block * min(busy, rates.hbm_rate / rates.vector_miss_rate) / 2
        by_memory += steps * shared + rates.miss_latency + mean.vector + mean.store
        # Where the two limits are close, each at times holds up the other.
        working = start + ((ends(load) - start) ** _SHARPNESS + by_memory**_SHARPNESS) ** (1 / _SHARPNESS)
        working += rates.store_latency
        cycles: float = rates.block_start + max(working, rates.dispatched(resident))
        return cycles / chip.clock_mhz


def sizes_up_to(length: int, unit: int, limit: int = 1 << 18) -> list[int]:
    """Tile lengths for an axis: the whole of it, its halves, and `unit` times 1, 2, 3, 4, 6, 8, 12 and so on."""
    ladder = (unit * factor << shift for factor in (1, 3) for shift in range(limit.bit_length()))
    half = ceil_div(length, 2 * unit) * unit
    return sorted({size for size in (*ladder, half, length) if size <= min(length, limit)})


def cuts(length: int, tile: int) -> list[tuple[int, int]]:
    """How many tiles of what length cover an axis: the whole ones, then the tail."""
    whole, tail = divmod(length, tile)
    return [(times, size) for times, size in ((whole, tile), (1, tail)) if times and size]


def window(rows: int, cols: int, pitch: int, cut: int, item: int, all_rows: int, gap: int = 0) -> Transfer:
    """`rows` by `cols` elements of `item` bytes, starting on a multiple of `cut` in a matrix of `all_rows`."""
    grain = gcd(pitch if all_rows > 1 else 0, cut if cut < pitch else 0) * item
    return Transfer(rows, cols * item, pitch * item, grain, gap * item)


def vector_cycles(calls: float, repeats: float, rates: Rates) -> float:
    return calls * (rates.vector_startup + rates.barrier) + repeats


class _Cost(NamedTuple):
    """The cycles that a step takes of each resource, and its bytes in L2."""

    load: float
    hit: float  # the load, were it all in L2
    vector: float
    store: float
    hbm: float
    l2_load: float
    l2_store: float
    fetched: float
    stored: float


class _Totals(NamedTuple):
    jobs: int
    steps: int
    mean: _Cost
    largest: _Cost


@lru_cache(maxsize=1024)
def _totals(problem: StreamingProblem, tile: tuple[tuple[str, int], ...], rates: Rates) -> _Totals:
    """All that depends on the tile's size alone."""
    steps = problem._steps(dict(tile), rates)
    costs, times = [_cost(step, rates) for step in steps], [step.times for step in steps]
    return _Totals(
        problem._jobs(dict(tile)),
        sum(times),
        _Cost(*np.average(costs, axis=0, weights=times).tolist()),
        max(costs, key=lambda cost: cost.load + cost.vector + cost.store),
    )


def _cost(step: Step, rates: Rates) -> _Cost:
    load = hit = store = hbm = l2_load = l2_store = fetched = stored = 0.0
    for transfer in step.loads:
        bursts, misaligned, lines = _bursts(transfer), _misaligned(transfer), _touched(transfer, LINE)
        claimed, wasted = 0 if step.cached else _claimed(transfer), misaligned * rates.misaligned_burst
        moved = transfer.rows * ceil_div(transfer.length, BLOCK_BYTES) * BLOCK_BYTES
        on_hit = max(rates.copy_interval, bursts * rates.hit_burst + (moved + wasted) / rates.vector_hit_rate)
        missed = min(claimed, lines)
        if step.abreast and claimed:
            # Cores start one after another. One that is a whole load behind finds its neighbours' lines fetched.
            led, lag = min(max(missed, _led(transfer)), lines), rates.launch_per_block * lines / claimed
            missed = led + (lines - led) * on_hit / (on_hit + lag)
        hit += on_hit
        load += on_hit + missed * max(1 / rates.vector_miss_rate - 1 / rates.vector_hit_rate, 0)
        sectors, opening = _touched(transfer, SECTOR), rates.hbm_run * _runs(transfer)[0] / lines
        l2_load += (sectors + wasted * step.cached) / rates.l2_rate
        hbm += (
            claimed * (1 + wasted / (transfer.rows * max(transfer.length, LINE)) + opening) / rates.hbm_rate
        )
        fetched += claimed
    for transfer in step.stores:
        moved, wasted = transfer.rows * transfer.length, _misaligned(transfer) * rates.misaligned_burst
        store += max(
            rates.copy_interval,
            _bursts(transfer) * rates.store_burst + (moved + wasted) / rates.vector_store_rate,
        )
        l2_store += (_touched(transfer, SECTOR) * rates.l2_write_cost + wasted) / rates.l2_rate
        stored += _claimed(transfer)
    return _Cost(load, hit, step.vector_cycles, store, hbm, l2_load, l2_store, fetched, stored)


def _bursts(transfer: Transfer) -> int:
    return 1 if transfer.length == transfer.pitch and transfer.length % BLOCK_BYTES == 0 else transfer.rows


def _runs(transfer: Transfer) -> tuple[int, int, int]:
    """How many contiguous runs it has, their length, and what their starts are multiples of."""
    rows, length, pitch, grain, _ = transfer
    return (1, rows * length, rows * length) if length == pitch else (rows, length, grain)


def _covering(length: int, grain: int, unit: int) -> int:
    """The mean size of the whole units under a run that starts on any multiple of `grain`."""
    spacing = gcd(grain, unit)
    return length + -length % spacing + unit - spacing


def _touched(transfer: Transfer, unit: int) -> int:
    """The bytes of the sectors or lines that it touches."""
    runs, length, grain = _runs(transfer)
    span = (transfer.rows - 1) * transfer.pitch + transfer.length
    return min(runs * _covering(length, grain, unit), _covering(span, grain, unit))


def _claimed(transfer: Transfer) -> float:
    """Its share of the matrix's lines, in bytes. A line that several tiles touch counts once."""
    used = transfer.pitch - transfer.gap
    return transfer.rows * transfer.length * min(transfer.pitch, _covering(used, transfer.pitch, LINE)) / used


def _led(transfer: Transfer) -> int:
    """The most bytes of lines that start within one tile. Unless the pitch spreads them, one tile gets them all."""
    return transfer.rows * round_up(transfer.length, gcd(transfer.pitch, LINE))


def _misaligned(transfer: Transfer) -> float:
    """In lines, the mean of what runs that cross from one line to another leave of their first and last."""
    runs, length, grain = _runs(transfer)
    phases = range(0, LINE, gcd(grain, LINE))
    touched = (ceil_div(phase + length, LINE) for phase in phases)
    return runs * sum(lines - length / LINE for lines in touched if lines > 1) / len(phases)
