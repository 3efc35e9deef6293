"""adv.Matmul's results and traffic, against numpy and against counts worked out by hand."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
import npusim.asc as asc
from tests.asc.matmul_kit import (
    MDL,
    NZ,
    UB,
    all_at_once,
    assert_clean,
    launch,
    numbers,
    operands,
    set_inputs,
    tile_by_tile,
    tiling_of,
    times,
    to_nz,
    ub_tensor,
)

both_chips = pytest.mark.parametrize("chip", ["910B1", "950PR_9589"])
both_modes = pytest.mark.parametrize("cube_only", [False, True], ids=["mixed", "cube only"])
BATCHED = {name: {"layout": asc.LayoutMode.NORMAL} for name in "abc"}


def scale_bits(scales):
    return np.asarray(scales, np.float32).view(np.uint32).astype(np.uint64)


@both_chips
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.int8])
@pytest.mark.parametrize(("turn_a", "turn_b"), [(False, False), (False, True), (True, False), (True, True)])
def test_types_and_transposes_with_ragged_edges(chip, dtype, turn_a, turn_b):
    a, b, c = operands(33, 45, 70, dtype)
    bias = numbers(45, c.dtype)
    types = {"a": {"is_trans": turn_a}, "b": {"is_trans": turn_b}}
    stored = a.T.copy() if turn_a else a, b.T.copy() if turn_b else b
    assert_clean(launch(*stored, c, tiling_of(33, 45, 70, is_bias=1), bias=bias, types=types, chip=chip))
    np.testing.assert_array_equal(c, times(a, b) + bias)


@settings(max_examples=30)
@given(data=st.data(), shape=st.tuples(*[st.integers(1, 80)] * 3), mdl=st.booleans(), cube_only=st.booleans())
def test_any_valid_tiling_gives_the_product(data, shape, mdl, cube_only):
    def draw(low, high):
        return data.draw(st.integers(low, high))

    base = [16 * draw(1, 3) for _ in "mnk"]
    k_tiles, streamed = -(-shape[2] // base[2]), draw(1, 2)
    fields = {"iterate_order": draw(0, 1), "db_l0a": draw(0, 2), "db_l0c": draw(0, 2)}
    for side, axis in ("am", "bn"):
        step, step_k = (draw(1, 3), k_tiles) if draw(0, 1) else (1, streamed)
        depth = step * step_k * draw(1, 2) if mdl else draw(1, 7)
        fields |= {f"depth_{side}1": depth, f"step_{axis}": step, f"step_k_{side}": step_k}
    config = {"en_unit_flag": draw(0, 1), "do_mte2_preload": draw(0, 2)} | (MDL if mdl else {})
    a, b, c = operands(*shape)
    steps = tile_by_tile if draw(0, 1) else all_at_once
    assert_clean(
        launch(a, b, c, tiling_of(*shape, base, **fields), steps, config=config, matmul_cube_only=cube_only)
    )
    np.testing.assert_array_equal(c, times(a, b))


@both_chips
@pytest.mark.parametrize("dtype", [np.float16, np.int8])
@pytest.mark.parametrize("turned", [False, True])
def test_nz_inputs(chip, dtype, turned):
    a, b, c = operands(64, 96, 128, dtype)
    types = {name: {"format": NZ, "is_trans": turned} for name in "ab"}
    stored = (to_nz(matrix.T if turned else matrix) for matrix in (a, b))
    assert_clean(launch(*stored, c, tiling_of(64, 96, 128), types=types, chip=chip))
    np.testing.assert_array_equal(c, times(a, b))


@pytest.mark.parametrize("n", [64, 53])
def test_nz_result_in_float16_with_a_float16_bias(n):
    a, b, _ = operands(40, n, 32)
    c, bias = to_nz(np.zeros((40, n), np.float16)), numbers(n)
    assert_clean(launch(a, b, c, tiling_of(40, n, 32, is_bias=1), bias=bias, types={"c": {"format": NZ}}))
    np.testing.assert_array_equal(c, to_nz((times(a, b) + bias).astype(np.float16)))


@both_modes
@pytest.mark.parametrize(("mode", "combine"), [(1, np.add), (2, np.maximum), (3, np.minimum)])
def test_atomics(cube_only, mode, combine):
    def steps(mm, t):
        set_inputs(mm, t)
        mm.iterate_all(t.c, en_atomic=mode)

    a, b, _ = operands(48, 48, 32)
    c = numbers((48, 48), np.float32)
    expected = combine(c, times(a, b))
    assert_clean(launch(a, b, c, tiling_of(48, 48, 32), steps, matmul_cube_only=cube_only))
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize("result", [np.float16, np.int8])
def test_quantised_results(per_column, result):
    scales = 2.0 ** -(np.arange(40) % 3 if per_column else np.ones(40))
    parameters = scale_bits(scales) | np.uint64(1 << 46)

    def steps(mm, t):
        if per_column:
            mm.set_quant_vector(t.extra)
        else:
            mm.set_quant_scalar(int(parameters[0]))
        all_at_once(mm, t)

    a, b, _ = operands(48, 40, 64, np.int8)
    c, expected = np.zeros((48, 40), result), times(a, b) * scales
    assert_clean(launch(a, b, c, tiling_of(48, 40, 64), steps, extra=parameters))
    np.testing.assert_array_equal(c, np.rint(expected).clip(-128, 127) if result == np.int8 else expected)


@pytest.mark.parametrize("n", [64, 53])
def test_nz_results_of_8_bits_have_bands_of_32(n):
    def steps(mm, t):
        mm.set_quant_vector(t.extra)
        all_at_once(mm, t)

    a, b, _ = operands(40, n, 48, np.int8)
    c, parameters = to_nz(np.zeros((40, n), np.int8)), scale_bits(np.ones(n)) | np.uint64(1 << 46)
    assert_clean(launch(a, b, c, tiling_of(40, n, 48), steps, extra=parameters, types={"c": {"format": NZ}}))
    np.testing.assert_array_equal(c, to_nz(times(a, b).clip(-128, 127).astype(np.int8)))


def test_shapes_set_in_the_kernel_pick_a_window():
    def steps(mm, t):
        mm.set_org_shape(64, 48, 80, 80, 100)
        mm.set_single_shape(40, 48, 80)
        mm.set_tail(-1, 7, 50)
        all_at_once(mm, t)

    a, b, _ = operands(64, 48, 80)
    c = np.zeros((64, 100), np.float32)
    assert_clean(launch(a, b, c, tiling_of(0, 0, 0), steps))
    np.testing.assert_array_equal(c, np.pad(times(a[:40, :50], b[:50, :7]), ((0, 24), (0, 93))))


def test_disable_bias_restarts_without_it():
    def steps(mm, t):
        set_inputs(mm, t)
        for _ in mm.iterate():
            mm.get_tensor_c(t.extra)
        assert list(mm.iterate()) == []
        mm.disable_bias()
        for _ in mm.iterate():
            mm.get_tensor_c(t.c)

    a, b, c = operands(48, 32, 32)
    bias, biased = numbers(32, np.float32), c.copy()
    assert_clean(launch(a, b, c, tiling_of(48, 32, 32, is_bias=1), steps, bias=bias, extra=biased))
    np.testing.assert_array_equal([c, biased], [times(a, b), times(a, b) + bias])


@both_modes
def test_partial_sums_add_up_in_l0c_and_take_the_bias_once(cube_only):
    def steps(mm, t):
        mm.set_bias(t.bias)
        for first, depth in ((0, 64), (64, 16)):
            mm.set_tail(tail_k=depth)
            mm.set_tensor_a(t.a[first:])
            mm.set_tensor_b(t.b[first * 32 :])
            assert list(mm.iterate(en_partial_sum=first > 0)) == [0]
        mm.get_tensor_c(t.c)

    a, b, c = operands(32, 32, 80)
    bias = numbers(32, np.float32)
    assert_clean(
        launch(a, b, c, tiling_of(32, 32, 80, is_bias=1), steps, bias=bias, matmul_cube_only=cube_only)
    )
    np.testing.assert_array_equal(c, times(a, b) + bias)


@pytest.mark.parametrize(
    ("fields", "config", "order"),
    [
        ({}, {}, "00 10 01 11 02 12"),
        ({"step_n": 2}, {}, "00 01 10 11 02 12"),
        ({"iterate_order": 1}, {}, "00 01 02 10 11 12"),
        ({"iterate_order": 1, "step_m": 2}, {}, "00 10 01 11 02 12"),
        ({"iterate_order": 1}, asc.adv.get_normal_config(), "00 10 01 11 02 12"),
    ],
)
def test_sequential_tiles_come_in_order_and_at_their_own_width(fields, config, order):
    def steps(mm, t):
        set_inputs(mm, t)
        for number in mm.iterate():
            mm.get_tensor_c(t.c[number * 1024 :], en_sequential_write=True)

    a, b, _ = operands(50, 70, 32)
    c = np.zeros((6, 1024), np.float32)
    assert_clean(launch(a, b, c, tiling_of(50, 70, 32, **fields), steps, config=config))
    for slot, (u, v) in zip(c, order.split(), strict=True):
        tile = times(a, b)[32 * int(u) :, 32 * int(v) :][:32, :32].ravel()
        np.testing.assert_array_equal(slot, np.pad(tile, (0, 1024 - tile.size)))


@pytest.mark.parametrize(
    ("fields", "config", "reads_of_a", "reads_of_b"),
    [
        ({}, {}, 4, 3),
        ({"depth_a1": 4, "depth_b1": 4}, {}, 4, 1),
        ({"depth_a1": 4, "depth_b1": 8, "step_n": 2}, {}, 2, 1),
        ({"depth_a1": 4, "depth_b1": 4, "iterate_order": 1}, {}, 1, 3),
        ({"depth_b1": 3}, {}, 4, 1 / 4 + 3 * 3 / 4),
        ({"depth_a1": 4, "depth_b1": 4, "step_k_a": 2, "step_k_b": 2}, MDL, 4, 3),
        ({"depth_a1": 4, "depth_b1": 16, "step_k_a": 4, "step_k_b": 4, "step_n": 4}, MDL, 1, 1),
    ],
)
def test_the_tiling_decides_the_traffic(fields, config, reads_of_a, reads_of_b):
    a, b, c = operands(96, 128, 128)  # 3 x 4 tiles, 4 deep
    traffic = launch(a, b, c, tiling_of(96, 128, 128, **fields), config=config).traffic
    assert traffic["GM->L1"] == reads_of_a * a.nbytes + reads_of_b * b.nbytes
    assert (traffic["L1->L0A"], traffic["L1->L0B"], traffic["L0C->GM"]) == (
        4 * a.nbytes,
        3 * b.nbytes,
        c.nbytes,
    )


def test_more_buffering_is_faster():
    a, b, c = (
        npusim.empty(shape, dtype)
        for shape, dtype in [((512, 512), "float16")] * 2 + [((512, 512), "float32")]
    )
    steps = [{"db_l0a": 1}, {"db_l0a": 1, "depth_a1": 2, "depth_b1": 2}, {"depth_a1": 2, "depth_b1": 8}]
    bias = np.zeros(8, np.float32)
    slow, middling, fast = (
        launch(a, b, c, tiling_of(512, 512, 512, (128, 256, 64), **fields), bias=bias, extra=bias).time_us
        for fields in steps
    )
    assert slow > middling > fast


def test_two_callers_take_turns_on_their_cube_core():
    def steps(mm, t):
        mm.set_tensor_a(t.a[asc.get_block_idx() * 128 * 256 :])
        mm.set_tensor_b(t.b)
        for _ in mm.iterate():  # with no end(), the second caller is served when the first has left
            mm.get_tensor_c(t.c[asc.get_block_idx() * 128 * 64 :])

    a, b, c = operands(256, 64, 256)
    one, two = (launch(a, b, c, tiling_of(128, 64, 256, used_core_num=callers), steps) for callers in (1, 2))
    assert_clean(two)
    np.testing.assert_array_equal(c, times(a, b))
    idle = launch(a, b, c, tiling_of(128, 64, 256, used_core_num=0))
    assert two.time_us - idle.time_us == pytest.approx(2 * (one.time_us - idle.time_us), rel=0.2)


@both_chips
def test_every_tensor_in_ub_and_reloaded(chip):
    def steps(mm, t):
        sizes = {"a": 32 * 48, "b": 48 * 64, "bias": 64, "c": 32 * 64}
        ub = {name: ub_tensor(t, getattr(t, name).dtype, 2 * count) for name, count in sizes.items()}
        for name in ("b", "bias"):
            asc.data_copy(ub[name], getattr(t, name), sizes[name])
        mm.set_tensor_b(ub["b"])
        mm.set_bias(ub["bias"])
        for half in range(2):
            asc.data_copy(ub["a"], t.a[half * sizes["a"] :], sizes["a"])
            mm.set_tensor_a(ub["a"])
            mm.iterate_all(ub["c"])
            asc.set_flag(asc.HardEvent.V_MTE3, 0)
            asc.wait_flag(asc.HardEvent.V_MTE3, 0)
            asc.data_copy(t.c[half * sizes["c"] :], ub["c"], sizes["c"])

    a, b, c = operands(64, 64, 48)
    bias, types = numbers(64, np.float32), {name: {"position": UB} for name in ("a", "b", "c", "bias")}
    run = launch(a, b, c, tiling_of(32, 64, 48, is_bias=1), steps, bias=bias, types=types, chip=chip)
    assert_clean(run)
    np.testing.assert_array_equal(c, times(a, b) + bias)
    if chip == "910B1":
        assert run.traffic["UB->GM"] == a.nbytes + b.nbytes + bias.nbytes + c.nbytes
    else:  # the inputs go straight to L1 for each product, and the result straight to UB
        assert run.traffic["UB->L1"] == a.nbytes + 2 * (b.nbytes + bias.nbytes)
        assert run.traffic["UB->GM"] == run.traffic["L0C->UB"] == c.nbytes


def test_partial_sums_of_an_input_that_is_reloaded_into_ub():
    def steps(mm, t):
        slab = ub_tensor(t, t.b.dtype, 32 * 32)
        for step in range(3):
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(slab, t.b[step * 32 * 32 :], 32 * 32)
            mm.set_tensor_a(t.a[step * 32 :])
            mm.set_tensor_b(slab)
            list(mm.iterate(en_partial_sum=step > 0))
        mm.get_tensor_c(t.c)

    a, b, c = operands(32, 32, 96)
    assert_clean(
        launch(a, b, c, tiling_of(32, 32, 96, single_core_k=32), steps, types={"b": {"position": UB}})
    )
    np.testing.assert_array_equal(c, times(a, b))


@pytest.mark.parametrize("workspace_bytes", [16 << 20, 64])
def test_tiles_gather_in_one_ub_tensor(workspace_bytes):
    def steps(mm, t):
        whole = ub_tensor(t, t.c.dtype, 64 * 64)
        set_inputs(mm, t)
        for _ in mm.iterate():
            mm.get_tensor_c(whole)
            asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(t.c, whole, 64 * 64)

    a, b, c = operands(64, 64, 32)
    run = launch(a, b, c, tiling_of(64, 64, 32), steps, workspace=np.zeros(workspace_bytes, np.uint8))
    assert [finding.rule for finding in run.findings] == ["matmul-workspace"] * (workspace_bytes == 64)
    np.testing.assert_array_equal(c, times(a, b))
    assert run.traffic["GM->UB"] == 4 * c.nbytes


@pytest.mark.parametrize("fetch", ["get_tensor_c", "async_get_tensor_c", "by hand"])
def test_asynchronous_iterate_parks_tiles_in_the_workspace(fetch):
    def steps(mm, t):
        tile = ub_tensor(t, t.c.dtype, 1024)
        mm.set_workspace(t.extra)
        set_inputs(mm, t)
        for number in mm.iterate(sync=False):
            if fetch == "by hand":
                asc.data_copy(tile, mm.get_tensor_c(sync=False), 1024)
            else:
                getattr(mm, fetch)(tile)
                mm.wait_get_tensor_c()
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
            asc.data_copy(t.c[number * 1024 :], tile, 1024)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        mm.end()

    a, b, c = operands(128, 32, 64)
    parking = c.copy()
    assert_clean(launch(a, b, c, tiling_of(128, 32, 64), steps, extra=parking, types={"c": {"position": UB}}))
    np.testing.assert_array_equal([c, parking], [times(a, b)] * 2)


@pytest.mark.parametrize("waits", [True, False])
def test_an_asynchronous_result_must_be_waited_for(waits):
    def steps(mm, t):
        set_inputs(mm, t)
        mm.iterate_all(t.c, sync=False, wait_iterate_all=True)
        if waits:
            mm.wait_iterate_all()
        asc.data_copy(ub_tensor(t, t.c.dtype, 64), t.c, 64)

    run = launch(*operands(32, 32, 32), tiling_of(32, 32, 32), steps)
    assert [finding.rule for finding in run.findings] == ([] if waits else ["core-race"])


@both_modes
def test_one_object_feeds_another(cube_only):
    def steps(mm, t):
        second = asc.adv.Matmul(
            t.types["a"], t.types["b"], t.types["c"], matmul_config=asc.adv.get_mdl_config()
        )
        asc.adv.register_matmul(t.pipe, t.workspace, second)
        second.init(tiling_of(48, 48, 48, (16, 16, 16), step_k_a=1, step_k_b=1))
        all_at_once(mm, t)
        if cube_only:
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        second.set_tensor_a(t.c)
        second.set_tensor_b(t.b)
        second.iterate_all(t.extra)

    a, b, c = operands(48, 48, 48, np.float32)
    final = c.copy()
    assert_clean(launch(a, b, c, tiling_of(48, 48, 48), steps, extra=final, matmul_cube_only=cube_only))
    np.testing.assert_array_equal(final, times(times(a, b), b))


@both_chips
@pytest.mark.parametrize(("of_a", "of_b"), [(3, 3), (4, 2), (1, 2)])
@pytest.mark.parametrize("turn_b", [False, True])
def test_batches_broadcast_and_load_each_matrix_once(chip, of_a, of_b, turn_b):
    def steps(mm, t):
        set_inputs(mm, t)
        mm.iterate_batch(t.c, of_a, of_b, False)

    results = max(of_a, of_b)
    a, b, bias = numbers((of_a, 40, 48)), numbers((of_b, 48, 64)), numbers((results, 1, 64), np.float32)
    c, types = np.zeros((results, 40, 64), np.float32), BATCHED | {"b": BATCHED["b"] | {"is_trans": turn_b}}
    stored = b.transpose(0, 2, 1).copy() if turn_b else b
    run = launch(a, stored, c, tiling_of(40, 64, 48, is_bias=1), steps, bias=bias, types=types, chip=chip)
    assert_clean(run)
    np.testing.assert_array_equal(c, times(a.repeat(results // of_a, 0), b.repeat(results // of_b, 0)) + bias)
    assert run.traffic["GM->L1"] == a.nbytes + b.nbytes + 2 * bias.nbytes


@pytest.mark.parametrize("mode", [asc.BatchMode.BATCH_LESS_THAN_L1, asc.BatchMode.BATCH_LARGE_THAN_L1])
def test_the_cube_only_batch_with_a_stride_and_one_bias(mode):
    def steps(mm, t):
        set_inputs(mm, t)
        mm.set_batch_num(2, 2)
        mm.iterate_batch(
            t.c, en_partial_sum=False, en_atomic=0, en_sequential_write=False, matrix_stride_a=2048
        )

    a, b, bias = numbers((4, 32, 32)), numbers((2, 32, 32)), numbers(32, np.float32)
    c, config = np.zeros((2, 32, 32), np.float32), {"is_bias_batch": False, "batch_mode": mode}
    tiling = tiling_of(32, 32, 32, is_bias=1)
    assert_clean(
        launch(a, b, c, tiling, steps, bias=bias, types=BATCHED, config=config, matmul_cube_only=True)
    )
    np.testing.assert_array_equal(c, times(a[::2], b) + bias)


@pytest.mark.parametrize("checked", [True, False])
def test_rows_more_than_65535_apart_need_intrinsics_check(checked):
    a, b, c = numbers((2, 70000)), numbers((32, 16)), np.zeros((2, 16), np.float32)
    run = launch(a, b, c, tiling_of(2, 16, 32, k_a=70000), config={"intrinsics_check": checked})
    assert ["intrinsics_check" in finding.message for finding in run.findings] == ([] if checked else [True])
    np.testing.assert_array_equal(c, times(a[:, :32], b))


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_type": asc.KernelType.MIX_AIC_1_1},
        {"kernel_type": asc.KernelType.AIC_ONLY},
        {"kernel_type": asc.KernelType.MIX_AIC_1_2, "matmul_cube_only": True},
        {"insert_sync": True},
        {"insert_sync": True, "matmul_cube_only": True},
        {"auto_sync": False},
        {"blocks": 30},
    ],
    ids=str,
)
def test_other_launches(options):
    a, b, c = operands(48, 48, 48)
    assert_clean(launch(a, b, c, tiling_of(48, 48, 48), **options))
    np.testing.assert_array_equal(c, times(a, b))


def test_a_step_with_no_depth_in_l1_takes_as_long_as_on_a_chip():
    """Row 950_lib_1core_256x256 of the published timings has 131,072 such steps, which mostly hit L2."""
    a, b, c, unused = (npusim.empty(shape, "float16") for shape in ((256, 8192), (256, 8192), (256, 256), 8))
    tiling = tiling_of(256, 256, 8192, (256, 256, 64), db_l0a=2, db_l0b=2)
    settings = {"chip": "950PR_9589", "kernel_type": "AIC_ONLY", "options": npusim.Options(warm_l2=True)}
    run = launch(a, b, c, tiling, types={"b": {"is_trans": True}}, bias=unused, extra=unused, **settings)
    assert run.time_us / 128 == pytest.approx(130_560 / 131_072, rel=0.1)
