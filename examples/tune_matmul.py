"""Tunes the matmul of matmul.py, checks the winner against numpy, and then tunes the ready-made one."""

import runpy
from pathlib import Path

import numpy as np

import npusim
from npusim.kernels import Matmul

matmul = runpy.run_path(str(Path(__file__).with_name("matmul.py")))["matmul"]


def main(m=500, n=700, k=600):
    # Small whole numbers make every sum exact, so the order of summation cannot matter.
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = np.zeros((m, n), np.float16)
    expected = (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16)

    own = npusim.tune(
        matmul,
        *(a, b, c, m, n, k),
        space={"tile_m": [64, 128, 256], "tile_n": [64, 128, 256], "tile_k": [64, 128], "blocks": [12, 24]},
        constraint=lambda tile_m, tile_n: tile_m * tile_n >= 8192,  # tiles too large are left to the rules
        baseline={"tile_m": 128, "tile_n": 256, "tile_k": 64, "blocks": 24},
        goldens={"c": expected},
    )
    print(own, end="\n\n")

    ready_made = npusim.tune(Matmul(m, n, k), budget=12)
    print(ready_made.verdict)


if __name__ == "__main__":
    main()
