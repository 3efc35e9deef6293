import inspect
import re

import pytest

import npusim.asc as asc
from benchmarks.workloads.matmul import Tiling, matmul
from benchmarks.workloads.streams import add
from tests.timing.kernels import KIB, ROUND, loads, local, mmad, rows, run, small_l2, then


def chain(gm):
    """A load, an exp that needs it, and beside them a store that nothing waits for."""
    asc.data_copy(gm[2**20 :], local(address=128 * KIB), 256)
    asc.data_copy(local(), gm, 16 * KIB)
    then("MTE2_V")
    asc.exp(local(address=64 * KIB), local(), 16 * KIB)


def line_of(text):
    lines, first = inspect.getsourcelines(chain)
    return first + next(number for number, line in enumerate(lines) if text in line)


def advice(result):
    return "\n".join(piece.message for piece in result.explain().advice)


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
    waves = 2 if result.blocks > 48 else 1
    start = timing["launch"].value + min(result.blocks, 48) * timing["launch_per_block"].value
    [launching] = [step.time_us for step in path if step.location is None]
    assert launching * 1000 == pytest.approx(start + waves * timing["block_start"].value, rel=0.01)


def test_a_pipe_names_the_flag_that_it_waits_for():
    vector = next(use for use in run(chain).explain().pipes if use.pipe == "vec")
    assert "MTE2_V" in vector.waits[0].cause
    assert vector.waiting_us * 1850 == pytest.approx(32 * KIB / 50 + 200, abs=10)


def test_a_pipe_names_the_memory_that_it_waits_for():
    explanation = run(loads(8), blocks=32).explain()
    [wait] = next(use for use in explanation.pipes if use.pipe == "mte2").waits
    assert wait.cause == explanation.bottleneck == "HBM bandwidth"
    assert wait.time_us * 1850 == pytest.approx(8 * 32 * KIB * (1 / 25 - 1 / 50))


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


def adds(y_address, count):
    def body(gm):
        for _ in range(50):
            asc.add(local(address=128 * KIB), local(), local(address=y_address), count)

    return body


@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        (
            lambda: run(rows(128, 8192, tiles=64), warm=True),
            r"rows of 128 B: line \d+ reaches 3\d% of the path",
        ),
        (lambda: run(rows(512, 16384, tiles=16, offset=2), blocks=48), "start off a 128 B boundary"),
        (lambda: run(loads(200, 512), warm=True), "transfers of 512 B"),
        (lambda: run(loads(16, shared=True), blocks=48, warm=True), "read the same addresses at once"),
        (lambda: run(adds(64 * KIB, 16 * KIB)), r"bank conflicts take 4\d%"),
        (lambda: run(adds(64 * KIB + 256, 128)), "give each call more elements"),
        (lambda: run(lambda gm: [mmad(1, 256, 64) for _ in range(50)], cube=True), "blocks of 1 x 256 x 64"),
        (lambda: add(96, 8192, blocks=4), "only 4 of 48 vector cores"),
        (lambda: run(adds(64 * KIB + 256, 16 * KIB), blocks=50), "launch a multiple of 48 blocks"),
        (lambda: add(64, 8192, slots=1, blocks=1), "take turns; give them two buffers"),
        (lambda: add(1, 4096, blocks=1), "fuse it with another kernel"),
    ],
)
def test_advice_names_what_wastes_time(launch, expected):
    assert re.search(expected, advice(launch()))


def test_short_rows_are_judged_against_hbm_where_their_lines_come_from_there():
    [use] = run(rows(128, 8192, tiles=32), blocks=48).explain().paths
    assert use.peak == pytest.approx(800 * 1.85 / 48)


def test_advice_about_l2(tmp_path):
    chip = small_l2(tmp_path, 8)
    assert "a slice that fits L2 (8 MiB)" in advice(
        run(loads(8, passes=3), blocks=48, chip=chip, nbytes=12 * 2**20)
    )
    assert "set CACHE_MODE_DISABLE on the inputs" in advice(add(480, 8192, chip=chip))


def test_a_kernel_that_wastes_nothing_gets_no_advice():
    assert advice(add(960, 8192, chip=ROUND)) == ""
    assert "two buffers" not in advice(add(64, 8192, slots=2, blocks=1))
