"""The front end for Ascend C (C++). docs/ascend-c.md describes it."""

import lazy_loader as _lazy_loader

# The compiler's driver lives in this package too, and must start without numpy.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
