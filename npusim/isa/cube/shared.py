"""What Mmad and Fixpipe have in common."""

from npusim.chip.hardware import Buffer
from npusim.isa.draft import FIELD_RANGE, Draft
from npusim.program.findings import Location
from npusim.program.operands import Operand, Region
from npusim.program.plan import port, second_ub_port
from npusim.tensors.dtypes import DataType

LINE = 16  # rows of any fractal, and columns of one in L0C
_UNBOUNDED = 1 << 20


def checked_unit_flag(draft: Draft, unit_flag: int) -> int:
    """The flag if the chip has it; else 0, with a finding."""
    if unit_flag not in (0, 2, 3):
        fix = "use 0 for off, 2 to keep L0C, or 3 to hand it over"
        draft.report(FIELD_RANGE, f"unit_flag is {unit_flag}; {fix}")
    elif unit_flag and not draft.target.features.unit_flags:
        fix = "use 0, with set_flag and wait_flag"
        draft.report(
            FIELD_RANGE, f"unit_flag is {unit_flag}, but architecture {draft.target.arch} has none; {fix}"
        )
    else:
        return unit_flag
    return 0


def in_second_ub(operand: Operand) -> Operand:
    """The same address in the UB of the block's second vector core."""
    return Operand(second_ub_port(operand.port.dtype), operand.address, operand.region)


def start_of(buffer: Buffer, dtype: DataType, where: Location) -> Operand:
    """An operand that the call does not name: the table at byte 0 of a buffer."""
    return Operand(port(buffer, dtype), 0, Region(buffer, 0, _UNBOUNDED, _UNBOUNDED, where))
