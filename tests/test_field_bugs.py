"""Thirteen faults that Ascend kernel authors have reported. Each is explained, and its correct twin is silent."""

import linecache

import ml_dtypes
import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import hazards
from npusim.asc import HardEvent, TPosition
from npusim.chip import Buffer

CUBE = asc.KernelType.AIC_ONLY


def numbers(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, so that every sum and product is exact."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def source(location):
    return linecache.getline(location.file, location.line)


def only(run, kind):
    (finding,) = [finding for finding in run.findings if finding.kind == kind]
    return finding


def assert_says(finding, *parts):
    assert [part for part in parts if part not in finding.message] == [], finding.message


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def flag(event, event_id=0):
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)


def nd2nz(rows, columns, pitch):
    return asc.Nd2NzParams(1, rows, columns, 0, pitch, -(-rows // 16) * 16, 1, 0)


def load_rows_of_fractals(dst, src, down, across, transpose=False, band=None):
    """From NZ in L1, with `band` fractals in each band, to fractals that lie row by row."""
    fractal = 512 // src.dtype.sizeof()
    params = asc.LoadData2DParams(repeat_times=across, src_stride=band or down, if_transpose=transpose)
    for row in range(down):
        asc.load_data(dst[row * across * fractal :], src[row * fractal :], params)


def multiply(c, a, b, m, n, k, first=True):
    asc.mmad(c, a, b, asc.MmadParams(m, n, k, unit_flag=0, cmatrix_source=False, cmatrix_init_val=first))


def store(dst, c_l0, m, n, pitch):
    flag(HardEvent.M_FIX)
    asc.fixpipe(dst, c_l0, asc.FixpipeParamsV220(n_size=n, m_size=m, src_stride=m, dst_stride=pitch))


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
