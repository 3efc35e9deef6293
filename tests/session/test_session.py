import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
import npusim.asc as asc
from npusim import InputError, RawTensorData, Session

CHIPS = ["910A", "310P3", "910B1", "310B1", "610Lite", "950PR_9589", "MC62CM12AA"]


def matrix(rows, columns, dtype=np.float16):
    return (
        np.arange(rows * columns).reshape(rows, columns) * 5 % 15 - 7 + np.arange(rows)[:, None] % 2
    ).astype(dtype)


def test_rows_are_padded_to_blocks_in_ub():
    a = matrix(17, 33)
    s = Session("910B1")
    ub = s.move(s.put(RawTensorData.from_numpy(a)), "UB")
    (transfer,) = s.transfers
    assert (transfer.instruction, transfer.path) == ("data_copy_pad", "GM->UB")
    assert (transfer.nbytes, transfer.padding) == (ub.nbytes, ub.padding) == (17 * 33 * 2, 17 * 15 * 2)
    assert transfer.parameters[0].block_len == 66 and transfer.cycles > 0
    np.testing.assert_array_equal(ub.raw.to_numpy(), np.pad(a, ((0, 0), (0, 15))))


def test_l0a_holds_fractals_row_by_row():
    a = matrix(17, 33)
    s = Session()
    l0 = s.move(s.move(s.put(a), "L1"), "L0A")
    fractals = np.pad(a, ((0, 15), (0, 15))).reshape(2, 16, 3, 16).swapaxes(1, 2)
    np.testing.assert_array_equal(l0.raw.to_numpy(), fractals)
    loads = [transfer for transfer in s.transfers if transfer.path == "L1->L0A"]
    assert sum(load.nbytes for load in loads) == a.nbytes
    assert sum(load.nbytes + load.padding for load in loads) == fractals.nbytes


@pytest.mark.parametrize("chip", CHIPS)
@given(st.integers(1, 70), st.integers(1, 70))
def test_float16_reaches_every_buffer_on_every_architecture(chip, rows, columns):
    a = matrix(rows, columns)
    s = Session(chip)
    gm = s.put(a)
    ub, l1 = s.move(gm, "UB"), s.move(gm, "L1")
    for moved in (ub, s.move(ub, "GM"), s.move(ub, "UB"), l1, s.move(l1, "L0A"), s.move(l1, "L0B")):
        np.testing.assert_array_equal(moved.to_numpy(), a)
    assert all(transfer.ok for transfer in s.transfers)


@pytest.mark.parametrize("chip", ["910B1", "950"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.int8, np.float32])
@given(st.integers(2, 70), st.integers(1, 70), st.integers(1, 70))
def test_moved_operands_are_laid_out_as_mmad_reads_them(chip, dtype, m, n, k):
    a, b = matrix(m, k, dtype), matrix(k, n, dtype)
    s = Session(chip)
    c = s.alloc("L0C", (m, n), "int32" if dtype is np.int8 else "float32")
    assert s.mmad(c, s.move(s.put(a), "L0A"), s.move(s.put(b), "L0B"), asc.MmadParams(m, n, k)).ok
    np.testing.assert_array_equal(s.move(c, "GM").to_numpy(), a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("buffer", ["UB", "L1", "L0A", "L0B"])
def test_int4(buffer):
    a = matrix(70, 38, ml_dtypes.int4)
    s = Session()
    np.testing.assert_array_equal(s.move(s.put(a), buffer).to_numpy(), a)


def test_back_from_l1_and_across_where_a_path_exists():
    a = matrix(17, 33).reshape(17, 3, 11)
    s = Session("910B1")
    np.testing.assert_array_equal(s.move(s.move(s.put(a), "L1"), "GM").to_numpy(), a)
    s = Session("950")
    np.testing.assert_array_equal(s.move(s.move(s.move(s.put(a), "UB"), "L1"), "UB").to_numpy(), a)


def test_more_rows_than_one_instruction_takes():
    a = matrix(5000, 3)
    s = Session()
    np.testing.assert_array_equal(s.move(s.move(s.put(a), "UB"), "GM").to_numpy(), a)


def test_a_refused_instruction_gives_findings_at_the_callers_line():
    s = Session()
    gm = s.put(matrix(16, 16))
    ub, l0 = s.move(gm, "UB"), s.move(gm, "L0A")
    for _ in range(2):
        refused = s.load_data(l0, ub, asc.LoadData2DParams())
        (finding,) = refused.errors
        assert (finding.kind, finding.vendor_rule, finding.location.file) == ("route", "A3", __file__)
    assert len(s.findings) == 2


def test_registers_and_views_reach_later_instructions():
    a = np.arange(16, dtype=np.float32)
    s = Session()
    gm = s.put(a)
    ub = s.move(gm, "UB")
    s.set_atomic_add(asc.float32)
    s.data_copy(gm[8:], ub, 8)
    np.testing.assert_array_equal(gm.to_numpy(), a + np.r_[np.zeros(8), a[:8]])


def test_freed_space_is_used_again():
    s = Session()
    gm = s.put(matrix(256, 256))
    first = s.move(gm, "UB")
    with pytest.raises(
        InputError, match="needs 131,072 B of UB, which has 188,416 B, 131,072 B of them in use"
    ):
        s.move(gm, "UB")
    s.free(first)
    assert s.move(gm, "UB").buffer == "UB"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s, gm: s.move(s.move(gm, "L0A"), "GM"), "no path from L0A to GM"),
        (lambda s, gm: s.move(gm, "L3"), "no buffer 'L3'"),
        (lambda s, gm: s.move(matrix(2, 2), "UB"), "put"),
        (lambda s, gm: Session().move(gm, "UB"), "another session"),
        (lambda s, gm: s.put(npusim.empty(4, "int8")), "with data"),
        (lambda s, gm: s.alloc("UB", (0, 4), "int8"), "at least one element"),
        (lambda s, gm: s.alloc("GM", (1 << 30, 1 << 30), "int8"), "B of GM"),
        (lambda s, gm: s.move(s.put(matrix(4, 4, np.int64)), "L0A"), "cannot move"),
        (lambda s, gm: s.move(None, "UB"), "not on a NoneType"),
        (lambda s, gm: s.move(s.move(gm, "L1"), "BT"), "call data_copy"),
        (lambda s, gm: s.move(s.move(gm, "L1"), "GM", pitch=64), "keeps the tensor as NZ"),
        (lambda s, gm: s.move(s.alloc("L0C", (16, 16), "float32")[16:], "GM"), "not a flat view"),
        (lambda s, gm: s.move(s.alloc("GM", (4, 40), "int4", pitch=41), "UB"), "41 int4 end in half a byte"),
        (lambda s, gm: s.alloc("GM", (4, 4), "int8", pitch=4.5), "a pitch must be whole"),
        (lambda s, gm: Session("310P3").alloc("BT", 16, "float32"), "310P3 has no BT"),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    s = Session()
    with pytest.raises(InputError, match=message):
        call(s, s.put(matrix(16, 16)))


def test_a_call_that_waits_for_a_unit_flag_says_so_and_goes_on_when_it_comes():
    s = Session()
    ones = s.put(np.ones((16, 16), np.float16))
    a, b = s.move(ones, "L0A"), s.move(ones, "L0B")
    c, out = s.alloc("L0C", (16, 16), "float32"), s.alloc("GM", (16, 16), "float32")
    early = s.fixpipe(out, c, asc.FixpipeParamsV220(16, 16, 16, 16, unit_flag=3))
    assert [finding.kind for finding in early.errors] == ["deadlock"]
    with pytest.raises(InputError, match="waits for a unit flag"):
        s.move(c, "GM")
    product = s.mmad(c, a, b, asc.MmadParams(16, 16, 16, unit_flag=3))
    assert product.ok and product.path is None and product.cycles > 0
    np.testing.assert_array_equal(out, np.full((16, 16), 16))


def test_a_freed_tensor_is_refused_and_frees_nothing_again():
    a = matrix(16, 16)
    s = Session()
    gm = s.put(a)
    old = s.move(gm, "UB")
    s.free(old)
    new = s.move(gm, "UB")
    s.free(old)
    s.alloc("UB", (16, 16), "float16")
    np.testing.assert_array_equal(new, a)
    with pytest.raises(InputError, match="was freed"):
        s.move(old, "GM")


@pytest.mark.parametrize("dtype", list(npusim.DataType))
def test_the_bytes_of_every_dtype_come_back_from_ub(dtype):
    raw = RawTensorData.from_bytes(dtype, (3, 6), np.arange(1, 256, dtype=np.uint8)[: 18 * dtype.bits // 8])
    s = Session()
    assert s.move(s.move(s.put(raw), "UB"), "GM").raw.data.tobytes() == raw.data.tobytes()


def test_odd_rows_of_fp4_keep_their_last_element():
    raw = RawTensorData.from_bytes("float4_e2m1", (3, 5), [0x21, 0x43, 0x05] * 3)
    s = Session()
    assert s.move(s.move(s.put(raw), "UB"), "GM").raw.data.tobytes() == raw.data.tobytes()


@pytest.mark.parametrize(
    ("chip", "dtype"), [("950", np.int16), ("MC62CM12AA", np.uint16), ("610Lite", ml_dtypes.int4)]
)
def test_a_type_that_2dv2_lacks_takes_another_load(chip, dtype):
    a = matrix(70, 38, dtype)
    s = Session(chip)
    for buffer in ("L0B",) if dtype is ml_dtypes.int4 else ("L0A", "L0B"):
        np.testing.assert_array_equal(s.move(s.put(a), buffer), a)


@pytest.mark.parametrize(("dtype", "total"), [(np.float16, "float32"), (np.int8, "int32")])
def test_a_product_on_a_chip_without_fixpipe_or_transposing_loads(dtype, total):
    a, b = matrix(20, 33, dtype), matrix(33, 18, dtype)
    s = Session("310P3")
    c = s.alloc("L0C", (20, 18), total)
    s.mmad(c, s.move(s.put(a), "L0A"), s.move(s.put(b), "L0B"), asc.MmadParams(20, 18, 33))
    np.testing.assert_array_equal(s.move(s.move(c, "UB"), "GM"), a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("chip", ["310P3", "910A"])
def test_a_tall_matrix_reaches_l1_in_a_few_calls(chip):
    a = matrix(20000, 16)
    s = Session(chip)
    np.testing.assert_array_equal(s.move(s.put(a), "L1"), a)
    assert len(s.transfers) <= 5


@pytest.mark.parametrize("a", [matrix(17, 7, np.int64), matrix(1, 7, ml_dtypes.int4)])
def test_elements_that_nd2nz_lacks_reach_l1_as_bytes(a):
    s = Session()
    np.testing.assert_array_equal(s.move(s.put(a), "L1"), a)


def test_a_pitch_too_wide_for_nd2nz():
    a = matrix(3, 20)
    s = Session()
    wide = s.move(s.move(s.put(a), "UB"), "GM", pitch=70_000)
    np.testing.assert_array_equal(s.move(wide, "L1"), a)


def test_fp8_multiplies_as_e4m3():
    a = matrix(16, 32, ml_dtypes.float8_e4m3fn)
    s = Session("950")
    left, right = (s.put(RawTensorData.from_values("FP8", x.shape, x)) for x in (a, a.T))
    c = s.alloc("L0C", (16, 16), "float32")
    assert s.mmad(c, s.move(left, "L0A"), s.move(right, "L0B"), asc.MmadParams(16, 16, 32)).ok
    np.testing.assert_array_equal(c, a.astype(float) @ a.T.astype(float))
