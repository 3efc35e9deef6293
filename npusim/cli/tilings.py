"""Tilings as they are typed on the command line."""

import ast
import re
from collections.abc import Sequence
from typing import Any

from npusim.errors import InputError

_BEFORE_KEY = re.compile(r"[,;\s]+(?=\w+\s*=)")


def read_tiling(text: str, option: str) -> dict[str, Any]:
    """From `tile=128, blocks=8`, as the winner is printed."""
    tiling = {}
    for key, values in read_space([text], option).items():
        if len(values) > 1:
            raise InputError(f"{option} takes one value for {key}, not {len(values)}")
        tiling[key] = values[0]
    return tiling


def read_named(texts: Sequence[str]) -> dict[str, dict[str, Any]]:
    """From `NAME: tile=128, blocks=8`. A tiling with no name is called by its text."""
    named = {}
    for text in texts:
        name, colon, rest = (part.strip() for part in text.partition(":"))
        if name in named:
            raise InputError(f"--compare has two tilings named {name!r}")
        named[name] = read_tiling(rest if colon or "=" not in text else text, "--compare")
    return named


def read_space(texts: Sequence[str], option: str = "--space") -> dict[str, list[Any]]:
    """From `tile=64,128,256`; a text may hold several keys."""
    space: dict[str, list[Any]] = {}
    for text in texts:
        for pair in filter(None, _BEFORE_KEY.split(text.strip())):
            key, _, values = (part.strip() for part in pair.partition("="))
            words = re.split(r"[,\s]+", values.strip("[], "))
            if not key.isidentifier() or not all(words):
                raise InputError(f"{option} takes KEY=VALUE, such as tile=128, not {pair!r}")
            if key in space:
                raise InputError(f"{option} gives {key} twice")
            space[key] = [_value(word, key, option) for word in words]
    return space


def _value(word: str, key: str, option: str) -> object:
    try:
        return ast.literal_eval(word.capitalize() if word.casefold() in ("true", "false") else word)
    except (ValueError, SyntaxError):
        if not word.isidentifier():
            raise InputError(
                f"{option}: the value {word!r} of {key} is neither a number nor a word"
            ) from None
        return word
