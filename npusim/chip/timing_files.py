"""Reads the built-in timing constants from `configs/timing/<arch>.toml`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from npusim.chip.architectures import known_arch
from npusim.chip.constants import Constant, match_keys, read_constant
from npusim.chip.files import blaming, read_toml, table_at


def read_timing(folder: Path, arch: int, parts: Sequence[str] = ()) -> dict[str, Constant]:
    """The architecture's constants, then the differences of each of `parts` in turn. No file means none."""
    path = folder / f"{arch}.toml"
    if not path.exists():
        return {}
    with blaming(path):
        document = match_keys(read_toml(path), ("extends", "timing", "parts"))
        constants = _inherit(folder, known_arch(document["extends"])) if "extends" in document else {}
        _update(constants, table_at(document, "timing"))
        for part in parts:
            differences = table_at(table_at(document, "parts"), part)
            _update(constants, match_keys(differences, constants, "timing constant"))
    return constants


def _inherit(folder: Path, arch: int) -> dict[str, Constant]:
    return {
        key: replace(constant, origin="assumed", note=f"As on {arch}. {constant.note}".strip())
        for key, constant in read_timing(folder, arch).items()
    }


def _update(constants: dict[str, Constant], entries: dict[str, Any]) -> None:
    for key, entry in entries.items():
        constants[key] = read_constant(
            key, entry, constants[key].unit if key in constants else None, "assumed"
        )
