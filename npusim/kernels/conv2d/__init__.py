"""A tunable convolution. `kernel.py` is the kernel; the rest tells the search about it."""

from npusim.kernels.conv2d.problem import Conv2d

__all__ = ["Conv2d"]
