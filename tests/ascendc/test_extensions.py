"""Kernels that share a file with a torch extension's host code."""

import numpy as np
import pytest

import npusim
from npusim.ascendc.errors import CompileError
from npusim.ascendc.toolchain.units import Settings, Source
from tests.ascendc.kit import KERNELS, kernel, line_of


def test_the_kernel_loads_without_torchs_headers_and_keeps_its_lines():
    torch = pytest.importorskip("torch")
    x, y = torch.arange(128.0).reshape(2, 64), torch.zeros(2, 64)
    (error,) = npusim.simulate(kernel("extension.asc", None), x, y, 1.5, blocks=2).errors
    assert torch.equal(y, x * 3)
    assert (error.rule, error.location.line) == ("read-after-write", line_of("extension.asc", "too early"))


def test_its_host_code_is_refused_by_name():
    with pytest.raises(CompileError, match=r"host code of a torch extension .* npusim\.ascendc\.load"):
        Source(KERNELS / "extension.asc", Settings()).host_object()


def test_a_header_of_the_users_own_is_still_missed(tmp_path):
    (tmp_path / "a.cpp").write_text('#include <torch/torch.h>\n#include "tiling.h"\n')
    with pytest.raises(CompileError, match=r"give the folder of tiling\.h"):
        npusim.ascendc.load(tmp_path / "a.cpp")


@pytest.mark.parametrize("header", ["hccl/hccl.h", "acl/acl_rt_compile.h"])
def test_host_code_may_include_what_npusim_does_not_support(tmp_path, header):
    body = "__global__ __vector__ void k(__gm__ int* x) { x[0] = 7; }"
    (tmp_path / "a.asc").write_text(f'#include <torch/torch.h>\n#include "{header}"\n{body}\n')
    x = np.zeros(16, "i4")
    npusim.simulate(npusim.ascendc.load(tmp_path / "a.asc"), x)
    assert x[0] == 7
