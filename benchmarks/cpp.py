"""The speed of the C++ front end. Exits with status 1 if a target is missed.

`estimate` of a C++ kernel is set against its Python twin, in processor seconds of npusim and its child. A small
program is timed from source to report, in elapsed seconds and against `python -c "import numpy"` in the same run.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

import npusim
import npusim.asc as asc
from npusim.ascendc.bridge.server import server

REPEATS = 5
EXAMPLES = Path(__file__).parents[1] / "examples" / "cpp"
TILE, LENGTH, BLOCKS = 4096, 8192 * 8192, 48
FRESH_LIMIT_S, CACHED_LIMIT_S = 3, 1


@asc.jit
def twin(x, y, z, length: int):
    """examples/cpp/add.asc, call for call."""
    x_gm, y_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    z_gm.set_global_buffer(z)
    pipe, no_padding = asc.TPipe(), asc.DataCopyPadExtParams(asc.half)
    xs, ys, zs = (asc.TQue(asc.TPosition[at], 2) for at in ("VECIN", "VECIN", "VECOUT"))
    for queue in (xs, ys, zs):
        pipe.init_buffer(queue, 2, 2 * TILE)
    for start in range(asc.get_block_idx() * TILE, length, asc.get_block_num() * TILE):
        count = min(length - start, TILE)
        burst = asc.DataCopyExtParams(1, 2 * count, 0, 0)
        x_ub, y_ub = xs.alloc_tensor(asc.half), ys.alloc_tensor(asc.half)
        asc.data_copy_pad(x_ub, x_gm[start:], burst, no_padding)
        asc.data_copy_pad(y_ub, y_gm[start:], burst, no_padding)
        xs.enque(x_ub)
        ys.enque(y_ub)
        x_ub, y_ub, z_ub = xs.deque(asc.half), ys.deque(asc.half), zs.alloc_tensor(asc.half)
        asc.add(z_ub, x_ub, y_ub, count)
        zs.enque(z_ub)
        xs.free_tensor(x_ub)
        ys.free_tensor(y_ub)
        z_ub = zs.deque(asc.half)
        asc.data_copy_pad(z_gm[start:], z_ub, burst)
        zs.free_tensor(z_ub)


def child_seconds(process: int) -> float:
    return int(Path(f"/proc/{process}/schedstat").read_text().split()[0]) / 1e9


def estimate_ratio() -> float:
    add = npusim.ascendc.load(EXAMPLES / "add.asc", "add<half>")
    vectors = [npusim.empty((LENGTH,), "float16") for _ in range(3)]
    npusim.estimate(add, *vectors, TILE)
    child = server().child.process_id

    def seconds(kernel) -> tuple[float, float]:
        start = time.process_time() + child_seconds(child)
        estimated = npusim.estimate(kernel, *vectors, LENGTH, blocks=BLOCKS).time_us
        return time.process_time() + child_seconds(child) - start, estimated

    pairs = [(seconds(add), seconds(twin)) for _ in range(REPEATS)]
    if any(ours[1] != theirs[1] for ours, theirs in pairs):
        raise SystemExit("the two kernels are not twins: their estimates differ")
    return median(ours[0] / theirs[0] for ours, theirs in pairs)


def elapsed(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def program_seconds() -> tuple[float, float, float]:
    """From a changed source, from the cache, and to import numpy."""
    with TemporaryDirectory() as folder:
        os.environ["NPUSIM_CACHE"] = folder
        source = Path(shutil.copy(EXAMPLES / "add.asc", folder))
        text, rounds = source.read_text().replace("1'000'003", "10'003"), []
        for number in range(REPEATS + 1):  # the first compiles the headers
            source.write_text("\n" * number + text)
            run = ("-m", "npusim", "run", source)
            rounds.append((elapsed(*run), elapsed(*run), elapsed("-c", "import numpy")))
    fresh, cached, numpy = map(median, zip(*rounds[1:], strict=True))
    return fresh, cached, numpy


def main() -> int:
    ratio, (fresh, cached, numpy) = estimate_ratio(), program_seconds()
    rows = [
        ("estimate of the add in C++, against its Python twin", ratio, "times", 1, ""),
        (
            "a small program, from source to report",
            fresh,
            "s",
            FRESH_LIMIT_S,
            f" = {fresh / numpy:.1f} imports",
        ),
        ("the same, cached", cached, "s", CACHED_LIMIT_S, f" = {cached / numpy:.1f} imports"),
    ]
    for name, figure, unit, limit, more in rows:
        print(f"{name:54}{figure:.2f} {unit}{more}; at most {limit} {unit}{'   MISSED' * (figure > limit)}")
    return any(figure > limit for _, figure, _, limit, _ in rows)


if __name__ == "__main__":
    sys.exit(main())
