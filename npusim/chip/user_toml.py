"""Reads a user's chip file: a few differences from a built-in part, or an edited copy of one."""

from pathlib import Path
from typing import Any

from npusim.chip.architectures import ARCHITECTURES, known_arch
from npusim.chip.constants import Constant, match_keys, override, read_constant
from npusim.chip.description import Chip, builtin_chip
from npusim.chip.figures import FIGURES, check_core_ratio
from npusim.chip.files import read_toml, table_at
from npusim.chip.variants import make_variant
from npusim.errors import InputError

_BASE_KEYS = ("part", "extends", "arch")
_KEYS = (*_BASE_KEYS, "name", "vector_cores", *FIGURES, "timing")


def read_chip_file(path: Path) -> Chip:
    written = read_toml(path)
    bases = _named_bases(written)
    base = next(iter(bases.values()))
    _refuse_misplaced(
        written, base.timing.keys() - _KEYS, "is a timing constant; put it below a [timing] line"
    )
    document = match_keys(written, _KEYS)
    timing = table_at(document, "timing")
    _refuse_misplaced(timing, _KEYS - base.timing.keys(), "belongs above the [timing] line")

    figures = dict(bases["extends"].figures) if "extends" in bases else {}
    figures |= {key: override(key, document[key], base.figures[key]) for key in FIGURES if key in document}
    if "vector_cores" in document:
        figures["cube_cores"] = _cubes_for_vectors(document, base)
    if missing := [key for key in FIGURES if key not in figures]:
        raise InputError(
            f'{", ".join(missing)} not given; add extends = "{base.part}" to inherit what is missing'
        )
    return make_variant(base, document.get("name", path.stem), {key: figures[key] for key in FIGURES}, timing)


def _named_bases(written: dict[str, Any]) -> dict[str, Chip]:
    """The built-in parts that `part`, `extends` and `arch` stand for, the most specific first."""
    names = {key.casefold(): value for key, value in written.items()}
    if "arch" in names:
        names["arch"] = ARCHITECTURES[known_arch(names["arch"])].reference_part
    bases = {}
    for key in _BASE_KEYS:
        if key in names:
            try:
                bases[key] = builtin_chip(str(names[key]))
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
    if not bases:
        match_keys(written, _KEYS)  # a misspelt `extends` is the likelier cause
        raise InputError(
            'the file names no built-in chip to start from; add a line such as extends = "910B1"'
        )
    if len({base.arch for base in bases.values()}) > 1:
        claims = " but ".join(f"{key} means {base.arch}" for key, base in bases.items())
        raise InputError(f"the architectures disagree: {claims}; start from a part of the one you want")
    return bases


def _refuse_misplaced(table: dict[str, Any], strangers: set[str], advice: str) -> None:
    for key in table:
        if key.casefold() in strangers:
            raise InputError(f"{key} {advice}")


def _cubes_for_vectors(document: dict[str, Any], base: Chip) -> Constant:
    """The count of cube cores that goes with the file's `vector_cores`."""
    vectors = read_constant("vector_cores", document["vector_cores"], "cores").value
    implied = max(1, vectors // ARCHITECTURES[base.arch].vectors_per_cube)
    cubes = override("cube_cores", document.get("cube_cores", implied), base.figures["cube_cores"])
    check_core_ratio(base.arch, cubes.value, vectors)
    return cubes
