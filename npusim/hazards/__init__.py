"""Races, undefined bytes and the origin of any byte, all worked out from a Program."""

from npusim.hazards.origins import Provenance, provenance
from npusim.hazards.replay import analyse

__all__ = ["Provenance", "analyse", "provenance"]
