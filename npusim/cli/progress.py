"""Progress bars. They appear only on a terminal, and only once the work has taken a while."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 0.5  # seconds


class Bar:
    """One line on standard error that leaves no trace."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._shown: Progress | None = None

    def update(self, text: str, done: int = 0, total: int | None = None) -> None:
        if self._since is None:
            self._since = monotonic()
        if self._shown is None and monotonic() - self._since >= PATIENCE:
            self._shown = _start()
        if self._shown is not None:
            self._shown.update(self._shown.task_ids[0], description=text, completed=done, total=total)

    def clear(self) -> None:
        if self._shown is not None:
            self._shown.stop()
        self._since = self._shown = None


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


def _start() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    progress = Progress(
        BarColumn(),
        TimeElapsedColumn(),
        "{task.description}",
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),  # a kernel's prints must still reach a pipe
    )
    progress.add_task("", total=None)
    progress.start()
    return progress
