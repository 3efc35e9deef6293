"""A time that a run cannot beat, from the records that it has issued so far."""

import numpy as np

from npusim.chip import Chip, CoreKind, Pipe
from npusim.program.footprint import Offsets
from npusim.program.records import Program, Trace
from npusim.timing.cache import LINE
from npusim.timing.rates import rates_of
from npusim.timing.steps import VECTOR, WORK, Issue, price
from npusim.timing.transfer import GmTransfer


class WorkBound:
    """The launch plus the work of the busiest pipe, as if it never waited and every read hit in L2."""

    def __init__(self, program: Program, chip: Chip) -> None:
        self._program, self._chip, self._rates = program, chip, rates_of(chip)
        self._issues: list[Issue] = []
        self._counted: dict[int, tuple[int, int]] = {}  # records and arguments, by trace
        self._work: dict[int, list[float]] = {}  # cycles, by trace and pipe

    def time_us(self) -> float:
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
        launch = rates.launch + rates.launch_per_block * resident + rates.block_start
        return float(launch + max(work.max(), shared)) / self._chip.clock_mhz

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
