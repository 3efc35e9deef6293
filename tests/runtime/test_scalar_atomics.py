"""The 950's atomic updates of single elements."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc


def launch(kernel, *args, blocks=4, chip="950PR_9589", **keywords):
    kind = asc.KernelType.AIV_ONLY
    run = npusim.simulate(kernel, *args, blocks=blocks, chip=chip, kernel_type=kind, **keywords)
    return {finding.rule for finding in run.findings}


@asc.jit
def summarise(totals: asc.GlobalAddress, tickets: asc.GlobalAddress):
    block = asc.get_block_idx()
    asc.write_gm_by_pass_dcache(tickets + 16 * block, asc.atomic_add(totals, 3))
    asc.atomic_max(totals + 1, 2 * block)
    asc.atomic_min(totals + 2, 9 - block)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4"])
def test_cores_update_one_element_without_a_race(dtype):
    totals, tickets = np.array([10, 3, 8], dtype), np.zeros(64, dtype)
    assert not launch(summarise, totals, tickets)
    assert totals.tolist() == [22, 6, 6]
    assert sorted(tickets[::16]) == [10, 13, 16, 19]


def test_other_types_and_chips_are_refused():
    assert launch(summarise, np.zeros(3, "i2"), np.zeros(64, "i2")) == {"unsupported-dtype"}
    assert launch(summarise, np.zeros(3, "i4"), np.zeros(64, "i4"), chip="910B1") == {"no-path"}


def test_a_plain_write_races_with_another_cores_update():
    @asc.jit
    def kernel(total: asc.GlobalAddress):
        if asc.get_block_idx() == 0:
            asc.write_gm_by_pass_dcache(total, 7)
        else:
            asc.atomic_add(total, 1)

    assert launch(kernel, np.zeros(16, "i4"), blocks=2) == {"core-race"}


@asc.jit
def count_under_a_lock(lock: asc.GlobalAddress, total: asc.GlobalAddress, locks: asc.ConstExpr[bool]):
    for _ in range(2):
        while locks and asc.atomic_cas(lock, 0, 1) != 0:
            pass
        asc.write_gm_by_pass_dcache(total, asc.read_gm_by_pass_dcache(total) + 1)
        if locks:
            asc.atomic_exch(lock, 0)


def test_a_lock_orders_the_cores_that_take_it():
    lock, total = np.zeros(16, "u4"), np.zeros(16, "i4")
    assert not launch(count_under_a_lock, lock, total, True)
    assert (lock[0], total[0]) == (0, 8)
    assert launch(count_under_a_lock, lock, total, False) == {"core-race"}


def test_a_plain_store_frees_a_lock_but_cannot_start_one():
    @asc.jit
    def kernel(lock: asc.GlobalAddress, total: asc.GlobalAddress, clears: int):
        if asc.get_block_idx() == clears:
            asc.write_gm_by_pass_dcache(lock, 0)
            return
        while asc.atomic_cas(lock, 0, 1) != 0:
            pass
        asc.write_gm_by_pass_dcache(total, asc.read_gm_by_pass_dcache(total) + 1)
        asc.write_gm_by_pass_dcache(lock, 0)

    total = np.zeros(16, "i4")
    assert not launch(kernel, np.zeros(16, "u4"), total, -1)
    assert total[0] == 4
    for clears in (0, 3):
        assert launch(kernel, np.zeros(16, "u4"), total, clears) == {"core-race"}


def test_a_lock_that_nobody_gives_back_is_a_deadlock():
    assert launch(count_under_a_lock, np.ones(16, "u4"), np.zeros(16, "i4"), True) == {"deadlock"}


def test_a_counter_makes_a_barrier():
    @asc.jit
    def kernel(counter: asc.GlobalAddress, values: asc.GlobalAddress):
        block = asc.get_block_idx()
        asc.write_gm_by_pass_dcache(values + 32 * block, block + 1)
        asc.atomic_add(counter, 1)
        while asc.atomic_add(counter, 0) < 4:
            pass
        neighbour = asc.read_gm_by_pass_dcache(values + 32 * ((block + 1) % 4))
        asc.write_gm_by_pass_dcache(values + 32 * block + 16, neighbour)

    values = np.zeros(128, "i4")
    assert not launch(kernel, np.zeros(16, "i4"), values)
    assert values[16::32].tolist() == [2, 3, 4, 1]


@asc.jit
def sum_on_a_ticket(counter: asc.GlobalAddress, values: asc.GlobalAddress, ticket: int):
    block = asc.get_block_idx()
    asc.write_gm_by_pass_dcache(values + 32 * block, block + 1)
    if asc.atomic_add(counter, 1) == ticket:
        total = 0
        for other in range(ticket + 1):
            total += asc.read_gm_by_pass_dcache(values + 32 * other)
        asc.write_gm_by_pass_dcache(values + 1, total)


def test_only_the_core_with_the_last_ticket_comes_after_the_others():
    values = np.zeros(128, "i4")
    assert not launch(sum_on_a_ticket, np.zeros(16, "i4"), values, 3)
    assert values[1] == 1 + 2 + 3 + 4
    assert launch(sum_on_a_ticket, np.zeros(16, "i4"), values, 2) == {"core-race"}


def put(values, slot, value):
    asc.write_gm_by_pass_dcache(values + 32 * slot, value)


def sum_up(values, slots, into):
    put(values, into, sum(asc.read_gm_by_pass_dcache(values + 32 * slot) for slot in slots))


def in_groups(counters, values, short):
    block = asc.get_block_idx()
    put(values, block, block + 1)
    if asc.atomic_add(counters + block % 2, 1) == 2 - short:
        sum_up(values, range(block % 2, block + 1, 2), 60 + block % 2)


def while_some_cores_idle(counters, values, short):
    block = asc.get_block_idx()
    if block < 4:
        put(values, block, block + 1)
        if asc.atomic_add(counters, -1) == short - 3:
            sum_up(values, range(block + 1), 60)


def for_each_tile(counters, values, short):
    for tile in range(2 * asc.get_block_idx(), 2 * asc.get_block_idx() + 2):
        put(values, tile, tile)
        if asc.atomic_add(counters, 1) == 11 - short:
            sum_up(values, range(tile + 1), 60)


def acting_later(counters, values, short):
    block, tickets = asc.get_block_idx(), []
    for row in range(2):
        put(values, 6 * row + block, block + row)
        tickets.append(asc.atomic_add(counters + row, 1))
    for row in range(2):
        if tickets[row] == 5 - short:
            sum_up(values, range(6 * row, 6 * row + block + 1), 60 + row)


def in_rounds(counters, values, short):
    block = asc.get_block_idx()
    for turn in range(2):
        if block < 3:
            put(values, block, block + turn)
            if asc.atomic_add(counters, 1) % 3 == 2:
                sum_up(values, range(3), 60 + turn)
        if not short:
            asc.sync_all()


def taking_the_count_back(counters, values, short):
    block = asc.get_block_idx()
    if block < 3:
        put(values, block, block + 1)
        if asc.atomic_add(counters, 1) == 2 - short:
            sum_up(values, range(block + 1), 60)
            asc.atomic_add(counters, -3)


def up_a_tree(counters, values, short):
    block = asc.get_block_idx()
    put(values, block, block + 1)
    for counter, last in ((1 + block // 2, 1), (0, 2 - short)):
        if asc.atomic_add(counters + counter, 1) != last:
            return
    sum_up(values, range(block + 1), 60)


def as_a_barrier(counters, values, short):
    block = asc.get_block_idx()
    for turn in range(1, 3) if block < 3 else ():
        put(values, 3 * turn + block, block + turn)
        if asc.atomic_add(counters, 1) == 3 * turn - 1 - short:
            asc.atomic_max(counters + 32, turn)
        while asc.read_gm_by_pass_dcache(counters + 32) < turn:
            pass
        if block == 0:
            sum_up(values, range(3 * turn, 3 * turn + 3), 59 + turn)


def without_a_look(counters, values, short):
    block = asc.get_block_idx()
    put(values, block, block + 1)
    asc.atomic_add(counters, 1)
    if not short:
        asc.sync_all()
    if block == 5:
        sum_up(values, range(6), 60)


@pytest.mark.parametrize(
    ("body", "sums"),
    [
        (in_groups, [9, 12]),
        (while_some_cores_idle, [10, 0]),
        (for_each_tile, [66, 0]),
        (acting_later, [15, 21]),
        (in_rounds, [3, 6]),
        (taking_the_count_back, [6, 0]),
        (up_a_tree, [21, 0]),
        (as_a_barrier, [6, 9]),
        (without_a_look, [21, 0]),
    ],
)
def test_the_last_ticket_of_a_round(body, sums):
    @asc.jit
    def kernel(counters: asc.GlobalAddress, values: asc.GlobalAddress, short: int):
        body(counters, values, short)

    values = np.zeros((64, 32), "i4")
    assert not launch(kernel, np.zeros(64, "i4"), values, 0, blocks=6)
    assert values[60:62, 0].tolist() == sums
    assert launch(kernel, np.zeros(64, "i4"), values, 1, blocks=6) == {"core-race"}


def test_tickets_that_only_give_places_do_not_slow_the_estimate():
    @asc.jit
    def scatter(counts: asc.GlobalAddress, places: asc.GlobalAddress, shared: int):
        block = asc.get_block_idx()
        for item in range(200):
            key = item if shared else 200 * block + item
            put(places, 4 * key + asc.atomic_add(counts + (199 - key if shared and block % 2 else key), 1), 1)

    def time_us(shared):
        arrays = np.zeros(800, "i4"), np.zeros((3200, 32), "i4")
        return npusim.estimate(
            scatter, *arrays, shared, blocks=4, chip="950PR_9589", kernel_type="AIV_ONLY"
        ).time_us

    assert time_us(1) == pytest.approx(time_us(0), rel=0.05)


def test_an_exchange_needs_an_old_value_only_if_that_is_used():
    @asc.jit
    def kernel(word: asc.GlobalAddress, uses: int):
        if uses and asc.atomic_exch(word, 0):
            return
        asc.atomic_exch(word, 0)
        asc.atomic_add(word, 4)

    word = np.zeros(16, "u4")
    assert not launch(kernel, npusim.unwritten(word), 0, blocks=1)
    assert word[0] == 4
    assert launch(kernel, npusim.unwritten(word), 1, blocks=1) == {"undefined-scalar"}


def test_work_that_tickets_share_out_is_spread_over_the_cores_and_orders_nothing():
    @asc.jit
    def kernel(counter: asc.GlobalAddress, owners: asc.GlobalAddress, reach: int):
        while (item := asc.atomic_add(counter, 1)) < 16:
            put(owners, item, asc.get_block_idx())
            asc.read_gm_by_pass_dcache(owners + 32 * max(item - reach, 0))

    owners = np.zeros((16, 32), "i4")
    assert not launch(kernel, np.zeros(16, "i4"), owners, 0)
    assert np.bincount(owners[:, 0]).tolist() == [4] * 4
    assert launch(kernel, np.zeros(16, "i4"), owners, 7) == {"core-race"}
