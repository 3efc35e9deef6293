"""Each op of a Program, priced once, in the form that the pipes' loops read."""

from typing import Any, NamedTuple

from npusim.chip import Buffer, Pipe
from npusim.program.records import Link, Op, OpKind
from npusim.program.work import ScalarWork, TransferWork, VectorWork
from npusim.timing.onchip import pipe_cost
from npusim.timing.rates import Rates
from npusim.timing.transfer import gm_transfer

# What a pipe does with a record. Plain numbers, as the loops compare them millions of times.
WORK, SIGNAL, AWAIT, TRANSFER, VECTOR, BARRIER, UNIT_SIGNAL, UNIT_AWAIT, SCALAR_GM = range(9)


class Step(NamedTuple):
    action: int
    occupancy: float
    latency: float  # after the occupancy; for an await, after its event
    detail: Any  # TRANSFER: a GmTransfer. VECTOR: conflicts by operand addresses. AWAIT: its counter
    op: Op


PlainStep = tuple[int, float, float, Any, Op]


class Issue(NamedTuple):
    """What the scalar pipe needs to hand a record on."""

    pipe: int
    cycles: float  # 0 for what the hardware does by itself
    arity: int
    step: Step

    def plain(self) -> tuple[int, float, int, PlainStep]:
        """Exact tuples and floats, for which the interpreter has fast paths."""
        action, occupancy, latency, detail, op = self.step
        return (
            self.pipe,
            float(self.cycles),
            self.arity,
            (action, float(occupancy), float(latency), detail, op),
        )


def price(op: Op, rates: Rates, vector_barriers: bool) -> Issue:
    """`vector_barriers` says that the compiler puts a barrier after every vector instruction."""
    if op.kind is OpKind.POKE:
        return Issue(int(Pipe.S), 0, op.arity, Step(WORK, 0, 0, None, op))
    if op.plan is None:
        return Issue(int(op.pipe), 0 if op.implied else 1, op.arity, _sync_step(op, rates, vector_barriers))
    work = op.plan.work
    cycles = rates.vector_issue if isinstance(work, VectorWork) else rates.issue
    if isinstance(work, TransferWork | VectorWork):
        cycles *= max(work.commands if isinstance(work, TransferWork) else len(work.passes), 1)
    transfer = gm_transfer(op.plan, rates)
    occupancy, latency, _ = pipe_cost(work, rates)
    if op.pipe is Pipe.S:
        in_gm = isinstance(work, ScalarWork) and work.buffer is Buffer.GM and work.access != "register"
        step = Step(SCALAR_GM if in_gm else WORK, max(occupancy, 1), 0, None, op)
        return Issue(int(Pipe.S), 0, op.arity, step)
    if transfer is not None:
        step = Step(TRANSFER, 0, 0, transfer, op)
    elif isinstance(work, VectorWork):
        step = Step(VECTOR, occupancy, rates.barrier * vector_barriers, {}, op)
    else:
        step = Step(WORK, occupancy, latency, None, op)
    return Issue(int(op.pipe), max(cycles, 1), op.arity, step)


def _sync_step(op: Op, rates: Rates, vector_barriers: bool) -> Step:
    if op.kind is OpKind.BARRIER:
        return Step(BARRIER, 0 if vector_barriers and op.pipe is Pipe.V else rates.barrier, 0, None, op)
    if op.kind is OpKind.SIGNAL:
        return Step(UNIT_SIGNAL if op.link is Link.UNIT else SIGNAL, 0, 0, None, op)
    latency = {
        Link.FLAG: rates.flag_latency,
        Link.UNIT: 0,
        Link.CROSS_CORE: rates.cross_core_latency,
        Link.MEMORY: rates.store_latency + rates.hit_latency,
    }[op.link]
    return Step(UNIT_AWAIT if op.link is Link.UNIT else AWAIT, 0, latency, op.counter, op)
