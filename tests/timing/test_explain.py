import inspect
import re

import pytest

import npusim.asc as asc
from benchmarks.workloads.matmul import Tiling, matmul
from benchmarks.workloads.streams import add
from tests.timing.kernels import KIB, ROUND, loads, local, rows, run, then


def chain(gm):
    """A load, an exp that needs it, and beside them a store that nothing waits for."""
    asc.data_copy(gm[2**20 :], local(address=128 * KIB), 256)
    asc.data_copy(local(), gm, 16 * KIB)
    then("MTE2_V")
    asc.exp(local(address=64 * KIB), local(), 16 * KIB)


def line_of(text):
    lines, first = inspect.getsourcelines(chain)
    return first + next(number for number, line in enumerate(lines) if text in line)


def test_the_critical_path_holds_what_is_waited_for_and_nothing_else():
    path = run(chain).explain().critical_path
    assert [(step.location.line, step.pipe) for step in path[:2]] == [
        (line_of("data_copy(local()"), "mte2"),
        (line_of("asc.exp"), "vec"),
    ]
    assert [step.time_us * 1850 for step in path[:2]] == pytest.approx(
        [32 * KIB / 50 + 200, 20 + 128 * 4], abs=4
    )
    assert "mte3" not in [step.pipe for step in path]


@pytest.mark.parametrize(
    "launch",
    [
        lambda: add(96, 8192, tile=2048, blocks=60),
        lambda: matmul(Tiling(block=(256, 256)), 512, 512, 1024, chip="910B1", blocks=4),
        lambda: matmul(
            Tiling(block=(256, 256), out="float32", gelu_via="GM"), 256, 256, 512, chip="950", blocks=1
        ),
    ],
)
def test_the_critical_path_accounts_for_the_whole_task(launch):
    result = launch()
    path, timing = result.explain().critical_path, result.chip.timing
    assert sum(step.time_us for step in path) == pytest.approx(result.time_us)
    fixed = timing["launch"].value + (result.pipe_us["mac"] > 0) * timing["cube_start"].value
    [launching] = [step.time_us for step in path if step.location is None]
    # The path starts where some block is handed out, and may go on through a block of the second wave.
    assert launching * 1000 in [
        pytest.approx(fixed + turn * timing["launch_per_block"].value + waves * timing["block_start"].value)
        for turn in range(1, result.blocks + 1)
        for waves in range(1, 2 + (result.blocks > 48))
    ]


def test_a_pipe_names_the_flag_that_it_waits_for():
    vector = next(use for use in run(chain).explain().pipes if use.pipe == "vec")
    assert "MTE2_V" in vector.waits[0].cause
    assert vector.waiting_us * 1850 == pytest.approx(32 * KIB / 50 + 200, abs=10)


def test_a_pipe_names_the_memory_that_it_waits_for():
    explanation = run(loads(8), blocks=32).explain()
    [wait] = next(use for use in explanation.pipes if use.pipe == "mte2").waits
    assert wait.cause == explanation.bottleneck == "HBM bandwidth"
    assert wait.time_us * 1850 == pytest.approx(
        8 * (32 * KIB * (1 / 25 - 1 / 50) - 2)
    )  # less each burst's cost


def test_the_lines_add_up_to_the_busy_times():
    result = add(96, 8192, blocks=8)
    for pipe in ("mte2", "vec", "mte3"):
        lines = [line for line in result.explain().lines if line.pipe == pipe]
        assert sum(line.busy_us for line in lines) == pytest.approx(result.pipe_us[pipe])


def test_the_hit_rate_and_the_roofline():
    explanation = run(loads(4, passes=4), blocks=16).explain()
    assert explanation.l2_hit_rate == 0.75
    assert explanation.roofline.hbm_bytes == 16 * 4 * 32 * KIB
    assert explanation.roofline.bounds_us["HBM"] * 1850 == pytest.approx(16 * 4 * 32 * KIB / 800)


def test_short_rows_are_judged_against_hbm_where_their_lines_come_from_there():
    [use] = run(rows(128, 8192, tiles=32), blocks=48).explain().paths
    assert use.peak == pytest.approx(800 * 1.85 / 48)


def test_each_kind_of_core_has_its_own_means():
    def body(gm):
        if asc.ascend_is_aic():
            asc.data_copy(local("A1"), gm, 32 * KIB)
        else:
            asc.data_copy(local(), gm[2**20 :], 16)

    mixed, alone = run(body, kernel_type=asc.KernelType.MIX_AIC_1_2), run(body, cube=True)
    cube, vector = (mixed.pipe_us_by_kind[kind] for kind in ("cube", "vector"))
    assert cube.keys() == vector.keys() == mixed.pipe_us.keys()
    assert cube["mte2"] == pytest.approx(alone.pipe_us["mte2"], rel=0.05)
    assert mixed.pipe_us["mte2"] == pytest.approx((cube["mte2"] + 2 * vector["mte2"]) / 3)
    assert alone.pipe_us_by_kind == {"cube": alone.pipe_us, "vector": dict.fromkeys(cube, 0)}
    why = mixed.explain()
    for table in (why.pipes, why.lines):
        busy = {row.kind: row.busy_us for row in table if row.pipe == "mte2"}
        assert busy == pytest.approx({"cube": cube["mte2"], "vector": vector["mte2"]})
    for text in (str(mixed), str(why)):
        assert re.search(rf"cube mte2 +{cube['mte2']:.2f} us", text) and "vector mte2" in text


def test_no_wait_is_longer_than_the_time_that_it_is_part_of():
    for use in add(96, 8192, blocks=48).explain().pipes:
        assert sum(wait.time_us for wait in use.waits if not wait.while_busy) == pytest.approx(use.waiting_us)
        assert sum(wait.time_us for wait in use.waits if wait.while_busy) <= use.busy_us


def test_the_summary_gives_evidence_for_the_bottleneck_and_names_the_launch_apart():
    def two_lines(gm):
        for tile in range(4):
            asc.data_copy(local(), gm[tile * 32 * KIB :], 32 * KIB)
            asc.data_copy(local(), gm[(tile + 4) * 32 * KIB :], 32 * KIB)

    work_ns = run(two_lines).time_us * 1000
    why = run(two_lines, chip=ROUND.with_timing(launch=work_ns * 2 / 3)).explain()
    assert why.critical_path[0].location is None
    assert why.summary.startswith(
        "The launch takes 40% of the time. The rest is limited by loads from GM: mte2 has 60% of the critical path"
    )


def test_the_two_shares_of_a_launch_are_told_apart_if_an_early_core_ends_last():
    def first_block_works(gm):
        if asc.get_block_idx() == 0:
            asc.data_copy(local(), gm, 32 * KIB)

    work_ns = run(first_block_works).time_us * 1000
    chip = ROUND.with_timing(launch=3.5 * work_ns, launch_per_block=work_ns / 2)
    why = run(first_block_works, chip=chip, blocks=2).explain()
    assert "takes 90% of the time and 80% of the critical path." in why.summary  # 4.5 and 4 parts of 5
    assert why.advice[0].kind == "fuse" and why.advice[0].time_us == pytest.approx(work_ns / 1000)
