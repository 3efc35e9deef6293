"""How far predictions lie from the published times, against the project's targets."""

from statistics import fmean, median
from typing import NamedTuple

import numpy as np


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
        bounds = {"at most": self.most, "at least": self.least}
        target = "".join(
            f"{word} {bound:{self.style}}" for word, bound in bounds.items() if bound is not None
        )
        return f"{self.name:52}{self.value:>8{self.style}}  {target}{'' if self.met else '  MISSED'}".rstrip()


def errors(rows, predicted, key="task"):
    """The size of the relative error of each row that has this figure."""
    return [abs(predicted[row.id][key] / row.measured[key] - 1) for row in rows if key in predicted[row.id]]


def sweep_offset(rows, predicted):
    """The autotuner's times lie above any physical model by about one constant, which the chip files leave out."""
    gaps = [row.measured["task"] - predicted[row.id]["task"] for row in rows if row.set == "sweep"]
    return fmean(gaps) if gaps else 0.0


def kernel_scores(rows, predicted):
    task = errors(rows, predicted)
    return [
        Score(f"Task time of {len(task)} kernels: mean error", fmean(task), most=0.05),
        Score("  median error", median(task)),
        Score("  share within 10%", fmean(error <= 0.1 for error in task), least=0.9),
        Score("  worst error", max(task), most=0.25),
        *(
            Score(f"Busy time of {pipe}, {len(found)} kernels: mean error", fmean(found), most=most)
            for pipe, most in (
                ("mte2", 0.15),
                ("mte1", 0.15),
                ("mac", 0.15),
                ("mte3", None),
                ("fixpipe", None),
            )
            if (found := errors(rows, predicted, pipe))
        ),
    ]


def sweep_scores(rows, predicted):
    measured = np.array([row.measured["task"] for row in rows])
    times, offset = np.array([predicted[row.id]["task"] for row in rows]), sweep_offset(rows, predicted)
    spearman = np.corrcoef(_ranks(times), _ranks(measured))[0, 1]
    return [
        Score(
            f"Sweep of {len(rows)} tilings: Spearman's rank correlation", spearman, least=0.85, style=".2f"
        ),
        Score(
            "  the model's pick over the measured best", measured[times.argmin()] / measured.min() - 1, 0.05
        ),
        Score("  offset, us", offset, style=".1f"),
        Score("  mean error with that offset", np.abs((times + offset) / measured - 1).mean()),
    ]


def scores(rows, predicted):
    """The scores of a prediction for every row."""

    def those(**wanted):
        return [row for row in rows if all(getattr(row, field) == value for field, value in wanted.items())]

    groups = {
        "Bank conflict loops": errors(those(family="ub_bank"), predicted, "vec"),
        "One-core loops": errors(those(set="loops"), predicted),
        "Near-empty library operators": errors(those(family="launch"), predicted),
        "Larger library operators": errors(those(family="operator"), predicted),
        "Single transfers": [
            e for key in ("mte2", "mte3", "fixpipe") for e in errors(those(set="probes"), predicted, key)
        ],
    }
    return [
        *kernel_scores(those(set="kernels"), predicted),
        *sweep_scores(those(set="sweep"), predicted),
        *(
            score
            for name, found in groups.items()
            for score in (
                Score(f"{name} ({len(found)}): mean error", fmean(found)),
                Score("  median error", median(found)),
            )
        ),
    ]


def _ranks(values):
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
