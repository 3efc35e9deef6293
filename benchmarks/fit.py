"""Fits the constants whose origin is "fitted" in configs/timing/ to the published times, and cross-validates.

The search starts from the priors below, not from the chip files. It runs cut-down workloads, and takes about
seven minutes of processor time.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.prediction import PREDICTED, SCALES, Prediction, read_table, write_table
from benchmarks.samples import Samples
from benchmarks.scores import errors, kernel_scores, sweep_offset, sweep_scores
from benchmarks.workloads.published import rows
from npusim.chip import load_chip

CONFIGS = Path(__file__).parents[1] / "configs" / "timing"
PARTS = {2201: "910B1", 3510: "950PR_9589"}
LAUNCH = ("launch", "launch_per_block")  # fitted to near-empty operators alone

# Where the data say little, a constant of 2201 stays near these quoted peaks and round guesses,
# and one of 3510 near that of 2201.
PRIORS = {
    "launch": 500,
    "launch_per_block": 50,
    "hbm_rate": 1600,
    "l2_rate": 5200,
    "hbm_write_cost": 1.5,
    "l2_write_cost": 1.5,
    "misaligned_burst": 256,
    "cube_same_address": 0.5,
    "vector_same_address": 0.5,
    "hit_latency": 200,
    "miss_latency": 200,
    "store_latency": 125,
    "copy_interval": 32,
    "hit_burst": 2,
    "bypass_cost": 1.1,
    "fill_overlap": 4096,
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
PRIOR_WEIGHT = 0.02  # to be off a prior by a factor of e costs as much as one task time that is off by 2%

# How far each figure counts. Busy times of stores are erratic, and larger operators ran with L2 in an unknown state.
SET_WEIGHTS = {"kernels": 1, "loops": 0.7, "sweep": 0.7, "probes": 0.3, "operators": 1}
PIPE_WEIGHTS = {"task": 1, "mte1": 0.3, "mte2": 0.3, "mac": 0.3, "vec": 0.3, "mte3": 0.1, "fixpipe": 0.1}

NOISE = 0.03  # errors beyond this count in proportion, not squared
NUDGE = 0.08  # of a constant, to find its slopes; smaller changes drown in how cores happen to interleave
LONGEST_STEP = 1.0  # in the logarithm of a constant
CLEAR_GAIN = 0.1  # of the cost; a smaller gain ends the search
NEARLY_ALL = 0.8


def weight(row, key):
    if key == "vec" and not row.described:  # a register loop, where the stand-in has counted instructions
        return 0
    if key == "fixpipe" and row.set == "kernels" and row.measured[key] > 0.02 * row.measured["task"]:
        return 0  # mostly waiting, which the profiler counts as busy for this pipe
    return SET_WEIGHTS[row.set] * (1 if len(row.measured) == 1 else PIPE_WEIGHTS[key])


class Problem:
    """Some constants and the rows that they are fitted to. A point holds the constants' logarithms."""

    def __init__(self, priors, samples, fixed):
        self.keys, self.rows, self._samples, self._fixed = list(priors), samples.rows, samples, fixed
        self.prior = np.log(list(priors.values()))
        self._figures = [(row, key) for row in self.rows for key in samples.keys(row)]
        self._weights = np.array([weight(row, key) for row, key in self._figures])

    def constants(self, point):
        """To three digits, as in the chip files."""
        return {key: float(f"{value:.3g}") for key, value in zip(self.keys, np.exp(point), strict=True)}

    def predict(self, point, chosen):
        return self._samples.times(chosen, self._fixed | self.constants(point))

    def misfits(self, point):
        predicted = self.predict(point, self.rows)
        offset = sweep_offset(self.rows, predicted)
        ratios = [
            (predicted[row.id][key] + offset * (row.set == "sweep")) / row.measured[key]
            for row, key in self._figures
        ]
        return np.log(ratios)

    def slopes(self, point, misfits):
        return (
            np.transpose([self.misfits(point + nudge) - misfits for nudge in np.eye(len(point)) * NUDGE])
            / NUDGE
        )

    def cost(self, point, misfits):
        return np.sum(self._residuals(point, misfits, self._weights) ** 2)

    def step(self, point, misfits, slopes, damping=0.0, without=()):
        """The best step if the slopes held, leaving out the rows whose ids are in `without`."""
        weights = self._weights * [row.id not in without for row, _ in self._figures]

        def residuals(step):
            return np.append(self._residuals(point + step, misfits + slopes @ step, weights), damping * step)

        return least_squares(residuals, np.zeros(len(point)), bounds=(-LONGEST_STEP, LONGEST_STEP)).x

    def sole_witnesses(self, slopes):
        """The workloads that each hold nearly all the evidence for some constant."""
        evidence = (slopes * self._weights[:, None]) ** 2
        held = {}
        for (row, _), amounts in zip(self._figures, evidence, strict=True):
            held[row.workload] = held.get(row.workload, 0) + amounts
        return {
            workload for workload, amounts in held.items() if (amounts > NEARLY_ALL * evidence.sum(0)).any()
        }

    def _residuals(self, point, misfits, weights):
        softened = misfits * np.sqrt(2 / (1 + np.hypot(1, misfits / NOISE)))
        return np.append(weights * softened, PRIOR_WEIGHT * (point - self.prior))


def descend(problem, point):
    """Damped Gauss-Newton steps while they gain. Gives the last point, with its misfits and slopes."""
    misfits = problem.misfits(point)
    while True:
        slopes, start = problem.slopes(point, misfits), point
        # Slopes are dear, so each set serves for as many steps as it can.
        while better := improve(problem, point, misfits, slopes):
            point, misfits = better
        if point is start:
            return point, misfits, slopes


def improve(problem, point, misfits, slopes):
    """A point that is clearly better, with its misfits; None if the slopes lead to none."""
    cost = problem.cost(point, misfits)
    print(f"  cost {cost:.5f}", flush=True)
    for damping in (0.02, 0.1, 0.4):
        other = np.log(
            list(problem.constants(point + problem.step(point, misfits, slopes, damping)).values())
        )
        found = problem.misfits(other)
        if problem.cost(other, found) < cost * (1 - CLEAR_GAIN):
            return other, found
    return None


def held_out(problem, optimum, group_of):
    """Each row's times under constants that were refitted, in one step, without its group."""
    groups = {}
    for row in problem.rows:
        if row.set in ("kernels", "sweep"):
            groups.setdefault(group_of(row), []).append(row)
    predicted = {}
    for group in groups.values():
        step = problem.step(*optimum, without={row.id for row in group})
        predicted |= problem.predict(optimum[0] + step, group)
    return predicted


def fit(arch, priors, jobs):
    """The architecture's constants, and the times that the fit and each kind of cross-validation give."""
    timing = load_chip(PARTS[arch]).timing
    keys = [key for key, constant in timing.items() if constant.origin == "fitted"]
    keys = [key for key in keys if not key.startswith("register_")]  # registers.py fits those
    ours = [row for row in rows() if load_chip(row.chip).arch == arch and row.id != "scalar_peak"]
    stages = (
        ([key for key in keys if key in LAUNCH], [row for row in ours if row.family == "launch"]),
        ([key for key in keys if key not in LAUNCH], [row for row in ours if row.set != "operators"]),
    )
    found = {}
    for stage_keys, chosen in stages:
        if stage_keys:
            print(f"{arch}: {len(stage_keys)} constants, {len(chosen)} rows", flush=True)
            problem = Problem({key: priors[key] for key in stage_keys}, Samples(chosen, jobs), dict(found))
            optimum = descend(problem, problem.prior)
            found |= problem.constants(optimum[0])
    for key, value in found.items():
        was = "" if value == timing[key].value else f"  (the file has {timing[key].value:g})"
        print(f"  {key:22}{value:8g} {timing[key].unit}{was}")
    singly, sole = held_out(problem, optimum, lambda row: row.workload), problem.sole_witnesses(optimum[2])
    alone = [row.id for row in problem.rows if row.workload in sole]
    print("  Rows that alone determine a constant:", ", ".join(alone))
    times = {
        "Fitted": problem.predict(optimum[0], problem.rows),
        "Each workload left out in turn": singly,
        "The same, less those that alone determine a constant": {
            name: singly[name] for name in singly.keys() - alone
        },
        "Each family left out in turn": held_out(
            problem, optimum, lambda row: row.family.removesuffix("_lib")
        ),
    }
    if arch == 3510:
        times["The 950 under the constants of the 910B1"] = problem.predict(problem.prior, problem.rows)
    return found, times


def write(arch, constants):
    """Other parts' bandwidths keep their ratio to the measured part's."""
    path, timing = CONFIGS / f"{arch}.toml", load_chip(PARTS[arch]).timing

    def entry(match):
        key, value = match.groups()
        scaled = constants[key] * float(value) / timing[key].value if key in constants else float(value)
        return f"{key} = {{ value = {scaled:.4g},"

    text = re.sub(
        r"^(\w+) = \{ value = ([^,]+),", entry, path.read_text(encoding="utf-8"), flags=re.MULTILINE
    )
    path.write_text(text, encoding="utf-8")


def rescale():
    full, scales = read_table(PREDICTED), {}
    for row in rows():
        if row.id in full and row.workload.sample != row.workload.full:
            cut_down = Prediction(row, row.workload.sample).times()
            scales[row.id] = {key: round(full[row.id][key] / time, 3) for key, time in cut_down.items()}
    write_table(SCALES, scales)


def report(predictions):
    for name, predicted in predictions.items():
        kernels, sweep = (
            [row for row in rows() if row.id in predicted and row.set == which]
            for which in ("kernels", "sweep")
        )
        found = kernel_scores(kernels, predicted) + (sweep_scores(sweep, predicted) if sweep else [])
        print(f"\n{name}", *(score._replace(most=None, least=None) for score in found), sep="\n")
        misses = {row.id: error for row in kernels for error in errors([row], predicted) if error > 0.1}
        print("Beyond 10%:", ", ".join(f"{row} {error:.0%}" for row, error in misses.items()) or "none")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", type=int, choices=PARTS, help="fit this architecture only")
    parser.add_argument("--write", action="store_true", help="put the result into the chip files")
    parser.add_argument(
        "--rescale",
        action="store_true",
        help=f"only derive {SCALES.name} from an up-to-date {PREDICTED.name}",
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes to use, where the system can fork")
    options = parser.parse_args(arguments)
    if options.rescale:
        return rescale()
    fitted_2201, predictions = (
        {key: constant.value for key, constant in load_chip(PARTS[2201]).timing.items()},
        {},
    )
    for arch in [options.arch] if options.arch else PARTS:
        found, times = fit(arch, PRIORS if arch == 2201 else fitted_2201, options.jobs)
        if arch == 2201:
            fitted_2201 |= found
        if options.write:
            write(arch, found)
        for name, predicted in times.items():
            predictions.setdefault(name, {}).update(predicted)
    return report(predictions)


if __name__ == "__main__":
    main()
