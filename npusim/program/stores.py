"""Which bytes of its arguments a Program writes."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from npusim.chip.hardware import Buffer
from npusim.program.footprint import Footprint, Offsets
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT
from npusim.program.ranges import Ranges
from npusim.program.records import Op, Program

_AT_ONCE = 1 << 20  # ranges that are gathered before they are merged


def gm_stores(program: Program) -> Iterator[tuple[int, Op, Footprint, Offsets]]:
    """Each way in which an argument is written: its number, the op, the bytes, and the offsets that they start from."""
    stores = {op.index: found for op in program.ops if (found := _footprints_in_gm(op))}
    if not stores:
        return
    ops = np.concatenate([np.array(trace.ops, np.uint32) for trace in program.traces])
    args = np.concatenate([np.array(trace.args, np.int64) for trace in program.traces])
    arities = np.array([op.arity for op in program.ops], np.int16)[ops]
    chosen = np.flatnonzero(np.isin(ops, list(stores)))
    chosen = chosen[np.argsort(ops[chosen], kind="stable")]
    first_args = np.cumsum(arities, dtype=np.int64)[chosen] - arities[chosen]
    indexes, starts = np.unique(ops[chosen], return_index=True)
    for index, (start, stop) in zip(indexes.tolist(), pairwise([*starts, len(chosen)]), strict=True):
        for footprint in stores[index]:
            addresses = np.unique(args[first_args[start:stop] + footprint.operand])
            allocations = addresses >> GM_SHIFT
            for allocation in np.unique(allocations).tolist():
                if 1 <= allocation <= len(program.arguments):
                    offsets = addresses[allocations == allocation] & GM_OFFSET_MASK
                    yield allocation - 1, program.ops[index], footprint, offsets


def written_ranges(program: Program) -> dict[int, Ranges]:
    """By the number of each argument that is written. Bytes past its ends are left out."""
    pieces: dict[int, list[Ranges]] = {}
    gathered = 0
    for number, _, footprint, offsets in gm_stores(program):
        starts, ends = footprint.runs
        found = pieces.setdefault(number, [])
        for part in np.array_split(offsets[:, None], 1 + len(offsets) * len(starts) // _AT_ONCE):
            found.append(Ranges((part + starts).ravel(), (part + ends).ravel()))
            gathered += len(part) * len(starts)
            if gathered > _AT_ONCE:
                found[:], gathered = [Ranges.union(found)], 0
    inside = {
        number: Ranges.union(found).common(Ranges.between(0, program.arguments[number].nbytes))
        for number, found in pieces.items()
    }
    return {number: ranges for number, ranges in inside.items() if ranges}


def _footprints_in_gm(op: Op) -> list[Footprint]:
    plan = op.plan
    if plan is None or plan.is_absurd:
        return []
    return [written for written in plan.writes if plan.ports[written.operand].buffer is Buffer.GM]
