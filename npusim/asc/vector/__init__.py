"""The vector unit's calls. Each module lists its share in `__all__`."""

from npusim.asc.vector import arithmetic, params, registers
from npusim.asc.vector.arithmetic import *
from npusim.asc.vector.params import *
from npusim.asc.vector.registers import *

__all__: list[str] = []
__all__ += arithmetic.__all__
__all__ += params.__all__
__all__ += registers.__all__
