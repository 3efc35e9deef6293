"""Finding records in a Program, and changed copies of it that are good for timing only."""

from array import array
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from npusim.program.footprint import Offsets
from npusim.program.plan import Plan
from npusim.program.records import Op, Program, Trace

NONE = -1


class Index:
    """Finds records and their arguments in a Program's traces."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.arity = np.array([op.arity for op in program.ops], np.int64)

    @staticmethod
    def ops(trace: Trace) -> Offsets:
        return np.array(trace.ops, np.int64)

    @staticmethod
    def args(trace: Trace) -> Offsets:
        return np.array(trace.args, np.int64)

    def firsts(self, trace: Trace) -> Offsets:
        """Where each record's arguments begin."""
        arities = self.arity[self.ops(trace)]
        return np.cumsum(arities) - arities

    def table(self, values: Mapping[Op, int], default: int = NONE) -> Offsets:
        """An array by op."""
        table = np.full(len(self.arity), default, np.int64)
        table[[op.index for op in values]] = list(values.values())
        return table

    def marks(self, ops: Iterable[Op]) -> NDArray[np.bool_]:
        return self.table(dict.fromkeys(ops, 1)) > 0

    def places(self, trace: Trace, operands: Offsets) -> tuple[Offsets, Offsets]:
        """The op of each record that has an entry in `operands`, and where that operand's address is."""
        ops = self.ops(trace)
        chosen = operands[ops] != NONE
        return ops[chosen], self.firsts(trace)[chosen] + operands[ops[chosen]]

    def readdressed(self, operands: Offsets, move: Callable[[Trace, Offsets, Offsets], Offsets]) -> Program:
        """With new addresses for one operand of some ops. `move` is given a trace's ops and old addresses."""
        traces = []
        for trace in self.program.traces:
            args, (ops, places) = self.args(trace), self.places(trace, operands)
            if len(ops):
                args[places] = move(trace, ops, args[places])
            traces.append(rewritten(trace, self.ops(trace), args))
        return replace(self.program, traces=traces)

    def picked(self, trace: Trace, records: Offsets) -> tuple[Offsets, Offsets]:
        """The ops and the arguments of some records."""
        ops = self.ops(trace)[records]
        return ops, self.args(trace)[spread(self.firsts(trace)[records], self.arity[ops])]


def spread(firsts: Offsets, counts: Offsets) -> Offsets:
    """The ranges that start at `firsts`, one after another."""
    return np.asarray(np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))


def rewritten(trace: Trace, ops: Offsets, args: Offsets) -> Trace:
    return replace(
        trace,
        ops=array("I", ops.astype(np.uintc).tobytes()),
        args=array("q", args.astype(np.int64).tobytes()),
    )


def replanned(program: Program, plans: Mapping[Op, Plan]) -> Program:
    return replace(program, ops=[replace(op, plan=plans[op]) if op in plans else op for op in program.ops])
