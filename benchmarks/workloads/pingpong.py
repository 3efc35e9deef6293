"""C = A @ B with tiles dealt to the cores in turn, and two buffers at each level: CATLASS's plain matmuls."""

from dataclasses import dataclass
from itertools import pairwise

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm
from npusim.asc import HardEvent, TPosition, ceildiv
from npusim.chip import load_chip

WINDOW = 4  # rows of tiles that the sliding window walks together


@dataclass(frozen=True)
class Product:
    """A is row-major. Tiles are bm x bn; K goes to L1 in chunks of k1, and to L0 in steps of k0."""

    m: int
    n: int
    k: int
    bm: int
    bn: int
    k1: int
    k0: int
    b: str = "row"  # or "col", or "zN"
    dtype: str = "float16"
    out: str = "float16"
    swizzle: int = 3  # rows of tiles that are walked together, or columns if `by_columns`
    by_columns: int = 0
    preload: int = 0  # each core starts at another chunk of K, and fetches across the ends of tiles
    window: int = 0  # the sliding window, which also splits the last tiles among the idle cores

    def tiles(self, core, cores):
        """(top, left, height, width) of each of a core's tiles."""
        count = ceildiv(self.m, self.bm) * ceildiv(self.n, self.bn)
        whole = count - count % cores if self.window else count
        tiles = [self._tile(task) for task in range(core, whole, cores)]
        if whole < count:
            down = across = cores // (count - whole)
            while down * across > cores // (count - whole):
                down, across = (down - 1, across) if down >= across else (down, across - 1)
            task, part = divmod(core, down * across)
            if whole + task < count:
                top, left, height, width = self._tile(whole + task)
                (top, height), (left, width) = (
                    _part(top, height, down, part % down),
                    _part(left, width, across, part // down),
                )
                tiles += [(top, left, height, width)] * (height > 0 and width > 0)
        return tiles

    def _tile(self, task):
        counts = ceildiv(self.m, self.bm), ceildiv(self.n, self.bn)
        lanes, length = counts[::-1] if self.by_columns else counts
        width = WINDOW if self.window else self.swizzle
        last = max(lanes // width - 1, 0) if self.window else (lanes - 1) // width
        band = min(task // (width * length), last)
        along, lane = divmod(task - band * width * length, lanes - band * width if band == last else width)
        place = band * width + lane, length - 1 - along if band % 2 else along
        row, column = place[::-1] if self.by_columns else place
        top, left = row * self.bm, column * self.bn
        return top, left, min(self.bm, self.m - top), min(self.bn, self.n - left)


def _part(start, length, parts, index):
    size = ceildiv(length, parts)
    return start + index * size, min(size, length - index * size)


class Stages:
    """One core's buffers, and the steps between them. Flags 0 and 1 guard A's slots, and 2 and 3 B's."""

    def __init__(self, a, b, product, loads_v2):
        self.a, self.b, self.product, self.loads_v2 = in_gm(a), in_gm(b), product, loads_v2
        dtype, size = a.dtype, a.dtype.sizeof()
        bm, bn, k1, k0 = product.bm, product.bn, product.k1, product.k0
        self.a_l1 = [asc.LocalTensor(dtype, TPosition.A1, size * slot * bm * k1, bm * k1) for slot in (0, 1)]
        self.b_l1 = [
            asc.LocalTensor(dtype, TPosition.B1, size * k1 * (2 * bm + slot * bn), k1 * bn) for slot in (0, 1)
        ]
        self.a_l0 = [asc.LocalTensor(dtype, TPosition.A2, address, bm * k0) for address in (0, 32768)]
        self.b_l0 = [asc.LocalTensor(dtype, TPosition.B2, address, k0 * bn) for address in (0, 32768)]
        self.c_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, bm * bn)
        self.lanes, self.l0_slot = 32 // size, 0

    def fetch(self, slot, tile, start, depth):
        p, (top, left, height, width) = self.product, tile
        if p.b == "zN":
            b = left * p.k + 16 * start, asc.DataCopyParams(width // 16, depth, p.k - depth, p.k1 - depth)
        elif p.b == "col":
            b = left * p.k + start, asc.Nd2NzParams(1, width, depth, 0, p.k, p.bn, 1, 0)
        else:
            b = start * p.n + left, asc.Nd2NzParams(1, depth, width, 0, p.n, p.k1, 1, 0)
        a = top * p.k + start, asc.Nd2NzParams(1, height, depth, 0, p.k, p.bm, 1, 0)
        for flag, l1, gm, (first, params) in ((slot, self.a_l1, self.a, a), (slot + 2, self.b_l1, self.b, b)):
            asc.wait_flag(HardEvent.MTE1_MTE2, flag)
            asc.data_copy(l1[slot], gm[first:], params)
            asc.set_flag(HardEvent.MTE2_MTE1, flag)

    def multiply(self, slot, tile, depth, opens, closes):
        """The steps of one chunk."""
        height, width = tile[2:]
        for offset in range(0, depth, self.product.k0):
            step, turn = min(self.product.k0, depth - offset), self.l0_slot
            last = offset + step == depth
            for side, load, lines in ((0, self._load_a, height), (2, self._load_b, width)):
                asc.wait_flag(HardEvent.M_MTE1, turn + side)
                if offset == 0:
                    asc.wait_flag(HardEvent.MTE2_MTE1, slot + side)
                load(slot, offset, ceildiv(lines, 16), ceildiv(step, self.lanes))
                if last:
                    asc.set_flag(HardEvent.MTE1_MTE2, slot + side)
            asc.set_flag(HardEvent.MTE1_M, 0)
            asc.wait_flag(HardEvent.MTE1_M, 0)
            params = asc.MmadParams(
                ceildiv(height, 16) * 16,
                width,
                step,
                unit_flag=3 if closes and last else 2,
                cmatrix_source=False,
                cmatrix_init_val=opens and offset == 0,
            )
            asc.mmad(self.c_l0, self.a_l0[turn], self.b_l0[turn], params)
            asc.set_flag(HardEvent.M_MTE1, turn)
            asc.set_flag(HardEvent.M_MTE1, turn + 2)
            self.l0_slot = 1 - turn

    def _load_a(self, slot, offset, lines, deep):
        """`lines` and `deep` count fractals."""
        l0, l1, pitch = self.a_l0[self.l0_slot], self.a_l1[slot][offset * self.product.bm :], self.product.bm
        if self.loads_v2:
            asc.load_data(l0, l1, asc.LoadData2DParamsV2(0, 0, lines, deep, pitch // 16, lines))
        else:
            self._load_rows(l0, l1, lines, 1, asc.LoadData2DParams(0, deep, pitch // 16))

    def _load_b(self, slot, offset, lines, deep):
        p, l0 = self.product, self.b_l0[self.l0_slot]
        l1 = self.b_l1[slot][offset * (p.bn if p.b == "col" else 16) :]
        if p.b == "col" and self.loads_v2:
            asc.load_data(l0, l1, asc.LoadData2DParamsV2(0, 0, lines, deep, p.bn // 16, lines))
        elif self.loads_v2:
            asc.load_data(l0, l1, asc.LoadData2DParamsV2(0, 0, deep, lines, p.k1 // 16, lines, True))
        elif p.b != "col":
            self._load_rows(l0, l1, deep, 1, asc.LoadData2DParams(0, lines, p.k1 // 16, if_transpose=True))
        elif 16 * lines == p.bn:
            asc.load_data(l0, l1, asc.LoadData2DParams(0, lines * deep, 1))
        else:
            self._load_rows(l0, l1, deep, p.bn // 16, asc.LoadData2DParams(0, lines, 1))

    def _load_rows(self, l0, l1, rows, spacing, params):
        fractal = 16 * self.lanes
        for row in range(rows):
            asc.load_data(l0[row * params.repeat_times * fractal :], l1[row * spacing * fractal :], params)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def pingpong_kernel(a, b, c, product: asc.ConstExpr, walked, loads_v2):
    multiply_tiles(Stages(a, b, product, loads_v2), in_gm(c), product, walked)


def multiply_tiles(stages, c_gm, product, walked):
    core = asc.get_block_idx()
    starts = list(range(0, walked, product.k1))
    first = core % len(starts) * product.preload
    starts = starts[first:] + starts[:first]
    chunks = [
        (tile, start, min(product.k1, walked - start))
        for tile in product.tiles(core, asc.get_block_num())
        for start in starts
    ]
    for flag in range(4):
        asc.set_flag(HardEvent.MTE1_MTE2, flag)
        asc.set_flag(HardEvent.M_MTE1, flag)
    for number, ((tile, start, depth), following) in enumerate(pairwise([*chunks, None])):
        slot, opens, closes = number % 2, start == starts[0], start == starts[-1]
        if number == 0 or (opens and not product.preload):
            stages.fetch(slot, tile, start, depth)
        if following and (product.preload or not closes):
            stages.fetch(1 - slot, *following)
        stages.multiply(slot, tile, depth, opens, closes)
        if closes:
            top, left, height, width = tile
            conversion = asc.QuantModes.F322F16 if product.out == "float16" else asc.QuantModes.NoQuant
            rows = ceildiv(height, 16) * 16
            out = asc.FixpipeParamsV220(width, height, rows, product.n, conversion, unit_flag=3)
            asc.fixpipe(c_gm[top * product.n + left :], stages.c_l0, out)
    for flag in range(4):
        asc.wait_flag(HardEvent.MTE1_MTE2, flag)
        asc.wait_flag(HardEvent.M_MTE1, flag)


def pingpong(product, *, chip, shrink=1, **launch):
    """`shrink` divides the part of K that is walked, and leaves the pitches as they are."""
    m, n, k = product.m, product.n, product.k
    inputs = [npusim.empty(shape, product.dtype) for shape in ((m, k), (k, n))]
    arguments = (
        *inputs,
        npusim.empty((m, n), product.out),
        product,
        k // shrink,
        load_chip(chip).arch == 3510,
    )
    return npusim.estimate(pingpong_kernel, *arguments, chip=chip, **launch)
