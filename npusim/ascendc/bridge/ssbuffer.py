"""The 950's SSBuffer: a few bytes that the scalar units of a block share, and that only raw pointers reach."""

from collections import defaultdict

from npusim.hazards.undefined import UNDEFINED_SCALAR
from npusim.program.footprint import POISON
from npusim.runtime.checks import OUT_OF_BOUNDS
from npusim.runtime.core import Core
from npusim.runtime.memory.scalar import scalar_instruction

_START = 0xC000_0000  # within the window, as in include/npusim/arch3510.h
_REACH = 1 << 20  # a stray pointer nearer than this counts as one into the buffer
_BYTES_PER_CORE = 1024


def _written_by_block(machine: object) -> dict[int, dict[int, int]]:
    return defaultdict(dict)


def holds(offset: int) -> bool:
    """`offset` counts from the window's start."""
    return abs(offset - _START) < _REACH


def read(core: Core, offset: int, nbytes: int) -> bytes:
    places, written = _access(core, "reads", offset, nbytes)
    if not all(place in written for place in places):
        assert core.where is not None
        message = (
            f"this reads byte {places[0]:,} of the SSBuffer before anything is sure to have written it; "
            "write it, and order the cores with a cross-core flag on PIPE_S"
        )
        core.report(UNDEFINED_SCALAR, core.where, message)
    return bytes(written.get(place, POISON) for place in places)


def write(core: Core, offset: int, data: memoryview) -> None:
    places, written = _access(core, "writes", offset, len(data))
    written.update(zip(places, data, strict=True))


def _access(core: Core, verb: str, offset: int, nbytes: int) -> tuple[range, dict[int, int]]:
    assert core.where is not None
    scalar_instruction(core, core.where, "access to the SSBuffer")
    first, size = offset - _START, _BYTES_PER_CORE * (1 if len(core.machine.block_cores) == 1 else 3)
    if not 0 <= first <= size - nbytes:
        message = (
            f"this {verb} bytes {first:,} to {first + nbytes - 1:,} of the SSBuffer, which has {size:,} B"
        )
        core.report(OUT_OF_BOUNDS, core.where, message)
    return range(first, first + nbytes), core.machine.part(_written_by_block)[core.trace.block]
