"""A wait has slipped out of the condition that guards its set, so the chip would hang."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent, TPosition


@asc.jit
def square_tiles(x: asc.GlobalAddress, tiles: int):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    x_ub = asc.LocalTensor(asc.float32, TPosition.VECIN, 0, 256)
    asc.set_flag(HardEvent.V_MTE2)
    for tile in range(4):
        asc.wait_flag(HardEvent.V_MTE2)
        if tile < tiles:
            asc.data_copy(x_ub, x_gm[tile * 256 :], 256)
            asc.set_flag(HardEvent.MTE2_V)
            asc.wait_flag(HardEvent.MTE2_V)
            asc.mul(x_ub, x_ub, x_ub, 256)
            asc.set_flag(HardEvent.V_MTE2)
    asc.wait_flag(HardEvent.V_MTE2)


npusim.simulate(square_tiles, np.ones(512, np.float32), tiles=2)
