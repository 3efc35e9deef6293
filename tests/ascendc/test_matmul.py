"""The Matmul library from C++: against numpy, and against the same kernels in Python."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim import ascendc
from npusim.asc.lib import host
from npusim.ascendc.errors import CompileError
from npusim.cli import main
from npusim.runtime import launch
from tests.asc.matmul_kit import GM, MDL, ND, WORKSPACE, assert_clean, in_gm, numbers, tiling_of, times
from tests.ascendc.kit import KERNELS, assert_twins, kernel, line_of, rules

FILE = "matmul.asc"
both_chips = pytest.mark.parametrize("chip", ["910B1", "950PR_9589"])


def arguments(m=128, n=32, k=64, callers=2, **fields):
    tiling = tiling_of(m, n, k, single_core_m=m // callers, step_k_a=1, step_k_b=1, **fields)
    c = np.zeros((m, n), np.float32)
    return numbers((m, k)), numbers((k, n), seed=1), c, numbers(n, np.float32), WORKSPACE, tiling


def started(a, b, workspace, t, c_position=GM, config=None):
    half, pipe = asc.adv.MatmulType(GM, ND, asc.float16), asc.TPipe()
    mm = asc.adv.Matmul(half, half, asc.adv.MatmulType(c_position, ND, asc.float32), matmul_config=config)
    asc.adv.register_matmul(pipe, workspace, mm, t)
    mm.set_tensor_a(in_gm(a)[asc.get_block_idx() * t.single_core_m * t.k_a :])
    mm.set_tensor_b(in_gm(b))
    return mm, pipe


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def whole(a, b, c, bias, workspace, t):
    mm, _ = started(a, b, workspace, t, config=asc.adv.MatmulConfig(**MDL, en_unit_flag=False))
    mm.set_bias(in_gm(bias))
    mm.iterate_all(in_gm(c)[asc.get_block_idx() * t.single_core_m * t.n :])
    mm.end()


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def through_ub(a, b, c, bias, workspace, t):
    mm, pipe = started(a, b, workspace, t, asc.TPosition.VECIN)
    queue, size = asc.TQue(asc.TPosition.VECOUT, 1), t.base_m * t.base_n
    pipe.init_buffer(queue, 1, size * 4)
    for _ in mm.iterate():
        tile = queue.alloc_tensor(asc.float32)
        mm.get_tensor_c(tile, en_sequential_write=True)
        asc.relu(tile, tile, size)
        queue.enque(tile)
        tile = queue.deque(asc.float32)
        first = asc.get_block_idx() * t.single_core_m * t.n + mm.get_offset_c().offset
        asc.data_copy(in_gm(c)[first:], tile, size)
        queue.free_tensor(tile)
    mm.end()


@both_chips
def test_a_whole_product_equals_its_twin(chip):
    a, b, c, bias, *rest = arguments(callers=4, is_bias=1)
    assert_clean(assert_twins(kernel(FILE, "whole"), whole, a, b, c, bias, *rest, blocks=2, chip=chip))
    np.testing.assert_array_equal(c, times(a, b) + bias)


@both_chips
def test_tiles_through_ub_equal_their_twin(chip):
    a, b, c, *rest = arguments()
    assert_clean(assert_twins(kernel(FILE, "through_ub"), through_ub, a, b, c, *rest, chip=chip))
    np.testing.assert_array_equal(c, times(a, b).clip(0))


def test_an_invalid_tiling_is_reported_as_in_python_but_in_the_names_of_cpp():
    run = assert_twins(kernel(FILE, "whole"), whole, *arguments(is_bias=1, depth_a1=3))
    (finding,) = run.findings
    assert finding.location.line == line_of(FILE, "registered here")
    assert "depthA1 is 3, but must be once or twice stepM x stepKa" in finding.message


def test_a_missing_call_is_named_as_cpp_names_it():
    (finding,) = npusim.simulate(kernel(FILE, "forgets_b"), *arguments()).findings
    assert (finding.rule, finding.location.line) == ("matmul-call-order", line_of(FILE, "B is not set"))
    assert "call SetTensorB" in finding.message


def test_the_cube_core_serves_two_objects_until_their_scope_ends():
    a, b, c, *rest = arguments()
    assert_clean(npusim.simulate(kernel(FILE, "two_phases"), a, b, c, *rest))
    np.testing.assert_array_equal(c, 4 * times(a, b))


def test_a_call_after_the_scope_of_registering_is_never_served():
    (finding,) = npusim.simulate(kernel(FILE, "outlives_its_scope"), *arguments()).findings
    assert finding.location.line == line_of(FILE, "too late")
    assert "the scope of REGIST_MATMUL_OBJ has ended" in finding.message


def test_callbacks_run_as_the_cube_core():
    a, _, c, *rest = arguments(n=48)
    b = numbers((69, 48))
    assert_clean(npusim.simulate(kernel(FILE, "callbacks"), a, b, c, *rest))
    np.testing.assert_array_equal(c, times(a, b[5:]).clip(0))


def test_a_batch_shares_its_b():
    a, b, c, bias, workspace, _ = arguments(m=96)
    assert_clean(npusim.simulate(kernel(FILE, "batch"), a, b, c, bias, workspace, tiling_of(32, 32, 64)))
    np.testing.assert_array_equal(c, times(a, b))


def test_a_reset_of_the_pipe_ends_an_object():
    a, b, c, *rest = arguments(callers=1)
    assert_clean(npusim.simulate(kernel(FILE, "resets_its_pipe"), a, b, c, *rest))
    np.testing.assert_array_equal(c, 2 * times(a, b))


def test_a_static_tiling_and_a_policy_need_no_registering():
    a, b, c, *rest = arguments(64, 64, 64)
    run = npusim.simulate(kernel(FILE, "lower_triangle"), a, b, c, *rest)
    assert_clean(run)
    assert run.kernel_type is asc.KernelType.AIC_ONLY
    np.testing.assert_array_equal(c, times(a, b) * np.kron(np.tri(2), np.ones((32, 32))))


@pytest.mark.parametrize(
    ("kernel_type", "fix"), [("AIC_ONLY", "ASCENDC_CUBE_ONLY"), ("AIV_ONLY", "MIX_AIC_1_2")]
)
def test_a_mixed_object_needs_both_kinds_of_core(kernel_type, fix):
    run = npusim.simulate(kernel(FILE, "whole"), *arguments(is_bias=1), kernel_type=kernel_type)
    assert rules(run) == ["wrong-core"]
    assert fix in run.findings[0].message


def test_a_policy_of_the_programs_own_is_refused(tmp_path):
    source = tmp_path / "policy.asc"
    source.write_text("""
        #include "lib/matmul_intf.h"
        using namespace AscendC;
        template <const auto& config, class... Types> struct Own : Impl::Detail::MatmulPolicy<config, Types...> {};
        using T = MatmulType<TPosition::GM, CubeFormat::ND, float>;
        __global__ __cube__ void own() { MatmulImpl<T, T, T, T, CFG_NORM, MatmulCallBackFunc<>, Own>().End(); }
    """)
    with pytest.raises(CompileError, match="policy of the program's own is unsupported"):
        npusim.simulate(ascendc.load(source, "own"))


def test_a_host_gets_pythons_tiling_and_only_launches_that_change_memory_are_run(capfd, monkeypatch):
    simulated, real = [], launch.launch
    monkeypatch.setattr(launch, "launch", lambda *args, **named: simulated.append(1) or real(*args, **named))
    monkeypatch.setattr("sys.argv", ["npusim", "run", str(KERNELS / "matmul_host.asc")])
    with pytest.raises(SystemExit) as ending:
        main()
    output = capfd.readouterr().out
    assert ending.value.code == 0, output
    assert (output.count("launched\n"), len(simulated)) == (200, 2 + 5)
    assert "200 launches" in output

    tiler, tiling = host.MultiCoreMatmulTiling(), asc.adv.TCubeTiling()
    tiler.set_dim(2)
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_INT8)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_INT8)
    tiler.set_c_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_INT32)
    tiler.set_org_shape(64, 32, 96)
    tiler.set_single_shape(-1, 32)
    assert tiler.get_tiling(tiling) == 0
    assert f"tiling {' '.join(map(str, np.frombuffer(tiling.pack(), np.int32)))}\n" in output
