"""What the Matmul library does only on the 950: MX scales, 8-bit floats, columns, and the direct paths to UB."""

import ml_dtypes
import numpy as np
import pytest

import npusim.asc as asc
from npusim.asc.lib import host
from npusim.tensors.dtypes import pack_nibbles
from tests.asc.matmul_kit import (
    MDL,
    NZ,
    UB,
    all_at_once,
    assert_clean,
    launch,
    numbers,
    operands,
    retyped,
    set_inputs,
    tiling_of,
    times,
    ub_tensor,
)

CHIP, ND = "950PR_9589", asc.CubeFormat.ND
E4M3, E5M2, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn


def stored_scales(exponents, layout):
    """`exponents` has a row for each row of A, or for each column of B."""
    pairs = exponents.reshape(len(exponents), -1, 2)
    if layout == "nz":
        return pairs.reshape(-1, 16, *pairs.shape[1:]).transpose(0, 2, 1, 3).ravel()
    return (pairs if layout == "along k" else pairs.transpose(1, 0, 2)).ravel()


def run_mx(shape, dtype, turned, layouts, tiling, **options):
    m, n, k = shape
    a, b, c = operands(m, n, k, dtype)
    groups, element = -(-k // 64) * 2, asc.float4_e2m1 if dtype is E2M1 else None
    of_a, of_b = (numbers((lines, groups), np.int64, seed=2) for lines in (m, n))
    scales = [stored_scales(each + 127, layout) for each, layout in zip((of_a, of_b), layouts, strict=True)]
    scales_turned = layouts[0] == "across", layouts[1] != "across"

    def steps(mm, t):
        mm.set_tensor_a(retyped(t.a, element or t.a.dtype), turned[0])
        mm.set_tensor_b(retyped(t.b, element or t.b.dtype), turned[1])
        mm.set_tensor_scale_a(retyped(t.extra, asc.float8_e8m0), scales_turned[0])
        mm.set_tensor_scale_b(retyped(t.extra[len(scales[0]) :], asc.float8_e8m0), scales_turned[1])
        mm.iterate_all(t.c)

    types = {
        name: {"is_trans": turn, "scale_format": NZ if layout == "nz" else ND, "scale_is_trans": True}
        | ({"dtype": element} if element else {})
        for name, turn, layout in zip("ab", turned, layouts, strict=True)
    }
    stored = [matrix.T.copy() if turn else matrix for matrix, turn in zip((a, b), turned, strict=True)]
    stored = [pack_nibbles(matrix) for matrix in stored] if element else stored
    extra = np.concatenate(scales).astype(np.uint8)
    run = launch(
        *stored, c, tiling, steps, extra=extra, types=types, chip=CHIP, matmul_cube_only=True, **options
    )
    assert_clean(run)
    factors_a, factors_b = (np.repeat(2.0**each, 32, axis=1)[:, :k] for each in (of_a, of_b))
    np.testing.assert_array_equal(c, (a.astype(float) * factors_a) @ (b.astype(float) * factors_b.T))
    return run


@pytest.mark.parametrize("dtype", [E4M3, E2M1])
@pytest.mark.parametrize(
    ("shape", "turned", "layouts"),
    [
        ((80, 112, 256), (False, True), ("nz", "nz")),
        ((70, 90, 150), (False, False), ("along k", "across")),
        ((70, 90, 150), (True, True), ("across", "along k")),
    ],
)
def test_mx_scales_in_every_layout_with_ragged_edges(dtype, shape, turned, layouts):
    run_mx(shape, dtype, turned, layouts, tiling_of(*shape, (64, 64, 128)))


def test_mx_type_para_keeps_the_scales_of_several_slabs():
    def traffic(factors):
        fields = {"step_k_a": 1, "step_k_b": 1, "depth_a1": 2, "depth_b1": 2, "mx_type_para": factors}
        tiling = tiling_of(32, 64, 256, (32, 32, 64), **fields)
        return run_mx((32, 64, 256), E5M2, (False, True), ("nz", "nz"), tiling, config=MDL).traffic["GM->L1"]

    assert traffic(0x01010101) - traffic(0x01010104) == 32 * 256 // 32  # A's scales, once instead of twice


@pytest.mark.parametrize(("dtype", "name"), [(E4M3, "DT_FLOAT8_E4M3FN"), (E2M1, "DT_FLOAT4_E2M1")])
def test_the_host_tiles_for_mx(dtype, name):
    tiler, tiling = (
        host.MatmulApiTiling(host.PlatformAscendCManager.get_instance(CHIP)),
        asc.adv.TCubeTiling(),
    )
    tiler.set_a_type(host.TPosition.GM, ND, host.DataType[name])
    tiler.set_b_type(host.TPosition.GM, ND, host.DataType[name])
    tiler.set_org_shape(48, 176, 1000)
    tiler.set_mad_type(host.MatrixMadType.MXMODE)
    assert tiler.get_tiling(tiling) == 0
    run_mx((48, 176, 1000), dtype, (False, False), ("along k", "across"), tiling, config=MDL)


def test_two_kinds_of_float8_into_a_scaled_bfloat16():
    def steps(mm, t):
        mm.set_quant_scalar(int(np.float32(0.5).view(np.uint32)))
        all_at_once(mm, t)

    a, b, c = numbers((40, 70), E4M3), numbers((70, 50), E5M2), np.zeros((40, 50), ml_dtypes.bfloat16)
    assert_clean(launch(a, b, c, tiling_of(40, 50, 70), steps, chip=CHIP))
    np.testing.assert_array_equal(c, (times(a, b) / 2).astype(c.dtype))


@pytest.mark.parametrize("turned", [False, True])
def test_column_major(turned):
    a, b, _ = operands(40, 50, 70)
    c, types = (
        np.zeros((50, 40), np.float32),
        {name: {"format": asc.CubeFormat.COLUMN_MAJOR} for name in "abc"},
    )
    types["a"]["is_trans"] = types["b"]["is_trans"] = turned
    stored = (a, b) if turned else (a.T.copy(), b.T.copy())
    assert_clean(launch(*stored, c, tiling_of(40, 50, 70), types=types, chip=CHIP))
    np.testing.assert_array_equal(c.T, times(a, b))


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_rows_in_ub_are_whole_blocks_apart(dtype):
    def steps(mm, t):
        b = ub_tensor(t, t.b.dtype, padded.size)
        asc.data_copy(b, t.b, padded.size)
        mm.set_tensor_a(t.a)
        mm.set_tensor_b(b)
        mm.iterate_all(t.c)

    a, b, c = operands(31, 61, 47, dtype)
    padded, types = np.pad(b, ((0, 0), (0, 3))), {"b": {"position": UB}}
    run = launch(a, padded, c, tiling_of(31, 61, 47, (16, 48, 32)), steps, types=types, chip=CHIP)
    assert_clean(run)
    np.testing.assert_array_equal(c, times(a, b))
    assert run.traffic.get("UB->L1", 0) == (
        b.nbytes if dtype is np.float16 else 0
    )  # 48 int8 end inside a block


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("axis", "MN")
def test_each_vector_core_gets_half_of_a_tile(axis, sync):
    def steps(mm, t):
        half = ub_tensor(t, t.c.dtype, 512)
        set_inputs(mm, t)
        for number in mm.iterate(sync=sync):
            mm.get_tensor_c(half, en_sequential_write=True)
            asc.data_copy(t.c[(2 * number + asc.get_block_idx()) * 512 :], half, 512)

    a, b, _ = operands(64, 32, 48)
    types = {"a": {"ib_share": True}, "b": {"ib_share": True}, "c": {"position": UB}}
    c, policy = np.zeros(2048, np.float32), asc.MatmulPolicy[f"Split{axis}MatmulPolicy"]
    run = launch(
        a, b, c, tiling_of(64, 32, 48, used_core_num=2), steps, types=types, matmul_policy=policy, chip=CHIP
    )
    assert_clean(run)
    expected = times(a, b) if axis == "M" else times(a, b).reshape(2, 32, 2, 16).transpose(0, 2, 1, 3)
    np.testing.assert_array_equal(c, expected.ravel())
    assert run.traffic["L0C->UB"] == c.nbytes
