import random

import numpy as np
import pytest

import npusim.asc as asc
from benchmarks.workloads.matmul import Tiling, matmul
from benchmarks.workloads.streams import add, stream
from npusim import Options
from npusim.chip import load_chip
from npusim.errors import InputError
from npusim.timing import schedule, timeline
from tests.timing.kernels import KIB, ROUND, busy, loads, local, run, then
from tests.timing.plain_engine import PlainEngine

PARTS = ["910A", "310P3", "910B1", "310B1", "610Lite", "950PR_9589", "MC62CM12AA"]


def random_stream(seed, chip="910B1"):
    """Tiles of uneven shapes through one or two slots, with stray barriers and scalar reads."""
    choice = random.Random(seed)
    slots, blocks = choice.choice((1, 2)), choice.choice((1, 5, 48, 60))

    def body(gm):
        core = asc.get_block_idx()
        own = random.Random(seed * 100 + core)
        xs, ys = (
            [local(address=base + slot * 16 * KIB, nbytes=16 * KIB) for slot in (0, 1)] for base in (0, 32800)
        )
        tiles = [
            (core * 2**17 + own.randrange(4096) * 16, own.randint(1, 32), own.randint(1, 16))
            for _ in range(5)
        ]

        def compute(slot, start, height, width):
            for _ in range(own.randint(1, 4)):
                asc.add(ys[slot], xs[slot], ys[slot], height * width * 16)
            if own.random() < 0.2:
                asc.pipe_barrier(own.choice((asc.PipeID.PIPE_ALL, asc.PipeID.PIPE_V, asc.PipeID.PIPE_MTE3)))
            if own.random() < 0.2:
                then("V_S")

        stream(
            tiles,
            slots,
            lambda slot, start, *shape: asc.data_copy(
                xs[slot], gm[start:], asc.DataCopyParams(*shape, 24, 0)
            ),
            compute,
            lambda slot, start, height, width: asc.data_copy(
                gm[2**24 + start :], ys[slot], height * width * 16
            ),
        )

    return run(body, chip=chip, blocks=blocks)


def assert_equals_plain_engine(result, chip):
    ends = [core.end for core in schedule(result._program, chip).cores]
    assert ends == pytest.approx(PlainEngine(result._program, chip).ends, rel=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_running_ahead_changes_nothing_in_a_stream(seed):
    result = random_stream(seed)
    assert_equals_plain_engine(result, result.chip.with_timing(queue_depth=(32, 2, 5)[seed % 3]))


@pytest.mark.parametrize(("slots", "gelu_via"), [(1, None), (2, None), (2, "GM")])
def test_running_ahead_changes_nothing_in_a_matmul(slots, gelu_via):
    tiling = Tiling((128, 128), (256, 128), 1, (2, 1), slots, False, out="float32", gelu_via=gelu_via)
    result = matmul(tiling, 256, 128, 512, chip="910B1", blocks=1)
    assert_equals_plain_engine(result, result.chip)


@pytest.mark.parametrize("seed", range(8))
def test_more_bandwidth_is_never_markedly_slower(seed):
    result = random_stream(seed)
    for key in ("hbm_rate", "l2_rate", "vector_hit_rate", "vector_miss_rate", "vector_store_rate"):
        slow = result.chip.with_timing(**{key: result.chip.timing[key].value / 3})
        assert result.time_us <= result.retime(slow).time_us * 1.02


@pytest.mark.parametrize("chip", PARTS)
def test_a_stream_is_never_faster_than_its_bytes_allow(chip):
    chip = load_chip(chip)
    result = add(256, 8192, chip=chip, blocks=chip.vector_cores)
    least_us = 2 * 256 * 8192 * 2 / chip.timing["hbm_rate"].value / 1000
    assert least_us < result.time_us < 5 * least_us


@pytest.mark.parametrize("seed", range(8))
def test_no_kernel_beats_its_roofline(seed):
    result = random_stream(seed, ROUND.with_timing(hbm_rate=400))
    assert result.explain().roofline.distance >= 1


@pytest.mark.parametrize("chip", ["910B1", "950PR_9589"])
def test_a_matmul_is_never_faster_than_the_cube(chip):
    result = matmul(
        Tiling(block=(256, 256)), 512, 512, 2048, chip=chip, blocks=4, options=Options(warm_l2=True)
    )
    working = result.cycles - result._timing.launch_us * result.chip.clock_mhz
    assert 1 < working / (512 * 512 * 2048 / 4096 / 4) < 1.6


def test_two_buffers_beat_one():
    single, double = (add(64, 8192, slots=slots, tile=4096, blocks=1) for slots in (1, 2))
    assert double.time_us < 0.8 * single.time_us
    assert double.traffic == single.traffic


def test_48_cores_are_not_48_times_one():
    one, four, every = (add(768, 8192, blocks=blocks).time_us for blocks in (1, 4, 48))
    assert one / four > 3.7
    assert 8 < one / every < 20


def test_the_launch_grows_with_the_blocks():
    chip = ROUND.with_timing(launch=500, launch_per_block=100, block_start=300)
    assert [run(lambda gm: None, chip=chip, blocks=n).time_us for n in (1, 48)] == pytest.approx([0.9, 5.6])


@pytest.mark.parametrize(("blocks", "waves"), [(48, 1), (49, 2), (96, 2), (97, 3)])
def test_blocks_beyond_the_cores_wait_for_one(blocks, waves):
    def body(gm):
        asc.duplicate(local(), 1.0, 128 * 200)

    assert run(body, blocks=blocks).cycles == pytest.approx(waves * run(body).cycles, abs=2)


def test_the_slowest_core_sets_the_time_and_busy_times_are_means():
    def body(gm):
        for _ in range(30 if asc.get_block_idx() == 2 else 10):
            asc.duplicate(local(), 1.0, 128 * 100)

    result = run(body, blocks=4)
    assert result.cycles == pytest.approx(30 * 124, rel=0.01)
    assert busy(result, "vec") == pytest.approx(15 * 120)


def test_a_full_queue_holds_up_other_pipes():
    def body(gm):
        for _ in range(64):
            asc.duplicate(local(address=64 * KIB), 1.0, 128 * 200)
        loads(20)(gm)

    vector, copies = 224, 20 * 32 * KIB / 50
    deep, shallow = (run(body, chip=ROUND.with_timing(queue_depth=depth)).cycles for depth in (64, 8))
    assert deep == pytest.approx(64 * 13 + copies, rel=0.03)
    assert shallow == pytest.approx(55 * vector + copies, rel=0.03)


def test_a_queue_that_fills_behind_a_wait_is_reported():
    def body(gm):
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)
        for _ in range(40):
            asc.duplicate(local(), 1.0, 128)
        asc.set_flag(asc.HardEvent.MTE2_V, 0)

    assert [finding.rule for finding in run(body).findings] == ["issue-queue-stall"]
    assert not run(body, chip=ROUND.with_timing(queue_depth=64)).findings


def test_slow_issue_starves_a_pipe():
    def body(gm):
        for _ in range(100):
            asc.duplicate(local(), 1.0, 128)

    result = run(body, chip=ROUND.with_timing(vector_issue=80))
    assert result.cycles == pytest.approx(8000, rel=0.01)
    assert result.bottleneck == "scalar issue"


def test_retiming_equals_running_again():
    result = add(128, 8192, blocks=40)
    for chip in ("910B4", result.chip.with_timing(hbm_rate=300)):
        again, retimed = add(128, 8192, blocks=40, chip=chip), result.retime(chip)
        assert (retimed.time_us, retimed.pipe_us) == (again.time_us, again.pipe_us)
        assert retimed.time_us > result.time_us
    with pytest.raises(InputError, match="architecture 3510"):
        result.retime("950")


def test_a_timeline_is_the_same_schedule_in_order():
    result = random_stream(3)
    found = timeline(result._program, result.chip)
    assert found.timing.time_us == result.time_us
    for times in found.traces:
        assert (np.diff(times.issued) >= 0).all()
        assert (times.issued <= times.start).all() and (times.start <= times.end).all()
    moved = found.bandwidth.hbm @ np.diff(found.bandwidth.edges) / result.chip.clock_mhz * 1000
    assert moved == pytest.approx(found.timing.hbm_read_bytes + found.timing.hbm_write_bytes)
