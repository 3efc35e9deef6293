"""The processor time of a pruned search against one that runs every trial. Both must give the same winning time.

Exits with status 1 if a case misses its target. Arguments pick cases by the start of their names.
"""

import sys
import time
from functools import partial

import npusim
from examples.add import add
from examples.matmul import matmul
from npusim.kernels import Matmul

LENGTH, SIDE = 1 << 21, 1024
tune = partial(npusim.tune, jobs=1, cache=False, progress=False)

CASES = {  # each with the least gain
    "add, a wide grid": (
        5,
        partial(
            tune,
            add,
            *(npusim.empty(LENGTH, "float16") for _ in range(3)),
            LENGTH,
            space={"tile": [128 << n for n in range(9)], "slots": [1, 2], "blocks": [1, 4, 8, 16, 32, 48]},
        ),
    ),
    "matmul, a wide grid": (
        5,
        partial(
            tune,
            matmul,
            *(npusim.empty((SIDE, SIDE), "float16") for _ in range(3)),
            *(SIDE, SIDE, SIDE),
            space={
                "tile_m": [32, 64, 128, 256],
                "tile_n": [32, 64, 128, 256],
                "tile_k": [32, 64, 128],
                "blocks": [8, 24],
            },
        ),
    ),
    "tune matmul 16 7168 4096": (2, partial(tune, Matmul(16, 7168, 4096))),
}


def timed(search, prune):
    start = time.process_time()
    result = search(prune=prune)
    return result, time.process_time() - start


def main(names):
    print(f"{'case':26}{'trials':>8}{'pruned':>8}{'seconds':>9}{'pruned':>8}{'gain':>7}{'target':>8}  winner")
    passed = True
    for name in names:
        target, search = CASES[name]
        (pruned, pruned_s), (full, full_s) = timed(search, True), timed(search, False)
        same = pruned.best.time_us == full.best.time_us
        print(
            f"{name:26}{len(full.trials):8}{len(pruned.trials):8}{full_s:9.1f}{pruned_s:8.1f}{full_s / pruned_s:7.1f}"
            f"{target:8}  {'the same' if same else f'{pruned.best.time_us / full.best.time_us - 1:+.2%}'}",
            flush=True,
        )
        passed &= same and full_s >= target * pruned_s
    return passed


if __name__ == "__main__":
    chosen = [name for name in CASES if name.startswith(tuple(sys.argv[1:]) or "")]
    sys.exit(not main(chosen) if chosen else f"no such case; there are {'; '.join(CASES)}")
