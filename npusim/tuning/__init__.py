"""Searching a kernel's tilings offline."""

from npusim.tuning.results import Search, Trial

__all__ = ["Search", "Trial"]
