"""Ready-made, tunable kernels, written only with `asc`. `PROBLEMS` has each class under its name."""

from collections.abc import Mapping

from npusim.kernels.problem import Config, Problem

__all__ = ["PROBLEMS", "Config", "Problem"]

PROBLEMS: Mapping[str, type[Problem]] = {}
