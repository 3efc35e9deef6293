from dataclasses import dataclass

from npusim.chip import Chip
from npusim.program.findings import FindingLog
from npusim.program.records import Program


@dataclass
class Timing:
    cycles: float
    time_us: float
    pipe_us: dict[str, float]


def schedule(program: Program, chip: Chip, *, warm_l2: bool = False, log: FindingLog | None = None) -> Timing:
    """Placeholder."""
    return Timing(0, 0, {})
