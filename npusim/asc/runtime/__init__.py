"""Choosing the platform."""

from npusim.asc.runtime import config as config
