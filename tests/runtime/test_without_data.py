"""A run without data computes only what the kernel needs."""

import math

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.program.steps import Compute


@asc.jit
def loaded(pointer, address: int = 0):
    gm, ub = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECIN, address, 64)
    gm.set_global_buffer(pointer)
    asc.data_copy(ub, gm, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    return gm, ub


@asc.jit
def normalise(x, y, use: asc.ConstExpr = None):
    _, ub = loaded(x)
    out, spare = loaded(y, 256)
    factor = 1.0 / math.sqrt(max(ub.get_value(0), 1e-6) * 0.5 + 1)
    asc.muls(spare, spare, factor, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(out, spare, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if use is not None:
        use(factor, spare, out)


def no_data():
    return npusim.empty(64, "float32")


def ones():
    return np.ones(64, np.float32)


def test_a_scalar_that_steers_nothing_may_be_unknown():
    real = npusim.simulate(normalise, ones(), ones())
    for launch in (npusim.estimate, npusim.simulate):
        run = launch(normalise, no_data(), no_data())
        assert not run.findings and run.time_us == real.time_us


def test_it_prints_as_not_computed(capsys):
    npusim.estimate(normalise, no_data(), ones(), lambda value, ub, gm: asc.printf("%f", value))
    assert capsys.readouterr().out == "(not computed)"


def stored_and_read(value, ub, gm):
    ub.set_value(0, 1)
    ub.set_value(0, value)
    return bool(ub.get_value(0))


@pytest.mark.parametrize(
    "use",
    [
        lambda value, ub, gm: 1 if value > 0 else 0,
        lambda value, ub, gm: ub[int(value) :],
        lambda value, ub, gm: ub[value:],
        lambda value, ub, gm: asc.muls(ub, ub, 2.0, value),
        lambda value, ub, gm: range(value),
        lambda value, ub, gm: bool(ub.get_value(1)),
        lambda value, ub, gm: bool(gm.get_value(1)),
        stored_and_read,
    ],
)
def test_nothing_that_derives_from_it_may_steer(use):
    with pytest.raises(npusim.InputError, match=r"not computed.*npusim\.empty"):
        npusim.estimate(normalise, no_data(), ones(), use)


def test_an_output_that_was_scaled_by_it_is_no_result():
    y = ones()
    with pytest.raises(npusim.InputError, match="computed no outputs"):
        npusim.simulate(normalise, no_data(), y).check(npusim.ProgramData())


@pytest.mark.parametrize("reads", [False, True])
def test_scalar_writes_wait_until_a_value_is_needed(reads, monkeypatch):
    applied, seen, apply = [], [], Compute.apply
    monkeypatch.setattr(Compute, "apply", lambda *given: (applied.append(1), apply(*given)))

    @asc.jit
    def patch(x):
        gm, ub = loaded(x)
        gm.set_value(asc.get_block_idx() * 16 + 1, 9)
        for turn in range(3):
            ub.set_value(turn, 5 + asc.get_block_idx())
            asc.muls(ub, ub, 2.0, 64)
        if reads and asc.get_block_idx() == 1:
            seen.extend([*(ub.get_value(at) for at in range(4)), gm.get_value(1), gm.get_value(17)])

    x = ones()
    npusim.estimate(patch, x, blocks=2)
    assert (len(applied), seen) == ((6, [48, 24, 12, 8, 9, 9]) if reads else (0, []))
    assert np.array_equal(x, ones())
