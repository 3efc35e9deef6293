"""Simulate the data movement, faults and run time of Ascend NPU kernels."""

import lazy_loader as _lazy_loader

__version__ = "0.1.0"

# The names are listed in __init__.pyi. They load on first use, so that a command pays only for what it needs.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
