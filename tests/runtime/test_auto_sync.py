import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
import npusim.asc as asc
from npusim.program.footprint import Footprint
from npusim.program.ranges import overlap
from tests.runtime.sync_kit import EVENT, PIPE, gm, ramp, rules, sync, ub, zeros


def kinds(run):
    return {finding.kind for finding in run.findings}


@asc.jit
def scalar_among_pipes(x, y):
    tile, result = ub(), ub(32)
    asc.data_copy(tile, gm(x), 8)
    tile.set_value(0, tile.get_value(7))
    asc.adds(result, tile, 1, count=8)
    result.set_value(1, result.get_value(0) * 2)
    asc.data_copy(gm(y), result, 8)
    result.set_value(2, gm(y).get_value(1))


def test_scalar_accesses_need_no_flags_unless_auto_sync_is_off():
    y = zeros(8)
    assert rules(npusim.simulate(scalar_among_pipes, ramp(), y)) == []
    assert y.tolist() == [9, 18, 4, 5, 6, 7, 8, 9]
    assert kinds(npusim.simulate(scalar_among_pipes, ramp(), y, auto_sync=False)) == {"race"}


def test_an_unrelated_scalar_access_hides_no_race():
    @asc.jit
    def kernel(x):
        asc.data_copy(ub(), gm(x), 8)
        ub(64).set_value(0, gm(x).get_value(0))
        asc.adds(ub(32), ub(), 1, count=8)

    run = npusim.simulate(kernel, ramp())
    assert (kinds(run), run.instructions) == ({"race"}, 4)


@pytest.mark.parametrize(
    ("by_hand", "added"),
    [
        (lambda: None, 2),
        (lambda: sync(EVENT.MTE2_S), 2),
        (lambda: (sync(EVENT.MTE2_V), sync(EVENT.V_S)), 4),
        (lambda: sync(EVENT.MTE2_V), 4),
        (lambda: asc.pipe_barrier(PIPE.PIPE_ALL), 1),
    ],
)
def test_one_flag_goes_in_and_only_if_nothing_orders_the_read(by_hand, added):
    @asc.jit
    def kernel(x):
        asc.data_copy(ub(), gm(x), 8)
        by_hand()
        for index in range(8):
            ub().get_value(index)

    run = npusim.simulate(kernel, ramp())
    assert (rules(run), run.instructions) == ([], 9 + added)


def test_a_dependency_is_remembered_behind_many_other_accesses():
    @asc.jit
    def kernel(x):
        for row in range(400):
            asc.data_copy(ub(32 * row), gm(x), 8)
        ub().get_value(0)

    assert rules(npusim.simulate(kernel, ramp())) == []


def test_nothing_orders_a_scalar_write_to_gm():
    @asc.jit
    def kernel(x):
        asc.data_copy(ub(), gm(x), 8)
        gm(x).set_value(0, 0)

    assert kinds(npusim.simulate(kernel, ramp())) == {"race"}


@asc.jit
def loaded(source):
    tile = asc.LocalTensorAuto(asc.int32, (2, 4))
    asc.data_copy(tile, source, 8)
    return tile


@asc.jit
def auto_add(x, y, z):
    for start in range(0, 64, 8):
        result = asc.LocalTensorAuto(asc.int32, 8)
        asc.add(result, loaded(gm(x)[start]), loaded(gm(y)[start]), count=8)
        asc.wait_flag(EVENT.V_S, 0)  # erased, or it would hang
        asc.data_copy(gm(z)[start], result, 8)


def test_local_tensor_auto_has_space_for_each_occurrence_and_needs_no_flags():
    x, y, z = ramp(), 10 * ramp(), zeros()
    run = npusim.simulate(auto_add, x, y, z)
    assert rules(run) == []
    assert (z == x + y).all()
    assert run.peak_bytes["UB"] == 3 * 32
    assert npusim.estimate(auto_add, x, y, z).instructions == run.instructions


rows = st.tuples(st.integers(0, 40), st.integers(1, 6), st.integers(1, 4), st.integers(0, 12))


@given(rows, rows)
def test_overlap_agrees_with_sets_of_bytes(first, second):
    def placed(address, length, count, stride):
        return Footprint.bursts(0, 0, length, (count, stride)), address

    def touched(address, length, count, stride):
        return set((address + np.add.outer(np.arange(count) * stride, np.arange(length))).ravel())

    assert overlap(placed(*first), placed(*second)) == bool(touched(*first) & touched(*second))
