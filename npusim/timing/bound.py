"""A time that a run cannot beat, from the records that it has issued so far."""

from collections.abc import Generator
from typing import Any

import numpy as np
from simpy import Environment, Event

from npusim.chip import Chip, CoreKind, Pipe
from npusim.program.footprint import Offsets
from npusim.program.records import Link, OpKind, Program, Trace
from npusim.timing.cache import LINE
from npusim.timing.events import Events
from npusim.timing.pipes import CoreSchedule, Shared
from npusim.timing.rates import rates_of
from npusim.timing.steps import VECTOR, WORK, Issue, Step, price
from npusim.timing.transfer import GmTransfer


class _AllHits:
    """Stands in for the memory system."""

    def move(
        self, core: int, op: int, transfer: GmTransfer, address: int, start: float
    ) -> Generator[Event, None, tuple[float, float]]:
        yield from ()
        end = start + transfer.demand((address + transfer.low) % LINE).core_on_hit
        return end, end + transfer.hit_latency


class WorkBound:
    """The launch plus the work of the busiest pipe, as if it never waited and every read hit in L2."""

    def __init__(self, program: Program, chip: Chip) -> None:
        self._program, self._chip, self._rates = program, chip, rates_of(chip)
        self._issues: list[Issue] = []
        self._counted: dict[int, tuple[int, int]] = {}  # records and arguments, by trace
        self._work: dict[int, list[float]] = {}  # cycles, by trace and pipe

    def time_us(self, with_waits: bool = False) -> float:
        """`with_waits` also counts how long the first core's pipes wait for each other, which costs more."""
        program, rates = self._program, self._rates
        self._issues += [price(op, rates, program.auto_sync) for op in program.ops[len(self._issues) :]]
        arities = np.array([issue.arity for issue in self._issues], np.int64)
        for trace in program.traces:
            self._count(trace, arities)
        kinds = [trace.kind for trace in program.traces[:3] if trace.block == 0]
        room = self._chip.vector_cores if kinds == [CoreKind.VECTOR] else self._chip.cube_cores
        resident = min(program.blocks, room)
        work = np.array(list(self._work.values()) or [[0.0]])
        shared = work.sum(axis=0).max() / (resident * len(kinds))  # blocks of later waves queue for the cores
        mean_start = rates.dispatched((resident + 1) / 2) + rates.block_start
        # A block starts no sooner than it is handed out, and a cube core's first block later still.
        traces = [program.traces[index] for index in self._work]
        starts = [
            rates.dispatched(trace.block + 1)
            + rates.block_start
            + rates.cube_start * (trace.kind is CoreKind.CUBE and trace.block < resident)
            for trace in traces
        ]
        alone = starts[0] + self._alone(traces[0]) if with_waits and traces else 0
        busiest = (work.max(axis=1) + (starts or mean_start)).max()
        return float(max(busiest, mean_start + shared, alone)) / self._chip.clock_mhz

    def _alone(self, trace: Trace) -> float:
        """A core's cycles if it had the chip to itself and waited for no other; 0 if its records end in a wait."""
        env, issues = Environment(), []
        for issue in self._issues:
            op = issue.step.op
            is_foreign = op.kind is OpKind.AWAIT and op.link in (Link.CROSS_CORE, Link.MEMORY)
            free = Issue(int(Pipe.S), 0, op.arity, Step(WORK, 0, 0, None, op))
            issues.append((free if is_foreign else issue).plain())
        memory: Any = _AllHits()
        core = CoreSchedule(
            Shared(env, self._rates, issues, Events(env, self._program), memory, False), trace
        )
        env.process(core.run(0.0))
        env.run()
        return core.end

    def _count(self, trace: Trace, arities: Offsets) -> None:
        records, arguments = self._counted.get(trace.index, (0, 0))
        if records == len(trace.ops):
            return
        ops, args = np.array(trace.ops[records:], np.int64), np.array(trace.args[arguments:], np.int64)
        self._counted[trace.index] = len(trace.ops), len(trace.args)
        work = self._work.setdefault(trace.index, [0.0] * len(Pipe))
        first_args = np.cumsum(arities[ops]) - arities[ops]
        for index, count in enumerate(np.bincount(ops).tolist()):
            if count:
                pipe, cycles, _, (action, occupancy, latency, detail, _) = self._issues[index]
                work[Pipe.S] += count * cycles
                if isinstance(detail, GmTransfer):
                    phases = np.bincount(
                        (args[first_args[ops == index] + detail.operand] + detail.low) % LINE
                    )
                    for phase in np.flatnonzero(phases).tolist():
                        work[pipe] += int(phases[phase]) * detail.demand(phase).core_on_hit
                elif action in (WORK, VECTOR):
                    work[pipe] += count * (occupancy + (latency if action == VECTOR else 0))
