"""Advice on the number of blocks, and on how the work is shared among them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil, hypot, sqrt

import numpy as np
from numpy.typing import NDArray

from npusim.chip import CoreKind, Pipe
from npusim.program.edits import rewritten
from npusim.program.findings import Location
from npusim.program.records import Op, OpKind
from npusim.timing.advice.case import Case, Lead, Variant
from npusim.timing.advice.dataflow import is_foreign
from npusim.timing.summary import LAUNCH

_MOST_TILES = 4096  # with more, starting the blocks is too small a part to matter


def leads(case: Case) -> Iterator[Lead]:
    timing = case.timing
    if timing.bottleneck == LAUNCH and case.issued:
        share = timing.launch_us / timing.time_us
        message = f"launching takes {share:.0%} of the time; fuse it with another kernel"
        # The first cores are at work before the last has started, so not all of that share can be saved.
        left = max(case.share(case.program.ops), case.bounds.bound_us / timing.time_us)
        yield Lead("fuse", None, message, min(share, 1 - left))
    if not case.issued:
        yield from _fewer_blocks(case, None)
        return
    where, tiles = _tiles(case)
    yield from _spread(case, where, tiles)
    yield from _fewer_blocks(case, tiles if any(it.writes for it in case.transfers.values()) else None)


def _tiles(case: Case) -> tuple[Location, NDArray[np.int64]]:
    """The line that marks a piece of work, and how many each block has."""
    program = case.program
    stores = [op for op, transfer in case.transfers.items() if transfer.writes]
    lines = case.lines(stores or case.issued)
    # A result that is stored shows a finished piece of work; a load may be one step of a sum.
    line = (
        max(lines, key=lambda line: sum(sum(case.traffic[op].values()) for op in line))
        if stores
        else lines[0]
    )
    tiles, chosen = np.zeros(program.blocks, np.int64), case.index.marks(line)
    for trace in program.traces:
        count = (
            len(np.unique(case.gm_addresses(trace, line))) if stores else chosen[case.index.ops(trace)].sum()
        )
        tiles[trace.block] = max(tiles[trace.block], count)
    return line[0].location, tiles


def _spread(case: Case, where: Location, tiles: NDArray[np.int64]) -> Iterator[Lead]:
    """Recorded work cannot be divided anew, so this is an estimate. It divides only what comes in whole tiles."""
    engine, program, rates = case.engine, case.program, case.engine.rates
    blocks, room, total = program.blocks, engine.room, int(tiles.sum())
    now = max(int(tiles.max()), ceil(np.count_nonzero(tiles) / room) * int(np.median(tiles[tiles > 0])))
    start = engine.launch + rates.block_start
    floor = max(engine.memory.hbm.busy, engine.memory.l2.busy, case.bounds.bound_us * engine.chip.clock_mhz)

    def cycles(count: int) -> float:
        working = (engine.cycles - start) * ceil(total / count) / now
        # Near the memory's limit, cores get in one another's way well before they reach it.
        return start + (count - engine.resident) * rates.launch_per_block + sqrt(hypot(working**2, floor**2))

    best = min(range(min(blocks, room), room + 1), key=cycles)
    kind = "vector cores" if engine.block_kinds == [CoreKind.VECTOR] else "cores"
    if ceil(total / best) >= now:
        return
    if best > blocks:
        name, message = (
            "more-blocks",
            f"only {blocks} of {room} {kind} have work; share the {total:,} tiles among {best} blocks",
        )
    elif blocks > room and blocks % room:
        name, message = "waves", f"the last blocks leave most {kind} idle; launch a multiple of {room} blocks"
    else:
        name = "balance"
        message = (
            f"one core does {now:,} tiles where {ceil(total / best):,} would do; divide the work more evenly"
        )
    yield Lead(name, where, message, 1 - cycles(best) / engine.cycles)


def _fewer_blocks(case: Case, tiles: NDArray[np.int64] | None) -> Iterator[Lead]:
    """The work of whole blocks can be joined and retimed. Dealing out its stored `tiles` anew is an estimate."""
    engine, blocks, rates = case.engine, case.program.blocks, case.engine.rates
    if blocks == 1 or any(map(is_foreign, case.program.ops)):
        return
    moves = case.index.marks(case.issued)
    busy = sorted({trace.block for trace in case.program.traces if moves[case.index.ops(trace)].any()})
    spans = np.zeros(blocks)
    for trace, start, end in zip(case.program.traces, engine.starts, engine.ends, strict=True):
        spans[trace.block] = max(spans[trace.block], end - start)
    counts = range(1, min(blocks - 1, engine.room) + 1)

    def ends(pieces: NDArray[np.float64], count: int) -> float:
        """The blocks take the pieces in turn. Those that start first get what is left over, and have time for it."""
        work = np.bincount(np.arange(len(pieces)) % count, pieces, count)
        starts = (
            engine.launch
            + rates.block_start
            + rates.launch_per_block * (np.arange(count) + 1 - engine.resident)
        )
        return float((starts + work).max())

    def best(pieces: NDArray[np.float64]) -> tuple[float, int]:
        return min((ends(pieces, count), count) for count in counts)

    if tiles is not None and len(busy) < tiles.sum() <= _MOST_TILES:
        # At the slowest block's pace, since fewer blocks are at work together for more of the time.
        cycles, count = best(np.full(tiles.sum(), (spans / np.maximum(tiles, 1))[tiles > 0].max()))
        joins_whole_blocks = len(busy) % count == 0
    else:
        (cycles, count), joins_whole_blocks = best(spans[busy]), True
    change = partial(_folded, case, busy, count) if joins_whole_blocks else None
    message = f"starting {blocks:,} blocks costs more than they gain; use fewer blocks: {count}"
    if len(busy) > count:
        message += ", each with a loop over its share"
    yield Lead("fewer-blocks", None, message, 1 - cycles / engine.cycles, change)


def _folded(case: Case, busy: list[int], count: int) -> Variant:
    """Each block that is left does the work of several, one after another."""
    program, index, width = case.program, case.index, len(case.engine.block_kinds)
    drain = Op(len(program.ops), OpKind.BARRIER, Pipe.S, Location("", 0), "", 0)
    traces = []
    for number, trace in enumerate(program.traces[: count * width]):
        parts = [program.traces[block * width + number % width] for block in busy[number // width :: count]]
        ops = [piece for part in parts for piece in (index.ops(part), [drain.index])][:-1]
        args = [index.args(part) for part in parts]
        traces.append(
            rewritten(trace, np.concatenate([[], *ops]), np.concatenate([np.zeros(0, np.int64), *args]))
        )
    return Variant(replace(program, blocks=count, ops=[*program.ops, drain], traces=traces))
