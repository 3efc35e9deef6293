"""Polls of a word that another core raises, and what the scalar cache or an old value does to them."""

import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import (
    EVENT,
    PIPE,
    copy_block,
    flush,
    gm,
    mark,
    only,
    ramp,
    rules,
    sync,
    ub,
    zeros,
)


def publish(word, value):
    asc.duplicate(ub(64), value, 8)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    asc.data_copy(word, ub(64), 8)  # @raise
    asc.pipe_barrier(PIPE.PIPE_ALL)


def never_invalidates(word, value):
    while word.get_value(0) != value:  # @poll
        pass


def invalidates_first(word, value):
    while True:
        flush(word)
        if word.get_value(0) == value:
            break


def invalidates_last(word, value):
    while word.get_value(0) != value:  # @poll
        flush(word)


def through_ub(word, value):
    while True:
        asc.data_copy(ub(96), word, 8)
        sync(EVENT.MTE2_S)
        if ub(96).get_value(0) == value:
            break


@asc.jit
def mailbox(x, box, word, y, poll, values, clears: bool, sender: int):
    for turn, value in enumerate(values):
        if asc.get_block_idx() == sender:
            copy_block(gm(box), gm(x)[8 * turn])
            publish(gm(word), value)
        else:
            poll(gm(word), value)
            copy_block(gm(y)[8 * turn], gm(box))
        asc.sync_all()
        if clears and asc.get_block_idx() == sender:
            publish(gm(word), 0)
        asc.sync_all()


def launch(poll, values, clears, sender):
    y, arguments = zeros(8 * len(values)), (asc.ConstExpr(poll), asc.ConstExpr(values), clears, sender)
    run = npusim.simulate(mailbox, ramp(), zeros(), zeros(), y, *arguments, blocks=2)
    assert run.findings or y.tolist() == ramp(y.size).tolist()
    return run


pytestmark = pytest.mark.parametrize("sender", [0, 1])


def test_a_poll_that_never_invalidates(sender):
    assert (
        mark(only(launch(never_invalidates, [1], False, sender), "poll-never-invalidates").location) == "poll"
    )


def test_a_polls_first_read_may_get_the_line_of_the_last_round(sender):
    run = launch(invalidates_last, [1, 1], True, sender)
    assert mark(next(each for each in run.findings if each.rule == "stale-cache-line").location) == "poll"


@pytest.mark.parametrize("poll", [invalidates_first, through_ub])
def test_a_poll_that_passes_on_the_last_rounds_value_names_its_writer(poll, sender):
    finding = launch(poll, [1, 1], False, sender).errors[0]
    assert (finding.rule, mark(finding.related)) == ("core-race", "raise")
    assert "old value" in finding.message
    assert "sync_all" not in finding.message


@pytest.mark.parametrize(
    ("poll", "values", "clears"),
    [
        (invalidates_first, [1, 1], True),
        (invalidates_first, [1, 2], False),
        (invalidates_last, [1, 2], False),
        (through_ub, [1, 1], True),
    ],
)
def test_a_sound_poll_is_silent(poll, values, clears, sender):
    assert rules(launch(poll, values, clears, sender)) == []
