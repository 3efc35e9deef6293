"""A tunable matmul. `kernel.py` and `finish.py` are the kernel; the rest tells the search about it."""

from npusim.kernels.matmul.problem import GroupedMatmul, Matmul

__all__ = ["GroupedMatmul", "Matmul"]
