"""Closed-form costs of the cube kernels' instructions, in cycles, from the chip's constants."""

from math import gcd
from typing import Any, NamedTuple

import numpy as np

from npusim.chip import Buffer, Chip
from npusim.kernels.cube.loads import ARCH_950, LINE_BYTES, LINES, WIDEST_PITCH, round_up
from npusim.kernels.cube.pipeline import SELF_ORDERED, result_slots
from npusim.timing.cache import SECTOR
from npusim.timing.rates import rates_of

_WINDOW = 512  # bytes of GM that serve one core at a time


class Traffic(NamedTuple):
    """Cycles that a copy takes of its core when it hits in L2 and when it misses, and of what cores share."""

    hit: float
    miss: float
    l2: float
    hbm: float  # if it misses
    per_sharer: float  # if several cores read it at once

    def times(self, count: float) -> "Traffic":
        return Traffic(*(count * cycles for cycles in self))

    def plus(self, other: "Traffic") -> "Traffic":
        return Traffic(*map(sum, zip(self, other, strict=True)))


class Costs:
    """Prices for elements of `size` bytes."""

    def __init__(self, chip: Chip, size: int) -> None:
        self.chip, self.rates, self.size, self.lanes = chip, rates_of(chip), size, LINE_BYTES // size

    def microseconds(self, cycles: float, blocks: int) -> float:
        """The task's time, if its slowest core takes `cycles`."""
        rates = self.rates
        launch = rates.launch + rates.launch_per_block * min(blocks, self.chip.cube_cores) + rates.block_start
        return (launch + cycles) / self.chip.clock_mhz

    def read(self, rows: int, columns: int, pitch: int) -> Traffic:
        """A window of a row-major matrix, into L1."""
        rates, length = self.rates, columns * self.size
        runs, sectors, misaligned = _spread(rows, length, pitch * self.size)
        commands = rows if pitch > WIDEST_PITCH and self.chip.arch != ARCH_950 else 1
        moved = rows * round_up(length, LINE_BYTES) + misaligned * SECTOR
        shared = sectors * SECTOR + misaligned * rates.misaligned_burst
        hit = max(commands * rates.copy_interval, rows * rates.hit_burst + moved / rates.cube_hit_rate)
        miss = max(commands * rates.copy_interval, rows * rates.miss_burst + moved / rates.cube_miss_rate)
        fresh = min(
            rows * length / (sectors * SECTOR), 1
        )  # the rest of its sectors come with the windows beside it
        return Traffic(
            hit,
            hit + fresh * (miss - hit),
            shared / rates.l2_rate,
            fresh * (shared + runs * rates.hbm_burst) / rates.hbm_rate,
            runs * -(-rows * length // (runs * _WINDOW)) * rates.cube_same_address,
        )

    def strip(self, lines: int, k: int, depth: int, pitch: int, turned: bool) -> Traffic:
        """All the panels, `depth` deep, of `lines` x `k`."""
        whole, rest = divmod(k, depth)
        traffic = self.panel(lines, depth, pitch, turned).times(whole)
        return traffic.plus(self.panel(lines, rest, pitch, turned)) if rest else traffic

    def panel(self, lines: int, depth: int, pitch: int, turned: bool) -> Traffic:
        return self.read(depth, lines, pitch) if turned else self.read(lines, depth, pitch)

    def write(self, rows: int, columns: int, pitch: int, size: int) -> Traffic:
        """A tile out of L0C, as elements of `size` bytes. It reaches HBM only if L2 must make room."""
        rates = self.rates
        _, sectors, misaligned = _spread(rows, columns * size, pitch * size)
        own = rows * rates.store_burst + (rows * columns * size + misaligned * SECTOR) / rates.cube_store_rate
        own = max(own, rates.copy_interval, rows * columns * 4 / rates.l0c_read_rate)
        l2 = (sectors * SECTOR + misaligned * rates.misaligned_burst) / rates.l2_rate
        return Traffic(own, own, l2, sectors * SECTOR * rates.hbm_write_cost / rates.hbm_rate, 0)

    def load(self, to_l0a: bool, turned: bool, lines: int, depth: int) -> float:
        """One step from L1 to L0."""
        rates, calls = self.rates, 1
        rate = rates.l1_to_l0a_rate if to_l0a else rates.l1_to_l0b_rate
        on_950 = self.chip.arch == ARCH_950
        if turned and not to_l0a and (on_950 or self.size == 1):
            rate = min(rate, rates.l1_to_l0b_transpose_rate)
        if turned and self.size == 1 and not on_950:
            calls = -(-(lines if to_l0a else depth) // LINE_BYTES)
        nbytes = round_up(lines, LINES) * round_up(depth * self.size, LINE_BYTES)
        return calls * rates.local_interval + nbytes / rate

    def img2col(self, pixels: int, depth: int, stride: int) -> float:
        """One step from L1 to L0A."""
        rates = self.rates
        rate = min(rates.l1_to_l0a_rate, max(rates.l1_to_l0a_rate / stride, rates.img2col_least_rate))
        return rates.local_interval + round_up(pixels, LINES) * depth * self.size / rate

    def stall(self, tile_m: int, tile_n: int, m: int, store: float, mmad: float) -> float:
        """How long the cube waits between tiles for L0C. The unit flag hides an Mmad at each end of the store."""
        if result_slots(tile_m, tile_n, self.chip.capacity(Buffer.L0C)) > 1:
            return 0
        return max(
            store + self.rates.store_latency + self.rates.cube_latency - (0 if m % LINES else 2 * mmad), 0
        )

    def mmad(self, m: int, n: int, k: int) -> float:
        blocks = -(-m // LINES) * -(-n // LINES) * -(-k // self.lanes)
        return self.rates.cube_interval + blocks * (self.rates.cube_float32 if self.size == 4 else 1)

    def step(self, m: int, n: int, k: int, load: float) -> float:
        """From one Mmad to the next while L1 has data, if the loads of both operands take `load`."""
        rates, mmad = self.rates, self.mmad(m, n, k)
        # A slot of L0 is filled, then used, before it can be filled again; two slots halve that.
        round_trip = load + rates.local_latency + mmad + rates.cube_latency + 2 * rates.flag_latency
        if (m // LINES) * (n // LINES) < SELF_ORDERED:
            mmad += rates.cube_latency + rates.barrier
        return max(load, mmad, round_trip / 2)


def softly_larger(one: Any, other: Any) -> Any:
    """The pace of two stages, as numbers or arrays. If theirs are nearly equal, each at times waits for the other."""
    larger = np.maximum(one, other)
    return larger * (1 + (np.minimum(one, other) / np.maximum(larger, 1)) ** 16) ** (1 / 32)


def _spread(rows: int, length: int, pitch: int) -> tuple[int, float, float]:
    """The runs and sectors of `rows` x `length` bytes, and how many runs start in mid-sector and leave it."""
    if pitch == length:
        rows, length = 1, rows * length
    grain = gcd(pitch, SECTOR) if rows > 1 else SECTOR
    phases = range(0, SECTOR, grain)
    sectors = sum(-(-(phase + length) // SECTOR) for phase in phases) / len(phases)
    straddling = sum(1 if phase % LINE_BYTES else 0.5 for phase in phases[1:] if phase + length > SECTOR)
    return rows, rows * min(sectors, max(pitch, length) / SECTOR + 1 / rows), rows * straddling / len(phases)
