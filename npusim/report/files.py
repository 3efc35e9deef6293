"""The report files of a series of runs. Only the page needs the runs kept; the rest is streamed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from threading import Lock
from typing import Self

from npusim.errors import InputError
from npusim.interrupts import uninterrupted
from npusim.runtime.run import Run

AddRun = Callable[[Run], None]


class Reports:
    """Inside its block it takes runs. However the block ends, the files then hold the runs added so far.

    A report that cannot be written is given up, and leaves its old file as it was. The others go on, and
    the InputError comes at the end of the block. An interrupt waits for the launch that is being written.
    """

    def __init__(
        self,
        *,
        json: Path | None = None,
        trace: Path | None = None,
        html: Path | None = None,
        csv: Path | None = None,
        trace_cores: Collection[int] | None = None,
    ) -> None:
        # Each writer is imported only when it is asked for, to keep start-up short.
        self._waiting: list[tuple[Path, AbstractContextManager[AddRun]]] = []
        if json is not None:
            from npusim.report.run_json import json_writer

            self._waiting.append((json, json_writer(json)))
        if trace is not None:
            from npusim.report.trace import trace_writer

            self._waiting.append((trace, trace_writer(trace, trace_cores)))
        if csv is not None:
            from npusim.report.msprof import csv_writer

            self._waiting.append((csv, csv_writer(csv.absolute())))
        if html is not None:
            self._waiting.append((html, _page_writer(html.absolute())))
        self._open: list[tuple[Path, AddRun, ExitStack]] = []
        self._failures: list[str] = []
        self._writing = Lock()  # the block may end while another thread adds a run
        self.written: list[Path] = []

    def __enter__(self) -> Self:
        with ExitStack() as all_or_none:
            for path, writer in self._waiting:
                stack = all_or_none.enter_context(ExitStack())
                self._open.append((path, stack.enter_context(writer), stack))
            all_or_none.pop_all()
        return self

    def add(self, run: Run) -> None:
        with uninterrupted() if self._open else nullcontext(), self._writing:
            for report in list(self._open):
                path, add_run, stack = report
                try:
                    add_run(run)
                except Exception:
                    self._open.remove(report)
                    with self._noting_failure(path), stack:
                        raise

    def __exit__(self, *_: object) -> None:
        with uninterrupted(), self._writing, ExitStack() as each_in_turn:
            while self._open:
                path, _add_run, stack = self._open.pop()
                each_in_turn.callback(self._close, path, stack)
        if self._failures:
            raise InputError("; ".join(self._failures))

    def _close(self, path: Path, stack: ExitStack) -> None:
        with self._noting_failure(path):
            stack.close()
            self.written.append(path)

    @contextmanager
    def _noting_failure(self, path: Path) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._failures.append(str(error))
        except OSError as error:
            self._failures.append(f"cannot write {path}: {error.strerror or error}")


@contextmanager
def _page_writer(path: Path) -> Iterator[AddRun]:
    from npusim.report.html import require_html_extra, write_run_page

    require_html_extra()
    runs: list[Run] = []
    yield runs.append
    write_run_page(path, runs)
