"""A kernel's scalars. A plain int is an int32 and a plain float a float32; a subclass stands for each other type."""

import operator
from collections.abc import Callable
from typing import Any, ClassVar

from npusim.api import dtypes
from npusim.api.dtypes import DataType
from npusim.api.numeric import number, typed_number
from npusim.api.site import here
from npusim.program.findings import Location, name_line, rule

OFFSET_OVERFLOW = rule(
    "offset-overflow",
    "range",
    "warning",
    "A product of 32-bit integers overflows, and an address is made from it.",
)

_Calculation = Callable[[int, int], Any]
_CARRIED = ("add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "and", "or", "xor")


class _Carried(int):
    """An integer whose type passes on to what is computed from it, in any Python code. It never wraps by itself."""

    scalar_type: ClassVar[DataType]

    def __neg__(self) -> int:
        return carry(operator.sub, 0, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Overflowed(_Carried):
    """The true value of something that derives from the overflow at `where`. The chip has `wrapped` instead."""

    wrapped: int
    where: Location

    @staticmethod
    def of(value: int, wrapped: int, where: Location) -> int:
        if value == wrapped:
            return wrapped
        overflowed = Overflowed(value)
        overflowed.wrapped, overflowed.where = wrapped, where
        return overflowed

    def used_as_offset(self) -> None:
        core, use = here()
        message = (
            f"this overflows 32 bits, so on the chip the offset on {name_line(use)} is {self.wrapped:,}, "
            f"not {self:,}; widen the first factor with .cast(asc.int64)"
        )
        core.report(OFFSET_OVERFLOW, self.where, message, None if use == self.where else use)


def _add_operators(name: str) -> None:
    calculate = getattr(operator, f"__{name}__")

    def forward(self: int, other: object) -> Any:
        return carry(calculate, self, other) if isinstance(other, int) else NotImplemented

    def backward(self: int, other: object) -> Any:
        return carry(calculate, other, self) if isinstance(other, int) else NotImplemented

    setattr(_Carried, f"__{name}__", forward)
    setattr(_Carried, f"__r{name}__", backward)


for _name in _CARRIED:
    _add_operators(_name)


def _classes(base: type, *kinds: DataType) -> dict[str, Any]:
    return {kind.name: type(kind.name, (base,), {"scalar_type": kind}) for kind in kinds}


# These decide whether a product overflows. Of two operands, as in C, the later in this order gives the type.
WIDE = _classes(_Carried, dtypes.uint32, dtypes.int64, dtypes.uint64)
EVERY = (
    WIDE
    | _classes(int, dtypes.int8, dtypes.uint8, dtypes.int16, dtypes.uint16)
    | _classes(float, dtypes.float16, dtypes.bfloat16, dtypes.float64)
)
_RANKS = {kind: rank for rank, kind in enumerate(WIDE.values(), 1)}
_UINT32 = WIDE["uint32"]


def type_of(value: int | float) -> DataType:
    value = _on_chip(value)
    if (kind := getattr(value, "scalar_type", None)) is not None:
        return kind  # type: ignore[no-any-return]
    if isinstance(value, float):
        return dtypes.float32
    return dtypes.int32 if fits(value, dtypes.int32) else dtypes.int64


def with_type(value: Any, dtype: DataType) -> Any:
    return EVERY[dtype.name](value) if dtype.name in EVERY else value


def fits(value: int, dtype: DataType) -> bool:
    lowest = -(1 << dtype.bitwidth - 1) if dtype.is_signed() else 0
    return lowest <= value < lowest + (1 << dtype.bitwidth)


def carry(calculate: _Calculation, a: int, b: int) -> int:
    """`calculate` on plain integers, with the result's type as in C, and with what the chip gets after an overflow."""
    kind = max(int, type(_on_chip(a)), type(_on_chip(b)), key=lambda each: _RANKS.get(each, 0))
    value: int = calculate(int(a), int(b))
    overflowed = a if isinstance(a, Overflowed) else b
    if not isinstance(overflowed, Overflowed):
        return kind(value)  # type: ignore[no-any-return]
    try:
        wrapped = calculate(int(_on_chip(a)), int(_on_chip(b)))
    except (ArithmeticError, ValueError):  # the chip's result is undefined
        wrapped = 0
    return Overflowed.of(value, kind(number(wrapped, type_of(kind(0)))), overflowed.where)


def judged(result: Any, a: Any, b: Any) -> Any:
    """The result of an operation on `a` and `b`; an Overflowed if they are 32 bits wide and it is not."""
    if type(result) in (int, _UINT32) and isinstance(a, int) and isinstance(b, int):
        dtype = dtypes.int32 if type(result) is int else dtypes.uint32
        if fits(a, dtype) and fits(b, dtype) and not fits(result, dtype):
            return Overflowed.of(int(result), with_type(number(result, dtype), dtype), here()[1])
    return result


def widened(value: Any, dtype: DataType) -> Any:
    """`value` after a cast. One that comes after an overflow does not undo it."""
    cast = typed_number(value, dtype)
    if isinstance(value, Overflowed) and dtype.is_int():
        return Overflowed.of(int(cast), typed_number(value.wrapped, dtype), value.where)
    return cast


def _on_chip(value: Any) -> Any:
    return value.wrapped if isinstance(value, Overflowed) else value
