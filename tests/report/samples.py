"""Small kernels for the tests of reports and commands."""

import csv
import inspect

import numpy as np

import npusim
import npusim.asc as asc
from examples.matmul import matmul
from npusim.asc import HardEvent, TPosition


@asc.jit
def double(x: asc.GlobalAddress, y: asc.GlobalAddress, tiles: int, tile: int, fenced: bool):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    ub = asc.LocalTensor(asc.float32, TPosition.VECIN, 256, tile)
    for step in range(tiles):
        start = (asc.get_block_idx() * tiles + step) * tile
        asc.data_copy(ub, x_gm[start:], tile)
        if fenced:
            asc.set_flag(HardEvent.MTE2_V)
            asc.wait_flag(HardEvent.MTE2_V)
        asc.muls(ub, ub, 2.0, tile)
        asc.set_flag(HardEvent.V_MTE3)
        asc.wait_flag(HardEvent.V_MTE3)
        asc.data_copy(y_gm[start:], ub, tile)
        asc.set_flag(HardEvent.MTE3_MTE2)
        asc.wait_flag(HardEvent.MTE3_MTE2)


@asc.jit
def stuck(x: asc.GlobalAddress):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    asc.data_copy(asc.LocalTensor(asc.float32, TPosition.VECIN, 0, 64), x_gm, 64)
    asc.wait_flag(HardEvent.V_S)


@asc.jit
def meet():
    asc.cross_core_set_flag(3, 0, asc.PipeID.PIPE_MTE3)
    asc.cross_core_wait_flag(3, 0, asc.PipeID.PIPE_S)


def run_double(blocks=2, tiles=3, tile=1024, fenced=True, launch=npusim.simulate, **settings):
    x = np.ones(blocks * tiles * tile, np.float32)
    return launch(double, x, np.zeros_like(x), tiles, tile, fenced, blocks=blocks, **settings)


def run_stuck():
    return npusim.simulate(stuck, np.ones(64, np.float32))


def run_matmul(m=128, n=512, k=256, blocks=2, **settings):
    tensors = [npusim.empty(shape, "float16") for shape in ((m, k), (k, n), (m, n))]
    return npusim.estimate(matmul, *tensors, m, n, k, blocks=blocks, **settings)


def line_of(text):
    """The number of this file's first line that holds the text."""
    lines = inspect.getsource(inspect.getmodule(line_of)).splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_script(folder, *lines):
    path = folder / "script.py"
    path.write_text("\n".join(["import os, sys, npusim", "from tests.report.samples import *", *lines, ""]))
    return path
