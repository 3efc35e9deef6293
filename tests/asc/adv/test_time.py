"""The time of high-level calls on 2201, against twins in basic calls. `test_registers.py` has those of the 950."""

import numpy as np
import pytest

from npusim import asc
from npusim.runtime.run import program_of
from npusim.timing.bound import WorkBound
from npusim.timing.rates import rates_of
from tests.asc.adv.kit import OLD, adv, launch, noise, on_both

COUNT = 4096


def faster_gelu(z, x, y, t):
    asc.muls(t, x, -1.702, COUNT)
    asc.exp(t, t, COUNT)
    asc.adds(t, t, 1, COUNT)
    asc.div(z, x, t, COUNT)


def reglu(z, x, y, t):
    asc.maxs(t, y, 0, COUNT)
    asc.mul(z, x, t, COUNT)


def dequant(z, x, y, t):
    sums, scales = t, t[COUNT]
    asc.adds(scales, y, 0, 256)
    asc.cast(sums, x.reinterpret_cast(asc.int32), asc.RoundMode.CAST_RINT, COUNT)
    for at in range(0, 256, 64):
        asc.mul(sums[at], sums[at], scales[at], 64, 16, asc.BinaryRepeatParams(1, 1, 1, 32, 32, 0))
    asc.adds(z, sums, 0, COUNT)


def own_dequant(z, x, y, t):
    adv.dequant(z, x.reinterpret_cast(asc.int32), y, adv.DequantParams(16, 256, 256))


def row_sums(z, x, y, t):
    for row in range(64):
        asc.whole_reduce_sum(z[row], x[64 * row], 64, 1, 1, 1, 8)


@pytest.mark.parametrize(
    ("call", "twin", "dtype", "count"),
    [
        (lambda z, x, y, t: adv.faster_gelu(z, x), faster_gelu, "f4", COUNT),
        (lambda z, x, y, t: adv.faster_gelu(z, x), faster_gelu, "f2", COUNT),
        (lambda z, x, y, t: adv.reglu(z, x, y), reglu, "f4", COUNT),
        (own_dequant, dequant, "f4", COUNT),
        (lambda z, x, y, t: adv.sum(z, x, adv.SumParams(64, 64, 64)), row_sums, "f4", 64),
    ],
)
def test_a_call_keeps_the_vector_pipe_as_long_as_its_twin(call, twin, dtype, count):
    ours, twins = np.zeros(count, dtype), np.zeros(count, dtype)
    sources = [noise(COUNT, dtype), noise(COUNT, dtype, 1), np.zeros(2 * COUNT, dtype)]
    run, twin_run = (launch(body, [z], sources) for body, z in ((call, ours), (twin, twins)))
    np.testing.assert_allclose(ours, twins, 1e-2, 1e-3)
    # The barriers between basic calls are no part of the pipe's busy time, but those inside a call are.
    rates, program = rates_of(twin_run.chip), program_of(twin_run)
    calls = sum(
        n for op, n in zip(program.ops, program.counts(), strict=True) if op.plan and op.pipe.name == "V"
    )
    barriers = (calls - 1) * rates.barrier / run.chip.clock_mhz
    assert run.pipe_us["vec"] == pytest.approx(twin_run.pipe_us["vec"] + barriers, rel=0.02)


def vector_us(body, chip=OLD, scratch=32):
    sources = [noise(COUNT), np.zeros(scratch, "u1")]
    return launch(body, [np.zeros(COUNT, "f4")], sources, chip).pipe_us["vec"]


def test_faster_gelu_needs_one_temporary_for_one_round():
    less, one, three = (
        vector_us(lambda z, x, t: adv.faster_gelu(z, x, temp_buffer=t), scratch=size * COUNT)
        for size in (2, 4, 12)
    )
    assert less > 1.1 * one and one == pytest.approx(three)


@on_both
def test_a_longer_taylor_series_takes_longer(chip):
    times = [vector_us(lambda z, x, t, n=n: adv.exp(z, x, COUNT, n), chip) for n in (0, 5, 10)]
    assert times[0] < times[1] < times[2]


def test_a_basic_block_spares_softmax_its_narrow_passes():
    shape = adv.SoftmaxShapeInfo(32, 128, 32, 128)
    usual, basic = (
        vector_us(lambda z, x, t, on=on: adv.softmax(z, src=x, shape=shape, basic_block=on))
        for on in (False, True)
    )
    assert basic < 0.7 * usual


def test_one_copy_of_long_rows_takes_a_cycle_for_each_256_bytes():
    def in_counter_mode(z, x, t):
        asc.set_mask_count()
        asc.set_vector_mask(COUNT // 2, dtype=asc.float32, mode=asc.MaskMode.COUNTER)
        asc.copy(z, x, 0, 2, asc.CopyRepeatParams(1, 1, 256, 256), is_set_mask=False)
        asc.set_mask_norm()

    in_repeats = vector_us(lambda z, x, t: asc.copy(z, x, 64, 64, asc.CopyRepeatParams(1, 1, 8, 8)))
    assert vector_us(in_counter_mode) == pytest.approx(in_repeats)


@on_both
def test_the_bounds_and_the_notes_hold_for_a_kernel_of_calls(chip):
    def body(z, x):
        for _ in range(20):
            adv.gelu(z, x)
            adv.softmax(z, src=x, shape=adv.SoftmaxShapeInfo(16, 256, 16, 256))

    run = launch(body, [np.zeros(COUNT, "f4")], [noise(COUNT)], chip)
    assert 0.75 * run.time_us < WorkBound(program_of(run), run.chip).time_us() <= run.time_us
    assert any("gelu, softmax" in note for note in run.notes)
    explanation = run.explain()
    assert 0 < explanation.roofline.bounds_us["vector"] * run.chip.vector_cores < run.pipe_us["vec"]
    assert not [advice for advice in explanation.advice if "bank" in advice.message]
