"""Attention for decode, on the pipeline of `attention/`. `kernel.py` and `merge.py` are what it adds to that."""

from npusim.kernels.paged.problem import PagedAttention

__all__ = ["PagedAttention"]
