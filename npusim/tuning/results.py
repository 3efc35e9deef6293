"""What a search found, as plain data that survives JSON."""

import os
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from npusim.program.findings import Finding
from npusim.timing.kinds import is_mixed, named_pipes

BASELINE = "baseline"

Checks = Literal["rules", "hazards", "outputs"]
Method = Literal["exhaustive", "sampled", "screened", "compared", "pruned", "interrupted"]


class Trial(Struct, frozen=True, kw_only=True):
    """One tiling. A rejected one has no time and no figures, but a `rule` and a `reason`."""

    config: dict[str, Any]
    name: str | None = None  # "baseline", "default", or the user's name for it
    time_us: float | None = None
    reason: str | None = None  # the rule's name, then its message
    rule: str | None = None
    findings: list[Finding] = []  # warnings, and the errors that rejected it
    checked: Checks = "rules"  # how far it was checked; each level includes those before it
    tie: bool = False  # not the winner, but within the model's error of it
    relative_error: float | None = None  # to be expected of `time_us`
    hbm_read_bytes: int | None = None  # the whole lines that L2's misses fetch
    roofline_us: float | None = None  # its arithmetic or its traffic with HBM, at the chip's peak
    unit_wait_us: float = 0.0  # the part of Fixpipe's busy time in which it waits for unit flags
    written_bytes: dict[str, int] = {}  # by tensor argument
    ignored: list[str] = []  # the rules of the findings that `Options.ignore` dropped
    bottleneck: str | None = None
    instructions: int | None = None
    pipe_us: dict[str, float] = {}  # these and the rest are as in `Run`
    pipe_us_by_kind: dict[str, dict[str, float]] = {}  # files of release 0.1.0 lack it
    traffic: dict[str, int] = {}
    peak_bytes: dict[str, int] = {}
    l2_miss_bytes: int | None = None
    notes: list[str] = []

    def __repr__(self) -> str:
        outcome = f"rejected by {self.rule}" if self.time_us is None else f"{self.time_us:,.2f} us"
        return f"<Trial {launch_keywords(self.config)}: {outcome}>"


class Search(Struct, frozen=True, kw_only=True):
    """The result of `npusim.tune`. It prints as a report, and displays itself in a notebook."""

    kernel: str
    shape: dict[str, Any] = {}  # of a ready-made kernel, or the fixed scalars of a script's launch
    label: str | None = None  # the name of its row in a list of shapes
    count: int = 1  # how often the model has that row's layer
    chip: str
    capacities: dict[str, int] = {}  # bytes, keyed like `Trial.peak_bytes`
    method: Method
    points: int  # in the whole space; those sampled, screened or pruned away have no trial
    excluded: int = 0  # points that the constraint refused
    skipped: int = 0  # tilings that a lower bound showed to be slower than any tie
    trials: list[Trial]  # in the order of the space
    why: list[str] = []  # sentences on why the winner wins
    notes: list[str] = []  # what was not checked and why, and how to search faster
    equivalents: dict[str, str] = {}  # the winner in other tools' terms, by title

    @property
    def ranked(self) -> list[Trial]:
        """The legal trials, fastest first."""
        return ranked(self.trials)

    @property
    def best(self) -> Trial | None:
        """The fastest tiling that passed every check; None if no tiling is legal, and `verdict` says why."""
        return next(iter(self.ranked), None)

    @property
    def baseline(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.name == BASELINE), None)

    @property
    def rejections(self) -> dict[str, int]:
        """How many trials each rule rejected, most first."""
        return dict(Counter(trial.rule for trial in self.trials if trial.rule).most_common())

    @property
    def title(self) -> str:
        stated = {key: value for key, value in self.shape.items() if value is not False}
        shape = f"({launch_keywords(stated)})" if stated else ""
        return f"{f'{self.label}: ' if self.label else ''}{self.kernel}{shape} on {self.chip}"

    @property
    def verdict(self) -> str:
        """The outcome in one sentence."""
        if best := self.best:
            return f"The best tiling takes {best.time_us:,.2f} us: {launch_keywords(best.config)}"
        if self.method == "interrupted":
            return "The search was cut short before any tiling was timed"
        causes = [f"{rule} rejected {count:,}" for rule, count in self.rejections.items()]
        if self.excluded:
            causes.append(f"the constraint refused {self.excluded:,}")
        return f"No tiling is legal: {', '.join(causes)}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .json file, which `npusim.tuning.load_searches` reads, a .csv file or an .html page."""
        from npusim.report.search_files import write_by_suffix

        write_by_suffix(Path(path), [self])

    def __repr__(self) -> str:
        return f"<Search of {self.title}, {len(self.trials):,} trials. {self.verdict}>"

    def __str__(self) -> str:
        from npusim.report.search_text import plain_search_text

        return plain_search_text(self)

    def _repr_html_(self) -> str:
        from npusim.report.html import search_fragment

        return search_fragment(self)


def ranked(trials: list[Trial]) -> list[Trial]:
    """The legal trials, fastest first; equal times keep their order."""
    return sorted((trial for trial in trials if trial.time_us is not None), key=lambda it: it.time_us or 0)


def busy_pipes(trials: Sequence[Trial]) -> list[dict[str, float]]:
    """Each trial's time at work by pipe, under names that tell the kinds of core apart if any trial has both."""
    mixed = any(is_mixed(trial.pipe_us_by_kind) for trial in trials)
    return [
        {
            pipe: busy - trial.unit_wait_us * (pipe == "fixpipe")
            for pipe, busy in (named_pipes(trial.pipe_us_by_kind, mixed) or trial.pipe_us).items()
        }
        for trial in trials
    ]


def launch_keywords(config: dict[str, Any]) -> str:
    """A tiling as it is written in a call."""
    return ", ".join(f"{key}={value_text(value)}" for key, value in config.items())


def value_text(value: object) -> str:
    """A value of a tiling as source would name it."""
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    return getattr(value, "__name__", None) or repr(value) if callable(value) else repr(value)
