"""No two cores write the same byte, but each writes back a whole 64 B line of its cache."""

import numpy as np

import npusim
import npusim.asc as asc


@asc.jit
def write_index(y: asc.GlobalAddress):
    mine = asc.GlobalTensor()
    mine.set_global_buffer(y + asc.get_block_idx())
    mine.set_value(0, asc.get_block_idx())
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, mine)


npusim.simulate(write_index, np.zeros(16, np.int32), blocks=16)
