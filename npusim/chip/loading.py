"""Turns a name or a user's file into a `Chip`."""

import os
from pathlib import Path

from npusim.chip.builtin import find_part
from npusim.chip.description import Chip, builtin_chip
from npusim.chip.files import blaming
from npusim.chip.platform_ini import read_platform_file
from npusim.chip.user_toml import read_chip_file
from npusim.errors import InputError


def load_chip(chip: str | os.PathLike[str] | Chip) -> Chip:
    """The chip given by a built-in name, a TOML chip file, CANN's platform `.ini` or a `Chip`.

    Names ignore case and an `Ascend` prefix. A file is read anew on every call.
    Raises InputError, naming the file, the key and the cause.
    """
    if isinstance(chip, Chip):
        return chip
    if not isinstance(chip, str | os.PathLike):
        raise InputError(f"a chip is a name such as '910B1', a path or a Chip, not {chip!r}")
    if isinstance(chip, str) and find_part(chip):
        return builtin_chip(chip)
    path = Path(os.path.expanduser(chip))
    if not (path.suffix or len(path.parts) > 1 or os.path.isfile(path)):
        return builtin_chip(os.fspath(chip))
    with blaming(path):
        return read_platform_file(path) if path.suffix.casefold() == ".ini" else read_chip_file(path)
