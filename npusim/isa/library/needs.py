"""How much scratch space the library's calls use, as the vendor's size functions give it for 2201."""

from typing import NamedTuple

from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.isa.vector.checks import REPEAT

_LANES = REPEAT // 4


class Need(NamedTuple):
    """Bytes. A call works with `least`, and gets faster up to `most`."""

    least: int
    most: int


NOTHING = Need(0, 0)


def exactly(nbytes: int) -> Need:
    return Need(nbytes, nbytes)


def copies(factor: int, nbytes: int) -> Need:
    """`factor` temporaries, each from one repeat up to the `nbytes` of the source."""
    return Need(factor * REPEAT, factor * max(nbytes, REPEAT))


def float_rows(rows: int, floats: int, fixed: int = 0) -> Need:
    """`floats` float32 values for each row that is worked on at once, and `fixed` more."""
    return Need(4 * (floats + fixed), 4 * (rows * floats + fixed))


def softmax(rows: int, length: int, size: int, row_copies: int = 1, blocks: int = 1) -> Need:
    """For each row: copies of it, blocks for its statistics, and a repeat to fold it into."""
    return float_rows(rows, row_copies * length + blocks * (BLOCK // size) + _LANES)


def softmax_flash_v2(rows: int, length: int, size: int, statistic_size: int) -> Need:
    narrow = size == 2
    return softmax(rows, length, statistic_size, int(narrow), 1 + narrow)


def softmax_grad(rows: int, length: int, size: int, front: bool) -> Need:
    return softmax(rows, length, size, 3, 2) if size == 2 else softmax(rows, length, size, 1, 2 - front)


def rmsnorm(rows: int, length: int, size: int) -> Need:
    floats = 4 // size * length
    return Need(4 * (floats + 8), 4 * (rows * floats + round_up(rows, BLOCK // size)))


def layernorm(rows: int, length: int, row_copies: int = 3) -> Need:
    return float_rows(rows, row_copies * round_up(length, 8), 2 * round_up(rows, 8))


def row_sum(length: int, size: int) -> Need:
    return exactly(round_up(ceil_div(length * size, REPEAT) * size, BLOCK))


def reduction(first: int, last: int, size: int, along_last: bool, adds: bool) -> Need:
    """The reduced axis is folded in halves, from the largest power of two below its length."""
    half = 1 << max(((last if along_last else first) - 1).bit_length() - 1, 0)
    if not along_last:
        return exactly(half * round_up(last * size, BLOCK))
    if adds:
        return exactly(first * half * size * (last > _LANES))
    return exactly(first * (0 if last * size <= BLOCK else BLOCK if last * size < REPEAT else REPEAT))


def cumsum(rows: int, length: int, size: int, along_last: bool) -> Need:
    """Along the last axis, strips of 16 rows are transposed there and back."""
    if not along_last:
        return exactly(4 * rows * length * (size == 2))
    strip = 16 * length * (2 * size + 2 * (size == 2))
    return Need(strip, strip * ceil_div(rows, 16))


def broadcast(rows: int, length: int, size: int) -> Need:
    """Each source element becomes a block; rows that end inside a block are built aside."""
    per_row = BLOCK + (round_up(length * size, BLOCK) if length * size % BLOCK else 0)
    least = BLOCK // max(size, 2) * per_row
    return Need(least, max(round_up(rows, 8) * per_row, least))


def quant(count: int) -> Need:
    return copies(2, round_up(count, 16))


def dequant(rows: int, length: int) -> Need:
    return float_rows(rows, length, length + 8 + _LANES)
