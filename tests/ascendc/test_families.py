"""SIMT, the C API and the tensor API are refused by name where they are used, and only there."""

import numpy as np
import pytest

import npusim
from npusim import ascendc
from npusim.ascendc.errors import CompileError
from npusim.errors import Unsupported
from tests.ascendc.kit import kernel, line_of

CHIP = "950PR_9589"


def choose(way):
    out = np.zeros(16, "i4")
    npusim.simulate(kernel("families.asc", "chooses"), out, way, chip=CHIP)
    return out[0]


def test_what_is_only_mentioned_does_no_harm():
    assert choose(0) == 42


@pytest.mark.parametrize(
    ("way", "family", "mark"),
    [(1, "SIMT", "dim3"), (2, "SIMT", "VF_CALL"), (3, "C", "C"), (4, "tensor", "tensor")],
)
def test_a_use_is_refused_at_its_line(way, family, mark):
    with pytest.raises(Unsupported, match=f"uses the {family} API") as caught:
        choose(way)
    said = "".join([str(caught.value), *getattr(caught.value, "__notes__", ())])
    assert f"families.asc:{line_of('families.asc', f'refused: {mark}')}" in said
    assert said.count("npusim does not") + said.count("unsupported") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "__global__ void k(int* x) {\n x[threadIdx.x] = 1; }",
            r"k.asc:2: this program uses the SIMT API[^\n]*$",
        ),
        ("AscendC::Te::Shape<1> s; __global__ __vector__ void k(int* x) {}", r"uses the tensor API[^\n]*$"),
        (
            '#include "tensor_api/tensor.h"\n__global__ void k(int* x) {\n using namespace AscendC::Te; Slice(x); }',
            r"k.asc:3: this program uses the tensor API[^\n]*$",
        ),
        *[
            (f"{use}\n__global__ __vector__ void k(int* x) {{}}", rf"^[^\n]*uses {family}[^\n]*$")
            for use, family in [
                ("aclmdlRI captured;", "graphs"),
                ('#include "ge/ge_api.h"', "graphs"),
                ('#include "acl/acl_rt_compile.h"', "run-time compilation"),
                ('#include "hccl/hccl.h"', "HCCL"),
                ("AscendC::Hccl<> ranks;", "HCCL"),
            ]
        ],
        ("__simt_vf__ void f() {}\n__global__ __vector__ void k(int* x) { typo = 1; }", r"k.asc:2:.*'typo'"),
    ],
)
def test_a_file_that_cannot_compile_names_the_true_cause(tmp_path, text, message):
    (tmp_path / "k.asc").write_text(text)
    with pytest.raises(CompileError, match=message):
        npusim.simulate(ascendc.load(tmp_path / "k.asc"), np.zeros(8, "i4"), chip=CHIP)
