"""Fits the constants whose origin is "fitted" in configs/timing/ to the published times, and cross-validates.

The search starts from the chip files, and runs cut-down workloads. docs/timing.md describes the method.
"""

import argparse
import re
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.expected import HELD_OUT, write_expected_errors
from benchmarks.prediction import PREDICTED, SCALES, Prediction, read_table, write_table
from benchmarks.samples import Samples
from benchmarks.workloads.published import rows
from npusim.chip import load_chip

CONFIGS = Path(__file__).parents[1] / "configs" / "timing"
PARTS = {2201: "910B1", 3510: "950PR_9589", 2002: "310P3", 1001: "910A"}
OWN_HBM = {"910B4": "910B4", "910_9362": "910_9362", "910_9363": "910_9362"}  # whose rate each has

# Where the data say little, a constant of 2201 stays near these quoted peaks and round guesses,
# and one of another architecture near that of 2201. A bandwidth of theirs has no prior.
PRIORS = {
    "launch": 500,
    "launch_per_block": 50,
    "cube_start": 2000,
    "hbm_rate": 1600,
    "l2_rate": 5200,
    "hbm_run": 32,
    "hbm_write_cost": 1.25,
    "l2_write_cost": 1,
    "misaligned_burst": 512,
    "cube_same_address": 0.5,
    "vector_same_address": 0.5,
    "store_queue": 1,
    "hit_latency": 200,
    "miss_latency": 200,
    "queue_latency": 100,
    "store_latency": 125,
    "copy_interval": 32,
    "hit_burst": 2,
    "fill_overlap": 16384,
    "ragged_store": 16,
    "cube_hit_rate": 160,
    "nd2nz_rate": 110,
    "cube_miss_rate": 145,
    "cube_store_rate": 86,
    "vector_miss_rate": 100,
    "local_latency": 32,
    "cube_latency": 64,
    "vector_startup": 18,
    "bank_read_write": 1,
    "barrier": 4,
}
PRIOR_WEIGHT = 0.03  # to be off a prior by a factor of e costs as much as one task time that is off by 3%

# How far each figure counts, by family or else by set. Library operators have unknown tilings and L2.
WEIGHTS = {"kernels": 1, "loops": 0.7, "sweep": 0.6, "probes": 0.25, "launches": 0.5, "profiled": 0.9}
WEIGHTS |= {"pairs": 1.2, "orders": 0.7, "ragged": 0.4, "basic": 0.3, "library": 0.3, "older": 1}
PIPE_WEIGHTS = {"task": 1, "mte1": 0.3, "mte2": 0.3, "mac": 0.3, "vec": 0.3, "mte3": 0.3, "fixpipe": 0.1}
LONGEST_MATMUL = 20  # us; a library matmul that takes longer is too slow to fit, and serves only as a test

NOISE = 0.04  # errors beyond this count in proportion, not squared
NUDGE = 0.08  # of a constant, to find its slopes; smaller changes drown in how cores happen to interleave
LONGEST_STEP = 1.0  # in the logarithm of a constant
CLEAR_GAIN = 0.01  # of the cost
NEARLY_ALL = 0.8


def is_fitted(row):
    return row.id != "scalar_peak" and (row.family != "matmul_op" or row.measured["task"] <= LONGEST_MATMUL)


def weight(row, key):
    if key == "vec" and not row.described:  # a register loop, where the stand-in has counted instructions
        return 0
    pipe = 1 if len(row.measured) == 1 else PIPE_WEIGHTS[key]
    return WEIGHTS.get(row.family, WEIGHTS.get(row.set)) * pipe


def timing_of(part, constants):
    """A part's constants. "hbm_rate of 910B4" is its own; the others keep their ratio to the reference part's."""
    timing, reference = _in_files(part), _in_files(PARTS[load_chip(part).arch])
    found = {key: value * timing[key] / reference[key] for key, value in constants.items() if key in timing}
    if (own := f"hbm_rate of {OWN_HBM.get(part)}") in constants:
        found["hbm_rate"] = constants[own]
    return found


@cache
def _in_files(part):
    return {key: constant.value for key, constant in load_chip(part).timing.items()}


class Problem:
    """Some constants and the rows that they are fitted to. A point holds the constants' logarithms."""

    def __init__(self, priors, rows, samples):
        self.keys, self.rows, self._samples = list(priors), rows, samples
        self.prior = np.log(list(priors.values()))
        self._figures = [(row, key) for row in rows for key in row.measured]
        self._weights = np.array([weight(row, key) for row, key in self._figures])

    def constants(self, point):
        """To three digits, as in the chip files."""
        return {key: float(f"{value:.3g}") for key, value in zip(self.keys, np.exp(point), strict=True)}

    def predict(self, point, chosen):
        return self._samples.times(chosen, cache(partial(timing_of, constants=self.constants(point))))

    def misfits(self, point):
        predicted = self.predict(point, self.rows)
        misfits = np.log([predicted[row.id][key] / row.measured[key] for row, key in self._figures])
        # An autotuner measures in its own way, so only the ratios within a sweep count.
        for family in {row.family for row in self.rows if row.set == "sweep"}:
            within = np.array([row.family == family for row, _ in self._figures])
            misfits[within] -= misfits[within].mean()
        return misfits

    def slopes(self, point, misfits):
        nudged = [self.misfits(point + nudge) for nudge in np.eye(len(point)) * NUDGE]
        return np.transpose(nudged - misfits) / NUDGE

    def cost(self, point, misfits):
        return np.sum(self._residuals(point, misfits, self._weights) ** 2)

    def step(self, point, misfits, slopes, damping=0.0, without=()):
        """The best step if the slopes held, leaving out the rows whose ids are in `without`."""
        weights = self._weights * [row.id not in without for row, _ in self._figures]

        def residuals(step):
            return np.append(self._residuals(point + step, misfits + slopes @ step, weights), damping * step)

        def jacobian(step):
            stretch = np.hypot(1, (misfits + slopes @ step) / NOISE)
            steepness = weights * np.sqrt((1 + stretch) / 2) / stretch
            return np.vstack(
                [steepness[:, None] * slopes, *(np.eye(len(step)) * [[[PRIOR_WEIGHT]], [[damping]]])]
            )

        return least_squares(residuals, np.zeros(len(point)), jacobian, (-LONGEST_STEP, LONGEST_STEP)).x

    def sole_witnesses(self, slopes):
        """For each constant whose evidence lies nearly all in one workload, a row of that workload."""
        evidence = (slopes * self._weights[:, None]) ** 2
        held, names = {}, {}
        for (row, _), amounts in zip(self._figures, evidence, strict=True):
            held[row.workload], names[row.workload] = held.get(row.workload, 0) + amounts, row.id
        return {
            self.keys[index]: names[workload]
            for workload, amounts in held.items()
            for index in np.flatnonzero(amounts > NEARLY_ALL * evidence.sum(0))
        }

    def _residuals(self, point, misfits, weights):
        softened = misfits * np.sqrt(2 / (1 + np.hypot(1, misfits / NOISE)))
        return np.append(weights * softened, PRIOR_WEIGHT * (point - self.prior))


def descend(problem, point, rounds):
    """Damped Gauss-Newton steps while they gain. Gives the last point, with its misfits and the last slopes."""
    misfits = problem.misfits(point)
    for _ in range(rounds):
        slopes, start = problem.slopes(point, misfits), point
        # Slopes are dear, so each set serves for as many steps as it can.
        while better := improve(problem, point, misfits, slopes):
            point, misfits = better
        if point is start:
            break
    return point, misfits, slopes


def improve(problem, point, misfits, slopes):
    """A point that is clearly better, with its misfits; None if the slopes lead to none."""
    cost = problem.cost(point, misfits)
    print(f"  cost {cost:.5f}", flush=True)
    for damping in (0.03, 0.15, 0.5):
        other = np.log(
            list(problem.constants(point + problem.step(point, misfits, slopes, damping)).values())
        )
        found = problem.misfits(other)
        if problem.cost(other, found) < cost * (1 - CLEAR_GAIN):
            return other, found
    return None


def held_out(problem, optimum, chosen, group_of):
    """Each row's task time under constants that were refitted, in one step, without its group."""
    groups, predicted = {}, {}
    for row in chosen:
        groups.setdefault(group_of(row), []).append(row)
    for group in groups.values():
        step = problem.step(*optimum, without={row.id for row in group})
        predicted |= problem.predict(optimum[0] + step, group)
    return predicted


def _workload(row):
    """A sweep, and a tiling before and after a change, are left out together."""
    return row.family if row.set == "sweep" else row.id[:5] if row.family == "pairs" else row.workload


def fit(arch, rounds, jobs):
    """The architecture's constants, and by row the factor by which each kind of cross-validation changes its time."""
    timing, of_2201 = load_chip(PARTS[arch]).timing, _in_files(PARTS[2201])
    start = {key: timing[key].value for key in PRIORS if timing[key].origin == "fitted"}
    ours = [row for row in rows() if load_chip(row.chip).arch == arch and is_fitted(row)]
    start |= {
        f"hbm_rate of {row.chip}": _in_files(row.chip)["hbm_rate"] for row in ours if row.chip in OWN_HBM
    }
    known = PRIORS if arch == 2201 else {key: of_2201[key] for key in PRIORS.keys() - {"hbm_rate", "l2_rate"}}
    print(f"{arch}: {len(start)} constants, {len(ours)} rows", flush=True)
    problem = Problem({key: known.get(key, value) for key, value in start.items()}, ours, Samples(ours, jobs))
    optimum = descend(problem, np.log(list(start.values())), rounds)
    found, sole = problem.constants(optimum[0]), problem.sole_witnesses(optimum[2])
    for key, value in found.items():
        print(f"  {key:22}{value:8g}  from {start[key]:g}" + f"; rests on {sole.get(key)}" * (key in sole))

    timed = [row for row in ours if "task" in row.measured]
    long = [row for row in timed if row.set == "kernels"]
    times = {
        "workload": held_out(problem, optimum, timed, _workload),
        "family": held_out(problem, optimum, long, lambda row: row.family.removesuffix("_lib")),
        "architecture": problem.predict(problem.prior, long if arch != 2201 else []),
    }
    table, fitted = {row.id: {} for row in timed}, problem.predict(optimum[0], timed)
    for left_out, predicted in times.items():
        for name, figures in predicted.items():
            table[name][left_out] = round(figures["task"] / fitted[name]["task"], 4)
    return found, table


def write(arch, constants):
    path = CONFIGS / f"{arch}.toml"
    lines, part = [], PARTS[arch]
    for line in path.read_text(encoding="utf-8").splitlines(keepends=True):
        if heading := re.match(r"\[parts\.(.+)\]", line):
            part = heading[1]
        key, values = line.partition(" ")[0], timing_of(part, constants)
        lines.append(re.sub("value = [^,]+", f"value = {values[key]:.4g}", line) if key in values else line)
    path.write_text("".join(lines), encoding="utf-8")


def rescale():
    full, scales = read_table(PREDICTED), {}
    for row in rows():
        if row.id in full and row.workload.sample != row.workload.full:
            cut_down = Prediction(row, row.workload.sample).times()
            scales[row.id] = {key: round(full[row.id][key] / time, 3) for key, time in cut_down.items()}
    write_table(SCALES, scales)
    write_expected_errors()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", type=int, choices=PARTS, nargs="+", default=PARTS, help="fit only these")
    parser.add_argument("--rounds", type=int, default=2, help="the most times to work out the slopes")
    parser.add_argument("--write", action="store_true", help=f"record the constants and {HELD_OUT.name}")
    parser.add_argument(
        "--rescale",
        action="store_true",
        help=f"only derive {SCALES.name} and the errors to expect from an up-to-date {PREDICTED.name}",
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes to use, where the system can fork")
    options = parser.parse_args(arguments)
    if options.rescale:
        return rescale()
    for arch in options.arch:
        found, table = fit(arch, max(options.rounds, 1), options.jobs)
        if options.write:
            write(arch, found)
            write_table(HELD_OUT, read_table(HELD_OUT) | table, ("workload", "family", "architecture"))
    return None


if __name__ == "__main__":
    main()
