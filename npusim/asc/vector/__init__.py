"""The vector unit's calls. Each module lists its share in `__all__`."""

from npusim.asc.vector import (
    arithmetic,
    dequantisation,
    movement,
    params,
    reductions,
    registers,
    selection,
    sorting,
)
from npusim.asc.vector.arithmetic import *
from npusim.asc.vector.dequantisation import *
from npusim.asc.vector.movement import *
from npusim.asc.vector.params import *
from npusim.asc.vector.reductions import *
from npusim.asc.vector.registers import *
from npusim.asc.vector.selection import *
from npusim.asc.vector.sorting import *

__all__: list[str] = []
__all__ += arithmetic.__all__
__all__ += dequantisation.__all__
__all__ += movement.__all__
__all__ += params.__all__
__all__ += reductions.__all__
__all__ += registers.__all__
__all__ += selection.__all__
__all__ += sorting.__all__
