"""Builds a user's chip as a variant of a built-in part."""

from collections.abc import Mapping
from unicodedata import category

from npusim.chip.builtin import inherited_timing
from npusim.chip.constants import Constant, Constants, override_timing
from npusim.chip.description import Chip
from npusim.chip.figures import check_figures
from npusim.errors import InputError

MAX_NAME_LENGTH = 255


def make_variant(
    base: Chip, name: object, figures: Mapping[str, Constant], timing: Mapping[str, object]
) -> Chip:
    """`base` under another name, with these figures and these overrides of its timing constants."""
    if not (isinstance(name, str) and name.strip() and len(name) <= MAX_NAME_LENGTH and _is_one_line(name)):
        raise InputError(f"the name must be one line of text, of 1 to {MAX_NAME_LENGTH} characters")
    check_figures(figures)
    constants = override_timing(inherited_timing(base.part, figures), timing)
    return Chip(name.strip(), base.part, base.arch, Constants(figures), constants)


def _is_one_line(text: str) -> bool:
    # `isprintable` would also refuse a no-break or ideographic space.
    return all(category(char) not in ("Cc", "Cs", "Zl", "Zp") for char in text)
