"""The kernel language, under the names of Huawei's pyasc. Each module lists its share in `__all__`."""

import typing as _typing
from importlib import import_module as _import_module

from npusim.asc import runtime as runtime
from npusim.asc.compiler import *
from npusim.asc.copies import *
from npusim.asc.debug import *
from npusim.asc.dtypes import *
from npusim.asc.language import *
from npusim.asc.missing import complete as _complete
from npusim.asc.shapes import *
from npusim.asc.sync import *
from npusim.asc.system import *
from npusim.asc.tensor import *

if _typing.TYPE_CHECKING:
    from npusim.asc import adv as adv
    from npusim.asc.cross_core import *
    from npusim.asc.cube import *
    from npusim.asc.loads import *
    from npusim.asc.matmul_enums import *
    from npusim.asc.queues import *
    from npusim.asc.reset import *
    from npusim.asc.scalar import *
    from npusim.asc.scalar_unit import *
    from npusim.asc.tiles import *

# These are half the package, so a small kernel loads them only as far as it needs, commonest first.
_ON_DEMAND = (
    "vector.arithmetic", "vector.params", "queues", "matmul_enums", "scalar", "scalar_unit", "cross_core", "cube",
    "loads", "tiles", "vector.registers", "vector.reductions", "vector.movement", "vector.selection",
    "vector.dequantisation", "vector.sorting", "reset",
)  # fmt: skip


def __getattr__(name: str) -> _typing.Any:
    known = globals()
    if name == "adv":
        return _import_module(f"{__name__}.adv")
    if name == "__all__" or not name.startswith("_"):
        for family in _ON_DEMAND:
            module = _import_module(f"{__name__}.{family}")
            known.update({each: getattr(module, each) for each in module.__all__ if each not in known})
            if name in known:
                return known[name]
        __getattr__("adv")
        _complete(known)
    if name not in known:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return known[name]


def __dir__() -> list[str]:
    return sorted({*__getattr__("__all__"), *globals()})
