"""Advice on where transfers to and from GM point, and on the shape of their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from npusim.program.edits import replanned, rewritten
from npusim.program.footprint import Dims, Footprint, Offsets
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.plan import Plan
from npusim.program.records import Op, Trace
from npusim.program.steps import Read, Write
from npusim.tensors.shapes import round_up
from npusim.timing.advice.case import Case, Lead, Variant, likewise
from npusim.timing.cache import LINE, SECTOR
from npusim.timing.roofline import least_cycles
from npusim.timing.transfer import Limit

Line = Sequence[Op]


def leads(case: Case) -> Iterator[Lead]:
    """Lines with the same fault share the memory, so they are changed together."""
    lines = case.lines(op for op, transfer in case.transfers.items() if transfer.footprint.pattern)
    for family in (_misaligned, _short_rows, _same_address, _reloaded):
        yield from family(case, lines)


def _pattern(case: Case, op: Op) -> tuple[int, Dims]:
    return case.transfers[op].footprint.pattern or (0, ())


def _starts(case: Case, line: Line) -> Offsets:
    """The addresses of a line's costliest op, on one core."""
    return case.gm_addresses(case.core_of(line[:1]), line[:1]) + case.transfers[line[0]].footprint.low


def _reached(case: Case, op: Op) -> str:
    share = min(least_cycles(case.profile, op, case.transfers[op].work) / case.profile.busy[op.index], 1)
    return f"line {op.location.line} reaches {share:.0%} of the path's bandwidth"


def _reshaped(case: Case, op: Op, length: int, dims: Dims, bursts: int | None = None) -> Plan:
    """The op's plan with other rows in GM, and no more than timing needs."""
    transfer = case.transfers[op]
    assert op.plan is not None
    rows = Footprint.bursts(transfer.operand, transfer.footprint.low, length, *dims)
    work = structs.replace(transfer.work, bursts=bursts or transfer.work.bursts)
    return replace(op.plan, steps=(Write(rows) if transfer.writes else Read(rows),), work=work)


def _misaligned(case: Case, lines: Sequence[Line]) -> Iterator[Lead]:
    faulty: dict[Op, tuple[int, int]] = {}  # with the boundary that they miss, and the one to aim for
    for line in lines:
        length, dims = _pattern(case, line[0])
        phases = np.bitwise_or.reduce([*_starts(case, line), *(stride for _, stride in dims)])
        aim = LINE if length >= LINE else SECTOR
        if length >= SECTOR and phases % aim and case.profile.busy[line[0].index]:
            faulty |= dict.fromkeys(line, (SECTOR if phases % SECTOR else LINE, aim))
    if not faulty:
        return
    # Each argument gets a new pitch: that of its costliest rows, rounded up.
    pitches = np.ones((3, len(case.program.arguments) + 2), np.int64)  # old, new and the boundary
    for op, (_, aim) in reversed(faulty.items()):
        length, dims = _pattern(case, op)
        pitch = dims[-1][1] if dims else length
        for number in case.traffic[op]:
            pitches[:, number + 1] = pitch, round_up(pitch, aim), aim

    def padded(trace: Trace, ops: Offsets, addresses: Offsets) -> Offsets:
        old, new, aim = pitches[:, (addresses >> GM_SHIFT).clip(0, pitches.shape[1] - 1)]
        rows, columns = np.divmod(addresses & GM_OFFSET_MASK, old)
        return np.asarray((addresses & ~GM_OFFSET_MASK) + rows * new + columns // aim * aim)

    def change() -> Variant:
        plans = {}
        for op in (op for line in lines for op in line if case.traffic[op]):
            (length, dims), (old, new, aim) = (
                _pattern(case, op),
                pitches[:, min(case.traffic[op]) + 1].tolist(),
            )
            if aim > 1:
                strides = tuple((count, round_up(stride * new // old, aim)) for count, stride in dims)
                plans[op] = _reshaped(case, op, length, strides)
        program = replanned(case.index.readdressed(case.gm_operands(plans), padded), plans)
        arguments = [
            argument._replace(nbytes=-(-argument.nbytes // old) * new)
            for argument, (old, new, _) in zip(program.arguments, pitches.T[1:].tolist(), strict=False)
        ]
        return Variant(replace(program, arguments=arguments))

    op, (missed, aim) = next(iter(faulty.items()))
    message = (
        f"rows of {_pattern(case, op)[0]:,} B that start off a {missed} B boundary: {_reached(case, op)}; pad the "
        f"rows in GM to a multiple of {aim} B, and start each tile on such a boundary{likewise(faulty, op.location)}"
    )
    yield Lead("alignment", op.location, message, case.share(case.transfers), change)


def _short_rows(case: Case, lines: Sequence[Line]) -> Iterator[Lead]:
    factors: dict[Op, int] = {}
    for line in lines:
        length, dims = _pattern(case, line[0])
        if len(dims) == 1 and 0 < length < LINE and case.profile.busy[line[0].index]:
            rows, pitch = dims[0]
            columns = np.unique(
                np.concatenate([case.gm_addresses(trace, line) % pitch for trace in case.program.traces[:64]])
            )
            # There must be tiles beside this one, or the kernel has no use for longer rows.
            most = min(-(-LINE // length), rows, pitch // length, len(columns))
            if most > 1:
                factor = 1 << most.bit_length() - 1
                factors |= {op: factor for op in line if _pattern(case, op) == (length, dims)}
    if not factors:
        return

    def change() -> Variant:
        shapes = {op: (_pattern(case, op)[0], *_pattern(case, op)[1][0]) for op in factors}
        plans = {
            op: _reshaped(case, op, length * factors[op], ((fewer, pitch),), fewer)
            for op, (length, rows, pitch) in shapes.items()
            for fewer in [-(-rows // factors[op])]
        }
        tables = [case.index.table({op: shape[at] for op, shape in shapes.items()}) for at in range(3)]
        factor_of = case.index.table(factors)

        def widened(trace: Trace, ops: Offsets, addresses: Offsets) -> Offsets:
            """Tiles that lay side by side now lie one under another, and cover the same bytes."""
            (length, rows, pitch), factor = (table[ops] for table in tables), factor_of[ops]
            place = (addresses & GM_OFFSET_MASK) % pitch // length % factor
            return np.asarray(addresses + place * (rows // factor * pitch - length))

        return Variant(replanned(case.index.readdressed(case.gm_operands(factors), widened), plans))

    op, factor = next(iter(factors.items()))
    length = _pattern(case, op)[0]
    message = (
        f"rows of {length:,} B: {_reached(case, op)}; make the tile {factor} times as wide and that much less "
        f"tall, for rows of {length * factor:,} B{likewise(factors, op.location)}"
    )
    yield Lead("short-rows", op.location, message, case.share(case.transfers), change)


def _same_address(case: Case, lines: Sequence[Line]) -> Iterator[Lead]:
    delays, busy = case.profile.delayed[Limit.SAME_ADDRESS], case.profile.busy
    crowded = [
        op
        for line in lines
        if delays[line[0].index] > 0.1 * busy[line[0].index] and len(np.unique(_starts(case, line))) > 1
        for op in line
    ]
    if not crowded:
        return

    def staggered(trace: Trace, ops: Offsets, addresses: Offsets) -> Offsets:
        for op in np.unique(ops):
            addresses[ops == op] = np.roll(addresses[ops == op], -trace.block)
        return addresses

    op = crowded[0]
    message = (
        f"several cores read the same addresses at once: {_reached(case, op)}; let each core start at a "
        f"different tile{likewise(crowded, op.location)}"
    )
    yield Lead(
        "same-address",
        op.location,
        message,
        case.share(crowded),
        lambda: Variant(case.index.readdressed(case.gm_operands(crowded), staggered)),
    )


def _reloaded(case: Case, lines: Sequence[Line]) -> Iterator[Lead]:
    """A core loads the same constant bytes again and again, and has room to keep them."""
    written, kept, messages = case.moved(True).keys(), list[Op](), []
    free: dict[object, int] = {}
    for line in lines:
        op, transfer = line[0], case.transfers[line[0]]
        if transfer.writes or written & case.traffic[op].keys() or not case.share(line):
            continue
        core, buffer = case.core_of(line[:1]), transfer.work.target
        addresses = case.gm_addresses(core, line)
        tiles = len(np.unique(addresses))
        if 2 * tiles <= len(addresses):
            nbytes = tiles * (transfer.nbytes + transfer.work.padding)
            if nbytes <= free.setdefault(buffer, case.room(core, buffer)[1]):
                free[buffer] -= nbytes
                kept += line
                messages.append(
                    f"{op.label} loads the same {nbytes:,} B {len(addresses) / tiles:,.0f} times on one core; "
                    f"load them once, and keep them in {buffer.name}"
                )
    if not kept:
        return

    def change() -> Variant:
        traces, operands = [], case.gm_operands(kept)
        for trace in case.program.traces:
            loads = np.flatnonzero(operands[case.index.ops(trace)] >= 0)
            pairs = np.stack((case.index.ops(trace)[loads], case.gm_addresses(trace, kept)), axis=1)
            repeats = np.delete(loads, np.unique(pairs, axis=0, return_index=True)[1])
            traces.append(
                rewritten(trace, *case.index.picked(trace, np.delete(np.arange(len(trace.ops)), repeats)))
            )
        return Variant(replace(case.program, traces=traces))

    where = kept[0].location
    yield Lead("reload", where, messages[0] + likewise(kept, where), case.share(case.transfers), change)
