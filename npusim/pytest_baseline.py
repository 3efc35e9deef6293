"""The part of the pytest plugin that stores each test's times, and fails a test that has become slower."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from npusim.errors import InputError
from npusim.report.differences import paired, percentage
from npusim.report.stored import Baseline, Launch, read_baseline, write_baseline
from npusim.runtime.run import Run

_ALLOWED = "2"  # percent


class Times:
    """Launches travel on the tests' reports, so that xdist brings them to the process that writes the file."""

    def __init__(
        self, config: pytest.Config, compared: str | None, saved: str | None, allowed: str | None
    ) -> None:
        if allowed is not None and compared is None:
            raise InputError("--npusim-fail-above needs --npusim-baseline")
        folder = config.invocation_params.dir
        self._limit = percentage(allowed or _ALLOWED, "--npusim-fail-above")
        self._known = None if compared is None else read_baseline(folder / Path(compared).expanduser())
        self._path = None if saved is None else folder / Path(saved).expanduser()
        if self._path is not None and not self._path.parent.is_dir():
            raise InputError(f"cannot write {self._path}: there is no such folder")
        self._stored: Baseline = read_baseline(self._path) if self._path and self._path.exists() else {}
        self._fresh: list[Launch] = []
        self._passed: Baseline = {}
        self._summary: list[str] = []

    def observe(self, run: Run) -> None:
        fields = {name: getattr(run, name) for name in ("kernel", "blocks", "arguments")}
        time_us = None if run.time_us is None else float(run.time_us)
        self._fresh.append(msgspec.convert({**fields, "chip": run.chip.name, "time_us": time_us}, Launch))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        """Only a test's own launches count: a shared fixture's would belong to whichever test came first."""
        self._fresh = []
        result = yield
        known = (self._known or {}).get(item.nodeid, [])
        failures = [
            f"launch {pair.number:,}, {pair.name}, {why}"
            for pair in paired(known, self._fresh)
            if pair.before
            and pair.after
            and pair.before.chip == pair.after.chip
            and (why := pair.failure(self._limit))
        ]
        if failures:
            pytest.fail("\n".join(["slower than the baseline:", *failures]), pytrace=False)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if call.when == "call":
            report.npusim_launches = msgspec.json.encode(self._fresh).decode()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.passed and hasattr(report, "npusim_launches"):
            self._passed[report.nodeid] = msgspec.json.decode(report.npusim_launches, type=list[Launch])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workerinput"):
            return
        if self._known is not None:
            pairs = [
                pair for test, own in self._passed.items() for pair in paired(self._known.get(test, []), own)
            ]
            compared = sum(bool(it.before and it.after and it.before.chip == it.after.chip) for it in pairs)
            unknown = sum(map(len, self._passed.values())) - compared
            self._summary.append(
                f"launches of the tests that passed: {compared:,} within {self._limit * 100:g}% of the baseline "
                f"or faster, and {unknown:,} that it lacks on their chip"
            )
        if self._path is not None:
            try:
                write_baseline(self._path, self._merged())
                self._summary.append(
                    f"launches stored in {self._path}: {sum(map(len, self._passed.values())):,}"
                )
            except InputError as error:
                self._summary.append(str(error))
                session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _merged(self) -> Baseline:
        """New times replace those of the same test on the same chip, and no others."""
        merged = dict(self._stored)
        for test, launches in self._passed.items():
            chips = {launch.chip for launch in launches}
            merged[test] = [it for it in merged.get(test, []) if it.chip not in chips] + launches
        return {test: launches for test, launches in merged.items() if launches}

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("npusim baseline")
        for line in self._summary:
            terminalreporter.line(line)
