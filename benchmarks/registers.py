"""The 950's vector functions: their time against the vendor's figures, and what they cost to simulate.

Exits with status 1 if a time is off by more than 15%, or if a kernel on registers takes more than 3 times the
processor time of the same kernel with UB-to-UB calls. `--fit` prints the constants that suit the figures best.
"""

import csv
import os
import sys
import time
from functools import cache
from math import log
from pathlib import Path
from statistics import median

import numpy as np
from msgspec.structs import replace

import npusim
from npusim import ascendc
from npusim.ascendc.kernel import CppKernel
from npusim.program.work import FunctionWork, RegisterCode
from npusim.runtime.run import program_of
from npusim.timing.functions import function_cycles
from npusim.timing.rates import Rates, rates_of

HERE = Path(__file__).parent
CHIP = "950PR_9589"
VARIANTS = [
    *("gelu_in_ub", "gelu", "gelu_bell_half_lanes", "gelu_bell", "gelu_bell_two_loops", "softmax_in_ub"),
    *("softmax_unfused", "softmax_counted", "softmax_counted_two_rows", "softmax", "softmax_two_rows"),
    *("row_softmax_in_ub", "row_softmax"),
]
FITTED = ("register_window", "register_latency", "register_slow_latency", "register_loop")
MOST_ERROR, MOST_RATIO = 0.15, 3
TILES, REPEATS = 256, 3

Figures = dict[str, tuple[RegisterCode, float]]


@cache
def kernel() -> CppKernel:
    return ascendc.load(HERE / "workloads" / "functions.asc", "tiles")


@cache
def data(variant: str, tiles: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(
        tiles * (8192 if "gelu" in variant else 16384), np.float32
    )


def simulate(variant: str, tiles: int) -> tuple[npusim.Run, np.ndarray]:
    y = np.zeros_like(x := data(variant, tiles))
    return npusim.simulate(kernel(), x, y, tiles, VARIANTS.index(variant), chip=CHIP), y


def figures() -> Figures:
    """Each function's instructions, and its measured cycles for one call."""
    found: Figures = {}
    with (HERE / "data" / "functions.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            run, _ = simulate(row["variant"], 1)
            (work,) = (
                w for op in program_of(run).ops if op.plan and isinstance(w := op.plan.work, FunctionWork)
            )
            cycles = float(row["vec_cycles"] or float(row["vec_us"]) * run.chip.clock_mhz)
            found[row["id"]] = work.code, cycles / int(row["calls"])
    return found


def errors(measured: Figures, rates: Rates) -> dict[str, float]:
    return {name: function_cycles(code, rates)[0] / cycles - 1 for name, (code, cycles) in measured.items()}


def fit(measured: Figures, rates: Rates) -> Rates:
    """Whole cycles make the error a staircase, so this takes random steps."""

    def loss(rates: Rates) -> float:
        return sum(log(1 + error) ** 4 for error in errors(measured, rates).values())

    rng, best = np.random.default_rng(0), loss(rates)
    for spread in np.geomspace(0.4, 0.04, 200):
        steps = zip(FITTED, rng.normal(0, spread, len(FITTED)), strict=True)
        tried = replace(rates, **{key: round(getattr(rates, key) * np.exp(step), 1) for key, step in steps})
        if (score := loss(tried)) < best:
            rates, best = tried, score
    return rates


def processor_seconds() -> float:
    """Of this process and of its running children, one of which runs the kernels."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    return (
        time.process_time()
        + sum(int(Path(f"/proc/{it}/schedstat").read_text().split()[0]) for it in children) / 1e9
    )


def cost(variant: str) -> float:
    start = processor_seconds()
    simulate(variant, TILES)
    return processor_seconds() - start


def main() -> int:
    measured, rates = figures(), rates_of(simulate("gelu", 1)[0].chip)
    if "--fit" in sys.argv:
        rates = fit(measured, rates)
        print(*(f"{key} = {getattr(rates, key)}" for key in FITTED), sep="\n")
    found = errors(measured, rates)
    for name, error in found.items():
        print(f"{name:30} measured {measured[name][1]:8,.0f} cycles, error {error:+6.1%}")
    missed = max(map(abs, found.values())) > MOST_ERROR
    for variant in ("gelu", "softmax", "row_softmax"):
        twin = f"{variant}_in_ub"
        np.testing.assert_allclose(
            simulate(variant, TILES)[1], simulate(twin, TILES)[1], rtol=1e-4, atol=1e-6
        )
        pairs = [(cost(variant), cost(twin)) for _ in range(REPEATS)]
        ratio = median(ours / theirs for ours, theirs in pairs)
        each = median(ours for ours, _ in pairs) / TILES * 1e6
        print(f"{variant:30} {ratio:.2f} times the processor time of UB-to-UB calls ({each:,.0f} us a tile)")
        missed |= ratio > MOST_RATIO
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
