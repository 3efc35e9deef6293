"""Each flag and barrier of the example kernels is taken out in turn, and must be missed."""

import runpy
from pathlib import Path

import pytest

import npusim
from npusim.chip import Pipe
from npusim.runtime.core import Core
from npusim.runtime.flags import Flags

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name):
    kernel = runpy.run_path(str(EXAMPLES / f"{name}.py"))[name]
    if name == "add":
        return npusim.simulate(
            kernel, *[npusim.empty(5000, "float16") for _ in range(3)], 5000, 256, 2, blocks=2
        )
    matrices = [npusim.empty(shape, "float16") for shape in ((70, 200), (200, 40), (70, 40))]
    return npusim.simulate(kernel, *matrices, 70, 40, 200, 32, 32, 32, blocks=2)


@pytest.mark.parametrize("name", ["add", "matmul"])
def test_the_intact_kernel_is_silent(name):
    assert run_example(name).findings == []


@pytest.mark.parametrize(
    ("name", "event"),
    [("add", event) for event in ("MTE2_V", "V_MTE2", "V_MTE3", "MTE3_V")]
    + [("matmul", event) for event in ("MTE2_MTE1", "MTE1_MTE2", "MTE1_M", "M_MTE1")],
)
def test_a_lost_flag_is_named_by_every_finding(monkeypatch, name, event):
    lost = tuple(Pipe[pipe] for pipe in event.split("_"))

    def without_the_flag(call):
        return lambda flags, where, pipes, event_id: pipes == lost or call(flags, where, pipes, event_id)

    monkeypatch.setattr(Flags, "set", without_the_flag(Flags.set))
    monkeypatch.setattr(Flags, "wait", without_the_flag(Flags.wait))
    run = run_example(name)
    assert not run.ok
    assert [finding.message for finding in run.findings if f"HardEvent.{event} " not in finding.message] == []


def test_a_lost_barrier_between_small_products_is_named(monkeypatch):
    monkeypatch.setattr(Core, "barrier", lambda *arguments: None)
    (finding,) = run_example("matmul").findings
    assert "PIPE_M)" in finding.message
