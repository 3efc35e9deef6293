"""A signal loses no report, whenever it comes."""

import json
import os
import signal

import pytest

from npusim.report import trace

SCRIPT = """
import signal
from tests.report.samples import run_double
for launch in range(5):
    run_double()
    if launch == {last}:
        signal.raise_signal({number})
"""


@pytest.fixture(autouse=True)
def _usual_handlers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: signal.SIG_DFL,
        signal.SIGHUP: signal.SIG_DFL,
    }
    before = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield
    assert {number: signal.signal(number, handler) for number, handler in before.items()} == usual


def launches_reported(cli, tmp_path, number, last=None):
    (tmp_path / "s.py").write_text(SCRIPT.format(number=int(number), last=last))
    assert cli("run", "s.py", "--json", "r.json", "--trace", "t.json")[0] == 128 + number
    assert sorted(os.listdir()) == ["r.json", "s.py", "t.json"]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    return len(json.loads((tmp_path / "r.json").read_text())["runs"]), sum(e["ph"] == "i" for e in events)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_between_launches(cli, tmp_path, number):
    assert launches_reported(cli, tmp_path, number, last=1) == (2, 2)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("signals", "in_trace"), [(1, 2), (2, 1)])
def test_signals_while_the_second_launch_is_written(cli, tmp_path, monkeypatch, number, signals, in_trace):
    calls = []

    def counters(self):
        calls.append(self)
        for _ in range(signals if len(calls) == 2 else 0):
            signal.raise_signal(number)
        return []

    monkeypatch.setattr(trace, "_BATCH", 4)
    monkeypatch.setattr(trace._Launch, "counters", counters)
    assert launches_reported(cli, tmp_path, number) == (2, in_trace)
