import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.runtime.memory.arguments import Unwritten
from tests.runtime import sync_kit
from tests.runtime.sync_kit import EVENT, PIPE, copy_block, gm, mark, only, ramp, sync, ub, zeros


@asc.jit
def through_scratch(x, scratch, y, filled):
    asc.init_soc_state()
    for block in range(filled):
        copy_block(gm(scratch)[8 * block :], gm(x)[8 * block :], 32 * block)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    rows = ub(64, 16)
    asc.data_copy(rows, gm(scratch), 16)  # @read
    sync(EVENT.MTE2_V)
    asc.add(rows, rows, rows[8:], 8)
    sync(EVENT.V_MTE3)
    asc.data_copy(gm(y), rows, 8)  # @store


@pytest.mark.parametrize(
    "make", [zeros, lambda: npusim.empty(64, "int32"), lambda: npusim.RawTensorData("int32", (64,))]
)
def test_a_result_made_from_unwritten_gm_is_an_error(make):
    found = only(
        npusim.simulate(through_scratch, ramp(), npusim.unwritten(make()), zeros(), 1), "undefined-output"
    )
    assert (mark(found.location), mark(found.related)) == ("read", "store")
    assert "bytes 32-63 of scratch in GM, which nothing wrote" in found.message


def test_written_bytes_are_silent_and_land_in_place():
    scratch, y = zeros(), zeros()
    run = npusim.simulate(through_scratch, ramp(), npusim.unwritten(scratch), npusim.unwritten(y), 2)
    assert not run.findings
    assert (scratch[:16] == ramp(16)).all()
    assert (y[:8] == ramp(8) + ramp(16)[8:]).all()


def test_each_launch_starts_afresh_unless_a_mask_carries_over():
    fresh, carried = npusim.unwritten(zeros()), Unwritten(zeros(), np.zeros(256, np.bool_))
    for scratch in (fresh, carried):
        assert npusim.simulate(through_scratch, ramp(), scratch, zeros(), 2).ok
    assert np.flatnonzero(carried.written).tolist() == list(range(64))
    assert npusim.simulate(through_scratch, ramp(), carried, zeros(), 0).ok
    assert not npusim.simulate(through_scratch, ramp(), fresh, zeros(), 0).ok


def test_unwritten_padding_that_is_loaded_but_dropped_is_silent():
    @asc.jit
    def kernel(x, y):
        asc.init_soc_state()
        asc.data_copy(ub(0, 16), gm(x), 16)
        sync(EVENT.MTE2_MTE3)
        asc.data_copy(gm(y), ub(), 8)

    assert not npusim.simulate(kernel, Unwritten(zeros(), np.arange(256) < 32), zeros()).findings


def test_a_view_of_the_same_array_shares_what_is_written():
    @asc.jit
    def kernel(x, whole, tail, y, at):
        asc.init_soc_state()
        copy_block(gm(tail), gm(x))
        asc.pipe_barrier(PIPE.PIPE_ALL)
        copy_block(gm(y), gm(whole)[at:])

    memory = zeros()
    assert npusim.simulate(kernel, ramp(), npusim.unwritten(memory), memory[8:], zeros(), 8).ok
    only(
        npusim.simulate(kernel, ramp(), npusim.unwritten(memory), memory[8:], zeros(), 0), "undefined-output"
    )


def test_an_atomic_add_needs_a_start_value():
    @asc.jit
    def kernel(x, y, start):
        asc.init_soc_state()
        if start:
            copy_block(gm(y), gm(x), 32)
            asc.pipe_barrier(PIPE.PIPE_MTE3)
        asc.set_atomic_add(asc.int32)
        copy_block(gm(y), gm(x))
        asc.set_atomic_none()

    found = only(npusim.simulate(kernel, ramp(), npusim.unwritten(zeros()), 0), "undefined-output")
    assert "atomically updates bytes 0-31 of y in GM, which nothing wrote" in found.message
    assert not npusim.simulate(kernel, ramp(), npusim.unwritten(zeros()), 1).findings


def test_a_scalar_read_needs_a_written_value():
    @asc.jit
    def kernel(x, at):
        gm(x).set_value(3, 7)
        gm(x).get_value(at)

    assert npusim.simulate(kernel, npusim.unwritten(zeros()), 3).ok
    assert (
        "bytes 16-19 of x"
        in only(npusim.simulate(kernel, npusim.unwritten(zeros()), 4), "undefined-scalar").message
    )


def test_the_workspace_of_a_software_barrier_must_be_written():
    @asc.jit
    def kernel(space):
        asc.sync_all(gm(space), ub(0, 16))

    only(npusim.simulate(kernel, npusim.unwritten(zeros()), blocks=2), "sync-workspace-dirty")


def test_a_search_rejects_a_tiling_that_reads_unwritten_gm():
    golden = zeros()
    golden[:8] = ramp(8) + ramp(16)[8:]
    blank = [npusim.unwritten(zeros()) for _ in range(2)]
    search = npusim.tune(through_scratch, ramp(), *blank, space={"filled": [1, 2]}, goldens={"y": golden})
    assert search.best.config == {"filled": 2}


def test_only_a_tensor_can_be_unwritten():
    with pytest.raises(npusim.InputError, match="not list"):
        npusim.unwritten([1])


@pytest.mark.parametrize(
    ("is_fresh", "read", "stored", "lines"),
    [
        (True, 16, 8, []),
        (True, 8, 8, []),
        (True, 16, 16, ["read"]),
        (True, 0, 8, ["pad"]),
        (False, 16, 8, ["pad"]),
    ],
)
def test_padding_may_pass_through_a_workspace_that_is_read_back(is_fresh, read, stored, lines):
    @asc.jit
    def padded(x, workspace, y):
        tile = ub(0, 16)
        asc.data_copy(tile, gm(x), 8)
        asc.pipe_barrier(PIPE.PIPE_ALL)
        asc.data_copy(gm(workspace), tile, 16)  # @pad
        asc.pipe_barrier(PIPE.PIPE_ALL)
        if read:
            asc.data_copy(tile, gm(workspace), read)  # @read
        asc.pipe_barrier(PIPE.PIPE_ALL)
        asc.data_copy(gm(y), tile, stored)

    run = npusim.simulate(padded, ramp(), npusim.unwritten(zeros()) if is_fresh else zeros(), zeros())
    assert [(it.rule, mark(it.location)) for it in run.findings] == [("undefined-output", it) for it in lines]


@pytest.mark.parametrize("starts", [True, False])
def test_a_sum_that_is_built_in_place_needs_a_start_value(starts):
    def body(total, _, __):
        if starts:
            sync_kit.fill(total, 0)
        for _ in range(3):
            asc.data_copy(sync_kit.ub(), total, 8)
            sync_kit.drain()
            asc.adds(sync_kit.ub(), sync_kit.ub(), 1, 8)
            sync_kit.drain()
            asc.data_copy(total, sync_kit.ub(), 8)
            sync_kit.drain()

    total, *unused = np.full((3, 8), 9, np.int32)
    run = npusim.simulate(sync_kit.on_tensors, body, npusim.unwritten(total), *unused)
    assert sync_kit.rules(run) == ([] if starts else ["undefined-output"])
    assert not starts or (total == 3).all()


@pytest.mark.parametrize(
    ("dtype", "factor", "clears"),
    [
        (np.int32, 0, True),
        (np.int16, 0, True),
        (np.int32, 2, False),
        (np.float32, 0, False),
        (np.int32, "held", False),
    ],
)
def test_only_integers_times_zero_are_defined_whatever_they_held(dtype, factor, clears):
    @asc.jit
    def kernel(y):
        y_gm = asc.GlobalTensor()
        y_gm.set_global_buffer(y)
        ub, held = (asc.LocalTensor(y.dtype, asc.TPosition.VECCALC, at, 64) for at in (0, 256))
        asc.duplicate(held, 2, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.muls(ub, ub, held if factor == "held" else factor, 64)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y_gm, ub, 64)

    y = np.ones(64, dtype)
    run = npusim.simulate(kernel, y, chip="950" if factor == "held" else "910B1")
    assert [it.rule for it in run.findings] == ["undefined-output"] * (not clears)
    assert y.any() != clears
