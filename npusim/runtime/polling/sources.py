"""Where the value of a scalar read came from, among the memories that other cores can write."""

from collections.abc import Iterator
from typing import NamedTuple

from npusim.chip import Buffer
from npusim.program.footprint import Footprint
from npusim.program.ranges import Placed, is_dense, overlap
from npusim.program.records import Op, OpKind, Trace
from npusim.program.steps import Move, Step
from npusim.runtime.core import Core
from npusim.runtime.polling.gm_writes import SHARED, shared_address

_LOOK_BACK = 256  # records between a poll's copy and its read

Record = tuple[int, Op, list[int]]


class Origin(NamedTuple):
    """The record that read a value from shared memory, and the bytes that it came from."""

    position: int
    placed: Placed


class Sources:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._origins: dict[Placed, tuple[int, list[Origin]]] = {}  # with the record they were sought from

    def of_last_read(self, buffer: Buffer, cell: Placed) -> list[Origin]:
        trace = self._core.trace
        if buffer in SHARED:
            return [Origin(len(trace.ops) - 1, (cell[0], shared_address(trace, buffer, cell[1])))]
        return self._trace_back(len(trace.ops) - 1, cell)

    def _trace_back(self, position: int, cell: Placed) -> list[Origin]:
        """Follow on-chip bytes back through the latest records, to where they left GM."""
        sought_from, origins = self._origins.get(cell, (0, []))
        wanted, found = [cell], []
        for number, step, buffers, addresses in self._steps_back(max(sought_from, position - _LOOK_BACK)):
            if step.dst is None or buffers[step.dst.operand] is not Buffer.UB:
                continue
            for placed in [one for one in wanted if overlap((step.dst, addresses[step.dst.operand]), one)]:
                wanted.remove(placed)
                for source in step.sources:
                    came_from = _narrowed(step, source, addresses, placed)
                    if buffers[source.operand] is Buffer.GM:
                        found.append(Origin(number, came_from))
                    elif buffers[source.operand] is Buffer.UB and len(wanted) < _LOOK_BACK:
                        wanted.append(came_from)
            if not wanted:
                break
        self._origins[cell] = (position, found or (origins if cell in wanted else []))
        return self._origins[cell][1]

    def _steps_back(self, first: int) -> Iterator[tuple[int, Step, list[Buffer], list[int]]]:
        for number, op, addresses in records_back(self._core, first):
            if op.kind is OpKind.WORK and op.plan is not None and op.plan.writes and not op.plan.is_absurd:
                buffers = [port.buffer for port in op.plan.ports]
                for step in reversed(op.plan.steps):
                    yield number, step, buffers, addresses


def _narrowed(step: Step, source: Footprint, addresses: list[int], wanted: Placed) -> Placed:
    """The part of a source that feeds the wanted bytes: all of it, except in a plain copy."""
    if isinstance(step, Move) and is_dense(step.dst) and is_dense(source):
        start = addresses[step.dst.operand] + step.dst.low
        footprint, address = wanted
        if start <= address + footprint.low and address + footprint.high <= start + step.dst.nbytes:
            return footprint, address - start + addresses[source.operand] + source.low
    return source, addresses[source.operand]


def records_back(core: Core, first: int = 0) -> Iterator[Record]:
    """A core's records from the last down to number `first`, each with its number and its arguments."""
    trace, ops = core.trace, core.machine.program.ops
    end = len(trace.args)
    for number in reversed(range(first, len(trace.ops))):
        op = ops[trace.ops[number]]
        end -= op.arity
        yield number, op, trace.args[end : end + op.arity].tolist()


def shared_reads(trace: Trace, op: Op, args: list[int]) -> Iterator[Placed]:
    if op.plan is not None:
        for step in op.plan.steps:
            for source in step.sources:
                if (buffer := op.plan.ports[source.operand].buffer) in SHARED:
                    yield source, shared_address(trace, buffer, args[source.operand])
