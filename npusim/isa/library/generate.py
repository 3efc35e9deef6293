"""Calls that make values from nothing, or filter them by a mask."""

import numpy as np

from npusim.isa.draft import ceil_div, round_up
from npusim.isa.library import needs
from npusim.isa.library.call import Call, by_cell
from npusim.isa.library.costs import Cost
from npusim.isa.vector.checks import FLOATS, NUMBERS, REPEAT
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.footprint import Array
from npusim.program.steps import Fill
from npusim.tensors import DataType

# From Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
_PHILOX_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_PHILOX_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint32)


def arange(call: Call, first: Scalar, step: Scalar, count: int) -> None:
    """On 2201 a series longer than a block runs on to the end of its last block."""
    call.alike("dst", among=NUMBERS)
    call.positive(count=count)
    dtype, size, unit = call.type("dst"), call.size("dst"), call.per_block("dst")
    if count > unit and not call.on_registers:
        count = round_up(count, unit)
    with np.errstate(all="ignore"):
        values = element(first, dtype) + np.arange(count) * element(step, dtype)
        call.steps.append(Fill(call.row("dst", count), values.astype(dtype.numpy)))
    # Each block of the first repeat, and then each repeat, is the one before it plus a constant.
    if call.on_registers:
        call.bill.loop(Cost(0), 1, count, size, folds=True)
    else:
        call.bill.instruction("simple", 1, size, min(count // unit, 8) + count * size // REPEAT or 1)


def philox(call: Call, rounds: int, key: tuple[int, ...], counter: tuple[int, ...], *shape: int) -> None:
    """Packed rows; the counter moves on as if they were `stride` numbers apart."""
    call.needs_registers()
    rows, columns, stride = shape
    call.positive(row=rows, column=columns)
    if rounds not in (7, 10) or (rows > 1 and (columns % 4 or stride % 4 or stride < columns)):
        call.refuse(
            "it takes 7 or 10 rounds, and a stride and a column that are multiples of 4, in that order of size"
        )
    call.require(call.has_width(0, 4))
    start = sum(word << 32 * place for place, word in enumerate(counter))
    steps = np.arange(rows)[:, None] * (stride // 4) + np.arange(ceil_div(columns, 4))
    counters = b"".join(
        ((start + step) % (1 << 128)).to_bytes(16, "little") for step in steps.ravel().tolist()
    )
    state, keys = np.frombuffer(counters, "<u4").reshape(-1, 4).T, np.array(key, np.uint32)[:, None]
    for _ in range(rounds):
        products = (state[::2] * _PHILOX_MULTIPLIERS)[::-1]
        mixed = (products >> 32).astype(np.uint32) ^ state[1::2] ^ keys
        state = np.stack([mixed, products.astype(np.uint32)], axis=1).reshape(4, -1)
        keys = keys + _PHILOX_KEY_STEPS
    words, dtype = state.T.ravel()[: rows * columns], call.type("dst")
    values = (words & 0x7FFFFF) / (1 << 23) if dtype is DataType.FP32 else words
    call.steps.append(Fill(call.row("dst", words.size), values.astype(dtype.numpy)))
    call.bill.spend(Cost(2 * rounds + 2, depth=rounds), words.size)


def select(call: Call, rows: int, length: int, mask_pitch: int, scalar: Scalar, scalar_if_set: bool) -> None:
    call.alike("dst", "src", among=FLOATS)
    call.padded_rows("src", rows, length, length)
    if mask_pitch < length:
        call.refuse(f"rows of the mask have {mask_pitch:,} elements, fewer than the {length:,} of src's")
    value = element(scalar, call.type("src"))
    call.compute(
        [call.rows("dst", rows, length)],
        [call.rows("src", rows, length), call.rows("mask", rows, length, mask_pitch)],
        lambda x, mask: np.where((mask != 0) == scalar_if_set, value, x),
        by_cell,
        floats=None,
    )
    call.bill.spend(Cost(2 if call.on_registers else 3), rows * length, call.size("src"))
    call.need = needs.copies(2, rows * length)


def dropout(call: Call, rows: int, length: int, mask_pitch: int, mode: int, keep: float) -> None:
    """The mask has a byte for each element in modes 1 and 2, and a bit in 3 and 4. Mode 0 goes by its width."""
    call.alike("dst", "src", among=FLOATS)
    call.positive(first_axis=rows, src_last_axis=length)
    in_bits = mode > 2 or (not mode and mask_pitch < length)
    if mode in (2, 3):  # the mask has no padding
        rows, length, mask_pitch = 1, rows * length, rows * length
    width = ceil_div(length, 8) if in_bits else length
    if keep <= 0 or mask_pitch < width:
        call.refuse(f"it needs a keep_prob above 0, and {width:,} B or more in each row of the mask")
    gain = element(1 / keep, call.type("src"))

    def function(x: Array, mask: Array) -> Array:
        kept = (
            np.unpackbits(mask.view(np.uint8), axis=1, count=length, bitorder="little") if in_bits else mask
        )
        result: Array = np.where(kept, x, 0) * gain
        return result

    call.compute(
        [call.rows("dst", rows, length)],
        [call.rows("src", rows, length), call.rows("mask", rows, width, mask_pitch)],
        function,
        lambda x, mask: by_cell(x, mask.repeat(8, axis=1)[:, :length] if in_bits else mask),
    )
    call.bill.spend(Cost(2 if in_bits else 4), rows * length, call.size("src"))
    if not in_bits:
        call.need = needs.copies(2, 4 * rows * length)
