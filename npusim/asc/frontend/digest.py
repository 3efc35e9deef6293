"""What stands for a Python kernel's code when its trials are kept."""

import hashlib
import linecache
from numbers import Number
from types import FunctionType

import numpy as np

from npusim.asc.frontend.constexpr import ConstExpr
from npusim.asc.frontend.rewriting.function import DeviceFunction
from npusim.asc.frontend.rewriting.reach import reached
from npusim.runtime.launch import Digest

_VALUES = (Number, str, bytes, tuple, list, dict, np.ndarray, np.generic, ConstExpr)


def source_digest(kernel: DeviceFunction) -> Digest | None:
    """Covers the source files of its functions, and the values that they name.

    Python code can depend on anything else too, so only for a ready-made kernel is this certain.
    """
    if kernel.fn.__module__.startswith("npusim.kernels.") and not kernel.fn.__closure__:
        return Digest(f"{kernel.fn.__module__}.{kernel.fn.__qualname__}", certain=True)
    import joblib

    parts = []
    for function, named in reached(kernel):
        fn: FunctionType = function.fn if isinstance(function, DeviceFunction) else function
        file = fn.__code__.co_filename
        linecache.checkcache(file)
        if not (text := linecache.getlines(file, fn.__globals__)):
            return None
        values = {name: value for name, value in named.items() if isinstance(value, _VALUES)}
        code = (file, fn.__code__.co_firstlineno, getattr(function, "source", None), text)
        try:
            parts.append(joblib.hash((code, values, fn.__defaults__, fn.__kwdefaults__)))
        except Exception:  # pickling a user's object may raise anything
            return None
    return Digest(hashlib.sha256("".join(sorted(parts)).encode()).hexdigest(), certain=False)
