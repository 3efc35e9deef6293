"""`pytest --npusim`: runs a pyasc test suite on the simulator. Without its options it does and imports nothing."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from npusim.runtime.run import Run


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("npusim", "simulating Ascend NPU kernels")
    group.addoption(
        "--npusim",
        action="store_true",
        help="simulate pyasc kernels; a launch with an error finding fails its test",
    )
    group.addoption("--npusim-warn", action="store_true", help="like --npusim, but findings are only listed")
    group.addoption("--npusim-chip", metavar="CHIP", help="simulate this chip, whatever set_platform says")
    group.addoption(
        "--npusim-portability", action="store_true", help="also list where the real pyasc behaves otherwise"
    )
    group.addoption("--npusim-save-baseline", metavar="FILE", help="store the times of the tests that pass")
    group.addoption(
        "--npusim-baseline", metavar="FILE", help="fail a test with a launch that is slower than there"
    )
    group.addoption(
        "--npusim-fail-above", metavar="PERCENT", help="the slowdown that is allowed; 2 by default"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may import asc, and is loaded before pytest_configure.
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _start(config, config.option)


@pytest.fixture
def npusim_runs() -> Iterator[list["Run"]]:
    """The Run of each launch, `simulate` and `estimate` in this test, in order."""
    from npusim.runtime.host import current_host, hosting_process

    runs: list[Run] = []
    outer = current_host().observer

    def observe(run: "Run") -> None:
        runs.append(run)
        if outer is not None:
            outer(run)

    with hosting_process(observer=observe):
        yield runs


def _start(config: pytest.Config, given: Any) -> None:
    wanted = given.npusim or given.npusim_warn or given.npusim_chip is not None or given.npusim_portability
    timed = any(
        option is not None
        for option in (given.npusim_baseline, given.npusim_save_baseline, given.npusim_fail_above)
    )
    if not (wanted or timed) or config.pluginmanager.has_plugin("npusim-findings"):
        return
    from npusim.asc.alias import install
    from npusim.chip import load_chip
    from npusim.errors import InputError
    from npusim.runtime.host import hosting_process
    from npusim.runtime.options import Options

    try:
        chip = None if given.npusim_chip is None else load_chip(given.npusim_chip)
    except InputError as error:
        raise pytest.UsageError(f"--npusim-chip: {error}") from None
    findings = _Findings()
    observers = [findings.observe]
    if timed:
        from npusim.pytest_baseline import Times

        try:
            times = Times(config, given.npusim_baseline, given.npusim_save_baseline, given.npusim_fail_above)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None
        config.pluginmanager.register(times, "npusim-times")
        observers.append(times.observe)

    def observe(run: "Run") -> None:
        for observer in observers:
            observer(run)

    install()
    config.pluginmanager.register(findings, "npusim-findings")
    session = ExitStack()
    config.add_cleanup(session.close)
    session.enter_context(
        hosting_process(
            forced_chip=chip,
            options=Options(portability=given.npusim_portability),
            observer=observe,
            launches_raise=not given.npusim_warn,
        )
    )


class _Findings:
    """Lists each test's findings at the end. They travel on the test's reports, so that xdist brings them along."""

    def __init__(self) -> None:
        self._fresh: list[str] = []
        self._by_test: dict[str, dict[str, None]] = {}

    def observe(self, run: "Run") -> None:
        self._fresh += map(str, run.findings)

    def pytest_collection_finish(self) -> None:
        self._list("(on import)", self._take())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        report.npusim_findings = self._take()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._list(report.nodeid, getattr(report, "npusim_findings", []))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._by_test:
            terminalreporter.section("npusim findings")
        for test, findings in self._by_test.items():
            terminalreporter.line("\n  ".join([test, *findings]))

    def _take(self) -> list[str]:
        taken, self._fresh = self._fresh, []
        return taken

    def _list(self, test: str, findings: list[str]) -> None:
        if findings:
            self._by_test.setdefault(test, {}).update(dict.fromkeys(findings))
