"""The 950's own calls from C++, against numpy and against their Python twins."""

import ml_dtypes
import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.ascendc.kit import assert_twins, kernel

At, Event, Pipe = asc.TPosition, asc.HardEvent, asc.PipeID
CHIP = "950PR_9589"


def check(twin, *args, kind=asc.KernelType.AIV_ONLY, **keywords):
    cpp = kernel("arch3510.asc", twin.name)
    assert not assert_twins(cpp, twin, *args, chip=CHIP, kernel_type=kind, **keywords).findings


@asc.jit
def order(event):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


@asc.jit
def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def transpose_and_pad(x: asc.GlobalAddress, y: asc.GlobalAddress):
    tile = asc.LocalTensor(asc.float32, At.VECCALC, 0, 64)
    mutex = asc.alloc_mutex_id()
    asc.mutex_lock(Pipe.PIPE_MTE2, mutex)
    loops = asc.NdDmaLoopInfo((6, 1), (1, 8), (5, 6), (1, 2), (2, 0))
    asc.data_copy(tile, in_gm(x), asc.NdDmaParams(loops), asc.NdDmaConfig(True))
    asc.mutex_unlock(Pipe.PIPE_MTE2, mutex)
    asc.mutex_lock(Pipe.PIPE_MTE3, mutex)
    asc.data_copy(in_gm(y), tile, 64)
    asc.mutex_unlock(Pipe.PIPE_MTE3, mutex)
    asc.release_mutex_id(mutex)


def test_nddma_under_a_mutex():
    x, y = np.arange(30, dtype="f4").reshape(5, 6), np.zeros((8, 8), "f4")
    check(transpose_and_pad, x, y)
    assert (y == np.pad(x.T, ((2, 0), (1, 2)), "edge")).all()


@asc.jit
def gather_in_loops(x: asc.GlobalAddress, y: asc.GlobalAddress):
    pairs = asc.LocalTensor(asc.float32, At.VECCALC, 0, 48)
    parted = asc.LocalTensor(asc.float32, At.VECCALC, 256, 48)
    asc.set_loop_mode_para(asc.LoopModeParams(3, 2, 160, 32, 480, 96), asc.DataCopyMVType.OUT_TO_UB)
    rows = asc.DataCopyExtParams(4, 8, 32, 0, 0)
    asc.data_copy_pad(pairs, in_gm(x), rows, asc.DataCopyPadExtParams(asc.float32), compact=True)
    asc.reset_loop_mode_para(asc.DataCopyMVType.OUT_TO_UB)
    order(Event.MTE2_V)
    asc.de_interleave(parted, parted[24:], pairs, 48)
    asc.subs(parted, 1000.0, parted, 24)
    order(Event.V_MTE3)
    asc.data_copy(in_gm(y), parted, 48)


def test_loop_mode_and_vector_calls():
    x, y = np.arange(240, dtype="f4").reshape(24, 10), np.zeros((2, 24), "f4")
    check(gather_in_loops, x, y)
    assert (y == [1000 - x[:, 0], x[:, 1]]).all()


@asc.jit
def scaled_product(
    a: asc.GlobalAddress, b: asc.GlobalAddress, scales: asc.GlobalAddress, c: asc.GlobalAddress, _: int
):
    half_of_c = asc.LocalTensor(asc.float32, At.VECCALC, 0, 512)
    if asc.ascend_is_aic():
        a1, b1 = asc.LocalTensor(a.dtype, At.A1, 0, 2048), asc.LocalTensor(a.dtype, At.B1, 2048, 2048)
        s1 = asc.LocalTensor(scales.dtype, At.A1, 4096, 128)
        a2, b2 = asc.LocalTensor(a.dtype, At.A2, 1024, 2048), asc.LocalTensor(a.dtype, At.B2, 2048, 2048)
        sums = asc.LocalTensor(asc.float32, At.CO1, 0, 1024)
        asc.data_copy(a1, in_gm(a), asc.Dn2NzParams(1, 32, 64, 0, 32, 32, 1, 0))
        asc.data_copy(b1, in_gm(b), asc.Nd2NzParams(1, 32, 64, 0, 64, 32, 1, 0))
        asc.data_copy(s1, in_gm(scales), 128)
        order(Event.MTE2_MTE1)
        window = asc.LoadData2DParamsV2(0, 0, 2, 2, 2, 2)
        asc.load_data(a2, a1, s1, window, asc.LoadData2DMxParams(0, 0, 2, 1, 1, 1))
        asc.load_data(b2, b1, s1, window, asc.LoadData2DMxParams(2, 0, 2, 1, 1, 1))
        order(Event.MTE1_M)
        asc.mmad_mx(sums, a2, b2, asc.MmadParams(32, 32, 64))
        order(Event.M_FIX)
        asc.fixpipe(half_of_c, sums, asc.FixpipeParamsArch3510(32, 32, 32, 32, dual_dst_ctl=1))
        asc.cross_core_set_flag(1, 4, Pipe.PIPE_FIX)
        asc.cross_core_set_flag(17, 4, Pipe.PIPE_FIX)
    else:
        asc.cross_core_wait_flag(1, 4, Pipe.PIPE_MTE3)
        asc.data_copy(in_gm(c)[512 * asc.get_sub_block_idx() :], half_of_c, 512)


@pytest.mark.parametrize("built_in", [0, 1])
def test_mx_product_into_both_ubs(built_in):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-4, 5, (2, 32, 64)).astype(ml_dtypes.float8_e4m3fn)
    exponents, c = rng.integers(125, 130, (2, 32, 2), "u1"), np.zeros((32, 32), "f4")
    scales = exponents.view(ml_dtypes.float8_e8m0fnu)
    check(scaled_product, a.T.copy(), b, scales, c, built_in, kind=asc.KernelType.MIX_AIC_1_2)
    left, right = np.array([a, b], "f8") * 2.0 ** (exponents.astype(int) - 127).repeat(32, axis=2)
    assert (c == left @ right.T).all()


def test_ub_to_l1_and_transposed_output():
    x, y = np.random.default_rng(0).integers(-4, 5, (16, 16)).astype("f2"), np.zeros((16, 16), "f4")
    assert not npusim.simulate(kernel("arch3510.asc", "product_from_ub"), x, y, chip=CHIP).findings
    assert (x.astype("f4") @ x == y.T).all()


def test_a_tensor_may_be_placed_through_its_address_fields():
    x = np.arange(16, dtype="i4")
    assert not npusim.simulate(kernel("arch3510.asc", "placed_by_hand"), x, chip=CHIP).findings
    assert x.tolist() == [*range(8, 16), 96, 32, *range(10, 16)]


@pytest.mark.parametrize(
    ("word", "waits", "faults"),
    [(767, 1, set()), (768, 1, {"out-of-bounds"}), (0, 0, {"undefined-scalar", "core-race"})],
)
def test_the_cores_of_a_block_share_the_ssbuffer(word, waits, faults):
    y = np.zeros(32, "u4")
    run = npusim.simulate(kernel("arch3510.asc", "passes_a_word"), y, word, waits, chip=CHIP, blocks=2)
    assert {finding.rule for finding in run.findings} == faults
    assert faults or y[::16].tolist() == [100, 102]


@asc.jit
def count_blocks(words: asc.GlobalAddress):
    asc.atomic_max(words + 1, asc.atomic_add(words, 1 << 40))


def test_scalar_atomics_keep_64_bits():
    words = np.array([2**63 + 1, 0], "u8")
    check(count_blocks, words, blocks=3)
    assert words.tolist() == [2**63 + 1 + (3 << 40), 2**63 + 1 + (2 << 40)]


def test_subnormals_are_flushed_unless_a_setting_keeps_them():
    x = np.repeat(np.array([-12, -12, 2**-20, 2**-10], "f2"), 16)
    npusim.simulate(kernel("arch3510.asc", "subnormals"), x, chip=CHIP)
    assert x[:48:16].tolist() == [0, np.float16(np.exp(-12)), 0] and x[16] > 0


@pytest.mark.parametrize("divisor", [1, 7, 64, 2**31 - 1])
def test_magic_numbers_divide_and_the_saturation_strategy_is_bit_60(divisor):
    out = np.zeros(6, np.uint64)
    assert npusim.simulate(kernel("arch3510.asc", "small_helpers"), out, divisor, chip="950PR_9589").ok
    for bits, (magic, shift) in zip((32, 64), out[:4].reshape(2, 2).tolist(), strict=True):
        numbers = [0, divisor - 1, divisor, 1000, 2 ** (bits - 1) - 1]
        assert [n + (n * magic >> bits) >> shift for n in numbers] == [n // divisor for n in numbers]
    assert out[4:].tolist() == [0, 1]
