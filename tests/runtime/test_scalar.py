import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import POS, TYPE, flush, gm, mark, only, ramp, rules, ub, zeros


@pytest.mark.parametrize(
    ("dtype", "value", "stored"),
    [
        ("int8", 200, -56),
        ("uint16", -1, 65535),
        ("int32", -2.9, -2),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("float16", 2049, 2048.0),
        ("float32", 0.1, float(np.float32(0.1))),
        ("bfloat16", 257, 256.0),
        ("int4", 9, -7),
    ],
)
def test_values_convert_as_in_c_and_come_back_plain(dtype, value, stored):
    @asc.jit
    def kernel():
        tile = asc.LocalTensor(asc.DataType(dtype), POS.VECIN, 0, 64)
        tile.set_value(2, 1)
        tile.set_value(3, value)
        seen.extend((tile.get_value(2), tile.get_value(3)))

    seen = []
    assert rules(npusim.simulate(kernel)) == []
    assert seen == [1, stored]
    assert isinstance(seen[1], type(stored)) and not isinstance(seen[1], np.generic)


@asc.jit
def scalar_copy(x, y, source: int, target: int):
    value = gm(x).get_value(source)  # @read
    gm(y).set_value(target, value)  # @write
    flush(gm(y)[target])


def test_gm_is_written_by_simulate_and_not_by_estimate():
    y = zeros()
    npusim.estimate(scalar_copy, ramp(), y, 4, 9)
    assert not y.any()
    assert rules(npusim.simulate(scalar_copy, ramp(), y, 63, 9)) == []
    assert (y[9], y.sum()) == (64, 64)


@pytest.mark.parametrize(("source", "target", "line"), [(64, 0, "read"), (-1, 0, "read"), (0, 64, "write")])
def test_an_index_outside_the_array(source, target, line):
    finding = only(npusim.estimate(scalar_copy, ramp(), zeros(), source, target), "gm-out-of-bounds")
    assert mark(finding.location) == line


def test_a_cube_cores_set_value_leaves_the_vector_cores_ub_alone():
    @asc.jit
    def kernel():
        ub().set_value(0, 1 if asc.ascend_is_aiv() else 2)
        asc.sync_all(False)
        if asc.ascend_is_aic():
            ub().set_value(0, 2)
        asc.sync_all(False)
        if asc.ascend_is_aiv():
            seen.append(ub().get_value(0))

    seen = []
    assert rules(npusim.simulate(kernel, kernel_type=TYPE.MIX_AIC_1_2)) == []
    assert seen == [1, 1]


def test_l1_is_out_of_the_scalar_units_reach():
    @asc.jit
    def kernel():
        asc.LocalTensor(asc.int32, POS.A1, 0, 8).set_value(0, 1)

    only(npusim.simulate(kernel, kernel_type=TYPE.AIC_ONLY), "no-path")


@pytest.mark.parametrize(
    ("which", "found"),
    [(asc.DcciDst.CACHELINE_OUT, []), (asc.DcciDst.CACHELINE_UB, ["missing-flush"])],
)
def test_only_a_flush_of_gm_shows_a_write_to_other_cores(which, found):
    @asc.jit
    def kernel(x):
        if asc.get_block_idx() == 0:
            gm(x).set_value(40, 5)
            asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, which, gm(x))
        asc.sync_all()
        gm(x).get_value(40)

    assert rules(npusim.simulate(kernel, zeros(), blocks=2)) == found


def test_data_sync_barrier_orders_memory_accesses():
    @asc.jit(auto_sync=False)
    def kernel(x, y):
        asc.icache_preload(2)
        asc.data_cache_preload(gm(x), 0)
        asc.data_copy(ub(), gm(x), 8)
        asc.data_sync_barrier(asc.MemDsbT.ALL)
        asc.data_copy(gm(y), ub(), 8)

    run = npusim.simulate(kernel, ramp(), zeros())
    assert (rules(run), run.instructions) == ([], 5)
