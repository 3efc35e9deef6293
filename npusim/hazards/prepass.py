"""A quick first pass over a Program, which tells the replay what it need not remember."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npusim.chip import Buffer, Pipe
from npusim.program.operands import GM_SHIFT
from npusim.program.records import OpKind, Program, Trace

_BATCH_RECORDS = 1 << 14


class Survey(NamedTuple):
    awaits: list[int]  # by event: how many name it
    written: set[int]  # the GM allocations that something writes, as address >> GM_SHIFT
    cached: set[int]  # those of them that the scalar pipe writes
    scalar_addresses: set[int]  # those in GM that the scalar pipe uses


def survey(program: Program) -> Survey:
    arities = np.array([op.arity for op in program.ops], np.int64)
    is_await = np.array([op.kind is OpKind.AWAIT for op in program.ops], np.bool_)
    is_scalar = np.array([op.pipe is Pipe.S for op in program.ops], np.bool_)
    stores = np.zeros((len(program.ops), int(arities.max(initial=1))), np.bool_)  # by op and operand
    for op in program.ops:
        if op.kind is OpKind.WORK and op.plan is not None:
            for footprint in op.plan.writes:
                stores[op.index, footprint.operand] = op.plan.ports[footprint.operand].buffer is Buffer.GM
    uses_gm = np.array(
        [bool(op.plan and op.plan.ports and op.plan.ports[0].buffer is Buffer.GM) for op in program.ops],
        np.bool_,
    )
    scalar_addresses: set[int] = set()
    awaits = np.zeros(program.events, np.int32)
    written: set[int] = set()
    cached: set[int] = set()
    for traces in _batches(program):
        ops = np.frombuffer(b"".join(trace.ops for trace in traces), np.uint32)
        args = np.frombuffer(b"".join(trace.args for trace in traces), np.int64)
        first_args = np.cumsum(arities[ops]) - arities[ops]
        np.add.at(awaits, args[first_args[is_await[ops]]], np.int32(1))
        records, operands = np.nonzero(stores[ops])
        allocations = args[first_args[records] + operands] >> GM_SHIFT
        written.update(allocations.tolist())
        cached.update(allocations[is_scalar[ops[records]]].tolist())
        scalar_addresses.update(args[first_args[(is_scalar & uses_gm)[ops]]].tolist())
    return Survey(awaits.tolist(), written, cached, scalar_addresses)


def _batches(program: Program) -> Iterator[list[Trace]]:
    """Enough traces at a time to be worth numpy's overhead, and few enough to take little memory."""
    batch: list[Trace] = []
    records = 0
    for trace in program.traces:
        batch.append(trace)
        records += len(trace.ops)
        if records > _BATCH_RECORDS:
            yield batch
            batch, records = [], 0
    yield batch
