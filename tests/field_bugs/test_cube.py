"""Faults that Ascend kernel authors have reported: cube kernels."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import hazards
from npusim.asc import HardEvent, TPosition
from npusim.chip import Buffer
from tests.field_bugs.kit import (
    CUBE,
    assert_says,
    flag,
    gm,
    load_rows_of_fractals,
    multiply,
    nd2nz,
    numbers,
    source,
    store,
)


@asc.jit(kernel_type=CUBE)
def product_in_column_tiles(a, b, c, width, slots):
    a_l1 = asc.LocalTensor(asc.float16, TPosition.A1, 0, 64 * 128)
    b_l1 = asc.LocalTensor(asc.float16, TPosition.B1, 64 * 128 * 2, 128 * 512)
    a_l0 = asc.LocalTensor(asc.float16, TPosition.A2, 0, 64 * 128)
    b_l0 = asc.LocalTensor(asc.float16, TPosition.B2, 0, slots * 128 * width)
    c_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, 64 * 512)
    asc.data_copy(a_l1, gm(a), nd2nz(64, 128, 128))
    asc.data_copy(b_l1, gm(b), nd2nz(128, 512, 512))
    flag(HardEvent.MTE2_MTE1)
    load_rows_of_fractals(a_l0, a_l1, 4, 8)
    for tile in range(512 // width):
        slot = b_l0[tile % slots * 128 * width :]
        if tile >= slots:
            flag(HardEvent.M_MTE1, 3)
        load_rows_of_fractals(slot, b_l1[tile * width * 128 :], 8, width // 16, transpose=True)
        flag(HardEvent.MTE1_M)
        multiply(c_l0[tile * width * 64 :], a_l0, slot, 64, width, 128)
    store(gm(c), c_l0, 64, 512, 512)


class TestRightOperandOutgrowsL0B:
    a, b = numbers(64, 128, dtype=np.float16), numbers(128, 512, dtype=np.float16)

    def test_fault(self):
        run = npusim.simulate(product_in_column_tiles, self.a, self.b, numbers(64, 512), width=512, slots=1)
        first = run.errors[0]
        assert first.kind == "capacity"
        assert "b_l0 =" in source(first.location)
        assert_says(first, "131,072 B", "65,536 B", "L0B")

    def test_twin_fills_l0b_exactly(self):
        c = numbers(64, 512)
        run = npusim.simulate(product_in_column_tiles, self.a, self.b, c, width=128, slots=2)
        assert run.findings == []
        assert run.peak_bytes["L0B"] == 65_536
        np.testing.assert_array_equal(c, self.a.astype(np.float32) @ self.b)


@asc.jit(kernel_type=CUBE)
def int8_product_in_two_slices(a, b, c, fractal_width):
    a_l1 = asc.LocalTensor(asc.int8, TPosition.A1, 0, 128 * 256)
    b_l1 = asc.LocalTensor(asc.int8, TPosition.B1, 128 * 256, 256 * 256)
    a_l0 = asc.LocalTensor(asc.int8, TPosition.A2, 0, 128 * 128)
    b_l0 = asc.LocalTensor(asc.int8, TPosition.B2, 0, 128 * 256)
    c_l0 = asc.LocalTensor(asc.int32, TPosition.CO1, 0, 128 * 256)
    asc.data_copy(a_l1, gm(a), nd2nz(128, 256, 256))
    asc.data_copy(b_l1, gm(b), nd2nz(256, 256, 256))
    flag(HardEvent.MTE2_MTE1)
    squares = asc.LoadData2dTransposeParams(repeat_times=8, src_stride=8, dst_gap=1)
    for half in range(2):
        load_rows_of_fractals(a_l0, a_l1[half * 128 * 128 :], 8, 4)
        b_slice = b_l1[half * 128 * fractal_width :]
        for row in range(4):
            asc.load_data_with_transpose(b_l0[row * 32 * 256 :], b_slice[row * 32 * 32 :], squares)
        flag(HardEvent.MTE1_M)
        multiply(c_l0, a_l0, b_l0, 128, 256, 128, first=half == 0)
        flag(HardEvent.M_MTE1, 3)
    store(gm(c), c_l0, 128, 256, 256)


class TestSixteenAssumedAsFractalWidth:
    @pytest.mark.parametrize(("fractal_width", "first_row"), [(16, 64), (32, 128)], ids=["fault", "twin"])
    def test_no_rule_is_broken_but_the_trail_shows_the_rows(self, fractal_width, first_row):
        a, b, c = numbers(128, 256, dtype=int), numbers(256, 256, dtype=int), np.zeros((128, 256), np.int32)
        run = npusim.simulate(int8_product_in_two_slices, a.astype("i1"), b.astype("i1"), c, fractal_width)
        assert run.findings == []
        np.testing.assert_array_equal(c, a[:, :128] @ b[:128] + a[:, 128:] @ b[first_row : first_row + 128])
        trail = hazards.provenance(run._program, run._program.traces[0], Buffer.L0B, 0, 128 * 256)
        assert [str(origin) for origin in trail.sources] == [f"b[{first_row}:{first_row + 128}, 0:256]"]


@asc.jit(kernel_type=CUBE)
def product_with_ragged_k(a, b, c, a_bytes, zero_fill):
    a_l1 = asc.LocalTensor(asc.float16, TPosition.A1, 0, a_bytes // 2)
    b_l1 = asc.LocalTensor(asc.float16, TPosition.B1, a_bytes, 208 * 128)
    a_l0 = asc.LocalTensor(asc.float16, TPosition.A2, 0, 64 * 208)
    b_l0 = asc.LocalTensor(asc.float16, TPosition.B2, 0, 208 * 128)
    c_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, 64 * 128)
    if zero_fill:
        rows_past_k = asc.InitConstValueParams(repeat_times=8, block_num=8, dst_gap=200, init_value=0)
        asc.init_const_value(b_l1[200 * 16 :], rows_past_k)
    asc.data_copy(a_l1, gm(a), nd2nz(64, 200, 200))
    asc.data_copy(b_l1, gm(b), nd2nz(200, 128, 128))
    flag(HardEvent.MTE2_MTE1)
    load_rows_of_fractals(a_l0, a_l1, 4, 13)
    load_rows_of_fractals(b_l0, b_l1, 13, 8, transpose=True)
    flag(HardEvent.MTE1_M)
    multiply(c_l0, a_l0, b_l0, 64, 128, 200)
    store(gm(c), c_l0, 64, 128, 128)


class TestKIsNoMultipleOf16:
    a, b = numbers(64, 200, dtype=np.float16), numbers(200, 128, dtype=np.float16)

    def run(self, a_bytes, zero_fill):
        c = numbers(64, 128)
        run = npusim.simulate(product_with_ragged_k, self.a, self.b, c, a_bytes, zero_fill)
        return run, np.flatnonzero((c != self.a.astype(np.float32) @ self.b).any(axis=1)).tolist()

    def test_fault(self):
        run, wrong_rows = self.run(26_400, zero_fill=False)
        first = run.errors[0]
        assert first.kind == "bounds"
        assert "data_copy(a_l1" in source(first.location)
        assert "a_l1 =" in source(first.related)
        assert_says(first, "224 B", "26,624", f"line {first.related.line + 1}")
        assert wrong_rows == list(range(57, 64))

    @pytest.mark.parametrize("zero_fill", [True, False])
    def test_twin(self, zero_fill):
        run, wrong_rows = self.run(26_624, zero_fill)
        assert (run.findings, wrong_rows) == ([], [])


@asc.jit(kernel_type=CUBE)
def float32_product(a, b, c, transpose):
    a_l1 = asc.LocalTensor(asc.float32, TPosition.A1, 0, 4096)
    b_l1 = asc.LocalTensor(asc.float32, TPosition.B1, 16384, 4096)
    a_l0 = asc.LocalTensor(asc.float32, TPosition.A2, 0, 4096)
    b_l0 = asc.LocalTensor(asc.float32, TPosition.B2, 0, 4096)
    c_l0 = asc.LocalTensor(asc.float32, TPosition.CO1, 0, 4096)
    asc.data_copy(a_l1, gm(a), nd2nz(64, 64, 64))
    asc.data_copy(b_l1, gm(b), nd2nz(64, 64, 64))
    flag(HardEvent.MTE2_MTE1)
    load_rows_of_fractals(a_l0, a_l1, 4, 8)
    asc.load_data(b_l0, b_l1, asc.LoadData2DParams(repeat_times=32, src_stride=1, if_transpose=transpose))
    flag(HardEvent.MTE1_M)
    multiply(c_l0, a_l0, b_l0, 64, 64, 64)
    store(gm(c), c_l0, 64, 64, 64)


class TestTransposingFloat32:
    a, b = numbers(64, 64), numbers(64, 64, seed=1)

    def test_fault(self):
        (finding,) = npusim.simulate(float32_product, self.a, self.b, np.zeros_like(self.a), True).findings
        assert (finding.kind, finding.severity) == ("dtype", "error")
        assert_says(finding, "float32", "16-bit", "load_data_with_transpose")

    def test_twin(self):
        c = np.zeros_like(self.a)
        assert npusim.simulate(float32_product, self.a, self.b.T.copy(), c, False).findings == []
        np.testing.assert_array_equal(c, self.a @ self.b)
