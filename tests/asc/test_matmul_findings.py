"""What a user of adv.Matmul is told about a mistake: once, in the library's terms, and at their own line."""

import linecache

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.asc.matmul_kit import MDL, NZ, UB, all_at_once, launch, numbers, set_inputs, tiling_of, times

BATCHED = {name: {"layout": asc.LayoutMode.NORMAL} for name in "abc"}


def attempt(steps=all_at_once, tiling=None, result=np.float32, **options):
    a, b, c = numbers((64, 64)), numbers((64, 64), seed=1), np.zeros((64, 64), result)
    run = launch(a, b, c, tiling or tiling_of(64, 64, 64), steps, bias=np.zeros(64, result), **options)
    return run, np.array_equal(c, times(a, b))


def source(finding):
    return linecache.getline(finding.location.file, finding.location.line)


def assert_only(run, rule, words, call):
    (finding,) = run.findings
    assert finding.rule == rule
    assert words in finding.message
    assert call in source(finding)
    assert "npusim/asc/" not in finding.location.file


@pytest.mark.parametrize(
    ("base", "fields", "options", "rule", "words"),
    [
        ((128, 16, 144), {}, {}, "capacity", "36,864 B, twice that with db_l0a 0, but L0A has 65,536 B"),
        ((16, 256, 144), {"db_l0b": 1}, {}, "capacity", "73,728 B, but L0B has 65,536 B"),
        ((128, 128, 64), {"depth_a1": 17, "depth_b1": 16}, {}, "capacity", "540,672 B, but L1 has 524,288 B"),
        ((128, 256, 16), {"db_l0c": 2}, {"config": {"en_unit_flag": False}}, "capacity", "db_l0c 2"),
        ((32, 32, 24), {}, {}, "alignment", "base_k is 24, but must be a multiple of 16, such as 32"),
        ((32, 32, 32), {"step_m": 0}, {}, "field", "step_m must be at least 1"),
        ((32, 32, 32), {"db_l0a": 3}, {}, "field", "db_l0a is 3, outside 0 to 2"),
        ((32, 32, 32), {}, {"config": MDL}, "field", "step_k_a, step_k_b must be at least 1"),
        ((32, 32, 32), {"step_k_a": 2, "step_k_b": 1}, {"config": MDL}, "steps", "depth_a1 is 1"),
        (
            (32, 32, 32),
            {"step_k_a": 1, "step_k_b": 1, "step_m": 2, "depth_a1": 2},
            {"config": MDL},
            "steps",
            "step_m is 2, but must be 1",
        ),
    ],
)
def test_an_invalid_tiling_is_explained_and_the_run_goes_on(base, fields, options, rule, words):
    run, right = attempt(tiling=tiling_of(64, 64, 64, base, **fields), **options)
    assert_only(run, f"matmul-tiling-{rule}", words, "register_matmul")
    assert right


@pytest.mark.parametrize(("base_k", "suits_float16"), [(128, True), (144, False)])
def test_a_tiling_made_for_narrower_inputs_says_so(base_k, suits_float16):
    a, c = numbers((128, 256), np.float32), np.zeros((128, 128), np.float32)
    (finding,) = launch(a, a.T.copy(), c, tiling_of(128, 128, 256, (128, 128, base_k))).findings
    assert finding.rule == "matmul-tiling-capacity"
    assert ("DT_FLOAT" in finding.message) == suits_float16
    assert np.array_equal(c, times(a, a.T))


@pytest.mark.parametrize(
    ("tiling", "options", "words"),
    [
        (asc.adv.TCubeTiling(used_core_num=1), {}, "the tiling is empty"),
        (tiling_of(64, 64, 64, (144, 256, 16)), {}, "147,456 B, but L0C has 131,072 B"),
        (tiling_of(64, 64, 64, (16, 272, 16), is_bias=1), {}, "the bias table has 1,024 B"),
        (tiling_of(40, 64, 64), {"types": {"a": {"format": NZ}}}, "multiple of 16 for NZ input"),
        (
            tiling_of(64, 64, 48, (16, 16, 16), step_k_a=1, step_k_b=2, depth_b1=2),
            {"config": MDL},
            "into 3 and 2 slabs",
        ),
    ],
)
def test_more_invalid_tilings(tiling, options, words):
    (finding,) = attempt(tiling=tiling, **options)[0].findings
    assert words in finding.message


@pytest.mark.parametrize(
    ("base", "fields"),
    [
        ((128, 256, 64), {"depth_a1": 16, "depth_b1": 8, "db_l0c": 2}),
        ((16, 256, 128), {"db_l0a": 1}),
        ((128, 256, 128), {}),
        ((16, 256, 16), {"is_bias": 1}),
    ],
)
def test_buffers_may_be_filled_exactly(base, fields):
    run, right = attempt(tiling=tiling_of(64, 64, 64, base, **fields))
    assert (run.findings, right) == ([], True)


def a_tile(t, count=1024, position=UB):
    return asc.LocalTensor(t.c.dtype, position, 0, count)


@pytest.mark.parametrize(
    ("mistake", "rule", "words"),
    [
        (lambda mm, t: mm.set_bias(t.bias), "matmul-argument", "is_bias is 0"),
        (lambda mm, t: mm.set_tensor_a(t.a, True), "matmul-undeclared-transpose", "is_trans to be true"),
        (lambda mm, t: mm.set_tensor_b(t.c), "matmul-types", "the MatmulType of B is float16"),
        (lambda mm, t: mm.get_tensor_c(t.c), "matmul-call-order", "no tile to take"),
        (lambda mm, t: mm.wait_iterate_all(), "matmul-call-order", "turn on wait_iterate_all"),
        (lambda mm, t: mm.iterate_all(t.c, 4), "matmul-argument", "en_atomic is 4"),
        (lambda mm, t: mm.iterate_all(a_tile(t, 4096), 1), "matmul-argument", "only a result in GM"),
        (lambda mm, t: mm.iterate_all(a_tile(t)), "matmul-result-bounds", "16,384 B"),
        (lambda mm, t: mm.iterate_all(a_tile(t, 64, asc.TPosition.A2)), "matmul-position", "in L0A"),
        (lambda mm, t: mm.iterate_batch(t.c, 1, 1, False), "matmul-argument", "LayoutMode.NORMAL"),
        (lambda mm, t: (mm.set_tail(0), mm.iterate_all(t.c)), "matmul-tiling-field", "single_core_m is 0"),
        (lambda mm, t: (mm.set_quant_scalar(1), mm.iterate_all(t.c)), "matmul-types", "no quant parameter"),
    ],
)
def test_a_wrong_call(mistake, rule, words):
    def steps(mm, t):
        set_inputs(mm, t)
        mistake(mm, t)

    assert_only(attempt(steps)[0], rule, words, "lambda mm")


@pytest.mark.parametrize(
    ("mistake", "rule", "words"),
    [
        (lambda mm, t: next(iter(mm.iterate(True))), "matmul-argument", "one base tile"),
        (lambda mm, t: list(mm.iterate()), "matmul-call-order", "call get_tensor_c after each iterate"),
    ],
)
def test_a_tile_that_is_never_taken_also_leaves_its_unit_flags_set(mistake, rule, words):
    error, warning = attempt(lambda mm, t: (set_inputs(mm, t), mistake(mm, t)))[0].findings
    assert (error.rule, warning.rule) == (rule, "register-not-reset")
    assert words in error.message and "lambda mm" in source(error)


def test_inputs_come_first():
    assert_only(
        attempt(lambda mm, t: mm.iterate_all(t.c))[0], "matmul-call-order", "set_tensor_a and", "iterate_all"
    )


def test_int8_results_need_a_quant_parameter():
    assert_only(attempt(result=np.int8)[0], "matmul-types", "set_quant_scalar", "iterate_all")


def test_nz_tiles_of_8_bits_start_on_a_band():
    run, _ = attempt(
        lambda mm, t: None, tiling_of(64, 64, 64, (32, 48, 32)), np.int8, types={"c": {"format": NZ}}
    )
    assert_only(run, "matmul-tiling-alignment", "multiple of 32", "register_matmul")


def test_a_missing_set_tail_overruns_at_the_users_line():
    run, _ = attempt(tiling=tiling_of(80, 64, 64))
    assert {finding.kind for finding in run.errors} == {"bounds"}
    assert all("iterate_all" in source(finding) for finding in run.errors)


def test_two_callers_that_write_one_result_race():
    run, right = attempt(tiling=tiling_of(64, 64, 64, used_core_num=2), blocks=2, matmul_cube_only=True)
    assert_only(run, "core-race", "of c", "iterate_all")
    assert right


def test_a_cube_only_kernel_has_no_ub():
    def steps(mm, t):
        set_inputs(mm, t)
        mm.iterate_all(a_tile(t, 4096))

    assert_only(attempt(steps, matmul_cube_only=True)[0], "matmul-position", "no UB", "iterate_all")


def test_a_launch_with_no_cube_core():
    assert_only(
        attempt(kernel_type=asc.KernelType.AIV_ONLY)[0], "wrong-core", "MIX_AIC_1_2", "register_matmul"
    )


def test_a_caller_that_holds_the_cube_core_across_a_barrier_deadlocks():
    def steps(mm, t):
        set_inputs(mm, t)
        for _ in mm.iterate():
            mm.get_tensor_c(t.c)
        asc.sync_all()

    (finding,) = attempt(steps, tiling_of(64, 64, 64, used_core_num=2))[0].findings
    assert finding.kind == "deadlock"
    assert "until that calls end()" in finding.message


def test_a_second_object_needs_the_first_to_end():
    def steps(mm, t):
        second = asc.adv.Matmul(**t.types)
        asc.adv.register_matmul(t.pipe, t.workspace, second, t.tiling)
        for each, result in ((mm, t.c), (second, t.extra)):
            set_inputs(each, t)
            each.iterate_all(result)

    run, _ = attempt(steps, matmul_cube_only=True, extra=np.zeros(4096, np.float32))
    assert_only(run, "matmul-call-order", "end()", "iterate_all")


@pytest.mark.parametrize(("flag_id", "rules"), [(1, ["matmul-flag-taken"]), (2, [])])
def test_the_librarys_cross_core_flags_are_taken(flag_id, rules):
    def steps(mm, t):
        asc.cross_core_set_flag(flag_id=flag_id, mode_id=1, pipe=asc.PipeID.PIPE_MTE3)
        asc.cross_core_wait_flag(flag_id=flag_id, mode_id=1, pipe=asc.PipeID.PIPE_S)

    run, _ = attempt(steps, tiling_of(64, 64, 64, used_core_num=2))
    assert [finding.rule for finding in run.findings] == rules


def test_a_fifth_object():
    def steps(mm, t):
        for _ in range(4):
            asc.adv.register_matmul(t.pipe, t.workspace, asc.adv.Matmul(**t.types))

    assert_only(attempt(steps)[0], "matmul-call-order", "at most 4", "register_matmul")


@pytest.mark.parametrize(
    ("counts", "rule", "words"),
    [((3, 2), "matmul-argument", "one divides the other"), ((3, 3), "matmul-batch-capacity", "786,432 B")],
)
def test_wrong_batches(counts, rule, words):
    def steps(mm, t):
        set_inputs(mm, t)
        mm.iterate_batch(t.c, *counts, False)

    a, c = numbers((3, 256, 256)), np.zeros((3, 256, 256), np.float32)
    run = launch(a, a, c, tiling_of(256, 256, 256, (128, 256, 64)), steps, types=BATCHED)
    assert_only(run, rule, words, "iterate_batch")


def test_config_helpers_do_what_they_say_and_warn_on_request():
    mode, batch = asc.MatmulConfigMode.CONFIG_MDL, asc.adv.MatmulBatchParams(is_bias_batch=False)
    config = asc.adv.get_mm_config(mode, batch)
    assert (config.do_multi_data_load, config.is_bias_batch) == (True, False)
    tiling = tiling_of(64, 64, 64, step_k_a=1, step_k_b=1)
    assert attempt(tiling=tiling, config=config)[0].findings == []
    run, _ = attempt(tiling=tiling, config=config, options=npusim.Options(portability=True))
    assert "pyasc-matmul-config" in [finding.rule for finding in run.findings]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"config": {"is_co1_shared": True}}, "is_co1_shared"),
        ({"types": {"a": {"format": asc.CubeFormat.ZZ}}}, "CubeFormat.ZZ"),
        ({"chip": "310P3"}, "310P3"),
    ],
)
def test_what_is_lacking_is_named(options, name):
    with pytest.raises(npusim.Unsupported, match=name):
        attempt(**options)


def test_with_iterate_outside_jit_says_what_to_write():
    def steps(mm, t):
        with mm.iterate():
            pass

    with pytest.raises(npusim.InputError, match=r"for i in mm\.iterate"):
        attempt(steps)
