"""pyasc's library of higher-level calls."""

from npusim.asc.adv.functions import *
from npusim.asc.adv.matmul import *
