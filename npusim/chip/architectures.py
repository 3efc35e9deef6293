"""What all parts of an architecture share, and no chip file can change."""

from collections.abc import Mapping
from typing import NamedTuple

from npusim.chip.hardware import CoreKind, Pipe
from npusim.errors import InputError


class Architecture(NamedTuple):
    reference_part: str
    pipes: Mapping[CoreKind, tuple[Pipe, ...]]
    flag_ids: int = 8
    pipes_documented: bool = True
    block_scales: bool = False  # the cube multiplies MX formats

    @property
    def vectors_per_cube(self) -> int:
        return 1 if CoreKind.FUSED in self.pipes else 2


def _all_but(*missing: Pipe) -> tuple[Pipe, ...]:
    return tuple(pipe for pipe in Pipe if pipe not in missing)


_VECTOR = (Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3)

ARCHITECTURES = {
    1001: Architecture("910A", {CoreKind.FUSED: _all_but(Pipe.FIX)}, flag_ids=4),
    2002: Architecture("310P3", {CoreKind.FUSED: _all_but(Pipe.FIX)}),
    2201: Architecture("910B1", {CoreKind.CUBE: _all_but(Pipe.V), CoreKind.VECTOR: _VECTOR}),
    3002: Architecture("310B1", {CoreKind.FUSED: tuple(Pipe)}),
    3102: Architecture("610Lite", {CoreKind.FUSED: tuple(Pipe)}, pipes_documented=False),
    3510: Architecture(
        "950PR_9589",
        {CoreKind.CUBE: _all_but(Pipe.V, Pipe.MTE3), CoreKind.VECTOR: _VECTOR},
        block_scales=True,
    ),
    5102: Architecture(
        "MC62CM12AA", {CoreKind.FUSED: tuple(Pipe)}, pipes_documented=False, block_scales=True
    ),
}


def known_arch(spelling: object) -> int:
    """The architecture number written as `spelling`; raises InputError if there is none."""
    for arch in ARCHITECTURES:
        if str(spelling).strip() == str(arch):
            return arch
    raise InputError(f"unknown architecture {spelling!r}; known are {', '.join(map(str, ARCHITECTURES))}")
