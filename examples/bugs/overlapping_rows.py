"""Each core stores a row of 12 elements, rounded up to 16, and so runs into the next core's row."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent, TPosition


@asc.jit
def fill_rows(y: asc.GlobalAddress):
    y_gm = asc.GlobalTensor()
    y_gm.set_global_buffer(y)
    row = asc.LocalTensor(asc.float32, TPosition.VECOUT, 0, 16)
    asc.duplicate(row, 1.0, 16)
    asc.set_flag(HardEvent.V_MTE3)
    asc.wait_flag(HardEvent.V_MTE3)
    asc.data_copy(y_gm[asc.get_block_idx() * 12 :], row, 16)


npusim.simulate(fill_rows, np.zeros((6, 12), np.float32), blocks=6)
