"""pyasc's library of higher-level calls."""

from typing import Any as _Any

from npusim.asc.adv.functions import *
from npusim.asc.adv.matmul import *
from npusim.asc.missing import look_up as _look_up


def __getattr__(name: str) -> _Any:
    return _look_up(__name__, name)
