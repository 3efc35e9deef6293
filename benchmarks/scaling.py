"""How time and memory grow with ten times the work. Each ratio should be at most 12.

Time is the least processor time of a few tries. The small job runs ten times in each, so that a brief fast spell
of the machine favours neither. Memory is the peak of Python's and numpy's allocations in a
further run, arguments excluded. Exits with status 1 if a ratio is over the limit. Words on the command line
choose the workloads that have them in their names.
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
import npusim.asc as asc
from npusim.runtime import core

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


@asc.jit
def columns_then_rows(y: Any, rows: int, width: int) -> None:
    """The cores write a matrix in narrow column tiles with no flag between; after a barrier, all read it."""
    y_gm = asc.GlobalTensor()
    y_gm.set_global_buffer(y)
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, 8192)
    asc.duplicate(tile, 0.0, 8192)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for left in range(8 * asc.get_block_idx(), width, 8 * asc.get_block_num()):
        for top in range(0, rows, 16):
            asc.data_copy(y_gm[top * width + left :], tile, asc.DataCopyParams(16, 1, 0, width // 8 - 1))
    asc.sync_all()
    for row in range(rows):
        asc.data_copy(tile, y_gm[row * width :], width)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE2)


def column_tiles(launch: Launch, tensor: Callable[..., Any], rows: int, width: int) -> Job:
    return partial(launch, columns_then_rows, tensor((rows, width), "float32"), rows, width, blocks=16)


@asc.jit
def ragged_matrices(y: Any, starts: Any, count: int) -> None:
    """Packed matrices of 16 rows, each with a row pitch of its own, get two tiles of 16 columns each."""
    y_gm, starts_gm = asc.GlobalTensor(), asc.GlobalTensor()
    y_gm.set_global_buffer(y)
    starts_gm.set_global_buffer(starts)
    tile = asc.LocalTensor(asc.float16, asc.TPosition.VECOUT, 0, 256)
    asc.duplicate(tile, 0.0, 256)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for matrix in range(asc.get_block_idx(), count, asc.get_block_num()):
        start = starts_gm.get_value(matrix)
        rows = asc.DataCopyExtParams(16, 32, 0, 2 * (starts_gm.get_value(matrix + 1) - start - 16))
        for left in range(0, 32, 16):
            asc.data_copy_pad(y_gm[16 * start + left :], tile, rows)


def row_pitches(launch: Launch, tensor: Callable[..., Any], count: int) -> Job:
    widths = np.random.default_rng(0).permutation(np.arange(32, 4096))[:count]
    starts = np.cumsum([0, *widths], dtype=np.int32)
    return partial(launch, ragged_matrices, tensor(16 * int(starts[-1]), "float16"), starts, count, blocks=48)


WORKLOADS: dict[str, Callable[..., Job]] = {
    "instructions: matmul, longer K": lambda run, tensor, times: matmul(run, tensor, 256, 512, 512 * times),
    "instructions: matmul, more tiles": lambda run, tensor, times: matmul(
        run, tensor, 256, 2048 * times, 128
    ),
    "instructions: add, more tiles": lambda run, tensor, times: add_in_place(
        run, tensor, 300 * times, 256, 8
    ),
    "instructions: add, more blocks": lambda run, tensor, times: add_in_place(
        run, tensor, 200 * times, 256, 200 * times
    ),
    "instructions: column tiles": lambda run, tensor, times: column_tiles(run, tensor, 64, 768 * times),
    "row pitches: a ragged batch": lambda run, tensor, times: row_pitches(run, tensor, 300 * times),
    "GM bytes: add, larger tiles": lambda run, tensor, times: add_in_place(run, tensor, 200, 1536 * times, 8),
}
MODES: dict[str, tuple[Launch, Callable[..., Any]]] = {
    "estimate": (npusim.estimate, npusim.empty),
    "simulate, no data": (npusim.simulate, npusim.empty),
    "simulate": (npusim.simulate, np.zeros),
}


def afresh(job: Job) -> None:
    """Or only the small job would find all its plans from the run before."""
    core._plan.cache_clear()
    job()


def measure(job: Job, runs: int) -> tuple[float, int]:
    """Seconds for one of so many runs in a row, and peak bytes."""
    findings = job().findings
    if findings:
        raise SystemExit(f"the workload is faulty: {findings[0]}")
    seconds = []
    for _ in range(REPEATS):
        gc.collect()
        start = time.thread_time()  # the idle threads of numpy's BLAS spin, and must not count
        for _ in range(runs):
            afresh(job)
        seconds.append((time.thread_time() - start) / runs)
    tracemalloc.start()
    afresh(job)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak


def main() -> int:
    print(f"{'Ten times the':34}{'Mode':20}{'Time':>8}{'Memory':>8}")
    gc.freeze()  # or only the larger job would meet a full collection, and pay for the imported modules
    worst = 0.0
    for name, workload in WORKLOADS.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        for mode, how in MODES.items():
            small, large = (measure(workload(*how, times=times), 10 // times) for times in (1, 10))
            slower, larger = large[0] / small[0], large[1] / small[1]
            worst = max(worst, slower, larger)
            print(f"{name:34}{mode:20}{slower:7.1f}x{larger:7.1f}x", flush=True)
    print(f"The largest ratio is {worst:.1f}; the limit is {LIMIT}.")
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
