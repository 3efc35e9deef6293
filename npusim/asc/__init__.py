"""The kernel language, under the names of Huawei's pyasc. Each module lists its share in `__all__`."""

import typing as _typing

from npusim.asc import adv as adv
from npusim.asc import runtime as runtime
from npusim.asc.compiler import *
from npusim.asc.copies import *
from npusim.asc.cross_core import *
from npusim.asc.cube import *
from npusim.asc.debug import *
from npusim.asc.dtypes import *
from npusim.asc.language import *
from npusim.asc.loads import *
from npusim.asc.matmul_enums import *
from npusim.asc.missing import complete as _complete
from npusim.asc.queues import *
from npusim.asc.scalar import *
from npusim.asc.scalar_unit import *
from npusim.asc.shapes import *
from npusim.asc.sync import *
from npusim.asc.system import *
from npusim.asc.tensor import *
from npusim.asc.tiles import *
from npusim.asc.vector import *

if _typing.TYPE_CHECKING:
    # The vector calls are made from tables, which a type checker cannot read.
    def __getattr__(name: str) -> _typing.Any: ...


_complete(globals())
