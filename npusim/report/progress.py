"""A progress bar for a terminal or a notebook. It appears only once the work has taken a while."""

import sys
from collections import Counter
from html import escape
from time import monotonic
from typing import Any

PATIENCE = 0.5  # seconds
_REFRESHES = 4  # a second
_STAGES = {"bounds": "bounded", "rules": "tried"}


def is_watched() -> bool:
    """Whether someone would see a bar move."""
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())


class Bar:
    """One line, which `clear` takes away. It shows the time spent, or with `counts_down` the time left."""

    def __init__(self, *, at_once: bool = False, counts_down: bool = False) -> None:
        self._patience, self._counts_down = 0 if at_once else PATIENCE, counts_down
        self._since: float | None = None
        self._line: _TerminalLine | _NotebookLine | None = None

    def update(self, text: str, done: int = 0, total: int | None = None) -> None:
        if self._since is None:
            self._since = monotonic()
        if self._line is None and monotonic() - self._since >= self._patience:
            self._line = _NotebookLine() if _in_notebook() else _TerminalLine(self._counts_down)
        if self._line is not None:
            self._line.show(text, done, total)

    def clear(self) -> None:
        if self._line is not None:
            self._line.close()
        self._since = self._line = None


class SearchBar:
    """One bar for all the rounds of a search."""

    def __init__(self, kernel: str, wanted: bool | None) -> None:
        self._kernel = kernel
        shown = is_watched() if wanted is None else wanted
        self._bar = Bar(at_once=bool(wanted), counts_down=True) if shown else None
        self._done: Counter[str] = Counter()
        self._total: Counter[str] = Counter()

    def expect(self, more: int, stage: str = "rules") -> None:
        """At least so many trials are still to come."""
        self._total[stage] = max(self._total[stage], self._done[stage] + more)

    def advance(self, stage: str, trials: int = 1) -> None:
        self._done[stage] += trials
        if self._bar is not None:
            counts = (
                f"{self._done[it]:,}/{total:,} {_STAGES.get(it, 'checked')}"
                for it, total in self._total.items()
            )
            text = f"Tilings of {self._kernel}: {', '.join(counts)}"
            self._bar.update(text, self._done.total(), self._total.total())

    def close(self) -> None:
        if self._bar is not None:
            self._bar.clear()


class _TerminalLine:
    def __init__(self, counts_down: bool) -> None:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        self._progress = progress.Progress(
            progress.BarColumn(),
            progress.TimeRemainingColumn() if counts_down else progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=console.is_terminal,  # a log keeps the last state
            refresh_per_second=_REFRESHES,
            redirect_stdout=sys.stdout.isatty(),  # a kernel's prints must still reach a pipe
        )
        self._task = self._progress.add_task("", total=None)
        self._progress.start()

    def show(self, text: str, done: int, total: int | None) -> None:
        self._progress.update(self._task, description=text, completed=done, total=total)

    def close(self) -> None:
        self._progress.stop()


class _NotebookLine:
    """An output that is updated in place. Rich's own bar would need ipywidgets."""

    def __init__(self) -> None:
        self._output: Any = sys.modules["IPython.display"].display(
            {"text/plain": ""}, raw=True, display_id=True
        )
        self._due = 0.0

    def show(self, text: str, done: int, total: int | None) -> None:
        if monotonic() >= self._due:
            self._due = monotonic() + 1 / _REFRESHES
            amount = "" if total is None else f' value="{done}" max="{total}"'
            html = f"<progress{amount}></progress> {escape(text)}"
            self._output.update({"text/plain": text, "text/html": html}, raw=True)

    def close(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return (
        ipython is not None and hasattr(ipython.get_ipython(), "kernel") and "IPython.display" in sys.modules
    )
