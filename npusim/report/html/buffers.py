"""Where the declared tensors lie in each on-chip buffer, and how much padding is written into them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npusim.chip import Buffer
from npusim.program.findings import Location
from npusim.program.footprint import Offsets
from npusim.program.records import Declaration, Program
from npusim.program.work import TransferWork
from npusim.report.html.marks import Mark
from npusim.runtime.run import Run, program_of

_ROWS = 6  # of tensors that overlap; any more share the last


@dataclass(frozen=True)
class Allocation:
    """`data` and `padding` are the bytes of all transfers, on all cores, that begin inside it."""

    start: int
    nbytes: int
    location: Location
    data: int
    padding: int
    row: int

    @property
    def padding_share(self) -> float:
        return self.padding / (self.data + self.padding) if self.padding else 0.0


@dataclass(frozen=True)
class BufferMap:
    name: str
    capacity: int
    usable: int
    used: int
    allocations: list[Allocation]
    omitted: int
    marks: list[Mark]

    @property
    def span(self) -> int:
        """The bytes that the map's width stands for."""
        ends = [tensor.start + tensor.nbytes for tensor in self.allocations]
        return max(self.capacity, 1, *ends, *(mark.end for mark in self.marks))


def buffer_maps(run: Run, limit: int, marks: Sequence[Mark] = ()) -> list[BufferMap]:
    """A map for each buffer in use, with its `limit` largest tensors."""
    program, used, maps = program_of(run), run.peak_bytes, []
    arrivals = _arrivals(program)
    for buffer in Buffer:
        # One line may declare the same tensor for several callers.
        alike = {
            (tensor.start, tensor.nbytes, tensor.location.chain[0]): tensor
            for tensor in program.declarations
            if tensor.buffer is buffer and tensor.nbytes > 0
        }
        declared = list(alike.values())
        own = [mark for mark in marks if mark.memory == buffer.name and mark.argument_bytes is None]
        if declared or own:
            largest = sorted(declared, key=lambda tensor: -tensor.nbytes)[:limit]
            allocations = _place(largest, arrivals[arrivals[:, 0] == buffer, 1:])
            sizes = run.chip.capacity(buffer), run.chip.usable(buffer), used.get(buffer.name, 0)
            maps.append(BufferMap(buffer.name, *sizes, allocations, len(declared) - len(largest), own))
    return maps


def _place(tensors: list[Declaration], arrivals: Offsets) -> list[Allocation]:
    arrivals = arrivals[np.argsort(arrivals[:, 0])]
    addresses = arrivals[:, 0].copy()
    totals = np.vstack(([0, 0], np.cumsum(arrivals[:, 1:], axis=0)))
    row_ends, placed = [-np.inf] * _ROWS, []
    for _, start, nbytes, location in sorted(tensors, key=lambda tensor: (tensor.start, -tensor.nbytes)):
        row = next((row for row, end in enumerate(row_ends) if end <= start), _ROWS - 1)
        row_ends[row] = start + nbytes
        first, last = np.searchsorted(addresses, (start, start + nbytes))
        data, padding = (totals[last] - totals[first]).tolist()
        placed.append(Allocation(start, nbytes, location, data, padding, row))
    return placed


def _arrivals(program: Program) -> Offsets:
    """A row for each transfer into an on-chip buffer: that buffer, first address, data, padding."""
    table = np.zeros((len(program.ops), 5), np.int64)  # ops that are no such transfer keep GM's 0
    for op in program.ops:
        plan = op.plan
        if (
            plan
            and isinstance(work := plan.work, TransferWork)
            and work.style != "fill"
            and not plan.is_absurd
        ):
            for written in plan.writes[:1]:
                low = plan.extents[written.operand][0]
                table[op.index] = work.target, low, work.nbytes, work.padding, written.operand
    arity = np.array([op.arity for op in program.ops], np.int64)
    found = [table[:0, :4]]
    for trace in program.traces:
        ops = np.asarray(trace.ops)
        transfers = table[ops, 0] != Buffer.GM
        first_argument = (np.cumsum(arity[ops]) - arity[ops])[transfers]
        rows = table[ops[transfers]]
        rows[:, 1] += np.asarray(trace.args)[first_argument + rows[:, 4]]
        found.append(rows[:, :4])
    return np.concatenate(found)
