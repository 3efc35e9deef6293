"""The Matmul library's templates, formats, policies and batch layouts, against numpy."""

import numpy as np
import pytest

import npusim.asc as asc
from npusim.tensors.dtypes import pack_nibbles
from tests.asc.matmul_kit import (
    MDL,
    NZ,
    UB,
    all_at_once,
    assert_clean,
    in_gm,
    launch,
    numbers,
    operands,
    retyped,
    set_inputs,
    tile_by_tile,
    tiling_of,
    times,
    to_nz,
    ub_tensor,
)

both_chips = pytest.mark.parametrize("chip", ["910B1", "950PR_9589"])
SLABS = {"step_k_a": 1, "step_k_b": 1}
Layout, Policy = asc.LayoutMode, asc.MatmulPolicy


@pytest.mark.parametrize("template", ["do_basic_block", "do_special_basic_block", "do_ib_share_norm"])
def test_the_relatives_of_norm(template):
    a, b, c = operands(64, 64, 64)
    assert_clean(launch(a, b, c, tiling_of(64, 64, 64), config={"do_norm": False, template: True}))
    np.testing.assert_array_equal(c, times(a, b))


@pytest.mark.parametrize(
    ("config", "fields"),
    [
        ({"do_special_mdl": True}, {"step_n": 2, "depth_b1": 2}),
        ({"schedule_type": asc.ScheduleType.OUTER_PRODUCT}, {"step_n": 2, "depth_b1": 4}),
    ],
    ids=["special MDL", "outer product"],
)
def test_two_tiles_to_a_step_share_their_load_of_a(config, fields):
    turns = []

    def steps(mm, t):
        set_inputs(mm, t)
        turns.extend(mm.get_tensor_c(t.c) for _ in mm.iterate())

    a, b, c = operands(64, 96, 64)  # 2 x 3 tiles: in each row, a pair and one alone
    bias, tiling = numbers(96, np.float32), tiling_of(64, 96, 64, is_bias=1, **SLABS | fields)
    run = launch(a, b, c, tiling, steps, bias=bias, config=config, matmul_cube_only=True)
    assert_clean(run)
    np.testing.assert_array_equal(c, times(a, b) + bias)
    assert (len(turns), run.traffic["L1->L0A"]) == (4, 2 * a.nbytes)


@pytest.mark.parametrize(("policy", "keep"), [("TrianUpper", np.triu), ("TrianLower", np.tril)])
def test_a_triangle_skips_the_other_tiles(policy, keep):
    a, b, c = operands(96, 48, 32)
    tiling = tiling_of(96, 48, 32, (32, 16, 32))
    assert_clean(launch(a, b, c, tiling, matmul_policy=Policy[f"{policy}MatmulPolicy"]))
    np.testing.assert_array_equal(c, times(a, b) * np.kron(keep(np.ones((3, 3))), np.ones((32, 16))))


def test_partial_output_gives_each_step_along_k():
    def steps(mm, t):
        set_inputs(mm, t)
        for number in mm.iterate():
            mm.get_tensor_c(t.c[number * 1024 :], en_sequential_write=True)

    a, b, _ = operands(64, 32, 96)
    c, config = np.zeros((2, 3, 32, 32), np.float32), MDL | {"is_partial_output": True}
    assert_clean(launch(a, b, c, tiling_of(64, 32, 96, **SLABS), steps, config=config))
    np.testing.assert_array_equal(
        c, np.einsum("uikp,kpj->ukij", a.reshape(2, 32, 3, 32), b.reshape(3, 32, 32))
    )


def test_each_block_starts_its_k_loop_at_another_slab():
    def steps(mm, t):
        set_inputs(mm, t)
        mm.iterate_all(t.c[asc.get_block_idx() * 256 :])

    # 2048 x 8192 = 2 ** 24 swallows a 1 in float32, so the sum tells in which order its terms came.
    a, b = np.zeros((16, 48), np.float16), np.zeros((48, 16), np.float16)
    a[0, ::16], b[::16, 0] = (2048, 1, -2048), (8192, 1, 8192)
    c, tiling = np.zeros((3, 16, 16), np.float32), tiling_of(16, 16, 48, (16,) * 3, used_core_num=3, **SLABS)
    config = MDL | {"enable_kdim_reorder_load": True}
    assert_clean(launch(a, b, c, tiling, steps, config=config, blocks=3, matmul_cube_only=True))
    assert c[:, 0, 0].tolist() == [0, 1, 1]


@pytest.mark.parametrize(("last", "found"), [(True, ["register-not-reset"]), (False, [])])
def test_hf32_outlives_the_object(last, found):
    def steps(mm, t):
        mm.set_hf32(True)
        all_at_once(mm, t)
        mm.set_hf32(last)

    run = launch(*operands(16, 16, 16, np.float32), tiling_of(16, 16, 16), steps, matmul_cube_only=True)
    assert [finding.rule for finding in run.findings] == found


def test_hf32_and_relu():
    def steps(mm, t):
        mm.set_hf32(True)
        all_at_once(mm, t)

    a, c = np.full((16, 16), 1 + 2.0**-15, np.float32), np.zeros((16, 16), np.float32)
    b = np.diag([1, -1] * 8).astype(np.float32)
    assert_clean(
        launch(a, b, c, tiling_of(16, 16, 16), steps, config={"enable_relu": True}, chip="950PR_9589")
    )
    np.testing.assert_array_equal(c, np.tile([1, 0], (16, 8)))


@both_chips
def test_rows_of_nd_align_are_padded_with_zeros(chip):
    a, b, _ = operands(20, 45, 32)
    c, bias, types = (
        np.ones((20, 48), np.float32),
        numbers(45, np.float32),
        {"c": {"format": asc.CubeFormat.ND_ALIGN}},
    )
    assert_clean(launch(a, b, c, tiling_of(20, 45, 32, is_bias=1), bias=bias, types=types, chip=chip))
    np.testing.assert_array_equal(c, np.pad(times(a, b) + bias, ((0, 0), (0, 3))))


@both_chips
def test_channel_split_gives_bands_of_8(chip):
    a, b, _ = operands(48, 56, 32)
    c, config = to_nz(np.zeros((48, 56), np.float32)), {"is_enable_channel_split": True}
    assert_clean(
        launch(a, b, c, tiling_of(48, 56, 32), config=config, types={"c": {"format": NZ}}, chip=chip)
    )
    np.testing.assert_array_equal(c, to_nz(times(a, b).astype(np.float32)))


@both_chips
def test_a_scalar_a_sums_the_rows_of_b(chip):
    def steps(mm, t):
        mm.set_tensor_a(2.0)
        mm.set_tensor_b(t.b)
        mm.iterate_all(t.c)

    a, b, c = operands(1, 48, 80)
    types = {"a": {"format": asc.CubeFormat.SCALAR}}
    assert_clean(launch(a, b, c, tiling_of(1, 48, 80, (1, 32, 32)), steps, types=types, chip=chip))
    np.testing.assert_array_equal(c[0], 2 * b.sum(axis=0))


@pytest.mark.parametrize("turn_b", [False, True])
def test_int4(turn_b):
    def steps(mm, t):
        mm.set_tensor_a(retyped(t.a, asc.int4))
        mm.set_tensor_b(retyped(t.b, asc.int4), turn_b)
        mm.iterate_all(t.c)

    a, b, c = operands(40, 104, 200, np.int8)
    types = {"a": {"dtype": asc.int4}, "b": {"dtype": asc.int4, "is_trans": turn_b}}
    stored = pack_nibbles(a), pack_nibbles(b.T.copy() if turn_b else b)
    assert_clean(launch(*stored, c, tiling_of(40, 104, 200, (32, 64, 128)), steps, types=types))
    np.testing.assert_array_equal(c, times(a, b))


def test_the_caller_may_own_l0c():
    def steps(mm, t):
        queue = asc.TQue(asc.TPosition.CO1, 1)
        t.pipe.init_buffer(queue, 1, 32 * 64 * 4)
        l0c = queue.alloc_tensor(asc.float32)
        set_inputs(mm, t)
        for first in (0, 1024):
            next(iter(mm.iterate(local_c_matrix=l0c[first:])))
        queue.enque(l0c)
        asc.fixpipe(t.c, queue.deque(asc.float32), asc.FixpipeParamsV220(64, 32, 32, 64))
        queue.free_tensor(l0c)

    a, b, c = operands(32, 64, 64)
    types, config = {"c": {"position": asc.TPosition.CO1, "format": NZ}}, {"en_unit_flag": False}
    assert_clean(
        launch(a, b, c, tiling_of(32, 64, 64), steps, types=types, config=config, matmul_cube_only=True)
    )
    np.testing.assert_array_equal(c, times(a, b))


@both_chips
def test_each_vector_core_keeps_its_a_in_tscm(chip):
    def steps(mm, t):
        queue, first = asc.TQueBind(asc.TPosition.GM, asc.TPosition.TSCM, 1), asc.get_block_idx() * 48 * 64
        t.pipe.init_buffer(queue, 1, 48 * 64 * 2)
        a = queue.alloc_tensor(asc.float16)
        asc.data_copy(a, t.a[first:], asc.Nd2NzParams(1, 48, 64, 0, 64, 48, 1, 0))
        queue.enque(a)
        mm.set_tensor_a(queue.deque(asc.float16))
        mm.set_tensor_b(t.b)
        mm.iterate_all(t.c[first:])
        queue.free_tensor(a)

    a, b, c = operands(96, 64, 64)
    types = {"a": {"position": asc.TPosition.TSCM, "format": NZ}}
    run = launch(a, b, c, tiling_of(48, 64, 64, used_core_num=2), steps, types=types, chip=chip)
    assert_clean(run)
    np.testing.assert_array_equal(c, times(a, b))
    assert run.traffic["GM->L1"] == a.nbytes + 4 * b.nbytes


def test_a_tiling_that_reaches_an_input_in_l1():
    def steps(mm, t):
        mm.set_tensor_a(asc.LocalTensor(asc.float16, asc.TPosition.A1, 0, 1024))
        mm.set_tensor_b(t.b)
        mm.iterate_all(t.c)

    run = launch(*operands(32, 32, 32), tiling_of(32, 32, 32), steps, matmul_cube_only=True)
    assert "matmul-l1-taken" in [finding.rule for finding in run.errors]


@pytest.mark.parametrize("second_is_fake", [False, True])
def test_two_callers_fetch_a_shared_b_once(second_is_fake):
    def steps(mm, t):
        first = asc.get_block_idx() * 32 * 64
        mm.set_tensor_a(t.a[first:])
        mm.set_tensor_b(t.b)
        mm.iterate_all(t.c[first:], fake_msg=second_is_fake and first > 0)

    a, b, c = operands(64, 64, 64)
    run = launch(a, b, c, tiling_of(32, 64, 64, used_core_num=2), steps, types={"b": {"ib_share": True}})
    assert_clean(run)
    rows = 32 if second_is_fake else 64
    np.testing.assert_array_equal(c, np.pad(times(a, b)[:rows], ((0, 64 - rows), (0, 0))))
    assert run.traffic["GM->L1"] == 2 * a[:rows].nbytes + b.nbytes


@both_chips
@pytest.mark.parametrize("dual_master", [False, True])
def test_one_product_serves_both_vector_cores_when_a_and_b_are_shared(chip, dual_master):
    def steps(mm, t):
        if asc.ascend_is_aiv():  # each brings half of A, so the cube must wait for both
            half, first = ub_tensor(t, t.a.dtype, 512), asc.get_block_idx() * 512
            asc.data_copy(half, t.extra[first:], 512)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(t.a[first:], half, 512)
        set_inputs(mm, t)
        mm.iterate_all(t.c, en_atomic=1)
        if asc.ascend_is_aiv():
            asc.data_copy(ub_tensor(t, t.c.dtype, 1024), t.c, 1024)

    a, b, c = operands(32, 32, 32)
    types, config = {name: {"ib_share": True} for name in "ab"}, {"enable_mix_dual_master": dual_master}
    tiling = tiling_of(32, 32, 32, used_core_num=2)
    assert_clean(
        launch(np.zeros_like(a), b, c, tiling, steps, extra=a, types=types, config=config, chip=chip)
    )
    np.testing.assert_array_equal(c, times(a, b))


def test_a_tile_goes_to_gm_and_to_ub():
    def steps(mm, t):
        tile = ub_tensor(t, t.c.dtype, 1024)
        set_inputs(mm, t)
        for _ in mm.iterate():
            mm.get_tensor_c(t.c, optional_tensor=tile)
            assert mm.get_offset_c() == (0, 0, 0, 32, 32)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(t.extra, tile, 1024)

    a, b, c = operands(32, 32, 32)
    copy = c.copy()
    assert_clean(launch(a, b, c, tiling_of(32, 32, 32), steps, extra=copy))
    np.testing.assert_array_equal([c, copy], [times(a, b)] * 2)


@pytest.mark.parametrize("cube_only", [False, True])
def test_callbacks_replace_the_copies(cube_only):
    def copy_b(l1, gm, row, column, k, n, pitch, first):  # B starts `first` rows down
        source = in_gm(gm)[(first + row * 32) * pitch + column * 32 :]
        asc.data_copy(l1.reinterpret_cast(asc.float16), source, asc.Nd2NzParams(1, k, n, 0, pitch, 32, 1, 0))

    def with_relu(gm, l0c, p, pitch, first):
        rows = p.burst_len // 2
        params = asc.FixpipeParamsV220(p.ori_n_size, rows, rows, p.dst_stride, relu_en=True, unit_flag=3)
        asc.fixpipe(in_gm(gm), l0c.reinterpret_cast(asc.float32), params)

    def steps(mm, t):
        mm.set_user_def_info(48)
        mm.set_self_define_data(5)
        all_at_once(mm, t)

    a, b, c = numbers((48, 64)), numbers((69, 48)), np.zeros((48, 48), np.float32)
    callbacks = asc.adv.MatmulCallBackFunc(with_relu, None, copy_b)
    assert_clean(
        launch(a, b, c, tiling_of(48, 48, 64), steps, callbacks=callbacks, matmul_cube_only=cube_only)
    )
    np.testing.assert_array_equal(c, times(a, b[5:]).clip(0))


@pytest.mark.parametrize(("chip", "loads_of_a"), [("910B1", 1), ("950PR_9589", 4)])
def test_a_static_tiling_wins_and_may_keep_a_in_l0(chip, loads_of_a):
    config = asc.adv.MatmulConfig(
        single_core_m=32, single_core_n=128, single_core_k=64, basic_m=32, basic_n=32, basic_k=64
    )
    a, b, c = operands(32, 128, 64)
    static, unusable = (
        asc.adv.get_matmul_api_tiling(config, None, None, None),
        asc.adv.TCubeTiling(used_core_num=1),
    )
    run = launch(a, b, c, unusable, tile_by_tile, config=static, chip=chip)
    assert_clean(run)
    np.testing.assert_array_equal(c, times(a, b))
    assert (run.traffic["GM->L1"], run.traffic["L1->L0A"]) == (a.nbytes + b.nbytes, loads_of_a * a.nbytes)


def laid_out(batch, layout):
    """`batch` has the axes b, n, g, s and d."""
    order = {Layout.BSNGD: (0, 3, 1, 2, 4), Layout.SBNGD: (3, 0, 1, 2, 4), Layout.BNGS1S2: (0, 1, 2, 3, 4)}
    return batch.transpose(order[layout]).copy()


def axes_of(a, b, c):
    fields = {}
    for name, matrix in (("a", a), ("b", b), ("c", c)):
        names = ("b", "n", "g", "s1", "s2") if name == "c" else "bngsd"
        fields |= {f"{name}_layout_info_{axis}": size for axis, size in zip(names, matrix.shape, strict=True)}
    return fields


@pytest.mark.parametrize(
    ("inputs", "result", "heads_of_b", "sums"),
    [
        (Layout.BSNGD, Layout.BSNGD, (2, 3), False),
        (Layout.SBNGD, Layout.BNGS1S2, (2, 1), False),
        (Layout.BNGS1S2, Layout.SBNGD, (1, 3), False),
        (Layout.BSNGD, Layout.BSNGD, (2, 3), True),
    ],
)
def test_batches_of_heads_broadcast_and_sum_along_g(inputs, result, heads_of_b, sums):
    def steps(mm, t):
        set_inputs(mm, t)
        mm.iterate_batch(t.c, 6, int(np.prod(heads_of_b)), False)

    a, b = numbers((1, 2, 3, 20, 32)), numbers((1, *heads_of_b, 40, 32), seed=1)
    expected = times(a, b.swapaxes(3, 4))
    expected = expected.sum(axis=2, keepdims=True) if sums else expected
    bias = numbers((*expected.shape[:3], 1, 40), np.float32)
    types = {"a": {"layout": inputs}, "b": {"layout": inputs, "is_trans": True}, "c": {"layout": result}}
    tiling = tiling_of(20, 40, 32, is_bias=1, **axes_of(a, b, expected))
    c = np.zeros(laid_out(expected, result).shape, np.float32)
    assert_clean(launch(laid_out(a, inputs), laid_out(b, inputs), c, tiling, steps, bias=bias, types=types))
    np.testing.assert_array_equal(c, laid_out(expected + bias, result))


@pytest.mark.parametrize("sync", [True, False])
def test_several_batches_go_to_the_workspace(sync):
    def steps(mm, t):
        set_inputs(mm, t)
        mm.set_workspace(t.extra)
        mm.iterate_n_batch(2, 2, 2, False, sync=sync)
        part = ub_tensor(t, t.c.dtype, 1024)
        for first in (0, 1024):
            if sync:
                asc.data_copy(part, t.extra[first:], 1024)
            else:
                mm.get_batch_tensor_c(part, 2, 2)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(t.c[first:], part, 1024)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    a, b = numbers((2, 1, 2, 16, 48)), numbers((2, 1, 2, 32, 48))
    expected = times(a, b.swapaxes(3, 4))
    types = {name: {"layout": Layout.BSNGD, "is_trans": name == "b"} for name in "abc"}
    types["c"]["position"] = UB
    c, tiling = np.zeros((2, 16, 1, 2, 32), np.float32), tiling_of(16, 32, 48, **axes_of(a, b, expected))
    stored = laid_out(a, Layout.BSNGD), laid_out(b, Layout.BSNGD)
    assert_clean(launch(*stored, c, tiling, steps, extra=c.copy(), types=types, config={"is_n_batch": True}))
    np.testing.assert_array_equal(c, laid_out(expected, Layout.BSNGD))


@pytest.mark.parametrize(("shape", "base_k", "step_k"), [((48, 80, 256), 64, 2), ((20, 48, 192), 128, 1)])
def test_a_sparse_b_keeps_two_of_every_four(shape, base_k, step_k):
    m, n, k = shape
    a, kept, bias = numbers((m, k), np.int8), numbers((n, k // 2), np.int8), numbers(n, np.int32)
    places = np.sort(np.random.default_rng(0).random((n, k // 4, 4)).argsort()[..., :2])
    b = np.zeros((n, k // 4, 4), np.int8)
    np.put_along_axis(b, places, kept.reshape(places.shape), axis=2)
    index = ((places - [0, 1]).reshape(n, -1, 4) << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8)

    def steps(mm, t):
        mm.set_sparse_index(t.extra)
        all_at_once(mm, t)

    c, slabs = (
        np.zeros((m, n), np.int32),
        dict.fromkeys(("step_k_a", "step_k_b", "depth_a1", "depth_b1"), step_k),
    )
    tiling, types = (
        tiling_of(m, n, k, (32, 32, base_k), is_bias=1, **slabs),
        {"b": {"is_trans": True, "is_sparse": True}},
    )
    assert_clean(launch(a, kept, c, tiling, steps, bias=bias, extra=to_nz(index, 8), types=types, config=MDL))
    np.testing.assert_array_equal(c, times(a, b.reshape(n, k).T) + bias)
