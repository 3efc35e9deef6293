"""pyasc's library of higher-level calls."""

from npusim.asc.adv.functions import *
from npusim.asc.adv.matmul import *
from npusim.asc.missing import complete as _complete

_complete(globals())
