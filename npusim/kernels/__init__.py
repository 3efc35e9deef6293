"""Ready-made, tunable kernels, written only with `asc`. `PROBLEMS` has each class under its name."""

from collections.abc import Mapping

from npusim.kernels.attention import Attention
from npusim.kernels.conv2d import Conv2d
from npusim.kernels.copy import Copy
from npusim.kernels.elementwise import Elementwise
from npusim.kernels.matmul import GroupedMatmul, Matmul
from npusim.kernels.paged import PagedAttention
from npusim.kernels.problem import Config, Problem
from npusim.kernels.rms_norm import RmsNorm
from npusim.kernels.softmax import Softmax
from npusim.kernels.split_v import SplitV
from npusim.kernels.transpose import Transpose

__all__ = [
    "PROBLEMS", "Attention", "Config", "Conv2d", "Copy", "Elementwise", "GroupedMatmul", "Matmul",
    "PagedAttention", "Problem", "RmsNorm", "Softmax", "SplitV", "Transpose",
]  # fmt: skip

PROBLEMS: Mapping[str, type[Problem]] = {
    problem.name: problem
    for problem in (
        Matmul,
        GroupedMatmul,
        Conv2d,
        Attention,
        PagedAttention,
        Copy,
        Transpose,
        Elementwise,
        Softmax,
        RmsNorm,
        SplitV,
    )
}
