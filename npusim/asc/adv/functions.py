"""The library's vector calls. Each module lists its share in `__all__`."""

# ruff: noqa: F403

from npusim.api.adv import maths, normalisation, sorting
from npusim.api.adv.maths import *
from npusim.api.adv.normalisation import *
from npusim.api.adv.sorting import *

__all__: list[str] = []
__all__ += maths.__all__
__all__ += normalisation.__all__
__all__ += sorting.__all__
