"""The sizes and counts that a chip file gives, with their units and limits."""

from collections.abc import Mapping
from typing import NamedTuple

from npusim.chip.architectures import ARCHITECTURES
from npusim.chip.constants import Constant
from npusim.chip.hardware import BLOCK_BYTES, SCALE_BUFFERS, Buffer
from npusim.errors import InputError

UNIT_BYTES = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


class Figure(NamedTuple):
    unit: str
    least: float
    most: float


FIGURES = {
    "cube_cores": Figure("cores", 1, 1024),
    "clock_mhz": Figure("MHz", 10, 100_000),
    "gm_gib": Figure("GiB", 0.001, 4096),
    "l2_mib": Figure("MiB", 0.125, 4096),
    "ddr_rate": Figure("B/cycle", 0.001, 100_000),
    "ub_kib": Figure("KiB", 1, 16_384),
    "ub_reserved_kib": Figure("KiB", 0, 16_384),
    "l1_kib": Figure("KiB", 1, 16_384),
    "l0a_kib": Figure("KiB", 1, 16_384),
    "l0b_kib": Figure("KiB", 1, 16_384),
    "l0c_kib": Figure("KiB", 1, 16_384),
    "bt_kib": Figure("KiB", 0, 16_384),
    "fb_kib": Figure("KiB", 0, 16_384),
}

CAPACITY_KEYS = {
    buffer: f"{buffer.name.lower()}_{'gib' if buffer is Buffer.GM else 'kib'}"
    for buffer in Buffer
    if buffer not in (*SCALE_BUFFERS.values(), Buffer.L0B_INDEX, Buffer.SSBUF)
}


def in_bytes(size: Constant) -> int:
    return round(size.value * UNIT_BYTES[size.unit])


def check_figure(key: str, value: float, label: str) -> None:
    """Raises InputError, which calls the figure `label`, if `value` is impossible for it."""
    unit, least, most = FIGURES[key]
    if not least <= value <= most:
        raise InputError(f"{label} is {value:,.10g} {unit}, outside the range {least:,} to {most:,} {unit}")
    if unit == "cores" and value % 1:
        raise InputError(f"{label} must be a whole number, not {value}")
    if unit == "KiB" and value * UNIT_BYTES[unit] % BLOCK_BYTES:
        raise InputError(f"{label} is {value:,.10g} KiB, which is not a multiple of {BLOCK_BYTES} B")


def check_figures(figures: Mapping[str, Constant]) -> None:
    """Raises InputError unless the figures describe a chip that can be simulated."""
    for key, constant in figures.items():
        check_figure(key, constant.value, key)
    ub, reserved = figures["ub_kib"].value, figures["ub_reserved_kib"].value
    if reserved >= ub:
        raise InputError(f"ub_reserved_kib ({reserved:g}) leaves nothing of ub_kib ({ub:g})")


def check_core_ratio(arch: int, cubes: float, vectors: float) -> None:
    ratio = ARCHITECTURES[arch].vectors_per_cube
    if vectors != cubes * ratio:
        raise InputError(
            f"{cubes:g} cube and {vectors:g} vector cores do not fit architecture {arch}, "
            f"which has them in the ratio 1:{ratio}"
        )
