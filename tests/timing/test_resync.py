"""A change that advice tries is one that a kernel could make: the hazard analysis finds no race in it."""

import random
from dataclasses import replace

import numpy as np
import pytest

import npusim.asc as asc
from npusim import hazards
from npusim.chip import Pipe
from npusim.program.edits import Index, rewritten
from npusim.program.findings import FindingLog
from npusim.program.records import OpKind, Segment
from npusim.runtime.run import program_of
from npusim.timing.advice.dataflow import Dataflow
from npusim.timing.advice.resync import resynchronise
from tests.timing.kernels import local, run


def races(program):
    log = FindingLog()
    hazards.analyse(replace(program, order=[Segment(0, 0, len(program.traces[0].ops), 0)]), log)
    return [finding.message for finding in log if finding.kind == "race"]


def tangle(seed):
    """Loads, sums, scalar reads and stores on overlapping tiles, with a full barrier after each."""
    rng = random.Random(seed)

    def body(gm):
        for _ in range(40):
            a, b = (local(address=rng.randrange(8) * 256) for _ in range(2))
            far = gm[rng.randrange(6) * 128 :]
            match rng.randrange(5):
                case 0 | 1:
                    asc.data_copy(a, far, rng.choice((128, 256)))
                case 2:
                    asc.add(a, a, b, 128)
                case 3:
                    asc.data_copy(far, a, 128)
                case 4:
                    a.get_value(0)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    return program_of(run(body, data=True))


@pytest.mark.parametrize("seed", range(12))
def test_flags_in_place_of_barriers_and_loads_moved_up_leave_no_race(seed):
    program = tangle(seed)
    index = Index(program)
    work = np.flatnonzero(index.marks(op for op in program.ops if op.plan)[index.ops(program.traces[0])])
    assert races(
        replace(program, traces=[rewritten(program.traces[0], *index.picked(program.traces[0], work))])
    )

    flagged = resynchronise(Dataflow(index), lambda op, _: op.kind is OpKind.BARRIER).program
    assert races(flagged) == []
    loads = {op.index for op in program.ops if op.plan and op.pipe is Pipe.MTE2}
    hoisted = resynchronise(Dataflow(Index(flagged)), lambda op, _: False, loads).program
    assert races(hoisted) == []
    assert hoisted.counts()[sorted(loads)].tolist() == program.counts()[sorted(loads)].tolist()
