"""Putting signals and awaits into a finished run, where only its end shows that they belong."""

from array import array
from bisect import bisect_left
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from npusim.program.records import Op, Program, Segment


class Insertion(NamedTuple):
    after: int  # a record's position
    op: Op
    event: int


def insert(program: Program, by_trace: Mapping[int, list[Insertion]]) -> None:
    """This renumbers the records. Those that follow one record keep their order."""
    arities = np.array([op.arity for op in program.ops])
    positions = {}
    for index, insertions in by_trace.items():
        trace, ordered = program.traces[index], sorted(insertions, key=lambda insertion: insertion.after)
        after = positions[index] = [insertion.after for insertion in ordered]
        ops = np.array(trace.ops, np.int64)
        arg_ends = arities[ops].cumsum()
        args = np.insert(np.array(trace.args, np.int64), arg_ends[after], [it.event for it in ordered])
        trace.ops[:] = array("I", np.insert(ops, np.add(after, 1), [it.op.index for it in ordered]).tolist())
        trace.args[:] = array("q", args.tolist())
    for number, (index, start, stop, first_arg) in enumerate(program.order):
        earlier, through = (bisect_left(positions.get(index, ()), end) for end in (start, stop))
        program.order[number] = Segment(index, start + earlier, stop + through, first_arg + earlier)
