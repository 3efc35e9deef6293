"""The many ways to write a poll in Python, and loops that only look like one."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import copy_block, drain, fill, flush, on_tensors, rules, ub, zeros


def fresh(tensor, index=0):
    flush(tensor[index:])
    return tensor.get_value(index)


def launch(body, *arrays, blocks=2):
    return set(rules(npusim.simulate(on_tensors, body, *arrays, blocks=blocks)))


def giving_up(flag):
    for attempt in range(1000):
        if fresh(flag) == 7:
            break
        if attempt == 999:
            asc.trap()


def going_on(flag):
    while True:
        if fresh(flag) != 7:
            continue
        break


def slot_by_slot(flag):
    slot = 0
    while slot < 4:
        if fresh(flag, slot) == 7:
            slot += 1


def striking_off(flag):
    left = {0, 1}
    while left:
        for slot in list(left):
            if fresh(flag, slot) == 7:
                left.remove(slot)


def after_a_first_look(flag):
    if fresh(flag) != 7:
        while fresh(flag) != 7:
            pass


def to_a_sentinel(flag):
    for _ in iter(lambda: fresh(flag), 7):
        pass


def by_cases(flag):
    while True:
        match fresh(flag):
            case 7:
                break


def until_no_slot_lags(flag):
    while True:
        for slot in range(4):
            if fresh(flag, slot) != 7:
                break
        else:
            break


def by_worked_out_slots(flag):
    turn = 0
    while turn < 3:
        slot = 2 * turn
        if fresh(flag, slot) == 7:
            turn += 1


def round_the_slots(flag):
    slot = 0
    while fresh(flag, slot) != 7:
        slot = (slot + 1) % 4


def two_slots_in_turn(flag):
    turn = 0
    while fresh(flag, turn % 2) != 7:
        turn += 1


class Watcher:
    def __init__(self, flag):
        self.flag, self.value = flag, 0

    def refresh(self):
        self.value = fresh(self.flag)

    def state(self):
        if fresh(self.flag) == 7:
            return "up"
        return "down"


def through_a_field(flag):
    watcher = Watcher(flag)
    while watcher.value != 7:
        watcher.refresh()


def through_a_branch(flag):
    while Watcher(flag).state() == "down":
        pass


def growing_a_list(flag):
    items = []
    while len(items) < fresh(flag):
        items.append(1)


def never_twice(flag):
    while True:
        if fresh(flag) == 7:
            break
        break


def following(index):
    return index + 1


def stepped_by_a_helper(flag):
    index = 0
    while index < fresh(flag):
        index = following(index)


def by_a_worked_out_offset(flag):
    tile = offset = 0
    while offset < fresh(flag):
        tile += 1
        offset = 2 * tile


def bisecting(flag):
    low, high = 0, 8
    while low < high:
        middle = (low + high) // 2
        if fresh(flag, middle) < 3:
            low = middle + 1
        else:
            high = middle


def in_pieces(flag):
    done = 0
    while done < fresh(flag):
        done += min(2, fresh(flag) - done)


def searching_in_each_turn(flag):
    for _ in range(3):
        for index in range(2):
            if fresh(flag, index) == 7:
                break


def searching_through_ub(flag):
    index = 0
    while index < 3:
        asc.data_copy(ub(256), flag[8 * index :], 8)
        drain()
        if ub(256).get_value(0) == 7:
            break
        index += 1


def hand_over(wait, writer):
    def body(box, flag, y):
        if asc.get_block_idx() == writer:
            fill(box, 5)
            fill(flag, 7)
        else:
            wait(flag)
            copy_block(y, box)

    y = zeros(8)
    return launch(body, zeros(), zeros(), y), y


@pytest.mark.parametrize(
    "poll",
    [
        giving_up,
        going_on,
        slot_by_slot,
        striking_off,
        after_a_first_look,
        to_a_sentinel,
        by_cases,
        round_the_slots,
        two_slots_in_turn,
        until_no_slot_lags,
        by_worked_out_slots,
        through_a_field,
        through_a_branch,
    ],
)
@pytest.mark.parametrize("writer", [0, 1])
def test_a_poll(poll, writer):
    found, y = hand_over(poll, writer)
    assert not found
    assert (y == 5).all()


@pytest.mark.parametrize(
    "loop",
    [
        growing_a_list,
        never_twice,
        stepped_by_a_helper,
        by_a_worked_out_offset,
        bisecting,
        in_pieces,
        searching_in_each_turn,
        searching_through_ub,
    ],
)
def test_no_poll_is_ordered_after_the_write_that_it_meets(loop):
    def body(box, flag, y):
        if asc.get_block_idx() == 0:
            fill(flag, 7)
        else:
            loop(flag)

    assert launch(body, zeros(), zeros(), zeros()) == {"core-race"}


def converges(_, __, y):
    asc.duplicate(ub(0, 16), 0, 16)
    while ub().get_value(0) == 0:
        asc.adds(ub(32), ub(32), 1, 8)
        asc.shift_right(ub(), ub(32), 6, 8)
    y.set_value(0, ub(32).get_value(0))


def counts_in_gm(words, _, y):
    while words.get_value(0) == 0:
        words.set_value(1, words.get_value(1) + 1)
        words.set_value(0, words.get_value(1) // 64)
    y.set_value(0, words.get_value(1))


@pytest.mark.parametrize("body", [converges, counts_in_gm])
def test_a_loop_that_makes_its_own_way_in_memory_is_no_deadlock(body):
    y = zeros()
    assert not launch(body, zeros(), zeros(), y, blocks=1)
    assert y[0] == 64


@pytest.mark.parametrize(("awaited", "found"), [(3, set()), (2, {"core-race"})])
def test_a_poll_that_waits_for_too_few_cores(awaited, found):
    def body(count, rows, y):
        if asc.get_block_idx():
            fill(rows[8 * asc.get_block_idx() :], 5)
            asc.set_atomic_add(asc.int32)
            fill(count, 1)
            asc.set_atomic_none()
        else:
            while fresh(count) < awaited:
                pass
            for row in range(1, 4):
                copy_block(y[8 * row :], rows[8 * row :], 32 * row)

    assert launch(body, zeros(), zeros(), zeros(), blocks=4) == found


@pytest.mark.parametrize(("awaited", "found"), [(2, set()), (1, {"core-race"})])
def test_a_poll_that_waits_for_too_early_a_round(awaited, found):
    def body(flag, rows, y):
        if asc.get_block_idx() == 0:
            for turn in (1, 2):
                fill(rows[8 * turn :], 5)
                fill(flag, turn)
        else:
            while fresh(flag) < awaited:
                pass
            copy_block(y, rows[16:])

    assert launch(body, zeros(), zeros(), zeros()) == found


@pytest.mark.parametrize(("order", "found"), [((8, 0), set()), ((0, 8), {"core-race"})])
def test_a_polled_line_holds_what_was_written_before_its_flag(order, found):
    def body(words, _, y):
        if asc.get_block_idx() == 1:
            for start in order:
                fill(words[start:], 7 + start)
        else:
            while fresh(words) != 7:
                pass
            y.set_value(0, words.get_value(8))

    y = zeros()
    assert launch(body, zeros(), zeros(), y) == found
    assert found or y[0] == 15


def test_a_flag_may_be_raised_through_another_view():
    def body(whole, part, y):
        if asc.get_block_idx() == 1:
            fill(whole[32:], 5)
            fill(part, 7)
        else:
            while fresh(whole, 16) != 7:
                pass
            copy_block(y, whole[32:])

    words, y = zeros(), zeros(8)
    assert not launch(body, words, words[16:], y)
    assert (y == 5).all()


def test_many_later_writes_do_not_hide_an_outdated_line():
    def reads(words, _, y):
        words.get_value(0)
        fill(words, 3)
        for value in range(100):
            fill(words[8:], value)
        y.set_value(0, words.get_value(0))

    def patches(words, _, y):
        words.get_value(0)
        fill(words, 3)
        for value in range(100):
            words.set_value(9, value)

    assert launch(reads, *np.zeros((3, 64), np.int32), blocks=1) == {"stale-cache-line"}
    assert launch(patches, *np.zeros((3, 64), np.int32), blocks=1) == {"stale-write-back"}
