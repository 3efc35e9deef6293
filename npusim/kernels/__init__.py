"""Ready-made, tunable kernels, written only with `asc`. `PROBLEMS` has each class under its name."""

from collections.abc import Mapping

from npusim.kernels.copy import Copy
from npusim.kernels.elementwise import Elementwise
from npusim.kernels.problem import Config, Problem
from npusim.kernels.softmax import Softmax
from npusim.kernels.split_v import SplitV
from npusim.kernels.transpose import Transpose

__all__ = ["PROBLEMS", "Config", "Copy", "Elementwise", "Problem", "Softmax", "SplitV", "Transpose"]

PROBLEMS: Mapping[str, type[Problem]] = {
    problem.name: problem for problem in (Copy, Transpose, Elementwise, Softmax, SplitV)
}
