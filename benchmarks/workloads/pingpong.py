"""C = A @ B in float16, tiles dealt to the cores in turn: the kernel of the published tiling sweep."""

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm
from npusim.asc import HardEvent, TPosition

FRACTAL = 256  # elements
SWIZZLE = 3  # tile columns that are walked together


def tile_of(task, down, across):
    band, place = divmod(task, SWIZZLE * down)
    row, column = divmod(place, min(SWIZZLE, across - SWIZZLE * band))
    return down - 1 - row if band % 2 else row, SWIZZLE * band + column


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def pingpong_kernel(a, b, c, m, n, k, bm, bn, k1, k0):
    a_gm, b_gm, c_gm = in_gm(a), in_gm(b), in_gm(c)
    a_l1 = [asc.LocalTensor(asc.float16, TPosition.A1, 2 * slot * bm * k1, bm * k1) for slot in (0, 1)]
    b_l1 = [
        asc.LocalTensor(asc.float16, TPosition.B1, 4 * bm * k1 + 2 * slot * k1 * bn, k1 * bn)
        for slot in (0, 1)
    ]
    a_l0 = [asc.LocalTensor(asc.float16, TPosition.A2, address, bm * k0) for address in (0, 32768)]
    b_l0 = [asc.LocalTensor(asc.float16, TPosition.B2, address, k0 * bn) for address in (0, 32768)]
    c_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, bm * bn)
    load_a = asc.LoadData2DParams(0, k0 // 16, bm // 16)
    load_b = asc.LoadData2DParams(0, bn // 16, k1 // 16, if_transpose=True)

    def fetch(slot, top, left, start):
        for flag, l1, source, rows, columns, pitch in (
            (slot, a_l1[slot], a_gm[top * k + start :], bm, k1, k),
            (slot + 2, b_l1[slot], b_gm[start * n + left :], k1, bn, n),
        ):
            asc.wait_flag(HardEvent.MTE1_MTE2, flag)
            asc.data_copy(l1, source, asc.Nd2NzParams(1, rows, columns, 0, pitch, rows, 1, 0))
            asc.set_flag(HardEvent.MTE2_MTE1, flag)

    def load(l0, l1, params, loads, l0_flag, l1_flag, offset):
        asc.wait_flag(HardEvent.M_MTE1, l0_flag)
        if offset == 0:
            asc.wait_flag(HardEvent.MTE2_MTE1, l1_flag)
        for row in range(loads):
            asc.load_data(l0[row * params.repeat_times * FRACTAL :], l1[row * FRACTAL :], params)
        if offset + k0 == k1:
            asc.set_flag(HardEvent.MTE1_MTE2, l1_flag)

    for flag in range(4):
        asc.set_flag(HardEvent.MTE1_MTE2, flag)
        asc.set_flag(HardEvent.M_MTE1, flag)
    slot = l0_slot = 0
    for task in range(asc.get_block_idx(), (m // bm) * (n // bn), asc.get_block_num()):
        row, column = tile_of(task, m // bm, n // bn)
        fetch(slot, row * bm, column * bn, 0)
        for start in range(0, k, k1):
            if start + k1 < k:
                fetch(1 - slot, row * bm, column * bn, start + k1)
            for offset in range(0, k1, k0):
                load(a_l0[l0_slot], a_l1[slot][offset * bm :], load_a, bm // 16, l0_slot, slot, offset)
                load(
                    b_l0[l0_slot], b_l1[slot][offset * 16 :], load_b, k0 // 16, l0_slot + 2, slot + 2, offset
                )
                asc.set_flag(HardEvent.MTE1_M, 0)
                asc.wait_flag(HardEvent.MTE1_M, 0)
                first, flag = start + offset == 0, 3 if start + offset + k0 == k else 2
                params = asc.MmadParams(
                    bm, bn, k0, unit_flag=flag, cmatrix_source=False, cmatrix_init_val=first
                )
                asc.mmad(c_l0, a_l0[l0_slot], b_l0[l0_slot], params)
                asc.set_flag(HardEvent.M_MTE1, l0_slot)
                asc.set_flag(HardEvent.M_MTE1, l0_slot + 2)
                l0_slot = 1 - l0_slot
            slot = 1 - slot
        out = asc.FixpipeParamsV220(bn, bm, bm, n, asc.QuantModes.F322F16, unit_flag=3)
        asc.fixpipe(c_gm[row * bm * n + column * bn :], c_l0, out)
    for flag in range(4):
        asc.wait_flag(HardEvent.MTE1_MTE2, flag)
        asc.wait_flag(HardEvent.M_MTE1, flag)


def pingpong(bm, bn, k1, k0, m=256, n=512, k=1024, **launch):
    """Tiles of bm x bn; K goes to L1 in chunks of k1 and to L0 in steps of k0. Each must divide its dimension."""
    tensors = [npusim.empty(shape, "float16") for shape in ((m, k), (k, n), (m, n))]
    return npusim.estimate(pingpong_kernel, *tensors, m, n, k, bm, bn, k1, k0, **launch)
