"""The sizes and counts that a chip file gives, with their units and limits."""

from collections.abc import Mapping
from typing import NamedTuple

from npusim.chip.architectures import ARCHITECTURES
from npusim.chip.constants import Constant
from npusim.chip.hardware import Buffer, CoreKind
from npusim.errors import InputError

UNIT_BYTES = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
BLOCK_BYTES = 32


class Figure(NamedTuple):
    unit: str
    least: float
    most: float


FIGURES = {
    "cube_cores": Figure("cores", 1, 1024),
    "vector_cores": Figure("cores", 1, 2048),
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
    buffer: f"{buffer.name.lower()}_{'gib' if buffer is Buffer.GM else 'kib'}" for buffer in Buffer
}


def in_bytes(size: Constant) -> int:
    return round(size.value * UNIT_BYTES[size.unit])


def check_figures(arch: int, figures: Mapping[str, Constant]) -> None:
    """Raises InputError unless the figures describe a chip of this architecture that can be simulated."""
    for key, (unit, least, most) in FIGURES.items():
        if key not in figures:
            raise InputError(f'{key} is missing; give it, or start from a built-in with extends = "910B1"')
        value = figures[key].value
        if not least <= value <= most:
            raise InputError(f"{key} is {value:,.10g} {unit}, outside the range {least:,} to {most:,} {unit}")
        if unit == "cores" and value % 1:
            raise InputError(f"{key} must be a whole number, not {value}")
        if unit == "KiB" and value * UNIT_BYTES[unit] % BLOCK_BYTES:
            raise InputError(f"{key} is {value} KiB, which is not a multiple of {BLOCK_BYTES} B")
    ub, reserved = figures["ub_kib"].value, figures["ub_reserved_kib"].value
    if reserved >= ub:
        raise InputError(f"ub_reserved_kib ({reserved:g}) leaves nothing of ub_kib ({ub:g})")
    cubes, vectors = figures["cube_cores"].value, figures["vector_cores"].value
    if vectors != cubes * vectors_per_cube(arch):
        raise InputError(
            f"cube_cores is {cubes:g} and vector_cores is {vectors:g}, but architecture {arch} has them "
            f"in the ratio 1:{vectors_per_cube(arch)}"
        )


def vectors_per_cube(arch: int) -> int:
    return 1 if CoreKind.FUSED in ARCHITECTURES[arch].pipes else 2
