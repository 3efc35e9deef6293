"""Where each finding is to be seen: its records, for the timeline, and its bytes, for the buffer map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npusim.chip import Buffer
from npusim.program.edits import Index
from npusim.program.findings import Evidence, Finding, Location
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.records import OpKind, Program

Record = tuple[int, int]  # trace and number
_AHEAD = 8  # records; a call is checked before the flags that it brings are recorded


@dataclass(frozen=True)
class Mark:
    """`memory` is a buffer's name, or an argument's, which has `argument_bytes`."""

    number: int  # the finding's, from 1
    severity: str
    records: tuple[Record, ...]
    labels: tuple[str, ...]  # of the records
    memory: str | None = None
    start: int = 0
    end: int = 0
    argument_bytes: int | None = None


def marks_of(program: Program, findings: Sequence[Finding]) -> list[Mark]:
    index, marks = Index(program), []
    for number, finding in enumerate(findings, 1):
        evidence = program.evidence.get((finding.rule, finding.location), Evidence())
        records = evidence.records
        if len(records) == 1:
            lines = dict.fromkeys(filter(None, (finding.location, finding.related)))
            found = (_nearest(index, records[0], line, line == finding.location) for line in lines)
            records = tuple(filter(None, found))
        place = evidence[1:] if evidence.buffer is not None else _faulty_bytes(index, finding, records)
        labels = tuple(program.ops[program.traces[trace].ops[record]].label for trace, record in records)
        marks.append(Mark(number, finding.severity, records, labels, *_named(program, *place)))
    return marks


def _nearest(index: Index, near: Record, line: Location, ahead: bool) -> Record | None:
    """A line's last record up to there; with `ahead`, the one that is about to be issued. Work comes first."""
    ops = index.ops(index.program.traces[near[0]])[: near[1] + _AHEAD]
    own = [op for op in index.program.ops if op.location == line]
    records = np.flatnonzero(index.marks([op for op in own if op.kind is OpKind.WORK] or own)[ops])
    coming = records[records >= near[1]]
    if ahead and len(coming) and all(index.program.ops[op].plan is None for op in ops[near[1] : coming[0]]):
        return near[0], int(coming[0])
    earlier = records[records <= near[1]]
    return (near[0], int(earlier[-1])) if len(earlier) else None


def _faulty_bytes(index: Index, finding: Finding, records: Sequence[Record]) -> tuple[int | None, int, int]:
    """What an operand touches that leaves its tensor, is misaligned or was freed, or a tensor that does not fit."""
    program = index.program
    declared = [tensor for tensor in program.declarations if tensor.location == finding.location]
    if finding.kind == "capacity" and declared:
        last = max(declared, key=lambda tensor: tensor.start + tensor.nbytes)
        return last.buffer, last.start, last.start + last.nbytes
    for trace, record in records[:1] if finding.kind in ("bounds", "alignment", "queue") else ():
        [op], addresses = index.picked(program.traces[trace], np.array([record]))
        plan = program.ops[op].plan
        for operand, address in enumerate(addresses.tolist() if plan else ()):
            assert plan is not None
            buffer, (low, high) = plan.ports[operand].buffer, plan.extents[operand]
            if finding.kind == "queue":
                faulty = f": {plan.roles[operand]} was " in finding.message
            elif finding.kind == "alignment":
                faulty = (
                    address % max(plan.alignments[operand], dict(plan.advised_alignments).get(operand, 1)) > 0
                )
            else:
                faulty = _leaves_tensor(program, finding, buffer, address + low, address + high)
            if faulty and high > low:
                return buffer, address + low, address + high
    return None, 0, 0


def _leaves_tensor(program: Program, finding: Finding, buffer: Buffer, start: int, end: int) -> bool:
    if buffer is Buffer.GM:
        argument = program.arguments[(start >> GM_SHIFT) - 1 :][:1]
        return finding.related is None and any(end - (start & ~GM_OFFSET_MASK) > it.nbytes for it in argument)
    tensors = [
        (tensor.start, tensor.start + tensor.nbytes)
        for tensor in program.declarations
        if tensor.buffer is buffer and tensor.location == finding.related
    ]
    touched = [(first, last) for first, last in tensors if first < end and start <= last]
    return bool(touched) and not any(first <= start and end <= last for first, last in touched)


def _named(
    program: Program, buffer: int | None, start: int, end: int
) -> tuple[str | None, int, int, int | None]:
    if buffer is not None and buffer != Buffer.GM:
        return Buffer(buffer).name, max(start, 0), end, None
    if buffer is None or not 1 <= start >> GM_SHIFT <= len(program.arguments):
        return None, 0, 0, None
    argument, offset = program.arguments[(start >> GM_SHIFT) - 1], start & GM_OFFSET_MASK
    return argument.name, offset, offset + end - start, argument.nbytes
