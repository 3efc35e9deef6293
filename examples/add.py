"""z = x + y on many vector cores, double-buffered, for a length that is no multiple of anything."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent


@asc.jit
def add(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, length: int, tile: int, slots: int):
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    z_gm.set_global_buffer(z)
    size = x.dtype.sizeof()
    x_ub = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, slots * tile)
    y_ub = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, slots * tile * size, slots * tile)
    z_ub = asc.LocalTensor(x.dtype, asc.TPosition.VECOUT, 2 * slots * tile * size, slots * tile)
    no_padding = asc.DataCopyPadExtParams(x.dtype)

    for slot in range(slots):  # every slot starts free
        asc.set_flag(HardEvent.V_MTE2, slot)
        asc.set_flag(HardEvent.MTE3_V, slot)

    slot = 0
    for start in range(asc.get_block_idx() * tile, length, asc.get_block_num() * tile):
        count = tile if length - start > tile else length - start
        burst = asc.DataCopyExtParams(1, count * size, 0, 0)  # data_copy would round the tail down to 32 B
        at = slot * tile

        asc.wait_flag(HardEvent.V_MTE2, slot)
        asc.data_copy_pad(x_ub[at:], x_gm[start:], burst, no_padding)
        asc.data_copy_pad(y_ub[at:], y_gm[start:], burst, no_padding)
        asc.set_flag(HardEvent.MTE2_V, slot)

        asc.wait_flag(HardEvent.MTE2_V, slot)
        asc.wait_flag(HardEvent.MTE3_V, slot)
        asc.add(z_ub[at:], x_ub[at:], y_ub[at:], count)
        asc.set_flag(HardEvent.V_MTE2, slot)
        asc.set_flag(HardEvent.V_MTE3, slot)

        asc.wait_flag(HardEvent.V_MTE3, slot)
        asc.data_copy_pad(z_gm[start:], z_ub[at:], burst)
        asc.set_flag(HardEvent.MTE3_V, slot)
        slot = (slot + 1) % slots

    for slot in range(slots):
        asc.wait_flag(HardEvent.V_MTE2, slot)
        asc.wait_flag(HardEvent.MTE3_V, slot)


def main(length=1_000_003, blocks=8):
    x, y = np.random.default_rng(0).standard_normal((2, length)).astype(np.float16)
    for slots in (1, 2):
        z = np.zeros_like(x)
        run = npusim.simulate(add, x, y, z, length, tile=8192, slots=slots, blocks=blocks)
        np.testing.assert_array_equal(z, x + y)
        print(f"{length:,} sums with {slots} buffer(s) equal numpy's; estimated {run.time_us:.1f} us")


if __name__ == "__main__":
    main()
