"""How far predictions lie from the published times, against the project's targets."""

from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

BANDS = (0, 5, 10, 20, 50, 200, np.inf)  # of measured microseconds


class Score(NamedTuple):
    name: str
    value: float
    most: float | None = None
    least: float | None = None
    style: str = ".1%"

    @property
    def met(self):
        return (self.most is None or self.value <= self.most) and (
            self.least is None or self.value >= self.least
        )

    def __str__(self):
        bounds = {"at least": self.least, "at most": self.most}
        target = ", ".join(
            f"{word} {bound:{self.style}}" for word, bound in bounds.items() if bound is not None
        )
        return f"{self.name:58}{self.value:>8{self.style}}  {target}{'' if self.met else '  MISSED'}".rstrip()


def signed_errors(rows, predicted, key="task"):
    """The relative error of each row that has this figure."""
    return [predicted[row.id][key] / row.measured[key] - 1 for row in rows if key in predicted[row.id]]


def errors(rows, predicted, key="task"):
    return [abs(error) for error in signed_errors(rows, predicted, key)]


def kernel_scores(rows, predicted):
    task = errors(rows, predicted)
    limits = {"mte2": 0.15, "mte1": 0.15, "mac": 0.15, "mte3": 0.25, "fixpipe": 0.25}
    return [
        Score(f"Task time of {len(task)} long kernels: mean error", fmean(task), most=0.04),
        Score("  median error", median(task)),
        Score("  share within 10%", fmean(error <= 0.1 for error in task), least=0.9),
        Score("  worst error", max(task), most=0.2),
        *(
            Score(f"Busy time of {pipe}, {len(found)} kernels: mean error", fmean(found), most=most)
            for pipe, most in limits.items()
            if (found := errors(rows, predicted, pipe))
        ),
    ]


def sweep_scores(rows, predicted):
    measured, times = _task_times(rows, predicted)
    spearman = np.corrcoef(_ranks(times), _ranks(measured))[0, 1]
    return [
        Score(f"Sweep on the {rows[0].chip}: Spearman's rank correlation", spearman, least=0.85, style=".2f"),
        Score(
            "  the model's pick over the measured best", measured[times.argmin()] / measured.min() - 1, 0.05
        ),
        Score("  mean error", fmean(errors(rows, predicted))),
    ]


def pair_scores(rows, predicted):
    """`rows` come two by two: before and after a change of tiling."""
    measured, times = (np.sign(np.diff(side.reshape(-1, 2))) for side in _task_times(rows, predicted))
    return [
        Score(
            f"{len(times)} changes of tiling: share in the right order", (measured == times).mean(), least=1
        ),
        Score("  mean error", fmean(errors(rows, predicted))),
        Score("  worst error", max(errors(rows, predicted)), most=0.15),
    ]


def library_scores(rows, predicted):
    found = [Score(f"Library operators ({len(rows)}): median error", median(errors(rows, predicted)), 0.15)]
    for low, high in pairwise(BANDS):
        band = signed_errors([row for row in rows if low <= row.measured["task"] < high], predicted)
        found.append(Score(f"  median bias, {low} to {high} us ({len(band)})", median(band), 0.05, -0.05))
    return found


def scores(rows, predicted):
    """The scores of a prediction for every row."""

    def those(**wanted):
        return [row for row in rows if all(getattr(row, field) == value for field, value in wanted.items())]

    probes = [e for key in ("mte2", "mte3", "fixpipe") for e in errors(those(set="probes"), predicted, key)]
    groups = {
        "Streams with L2 cleared": (errors(those(set="profiled"), predicted), 0.1),
        "Tile orders on the 950": (errors(those(family="orders"), predicted), None),
        "Ragged matmuls on the 950": (errors(those(family="ragged"), predicted), None),
        "Large matmuls with misaligned rows": (errors(those(family="basic"), predicted), None),
        "Empty kernels on the 950": (errors(those(set="launches"), predicted), None),
        "Streams on the 310P and 910": (errors(those(set="older"), predicted), None),
        "Bank conflict loops": (errors(those(family="ub_bank"), predicted, "vec"), None),
        "One-core loops": (errors(those(set="loops"), predicted), None),
        "Single transfers": (probes, None),
    }
    return [
        *kernel_scores(those(set="kernels"), predicted),
        *pair_scores(those(family="pairs"), predicted),
        *sweep_scores(those(family="sweep_b3"), predicted),
        *sweep_scores(those(family="sweep_b4"), predicted),
        *library_scores(those(set="library"), predicted),
        *(
            score
            for name, (found, most) in groups.items()
            for score in (
                Score(f"{name} ({len(found)}): mean error", fmean(found), most),
                Score("  median error", median(found)),
            )
        ),
    ]


def _task_times(rows, predicted):
    return np.array([row.measured["task"] for row in rows]), np.array(
        [predicted[row.id]["task"] for row in rows]
    )


def _ranks(values):
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
