"""The contract of the host tiling classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
import npusim.asc as asc
from npusim.asc.lib import host
from npusim.asc.runtime import config
from npusim.runtime.host import hosting
from tests.asc.matmul_kit import MDL, NZ, assert_clean, launch, numbers, tiling_of, times, to_nz

GM, UB, ND, TYPES = host.TPosition.GM, host.TPosition.VECCALC, host.CubeFormat.ND, host.DataType
SIZES = {TYPES.DT_INT8: 1, TYPES.DT_FLOAT16: 2, TYPES.DT_FLOAT: 4}
KIB = 1024


def tiler_for(m, n, k, dim=None, dtype=TYPES.DT_FLOAT16, c_at=GM, turned=(False, False), kind=None):
    kind = kind or (host.MultiCoreMatmulTiling if dim else host.MatmulApiTiling)
    tiler = kind(host.get_ascendc_platform())
    assert tiler.set_a_type(GM, ND, dtype, turned[0]) == tiler.set_b_type(GM, ND, dtype, turned[1]) == 0
    assert tiler.set_c_type(c_at, ND, TYPES.DT_FLOAT) == tiler.set_org_shape(m, n, k) == 0
    assert tiler.set_shape(-1, -1, -1) == tiler.set_buffer_space(-1, -1, -1) == 0
    if dim:
        assert tiler.set_dim(dim) == 0
    return tiler


def filled(tiler):
    tiling = asc.adv.TCubeTiling()
    assert tiler.get_tiling(tiling) == 0
    return tiling


def ceil(a, b):
    return -(-a // b)


def test_parts_of_a_padded_result_have_all_its_rows_and_start_on_a_block():
    tiler = tiler_for(128, 7 * 1097, 128, dim=24)
    assert tiler.set_c_type(GM, host.CubeFormat.ND_ALIGN, TYPES.DT_FLOAT) == 0
    t = filled(tiler)
    assert (t.single_core_m, t.single_core_n % 8) == (128, 0)
    assert t.used_core_num > 12


def assert_valid_on_910b(t, size):
    a_tile, b_tile, k_tiles = (
        t.base_m * t.base_k * size,
        t.base_n * t.base_k * size,
        ceil(t.single_core_k, t.base_k),
    )
    assert t.base_m % 16 == t.base_n % 16 == t.base_k % 16 == 0
    assert max(a_tile * t.db_l0a, b_tile * t.db_l0b) <= 64 * KIB
    assert t.base_m * t.base_n * 4 * t.db_l0c <= 128 * KIB
    assert t.is_bias * t.base_n * 4 <= KIB
    assert a_tile * t.depth_a1 + b_tile * t.depth_b1 + t.is_bias * t.base_n * 4 <= 512 * KIB
    for depth, step, step_k in ((t.depth_a1, t.step_m, t.step_k_a), (t.depth_b1, t.step_n, t.step_k_b)):
        assert depth / (step * step_k) in (1, 2)
        assert step == 1 or step_k >= k_tiles


def own_block(mm, t):
    """Caller c takes the block that scripts give it."""
    tiling, caller = t.tiling, asc.get_block_idx()
    down, across = ceil(tiling.m, tiling.single_core_m), ceil(tiling.n, tiling.single_core_n)
    row, column = caller % down * tiling.single_core_m, caller // down % across * tiling.single_core_n
    first_k = caller // (down * across) * tiling.single_core_k
    mm.set_tensor_a(t.a[row * tiling.k_a + first_k :])
    mm.set_tensor_b(t.b[first_k * tiling.n + column :])
    mm.set_tail(
        min(tiling.single_core_m, tiling.m - row),
        min(tiling.single_core_n, tiling.n - column),
        min(tiling.single_core_k, tiling.k_a - first_k),
    )
    mm.iterate_all(t.c[row * tiling.n + column :], en_atomic=int(tiling.single_core_k < tiling.k_a))


lengths = st.one_of(st.integers(1, 5000), st.integers(1, 300).map(lambda count: 16 * count))


@given(
    shape=st.tuples(lengths, lengths, lengths),
    dim=st.integers(1, 48),
    dtype=st.sampled_from(list(SIZES)),
    turned=st.tuples(st.booleans(), st.booleans()),
    in_ub=st.booleans(),
    bias=st.booleans(),
)
def test_the_contract(shape, dim, dtype, turned, in_ub, bias):
    tiler = tiler_for(*shape, dim, dtype, UB if in_ub else GM, turned)
    tiler.enable_bias(bias)
    t, (m, n, k) = filled(tiler), shape
    assert_valid_on_910b(t, SIZES[dtype])
    assert (t.m, t.n, t.k_a, t.k_b, t.single_core_k, t.is_bias) == (m, n, k, k, k, bias)
    down, across = ceil(m, t.single_core_m), ceil(n, t.single_core_n)
    assert t.used_core_num == down * across <= dim
    assert tiler.get_core_num() == (t.used_core_num, down, across)
    assert tiler.get_single_shape() == (t.single_core_m, t.single_core_n, k)
    assert (tiler.get_base_m(), tiler.get_base_n(), tiler.get_base_k()) == (t.base_m, t.base_n, t.base_k)
    if m % 16 == n % 16 == 0 and (m % 32 == 0 or n % 32 == 0 or dim % 2 or in_ub):
        assert m % t.single_core_m == n % t.single_core_n == 0
        assert t.single_core_m % t.base_m == t.single_core_n % t.base_n == 0
    if dim % 2 == 0 and (m % 32 == 0 or n % 32 == 0 or (max(m, n) > 16 and not in_ub)):
        assert t.used_core_num % 2 == 0
    if in_ub:
        assert (t.iterate_order, t.step_n) == (0, 1)
        assert 2 * t.base_m * t.base_n * 4 <= 184 * KIB


@pytest.mark.parametrize("chip", ["910B1", "950PR_9589"])
@pytest.mark.parametrize(("shape", "dim"), [((256, 192, 320), 8), ((101, 67, 530), 6), ((1, 320, 64), 4)])
@pytest.mark.parametrize("template", [{}, MDL], ids=["norm", "mdl"])
def test_a_tiling_runs_in_either_template(chip, shape, dim, template):
    m, n, k = shape
    with hosting():
        config.set_platform("Model", chip)
        tiling = filled(tiler_for(m, n, k, dim))
        a, b, c = numbers((m, k)), numbers((k, n)), np.zeros((m, n), np.float32)
        assert_clean(launch(a, b, c, tiling, own_block, config=template, blocks=tiling.used_core_num // 2))
    np.testing.assert_array_equal(c, times(a, b))


def test_it_beats_a_plain_tiling_with_the_advised_tile():
    a, c = npusim.empty((1024, 1024), "float16"), npusim.empty((1024, 1024), "float32")
    unused = np.zeros(8, np.float32)
    plain = tiling_of(1024, 1024, 1024, (128, 256, 64), depth_a1=2, depth_b1=2)
    ours, theirs = (
        launch(a, a, c, tiling, bias=unused, extra=unused, matmul_cube_only=True).time_us
        for tiling in (filled(tiler_for(1024, 1024, 1024)), plain)
    )
    assert ours < theirs


def test_the_platform_sets_the_room():
    with hosting():
        config.set_platform("Model", "950PR_9589")
        assert tiler_for(256, 256, 256).set_fix_split(256, 256, -1) == 0
    assert tiler_for(256, 256, 256).set_fix_split(256, 256, -1) == -1
    assert host.PlatformAscendCManager.get_instance("Ascend910B4").chip.name == "910B4"


@pytest.mark.parametrize(
    ("m", "n", "single"), [(1024, 640, (512, 640)), (768, 256, (768, 128)), (256, 128, (256, 128))]
)
def test_a_fixed_split_is_honoured_and_leaves_no_remainder(m, n, single):
    tiler = tiler_for(m, n, 256, 2, c_at=UB)
    assert tiler.set_fix_split(256, 128, -1) == tiler.set_traverse(host.MatrixTraverse.FIRSTM) == 0
    t = filled(tiler)
    assert (t.base_m, t.base_n, t.single_core_m, t.single_core_n, t.step_n) == (256, 128, *single, 1)


def test_firstn_mirrors_the_order():
    tiler = tiler_for(2048, 2048, 64, c_at=UB)
    tiler.set_matmul_config_params(traverse_in=host.MatrixTraverse.FIRSTN)
    assert (filled(tiler).iterate_order, filled(tiler).step_m) == (1, 1)


def test_budgets_are_kept():
    tiler = tiler_for(1024, 1024, 1024, c_at=UB)
    tiler.set_buffer_space(40 * KIB, 64 * KIB, 32 * KIB)
    t = filled(tiler)
    assert (t.base_m * t.depth_a1 + t.base_n * t.depth_b1) * t.base_k * 2 <= 40 * KIB
    assert 2 * t.base_m * t.base_n * 4 <= 32 * KIB


def test_a_part_of_wider_matrices():
    tiler = tiler_for(1, 1, 1)
    tiler.set_org_shape(512, 384, 200, 100)
    tiler.set_shape(64, -1, 96)
    t = filled(tiler)
    assert (t.m, t.n, t.k_a, t.k_b) == (512, 384, 200, 100)
    assert (t.used_core_num, t.single_core_m, t.single_core_n, t.single_core_k) == (1, 64, 384, 96)


def test_single_shapes_can_be_fixed_bounded_and_aligned():
    fixed, bounded, aligned = (tiler_for(960, 960, 64, 24) for _ in range(3))
    fixed.set_single_shape(100, 480, -1)
    bounded.set_single_range(max_m=64, min_n=500)
    aligned.set_align_split(320, 64, -1)
    assert (filled(fixed).used_core_num, fixed.get_single_shape()) == (20, (100, 480, 64))
    assert filled(bounded).single_core_m <= 64 < 500 <= filled(bounded).single_core_n
    assert filled(aligned).single_core_m % 320 == filled(aligned).single_core_n % 64 == 0


def test_split_k():
    tiler = tiler_for(16, 16, 4096, 8)
    assert filled(tiler).used_core_num == 1
    tiler.enable_multi_core_split_k(True)
    tiling = filled(tiler)
    assert (tiling.used_core_num, tiling.single_core_k) == (8, 512)
    a, b, c = numbers((16, 4096)), numbers((4096, 16)), np.zeros((16, 16), np.float32)
    assert_clean(launch(a, b, c, tiling, own_block, blocks=8, matmul_cube_only=True))
    np.testing.assert_array_equal(c, times(a, b))


def test_the_kernels_types_win_over_the_tilers():
    tiling = filled(tiler_for(128, 256, 256))
    a, b, c = (
        numbers((128, 256), np.float32),
        numbers((256, 256), np.float32),
        np.zeros((128, 256), np.float32),
    )
    assert [finding.rule for finding in launch(a, b, c, tiling).findings] == ["matmul-tiling-capacity"]
    np.testing.assert_array_equal(c, times(a, b))


def test_nz_int8():
    tiler = tiler_for(96, 160, 224)
    tiler.set_a_type(GM, host.CubeFormat.NZ, TYPES.DT_INT8, False)
    tiler.set_b_type(GM, host.CubeFormat.NZ, TYPES.DT_INT8, False)
    a, b, c = numbers((96, 224), np.int8), numbers((224, 160), np.int8), np.zeros((96, 160), np.int32)
    assert_clean(launch(to_nz(a), to_nz(b), c, filled(tiler), types={name: {"format": NZ} for name in "ab"}))
    np.testing.assert_array_equal(c, times(a, b))


@pytest.mark.parametrize("kind", [host.MultiCoreMatmulTiling, host.BatchMatmulTiling])
def test_a_batch_goes_to_one_caller(kind):
    tiler = tiler_for(64, 256, 32, kind=kind)
    assert tiler.set_batch_info_for_normal(2, 4, 64, 256, 32) == 0
    t = filled(tiler)
    assert (t.used_core_num, t.single_core_m, t.single_core_n, t.batch_num) == (1, 64, 256, 4)
    assert (t.a_layout_info_b, t.b_layout_info_s, t.c_layout_info_b, t.c_layout_info_s2) == (2, 256, 4, 256)


@pytest.mark.parametrize(
    ("setter", "arguments", "words"),
    [
        ("set_fix_split", (256, 256, -1), "no base tile fits"),
        ("set_fix_split", (128, 16, -1), "a caller has only 100"),
        ("set_fix_split", (24, 16, -1), "multiple of 16"),
        ("set_buffer_space", (100,), "100 B of L1"),
        ("set_single_shape", (16, -1, -1), "more than the 4 callers"),
        ("set_single_shape", (-1, -1, 32), "enable_multi_core_split_k"),
    ],
)
def test_a_failure_is_logged_and_leaves_the_tiling_alone(setter, arguments, words, caplog):
    tiler, tiling = tiler_for(100 if "100" in words else 512, 512, 64, 4), asc.adv.TCubeTiling(m=7)
    getattr(tiler, setter)(*arguments)
    assert (tiler.get_tiling(tiling), tiling.m, tiler.get_core_num()) == (-1, 7, None)
    assert words in caplog.messages[-1]


def test_bad_input(caplog):
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    refusals = [
        tiler.set_dim(0),
        tiler.set_org_shape(0, 1, 1),
        tiler.set_shape(1, -2, 1),
        tiler.set_a_type(GM, ND, TYPES.DT_STRING, False),
        tiler.set_buffer_space(-2),
        tiler.set_a_layout(1, 0, 1, 1, 1),
        tiler.set_batch_num(-1),
        tiler.get_tiling(asc.adv.TCubeTiling()),
    ]
    assert refusals == [-1] * len(caplog.messages)
    with pytest.raises(npusim.InputError, match="whole numbers"):
        tiler.set_shape("1", 1, 1)
