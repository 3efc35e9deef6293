"""The progress of a script's launches and of a fit, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from npusim.report.progress import Bar


class LaunchBar(Bar):
    def __init__(self) -> None:
        super().__init__()
        self._issued_all = False

    @property
    def callback(self) -> Callable[[int, int, int], None] | None:
        """For `Options.progress`."""
        return self._advance if sys.stderr.isatty() else None

    def _advance(self, finished: int, cores: int, instructions: int) -> None:
        if self._issued_all:
            self.clear()  # this is the next launch
        self._issued_all = finished == cores
        stage = "checking and timing" if self._issued_all else f"{finished:,} of {cores:,} cores,"
        # Checking and timing count as one more core, so that the bar is not full while they last.
        self.update(f"{stage} {instructions:,} instructions", finished, cores + 1)


@contextmanager
def launch_progress() -> Iterator[LaunchBar]:
    bar = LaunchBar()
    try:
        yield bar
    finally:
        bar.clear()


@contextmanager
def trial_progress() -> Iterator[Callable[[], None]]:
    """Gives what to call for each trial of a fit."""
    bar, trials = Bar(), count(1)

    def on_trial() -> None:
        if sys.stderr.isatty():
            bar.update(f"fitting, trial {next(trials):,}")

    try:
        yield on_trial
    finally:
        bar.clear()
