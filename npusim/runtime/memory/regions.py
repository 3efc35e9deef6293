"""Declaring on-chip tensors, and the rules on how much a buffer holds."""

from npusim.chip import Buffer, Chip
from npusim.program.findings import FindingLog, Location, name_line, rule
from npusim.program.operands import ALWAYS_CHECK, Region
from npusim.program.records import Declaration, Program

BUFFER_OVERFLOW = rule(
    "buffer-overflow",
    "capacity",
    "error",
    "A tensor that the kernel uses passes the end of its physical buffer.",
)
UNUSED_OVERFLOW = rule(
    "unused-overflow",
    "capacity",
    "warning",
    "A tensor passes the end of its physical buffer, but nothing uses it.",
)
RESERVED_UB = rule(
    "reserved-ub",
    "capacity",
    "warning",
    "An access reaches into the part of UB kept for the library and stack.",
)
WINDOW = rule("tbuf-window", "bounds", "error", "A tensor taken from a TBuf does not lie inside it.")
_MOST_LISTED = 8


def declare(
    program: Program, chip: Chip, log: FindingLog, where: Location, buffer: Buffer, start: int, nbytes: int
) -> Region:
    """A new region of `nbytes` at `start`. It reserves nothing."""
    capacity = chip.capacity(buffer)
    if buffer is Buffer.FB and 0 <= start < capacity:
        # It has further parts, and libraries declare them all as one tensor. Only an access can overflow.
        nbytes = min(nbytes, capacity - start)
    program.declarations[Declaration(buffer, start, nbytes, where)] = None
    end = start + nbytes
    if start >= 0 and end <= capacity:
        return Region(buffer, start, end, min(end, chip.usable(buffer)), where)
    region = Region(buffer, start, end, ALWAYS_CHECK, where)
    if not log.has(BUFFER_OVERFLOW, where):
        log.add(UNUSED_OVERFLOW, where, lambda: _overflow_message(program, chip, region))
    return region


def check_use(program: Program, chip: Chip, log: FindingLog, region: Region, reach: int) -> None:
    """An instruction touches an on-chip region up to byte `reach`. What is wrong lies at the declaration."""
    buffer, where = region.buffer, region.where
    capacity, usable = chip.capacity(buffer), chip.usable(buffer)
    is_unnamed = (
        region.limit == region.end
    )  # an operand such as the bias table, whose size the call does not give
    if region.start < 0 or (reach if is_unnamed else region.end) > capacity:
        log.withdraw(UNUSED_OVERFLOW, where)
        log.add(BUFFER_OVERFLOW, where, lambda: _overflow_message(program, chip, region))
    elif usable < reach <= region.end:
        message = (
            f"this tensor is used up to {reach:,} B, but a kernel gets {usable:,} B of {buffer.name}'s {capacity:,} B; "
            "shrink the tiles, or release the reserve with the compiler's flags"
        )
        log.add(RESERVED_UB, where, message)


def window(log: FindingLog, where: Location, whole: Region, offset: int, nbytes: int) -> Region:
    """Part of a region, as a tensor of its own."""
    start, end = whole.start + offset, whole.start + offset + nbytes
    if offset < 0 or end > whole.end:
        message = (
            f"bytes {offset:,} to {offset + nbytes - 1:,} are asked of a TBuf of {whole.end - whole.start:,} B; "
            "enlarge it in init_buffer"
        )
        log.add(WINDOW, where, message, whole.where)
    return Region(whole.buffer, start, end, min(end, whole.limit) if offset >= 0 else ALWAYS_CHECK, where)


def _overflow_message(program: Program, chip: Chip, culprit: Region) -> str:
    buffer, start, nbytes = culprit.buffer, culprit.start, culprit.end - culprit.start
    capacity = chip.capacity(buffer)
    if not capacity:
        return f"{chip.name} has no {buffer.name}, where this tensor of {nbytes:,} B would lie"
    if start < 0:
        return f"this {buffer.name} tensor starts at {start:,} B, before the buffer's start"
    held = sorted(other for other in program.declarations if other.buffer is buffer)
    listed = [f"{other.nbytes:,} B at {other.start:,} ({name_line(other.location)})" for other in held]
    listed = list(dict.fromkeys(listed))  # one line may declare the same tensor for several callers
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED - 1 : -1] = [f"{len(listed) - _MOST_LISTED} more"]
    return (
        f"{start + nbytes:,} B of {buffer.name} are wanted, but it has {capacity:,} B; "
        f"use smaller tiles or fewer buffers. {buffer.name} holds {', '.join(listed)}"
    )
