"""The speed of the C++ front end. Exits with status 1 if a target is missed.

`estimate` of a C++ kernel is set against its Python twin, in processor seconds of npusim and its child. A small
program is timed from source to report, in elapsed seconds and against `python -c "import numpy"` in the same run.
"""

import gc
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
from benchmarks.workloads import twins
from npusim.ascendc.bridge.server import server

REPEATS = 5
EXAMPLES = Path(__file__).parents[1] / "examples" / "cpp"
LENGTH, SIDE = 8192 * 8192, 4096
FRESH_LIMIT_S, CACHED_LIMIT_S = 3, 1


def child_seconds(process: int) -> float:
    return int(Path(f"/proc/{process}/schedstat").read_text().split()[0]) / 1e9


def estimate_ratio(kernel, twin, *arguments, blocks: int) -> float:
    def seconds(chosen) -> tuple[float, float]:
        gc.collect()
        start = time.process_time() + child_seconds(child)
        estimated = npusim.estimate(chosen, *arguments, blocks=blocks).time_us
        return time.process_time() + child_seconds(child) - start, estimated

    child = server().child.process_id
    _, *pairs = [(seconds(kernel), seconds(twin)) for _ in range(REPEATS + 1)]  # the first compiles
    if any(ours[1] != theirs[1] for ours, theirs in pairs):
        raise SystemExit("the two kernels are not twins: their estimates differ")
    return median(ours[0] / theirs[0] for ours, theirs in pairs)


def add_ratio() -> float:
    add = npusim.ascendc.load(EXAMPLES / "add.asc", "add<half>")
    vectors = [npusim.empty((LENGTH,), "float16") for _ in range(3)]
    return estimate_ratio(add, twins.add, *vectors, LENGTH, blocks=48)


def matmul_ratio() -> float:
    matmul = npusim.ascendc.load(EXAMPLES / "matmul.asc", "matmul")
    matrices = [npusim.empty((SIDE, SIDE), dtype) for dtype in ("float16", "float16", "float32")]
    return estimate_ratio(matmul, twins.matmul, *matrices, SIDE, SIDE, SIDE, blocks=24)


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
    add, matmul, (fresh, cached, numpy) = add_ratio(), matmul_ratio(), program_seconds()
    rows = [
        ("estimate of the add in C++, against its Python twin", add, "times", 1, ""),
        ("the same for the matmul", matmul, "times", 1, ""),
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
