"""Scratch space, which a call leaves undefined."""

from npusim.isa.vector.overlap import Gap
from npusim.program.findings import rule
from npusim.program.footprint import Footprint
from npusim.program.steps import Fill

SMALL_SCRATCH = rule(
    "small-scratch",
    "capacity",
    "warning",
    "A scratch tensor is smaller than the space that the call is understood to use.",
)


def spoil(operand: int, nbytes: int, result_at: Gap = None, result_bytes: int = 0) -> list[Fill]:
    """Leave `nbytes` undefined, but for the call's result, if that lies `result_at` bytes into them."""
    pieces = [(0, nbytes)]
    if result_at is not None:
        pieces = [(0, min(result_at, nbytes)), (max(result_at + result_bytes, 0), nbytes)]
    return [Fill(Footprint.bursts(operand, start, end - start), None) for start, end in pieces if end > start]
