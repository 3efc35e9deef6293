"""The kernel language, under the names of Huawei's pyasc. Each module lists its share in `__all__`."""

import typing as _typing
from importlib import import_module as _import_module

from npusim.api.copies import *
from npusim.api.debug import *
from npusim.api.dtypes import *
from npusim.api.shapes import *
from npusim.api.sync import *
from npusim.api.system import *
from npusim.api.tensor import *
from npusim.asc import runtime as runtime
from npusim.asc.frontend.compiler import *
from npusim.asc.language import *
from npusim.asc.missing import complete as _complete

if _typing.TYPE_CHECKING:
    from npusim.api.cross_core import *
    from npusim.api.cube import *
    from npusim.api.loads import *
    from npusim.api.matmul.enums import *
    from npusim.api.queues import *
    from npusim.api.reset import *
    from npusim.api.scalar import *
    from npusim.api.scalar_unit import *
    from npusim.api.tiles import *
    from npusim.asc import adv as adv

# These are half the package, so a small kernel loads them only as far as it needs, commonest first.
_ON_DEMAND = (
    "vector.arithmetic", "vector.params", "queues", "matmul.enums", "scalar", "scalar_unit", "cross_core", "cube",
    "loads", "tiles", "vector.registers", "vector.reductions", "vector.movement", "vector.selection",
    "vector.dequantisation", "vector.sorting", "reset",
)  # fmt: skip


def __getattr__(name: str) -> _typing.Any:
    known = globals()
    if name == "adv":
        return _import_module(f"{__name__}.adv")
    if name == "__all__" or not name.startswith("_"):
        for family in _ON_DEMAND:
            module = _import_module(f"npusim.api.{family}")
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
