"""Each flag and barrier of the example kernels is taken out in turn, and must be missed."""

import re
import runpy
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim.chip import Pipe
from npusim.runtime.core import Core
from npusim.runtime.sync.flags import Flags
from npusim.runtime.sync.unit_flags import UnitFlags

EXAMPLES = Path(__file__).parents[2] / "examples"
FLAG_CALL = re.compile(r"(?:set|wait)_flag\(HardEvent\.(\w+)")
NO_FIXPIPE = {"M_V", "V_MTE3"}  # conv2d uses these on the 310P alone


@cache
def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def run_example(name, event=None):
    half = partial(npusim.empty, dtype="float16")
    if name == "add":
        return npusim.simulate(
            example(name)[name], half(5000), half(5000), half(5000), 5000, 256, 2, blocks=2
        )
    if name == "matmul":
        matrices = map(half, ((70, 200), (200, 40), (70, 40)))
        return npusim.simulate(example(name)[name], *matrices, 70, 40, 200, 32, 32, 32, blocks=2)
    image, weights = np.ones((32, 8, 16), np.float16), np.ones((48, 32, 3, 3), np.float16)
    return example(name)["convolve"](image, weights, "310P3" if event in NO_FIXPIPE else "910B1")[1]


def flag_calls(name):
    lines = (EXAMPLES / f"{name}.py").read_text(encoding="utf-8").splitlines()
    return [
        (name, call[1], number) for number, line in enumerate(lines, 1) if (call := FLAG_CALL.search(line))
    ]


CALLS = [call for name in ("add", "matmul", "conv2d") for call in flag_calls(name)]
PAIRS = sorted({(name, event) for name, event, _ in CALLS})


@pytest.fixture
def drop(monkeypatch):
    """Leaves out each set and wait for which `lost(line, pipes)` holds."""

    def without(call, lost):
        return lambda flags, where, pipes, event_id: (
            lost(where.line, pipes) or call(flags, where, pipes, event_id)
        )

    def patch(lost):
        monkeypatch.setattr(Flags, "set", without(Flags.set, lost))
        monkeypatch.setattr(Flags, "wait", without(Flags.wait, lost))

    return patch


@pytest.mark.parametrize(
    ("name", "event"), [("add", None), ("matmul", None), ("conv2d", None), ("conv2d", "M_V")]
)
def test_the_intact_kernel_is_silent(name, event):
    assert name in dict(PAIRS)
    assert run_example(name, event).findings == []


@pytest.mark.parametrize(("name", "event"), PAIRS)
def test_a_lost_pair_is_named_by_every_finding(drop, name, event):
    drop(lambda _, pipes: pipes == tuple(Pipe[pipe] for pipe in event.split("_")))
    run = run_example(name, event)
    assert not run.ok
    assert [finding.message for finding in run.findings if f"HardEvent.{event} " not in finding.message] == []


@pytest.mark.parametrize(("name", "event", "lost"), CALLS)
def test_a_lost_half_of_a_pair_is_unbalanced_or_a_deadlock(drop, name, event, lost):
    drop(lambda line, _: line == lost)
    errors = run_example(name, event).errors
    assert any(error.kind in ("unbalanced", "deadlock") and event in error.message for error in errors)


def test_a_lost_barrier_between_small_products_is_named(monkeypatch):
    monkeypatch.setattr(Core, "barrier", lambda *arguments: None)
    (finding,) = run_example("matmul").findings
    assert "PIPE_M)" in finding.message


def test_lost_unit_flags_are_named_as_flags_in_both_directions(monkeypatch):
    monkeypatch.setattr(
        UnitFlags, "record_between_flags", lambda flags, op, _, at: flags._core.record(op, at)
    )
    advice = " ".join(finding.message for finding in run_example("matmul").errors)
    assert set(re.findall(r"HardEvent\.(\w+)", advice)) == {"M_FIX", "FIX_M"}
