"""Every transfer of a run, as the rows of a CSV file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npusim.chip import Buffer, CoreKind
from npusim.program.footprint import Footprint
from npusim.program.operands import GM_SHIFT
from npusim.program.plan import Plan
from npusim.program.records import Op, OpKind, Program, Trace
from npusim.program.work import TransferWork, VectorWork
from npusim.report.csv_files import as_text
from npusim.runtime.run import Run, program_of, timeline_of
from npusim.timing import PIPE_KEYS

FORMAT = 1
COLUMNS = (
    *("block_id", "sub_block_id", "start(us)", "end(us)", "argument", "src_offset(B)", "dst_offset(B)"),
    *("path", "data(B)", "padding(B)", "bursts", "pipe", "instruction", "file", "line", "format"),
)
_NA = "NA"


class _End(NamedTuple):
    """Where a transfer starts in one buffer, relative to one of its operands."""

    operand: int
    offset: int
    in_gm: bool


class _Transfer(NamedTuple):
    source: _End | None
    target: _End | None
    cells: tuple[object, ...]  # those that all records of the op share


def sub_block_id(trace: Trace) -> str:
    return f"vector{max(trace.sub_block, 0)}" if trace.kind is CoreKind.VECTOR else "cube0"


def transfer_rows(run: Run) -> Iterator[Sequence[object]]:
    """Core by core, in the order of issue. The bytes add up to `run.traffic`."""
    program, clock = program_of(run), run.chip.clock_mhz
    transfers = [_transfer(op) for op in program.ops]
    times = None if run.time_us is None else timeline_of(run).traces
    for trace in program.traces:
        core, timed, position = (trace.block, sub_block_id(trace)), times and times[trace.index], 0
        for record, index in enumerate(trace.ops):
            if transfer := transfers[index]:
                start = f"{timed.start[record] / clock:.4f}" if timed else _NA
                end = f"{timed.end[record] / clock:.4f}" if timed else _NA
                yield (*core, start, end, *_places(program, transfer, trace, position), *transfer.cells)
            position += program.ops[index].arity


def _transfer(op: Op) -> _Transfer | None:
    if op.plan is None or op.kind is not OpKind.WORK:
        return None
    plan, work = op.plan, op.plan.work
    if isinstance(work, VectorWork) and work.copied:
        work = TransferWork(Buffer.UB, Buffer.UB, work.copied)
    if not isinstance(work, TransferWork) or work.style == "fill":
        return None
    target = _end(plan, plan.writes, work.target)
    # An atomic copy also reads its target.
    sources = [cells for cells in plan.reads if not (target and cells.operand == target.operand)]
    figures = (work.path, work.nbytes, work.padding, work.bursts, PIPE_KEYS[op.pipe])
    origin = (as_text(op.label), as_text(op.location.file), op.location.line, FORMAT)
    return _Transfer(_end(plan, sources, work.source), target, (*figures, *origin))


def _end(plan: Plan, touched: Sequence[Footprint], buffer: Buffer) -> _End | None:
    ends = [
        _End(cells.operand, cells.low, buffer is Buffer.GM)
        for cells in touched
        if plan.ports[cells.operand].buffer is buffer
    ]
    return min(ends, default=None)


def _places(program: Program, transfer: _Transfer, trace: Trace, position: int) -> list[object]:
    """The GM argument's name, and the offsets of the first bytes read and written."""
    places: list[object] = [_NA]
    for end in (transfer.source, transfer.target):
        offset = end and trace.args[position + end.operand] + end.offset
        if end and end.in_gm and offset is not None:
            # Rounding to the nearest allocation gives a negative offset for an access before its start.
            number = (offset + (1 << GM_SHIFT - 1)) >> GM_SHIFT
            if 1 <= number <= len(program.arguments):
                places[0] = as_text(program.arguments[number - 1].name)
            offset -= number << GM_SHIFT
        places.append(_NA if offset is None else offset)
    return places
