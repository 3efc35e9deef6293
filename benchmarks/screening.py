"""How close screening comes to trying every tiling. It should end within 2% of the exhaustive winner.

Screening gets the fewest trials that it ever has, as on the largest shapes, and then its usual number.
Exits with status 1 if the usual number misses the limit. Arguments pick cases by the start of their names.
With `a2_mm`, it instead sets the search's winner for 8192 cubed against the vendor's hand-tuned kernel.
"""

import sys

import npusim
from npusim.kernels import Elementwise, Matmul, Softmax, Transpose
from npusim.tuning.screening import FEWEST_TRIALS
from npusim.tuning.space import MAX_TRIALS

LIMIT = 0.02
CASES = {
    "matmul 512 x 512 x 512": Matmul(512, 512, 512),
    "matmul 500 x 700 x 300": Matmul(500, 700, 300),
    "matmul 16 x 512 x 1024": Matmul(16, 512, 1024),
    "matmul 384 x 768 x 512, int8": Matmul(384, 768, 512, "int8", transpose_b=True),
    "elementwise 1,000,003": Elementwise(1_000_003),
    "softmax 512 x 1000": Softmax(512, 1000),
    "transpose 1000 x 700": Transpose(1000, 700),
}


def against_exhaustive(names: list[str]) -> bool:
    print(
        f"{'case':30} {'tilings':>8} {'best':>10} {f'{FEWEST_TRIALS} trials':>10} {'usual':>8} {'trials':>7}"
    )
    passed = True
    for name in names:
        everything, fewest, usual = (
            npusim.tune(CASES[name], budget=budget) for budget in (MAX_TRIALS, FEWEST_TRIALS, None)
        )
        best = everything.best.time_us
        short, gap = (search.best.time_us / best - 1 for search in (fewest, usual))
        print(
            f"{name:30} {everything.points:8,} {best:7.2f} us {short:+10.1%} {gap:+8.1%} {len(usual.trials):7}",
            flush=True,
        )
        passed &= gap <= LIMIT
    return passed


def against_vendor() -> bool:
    from benchmarks.workloads.matmul import a2_mm

    found, vendors = npusim.tune(Matmul(8192, 8192, 8192), chip="910B1").best.time_us, a2_mm().time_us
    print(
        f"search {found:,.0f} us, a2_mm {vendors:,.0f} us: a ratio of {found / vendors:.3f}, to be at most 1"
    )
    return found <= vendors


if __name__ == "__main__":
    starts = tuple(sys.argv[1:]) or ("",)
    chosen = [name for name in CASES if name.startswith(starts)]
    if not chosen and starts != ("a2_mm",):
        sys.exit(f"no such case; there are a2_mm, {'; '.join(CASES)}")
    sys.exit(not (against_exhaustive(chosen) if chosen else against_vendor()))
