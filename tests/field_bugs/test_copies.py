"""Faults that Ascend kernel authors have reported: sizes, alignment and layout of copies."""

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
    numbers,
    only,
    source,
)


@asc.jit
def add_in_tiles(x, y, z, rows):
    size = rows * 256
    pipe = asc.TPipe()
    x_queue, y_queue = asc.TQue(TPosition.VECIN, 1), asc.TQue(TPosition.VECIN, 1)
    z_queue = asc.TQue(TPosition.VECOUT, 1)
    pipe.init_buffer(x_queue, 1, size * 4)
    pipe.init_buffer(y_queue, 1, size * 4)
    pipe.init_buffer(z_queue, 1, size * 4)
    for start in range(0, 128 * 256, size):
        for queue, address in ((x_queue, x), (y_queue, y)):
            tile = queue.alloc_tensor(asc.float32)
            asc.data_copy(tile, gm(address)[start:], size)
            queue.enque(tile)
        x_ub, y_ub = x_queue.deque(asc.float32), y_queue.deque(asc.float32)
        z_ub = z_queue.alloc_tensor(asc.float32)
        asc.add(z_ub, x_ub, y_ub, size)
        z_queue.enque(z_ub)
        x_queue.free_tensor(x_ub)
        y_queue.free_tensor(y_ub)
        z_ub = z_queue.deque(asc.float32)
        asc.data_copy(gm(z)[start:], z_ub, size)
        z_queue.free_tensor(z_ub)


class TestTilesOutgrowUb:
    x, y = numbers(128, 256), numbers(128, 256, seed=1)

    def test_fault(self):
        run = npusim.simulate(add_in_tiles, self.x, self.y, np.zeros_like(self.x), rows=128)
        first = run.errors[0]
        assert first.kind == "capacity"
        assert "init_buffer(y_queue" in source(first.location)
        line = first.location.line
        assert_says(first, "262,144 B", "196,608 B", "131,072 B", f"line {line - 1}", f"line {line}")
        assert not {"race", "uninitialised"} & {finding.kind for finding in run.findings}

    def test_twin(self):
        z = np.zeros_like(self.x)
        assert npusim.simulate(add_in_tiles, self.x, self.y, z, rows=32).findings == []
        np.testing.assert_array_equal(z, self.x + self.y)


@asc.jit
def copy_to_element(x, position, padded, element, gm_element=0):
    tensor = asc.LocalTensor(asc.float32, position, 0, 128)
    if padded:
        burst = asc.DataCopyExtParams(1, 256, 0, 0)
        asc.data_copy_pad(tensor[element:], gm(x)[gm_element:], burst, asc.DataCopyPadExtParams(asc.float32))
    else:
        asc.data_copy(tensor[element:], gm(x)[gm_element:], 64)


class TestViewStartsMidBlock:
    forms = pytest.mark.parametrize(
        ("position", "padded", "kernel_type"),
        [(TPosition.VECIN, False, None), (TPosition.VECIN, True, None), (TPosition.A1, False, CUBE)],
    )

    @forms
    def test_fault(self, position, padded, kernel_type):
        run = npusim.simulate(copy_to_element, numbers(65), position, padded, 1, kernel_type=kernel_type)
        (finding,) = run.findings
        assert (finding.kind, finding.severity) == ("alignment", "error")
        assert_says(finding, "dst", "element 1", "4", "32 B")

    @forms
    def test_twin(self, position, padded, kernel_type):
        run = npusim.simulate(copy_to_element, numbers(65), position, padded, 8, kernel_type=kernel_type)
        assert run.findings == []

    def test_gm_needs_no_alignment(self):
        assert npusim.simulate(copy_to_element, numbers(65), TPosition.VECIN, True, 0, 1).findings == []


@asc.jit
def number_rows(y, columns, count: asc.ConstExpr):
    """Fills row r with r + 1. A `count` of None stores the exact length."""
    row_ub = asc.LocalTensor(asc.float32, TPosition.VECOUT, 0, 16)
    for row in range(asc.get_block_idx(), 6, asc.get_block_num()):
        asc.duplicate(row_ub, row + 1.0, 16)
        flag(HardEvent.V_MTE3)
        if count is None:
            asc.data_copy_pad(gm(y)[row * columns :], row_ub, asc.DataCopyExtParams(1, columns * 4, 0, 0))
        else:
            asc.data_copy(gm(y)[row * columns :], row_ub, count)
        flag(HardEvent.MTE3_V)


class TestRowIsNoWholeNumberOfBlocks:
    rows = np.repeat(np.arange(1, 7, dtype=np.float32)[:, None], 12, axis=1)

    def test_fault_leaves_the_same_holes(self):
        y = np.zeros((6, 12), np.float32)
        (finding,) = npusim.simulate(number_rows, y, 12, 12).findings
        assert finding.kind == "alignment"
        assert_says(finding, "48 B", "32 B", "data_copy_pad")
        np.testing.assert_array_equal(y, self.rows * (np.arange(12) < 8))

    def test_four_columns_move_nothing(self):
        y = np.zeros((6, 4), np.float32)
        assert_says(only(npusim.simulate(number_rows, y, 4, 4), "alignment"), "16 B", "data_copy_pad")
        assert not y.any()

    def test_rounding_the_count_up_makes_cores_race(self):
        run = npusim.simulate(number_rows, np.zeros((6, 12), np.float32), 12, 16, blocks=6)
        race = only(run, "race")
        assert (race.rule, race.severity, race.count) == ("core-race", "error", 5)
        assert_says(race, "vector core 0", "vector core 1", "bytes 48-63 of y")
        assert_says(only(run, "bounds"), "16 B past")

    def test_twin(self):
        y = np.zeros((6, 12), np.float32)
        assert npusim.simulate(number_rows, y, 12, None, blocks=6).findings == []
        np.testing.assert_array_equal(y, self.rows)


@asc.jit
def add_one(x, y, bursts):
    x_ub = asc.LocalTensor(asc.float16, TPosition.VECIN, 0, 32)
    y_ub = asc.LocalTensor(asc.float16, TPosition.VECOUT, 64, 32)
    shape = asc.DataCopyExtParams(bursts, 36 // bursts, 0, 0)
    asc.data_copy_pad(x_ub, gm(x), shape, asc.DataCopyPadExtParams(asc.float16))
    flag(HardEvent.MTE2_V)
    asc.adds(y_ub, x_ub, 1.0, 18)
    flag(HardEvent.V_MTE3)
    asc.data_copy_pad(gm(y), y_ub, shape)


class TestCompactRowsThroughA2DCopy:
    x = numbers(2, 9, dtype=np.float16)

    def test_fault(self):
        y = np.zeros_like(self.x)
        (finding,) = npusim.simulate(add_one, self.x, y, bursts=2).findings
        assert (finding.kind, finding.severity) == ("uninitialised", "error")
        assert "data_copy_pad(gm(y)" in source(finding.location)
        assert_says(finding, "bytes 36-49", "nothing wrote", "32 B apart")
        np.testing.assert_array_equal(y.ravel()[:11], self.x.ravel()[:11] + 1)
        assert np.isnan(y[1, 2:]).all()

    def test_twin(self):
        y = np.zeros_like(self.x)
        assert npusim.simulate(add_one, self.x, y, bursts=1).findings == []
        np.testing.assert_array_equal(y, self.x + 1)


@asc.jit(kernel_type=CUBE)
def load_band_heads(x, band, taken, one_copy, seen: asc.ConstExpr):
    l1 = asc.LocalTensor(asc.int16, TPosition.A1, 0, 2 * taken * 256)
    if one_copy:
        asc.data_copy(l1, gm(x), asc.DataCopyParams(2, taken * 16, (band - taken) * 16, 0))
    else:
        for number in range(2):
            asc.data_copy(l1[number * taken * 256 :], gm(x)[number * band * 256 :], taken * 256)
    seen.append(npusim.peek(l1).reshape(2, taken, 256))


class TestGapNeeds17Bits:
    @staticmethod
    def load(band, taken, one_copy):
        x, seen = np.repeat(np.arange(2 * band, dtype=np.int16), 256).reshape(2, band, 256), []
        return npusim.simulate(load_band_heads, x, band, taken, one_copy, seen), x, seen[0]

    def test_fault_reads_the_wrong_fractals(self):
        run, x, l1 = self.load(4104, 8, True)
        (finding,) = run.findings
        assert (finding.kind, finding.severity) == ("range", "error")
        assert_says(finding, "src_stride", "65,536", "65,535", "would use 0")
        np.testing.assert_array_equal(l1, x[0, :16].reshape(2, 8, 256))

    @pytest.mark.parametrize(
        ("band", "taken", "one_copy"), [(4096, 8, True), (4104, 16, True), (4104, 8, False)]
    )
    def test_twin(self, band, taken, one_copy):
        run, x, l1 = self.load(band, taken, one_copy)
        assert run.findings == []
        np.testing.assert_array_equal(l1, x[:, :taken])
