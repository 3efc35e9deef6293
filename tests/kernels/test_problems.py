"""What holds for all the ready-made kernels alike."""

from dataclasses import fields, replace

import numpy as np
import pytest

import npusim
from npusim import InputError
from npusim.kernels import (
    PROBLEMS,
    Attention,
    Conv2d,
    Copy,
    Elementwise,
    GroupedMatmul,
    Matmul,
    PagedAttention,
    RmsNorm,
    Softmax,
    SplitV,
    Transpose,
)

SMALLEST = [
    Matmul(1, 1, 1),
    Conv2d(1, 1, 1, 1, 1),
    Attention(1, 1),
    GroupedMatmul([1], 1, 1),
    PagedAttention([1], head_dim=1),
    RmsNorm(1, 1),
    Copy(1, 1),
    Transpose(1, 1),
    Elementwise(1),
    Softmax(1, 1),
    SplitV((1,), (1,)),
]
PRIMES = [
    Matmul(1, 4099, 5, "int8", transpose_b=True),
    Matmul(37, 31, 1, "float32", transpose_a=True),
    Matmul(13, 17, 1031, "bfloat16", batch=3),
    Conv2d(13, 17, 19, 23, 5, 3, 2, 2),
    Attention(17, 67, keys=131, causal=True),
    Attention(37, 3, keys=1),
    GroupedMatmul([0, 37, 1], 31, 67, repeat=2),
    PagedAttention([131, 1], 3, head_dim=67, block_size=7),
    RmsNorm(7, 2053),
    Copy(13, 251, 257, 263),
    Transpose(31, 67),
    Elementwise(8191, "div"),
    Softmax(7, 2053),
    SplitV((13, 17, 5), (1, -1, 1), 2),
]
for_each = pytest.mark.parametrize("problem", SMALLEST, ids=lambda problem: problem.name)


@pytest.mark.parametrize("problem", SMALLEST + PRIMES, ids=repr)
def test_edge_shapes_on_a_smaller_part(problem):
    chip, arguments = npusim.load_chip("910B4"), problem.arguments(seed=2)
    run = npusim.simulate(problem.kernel, *arguments, chip=chip, **problem.default(chip))
    assert not run.findings
    assert problem.is_correct(arguments)


@for_each
def test_each_is_listed_and_refuses_an_unsupported_chip(problem):
    assert PROBLEMS[problem.name] is type(problem)
    assert all(field.metadata["help"] for field in fields(problem))
    for ask in (problem.tilings, problem.default):
        with pytest.raises(InputError, match="not for 310P3"):
            ask(npusim.load_chip("310P3"))


@for_each
def test_a_dtype_may_have_any_spelling(problem):
    for dtype in ("FP16", "Float16", "half", np.float16, np.dtype("float16")):
        assert replace(problem, dtype=dtype) == problem
    with pytest.raises(InputError, match="Did you mean 'float16'"):
        replace(problem, dtype="flaot16")
