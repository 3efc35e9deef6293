"""What the cube kernels' instructions cost, in cycles. Each price is the timing model's own."""

from functools import cache, lru_cache
from math import gcd
from typing import Any, NamedTuple

import numpy as np

from npusim.chip import Buffer, Chip, Pipe
from npusim.chip.architectures import ARCHITECTURES
from npusim.chip.hardware import SCALAR_CACHE_LINE
from npusim.isa.cube.mmad import SELF_ORDERED_FRACTALS
from npusim.kernels.cube.loads import LINE_BYTES, LINES, WIDEST_PITCH
from npusim.kernels.cube.pipeline import result_slots
from npusim.program.footprint import Footprint
from npusim.program.plan import Plan, port
from npusim.program.steps import Move
from npusim.program.work import CubeWork, TransferWork
from npusim.tensors.dtypes import DataType
from npusim.tensors.shapes import ceil_div, round_up
from npusim.timing.cache import LINE, SECTOR
from npusim.timing.onchip import pipe_cost
from npusim.timing.rates import rates_of
from npusim.timing.transfer import GmTransfer

Cycles = Any  # a number, or an array of them

_TYPES = {1: DataType.INT8, 2: DataType.FP16, 4: DataType.FP32}


class Traffic(NamedTuple):
    """Cycles that copies take of their core when they hit in L2 and when they miss, and of what cores share."""

    hit: Cycles
    miss: Cycles
    l2: Cycles
    hbm: Cycles  # if they miss
    wasted: Cycles  # the part of that which short and misaligned rows cost
    per_sharer: Cycles  # if several cores read the same at once

    def times(self, count: float) -> "Traffic":
        return Traffic(*(count * cycles for cycles in self))

    def plus(self, other: "Traffic") -> "Traffic":
        return Traffic(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Costs:
    """Prices for elements of `size` bytes."""

    def __init__(self, chip: Chip, size: int) -> None:
        self.chip, self.rates, self.size, self.lanes = chip, rates_of(chip), size, LINE_BYTES // size
        self._features = ARCHITECTURES[chip.arch]
        self._transfer, self._traffic = cache(self._make_transfer), cache(self._read)

    def microseconds(self, cycles: float, blocks: int) -> float:
        """The task's time, if its slowest core takes `cycles`."""
        rates = self.rates
        launch = rates.dispatched(min(blocks, self.chip.cube_cores)) + rates.block_start + rates.cube_start
        return (launch + cycles) / self.chip.clock_mhz

    def miss_latency(self, load: float) -> float:
        """While HBM is asked for during this share of the time."""
        return self._transfer(Buffer.GM, Buffer.L1, 1, LINE, LINE).latency_under(load)

    def reading(self, words: int) -> float:
        """The scalar pipe's, of a list of 32-bit words in GM."""
        rates = self.rates
        return words * rates.scalar_access + ceil_div(4 * words, SCALAR_CACHE_LINE) * rates.hit_latency

    def read(
        self, rows: int, columns: int, pitch: int, target: Buffer = Buffer.L1, grain: int = LINE
    ) -> Traffic:
        """A window of a row-major matrix, none of whose lines in L2 has been fetched for another.

        It is the mean over windows that start on any multiple of `grain` bytes.
        """
        if target is Buffer.L1 and pitch > WIDEST_PITCH and rows > 1 and not self._features.extended_padding:
            return self.read(1, columns, pitch).times(rows)
        style = "nd2nz" if target is Buffer.L1 else "plain"
        return self._traffic(target, rows, columns * self.size, pitch * self.size, style, grain)

    def panel(
        self, lines: int, depth: int, pitch: int, turned: bool, is_nz: bool = False, apart: int = 0
    ) -> Traffic:
        """`pitch`, `turned` and `is_nz` are as in Matrix. Parts of K, if there are several, start so far `apart`."""
        rows, columns = (depth, lines) if turned else (lines, depth)
        if not is_nz:
            grain = gcd(columns, 0 if turned else apart) * self.size
            return self.read(rows, columns, pitch, grain=grain if columns < pitch else LINE)
        bands, length = ceil_div(columns, self.lanes), round_up(rows, LINES) * LINE_BYTES
        return self._traffic(Buffer.L1, bands, length, pitch * LINE_BYTES, "plain")

    def strip(
        self, lines: int, k: int, depth: int, pitch: int, turned: bool, is_nz: bool = False, apart: int = 0
    ) -> Traffic:
        """All the panels, `depth` deep, of `lines` x `k`. A line of L2 is fetched once, however it is split."""
        whole, rest = divmod(k, depth)
        traffic = self.panel(lines, rest or depth, pitch, turned, is_nz, apart).times(bool(rest))
        if whole:
            traffic = traffic.plus(self.panel(lines, depth, pitch, turned, is_nz, apart).times(whole))
        hit, miss, l2, hbm, wasted, per_sharer = traffic
        fetched = min(lines * k * self.size / self.rates.hbm_rate + wasted, hbm)
        # Neighbours along K come later, and hit. Neighbours across it come at once, and wait for the same miss.
        if not (turned or is_nz):
            miss = hit + (miss - hit) * fetched / hbm
        return Traffic(hit, miss, l2, fetched, wasted, per_sharer)

    def write(self, rows: int, columns: int, pitch: int, size: int, source: Buffer = Buffer.L0C) -> Traffic:
        """A tile, as elements of `size` bytes. It reaches HBM only if L2 must make room."""
        demand, rates = (
            self._transfer(source, Buffer.GM, rows, columns * size, pitch * size).demand(0),
            self.rates,
        )
        own = max(demand.core_on_hit, rows * columns * 4 / rates.l0c_read_rate if source is Buffer.L0C else 0)
        return Traffic(
            own, own, demand.l2, rows * columns * size * rates.hbm_write_cost / rates.hbm_rate, 0, 0
        )

    def load(self, to_l0a: bool, turned: bool, lines: int, depth: int) -> float:
        """One step from L1 to L0."""
        on_950, calls = self._features.a_is_nz, 1
        if turned and self.size == 1 and not on_950:
            calls = ceil_div(lines if to_l0a else depth, LINE_BYTES)
        style: Any = "transpose" if turned and (on_950 or self.size == 1) else "plain"
        target, nbytes = Buffer.L0A if to_l0a else Buffer.L0B, self._in_l0(lines, depth)
        return pipe_cost(
            TransferWork(Buffer.L1, target, nbytes, style=style, commands=calls), self.rates
        ).occupancy

    def img2col(self, pixels: int, depth: int, stride: int) -> float:
        work = TransferWork(
            Buffer.L1, Buffer.L0A, self._in_l0(pixels, depth), style="img2col", window_stride=stride
        )
        return pipe_cost(work, self.rates).occupancy

    def mmad(self, m: int, n: int, k: int) -> float:
        return pipe_cost(CubeWork(m, n, k, _TYPES[self.size]), self.rates).occupancy

    def step(self, m: int, n: int, k: int, load: float) -> float:
        """From one Mmad to the next while L1 has data, if the loads of both operands take `load`."""
        rates, mmad = self.rates, self.mmad(m, n, k)
        # A slot of L0 is filled, then used, before it can be filled again; two slots halve that.
        round_trip = load + rates.local_latency + mmad + rates.cube_latency + 2 * rates.flag_latency
        if ceil_div(m, LINES) * ceil_div(n, LINES) < SELF_ORDERED_FRACTALS:
            mmad += rates.cube_latency + rates.barrier
        return max(load, mmad, round_trip / 2)

    def stall(self, tile_m: int, tile_n: int, m: int, store: float, mmad: float) -> float:
        """How long the cube waits between tiles for L0C. The unit flag hides an Mmad at each end of the store."""
        if result_slots(tile_m, tile_n, self.chip.capacity(Buffer.L0C)) > 1:
            return 0
        return max(
            store + self.rates.store_latency + self.rates.cube_latency - (0 if m % LINES else 2 * mmad), 0
        )

    def _read(
        self, target: Buffer, rows: int, length: int, pitch: int, style: str, grain: int = LINE
    ) -> Traffic:
        stays_in_lines = LINE % length == 0 and gcd(pitch, grain) % length == 0
        phases = range(0, LINE, LINE if stays_in_lines else max(gcd(grain, LINE), SECTOR // 2))
        demands = [
            self._transfer(Buffer.GM, target, rows, length, pitch, style).demand(phase) for phase in phases
        ]
        figures = [
            (it.core_on_hit, it.core_on_miss, it.l2, it.lines.total * it.hbm_per_miss, it.per_sharer)
            for it in demands
        ]
        hit, miss, l2, hbm, per_sharer = np.mean(figures, axis=0).tolist()
        # What a miss fetches unasked is read later, and that costs L2 more time if there is much of it.
        line = np.mean([max(it.hbm_per_miss, it.l2_per_miss + LINE / self.rates.l2_rate) for it in demands])
        return Traffic(
            hit, miss, l2, hbm, rows * length * (float(line) / LINE - 1 / self.rates.hbm_rate), per_sharer
        )

    def _in_l0(self, lines: int, depth: int) -> int:
        return round_up(lines, LINES) * round_up(depth * self.size, LINE_BYTES)

    def _make_transfer(
        self, source: Buffer, target: Buffer, rows: int, length: int, pitch: int, style: Any = "plain"
    ) -> GmTransfer:
        """Of `rows` bursts of `length` bytes, to or from GM."""
        padding = rows * (-length % LINE_BYTES) if source is Buffer.GM else 0
        work = TransferWork(source, target, rows * length, padding, rows, style)
        move = Move(*(Footprint.bursts(operand, 0, length, (rows, pitch)) for operand in (0, 1)))
        ports = (port(target, DataType.INT8), port(source, DataType.INT8))
        plan = Plan("copy", Pipe.MTE2, ports, ("dst", "src"), (1, 1), (move,), work)
        return GmTransfer(plan, work, self.rates)


@lru_cache(maxsize=8)
def costs_of(chip: Chip, size: int) -> Costs:
    return Costs(chip, size)


def softly_larger(one: Cycles, other: Cycles) -> Cycles:
    """The pace of two stages. If theirs are nearly equal, each at times waits for the other."""
    larger = np.maximum(one, other)
    return larger * (1 + (np.minimum(one, other) / np.maximum(larger, 1)) ** 16) ** (1 / 32)
