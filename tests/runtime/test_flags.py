import pytest

import npusim
import npusim.asc as asc
from npusim.errors import InputError
from tests.runtime.sync_kit import EVENT, PIPE, TYPE, gm, mark, only, ramp, rules, sync, ub, zeros


@asc.jit
def one_pair(event: asc.ConstExpr, event_id: asc.ConstExpr = 0):
    sync(event, event_id)


@pytest.mark.parametrize("run_with", [npusim.simulate, npusim.estimate])
def test_a_wait_issued_before_its_set_holds_its_pipe_back(run_with):
    @asc.jit
    def kernel(x, y):
        tile = ub()
        asc.wait_flag(EVENT.MTE2_MTE3, 0)
        asc.data_copy(gm(y), tile, 8)
        asc.data_copy(tile, gm(x), 8)
        asc.set_flag(EVENT.MTE2_MTE3, 0)
        asc.pipe_barrier(PIPE.PIPE_ALL)
        seen.append(gm(y).get_value(7))

    seen = []
    assert rules(run_with(kernel, ramp(), zeros())) == []
    assert seen == [8]


def test_set_twice_names_both_lines():
    @asc.jit
    def kernel():
        asc.set_flag(EVENT.V_MTE2, 1)  # @first
        asc.set_flag(EVENT.V_MTE2, 1)  # @second
        asc.wait_flag(EVENT.V_MTE2, 1)
        asc.wait_flag(EVENT.V_MTE2, 1)

    finding = only(npusim.simulate(kernel), "flag-set-twice")
    assert (mark(finding.location), mark(finding.related)) == ("second", "first")
    assert "V_MTE2 id 1" in finding.message


def test_a_flag_left_set():
    @asc.jit
    def kernel():
        asc.set_flag(EVENT.MTE3_V, 2)  # @set

    finding = only(npusim.estimate(kernel, blocks=3), "flag-left-set")
    assert (mark(finding.location), finding.count) == ("set", 3)


def test_one_id_on_two_pairs_at_once_is_silent():
    @asc.jit
    def kernel():
        asc.set_flag(EVENT.V_MTE2, 0)
        asc.set_flag(EVENT.V_MTE3, 0)
        asc.wait_flag(EVENT.V_MTE2, 0)
        asc.wait_flag(EVENT.V_MTE3, 0)

    assert rules(npusim.simulate(kernel)) == []


@pytest.mark.parametrize(("chip", "last"), [("910B1", 7), ("910A", 3)])
def test_the_last_id_and_the_next(chip, last):
    assert rules(npusim.simulate(one_pair, EVENT.MTE2_V, last, chip=chip)) == []
    assert rules(npusim.simulate(one_pair, EVENT.MTE2_V, last + 1, chip=chip)) == ["event-id"] * 2


@pytest.mark.parametrize(
    ("event", "kernel_type", "issued"),
    [
        (EVENT.MTE1_M, TYPE.AIV_ONLY, 0),
        (EVENT.FIX_M, TYPE.AIV_ONLY, 0),
        (EVENT.MTE2_V, TYPE.AIC_ONLY, 0),
        (EVENT.V_V, TYPE.AIV_ONLY, 1),
        (EVENT.FIX_FIX, TYPE.AIC_ONLY, 1),
        (EVENT.MTE2_S, TYPE.AIC_ONLY, 2),
        (EVENT.FIX_MTE2, TYPE.MIX_AIC_1_2, 2),
    ],
)
def test_pairs_that_are_dropped_or_barriers_are_silent(event, kernel_type, issued):
    run = npusim.simulate(one_pair, event, kernel_type=kernel_type)
    assert (rules(run), run.instructions) == ([], issued)


def test_a_pair_that_no_core_has():
    run = npusim.simulate(one_pair, EVENT.FIX_MTE2)
    assert set(rules(run)) == {"flag-pair"}
    assert "has no FIX pipe" in run.findings[0].message


@pytest.mark.parametrize("work_between", [False, True])
def test_a_pair_repeated_at_once_is_redundant(work_between):
    @asc.jit
    def kernel(x):
        asc.set_flag(EVENT.MTE2_V, 0)
        asc.wait_flag(EVENT.MTE2_V, 0)
        if work_between:
            asc.data_copy(ub(), gm(x), 8)
        asc.set_flag(EVENT.MTE2_V, 0)
        asc.wait_flag(EVENT.MTE2_V, 0)

    assert rules(npusim.simulate(kernel, ramp())) == ([] if work_between else ["flag-redundant"])


def test_something_that_is_no_event_is_refused():
    with pytest.raises(InputError, match="HardEvent"):
        npusim.simulate(one_pair, "MTE2_V")


@asc.jit
def through_a_mutex(x, y, locked: asc.ConstExpr = True, mutex_id: asc.ConstExpr = 27):
    for start in range(0, 32, 8):
        asc.mutex_lock(PIPE.PIPE_MTE2, mutex_id)
        asc.data_copy(ub(), gm(x)[start], 8)
        asc.mutex_unlock(PIPE.PIPE_MTE2, mutex_id)
        if locked:
            asc.mutex_lock(PIPE.PIPE_MTE3, mutex_id)
        asc.data_copy(gm(y)[start], ub(), 8)
        asc.mutex_unlock(PIPE.PIPE_MTE3, mutex_id)


def test_a_mutex_orders_its_holders():
    x, y = ramp(32), zeros(32)
    assert rules(npusim.simulate(through_a_mutex, x, y, chip="950PR_9589")) == []
    assert (y == x).all()


def test_misused_mutexes():
    def found(**kwargs):
        return set(rules(npusim.estimate(through_a_mutex, ramp(), zeros(), **kwargs)))

    assert found(chip="950PR_9589", locked=False) == {"mutex-unpaired"}
    assert found(chip="950PR_9589", mutex_id=28) == found(chip="910B1") == {"no-such-mutex"}
