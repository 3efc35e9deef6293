"""A tunable fused attention. `kernel.py` and `softmax.py` are the kernel; the rest tells the search about it."""

from npusim.kernels.attention.problem import Attention

__all__ = ["Attention"]
