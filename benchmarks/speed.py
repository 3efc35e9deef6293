"""Instructions per processor second, as a ratio to F: bare SimPy's timeouts per second in the same run.

Each figure is the median of a few runs, each set against an F taken just before and after it. Also the peak
memory of a large estimate, the cost of call chains and the start-up of `npusim run`.
Exits with status 1 if a target is missed.
`python benchmarks/speed.py WORD...` runs only the rows that have one of the words in their names.
"""

import gc
import os
import runpy
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import simpy

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

import npusim
import npusim.asc as asc
from benchmarks.workloads.matmul import a2_mm
from npusim.asc.frontend.frames import PythonFrontend
from npusim.kernels import Matmul
from npusim.program.findings import Location

REPEATS = 5
ROOT = Path(__file__).parents[1]
ADD = runpy.run_path(str(ROOT / "examples" / "add.py"))["add"]
MATMUL = runpy.run_path(str(ROOT / "examples" / "matmul.py"))["matmul"]

Job = Callable[[], npusim.Run]


@asc.jit
def queued_add(x, y, z, length: int, tile: int, slots: int):
    """The add as pyasc's users mostly write it, with queues in place of flags."""
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    z_gm.set_global_buffer(z)
    pipe = asc.TPipe()
    xs, ys = asc.TQue(asc.TPosition.VECIN, slots), asc.TQue(asc.TPosition.VECIN, slots)
    zs = asc.TQue(asc.TPosition.VECOUT, slots)
    for queue in (xs, ys, zs):
        pipe.init_buffer(queue, slots, tile * x.dtype.sizeof())
    for start in range(asc.get_block_idx() * tile, length, asc.get_block_num() * tile):
        x_ub, y_ub = xs.alloc_tensor(x.dtype), ys.alloc_tensor(x.dtype)
        asc.data_copy(x_ub, x_gm[start:], tile)
        asc.data_copy(y_ub, y_gm[start:], tile)
        xs.enque(x_ub)
        ys.enque(y_ub)
        x_ub, y_ub, z_ub = xs.deque(x.dtype), ys.deque(x.dtype), zs.alloc_tensor(x.dtype)
        asc.add(z_ub, x_ub, y_ub, tile)
        zs.enque(z_ub)
        xs.free_tensor(x_ub)
        ys.free_tensor(y_ub)
        z_ub = zs.deque(x.dtype)
        asc.data_copy(z_gm[start:], z_ub, tile)
        zs.free_tensor(z_ub)


def random_tensor(shape, dtype):
    return np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype)


def matmul(launch, tensor, size) -> Job:
    matrices = [tensor((size, size), "float16") for _ in range(3)]
    return partial(launch, MATMUL, *matrices, size, size, size, 128, 256, 64, blocks=24)


def add(kernel) -> Job:
    vectors = [npusim.empty((8192, 8192), "float16") for _ in range(3)]
    return partial(npusim.estimate, kernel, *vectors, 8192 * 8192, 4096, 2, blocks=48)


RATES: dict[str, tuple[Callable[[], Job], float]] = {
    "estimate, 4096-cubed matmul": (lambda: matmul(npusim.estimate, npusim.empty, 4096), 0.35),
    "estimate, 4096-cubed matmul as the vendor writes it": (lambda: partial(a2_mm, 4096, 4096, 4096), 0.35),
    "estimate, 8192 x 8192 add with flags": (lambda: add(ADD), 0.15),
    "estimate, 8192 x 8192 add with queues": (lambda: add(queued_add), 0.15),
    "simulate with no data, 4096-cubed matmul": (lambda: matmul(npusim.simulate, npusim.empty, 4096), 0.10),
    "simulate with data, 2048-cubed matmul": (lambda: matmul(npusim.simulate, random_tensor, 2048), 0.03),
}
MEMORY, MEMORY_LIMIT_MB = "peak memory of estimate, 8192-cubed a2_mm", 500
CHAINS, CHAINS_LIMIT, CHAINS_PAIRS = "call chains, in the ready-made 2048-cubed matmul", 0.10, 60
START_UP, START_UP_LIMIT = "npusim run on a small kernel, against importing numpy", 4


def timeouts_per_second(count: int = 200_000) -> float:
    def ticker(env):
        for _ in range(count):
            yield env.timeout(1)

    env = simpy.Environment()
    env.process(ticker(env))
    start = time.process_time()
    env.run()
    return count / (time.process_time() - start)


def rate(job: Job) -> tuple[float, float]:
    """Instructions per second as a ratio to F, and F."""
    gc.collect()
    before, start = timeouts_per_second(), time.process_time()
    run = job()
    seconds = time.process_time() - start
    if run.findings:
        raise SystemExit(f"the workload is faulty: {run.findings[0]}")
    f = (before + timeouts_per_second()) / 2
    return run.instructions / seconds / f, f


def cost_of_chains() -> float:
    """What they add to the time of an estimate that finds only each call's own line."""
    problem, lines = Matmul(2048, 2048, 2048), {}
    arguments, tiling = problem.arguments(), problem.default(npusim.load_chip("910B1"))

    def own_line(_: PythonFrontend) -> Location:
        frame = sys._getframe(3)
        key = id(frame.f_code) + frame.f_lasti
        return lines.get(key) or lines.setdefault(key, Location(frame.f_code.co_filename, frame.f_lineno))

    def seconds(locate) -> float:
        gc.collect()
        with patch.object(PythonFrontend, "locate", locate):
            start = time.process_time()
            npusim.estimate(problem.kernel, *arguments, **tiling)
            return time.process_time() - start

    return median(seconds(PythonFrontend.locate) / seconds(own_line) for _ in range(CHAINS_PAIRS)) - 1


def child(*arguments: str) -> tuple[float, float]:
    """The elapsed seconds and the peak resident megabytes of a Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"python {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main(words: list[str]) -> int:
    missed = []

    def chosen(name: str) -> bool:
        return not words or any(word in name for word in words)

    def show(name: str, figure: str, target: str, met: bool) -> None:
        print(f"{name:56}{figure:>26}   {target}{'' if met else '   MISSED'}", flush=True)
        missed.append(not met)

    # First, since a child's peak counts this process's size when it was forked.
    if chosen(MEMORY):
        _, megabytes = child("-m", "benchmarks.accuracy", "a2_mm")
        show(MEMORY, f"{megabytes:,.0f} MB", f"at most {MEMORY_LIMIT_MB} MB", megabytes <= MEMORY_LIMIT_MB)
    for name, (prepare, target) in RATES.items():
        if chosen(name):
            job = prepare()
            ratio, f = sorted(rate(job) for _ in range(REPEATS))[REPEATS // 2]
            show(name, f"{ratio:.3f} F (F = {f:,.0f})", f"at least {target:.2f} F", ratio >= target)
    if chosen(CHAINS):
        cost = cost_of_chains()
        show(CHAINS, f"{cost:.1%}", f"at most {CHAINS_LIMIT:.0%}", cost <= CHAINS_LIMIT)
    if chosen(START_UP):
        command = ("-m", "npusim", "run", "examples/first_kernel.py")
        ratio = median(child(*command)[0] / child("-c", "import numpy")[0] for _ in range(2 * REPEATS))
        show(START_UP, f"{ratio:.1f} times", f"at most {START_UP_LIMIT} times", ratio <= START_UP_LIMIT)
    return int(any(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
