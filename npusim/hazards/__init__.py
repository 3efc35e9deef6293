from npusim.program.findings import FindingLog
from npusim.program.records import Program


def analyse(program: Program, log: FindingLog) -> None:
    """Placeholder."""
