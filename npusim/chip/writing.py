"""Writes chip files."""

import json
import re
from collections.abc import Iterator, Mapping

from npusim.chip.builtin import builtin_part, inherited_timing
from npusim.chip.constants import Constant
from npusim.chip.files import FORMAT


def differences_as_toml(
    name: str, part: str, figures: Mapping[str, Constant], constants: Mapping[str, Constant]
) -> str:
    """The chip file that turns a built-in part into a chip with these figures and timing constants."""
    lines = [f"format = {FORMAT}", f"extends = {_string(part)}", f"name = {_string(name)}"]
    lines += _changed_entries(figures, builtin_part(part).figures)
    if timing := list(_changed_entries(constants, inherited_timing(part, figures))):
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
