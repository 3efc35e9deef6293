"""A loop refills its input buffer while the vector unit may still be reading it."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent, TPosition


@asc.jit
def double(x: asc.GlobalAddress, y: asc.GlobalAddress):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    x_ub = asc.LocalTensor(asc.float32, TPosition.VECIN, 0, 256)
    y_ub = asc.LocalTensor(asc.float32, TPosition.VECOUT, 1024, 1024)
    for start in range(0, 1024, 256):
        asc.data_copy(x_ub, x_gm[start:], 256)
        asc.set_flag(HardEvent.MTE2_V)
        asc.wait_flag(HardEvent.MTE2_V)
        asc.muls(y_ub[start:], x_ub, 2.0, 256)
    asc.set_flag(HardEvent.V_MTE3)
    asc.wait_flag(HardEvent.V_MTE3)
    asc.data_copy(y_gm, y_ub, 1024)


npusim.simulate(double, np.ones(1024, np.float32), np.zeros(1024, np.float32))
