"""Shapes: reading them, and the elements and bytes they span."""

import math
import operator
import re
from collections.abc import Iterable
from typing import SupportsIndex

from npusim.errors import InputError
from npusim.tensors.dtypes import DataType

Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Iterable[SupportsIndex]


def whole_numbers(values: ShapeLike, what: str) -> Shape:
    """One integer or several, as a tuple of Python ints. `what` names them in the error."""
    try:
        return tuple(map(operator.index, values if isinstance(values, Iterable) else [values]))
    except TypeError:
        raise InputError(f"{what} must be whole numbers, not {values!r}") from None


def extents(values: ShapeLike, what: str = "the shape") -> Shape:
    """Like `whole_numbers`, and none may be negative."""
    shape = whole_numbers(values, what)
    if any(dim < 0 for dim in shape):
        raise InputError(f"{what} {shape} has a negative entry")
    return shape


def ceil_div(length: int, piece: int) -> int:
    """How many pieces cover `length`."""
    return -(-length // piece)


def round_up(value: int, unit: int) -> int:
    return ceil_div(value, unit) * unit


def element_count(shape: Shape) -> int:
    """The product of the dims; the empty shape holds nothing."""
    return math.prod(shape) if shape else 0


def row_major_strides(shape: Shape) -> Shape:
    """In elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def packed_shape(dtype: DataType, shape: Shape) -> Shape:
    """The shape with an FP4 row counted in bytes; unchanged for other types."""
    return (*shape[:-1], (shape[-1] + 1) // 2) if dtype.pads_rows and shape else shape


def data_size(dtype: DataType, shape: Shape) -> int:
    """The bytes that a tensor takes."""
    if dtype.pads_rows:
        return element_count(packed_shape(dtype, shape))
    return (element_count(shape) * dtype.bits + 7) // 8


def shape_text(shape: Iterable[int]) -> str:
    """Like `4x8`."""
    return "x".join(map(str, shape))


def parse_shape(text: str) -> Shape:
    """Reads `4x8`, `4,8`, `4 8`, `(4, 8)` or `[4, 8]`."""
    dims = text.strip().lstrip("([").rstrip(",)]").strip()
    parts = re.split(r"\s*[xX*,\N{MULTIPLICATION SIGN}]\s*|\s+", dims) if dims else []
    if not all(re.fullmatch(r"[0-9]{1,19}", part) for part in parts):
        raise InputError(f"{text!r} is not a shape; write it like 4x8")
    return tuple(map(int, parts))


def describe(dtype: DataType, shape: Shape) -> str:
    """Like `4x8 float16`, for messages."""
    return f"{shape_text(shape) or 'empty'} {dtype.label}"
