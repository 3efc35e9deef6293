"""Whether a destination may share bytes with a source.

A plan knows no addresses, so a call whose operands lie close together passes their distances to its planner.
"""

from collections.abc import Iterator
from enum import Enum, auto

from npusim.isa.draft import BLOCK, ceil_div
from npusim.isa.vector.checks import VectorDraft
from npusim.isa.vector.lanes import Span, Track, Walk
from npusim.program.findings import rule
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand

OPERAND_OVERLAP = rule(
    "operand-overlap",
    "range",
    "error",
    "A vector call's destination overlaps a source in a way that the vector unit does not allow.",
)
CONVERSION_OVERLAP = rule(
    "conversion-overlap",
    "range",
    "warning",
    "A conversion writes over lanes that the same repeat has yet to convert, which may give wrong results.",
)

Gap = int | None  # bytes from dst's address to a source's; None if they are too far apart to meet
Blocks = list[tuple[int, int]]  # those of one repeat, each with a flag for every bit of memory touched
_MOST_REPEATS = 4096  # more than any UB holds


class Clash(Enum):
    PARTIAL = auto()  # within one repeat
    OVERTAKEN = auto()  # the same, in a conversion
    CARRIED = auto()  # a repeat reads what an earlier one wrote


def gap(dst: Operand, dst_bytes: int, src: Operand, src_bytes: int) -> Gap:
    distance = src.address - dst.address
    return distance if -src_bytes < distance < dst_bytes else None


def tensor_gap(dst: Operand, src: Operand) -> Gap:
    """The gap, for a call that may reach any part of either tensor."""
    return gap(dst, dst.nbytes, src, src.nbytes)


def clashes(walk: Walk, dst: Track, src: Track, distance: Gap) -> set[Clash]:
    """How the selected lanes of the two tracks get in each other's way."""
    if distance is None or distance % BLOCK or walk.repeats > _MOST_REPEATS:
        return set()
    same_width = dst.dtype.bits == src.dtype.bits
    if same_width and distance == 0 and dst[2:] == src[2:]:
        blocks = ceil_div(walk.spans[0].reach, dst.per_block)
        if walk.repeats == 1 or dst.repeat_stride > (blocks - 1) * dst.block_stride:
            return set()
    found = set()
    written: dict[int, int] = {}
    for writes, reads in zip(_blocks(walk, dst, 0), _blocks(walk, src, distance // BLOCK), strict=True):
        if any(written.get(block, 0) & bits for block, bits in reads):
            found.add(Clash.CARRIED)
        if same_width and writes != reads:
            own = dict(writes)
            if any(own.get(block, 0) & bits for block, bits in reads):
                found.add(Clash.PARTIAL)
        elif not same_width and _overtakes(writes, dst.per_block, reads, src.per_block):
            found.add(Clash.OVERTAKEN)
        for block, bits in writes:
            written[block] = written.get(block, 0) | bits
    return found


def _overtakes(writes: Blocks, per_write: int, reads: Blocks, per_read: int) -> bool:
    """A conversion cannot coincide lane for lane. It is enough that no block is written over later lanes."""
    last_lane = {
        block: place * per_read + _lanes(bits, per_read) for place, (block, bits) in enumerate(reads)
    }
    return any(last_lane.get(block, 0) > (place + 1) * per_write for place, (block, _) in enumerate(writes))


def _lanes(bits: int, per_block: int) -> int:
    """One past the highest lane of a block that these bits belong to."""
    return ceil_div(bits.bit_length() * per_block, 8 * BLOCK)


def check(draft: VectorDraft, walk: Walk, dst: Track, src: Track, distance: Gap) -> None:
    """The general rule: a repeat's two sides coincide or lie apart, and no repeat reads an earlier one's result."""
    report(draft, clashes(walk, dst, src, distance), src.operand, distance)


def check_listed(draft: VectorDraft, dst: Footprint, src: Footprint, distance: Gap) -> None:
    """The general rule for blocks at listed places; the first axis of each side counts repeats."""
    if distance is None:
        return
    found: set[Clash] = set()
    written: set[int] = set()
    for to, origin in zip(dst.offsets() // BLOCK, (src.offsets() + distance) // BLOCK, strict=True):
        writes, reads = set(to.flat), set(origin.flat)
        if written & reads:
            found.add(Clash.CARRIED)
        if writes & reads and not (writes <= reads or reads <= writes):
            found.add(Clash.PARTIAL)
        written |= writes
    report(draft, found, src.operand, distance)


def check_results(draft: VectorDraft, walk: Walk, results: Footprint, src: Track, distance: Gap) -> None:
    """The rule for a reduction, whose `results` have a row for each repeat."""
    if distance is None or walk.repeats > _MOST_REPEATS:
        return
    written: set[int] = set()
    for start, reads in zip(results.offsets().tolist(), _blocks(walk, src, 0), strict=True):
        if any(block in written for block, _ in reads):
            return report(draft, {Clash.CARRIED}, src.operand, distance)
        written.add((start - distance) // BLOCK)


def report(draft: VectorDraft, found: set[Clash], source: int, distance: Gap) -> None:
    role = draft.roles[source]
    if found == {Clash.OVERTAKEN} and distance is not None:
        message = (
            f"results overwrite lanes of {role} that come later in their repeat ({role} starts {_place(distance)}); "
            "keep the two apart, or widen from the end of dst and narrow into the start of the source"
        )
        draft.report(CONVERSION_OVERLAP, message)
    elif found and distance is not None:
        fault = (
            f"dst and {role} overlap in part within a repeat"
            if Clash.PARTIAL in found
            else f"a repeat reads from {role} what an earlier repeat wrote to dst"
        )
        message = (
            f"{fault} ({role} starts {_place(distance)}); make them coincide exactly, or keep them apart"
        )
        draft.report(OPERAND_OVERLAP, message)


def reaches_unread(dst: Footprint, src: Footprint, distance: Gap) -> bool:
    """Whether a repeat writes a block that it, or a later one, reads. The first axis of each side counts repeats."""
    if distance is None:
        return False
    written: set[int] = set()
    for to, origin in zip(dst.offsets() // BLOCK, (src.offsets() + distance) // BLOCK, strict=True):
        written.update(to.ravel().tolist())
        if not written.isdisjoint(origin.ravel().tolist()):
            return True
    return False


def forbid(draft: VectorDraft, dst: Footprint, src: Footprint, distance: Gap) -> None:
    """Report any shared byte, for a call that cannot work in place."""
    if distance is None or not (dst and src) or dst.high <= src.low + distance:
        return
    (starts, ends), (src_starts, src_ends) = dst.runs, src.runs
    if (ends.searchsorted(src_starts + distance, "right") < starts.searchsorted(src_ends + distance)).any():
        role = draft.roles[src.operand]
        message = f"dst overlaps {role}, which starts {_place(distance)}; this call cannot work in place"
        draft.report(OPERAND_OVERLAP, message)


def _place(distance: int) -> str:
    return (
        f"{abs(distance):,} B {'after' if distance > 0 else 'before'} dst" if distance else "where dst does"
    )


def _blocks(walk: Walk, track: Track, start: int) -> Iterator[Blocks]:
    for span in walk.spans:
        touched = _touched(span, track)
        for repeat in range(span.first, span.first + span.repeats):
            base = start + repeat * track.repeat_stride
            yield [(base + block * track.block_stride, bits) for block, bits in touched.items()]


def _touched(span: Span, track: Track) -> dict[int, int]:
    width, per_block = track.dtype.bits, track.per_block
    touched: dict[int, int] = {}
    for lane in range(span.reach):
        if span.bits >> lane & 1:
            block, place = divmod(lane, per_block)
            touched[block] = touched.get(block, 0) | (1 << width) - 1 << place * width
    return touched
