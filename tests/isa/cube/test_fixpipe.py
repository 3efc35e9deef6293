import struct
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
import npusim.asc as asc
from tests.isa.copies.bench import Tensor, execute, ramp, zeros
from tests.isa.copies.reference import bytes_of

Q = asc.QuantModes
ND, NZ = asc.FixpipeConfig.cfg_row_major, asc.FixpipeConfig.cfg_nz()
MODES = [
    (Q.NoQuant, "float32", "float32"),
    (Q.NoQuant, "int32", "int32"),
    (Q.F322F16, "float32", "float16"),
    (Q.F322BF16, "float32", "bfloat16"),
    (Q.DEQF16, "int32", "float16"),
    (Q.VDEQF16, "int32", "float16"),
    (Q.QF322B8_PRE, "float32", "int8"),
    (Q.VQF322B8_PRE, "float32", "uint8"),
    (Q.REQ8, "int32", "uint8"),
    (Q.VREQ8, "int32", "int8"),
]


def parameter(scale, offset=0, signed=False, shift=None):
    bits = struct.unpack("I", struct.pack("f", scale))[0]
    return bits | offset % 512 << 37 | signed << 46 | (0 if shift is None else 1 << 36 | shift - 1 << 32)


def converted(x, p, result, scale, offset):
    x = max(x, 0) if p.relu_en else x
    if p.quant_pre > Q.F322BF16:
        x *= scale
    if result in ("int8", "uint8"):
        limits = np.iinfo(result)
        return min(max(round(min(max(x, -256), 255)) + offset, limits.min), limits.max)
    return x


def places(p, nd, size):
    """(dst index, src index, column) of each element."""
    group = 8 if p.is_channel_split else 32 if size == 1 else 16
    for t, i, j in product(range(p.nd_num), range(p.m_size), range(p.n_size)):
        width = min(group, p.n_size - j // group * group)
        in_nz = j // group * p.dst_stride * 32 // size + i * width + j % group
        origin = 256 * t * p.src_nd_stride + 16 * (j // 16 * p.src_stride + i) + j % 16
        yield t * p.dst_nd_stride + i * p.dst_stride + j if nd else in_nz, origin, j


def compare(p, nd, source, result):
    size = npusim.DataType.of(result).bits // 8
    elements = list(places(p, nd, size))
    per_column = p.quant_pre.name.startswith("V")
    scales = [(0.25 + j % 5 / 8, j % 7 - 3) if per_column else (0.375, -3) for j in range(p.n_size)]
    words = [parameter(scale, offset, result == "int8") | 0x1FFF for scale, offset in scales]
    p.deq_scalar = 0 if per_column else words[0]
    dst = ramp("GM", max(to for to, _, _ in elements) + 9, result)
    values = np.random.default_rng(0).integers(-4000, 4000, max(i for _, i, _ in elements) + 1) / 4
    src, expected = Tensor("CO1", values.astype(source)), dst.values.copy()
    for to, origin, j in elements:
        expected[to] = converted(src.values[origin].item(), p, result, *scales[j])
    workspace = [Tensor("A1", np.array(words, "u8"))] if per_column else []
    outcome = execute(lambda *operands: asc.fixpipe(*operands, p, ND if nd else NZ), dst, src, *workspace)
    assert not outcome.text
    assert outcome.dst.tolist() == expected.tolist()
    assert outcome.touched(0, writes=True) == bytes_of((to for to, _, _ in elements), size)
    assert outcome.touched(1, writes=False) == bytes_of((origin for _, origin, _ in elements), 4)
    assert all(footprint.pattern is not None for footprint in outcome.plan.writes)


@given(
    st.sampled_from(MODES),
    st.integers(1, 50),
    st.integers(1, 18),
    st.integers(1, 2),
    st.integers(0, 3),
    st.booleans(),
)
def test_rows(mode, n, m, matrices, spare, relu):
    pitch = n + spare
    compare(
        asc.FixpipeParamsV220(n, m, m + spare, pitch, mode[0], 0, matrices, 3, m * pitch + 1, relu),
        True,
        *mode[1:],
    )


@given(st.sampled_from(MODES), st.integers(1, 5), st.integers(1, 18), st.integers(0, 3), st.booleans())
def test_fractals(mode, groups, m, spare, relu):
    compare(
        asc.FixpipeParamsV220(16 * groups, m, m + spare, 2 * m + spare, mode[0], relu_en=relu),
        False,
        *mode[1:],
    )


@pytest.mark.parametrize("nd", [True, False])
@pytest.mark.parametrize("mode", MODES)
def test_every_mode(mode, nd):
    compare(asc.FixpipeParamsV220(48, 3, 16, 48, mode[0]), nd, *mode[1:])


@pytest.mark.parametrize("n", [8, 16, 40])
def test_channel_split(n):
    compare(asc.FixpipeParamsV220(n, 5, 16, 6, is_channel_split=True), False, "float32", "float32")


def test_the_shift_narrows_to_int16_first():
    src = Tensor("CO1", np.array([1000, -1001, 1 << 20, -(1 << 20)], "i4"))
    params = asc.FixpipeParamsV220(4, 1, 16, 4, Q.DEQF16, parameter(0.5, shift=2))
    outcome = execute(lambda dst, c: asc.fixpipe(dst, c, params), zeros("GM", 4), src)
    assert outcome.dst.tolist() == [125, -125.5, 16384, -16384]


@pytest.mark.parametrize(("mode", "result"), [(Q.NoQuant, "float32"), (Q.F322F16, "float16")])
def test_atomic_add(mode, result):
    def instruction(dst, src):
        asc.set_atomic_add(dst.dtype)
        asc.fixpipe(dst, src, params=asc.FixpipeParamsV220(19, 2, 2, 19, mode))

    dst, src = ramp("GM", 38, result), ramp("CO1", 64, "float32")
    outcome = execute(instruction, dst, src)
    matrix = src.values.reshape(2, 2, 16).swapaxes(0, 1).reshape(2, 32)[:, :19]
    assert outcome.dst.tolist() == (dst.values + matrix.ravel()).tolist()
    assert outcome.plan.atomic


def test_data_copy_is_the_same_instruction_with_its_scale_in_a_register():
    def instruction(dst, src):
        asc.set_fix_pipe_pre_quant_flag(parameter(0.5))
        asc.data_copy(
            dst, src, intri_params=asc.DataCopyCO12DstParams(32, 2, 32, 3, Q.DEQF16, 1, nz2nd_en=True)
        )

    src = Tensor("CO1", np.arange(-20, 76, dtype="i4"))
    matrix = src.values.reshape(2, 3, 16).swapaxes(0, 1)[:2].ravel()
    assert execute(instruction, zeros("GM", 64), src).dst.tolist() == (np.maximum(matrix, 0) / 2).tolist()


def test_data_copy_takes_scales_per_column_from_the_fixpipe_buffer():
    def instruction(dst, src, _):
        asc.data_copy(dst, src, asc.DataCopyCO12DstParams(16, 1, 1, 1, Q.VDEQF16))

    src, scales = (
        ramp("CO1", 16, "int32"),
        Tensor("C2PIPE2GM", np.array([parameter(j) for j in range(16)], "u8")),
    )
    assert (
        execute(instruction, zeros("A1", 16), src, scales).dst.tolist()
        == (src.values * np.arange(16)).tolist()
    )


def attempt(to="GM", result="float32", config=ND, arch=2201, offset=0, portability=False, **fields):
    params = asc.FixpipeParamsV220(
        **{"n_size": 16, "m_size": 16, "src_stride": 16, "dst_stride": 32} | fields
    )
    tensors = zeros(to, 2048, result), ramp("CO1", 512, "float32", offset)
    return execute(
        lambda dst, src: asc.fixpipe(dst, src, params, config=config),
        *tensors,
        arch=arch,
        portability=portability,
    )


HALF = {"result": "float16", "quant_pre": Q.F322F16}
BYTES = {"result": "int8", "quant_pre": Q.QF322B8_PRE}
TWO = {"nd_num": 2, "src_nd_stride": 1, "dst_nd_stride": 512}
SPLIT = {"is_channel_split": True, "config": NZ}

LIMITS = [
    ("no-op", {"m_size": 1}, {"m_size": 0}),
    ("field-range", {"n_size": 4095}, {"n_size": 4096}),
    ("field-range", {"m_size": 8192}, {"m_size": 8193}),
    ("field-range", {"dst_stride": 1}, {"dst_stride": 0}),
    ("field-range", {"n_size": 24}, {"n_size": 24, "config": NZ}),
    ("field-range", SPLIT | {"n_size": 24}, SPLIT | {"n_size": 20}),
    ("field-range", TWO, TWO | {"src_nd_stride": 0}),
    ("field-range", TWO | {"src_nd_stride": 512}, TWO | {"src_nd_stride": 513}),
    ("field-range", TWO, TWO | {"dst_nd_stride": 0}),
    ("field-range", {}, {"unit_flag": 1}),
    ("misaligned", {"offset": 16}, {"offset": 8}),
    ("out-of-bounds", {"n_size": 32}, {"n_size": 32, "src_stride": 17}),
    ("overlapping-output", {"dst_stride": 16}, {"dst_stride": 15}),
    ("overlapping-output", {"n_size": 32, "config": NZ}, {"n_size": 32, "config": NZ, "dst_stride": 31}),
    ("dtype-mismatch", HALF, {"result": "float16"}),
    ("no-path", {"arch": 3002}, {"arch": 2002}),
    ("no-path", {"to": "VECIN", "arch": 3510}, {"to": "VECIN"}),
    ("fixpipe-options", SPLIT, SPLIT | HALF),
    ("fixpipe-options", SPLIT, SPLIT | {"config": ND}),
    ("fixpipe-options", HALF | {"to": "A1", "config": NZ}, HALF | {"to": "A1"}),
    ("fixpipe-options", {"to": "A1", "config": NZ, "arch": 3510}, {"to": "A1", "config": NZ}),
    ("fixpipe-options", BYTES, BYTES | {"quant_pre": Q.VQF322B8_PRE}),
    (
        "quant-parameter",
        BYTES | {"deq_scalar": parameter(1, signed=True)},
        BYTES | {"deq_scalar": parameter(1)},
    ),
    (
        "quant-parameter",
        BYTES | {"deq_scalar": parameter(2, signed=True)},
        BYTES | {"deq_scalar": 2 | 1 << 46},
    ),
    ("pyasc-fixpipe-target", {"portability": True}, {"to": "A1", "portability": True}),
]


@pytest.mark.parametrize(("rule", "inside", "outside"), LIMITS)
def test_limits(rule, inside, outside):
    assert rule not in attempt(**inside).rules
    assert rule in attempt(**outside).rules


def test_results_reach_ub():
    outcome = attempt(to="VECIN", arch=3510, dst_stride=16)
    assert outcome.dst[:256].tolist() == outcome.tensors[1][:256].tolist()


def test_a_scale_given_as_a_float_is_explained():
    with pytest.raises(npusim.errors.InputError, match="holds bits"):
        attempt(**BYTES, deq_scalar=0.5)
