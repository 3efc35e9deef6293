"""Searches the tile, the number of buffers and the blocks of a C++ kernel. Each variant is compiled once."""

from pathlib import Path

import numpy as np

import npusim

add = npusim.ascendc.load(Path(__file__).with_name("cpp") / "add.asc", "add<float>")
x, y = np.random.default_rng(0).standard_normal((2, 1_000_003), np.float32)
space = {"TILE": [1024, 8192], "SLOTS": [2], "blocks": [8, 48]}
print(npusim.tune(add, x, y, np.zeros_like(x), x.size, space=space, goldens={"z": x + y}))
