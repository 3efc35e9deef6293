"""Two rows of 9 elements are treated as 18 in a row, but UB pads each to 32 B."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent, TPosition


@asc.jit
def add_one(x: asc.GlobalAddress, y: asc.GlobalAddress):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    x_ub = asc.LocalTensor(asc.float16, TPosition.VECIN, 0, 32)
    y_ub = asc.LocalTensor(asc.float16, TPosition.VECOUT, 64, 32)
    two_rows = asc.DataCopyExtParams(2, 18, 0, 0)
    asc.data_copy_pad(x_ub, x_gm, two_rows, asc.DataCopyPadExtParams(asc.float16))
    asc.set_flag(HardEvent.MTE2_V)
    asc.wait_flag(HardEvent.MTE2_V)
    asc.adds(y_ub, x_ub, 1.0, 18)
    asc.set_flag(HardEvent.V_MTE3)
    asc.wait_flag(HardEvent.V_MTE3)
    asc.data_copy_pad(y_gm, y_ub, two_rows)


npusim.simulate(add_one, np.ones((2, 9), np.float16), np.zeros((2, 9), np.float16))
