"""simulate, estimate, the launch and Run, as the design of the public surface promises them."""

import gc
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent, TPosition

EXAMPLES = Path(__file__).parents[1] / "examples"
ADD = runpy.run_path(str(EXAMPLES / "add.py"))["add"]
MATMUL = runpy.run_path(str(EXAMPLES / "matmul.py"))["matmul"]


def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def copy(x, y, count, room=256, turns=1):
    ub = asc.LocalTensor(x.dtype, TPosition.VECIN, 0, room)
    for _ in range(turns):
        asc.data_copy(ub, in_gm(x), count)  # the load
        asc.set_flag(HardEvent.MTE2_MTE3)
        asc.wait_flag(HardEvent.MTE2_MTE3)
        asc.data_copy(in_gm(y), ub, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def pair(count=256):
    return np.arange(count, dtype=np.float32), np.zeros(count, np.float32)


@pytest.mark.parametrize(("m", "n", "k", "blocks"), [(1, 1, 1, 1), (130, 257, 65, 3), (17, 600, 200, 30)])
def test_the_matmul_example_equals_numpy(m, n, k, blocks):
    rng = np.random.default_rng(m)
    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = np.zeros((m, n), np.float16)
    assert npusim.simulate(MATMUL, a, b, c, m, n, k, blocks=blocks).findings == []
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize(("length", "blocks"), [(1, 1), (1001, 3), (5000, 60)])
def test_the_add_example_equals_numpy(length, blocks):
    x, y, z = np.random.default_rng(0).standard_normal((3, length)).astype(np.float16)
    assert npusim.simulate(ADD, x, y, z, length, 64, 2, blocks=blocks).findings == []
    np.testing.assert_array_equal(z, x + y)


def test_a_run_counts_what_was_issued():
    run = npusim.simulate(copy, *pair(), 256, turns=3)
    assert (run.instructions, run.traffic) == (15, {"GM->UB": 3072, "UB->GM": 3072})
    assert run.peak_bytes == {"UB": 1024}
    assert (run.l2_miss_bytes, run.l2_hit_bytes) == (1024, 2048)
    assert set(run.pipe_us) == {"mte1", "mte2", "mte3", "vec", "mac", "fixpipe", "scalar"}
    assert run.cycles == pytest.approx(run.time_us * run.chip.clock_mhz, abs=1)


def test_every_mode_gives_one_time_and_only_simulate_writes():
    x, y = pair()
    estimated = npusim.estimate(copy, x, y, 256)
    assert not y.any()
    nothing = [npusim.empty(256, "float32") for _ in range(2)]
    assert npusim.simulate(copy, *nothing, 256).time_us == estimated.time_us
    assert npusim.simulate(copy, x, y, 256).time_us == estimated.time_us
    np.testing.assert_array_equal(y, x)


def test_a_fault_is_reported_once_at_its_line_and_the_run_goes_on():
    x, y = pair()
    run = npusim.simulate(copy, x, y, 256, room=128, turns=3, blocks=2)
    load = next(finding for finding in run.errors if finding.kind == "bounds")
    assert Path(load.location.file).read_text().splitlines()[load.location.line - 1].endswith("# the load")
    assert (load.count, run.ok) == (6, False)
    assert run.time_us > 0


def test_the_launch_raises_with_its_run():
    with pytest.raises(npusim.KernelError, match="count-rounded-down") as raised:
        copy[1](*pair(), 13)
    assert {finding.kind for finding in raised.value.run.errors} == {"alignment"}


def test_arguments_that_are_not_contiguous_get_their_results():
    x, wide = np.arange(256, dtype=np.float32), np.zeros((256, 2), np.float32)
    copy[1](x[::-1], wide[:, 1], 256)
    np.testing.assert_array_equal(wide, np.stack([np.zeros(256), x[::-1]], axis=1))


def test_a_float_field_is_truncated_and_text_is_refused():
    @asc.jit
    def load(x, blocks: asc.ConstExpr):
        asc.data_copy(
            asc.LocalTensor(x.dtype, TPosition.VECIN, 0, 256), in_gm(x), asc.DataCopyParams(1, blocks)
        )

    assert npusim.simulate(load, pair()[0], 7.0).traffic == {"GM->UB": 224}
    assert npusim.simulate(load, pair()[0], 2.5).traffic == {"GM->UB": 64}
    with pytest.raises(npusim.InputError, match="block_len is a number, not '2'"):
        npusim.simulate(load, pair()[0], "2")


def test_outputs_that_depend_on_an_empty_tensor_cannot_be_checked():
    y = pair()[1]
    run = npusim.simulate(copy, npusim.empty(256, "float32"), y, 256)
    with pytest.raises(npusim.InputError, match="computed no outputs"):
        run.check(npusim.ProgramData(outputs=[y], goldens=[np.zeros_like(y)]))


def test_a_barrier_of_the_scalar_pipe_is_a_warning():
    @asc.jit
    def kernel():
        asc.pipe_barrier(asc.PipeID.PIPE_S)

    assert [(f.rule, f.severity) for f in npusim.simulate(kernel).findings] == [("scalar-barrier", "warning")]


def test_retime_equals_a_run_on_that_chip_and_refuses_another_architecture():
    run = npusim.estimate(copy, *pair(), 256)
    assert (
        run.retime("910B4").time_us
        == npusim.estimate(copy, *pair(), 256, chip="910B4").time_us
        != run.time_us
    )
    with pytest.raises(npusim.InputError, match="architecture 3510"):
        run.retime("950PR_9589")


def test_options_silence_and_promote():
    def findings(**options):
        return npusim.simulate(copy, *pair(), 0, options=npusim.Options(**options)).findings

    assert {(finding.rule, finding.severity) for finding in findings()} == {("no-op", "warning")}
    assert {finding.severity for finding in findings(warnings_as_errors=True)} == {"error"}
    assert findings(ignore=["no-op"]) == findings(ignore="range") == []
    with pytest.raises(npusim.InputError, match="no-op"):
        npusim.Options(ignore=["noop"])


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"blocks": 0}, "outside 1 to 65,535"),
        ({"blocks": 10**9}, "outside 1 to 65,535"),
        ({"blocks": 1.5}, "whole number"),
        ({"chip": "910B9"}, "910B"),
        ({"kernel_type": "AIV"}, "no kernel type"),
    ],
)
def test_bad_launches_name_the_cause(keywords, cause):
    with pytest.raises(npusim.InputError, match=cause):
        npusim.simulate(copy, *pair(), 256, **keywords)


def test_more_than_gm_holds_is_refused():
    with pytest.raises(npusim.InputError, match="B of GM"):
        npusim.estimate(copy, npusim.empty(2**40, "float32"), pair()[1], 256)


def test_a_run_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold()
    with pytest.raises(npusim.InputError):
        npusim.simulate(copy, *pair(), "many")
    assert gc.get_threshold() == before


def test_the_package_loads_no_heavy_library_and_knows_every_rule():
    script = """
import sys, npusim
npusim.Options(ignore=["queue-leak", "load-unconfirmed"])
for name in npusim.__all__:
    getattr(npusim, name)
print({"dask", "jinja2", "joblib", "plotly", "rich", "scipy", "torch"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=EXAMPLES.parent, text=True) == "set()\n"
    )
