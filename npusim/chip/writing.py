"""Writes chip files."""

import json
import re
from collections.abc import Iterator, Mapping

from npusim.chip.constants import Constant
from npusim.chip.description import Chip
from npusim.chip.files import FORMAT
from npusim.chip.variants import inherited_timing


def differences_as_toml(chip: Chip, base: Chip) -> str:
    """The chip file that turns the built-in `base` into `chip`."""
    lines = [f"format = {FORMAT}", f"extends = {_string(base.name)}", f"name = {_string(chip.name)}"]
    lines += _changed_entries(chip.figures, base.figures)
    if timing := list(_changed_entries(chip.timing, inherited_timing(base, chip.figures))):
        lines += ["", "[timing]", *timing]
    return "\n".join(lines) + "\n"


def _changed_entries(constants: Mapping[str, Constant], base: Mapping[str, Constant]) -> Iterator[str]:
    for key, constant in constants.items():
        if constant == base[key]:
            continue
        entry = repr(constant.value).removesuffix(".0")
        if constant.origin != "user" or constant.note or constant.value == base[key].value:
            note = f", note = {_string(constant.note)}" if constant.note else ""
            entry = (
                f'{{ value = {entry}, unit = {_string(constant.unit)}, origin = "{constant.origin}"{note} }}'
            )
        yield f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _string(key)} = {entry}"


def _string(text: str) -> str:
    # TOML has JSON's escapes, and forbids a literal DEL besides.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
