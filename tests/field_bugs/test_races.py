"""Faults that Ascend kernel authors have reported: synchronisation."""

import ml_dtypes
import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.asc import HardEvent, TPosition
from tests.field_bugs.kit import (
    CUBE,
    assert_says,
    flag,
    gm,
    load_rows_of_fractals,
    multiply,
    nd2nz,
    numbers,
    only,
    source,
    store,
)


@asc.jit(kernel_type=CUBE)
def product_in_k_steps(a, b, c, steps, guarded):
    a_l1 = asc.LocalTensor(a.dtype, TPosition.A1, 0, 2 * 2048)
    b_l1 = asc.LocalTensor(a.dtype, TPosition.B1, 8192, 2 * 8192)
    a_l0 = asc.LocalTensor(a.dtype, TPosition.A2, 0, 2048)
    b_l0 = asc.LocalTensor(a.dtype, TPosition.B2, 0, 8192)
    c_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, 16 * 64)
    for step in range(steps):
        slot = step % 2
        if guarded and step >= 2:
            asc.wait_flag(HardEvent.MTE1_MTE2, slot)
        asc.data_copy(a_l1[slot * 2048 :], gm(a)[step * 128 :], nd2nz(16, 128, steps * 128))
        asc.data_copy(b_l1[slot * 8192 :], gm(b)[step * 8192 :], nd2nz(128, 64, 64))
        flag(HardEvent.MTE2_MTE1)
        load_rows_of_fractals(a_l0, a_l1[slot * 2048 :], 1, 8)
        load_rows_of_fractals(b_l0, b_l1[slot * 8192 :], 8, 4, transpose=True)
        if guarded and step < steps - 2:
            asc.set_flag(HardEvent.MTE1_MTE2, slot)
        flag(HardEvent.MTE1_M)
        multiply(c_l0, a_l0, b_l0, 16, 64, 128, first=step == 0)
        flag(HardEvent.M_MTE1, 3)
    store(gm(c), c_l0, 16, 64, 64)


class TestL1RefilledWhileBeingRead:
    @staticmethod
    def run(steps, guarded):
        a, b, c = numbers(16, steps * 128), numbers(steps * 128, 64), numbers(16, 64)
        halves = [matrix.astype(ml_dtypes.bfloat16) for matrix in (a, b)]
        return npusim.simulate(product_in_k_steps, *halves, c, steps, guarded), c, a @ b

    def test_fault(self):
        run, _, _ = self.run(4, guarded=False)
        assert {finding.kind for finding in run.findings} == {"race"}
        refills = [finding for finding in run.errors if finding.rule == "write-after-read"]
        assert [source(finding.location).split("[")[0].strip() for finding in refills] == [
            "asc.data_copy(a_l1",
            "asc.data_copy(b_l1",
        ]
        assert run.findings == refills
        for finding in refills:
            assert "asc.load_data(" in source(finding.related)
            assert_says(finding, "write after read", "L1", "on MTE2", "on MTE1", "HardEvent.MTE1_MTE2")
        assert_says(refills[0], "bytes 0-4,095")
        assert run.time_us is not None

    @pytest.mark.parametrize(("steps", "guarded"), [(4, True), (2, False)])
    def test_twin(self, steps, guarded):
        run, c, expected = self.run(steps, guarded)
        assert run.findings == []
        np.testing.assert_array_equal(c, expected)


def gather_rows(indices, table, y, event):
    indices_ub = asc.LocalTensor(asc.int32, TPosition.VECIN, 0, 16)
    rows_ub = asc.LocalTensor(asc.float32, TPosition.VECIN, 64, 16 * 32)
    asc.data_copy(indices_ub, gm(indices), 16)
    flag(event)
    for row in range(16):
        index = indices_ub.get_value(row)
        asc.data_copy(rows_ub[row * 32 :], gm(table)[index * 32 :], 32)
    flag(HardEvent.MTE2_MTE3)
    asc.data_copy(gm(y), rows_ub, 16 * 32)


class TestScalarReadsIndicesTooEarly:
    indices, table = np.arange(16, dtype=np.int32) * 7 % 64, numbers(64, 32)

    def run(self, event, auto_sync):
        y = np.zeros((16, 32), np.float32)
        return npusim.simulate(
            asc.jit(auto_sync=auto_sync)(gather_rows), self.indices, self.table, y, event
        ), y

    def test_fault(self):
        (finding,) = self.run(HardEvent.MTE2_V, auto_sync=False)[0].findings
        assert (finding.kind, finding.severity, finding.count) == ("race", "error", 16)
        assert "get_value" in source(finding.location)
        assert "data_copy(indices_ub" in source(finding.related)
        assert_says(finding, "read after write", "HardEvent.MTE2_S")

    @pytest.mark.parametrize(("event", "auto_sync"), [(HardEvent.MTE2_S, False), (HardEvent.MTE2_V, True)])
    def test_twin(self, event, auto_sync):
        run, y = self.run(event, auto_sync)
        assert run.findings == []
        np.testing.assert_array_equal(y, self.table[self.indices])


@asc.jit
def write_block_index(y, spacing):
    mine = gm(y)[asc.get_block_idx() * spacing :]
    mine.set_value(0, asc.get_block_idx())
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, mine, asc.DcciDst.CACHELINE_OUT)


class TestScalarStoresShareACacheLine:
    @pytest.mark.parametrize("spacing", [1, 8, 15])
    def test_fault(self, spacing):
        run = npusim.simulate(write_block_index, np.zeros(256, np.int32), spacing, blocks=16, chip="910_9372")
        (finding,) = run.findings
        assert (finding.kind, finding.rule, finding.severity) == ("race", "shared-cache-line", "error")
        assert_says(finding, "vector core 0", "vector core 1", "64 B", "bytes 0-63 of y")

    def test_twin(self):
        y = np.zeros(256, np.int32)
        assert npusim.simulate(write_block_index, y, 16, blocks=16, chip="910_9372").findings == []
        np.testing.assert_array_equal(y[::16], np.arange(16))


@asc.jit
def double_some_tiles(x, y, escaped: asc.ConstExpr):
    x_ub = asc.LocalTensor(asc.float32, TPosition.VECIN, 0, 256)
    y_ub = asc.LocalTensor(asc.float32, TPosition.VECOUT, 1024, 512)
    asc.set_flag(HardEvent.V_MTE2, 0)
    for tile in range(4):
        has_work = tile < 2
        if has_work or escaped == "wait":
            asc.wait_flag(HardEvent.V_MTE2, 0)  # before each load
        if has_work:
            asc.data_copy(x_ub, gm(x)[tile * 256 :], 256)
            flag(HardEvent.MTE2_V)
            asc.muls(y_ub[tile * 256 :], x_ub, 2.0, 256)
        if has_work or escaped == "set":
            asc.set_flag(HardEvent.V_MTE2, 0)  # after each compute
    flag(HardEvent.V_MTE3)  # id 0 is in use on two pairs of pipes here
    asc.data_copy(gm(y), y_ub, 512)
    asc.wait_flag(HardEvent.V_MTE2, 0)


@pytest.mark.parametrize("chip", ["950PR_9589", "910B1"])
class TestFlagEscapesItsCondition:
    x = numbers(512)

    def test_extra_set(self, chip):
        run = npusim.simulate(double_some_tiles, self.x, np.zeros_like(self.x), "set", chip=chip)
        first = run.errors[0]
        assert first.kind == "unbalanced"
        assert "after each compute" in source(first.location)
        assert "after each compute" in source(first.related)
        assert_says(first, "V_MTE2", "id 0")

    def test_extra_wait(self, chip):
        run = npusim.simulate(double_some_tiles, self.x, np.zeros_like(self.x), "wait", chip=chip)
        finding = only(run, "deadlock")
        assert "before each load" in source(finding.location)
        assert_says(finding, "MTE2", "V_MTE2", "id 0")
        assert run.time_us is None

    def test_twin(self, chip):
        y = np.zeros_like(self.x)
        assert npusim.simulate(double_some_tiles, self.x, y, None, chip=chip).findings == []
        np.testing.assert_array_equal(y, 2 * self.x)
