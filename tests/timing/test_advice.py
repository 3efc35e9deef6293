"""Advice holds: a kernel that follows it gets faster, by about as much as was said."""

import inspect
import re
from pathlib import Path

import pytest

import npusim
import npusim.asc as asc
from benchmarks.workloads.streams import add
from npusim.runtime.run import program_of
from npusim.timing.advice.case import Case
from tests.timing import advised
from tests.timing.advised import LAUNCHES, SLOW_TO_START, row_sums, staged, stores
from tests.timing.kernels import KIB, ROUND, local, run, small_l2, then


@pytest.fixture(scope="module")
def chip_of_8_mib(tmp_path_factory):
    return small_l2(tmp_path_factory.mktemp("chip"), 8)


def by_kind(result):
    return {piece.kind: piece for piece in reversed(result.explain().advice)}


def source_of(location):
    return inspect.getsourcelines(advised)[0][location.line - 1].strip()


@pytest.mark.parametrize("kind", LAUNCHES)
def test_a_kernel_that_follows_the_advice_gains_what_was_said(kind, chip_of_8_mib):
    before, after = (LAUNCHES[kind](followed, chip_of_8_mib) for followed in (False, True))
    piece = by_kind(before)[kind]
    gained, promised = before.time_us - after.time_us, before.time_us - piece.time_us
    assert gained > 0.04 * before.time_us
    assert gained == pytest.approx(promised, rel=0.3)
    assert f"{promised / before.time_us:.0%} less)" in piece.message
    assert piece.retimed == (kind not in ("more-blocks", "waves", "balance"))


def test_fusing_saves_the_launch():
    one, fused = stores([1], 256, SLOW_TO_START), stores([2], 256, SLOW_TO_START)
    assert fused.time_us - one.time_us == pytest.approx(by_kind(one)["fuse"].time_us, rel=0.3)


def test_fusing_promises_no_less_than_the_roofline():
    chip = ROUND.with_timing(launch_per_block=100)
    result = run(
        lambda gm: asc.data_copy(local(), gm[asc.get_block_idx() * 32 * KIB :], 32 * KIB),
        chip=chip,
        blocks=48,
    )
    hbm_us = 48 * 64 * KIB / chip.timing["hbm_rate"].value / 1000
    assert by_kind(result)["fuse"].time_us == pytest.approx(hbm_us, rel=0.02)


def test_the_manual_lists_every_kind():
    manual = (Path(npusim.__file__).parents[1] / "docs" / "reports.md").read_text(encoding="utf-8")
    assert all(f"`{kind}`" in manual for kind in [*LAUNCHES, "fuse"] if "+" not in kind)


@pytest.mark.parametrize("buffers", [1, 2, 4])
def test_a_scalar_read_is_blamed_and_not_the_buffers(buffers):
    advice = by_kind(row_sums(buffers))
    assert "buffers" not in advice
    assert buffers == 1 or not any("two buffers" in piece.message for piece in advice.values())
    piece = advice.get("early-load") or advice["early-load+buffers"]
    assert source_of(piece.location) == "sums.get_value(0)" and piece.location.callers
    assert "get_value makes the scalar pipe wait for vec" in piece.message


def test_a_wait_inside_a_sum_is_laid_at_the_sum():
    before = row_sums(sum_="reduce_sum")
    advice = by_kind(before)
    assert source_of(advice["early-load"].location).startswith("asc.reduce_sum(")
    assert advice["early-load"].message.startswith(
        "reduce_sum makes the scalar pipe wait for vec, ahead of get_value"
    )
    assert "add up with whole_reduce_sum" in advice["scalar-wait"].message
    for kind, followed in (
        ("early-load", row_sums(sum_="reduce_sum", ahead=True)),
        ("scalar-wait", row_sums(sum_="whole_reduce_sum", reads=False)),
    ):
        assert before.time_us - followed.time_us == pytest.approx(
            before.time_us - advice[kind].time_us, rel=0.3
        )


def test_a_load_that_needs_a_second_buffer_to_go_ahead_says_so():
    before, after = row_sums(1, scales=True), row_sums(2, ahead=True, scales=True)
    piece = by_kind(before)["early-load"]
    assert "for that, give two buffers to" in piece.message
    assert piece.time_us == pytest.approx(after.time_us, rel=0.1)


def test_a_load_whose_address_comes_from_data_is_not_moved():
    def gather(gm):
        for row in (5, 1, 14, 3, 9, 2, 12, 7):
            asc.data_copy(local(address=row % 2 * 32 * KIB), gm[row * 8 * KIB :], 8 * KIB)
            then("MTE2_V")
            asc.exp(local(address=128 * KIB), local(address=row % 2 * 32 * KIB), 8 * KIB)
            local(address=128 * KIB).get_value(0)

    assert "early-load" not in by_kind(run(gather, data=True))


def test_a_barrier_gives_way_to_the_flags_that_the_data_needs():
    def body(gm):
        for turn in range(8):
            ub = local(address=turn * 16 * KIB, nbytes=16 * KIB)
            asc.data_copy(ub, gm[turn * 8 * KIB :], 8 * KIB)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.exp(ub, ub, 8 * KIB)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    assert "share data, with HardEvent.MTE2_V;" in by_kind(run(body))["barrier"].message


def test_buffers_that_do_not_fit_come_with_a_smaller_tile():
    assert "halve the tile" in by_kind(advised.serial(64 * KIB, 512 * KIB))["buffers"].message


def test_the_fastest_number_of_blocks_is_left_alone():
    runs = {count: stores([16 // count] * count, 8 * KIB, SLOW_TO_START) for count in (1, 2, 4, 8, 16)}
    fastest = min(runs.values(), key=lambda result: result.time_us)
    assert not {"fewer-blocks", "more-blocks"} & by_kind(fastest).keys()


@pytest.mark.parametrize(("tiles", "nbytes"), [(48, 16 * KIB), (100, 4 * KIB), (200, 256)])
def test_fewer_blocks_are_advised_though_they_are_more_than_half(tiles, nbytes):
    def dealt(blocks):
        return stores([len(range(block, tiles, blocks)) for block in range(blocks)], nbytes, SLOW_TO_START)

    advice = by_kind(dealt(48))["fewer-blocks"]
    count = int(re.search(r"fewer blocks: (\d+)", advice.message)[1])
    assert count > 24
    assert dealt(count).time_us == pytest.approx(advice.time_us, rel=0.02)


def test_a_kernel_that_wastes_nothing_gets_no_advice():
    assert add(960, 8192, chip=ROUND).explain().advice == []
    assert "buffers" not in by_kind(staged(2))


def test_only_an_explanation_retimes_and_it_leaves_the_run_as_it_was(monkeypatch):
    retimed, retime = [], Case.retime
    monkeypatch.setattr(Case, "retime", lambda *args, **kwargs: retimed.append(1) or retime(*args, **kwargs))
    result = staged(barriers=True)
    records = [(trace.ops[:], trace.args[:]) for trace in program_of(result).traces]
    assert result.bottleneck and not retimed
    assert result.explain().advice and retimed
    assert records == [(trace.ops, trace.args) for trace in program_of(result).traces]
    assert result.retime(ROUND).time_us == result.time_us
