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
