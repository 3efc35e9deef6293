"""Run the operator project in this folder, check it against numpy, and search for a faster tiling."""

from pathlib import Path

import numpy as np

import npusim

op = npusim.ascendc.load_op(Path(__file__).parent)
rng = np.random.default_rng(0)
x, bias = rng.standard_normal((768, 256), np.float32), rng.standard_normal(256, np.float32)
y = np.zeros_like(x)

print(op.tiling(x=x, bias=bias, scale=0.5))
run = op.simulate(x=x, bias=bias, y=y, scale=0.5)
assert run.ok and np.array_equal(y, x * 0.5 + bias)

print(op.tune(x=x, bias=bias, scale=0.5, space={"tileRows": [1, 4, 16, 64], "blocks": [24, 48]}))
