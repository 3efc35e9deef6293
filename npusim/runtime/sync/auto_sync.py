"""The flags that the compilers insert. One goes in only for a real dependency, so that it hides no other race.

The records are read when a question is asked, so a kernel that needs no such flag pays nothing.
"""

from collections.abc import Hashable, Iterator, Sequence

from npusim.chip import Buffer, Pipe
from npusim.program.findings import Location
from npusim.program.footprint import Footprint
from npusim.program.operands import GM_SHIFT
from npusim.program.plan import Plan
from npusim.program.ranges import Placed, overlap
from npusim.program.records import Link, OpKind, Segment
from npusim.runtime.recorder import Recorder

_LONGEST_LANE = 128
_SCALAR = Pipe.S

_Lane = dict[Placed, int]  # the reads, or the writes, of one pipe: each one's last record, oldest first


def order_pipes(core: Recorder, where: Location, source: Pipe, target: Pipe) -> None:
    """Make the later work of `target` wait for the earlier work of `source`, using up no event id."""
    event, name = core.machine.new_event(core, source), f"{source.name}_{target.name} (automatic)"
    core.signal(where, source, event, f"set_flag {name}", Link.FLAG)
    core.wait(where, target, event, f"wait_flag {name}", Link.FLAG)


class Dependencies:
    """What each pipe of a core has touched, and how far each knows the others to be done."""

    def __init__(self, core: Recorder) -> None:
        self._core = core
        self._read_up_to = (0, 0)  # records, arguments
        self._lanes: dict[Hashable, dict[tuple[Pipe, bool], _Lane]] = {}
        self._done = [[0] * len(Pipe) for _ in Pipe]  # [observer][pipe]: the records before this number
        self._signals: dict[int, list[int]] = {}

    def before_scalar(self, where: Location, buffer: Buffer, cell: Placed, writes: bool) -> None:
        """auto_sync: the scalar pipe waits for the pipes that still use the cell."""
        self._read_records()
        for pipe in self._in_the_way(_SCALAR, buffer, cell, writes):
            if pipe is not _SCALAR:
                order_pipes(self._core, where, pipe, _SCALAR)

    def before_any(self, where: Location, plan: Plan, addresses: Sequence[int]) -> None:
        """insert_sync: an instruction waits for all that still uses its on-chip bytes."""
        self._read_records()
        core = self._core
        pipes = {
            pipe
            for buffer, placed, writes in _touches(plan, addresses)
            if buffer is not Buffer.GM
            for pipe in self._in_the_way(plan.pipe, buffer, placed, writes)
        }
        for pipe in sorted(pipes):
            if pipe is not plan.pipe:
                order_pipes(core, where, pipe, plan.pipe)
            elif pipe not in core.trace.ordered_pipes:
                core.barrier(where, pipe)

    def _in_the_way(self, observer: Pipe, buffer: Buffer, placed: Placed, writes: bool) -> list[Pipe]:
        pipes = []
        for (pipe, lane_writes), lane in self._lanes.get(_memory(buffer, placed), {}).items():
            if (writes or lane_writes) and pipe not in pipes:
                done = max(self._done[observer][pipe], self._done[_SCALAR][pipe])
                for earlier, number in reversed(lane.items()):
                    if number < done:
                        break
                    if overlap(earlier, placed):
                        pipes.append(pipe)
                        break
        return pipes

    def _read_records(self) -> None:
        trace, done = self._core.trace, self._done
        (start, first_arg), stop = self._read_up_to, len(trace.ops)
        self._read_up_to = (stop, len(trace.args))
        records = self._core.machine.program.records(Segment(trace.index, start, stop, first_arg))
        for number, (op, args) in enumerate(records, start):
            pipe = op.pipe
            if op.kind is OpKind.WORK and op.plan is not None:
                if pipe is not _SCALAR or not self._core.machine.program.auto_sync:
                    self._note(number, op.plan, args)
            elif op.kind is OpKind.SIGNAL and op.link is not Link.CROSS_CORE:
                self._signals[args[0]] = list(map(max, done[pipe], done[_SCALAR]))
                self._signals[args[0]][pipe] = number
            elif op.kind is OpKind.AWAIT and args[0] in self._signals:
                done[pipe] = list(map(max, done[pipe], self._signals.pop(args[0])))
            elif op.kind is OpKind.BARRIER and pipe is _SCALAR:
                done[pipe] = [number] * len(Pipe)
            elif op.kind is OpKind.BARRIER:
                done[pipe][pipe] = number

    def _note(self, number: int, plan: Plan, addresses: Sequence[int]) -> None:
        for buffer, placed, writes in _touches(plan, addresses):
            if writes or buffer is not Buffer.GM:
                lane = self._lanes.setdefault(_memory(buffer, placed), {}).setdefault((plan.pipe, writes), {})
                lane.pop(placed, None)
                lane[placed] = number
                if len(lane) > _LONGEST_LANE:
                    _shorten(lane)


def _touches(plan: Plan, addresses: Sequence[int]) -> Iterator[tuple[Buffer, Placed, bool]]:
    if not plan.is_absurd:
        for writes, footprints in ((False, plan.reads), (True, plan.writes)):
            for footprint in footprints:
                yield plan.ports[footprint.operand].buffer, (footprint, addresses[footprint.operand]), writes


def _memory(buffer: Buffer, placed: Placed) -> Hashable:
    return (buffer, placed[1] >> GM_SHIFT if buffer is Buffer.GM else 0)


def _shorten(lane: _Lane) -> None:
    """Replace the older half by the one range that spans it."""
    entries = list(lane.items())
    older, newer = entries[: len(entries) // 2], entries[len(entries) // 2 :]
    low = min(address + footprint.low for (footprint, address), _ in older)
    high = max(address + footprint.high for (footprint, address), _ in older)
    lane.clear()
    lane[Footprint.bursts(0, 0, high - low), low] = older[-1][1]
    lane.update(newer)
