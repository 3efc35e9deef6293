"""What kernels of both kinds use: the vector unit's sizes, and a tensor over an argument."""

import npusim.asc as asc
from npusim.chip.hardware import BLOCK_BYTES as BLOCK_BYTES

REPEAT_BYTES = 256  # what one repeat of a vector instruction covers
BLOCK_FLOATS, REPEAT_FLOATS = BLOCK_BYTES // 4, REPEAT_BYTES // 4
MOST_REPEATS = 255
MOST_BLOCKS = 48  # that workspaces have room for
WITHIN_BLOCK = 2  # the mode of a cross-core flag between a cube core and both its vector cores


def in_gm(address: asc.GlobalAddress) -> asc.GlobalTensor:
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor
