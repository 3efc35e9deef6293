"""C = A @ B.T in float16, with panels of K held in L1: the vendor's large matmul and its variants."""

from dataclasses import dataclass, replace

import npusim
import npusim.asc as asc
from benchmarks.workloads.streams import gelu_of, stream
from benchmarks.workloads.tensors import in_gm, in_ub
from npusim.asc import HardEvent, TPosition
from npusim.chip import load_chip

STEP = 64  # of K, for each Mmad


@dataclass(frozen=True)
class Tiling:
    """The defaults are the published `a2_mm`."""

    tile: tuple[int, int] = (128, 256)
    block: tuple[int, int] = (2048, 1536)  # of C, for one core in one pass
    passes: int = 1
    chunk_steps: tuple[int, int] = (8, 4)  # steps that one L1 slot of A and of B holds
    slots: int = 2
    unit_flag: bool = True
    library: bool = False  # a step loads all of B with one instruction, as the Matmul library does
    out: str = "float16"
    gelu_via: str | None = None  # "GM" or "UB": the vector cores apply GELU to each tile

    def tiles(self, core, m, n, turn):
        """(top, left, height, width) of a core's tiles in one pass."""
        (height, width), (rows, columns) = self.tile, self.block
        down = m // (rows * self.passes)
        top, left = rows * (turn * down + core % down), columns * (core // down)
        bottom, right = min(top + rows, m), min(left + columns, n)
        return [
            (row, column, min(height, bottom - row), min(width, right - column))
            for column in range(left, right, width)
            for row in range(top, bottom, height)
        ]


class Panel:
    """A's or B's way from GM to L1: a ring of slots, each with a flag for full and one for free."""

    def __init__(self, address, position, base, first_flag, rows, steps, slots, k):
        self.gm, self.steps, self.k = in_gm(address), steps, k
        size = rows * steps * STEP
        self.l1 = [
            asc.LocalTensor(asc.float16, position, base + 2 * size * slot, size) for slot in range(slots)
        ]
        self.flags = range(first_flag, first_flag + slots)
        self.fetched = self.used = 0

    def begin(self, first_row, rows):
        self.start, self.column, self.rows = first_row * self.k, 0, asc.ceildiv(rows, 16) * 16
        self.params = asc.Nd2NzParams(1, rows, self.steps * STEP, 0, self.k, self.rows, 1, 0)
        self.fetch()

    def fetch(self):
        if self.column < self.k:
            slot = self.fetched % len(self.l1)
            asc.wait_flag(HardEvent.MTE1_MTE2, self.flags[slot])
            asc.data_copy(self.l1[slot], self.gm[self.start + self.column :], self.params)
            asc.set_flag(HardEvent.MTE2_MTE1, self.flags[slot])
            self.fetched += 1
            self.column += self.steps * STEP

    def open(self, step):
        """Where this step's columns lie in L1."""
        slot, place = self.used % len(self.l1), step % self.steps
        if place == 0:
            asc.wait_flag(HardEvent.MTE2_MTE1, self.flags[slot])
        return self.l1[slot][place * STEP * self.rows :]

    def release(self):
        asc.set_flag(HardEvent.MTE1_MTE2, self.flags[self.used % len(self.l1)])
        self.used += 1


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def matmul_kernel(a, b, c, m, n, k, tiling: asc.ConstExpr, loads_v2):
    """`loads_v2` picks the 950's 2D loads over the 910B's 3D load for A and four 2D loads for B."""
    if asc.ascend_is_aic():
        multiply(a, b, in_gm(c), m, n, k, tiling, loads_v2)
    else:
        apply_gelu(in_gm(c), m, n, tiling)


def multiply(a, b, c_gm, m, n, k, tiling, loads_v2):
    (tile_m, tile_n), (a_steps, b_steps) = tiling.tile, tiling.chunk_steps
    left = Panel(a, TPosition.A1, 0, 0, tile_m, a_steps, tiling.slots, k)
    right = Panel(b, TPosition.B1, 262144, 2, tile_n, b_steps, tiling.slots, k)
    a_l0 = [asc.LocalTensor(asc.float16, TPosition.A2, address, tile_m * STEP) for address in (0, 32768)]
    b_l0 = [asc.LocalTensor(asc.float16, TPosition.B2, address, tile_n * STEP) for address in (0, 32768)]
    c_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, tile_m * tile_n)
    free_flags = [(HardEvent.MTE1_MTE2, flag) for flag in (*left.flags, *right.flags)]
    free_flags += [(HardEvent.M_MTE1, 0), (HardEvent.M_MTE1, 1)] + [(HardEvent.FIX_M, 0)] * (
        not tiling.unit_flag
    )
    steps = k // STEP

    for turn in range(tiling.passes):
        for event, flag in free_flags:
            asc.set_flag(event, flag)
        for top, first, height, width in tiling.tiles(asc.get_block_idx(), m, n, turn):
            left.begin(top, height)
            right.begin(first, width)
            load_a, load_b, b_offsets = l0_loads(left.rows, right.rows, loads_v2, tiling.library)
            flags = (2, 2, 3) if tiling.unit_flag else (0, 0, 0)
            opening, middle, closing = (
                asc.MmadParams(
                    height, width, STEP, unit_flag=flag, cmatrix_source=False, cmatrix_init_val=init
                )
                for flag, init in zip(flags, (True, False, False), strict=True)
            )
            if not tiling.unit_flag:
                asc.wait_flag(HardEvent.FIX_M, 0)
            for step in range(steps):
                slot, done = step % 2, step + 1
                asc.wait_flag(HardEvent.M_MTE1, slot)
                asc.load_data(a_l0[slot], left.open(step), load_a)
                if done % a_steps == 0:
                    left.release()
                target, source = b_l0[slot], right.open(step)
                for offset in b_offsets:
                    asc.load_data(target[offset:], source[offset:], load_b)
                if done % b_steps == 0:
                    right.release()
                asc.set_flag(HardEvent.MTE1_M, slot)
                asc.wait_flag(HardEvent.MTE1_M, slot)
                asc.mmad(
                    c_l0, a_l0[slot], target, opening if step == 0 else closing if done == steps else middle
                )
                asc.set_flag(HardEvent.M_MTE1, slot)
                for panel in (right, left):
                    if step == 0 and tiling.slots == 2:
                        panel.fetch()
                    if done % panel.steps == 0:
                        panel.fetch()
            drain(c_gm[top * n + first :], c_l0, height, width, n, tiling)
        for event, flag in free_flags:
            asc.wait_flag(event, flag)


def l0_loads(a_rows, b_rows, loads_v2, at_once):
    """The parameters of one step's loads into L0A and L0B, and the element offset of each load into L0B."""
    if loads_v2:
        a, b = (
            asc.LoadData2DParamsV2(0, 0, rows // 16, 4, rows // 16, rows // 16) for rows in (a_rows, b_rows)
        )
        return a, b, (0,)
    a = asc.LoadData3DParamsV2(l1_h=1, l1_w=a_rows, channel_size=STEP, k_extension=STEP, m_extension=a_rows)
    if at_once:
        return a, asc.LoadData2DParams(0, b_rows // 4, 1), (0,)
    return a, asc.LoadData2DParams(0, b_rows // 16, 1), range(0, STEP * b_rows, 16 * b_rows)


def drain(target, c_l0, height, width, n, tiling):
    if not tiling.unit_flag:
        asc.set_flag(HardEvent.M_FIX, 0)
        asc.wait_flag(HardEvent.M_FIX, 0)
    conversion = asc.QuantModes.F322F16 if tiling.out == "float16" else asc.QuantModes.NoQuant
    rows = asc.ceildiv(height, 16) * 16
    asc.fixpipe(
        target,
        c_l0,
        asc.FixpipeParamsV220(width, height, rows, n, conversion, unit_flag=3 * tiling.unit_flag),
    )
    if not tiling.unit_flag:
        asc.set_flag(HardEvent.FIX_M, 0)
    if tiling.gelu_via:
        asc.cross_core_set_flag(0, 2, asc.PipeID.PIPE_FIX)


def apply_gelu(c_gm, m, n, tiling):
    """Each vector core takes half the rows of every tile, in strips.

    The published route through UB has Fixpipe write to both vector cores, which `asc` cannot express. Its stand-in
    sends the tile to GM, and the vector cores do not load it.
    """
    width, strip = tiling.tile[1], 32
    xs, ys = (in_ub(asc.float32, (base, base + 32768), strip * width) for base in (0, 65536))
    inward = asc.DataCopyParams(strip, width // 8, (n - width) // 8, 0)
    outward = asc.DataCopyParams(strip, width // 8, 0, (n - width) // 8)

    def strips():
        for turn in range(tiling.passes):
            for top, left, height, _ in tiling.tiles(asc.get_block_idx() // 2, m, n, turn):
                asc.cross_core_wait_flag(0, 2, asc.PipeID.PIPE_MTE2)
                top += height // 2 * asc.get_sub_block_idx()
                yield from ((row * n + left,) for row in range(top, top + height // 2, strip))

    def load(slot, start):
        if tiling.gelu_via == "GM":
            asc.data_copy(xs[slot], c_gm[start:], inward)

    stream(
        strips(),
        2,
        load,
        lambda slot, start: gelu_of(ys[slot], xs[slot], strip * width),
        lambda slot, start: asc.data_copy(c_gm[start:], ys[slot], outward),
    )


def matmul(
    tiling, m=8192, n=8192, k=8192, *, chip, blocks, shrink=(1, 1, 1), runner=npusim.estimate, **launch
):
    """`shrink` divides M, N and K, and each core's block with them."""
    (rows, columns), m, n, k = tiling.block, m // shrink[0], n // shrink[1], k // shrink[2]
    tiling = replace(tiling, block=(rows // shrink[0], columns // shrink[1]))
    a, b, c = (
        npusim.empty((m, k), "float16"),
        npusim.empty((n, k), "float16"),
        npusim.empty((m, n), tiling.out),
    )
    if tiling.gelu_via:
        launch["kernel_type"] = asc.KernelType.MIX_AIC_1_2
    loads_v2 = load_chip(chip).arch == 3510
    return runner(matmul_kernel, a, b, c, m, n, k, tiling, loads_v2, chip=chip, blocks=blocks, **launch)


def a2_mm(m=8192, n=8192, k=8192, *, chip="910B1", **launch):
    """The published matmul on 4 x 6 cube cores. M is a multiple of 512, N of 256 and K of 512."""
    return matmul(Tiling(block=(m // 4, -(-n // (6 * 256)) * 256)), m, n, k, chip=chip, blocks=24, **launch)
