"""UB bank conflicts. Consecutive 32 B blocks lie in consecutive bank groups."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from npusim.chip.hardware import BLOCK_BYTES
from npusim.program.work import VectorStream, VectorWork
from npusim.timing.onchip import cycles_per_repeat
from npusim.timing.rates import Rates

_BANKS_IN_A_ROW = 16  # blocks that lie side by side before the banks repeat
_BANK_SPAN = 65536 // BLOCK_BYTES  # with 16 groups, each 64 KiB of UB has banks of its own
_SAMPLED_REPEATS = 4


def conflict_cycles(work: VectorWork, addresses: Sequence[int], rates: Rates) -> float:
    """The cycles that bank conflicts add to a vector instruction with operands at these addresses."""
    if not (work.streams and work.passes):
        crowded = (step for step in work.passes if step.crowding > 1)
        return sum(step.repeats * max(step.crowding - cycles_per_repeat(step, rates), 0) for step in crowded)
    first = work.passes[0]
    starts = [addresses[stream.operand] // BLOCK_BYTES for stream in work.streams]
    # Only a block's bank and whether operands coincide matter, so most addresses share one answer.
    reduced = tuple((starts.index(start), start // _BANK_SPAN, start % _BANKS_IN_A_ROW) for start in starts)
    sampled = min(max(first.repeats, 1), _SAMPLED_REPEATS)
    groups = max(int(rates.bank_groups), 1)
    per_repeat = _cycles_per_repeat(work.streams, reduced, sampled, groups, rates.bank_read_write)
    return first.repeats * max(per_repeat - cycles_per_repeat(first, rates), 0)


@lru_cache(maxsize=4096)
def _cycles_per_repeat(
    streams: tuple[VectorStream, ...],
    starts: tuple[tuple[int, int, int], ...],
    repeats: int,
    groups: int,
    read_write: float,
) -> float:
    """A bank serves one read a cycle, and a group one write."""

    def blocks(repeat: int, writes: bool) -> set[tuple[int, int, int]]:
        return {
            (origin, span, start + repeat * stream.repeat_stride + block * stream.block_stride)
            for stream, (origin, span, start) in zip(streams, starts, strict=True)
            if stream.writes == writes
            for block in range(stream.blocks)
        }

    def banks(touched: set[tuple[int, int, int]]) -> set[tuple[int, int]]:
        return {(span, block % _BANKS_IN_A_ROW) for _, span, block in touched}

    total = 0.0
    for repeat in range(repeats):
        reads, writes = blocks(repeat, False), blocks(repeat, True)
        queued = [
            *Counter(block % _BANKS_IN_A_ROW for _, _, block in reads).values(),
            *Counter(block % groups for _, _, block in writes).values(),
        ]
        # Writes trail reads. They slip between them, unless they meet reads of two successive repeats.
        meets = any(
            banks(writes) & banks({block for block in reads if block[0] == origin})
            and banks(writes) & banks({block for block in blocks(repeat + 1, False) if block[0] == origin})
            for origin in range(len(streams))
        )
        total += max(*queued, 1, 1 + read_write * meets)
    return total / repeats
