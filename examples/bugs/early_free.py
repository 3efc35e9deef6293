"""A queue's buffer is freed before the vector unit has read it."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.asc import TPosition


@asc.jit
def negate(x: asc.GlobalAddress, y: asc.GlobalAddress):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe, inputs, outputs = asc.TPipe(), asc.TQue(TPosition.VECIN, 1), asc.TQue(TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 1, 1024)
    pipe.init_buffer(outputs, 1, 1024)
    for start in range(0, 1024, 256):
        x_ub = inputs.alloc_tensor(asc.float32)
        asc.data_copy(x_ub, x_gm[start:], 256)
        inputs.enque(x_ub)

        x_ub = inputs.deque(asc.float32)
        inputs.free_tensor(x_ub)
        y_ub = outputs.alloc_tensor(asc.float32)
        asc.muls(y_ub, x_ub, -1.0, 256)
        outputs.enque(y_ub)

        y_ub = outputs.deque(asc.float32)
        asc.data_copy(y_gm[start:], y_ub, 256)
        outputs.free_tensor(y_ub)


npusim.simulate(negate, np.ones(1024, np.float32), np.zeros(1024, np.float32))
