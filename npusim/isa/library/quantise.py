"""Quantisation, `src * scale + offset`, and its inverse, `(src + offset) * scale`, on a matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npusim.isa.draft import UNSUPPORTED_DTYPE, ceil_div
from npusim.isa.library import needs
from npusim.isa.library.call import Call, by_cell
from npusim.isa.library.costs import Cost
from npusim.isa.vector.checks import FLOATS
from npusim.isa.vector.params import RoundMode
from npusim.isa.vector.rounding import Scalar, convert, element
from npusim.program.footprint import Array, Footprint
from npusim.tensors import DataType
from npusim.tensors.dtypes import pack_nibbles, unpack_nibbles


class Matrix(NamedTuple):
    """Rows of `length` elements. Each `group` of (rows, columns) shares one scale and one offset."""

    rows: int
    length: int
    group: tuple[int, int]
    src_pitch: int
    dst_pitch: int


def _cells(call: Call, role: str, rows: int, length: int, pitch: int) -> Footprint:
    if call.type(role).bits == 4:
        return Footprint.bursts(call.roles.index(role), 0, ceil_div(length, 2), (rows, pitch // 2))
    return call.rows(role, rows, length, pitch)


def _affine(
    call: Call, matrix: Matrix, scalars: Sequence[Scalar | None], work: DataType, rounding: int | None
) -> None:
    """`scalars` are the scale and the offset; None is a tensor, or absent. With `rounding`, this quantises."""
    rows, length, (tall, wide), src_pitch, dst_pitch = matrix
    call.positive(**{"the number of rows": rows, "a row's length": length})
    if min(tall, wide) < 1 or length > src_pitch:
        call.refuse("each scale must serve at least one element, and the count must fit in a row")
    src_type, dst_type, tensors = call.type("src"), call.type("dst"), call.present("scale", "offset")
    sources = [_cells(call, "src", rows, length, src_pitch)]
    sources += [call.rows(role, ceil_div(rows, tall), ceil_div(length, wide)) for role in tensors]
    constants = {
        role: element(scalar, DataType.FP32)
        for role, scalar in zip(("scale", "offset"), scalars, strict=True)
        if scalar is not None
    }

    def each_element(shared: Array) -> Array:
        return shared[np.arange(rows)[:, None] // tall, np.arange(length) // wide]

    def in_work_type(x: Array) -> Array:
        if x.dtype == np.uint64:  # the low half is a float32
            x = x.astype(np.uint32).view(np.float32)
        return convert(np.atleast_1d(x).astype(np.float32), work)

    def function(x: Array, *shared: Array) -> Array:
        given = constants | dict(zip(tensors, map(each_element, shared), strict=True))
        x = in_work_type(unpack_nibbles(x, src_type)[:, :length] if src_type.bits == 4 else x)
        scale, offset = in_work_type(given["scale"]), in_work_type(given.get("offset", np.zeros(1)))
        if rounding is None:
            restored: Array = (x + offset) * scale
            return restored
        result = convert(x * scale + offset if "offset" in given else x * scale, dst_type, rounding)
        return pack_nibbles(result) if dst_type.bits == 4 else result

    def spread(x: Array, *shared: Array) -> Array:
        tags = by_cell(
            x.repeat(2, axis=1)[:, :length] if src_type.bits == 4 else x, *map(each_element, shared)
        )
        return np.maximum.reduceat(tags, range(0, length, 2), axis=1) if dst_type.bits == 4 else tags

    call.compute([_cells(call, "dst", rows, length, dst_pitch)], sources, function, spread, floats=None)
    _spend(call, matrix, work, len(tensors), len(constants), rounding is not None)


def _spend(call: Call, matrix: Matrix, work: DataType, tensors: int, scalars: int, quantises: bool) -> None:
    bill, size, (rows, length) = call.bill, work.bits // 8, matrix[:2]
    casts = (call.type("src") is not work) + (call.type("dst") is not work)
    if call.on_registers:  # a cast from or to an integer takes two turns, and the widest type sets the lanes
        size = max(call.size("src"), call.size("dst"), 2)
        count = min(casts, size // 2) + tensors + scalars
        bill.spend(Cost(count + 1, depth=count), rows * length, size, 1 + tensors)
    elif quantises:
        bill.by_rows(Cost(casts - 1), rows, length, call.size("src"))
        bill.by_rows(Cost(1 + tensors + scalars, paired=tensors), rows, length, size)
    elif call.type("src").bits <= 8 and not tensors:
        bill.spend(Cost(casts + scalars), rows * length, size)
    else:
        of_sums = call.type("src").bits > 8  # these copy their scales, and their results even to float32
        bill.spend(Cost(2 if of_sums else casts), rows * length, size)
        bill.spend(Cost(of_sums + scalars), length, size)
        bill.by_columns(Cost(tensors + scalars, paired=tensors + scalars), rows, length, size)


def quantise(
    call: Call, matrix: Matrix, scale: Scalar | None, offset: Scalar | None, rounding: int, old_form: bool
) -> None:
    """The `old_form`, the only one on 2201, makes int8 by way of float16 even from float32."""
    call.alike("src", among=FLOATS)
    dst = call.type("dst")
    if dst.bits > 8:
        call.report(UNSUPPORTED_DTYPE, f"dst is {dst}, but elements must have 1 B or less")
        call.require(False)
    if dst.is_float or not old_form:
        call.needs_registers()
    narrow = all(call.type(role) is DataType.FP16 for role in call.present("src", "scale"))
    in_half = not dst.is_float and (narrow or (old_form and call.type("src") in FLOATS))
    supported = rounding <= RoundMode.CAST_TRUNC and not (dst.is_float and dst.bits == 8)
    work = DataType.FP16 if in_half else DataType.FP32
    _affine(call, matrix, (scale, offset), work, rounding if supported else RoundMode.CAST_RINT)
    if old_form and not call.on_registers:  # the library narrows float32 scales and offsets where they lie
        for role in call.present("scale", "offset"):
            if call.type(role) is DataType.FP32:
                narrowed = Footprint(call.roles.index(role), 0, (matrix.length,), (2,), np.dtype(np.float16))
                call.compute([narrowed], [call.row(role, matrix.length)], lambda x: x, by_cell)
    call.need = needs.quant(matrix.rows * matrix.length)


def restore(call: Call, matrix: Matrix, scale: Scalar | None, offset: Scalar | None, old_form: bool) -> None:
    """Dequantisation of sums, and of weights. On 2201 the second makes float16 in float16."""
    call.alike("dst", among=(*FLOATS, DataType.BF16))
    if not old_form:
        call.needs_registers()
    of_weights = call.type("src").bits <= 8
    in_half = of_weights and call.type("dst") is DataType.FP16 and not call.on_registers
    _affine(call, matrix, (scale, offset), DataType.FP16 if in_half else DataType.FP32, None)
    if not in_half:
        call.need = needs.copies(4, matrix.length) if of_weights else needs.dequant(*matrix[:2])
