"""The 950's own transfers against loops that move an element at a time."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import npusim
import npusim.asc as asc
from tests.isa.copies.bench import Tensor, copy, execute, noise, ramp, zeros
from tests.isa.copies.reference import up

IN, OUT = asc.DataCopyMVType.OUT_TO_UB, asc.DataCopyMVType.UB_TO_OUT


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
@pytest.mark.parametrize(
    "fields", [(1, 16, 32, 0, 16, 16, 1, 0), (2, 8, 23, 400, 13, 37, 2, 3200), (1, 3, 70, 0, 5, 3, 1, 0)]
)
def test_dn_to_nz(dtype, fields):
    count, n, d, src_next, pitch, column, row, dst_next = fields
    dst, src = noise("A1", 8000, dtype, 1), noise("GM", 800, dtype)
    expected, c0 = dst.values.copy(), 32 // dst.values.itemsize
    for t, i, j in product(range(count), range(n), range(up(d, c0))):
        value = src.values[t * src_next + j * pitch + i] if j < d else 0
        expected[t * dst_next + (j // c0 * column + i * row) * c0 + j % c0] = value
    outcome = copy(dst, src, asc.Dn2NzParams(*fields), arch=3510)
    assert not outcome.text
    assert outcome.dst.tolist() == expected.tolist()


@pytest.mark.parametrize("kind", [asc.Nd2NzParams, asc.Dn2NzParams])
@pytest.mark.parametrize(("n", "d"), [(5, 3), (8, 4)])
def test_small_c0_packs_rows_of_four(kind, n, d):
    dst, src = noise("A1", 128, "u2", 1), noise("GM", 200, "u2")
    expected = dst.values.copy()
    for t, i, j in product(range(2), range(up(n, 4)), range(4)):
        origin = 100 * t + (9 * i + j if kind is asc.Nd2NzParams else 9 * j + i)
        expected[48 * t + 4 * i + j] = src.values[origin] if i < n and j < d else 0
    params = kind(2, n, d, 100, 9, 0, 0, 48)
    outcome = execute(lambda *both: asc.data_copy(*both, params, enable_small_c0=True), dst, src, arch=3510)
    assert not outcome.text
    assert outcome.dst.tolist() == expected.tolist()


LOOPS = st.lists(
    st.tuples(st.integers(0, 9), st.integers(1, 3), st.integers(0, 1), st.integers(0, 2)),
    min_size=1,
    max_size=5,
)


@settings(max_examples=30)
@given(LOOPS, st.sampled_from(["u1", "u2", "u4", "u8"]), st.booleans(), st.randoms())
def test_nddma(loops, dtype, nearest, random):
    src_strides, sizes, lefts, rights = zip(*loops, strict=True)
    padded, strides, span = np.add(sizes, lefts) + rights, [0] * len(loops), 1
    for axis in random.sample(range(len(loops)), len(loops)):
        strides[axis], span = span, span * int(padded[axis]) + 1
    nearest, value = (False, 0) if dtype == "u8" else (nearest, 77)
    dst, src = noise("VECIN", span, dtype, 1), noise("GM", 100, dtype)
    expected = dst.values.copy()
    for index in np.ndindex(*padded):
        inside = np.subtract(index, lefts)
        clipped = inside.clip(0, np.subtract(sizes, 1))
        is_data = nearest or (inside == clipped).all()
        expected[np.dot(index, strides)] = src.values[clipped @ src_strides] if is_data else value
    params = asc.NdDmaParams(asc.NdDmaLoopInfo(src_strides, strides, sizes, lefts, rights), value)
    outcome = copy(dst, src, params, asc.NdDmaConfig(nearest), arch=3510)
    assert not outcome.text
    assert outcome.dst.tolist() == expected.tolist()


def test_nddma_takes_one_padding_for_all_loops_in_a_session():
    session, x = npusim.Session("950PR_9589"), np.arange(6, dtype="f4").reshape(2, 3)
    params, dst = (
        asc.NdDmaParams(asc.NdDmaLoopInfo([1, 3], [1, 8], [3, 2], [4, 4]), 0.5),
        session.alloc("UB", (5, 8), "float32"),
    )
    assert session.nd_dma_dci().ok
    done = session.data_copy(dst, session.put(x), params, asc.NdDmaConfig(loop_lp_size=1, loop_rp_size=2))
    assert (done.ok, done.nbytes, done.padding) == (True, 24, 96)
    assert dst.to_numpy()[:, :6].tolist() == np.pad(x, (1, 2), constant_values=0.5).tolist()


def looped(direction, loops, call, dst, src, arch=3510):
    def instruction(to, origin):
        asc.set_loop_mode_para(asc.LoopModeParams(*loops), direction)
        call(to, origin)
        asc.reset_loop_mode_para(direction)

    return execute(instruction, dst, src, arch=arch)


@pytest.mark.parametrize("compact", [False, True])
def test_loop_mode_repeats_a_padded_copy_in(compact):
    dst, src = ramp("VECIN", 1024, "int8"), noise("GM", 700, "i1")
    bursts, padding = asc.DataCopyExtParams(2, 40, 3, 0), asc.DataCopyPadExtParams(asc.int8, True, 0, 0, -1)
    expected = dst.values.copy()
    for outer, inner in product(range(2), range(3)):
        start = 512 * outer + 160 * inner
        expected[start : start + (96 if compact else 128)] = -1
        for burst, byte in product(range(2), range(40)):
            origin = 333 * outer + 90 * inner + 43 * burst + byte
            expected[start + (40 if compact else 64) * burst + byte] = src.values[origin]
    loops = (3, 2, 90, 160, 333, 512)
    outcome = looped(
        IN, loops, lambda *both: asc.data_copy_pad(*both, bursts, padding, compact=compact), dst, src
    )
    assert not outcome.text
    assert outcome.dst.tolist() == expected.tolist()
    assert outcome.run.traffic["GM->UB"] >= 6 * 80


@pytest.mark.parametrize("atomic", [False, True])
def test_loop_mode_repeats_a_copy_out(atomic):
    dst, src = ramp("GM", 200, "int32"), ramp("VECIN", 200, "int32")

    def call(to, origin):
        if atomic:
            asc.set_atomic_add(asc.int32)
        asc.data_copy(to, origin, 8)
        asc.set_atomic_none()

    expected = dst.values.copy()
    for outer, inner, i in product(range(3), range(2), range(8)):
        to = 9 * outer + 100 * inner + i
        expected[to] = src.values[32 * outer + 16 * inner + i] + atomic * expected[to]
    outcome = looped(OUT, (2, 3, 64, 400, 128, 36), call, dst, src)
    assert not outcome.text
    assert outcome.dst.tolist() == expected.tolist()


def test_loop_mode_has_one_direction_and_ends():
    def instruction(to, origin):
        asc.set_loop_mode_para(asc.LoopModeParams(9, 9, 64, 64, 640, 640), OUT)
        asc.data_copy(to, origin, 16)
        asc.set_loop_mode_para(asc.LoopModeParams(9, 9, 64, 64, 640, 640), IN)
        asc.reset_loop_mode_para(IN)
        asc.data_copy(to[16], origin[16], 16)
        asc.reset_loop_mode_para(OUT)

    outcome = execute(instruction, zeros("VECIN", 32), ramp("GM", 32), arch=3510)
    assert not outcome.text
    assert outcome.dst.tolist() == ramp("GM", 32).values.tolist()


@pytest.mark.parametrize(
    ("rule", "loops", "arch"),
    [
        ("field-range", (2, 1, 32, 48, 0, 0), 3510),
        ("overlapping-output", (2, 1, 32, 0, 0, 0), 3510),
        ("out-of-bounds", (2, 2, 0, 32, 0, 128), 3510),
        ("no-op", (2, 0, 32, 32, 0, 0), 3510),
        ("no-path", (2, 1, 32, 32, 0, 0), 2201),
    ],
)
def test_loop_mode_rules(rule, loops, arch):
    outcome = looped(
        IN, loops, lambda *both: asc.data_copy(*both, 16), zeros("VECIN", 64), ramp("GM", 64), arch
    )
    assert outcome.rules == {rule}


def nddma(*lists, value=0):
    return asc.NdDmaParams(asc.NdDmaLoopInfo(*lists), value)


@pytest.mark.parametrize(
    ("rule", "params", "position", "dtype"),
    [
        ("field-range", nddma([1, 4], [2, 3], [3, 2]), "VECIN", "float16"),
        (None, nddma([1, 4], [3, 2], [2, 3]), "VECIN", "float16"),
        ("overlapping-output", nddma([1, 4], [1, 0], [3, 2]), "VECIN", "float16"),
        ("field-range", nddma([1], [1], [4], [256]), "VECIN", "float16"),
        (None, nddma([1], [1], [4], [255]), "VECIN", "float16"),
        ("padding-limit", nddma([1], [1], [4], [1], value=1), "VECIN", "int64"),
        ("gm-out-of-bounds", nddma([200], [1], [4]), "VECIN", "float16"),
        ("no-op", nddma([1], [1], [0]), "VECIN", "float16"),
        ("no-path", nddma([1], [1], [4]), "A1", "float16"),
        ("no-path", asc.Dn2NzParams(1, 16, 16, 0, 16, 16, 1, 0), "VECIN", "float16"),
        ("overlapping-output", asc.Dn2NzParams(1, 16, 32, 0, 16, 15, 1, 0), "A1", "float16"),
        ("field-range", asc.Dn2NzParams(1, 1, 16, 0, 16, 16, 0, 0), "A1", "float16"),
        ("unsupported-dtype", asc.Dn2NzParams(1, 4, 4, 0, 16, 16, 1, 0), "A1", "int64"),
    ],
)
def test_rules(rule, params, position, dtype):
    tensors = zeros(position, 512, dtype), ramp("GM", 512, dtype)
    assert copy(*tensors, params, arch=3510).rules == ({rule} if rule else set())


@pytest.mark.parametrize(("position", "transposes"), [("A2", False), ("A2", True), ("B2", False)])
def test_load_data_with_stride_spaces_the_columns(position, transposes):
    matrix = np.arange(32 * 48).reshape(32, 48).astype("f2")
    in_l1 = Tensor("A1", matrix.reshape(32, 3, 16).swapaxes(0, 1).ravel())
    params = asc.LoadData3DParamsV2(
        l1_h=1, l1_w=32, channel_size=48, k_extension=48, m_extension=32, en_transpose=transposes
    )

    def instruction(to, origin):
        asc.set_load_data_repeat_with_stride(asc.LoadDataRepeatParamWithStride(dst_stride=5))
        asc.load_data_with_stride(to, origin, params)

    expected = np.zeros(15 * 256)
    stored = matrix.T if transposes or position == "B2" else matrix
    for i, j in np.ndindex(stored.shape):
        expected[j // 16 * 5 * 256 + 16 * i + j % 16] = stored[i, j]
    dst = zeros(position, 15 * 256)
    outcome = execute(instruction, dst, in_l1, arch=3510)
    assert not outcome.text
    assert outcome.dst.tolist() == expected.tolist()
    assert "no-path" in execute(instruction, dst, in_l1).rules

    def with_the_map_in_its_register(to, origin):
        asc.set_load_data_repeat_with_stride(asc.LoadDataRepeatParamWithStride(dst_stride=5))
        asc.set_fmatrix(params.l1_h, params.l1_w, params.pad_list, asc.FmatrixMode.FMATRIX_LEFT)
        keeps_map = asc.IsResetLoad3dConfig(False, True)
        asc.load_data_with_stride(to, origin, replace(params, l1_h=1, l1_w=1), default_config=keeps_map)

    assert execute(with_the_map_in_its_register, dst, in_l1, arch=3510).dst.tolist() == expected.tolist()
    unset = execute(lambda *both: asc.load_data_with_stride(*both, params), dst, in_l1, arch=3510)
    assert "load-unset-register" in unset.rules
