"""The plugin, on a suite written as a pyasc user would write it."""

import json
import os
import subprocess
import sys

import pytest

CONFTEST = """
import pytest
import asc.runtime.config as config

def pytest_addoption(parser):
    parser.addoption("--platform", default="Ascend910B3")

@pytest.fixture(scope="session", autouse=True)
def platform(request):
    config.set_platform("Model", config.Platform(request.config.getoption("--platform")))
"""

SUITE = """
import numpy as np
import asc

@asc.jit
def fill(x, count: int):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(x)
    ub = asc.LocalTensor(x.dtype, asc.TPosition.VECOUT, 0, count)
    asc.duplicate(ub, 1.0, max(count, 8))
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm, ub, count)

def test_overrun():
    x = np.zeros(60, np.float32)
    fill[1](x, 64)
    assert x.all()

def test_budget(npusim_runs):
    x = np.zeros(64, np.float32)
    fill[1](x, 64)
    (run,) = npusim_runs
    assert x.all() and run.time_us < 100
    print("ran on", run.chip.name.removeprefix("Ascend"))
"""

WITHOUT_OPTIONS = """
import sys
import pytest

def test_nothing_is_loaded():
    assert "npusim.asc" not in sys.modules and "numpy" not in sys.modules

def test_the_fixture_works_all_the_same(npusim_runs):
    import npusim
    run = npusim.estimate(npusim.asc.jit(lambda: None))
    assert npusim_runs == [run] and "asc" not in sys.modules
"""


@pytest.fixture
def suite(tmp_path):
    def run(*options, conftest=CONFTEST, tests=SUITE):
        (tmp_path / "conftest.py").write_text(conftest)
        (tmp_path / "test_fill.py").write_text(tests)
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-p", "npusim.pytest_plugin", "-rP", *options],
            cwd=tmp_path,
            env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout + done.stderr

    return run


def test_an_error_finding_fails_its_test(suite):
    status, output = suite("--npusim")
    assert status == 1
    assert "1 failed, 1 passed" in output and "ran on 910B3" in output
    assert "test_fill.py:12: error:" in output and "pyasc-refuses" not in output


def test_warn_only_lists_findings_also_from_workers(suite):
    pytest.importorskip("xdist")
    status, output = suite(
        "--npusim-warn", "--npusim-chip=910B4", "--npusim-portability", "-p", "xdist", "-n1"
    )
    assert status == 0
    assert "2 passed" in output and "ran on 910B4" in output
    overrun, budget = output.partition("npusim findings")[2].split("test_fill.py::test_budget")[:2]
    assert "test_fill.py::test_overrun" in overrun and "[gm-out-of-bounds]" in overrun
    assert "[pyasc-refuses]" in budget and "[gm-out-of-bounds]" not in budget


def test_an_unknown_chip_is_a_usage_error(suite):
    status, output = suite("--npusim", "--npusim-chip", "910Z")
    assert status == pytest.ExitCode.USAGE_ERROR
    assert "910Z" in output and "Traceback" not in output


def test_without_an_option_the_plugin_does_nothing(suite):
    status, output = suite(conftest="", tests=WITHOUT_OPTIONS)
    assert (status, "2 passed" in output, "npusim findings" in output) == (0, True, False)


TIMED = (
    SUITE.partition("def test_overrun")[0]
    + """
def test_steady():
    fill[1](np.zeros(64, np.float32), 64)

def test_changed():
    fill[1](np.zeros(16384, np.float32), {count})
"""
)


def test_a_baseline_is_stored_and_a_slower_test_fails(suite, tmp_path, cli):
    def stored(name="times.json"):
        document = json.loads((tmp_path / name).read_text())
        assert document["format"] == 1
        return {
            test.partition("::")[2]: [it["chip"] for it in own] for test, own in document["baseline"].items()
        }

    status, output = suite(
        "--npusim-save-baseline=times.json", "-p", "xdist", "-n1", tests=TIMED.format(count=64)
    )
    assert status == 0 and stored() == {"test_changed": ["910B3"], "test_steady": ["910B3"]}

    slower = TIMED.format(count=16384)
    status, output = suite("--npusim-baseline=times.json", "--npusim-fail-above=5", tests=slower)
    assert status == 1 and "1 failed, 1 passed" in output and "FAILED test_fill.py::test_steady" not in output
    assert "slower than the baseline:\nlaunch 1, fill, takes" in output and "5% is allowed" in output

    # Another chip has nothing to be compared with, and storing its times keeps all the others.
    both = "--npusim-baseline=times.json", "--npusim-save-baseline=times.json"
    status, output = suite(*both, "--npusim-chip=910B4", "-kchanged", tests=slower)
    assert status == 0 and "1 that it lacks" in output
    assert stored() == {"test_changed": ["910B3", "910B4"], "test_steady": ["910B3"]}
    assert (
        "test_fill.py::test_steady: fill" in cli("diff", tmp_path / "times.json", tmp_path / "times.json")[1]
    )


def test_a_file_that_is_no_baseline_is_refused_and_kept(suite, tmp_path):
    (tmp_path / "times.json").write_text('{"format": 1, "runs": []}')
    status, output = suite("--npusim-save-baseline=times.json")
    assert status == pytest.ExitCode.USAGE_ERROR and "not a baseline" in output
    assert (tmp_path / "times.json").read_text() == '{"format": 1, "runs": []}'
