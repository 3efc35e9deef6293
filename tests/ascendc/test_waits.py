"""Polls, tickets and the SSBuffer in C++."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.ascendc.bridge import rehearsals
from tests.ascendc.kit import kernel, rules

WAYS_TO_WAIT, LOOK_ALIKES = range(11), range(20, 27)
LACKS = ["nothing", "the answer", "the scalar pipe", "own words", "the clearing", "the poll", "the message"]


def launch(name, *args, blocks=2):
    run = npusim.simulate(kernel("waits.asc", name), *args, chip="950PR_9589", blocks=blocks)
    return {finding.rule for finding in run.findings}


def words(count=512, value=0):
    return np.full(count, value, np.int32)


def hand_over(way, writer, is_early=False):
    y = words()
    return launch("hand_over", words(), words(value=0x5EED * (way == 2)), y, way, writer, is_early), y[:256]


@pytest.mark.parametrize("way", WAYS_TO_WAIT)
@pytest.mark.parametrize("writer", [0, 1])
def test_a_poll_orders_its_core_whether_or_not_it_passes_at_once(way, writer):
    found, y = hand_over(way, writer)
    assert not found
    assert (y == 5).all()
    assert hand_over(way, writer, is_early=True)[0] == {"core-race"}


@pytest.mark.parametrize("way", LOOK_ALIKES)
def test_a_read_that_would_not_wait_is_a_race(way):
    assert hand_over(way, 0)[0] == {"core-race"}


@pytest.mark.parametrize("way", [1, 4])
def test_a_poll_that_counts_its_turns_or_sums_several_words_can_be_a_deadlock(way):
    assert launch("awaits_nobody", words(), way, blocks=1) == {"deadlock"}


def test_a_poll_that_works_meanwhile_does_not_starve_its_writer():
    cells, options = words(), npusim.Options(instruction_limit=2000)
    busy = kernel("waits.asc", "works_meanwhile")
    assert not npusim.simulate(busy, cells, chip="950PR_9589", blocks=2, options=options).findings
    assert cells[96] == 5 + 6


def test_a_launch_works_after_ctrl_c_in_a_rehearsal(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rehearsals._Rehearsal, "_has_shown_enough", interrupt)
        hand_over(0, 0)
    found, y = hand_over(0, 0)
    assert not found
    assert (y == 5).all()


def test_a_vast_offset_is_no_null_pointer():
    with pytest.raises(npusim.InputError, match="far outside any memory"):
        launch("strays", words(), 1 << 60, blocks=1)


def test_another_read_in_a_polls_loop_is_no_poll():
    assert launch("reads_too_soon", words(), words(), words()) == {"core-race"}


def test_a_poll_for_a_block_that_has_ended():
    sums = words(256 * 100)
    assert not launch("running_sum", sums, words(256 * 100), blocks=100)
    assert (sums[::256] == np.arange(100).cumsum()).all()


def test_a_bound_that_is_read_past_the_cache_is_no_deadlock():
    counts = words(value=5000)
    counts[1:] = 0
    assert not launch("counts_to_a_bound", counts)
    assert counts[[32, 64]].tolist() == [5000, 5000]


def test_the_last_ticket_of_each_group():
    values = words()
    assert not launch("sum_by_groups", words(), values, 3, blocks=8)
    assert values[[1, 129]].tolist() == [1 + 2 + 3 + 4, 5 + 6 + 7 + 8]
    for wrong in (2, -1):
        assert launch("sum_by_groups", words(), values, wrong, blocks=8) == {"core-race"}


@asc.jit
def count_in_turn(semaphore, total):
    while asc.atomic_add(semaphore, -1) <= 0:
        asc.atomic_add(semaphore, 1)
    asc.write_gm_by_pass_dcache(total, asc.read_gm_by_pass_dcache(total) + 1)
    asc.atomic_add(semaphore, 1)


@pytest.mark.parametrize("in_cpp", [True, False])
def test_a_semaphore(in_cpp):
    def run(places, total):
        counting = kernel("waits.asc", "count_in_turn") if in_cpp else count_in_turn
        return set(rules(npusim.simulate(counting, words(value=places), total, chip="950PR_9589", blocks=4)))

    total = words()
    assert not run(1, total)
    assert total[0] == 4
    assert run(4, total) == {"core-race"}


@pytest.mark.parametrize("name", ["flagged_messages", "polled_messages"])
def test_messages_through_the_ssbuffer(name):
    y = words(64)
    assert not launch(name, y, 0)
    assert y.reshape(2, 32)[:, :6].tolist() == [[0, 1, 10, 11, 20, 21], [2, 3, 12, 13, 22, 23]]


@pytest.mark.parametrize(
    ("name", "lacks", "rule"),
    [
        ("flagged_messages", "the answer", "core-race"),
        ("flagged_messages", "the scalar pipe", "core-race"),
        ("flagged_messages", "own words", "core-race"),
        ("polled_messages", "the clearing", "undefined-scalar"),
        ("polled_messages", "the poll", "core-race"),
        ("polled_messages", "the message", "deadlock"),
    ],
)
def test_faults_in_the_ssbuffer(name, lacks, rule):
    assert rule in launch(name, words(64), LACKS.index(lacks))
