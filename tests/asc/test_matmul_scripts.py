"""Whole pyasc scripts that use the Matmul library, run unchanged by `npusim run`."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

KERNEL = """
import asc
import asc.lib.host as host
import asc.lib.runtime as rt
import asc.runtime.config as config


@asc.jit(always_compile=True, matmul_cube_only=CUBE_ONLY)
def product(a: asc.GlobalAddress, b: asc.GlobalAddress, c: asc.GlobalAddress, tiling: asc.adv.TCubeTiling,
            workspace: asc.GlobalAddress):
    tiling.share_l1_size = asc.property(asc.TOTAL_L1_SIZE)
    tiling.share_l0c_size = asc.property(asc.TOTAL_L0C_SIZE)
    row, column = corner(tiling)
    a_gm = asc.GlobalTensor()
    b_gm = asc.GlobalTensor()
    c_gm = asc.GlobalTensor()
    a_gm.set_global_buffer(a + row * tiling.k_a)
    b_gm.set_global_buffer(b + column * tiling.k_b)
    c_gm.set_global_buffer(c + row * tiling.n + column)
    mm = asc.adv.Matmul(
        a=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a_gm.dtype, False),
        b=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, b_gm.dtype, True),
        c=asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, c_gm.dtype),
        matmul_config=asc.adv.MatmulConfig(),
    )
    pipe = asc.TPipe()
    asc.adv.register_matmul(pipe, workspace, mm, tiling)
    if asc.get_block_idx() < tiling.used_core_num:
        mm.set_tensor_a(a_gm)
        mm.set_tensor_b(b_gm, True)
        with mm.iterate():
            mm.get_tensor_c(c_gm)
        mm.end()
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def corner(tiling: asc.adv.TCubeTiling):
    down = tiling.m.ceildiv(tiling.single_core_m)
    return asc.get_block_idx() % down * tiling.single_core_m, asc.get_block_idx() / down * tiling.single_core_n


def run(a, b, c, workspace):
    tiler = host.MultiCoreMatmulTiling(host.get_ascendc_platform())
    tiler.set_dim(12)
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, False)
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT16, True)
    tiler.set_c_type(host.TPosition.GM, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_org_shape(*c.shape, a.shape[1])
    tiler.set_shape(*c.shape, a.shape[1])
    tiler.enable_bias(False)
    tiler.set_buffer_space(-1, -1, -1)
    tiling = asc.adv.TCubeTiling()
    tiler.get_tiling(tiling)
    product[tiling.used_core_num if CUBE_ONLY else 6, rt.current_stream()](a, b, c, tiling, workspace)
"""
NUMPY_HOST = """
import numpy as np

config.set_platform(config.Backend.Model, config.Platform.Ascend910B4)
a, b = np.random.default_rng(0).integers(-5, 5, (2, 128, 200)).astype(np.float16)
c = np.zeros((128, 128), np.float32)
run(a, b, c, np.zeros(16 * 1024 * 1024, np.uint8))
assert np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)
"""
TORCH_HOST = """
import torch

config.set_platform(config.Backend.NPU)
a, b = torch.randint(-5, 5, (2, 128, 200), device="npu").to(torch.float16)
c = torch.zeros((128, 128), dtype=torch.float32, device="npu")
run(a, b, c, torch.zeros(16 * 1024 * 1024, dtype=torch.uint8, device="npu"))
assert torch.equal(c, a.float() @ b.float().T)
"""


@pytest.mark.parametrize(
    ("main", "cube_only", "options"),
    [
        (NUMPY_HOST, False, ["--portability"]),
        (NUMPY_HOST, True, ["--chip", "950PR_9589"]),
        (TORCH_HOST, False, []),
    ],
    ids=["numpy with portability", "cube only on 950", "torch"],
)
def test_a_script_runs_clean(main, cube_only, options, tmp_path):
    if main is TORCH_HOST and find_spec("torch") is None:
        pytest.skip("needs torch")
    script, report = tmp_path / "script.py", tmp_path / "report.json"
    script.write_text(f"CUBE_ONLY = {cube_only}\n{KERNEL}{main}")
    command = [sys.executable, "-m", "npusim", "run", script, "--json", report, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = json.loads(report.read_text())["runs"]
    assert run["findings"] == []
    assert run["traffic"]["L0C->GM"] == 128 * 128 * 4
