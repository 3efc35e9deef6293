"""The built-in parts, one file each in `configs/`, and the names that they go by."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from npusim.chip.constants import Constant, Constants, match_keys, read_constant
from npusim.chip.figures import FIGURES, check_figures
from npusim.chip.files import CONFIGS, blaming, read_toml
from npusim.chip.timing_files import read_timing
from npusim.errors import InputError, did_you_mean

SHORT_NAMES = {"950": "950PR_9589", "950PR": "950PR_9589", "310P": "310P3", "310B": "310B1"}


class Part(NamedTuple):
    """What the files say of a built-in part."""

    name: str
    arch: int
    figures: Constants
    timing: Constants


@cache
def chip_names() -> tuple[str, ...]:
    """The names of the built-in parts."""
    return tuple(sorted(path.stem for path in CONFIGS.glob("*.toml")))


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold()).removeprefix("ascend")


@cache
def _spellings() -> dict[str, str]:
    # The 950 parts are also known by their number alone, as in "910_9589".
    former = {f"910_{part.partition('_')[2]}": part for part in chip_names() if part.startswith("950")}
    names = {part: part for part in chip_names()} | SHORT_NAMES | former
    return {_plain(name): part for name, part in names.items()}


def find_part(name: str) -> str | None:
    """The built-in part that `name` spells, if any."""
    return _spellings().get(_plain(name))


def builtin_part(name: str) -> Part:
    """The built-in part that `name` spells; raises InputError, with the nearest name, if there is none."""
    part = find_part(name)
    if part is None:
        hint = did_you_mean(name.strip().casefold().removeprefix("ascend"), chip_names())
        raise InputError(f"unknown chip {name!r}.{hint} The built-in chips are {', '.join(chip_names())}")
    return _load_part(part)


@cache
def _lineage(part: str) -> tuple[dict[str, Any], ...]:
    """The part's file, preceded by those that it extends."""
    path = CONFIGS / f"{part}.toml"
    with blaming(path):
        document = match_keys(read_toml(path), ("part", "extends", "arch", *FIGURES))
    return (*(_lineage(document["extends"]) if "extends" in document else ()), document)


@cache
def _load_part(part: str) -> Part:
    lineage = _lineage(part)
    entries = {key: entry for document in lineage for key, entry in document.items()}
    arch = entries["arch"]
    with blaming(CONFIGS / f"{part}.toml"):
        figures = {key: read_constant(key, entries[key], FIGURES[key].unit, "documented") for key in FIGURES}
        check_figures(figures)
    timing = read_timing(CONFIGS / "timing", arch, [document["part"] for document in lineage])
    return Part(part, arch, Constants(figures), Constants(timing))


def inherited_timing(part: str, figures: Mapping[str, Constant]) -> dict[str, Constant]:
    """The timing constants of a variant that overrides none: GM bandwidth follows `ddr_rate`."""
    base = _load_part(part)
    factor = figures["ddr_rate"].value / base.figures["ddr_rate"].value
    return {**base.timing, **scaled(part, "hbm_rate", factor, "ddr_rate")}


def scaled(part: str, key: str, factor: float, cause: str) -> dict[str, Constant]:
    """The timing constant `key` times `factor`; nothing if that changes nothing.

    The vendor's rates are planning figures, so they scale a measured bandwidth and never replace it.
    """
    timing = _load_part(part).timing
    if factor == 1 or key not in timing:
        return {}
    constant = timing[key]
    note = f"That of the {part}, scaled with {cause}."
    return {key: Constant(constant.value * factor, constant.unit, "assumed", note)}
