"""The HTML page of a long run: its size, and how fast it opens and redraws in headless Chromium.

The one argument is the number of instructions, a million by default.
The add repeats itself and compresses well. Copies of random lengths do not, and fill the timeline's room.
Exits with status 1 if a page passes 10 MB, or redraws over three times as slowly as one of a tenth the instructions.
"""

import random
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import npusim
import npusim.asc as asc
from benchmarks.chromium import CHROMIUM, Browser
from examples.add import add

INSTRUCTIONS, BLOCKS = 1_000_000, 48
MOST_BYTES, MOST_SLOWDOWN = 10_000_000, 3

# The best of three frames at each level of zoom. Reading a pixel back makes the browser finish the frame.
FRAMES_MS = """{
  const timeline = document.querySelector(".timeline").timeline, frames = [];
  const frame = () => {
    const start = performance.now();
    timeline.draw();
    timeline.pen.getImageData(0, 0, 1, 1);
    return performance.now() - start;
  };
  for (let level = 0; level < 14; level++, timeline.zoom(0.5)) frames.push(Math.min(frame(), frame(), frame()));
  return frames;
}"""


class Figures(NamedTuple):
    nbytes: int
    frames_ms: list[float]


@asc.jit
def ragged(x: asc.GlobalAddress, copies: int, draw: asc.ConstExpr[random.Random]) -> None:
    source = asc.GlobalTensor()
    source.set_global_buffer(x)
    ub = asc.LocalTensor(asc.float16, asc.TPosition.VECIN, 0, 1 << 15)
    for _ in range(copies):
        asc.data_copy(ub, source[16 * draw.randrange(1 << 20) :], 16 * draw.randrange(1, 1 << 11))
        asc.muls(ub, ub, 2.0, 128 * draw.randrange(1, 255))


def regular_run(instructions: int) -> npusim.Run:
    length = instructions // 12 * 1024
    tensors = [npusim.empty((length,), "float16") for _ in range(3)]
    return npusim.estimate(add, *tensors, length, tile=1024, slots=2, blocks=BLOCKS)


def ragged_run(instructions: int) -> npusim.Run:
    x = npusim.empty((1 << 25,), "float16")
    return npusim.estimate(ragged, x, instructions // BLOCKS // 2, random.Random(0), blocks=BLOCKS)


def measure(run: npusim.Run, browser: Browser, page: Path) -> Figures:
    start = time.process_time()
    run.save(html=page)
    written, start = time.process_time() - start, time.perf_counter()
    browser.open(page)
    opened = time.perf_counter() - start
    assert not browser.problems, browser.problems
    figures = Figures(page.stat().st_size, browser.evaluate(FRAMES_MS))
    print(
        f"{run.kernel:8} {run.instructions:12,} {figures.nbytes / 1e6:6.2f} MB {written:6.1f} s {opened:6.2f} s "
        f"{median(figures.frames_ms):10.0f} ms {max(figures.frames_ms):7.0f} ms",
        flush=True,
    )
    return figures


def main(instructions: int = INSTRUCTIONS) -> int:
    if CHROMIUM is None:
        sys.exit("this benchmark needs Chromium")
    print("kernel   instructions      page  written    opens  median frame    slowest")
    passed = True
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        browser = Browser(Path(folder, "profile"))
        try:
            for make in (regular_run, ragged_run):
                small, large = (
                    measure(make(count), browser, Path(folder, "page.html"))
                    for count in (instructions // 10, instructions)
                )
                passed &= large.nbytes < MOST_BYTES
                passed &= max(large.frames_ms) <= MOST_SLOWDOWN * max(small.frames_ms)
        finally:
            browser.close()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
