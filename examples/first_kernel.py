"""y = 2x on one vector core: the shortest whole kernel. `npusim run` makes `import asc` give the simulator."""

import asc
import numpy as np


@asc.jit
def double(x: asc.GlobalAddress, y: asc.GlobalAddress, length: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    ub = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, length)

    asc.data_copy(ub, x_gm, length)
    asc.set_flag(asc.HardEvent.MTE2_V)
    asc.wait_flag(asc.HardEvent.MTE2_V)
    asc.muls(ub, ub, 2.0, length)
    asc.set_flag(asc.HardEvent.V_MTE3)
    asc.wait_flag(asc.HardEvent.V_MTE3)
    asc.data_copy(y_gm, ub, length)


x = np.arange(1024, dtype=np.float32)
y = np.zeros_like(x)
double[1](x, y, x.size)
assert np.array_equal(y, 2 * x)
