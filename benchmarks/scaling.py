"""How time and memory grow with ten times the work. Each ratio should be at most 12.

Time is the least processor time of a few runs. Memory is the peak of Python's and numpy's allocations in a
further run, arguments excluded. Exits with status 1 if a ratio is over the limit.
"""

import gc
import runpy
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import npusim

LIMIT = 12
REPEATS = 3

EXAMPLES = Path(__file__).parents[1] / "examples"
ADD = runpy.run_path(str(EXAMPLES / "add.py"))["add"]
MATMUL = runpy.run_path(str(EXAMPLES / "matmul.py"))["matmul"]

Launch = Callable[..., npusim.Run]
Job = Callable[[], npusim.Run]


def matmul(launch: Launch, tensor: Callable[..., Any], m: int, n: int, k: int) -> Job:
    matrices = [tensor(shape, "float16") for shape in ((m, k), (k, n), (m, n))]
    return partial(launch, MATMUL, *matrices, m, n, k, blocks=4)


def add_in_place(launch: Launch, tensor: Callable[..., Any], tiles: int, tile: int, blocks: int) -> Job:
    """x += y, so that reads of GM have to be checked against its writes."""
    x, y = (tensor(tiles * tile, "float16") for _ in range(2))
    return partial(launch, ADD, x, y, x, tiles * tile, tile, 2, blocks=blocks)


WORKLOADS: dict[str, Callable[..., Job]] = {
    "instructions: matmul, longer K": lambda *how, times: matmul(*how, 256, 512, 512 * times),
    "instructions: matmul, more tiles": lambda *how, times: matmul(*how, 256, 2048 * times, 128),
    "instructions: add, more tiles": lambda *how, times: add_in_place(*how, 300 * times, 256, 8),
    "instructions: add, more blocks": lambda *how, times: add_in_place(*how, 200 * times, 256, 200 * times),
    "GM bytes: add, larger tiles": lambda *how, times: add_in_place(*how, 200, 1536 * times, 8),
}
MODES = {
    "estimate": (npusim.estimate, npusim.empty),
    "simulate, no data": (npusim.simulate, npusim.empty),
    "simulate": (npusim.simulate, np.zeros),
}


def measure(job: Job) -> tuple[float, int]:
    """Seconds, and peak bytes."""
    findings = job().findings
    if findings:
        raise SystemExit(f"the workload is faulty: {findings[0]}")
    seconds = []
    for _ in range(REPEATS):
        gc.collect()
        start = time.thread_time()  # the idle threads of numpy's BLAS spin, and must not count
        job()
        seconds.append(time.thread_time() - start)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak


def main() -> int:
    print(f"{'Ten times the':34}{'Mode':20}{'Time':>8}{'Memory':>8}")
    worst = 0.0
    for name, workload in WORKLOADS.items():
        for mode, how in MODES.items():
            small, large = (measure(workload(*how, times=times)) for times in (1, 10))
            slower, larger = large[0] / small[0], large[1] / small[1]
            worst = max(worst, slower, larger)
            print(f"{name:34}{mode:20}{slower:7.1f}x{larger:7.1f}x", flush=True)
    print(f"The largest ratio is {worst:.1f}; the limit is {LIMIT}.")
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
