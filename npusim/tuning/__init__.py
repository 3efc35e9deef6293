"""Searching a kernel's tilings offline."""

from npusim.tuning.results import Search, Trial
from npusim.tuning.saved import load_searches
from npusim.tuning.search import tune

__all__ = ["Search", "Trial", "load_searches", "tune"]
