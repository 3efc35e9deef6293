"""The errors that a run quotes, derived from the cross-validation that the fit records."""

from statistics import fmean

import numpy as np

from benchmarks.prediction import PREDICTED, read_table
from benchmarks.scores import Score
from benchmarks.workloads.published import rows
from npusim.timing.confidence import ERRORS_FILE, LONG_US

HELD_OUT = PREDICTED.with_name("held_out.csv")  # factors on a task time, by what was left out of the fit
COVERED = 0.8


def _known(row):
    """Its kernel, its tiling and the state of L2 are known, and the profiler took its time."""
    return row.set in ("kernels", "tilings", "profiled", "launches")


def _short(row):
    return _known(row) and row.measured["task"] < LONG_US


def _looped(row):
    """Its instructions are a guess, but the state of L2 is known."""
    return row.set == "library" and row.l2 in ("all", "first")


# What each kind's rows are, what was left out to predict them, and which they are.
KINDS = {
    "long": ("Known kernels, long", "workload", lambda row: _known(row) and row.measured["task"] >= LONG_US),
    "short": ("Known kernels, short", "workload", _short),
    "unusual": ("Library matmuls in a loop", "workload", _looped),
    "uncertain": ("Library operators", "workload", lambda row: row.set in ("library", "older")),
    "unmeasured": ("The 950 under the constants of the 910B1", "architecture", _known),
}


def held_out_errors(left_out, chosen):
    factors, predicted = read_table(HELD_OUT), read_table(PREDICTED)
    never_fitted = {"workload": 1}
    return [
        abs(predicted[row.id]["task"] * factor / row.measured["task"] - 1)
        for row in rows()
        if "task" in row.measured
        and chosen(row)
        and (factor := factors.get(row.id, never_fitted).get(left_out))
    ]


def expected_errors():
    """For each kind, the least whole percentage that covers four in five of its rows."""
    return {
        kind: float(np.ceil(100 * np.quantile(held_out_errors(*how), COVERED, method="higher"))) / 100
        for kind, (_, *how) in KINDS.items()
    }


def write_expected_errors():
    lines = [f"{kind} = {error}  # {KINDS[kind][0]}\n" for kind, error in expected_errors().items()]
    heading = "# The errors that cover four in five cross-validated rows of each kind. benchmarks/fit.py writes them.\n"
    ERRORS_FILE.write_text(heading + "".join(lines), encoding="utf-8")


def held_out_scores():
    kernels = held_out_errors("workload", lambda row: row.set == "kernels")
    found = [Score(f"Cross-validated, {len(kernels)} long kernels: mean error", fmean(kernels), most=0.08)]
    unseen = held_out_errors("family", lambda row: row.set == "kernels")
    found.append(Score("  with each family left out", fmean(unseen)))
    for kind, quoted in expected_errors().items():
        title, *how = KINDS[kind]
        errors = held_out_errors(*how)
        found += [Score(f"{title} ({len(errors)}): mean error", fmean(errors)), Score("  quoted", quoted)]
    return found
