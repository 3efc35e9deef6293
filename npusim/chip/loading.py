"""Turns a name or a user's file into a `Chip`."""

import os
from pathlib import Path

from npusim.chip.builtin import builtin_chip, find_part, part_names
from npusim.chip.description import Chip
from npusim.errors import InputError


def chip_names() -> tuple[str, ...]:
    """The names of the built-in parts."""
    return part_names()


def load_chip(chip: str | os.PathLike[str] | Chip) -> Chip:
    return chip if isinstance(chip, Chip) else builtin_chip(str(chip))
