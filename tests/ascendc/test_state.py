"""Registers, sparse products and lists of tensors from C++."""

import numpy as np

import npusim
import npusim.asc as asc
from tests.ascendc.kit import assert_twins, kernel, line_of, rules
from tests.isa.cube.test_fixpipe import parameter
from tests.isa.cube.test_sparse import sparse_matrix
from tests.runtime.sync_kit import PIPE, POS, TYPE, gm, ramp, zeros


@asc.jit
def saturating(x, y):
    row = asc.LocalTensor(asc.float16, POS.VECCALC, 0, 16)
    asc.data_copy(row, gm(x), 16)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    asc.set_saturation_flag(not asc.get_saturation_flag())
    asc.add(row, row, row, 16, 1, asc.BinaryRepeatParams())
    asc.pipe_barrier(PIPE.PIPE_ALL)
    asc.set_atomic_add(asc.float16)
    asc.data_copy(gm(y), row, 16 + gm(x).get_size())


def test_registers_give_the_same_bytes_and_warnings():
    x, y = np.arange(16, dtype="f2") * 4096, np.zeros(16, "f2")
    run = assert_twins(kernel("state.asc", "saturating"), saturating, x, y)
    assert y.tolist() == np.minimum(np.arange(16) * 8192, 65504).tolist()
    assert rules(run) == ["register-not-reset", "register-not-set", "size-not-given"]
    lines = {finding.rule: finding.location.line for finding in run.findings}
    assert lines["register-not-reset"] == line_of("state.asc", "SetAtomicAdd")
    assert lines["register-not-set"] == line_of("state.asc", "Add(row")
    assert not any("_" in finding.message for finding in run.findings)


@asc.jit(kernel_type=TYPE.AIC_ONLY)
def sparse(packed, c):
    staged = asc.LocalTensor(asc.int8, POS.A1, 0, 1792)
    a, b = asc.LocalTensor(asc.int8, POS.A2, 0, 1024), asc.LocalTensor(asc.int8, POS.B2, 0, 512)
    sums, scales = (
        asc.LocalTensor(asc.int32, POS.CO1, 0, 256),
        asc.LocalTensor(asc.uint64, POS.C2PIPE2GM, 128, 16),
    )
    asc.data_copy(staged, gm(packed), 1792)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    asc.load_data(a, staged, asc.LoadData2DParams(0, 2, 1))
    asc.load_data_with_sparse(
        b, staged[1024], staged[1664].reinterpret_cast(asc.uint8), asc.LoadData2DParams()
    )
    asc.data_copy(scales, staged[1536].reinterpret_cast(asc.uint64), 16)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    asc.mmad_with_sparse(sums, a, b, asc.MmadParams(16, 16, 64, unit_flag=3))
    asc.set_fix_pipe_config(scales)
    asc.set_fixpipe_nz2nd_flag(1, 0, 0)
    rows = asc.DataCopyCO12DstParams(16, 16, 16, 16, asc.QuantModes.VDEQF16, nz2nd_en=True, unit_flag=3)
    asc.data_copy(gm(c), sums, rows)


def test_a_sparse_product_with_scales_in_their_buffer():
    rng, scales = np.random.default_rng(0), 2.0 ** -np.arange(2, 18)
    a, (whole, kept, index) = rng.integers(-9, 9, (16, 64), "i1"), sparse_matrix(64, 16, rng)
    parts = (
        a.reshape(16, 2, 32).swapaxes(0, 1),
        kept.T,
        np.array([parameter(scale) for scale in scales], "u8"),
        (index.T.reshape(-1, 4) << np.arange(0, 8, 2)).sum(1).astype("u1"),
    )
    packed, c = (
        np.frombuffer(bytearray(b"".join(part.tobytes() for part in parts)), "i1"),
        np.zeros((16, 16), "f2"),
    )
    assert rules(assert_twins(kernel("state.asc", "sparse"), sparse, packed, c)) == []
    assert c.tolist() == (a.astype("i4") @ whole * scales).astype("f2").tolist()


def test_a_list_of_tensors():
    tensors, y = npusim.tensor_list(ramp(8).reshape(2, 4), -ramp(15).reshape(5, 3)), zeros(6)
    assert rules(npusim.simulate(kernel("state.asc", "describe"), tensors, y)) == []
    assert y.tolist() == [2, 4, 1, 5, 3, -1]
