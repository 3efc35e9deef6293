"""A small kernel with a switch for each way in which a tiling can go wrong."""

import os

import numpy as np

import npusim.asc as asc
from npusim.asc import HardEvent

LENGTH = 8192


def tensors():
    return np.arange(LENGTH, dtype=np.float32), np.zeros(LENGTH, np.float32)


@asc.jit
def double(x, y, length: int, tile: int, flaw: asc.ConstExpr = None):
    """y = 2x, for as many whole tiles as there are."""
    if flaw == "raises":
        raise ValueError("no such tiling")
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    ub = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, tile)
    if tile > length:
        asc.duplicate(ub, 0, 8)  # a tensor that is too large is an error only if it is used
    for start in range(asc.get_block_idx() * tile, length - tile + 1, asc.get_block_num() * tile):
        asc.data_copy(ub, x_gm[start:], tile)
        if flaw != "races":
            hand_over(HardEvent.MTE2_V)
        asc.muls(ub, ub, 2.0, tile)
        hand_over(HardEvent.V_MTE3)
        asc.data_copy(y_gm[start:], ub, tile)
        hand_over(HardEvent.MTE3_MTE2)


@asc.jit
def hand_over(event: asc.ConstExpr):
    asc.set_flag(event)
    asc.wait_flag(event)


@asc.jit
def deadly(x, y, length: int, tile: int):
    if tile == 1024:
        os._exit(1)
    double(x, y, length, tile)
