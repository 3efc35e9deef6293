"""Imports the platform file that CANN installs for each part."""

import configparser
from pathlib import Path

from npusim.chip.architectures import ARCHITECTURES, known_arch
from npusim.chip.builtin import chip_names, find_part, scaled
from npusim.chip.constants import Constant, read_constant
from npusim.chip.description import Chip, builtin_chip
from npusim.chip.figures import FIGURES, UNIT_BYTES, check_core_ratio, check_figure
from npusim.chip.files import read_text
from npusim.chip.variants import make_variant
from npusim.errors import InputError

_RATES = "AICoreMemoryRates"
# Where each figure stands: its section, then its keys in order of preference.
_SOURCES = {
    "cube_cores": ("SoCInfo", "cube_core_cnt", "ai_core_cnt"),
    "clock_mhz": ("AICoreSpec", "cube_freq"),
    "gm_gib": ("SoCInfo", "memory_size"),
    "l2_mib": ("SoCInfo", "l2_size"),
    "ddr_rate": (_RATES, "ddr_rate", "ddr_read_rate"),
    "ub_kib": ("AICoreSpec", "ub_size"),
    "l1_kib": ("AICoreSpec", "l1_size"),
    "l0a_kib": ("AICoreSpec", "l0_a_size"),
    "l0b_kib": ("AICoreSpec", "l0_b_size"),
    "l0c_kib": ("AICoreSpec", "l0_c_size"),
    "bt_kib": ("AICoreSpec", "bt_size"),
    "fb_kib": ("AICoreSpec", "fb0_size"),
}
_AIC_VERSIONS = {"aic-c-220": 2201, "aic-c-310": 3510}
# KiB of a physical buffer that the file may leave out as reserved.
_UNLISTED_KIB = {(2201, "l1_kib"): 0.25, (2201, "ub_kib"): 0.25, (3510, "ub_kib"): 8}
# The l2_read_rate that the vendor ships, for the architectures whose on-chip rates we believe.
# 2201 is not one: its files repeat the rates of 1001, which for L1 to L0 are twice the measured ones.
_SHIPPED_L2_RATE = {1001: 110, 2002: 114, 3002: 256, 3510: 100, 5102: 100}
_UNDERSTATED_MHZ = {"910B4": 1500, "910B4-1": 1500}  # in the vendor's file; profiles show a faster clock
_L0_RATES = {"l1_to_l0a_rate": "l1_to_l0_a_rate", "l1_to_l0b_rate": "l1_to_l0_b_rate"}
_FROM_FILE = "From the platform file."


class _PlatformFile:
    """The file's values, whatever the case of its sections and keys."""

    def __init__(self, path: Path) -> None:
        parser = configparser.ConfigParser(
            strict=False, interpolation=None, inline_comment_prefixes=("#", ";")
        )
        # To configparser an indented line would continue the value above it.
        lines = [line.strip() for line in read_text(path).split("\n")]
        try:
            parser.read_file(lines)
        except configparser.MissingSectionHeaderError as error:
            raise InputError(f"line {error.lineno} comes before any [section]: {error.line[:80]!r}") from None
        except configparser.ParsingError as error:
            number = error.errors[0][0]
            raise InputError(f"line {number} is not key=value: {lines[number - 1][:80]!r}") from None
        self._values = {
            (section.strip().casefold(), key): value.strip("\"'")
            for section in parser.sections()
            for key, value in parser.items(section)
        }

    def text(self, section: str, key: str) -> str:
        return self._values.get((section.casefold(), key.casefold()), "")

    def number(self, section: str, key: str, unit: str = "") -> float | None:
        """The value; None if it is empty or missing."""
        if not (text := self.text(section, key)):
            return None
        try:
            value = float(text)
        except ValueError:
            raise InputError(f"[{section}] {key}: expected a plain number, not {text!r}") from None
        return read_constant(f"[{section}] {key}", value, unit).value


def read_platform_file(path: Path) -> Chip:
    """The chip that the file describes. What it lacks or gets wrong comes from the closest built-in part."""
    file = _PlatformFile(path)
    soc = file.text("version", "SoC_version")
    part = find_part(soc)
    arch = _architecture(file, part)
    given = _given_figures(file)
    known = part is not None and builtin_chip(part).arch == arch
    base = builtin_chip(soc) if known else _closest_part(arch, given)
    if known and given.get("clock_mhz") == _UNDERSTATED_MHZ.get(base.part, 0):
        del given["clock_mhz"]

    figures = {}
    for key, constant in base.figures.items():
        if key in given:
            figures[key] = _prefer_documented(constant, given[key], _UNLISTED_KIB.get((arch, key), 0))
        elif known:
            figures[key] = constant
        else:
            figures[key] = Constant(constant.value, constant.unit, "assumed", f"As the {base.part}.")
    # A fused chip's vector_core_cnt counts its extra, vector-only cores.
    if base.split and (vectors := file.number("SoCInfo", "vector_core_cnt")):
        check_core_ratio(arch, figures["cube_cores"].value, vectors)
    name = base.name if known else soc.removeprefix("Ascend") or path.stem
    return make_variant(base, name, figures, _given_rates(file, base))


def _architecture(file: _PlatformFile, part: str | None) -> int:
    if stated := file.text("version", "NpuArch"):
        return known_arch(stated)
    if arch := _AIC_VERSIONS.get(file.text("version", "AIC_version").casefold()):
        return arch
    if part is None:
        raise InputError(
            "[version] has no NpuArch, and neither AIC_version nor SoC_version tells the architecture; "
            f"add NpuArch= with one of {', '.join(map(str, ARCHITECTURES))}"
        )
    return builtin_chip(part).arch


def _given_figures(file: _PlatformFile) -> dict[str, float]:
    given = {}
    for figure, (section, *keys) in _SOURCES.items():
        key = next((key for key in keys if file.text(section, key)), keys[0])
        value = file.number(section, key)
        # A memory_size of 0 can only mean "not stated".
        if value is not None and (value or figure != "gm_gib"):
            given[figure] = value / UNIT_BYTES.get(FIGURES[figure].unit, 1)
            check_figure(figure, given[figure], f"[{section}] {key}")
    if not given:
        raise InputError("[SoCInfo] and [AICoreSpec] give no sizes or counts; is this a whole platform file?")
    return given


def _closest_part(arch: int, given: dict[str, float]) -> Chip:
    """The architecture's part with the most figures in common; of equals, its reference part."""
    candidates = map(builtin_chip, (ARCHITECTURES[arch].reference_part, *chip_names()))
    return max(
        (chip for chip in candidates if chip.arch == arch),
        key=lambda chip: sum(chip.figures[key].value == value for key, value in given.items()),
    )


def _prefer_documented(built_in: Constant, value: float, unlisted: float = 0) -> Constant:
    if built_in.origin != "assumed" and built_in.value in (value, value + unlisted):
        return built_in
    return Constant(value, built_in.unit, "user", _FROM_FILE)


def _given_rates(file: _PlatformFile, base: Chip) -> dict[str, Constant]:
    if base.arch not in _SHIPPED_L2_RATE:
        return {}
    shipped = _SHIPPED_L2_RATE[base.arch]
    rates = scaled(
        base.part,
        "l2_rate",
        (file.number(_RATES, "l2_read_rate", "B/cycle") or shipped) / shipped,
        "l2_read_rate",
    )
    for ours, theirs in _L0_RATES.items():
        if ours in base.timing and (rate := file.number(_RATES, theirs, "B/cycle")):
            rates[ours] = _prefer_documented(base.timing[ours], rate)
    return rates
