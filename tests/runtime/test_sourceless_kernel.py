"""A kernel with a poll, a queue and a Matmul runs and is tuned with no Python source to inspect."""

import linecache
from dataclasses import dataclass

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from examples.pyasc_matmul import choose_tiling
from npusim.program.findings import Location
from npusim.runtime.frontend import Frontend
from npusim.runtime.launch import Digest, Parameter, Prepared
from npusim.runtime.machine import current_core
from tests.runtime.sync_kit import PIPE, flush, gm, rules

SIDE = 64
FILE = "double_then_multiply.cpp"


class NoFrames(Frontend):
    def locate(self):
        raise AssertionError("the body has set core.where")


def at(line):
    current_core().where = Location(FILE, line, (Location(FILE, 99),))


def double_then_multiply(x, doubled, b, c, flag, workspace, tile, polls):
    """The second vector core doubles x; the first waits for that, and then has the cube core multiply it."""
    at(1)
    pipe = asc.TPipe()
    a_type, b_type, c_type = (
        asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, side.dtype) for side in (doubled, b, c)
    )
    matmul = asc.adv.Matmul(a=a_type, b=b_type, c=c_type)
    asc.adv.register_matmul(pipe, workspace, matmul, TILING)
    if asc.get_sub_block_idx() == 1:
        inputs, outputs = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
        for queue in (inputs, outputs):
            pipe.init_buffer(queue, 2, 2 * tile)
        for start in range(0, SIDE * SIDE, tile):
            at(2)
            part = inputs.alloc_tensor(asc.half)
            asc.data_copy(part, gm(x)[start:], tile)
            inputs.enque(part)
            at(3)
            part, result = inputs.deque(asc.half), outputs.alloc_tensor(asc.half)
            asc.muls(result, part, 2, count=tile)
            inputs.free_tensor(part)
            outputs.enque(result)
            at(4)
            result = outputs.deque(asc.half)
            asc.data_copy(gm(doubled)[start:], result, tile)
            outputs.free_tensor(result)
        at(5)
        asc.pipe_barrier(PIPE.PIPE_ALL)
        gm(flag).set_value(0, 1)
        flush(gm(flag))
    else:
        at(6)
        while polls and gm(flag).get_value(0) != 1:
            flush(gm(flag))
        at(7)
        matmul.set_tensor_a(gm(doubled))
        matmul.set_tensor_b(gm(b))
        matmul.iterate_all(gm(c))
        matmul.end()


TILING = choose_tiling(SIDE, SIDE, SIDE, 1)
TILING.is_bias = 0


@dataclass(frozen=True)
class Compiled:
    """All that the runtime and the tuner may ask of a kernel. It is not even callable."""

    name = "double_then_multiply"
    parameters = (
        *map(Parameter, ("x", "doubled", "b", "c", "flag", "workspace")),
        Parameter("TILE", 256, by_position=False),
    )
    polls: bool = True

    def digest(self):
        return Digest(repr(self), certain=True)

    def prepare(self, memory, args, kwargs):
        placed = [memory.add(it.name, tensor) for it, tensor in zip(self.parameters, args, strict=False)]
        pointers = [asc.GlobalAddress(one.port, one.address, one.region) for one in placed]

        def body():
            double_then_multiply(*pointers, kwargs.get("TILE", 256), self.polls)

        return Prepared(self.name, body, asc.KernelType.MIX_AIC_1_2, frontend=NoFrames())


@pytest.fixture
def problem(monkeypatch):
    monkeypatch.setattr(linecache, "getlines", lambda *args: [])
    x, b = np.random.default_rng(0).integers(-3, 4, (2, SIDE, SIDE)).astype(np.float16)
    c, flag = np.zeros((SIDE, SIDE), np.float32), np.zeros(16, np.int32)
    arguments = (x, np.zeros_like(x), b, c, flag, np.zeros(16 << 20, np.uint8))
    return arguments, 2 * x.astype(np.float32) @ b.astype(np.float32)


def test_it_runs(problem):
    arguments, product = problem
    run = npusim.simulate(Compiled(), *arguments)
    assert rules(run) == []
    np.testing.assert_array_equal(arguments[3], product)
    assert {line.location.file for line in run.explain().lines} == {FILE}


def test_without_its_poll_it_races(problem):
    (finding,) = npusim.simulate(Compiled(polls=False), *problem[0]).findings
    assert (finding.rule, {finding.location.line, finding.related.line}) == ("core-race", {4, 7})
    assert finding.location.callers == (Location(FILE, 99),)


def test_it_is_tuned_by_a_macro_and_its_trials_are_kept(problem, tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSIM_CACHE", str(tmp_path))
    arguments, product = problem
    kernel = Compiled()
    search = npusim.tune(kernel, *arguments, space={"TILE": [16, 2048, 3072]}, goldens={"c": product}, jobs=1)
    assert (search.kernel, search.best.config) == ("double_then_multiply", {"TILE": 2048})
    assert search.rejections == {"gm-out-of-bounds": 1}
    assert list(tmp_path.glob("trials-1/*"))
