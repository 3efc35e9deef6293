"""A tunable matmul. `kernel.py` is the kernel; the rest tells the search about it."""

from npusim.kernels.matmul.problem import Matmul

__all__ = ["Matmul"]
