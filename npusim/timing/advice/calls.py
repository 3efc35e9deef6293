"""Advice on calls that do too little at a time, and on UB's banks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from npusim.chip import Buffer, Pipe
from npusim.chip.hardware import BLOCK_BYTES
from npusim.program.edits import Index, replanned
from npusim.program.footprint import Offsets
from npusim.program.records import Op, OpKind, Trace
from npusim.program.work import CubeWork, ScalarWork, TransferWork, VectorWork
from npusim.timing.advice.case import Case, Lead, Variant, is_regular, likewise
from npusim.timing.banks import conflict_cycles
from npusim.timing.onchip import pipe_cost
from npusim.timing.steps import price

# What a call costs whatever its size. A call k times as large pays them once where k calls paid k times.
_PER_CALL = (
    *("hit_latency", "miss_latency", "store_latency", "copy_interval", "local_interval", "local_latency"),
    *("cube_interval", "cube_latency", "vector_startup", "issue", "vector_issue", "barrier", "flag_latency"),
)
_AMPLE = 16384  # bytes in a transfer
_FACTORS = (16, 8, 4, 2)
_FRACTAL_ROWS = 16
_SHIFTS = (256, *range(32, 512, 32))  # bytes
_MANY_ACCESSES = 16
_MOST_LINES = 32  # that are looked at


def leads(case: Case) -> Iterator[Lead]:
    lines = case.lines(case.issued)[:_MOST_LINES]
    series = {line[0]: _series(case, line) for line in lines if line[0].pipe is not Pipe.S}
    yield from _short_calls(case, lines, series)
    yield from _small_tiles(case, lines, series)
    yield from _thin_products(case, lines)
    yield from _bank_conflicts(case, lines)
    yield from _scalar_accesses(case, lines)


def _work(op: Op) -> object:
    return op.plan and op.plan.work


def _operands(case: Case, trace: Trace, op: Op) -> Offsets:
    """A row of addresses for each of an op's records."""
    records = np.flatnonzero(case.index.ops(trace) == op.index)
    return case.index.picked(trace, records)[1].reshape(len(records), op.arity)


def _series(case: Case, line: Sequence[Op]) -> int:
    """How many of its calls follow one another on evenly spaced data, with no flag between; 0 if scattered."""
    op, trace = line[0], case.core_of(line[:1])
    ops, addresses = case.index.ops(trace), _operands(case, trace, op)
    if op in case.transfers and not is_regular(addresses[:, case.transfers[op].operand]):
        return 0
    fences = case.index.marks(
        other for other in case.program.ops if other.plan is None and other.pipe in (op.pipe, Pipe.S)
        and (other.kind is not OpKind.BARRIER or other.pipe is Pipe.S)
    )  # fmt: skip
    turn = np.cumsum(fences[ops])[ops == op.index]
    steps = np.diff(addresses, axis=0)
    goes_on = (np.diff(turn) == 0) & (steps >= 0).all(axis=1) & steps.any(axis=1)
    return len(turn) // (len(turn) - int(goes_on.sum()))


def _can_merge(case: Case, op: Op) -> bool:
    """Whether the strides of one call could step through the data of the next."""
    work, addresses = _work(op), _operands(case, case.core_of([op]), op)
    if op.plan is None or len(addresses) < 2:
        return False
    step = (addresses[1] - addresses[0]).tolist()
    if isinstance(work, VectorWork) and work.passes:
        repeats = work.passes[0].repeats
        return repeats == 1 or all(
            step[it.operand] == repeats * it.repeat_stride * BLOCK_BYTES for it in work.streams
        )
    extents = zip(step, op.plan.extents, strict=True)
    return isinstance(work, TransferWork) and (
        work.bursts == 1 or all(gap >= high - low for gap, (low, high) in extents)
    )


def _amortised(case: Case, factors: dict[Op, int]) -> Variant:
    rates = case.engine.rates
    cheaper = {
        factor: structs.replace(rates, **{name: getattr(rates, name) / factor for name in _PER_CALL})
        for factor in set(factors.values())
    }
    issues = {op.index: price(op, cheaper[factor], case.program.auto_sync) for op, factor in factors.items()}
    return Variant(case.program, issues)


def _overhead(case: Case, op: Op) -> float:
    """The part of an op's time that does not depend on its size."""
    work, rates = op.plan.work if op.plan else None, case.engine.rates
    if op in case.transfers:
        return max(1 - case.transfers[op].nbytes / _AMPLE, 0)
    cost = pipe_cost(work, rates)
    fixed = cost.occupancy - cost.ideal if isinstance(work, VectorWork) else rates.local_interval
    return fixed / max(cost.occupancy, 1)


def _size(op: Op) -> str:
    work = _work(op)
    if isinstance(work, TransferWork):
        return f"transfers of {work.nbytes:,} B"
    if isinstance(work, CubeWork):
        return f"blocks of {work.m} x {work.n} x {work.k}"
    repeats = work.passes[0].repeats if isinstance(work, VectorWork) and work.passes else 1
    return f"calls of {repeats:,} repeat{'s' * (repeats != 1)}"


def _short_calls(case: Case, lines: Sequence[list[Op]], series: dict[Op, int]) -> Iterator[Lead]:
    factors = {
        op: min(series[line[0]], _FACTORS[0])
        for line in lines
        if series.get(line[0], 0) > 1 and case.share(line)
        if _overhead(case, line[0]) > 0.2 and _can_merge(case, line[0])
        for op in line
    }
    if factors:
        op, factor = next(iter(factors.items()))
        fix = "give each call more elements" if op.pipe is Pipe.V else "give each call more to do"
        message = (
            f"{_size(op)} follow one another, and each has a cost of its own to start; {fix}: let one "
            f"{op.label} do the work of {factor}, with its repeats and strides{likewise(factors, op.location)}"
        )
        yield Lead(
            "short-calls", op.location, message, case.share(factors), lambda: _amortised(case, factors)
        )


def _small_tiles(case: Case, lines: Sequence[list[Op]], series: dict[Op, int]) -> Iterator[Lead]:
    tiled = (
        line for line in lines if line[0] in case.transfers and series[line[0]] == 1 and case.share(line)
    )
    if (line := next(tiled, None)) is None:
        return
    op, trace = line[0], case.core_of(line[:1])
    counts, nbytes = case.program.counts([trace]), case.transfers[op].nbytes
    turns = len(np.unique(case.gm_addresses(trace, line)))
    rooms = [case.room(trace, buffer) for buffer in (Buffer.UB, Buffer.L1, Buffer.L0A, Buffer.L0B)]
    # With few turns left, filling and draining the pipeline would cost more than the retiming shows.
    most = min(2 * _AMPLE // max(nbytes, 1), turns // 4, *(1 + free // used for used, free in rooms if used))
    if (factor := next((factor for factor in _FACTORS if factor <= most), None)) is None:
        return
    apart = {other for others in lines if series.get(others[0], 1) != 1 for other in others}
    looped = [it for it in case.program.ops if counts[it.index] and it not in apart and it.pipe is not Pipe.S]
    factors = {
        other: factor for other in looped if 8 * counts[other.index] > turns and counts[other.index] > 1
    }
    message = (
        f"{_size(op)} are too short to cover their latency and start-up; make the loop's tile {factor} times "
        "as large, for which the buffers have room"
    )
    yield Lead("small-tiles", op.location, message, case.share(factors), lambda: _amortised(case, factors))


def _thin_products(case: Case, lines: Sequence[list[Op]]) -> Iterator[Lead]:
    """Products that fill few of a fractal's rows, several of which share one right-hand matrix."""
    counts = case.profile.counts
    loads = sum(counts[op.index] for op in case.issued if getattr(_work(op), "target", None) is Buffer.L0B)
    for op in (line[0] for line in lines):
        if isinstance(work := _work(op), CubeWork) and work.m and op.plan:
            factor = min(_FRACTAL_ROWS // work.m, counts[op.index] // max(loads, 1))
            if factor > 1:
                issue = case.engine.issues[op.index]
                shared = issue._replace(step=issue.step._replace(occupancy=issue.step.occupancy / factor))
                message = (
                    f"{_size(op)} fill {work.m} of a fractal's {_FRACTAL_ROWS} rows; stack the rows of "
                    f"{factor} products that share their right-hand matrix into one {op.label}"
                )
                variant = Variant(case.program, {op.index: shared})
                yield Lead("thin-products", op.location, message, case.share([op]), lambda it=variant: it)  # type: ignore[misc]
                return


def _bank_conflicts(case: Case, lines: Sequence[list[Op]]) -> Iterator[Lead]:
    profile, rates = case.profile, case.engine.rates
    lost = {
        op: 1
        - profile.counts[op.index] * case.engine.issues[op.index].step.occupancy / profile.busy[op.index]
        for op, *_ in lines
        if isinstance(each := _work(op), VectorWork) and each.streams and profile.busy[op.index]
    }
    op = max(lost, key=lambda op: lost[op] * case.share([op]), default=None)
    if op is None or op.plan is None or not isinstance(work := op.plan.work, VectorWork) or lost[op] <= 0:
        return
    rows = np.unique(_operands(case, case.core_of([op]), op), axis=0)[:8]

    def conflicts(tried: VectorWork, operand: int = 0, shift: int = 0) -> float:
        shifted = rows + shift * (rows == rows[:, operand, None])
        return sum(conflict_cycles(tried, row, rates) for row in shifted.tolist())

    cause = f"UB bank conflicts take {lost[op]:.0%} of the time of line {op.location.line}"
    hope = sum(share * case.share([other]) for other, share in lost.items())
    moves = [(stream.operand, shift) for shift in _SHIFTS for stream in reversed(work.streams)]
    operand, shift = min(moves, key=lambda move: conflicts(work, *move), default=(0, 0))
    odd = structs.replace(
        work,
        streams=tuple(
            structs.replace(it, block_stride=it.block_stride and it.block_stride | 1) for it in work.streams
        ),
    )
    if conflicts(odd) < conflicts(work, operand, shift):
        plans = {op: replace(op.plan, work=odd)}
        message = f"{cause}; pad each row by one block of 32 B, so that the block stride is odd"
        yield Lead("bank-stride", op.location, message, hope, lambda: Variant(replanned(case.program, plans)))
    elif conflicts(work, operand, shift) < conflicts(work):
        starts, length = np.unique(rows[:, operand]), op.plan.extents[operand][1]
        tensor = case.tensors_at(Buffer.UB, starts[:1].tolist(), op.location)
        message = f"{cause}; start its {op.plan.roles[operand]}, {tensor}, {shift} B further on"
        yield Lead("bank-shift", op.location, message, hope, lambda: _shifted(case, starts, length, shift))


def _shifted(case: Case, starts: Offsets, length: int, shift: int) -> Variant:
    """A tensor moves for every vector instruction that uses it, and so may conflict elsewhere."""

    def move(trace: Trace, ops: Offsets, addresses: Offsets) -> Offsets:
        offsets = addresses[:, None] - starts
        return np.asarray(addresses + shift * ((offsets >= 0) & (offsets < length)).any(axis=1))

    program, vector = case.program, [op for op in case.issued if isinstance(_work(op), VectorWork)]
    for operand in range(max(op.arity for op in vector)):
        operands = case.index.table({op: operand for op in vector if operand < op.arity})
        program = Index(program).readdressed(operands, move)
    return Variant(program)


def _scalar_accesses(case: Case, lines: Sequence[list[Op]]) -> Iterator[Lead]:
    found = [
        (line[0], work)
        for line in lines
        if isinstance(work := _work(line[0]), ScalarWork)
        and work.access in ("read", "write")
        and case.share(line)
        and len(_operands(case, case.core_of(line[:1]), line[0])) >= _MANY_ACCESSES
    ]
    for buffer, kind, fix in (
        (Buffer.GM, "scalar-gm", "move the elements with one data_copy, and use them in UB"),
        (
            Buffer.UB,
            "scalar-loop",
            f"use a vector instruction, such as {case.name('duplicate')} or {case.name('gather')}",
        ),
    ):
        if ops := [op for op, work in found if work.buffer is buffer]:
            where, share = ops[0].location, case.share(ops)
            message = (
                f"{ops[0].label} reaches {buffer.name} one element at a time, for {share:.0%} of the critical "
                f"path; {fix}{likewise(ops, where)}"
            )
            yield Lead(kind, where, message, share, lambda ops=ops: _moved_closer(case, ops), at_best=True)  # type: ignore[misc]


def _moved_closer(case: Case, ops: Iterable[Op]) -> Variant:
    """An access to GM costs what one to UB does, and one to UB next to nothing."""
    plans = {
        op: replace(op.plan, work=ScalarWork(work.access if work.buffer is Buffer.GM else "register"))
        for op in ops
        if op.plan and isinstance(work := op.plan.work, ScalarWork)
    }
    return Variant(replanned(case.program, plans))
