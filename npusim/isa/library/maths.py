"""The library's elementwise functions, one row each. Results are correctly rounded; the chip's are close."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from types import EllipsisType

import numpy as np

from npusim.isa.library import needs, special
from npusim.isa.library.call import Call, Cost, Function, by_cell
from npusim.isa.vector.checks import FLOATS, REPEAT
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.footprint import Array
from npusim.tensors import DataType

_PAIR = ("src0", "src1")
_INTEGERS = tuple(dtype for dtype in DataType if "int" in dtype.label)


@dataclass(frozen=True, eq=False)
class Elementwise:
    """`results = function(*inputs)`. Any input may be a scalar."""

    function: Function
    cost: Cost
    temporaries: tuple[int, int] = (0, 0)  # of the source's size, for 2-byte and for 4-byte elements
    inputs: tuple[str, ...] = ("src",)
    results: tuple[str, ...] = ("dst",)
    dtypes: Collection[DataType] = FLOATS  # on 2201; empty for any
    any_type: tuple[str, ...] = ()  # operands whose type may differ from the others'
    in_place: bool = False
    registers_only: bool = False

    def factor(self, size: int) -> int:
        return self.temporaries[size == 4]

    def need(self, count: int, size: int) -> needs.Need:
        if self in (FUNCTIONS["clamp_max"], FUNCTIONS["clamp_min"]):  # only the comparison's mask
            return needs.Need(REPEAT // size, max(count, REPEAT // size))
        return needs.copies(self.factor(size), count * size)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind not in "iu":
        power: Array = np.power(base, exponent)
        return power
    # An integer's negative power truncates to 0, unless the integer is 1 or -1.
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, base ** np.maximum(exponent, exponent % 2))


def _swish(x: Array, beta: Array | float = 1) -> Array:
    result: Array = x / (1 + np.exp(-beta * x))
    return result


def _gelu(x: Array) -> Array:
    """The tanh approximation."""
    return _swish(x, np.sqrt(8 / np.pi) * (1 + 0.044715 * x * x))


def _faster_gelu_v2(x: Array) -> Array:
    bend = 0.5 - 0.1444 * (np.minimum(np.abs(0.7071 * x), 1.769) - 1.769) ** 2
    result: Array = x * (np.sign(x + 1e-12) * bend + 0.5)
    return result


def _on_registers(
    function: Function,
    inputs: tuple[str, ...] = ("src",),
    dtypes: Collection[DataType] = (),
    any_type: tuple[str, ...] = (),
    passes: int = 1,
) -> Elementwise:
    return Elementwise(function, Cost(passes), (0, 0), inputs, ("dst",), dtypes, any_type, True, True)


FUNCTIONS = {
    "acos": Elementwise(np.arccos, Cost(36, 1), (6, 2)),
    "acosh": Elementwise(np.arccosh, Cost(3, 2), (2, 1)),
    "asin": Elementwise(np.arcsin, Cost(34, 1), (6, 2)),
    "asinh": Elementwise(np.arcsinh, Cost(6, 2), (3, 3)),
    "atan": Elementwise(np.arctan, Cost(48, 0, 3), (12, 5)),
    "atanh": Elementwise(np.arctanh, Cost(4, 1, 1), (4, 1)),
    "ceil": Elementwise(np.ceil, Cost(1), (2, 1)),
    "cos": Elementwise(np.cos, Cost(24), (8, 3)),
    "cosh": Elementwise(np.cosh, Cost(3, 1, 1), (6, 2)),
    "digamma": Elementwise(special.digamma, Cost(60, 1, 12), (16, 7)),
    "erf": Elementwise(special.erf, Cost(24, 0, 1), (8, 3)),
    "erfc": Elementwise(special.erfc, Cost(36, 1, 2), (16, 7)),
    "exp": Elementwise(np.exp, Cost(12, 1), (8, 3)),
    "floor": Elementwise(np.floor, Cost(1), (2, 0)),
    "frac": Elementwise(lambda x: x - np.trunc(x), Cost(2), (4, 0)),
    "lgamma": Elementwise(special.lgamma, Cost(60, 8, 1), (13, 8)),
    "log": Elementwise(np.log, Cost(0, 1)),
    "log2": Elementwise(np.log2, Cost(1, 1), (2, 0)),
    "log10": Elementwise(np.log10, Cost(1, 1)),
    "round": Elementwise(np.rint, Cost(1), (1, 0)),
    "sign": Elementwise(np.sign, Cost(5), (3, 3), dtypes=(*FLOATS, DataType.INT64)),
    "sin": Elementwise(np.sin, Cost(24), (8, 3)),
    "sinh": Elementwise(np.sinh, Cost(3, 1, 1), (4, 1)),
    "tan": Elementwise(np.tan, Cost(24, 0, 1), (10, 4)),
    "tanh": Elementwise(np.tanh, Cost(5, 1, 1), (4, 1)),
    "trunc": Elementwise(np.trunc, Cost(1), (2, 1)),
    "power": Elementwise(_power, Cost(24, 2), (14, 5), _PAIR, dtypes=(*FLOATS, DataType.INT32)),
    "fmod": Elementwise(np.fmod, Cost(12, 0, 1), (6, 0), _PAIR),
    "xor": Elementwise(np.bitwise_xor, Cost(4), (1, 1), _PAIR, dtypes=(DataType.INT16, DataType.UINT16)),
    "axpy": Elementwise(
        lambda y, x, a: y + x * a, Cost(2), (4, 1), ("dst", "src", "scalar"), any_type=("dst",)
    ),
    "clamp_max": Elementwise(np.minimum, Cost(2), (1, 1), ("src", "scalar"), in_place=True),
    "clamp_min": Elementwise(np.maximum, Cost(2), (1, 1), ("src", "scalar"), in_place=True),
    "sigmoid": Elementwise(lambda x: 1 / (1 + np.exp(-x)), Cost(3, 1, 1), (1, 1)),
    "silu": Elementwise(_swish, Cost(2, 1, 1)),
    "swish": Elementwise(_swish, Cost(2, 1, 1), inputs=("src", "beta")),
    "gelu": Elementwise(_gelu, Cost(10, 2, 1), (3, 3), in_place=True),
    "faster_gelu": Elementwise(lambda x: _swish(x, 1.702), Cost(6, 2, 1), (3, 3), in_place=True),
    "faster_gelu_v2": Elementwise(_faster_gelu_v2, Cost(13, 0, 1), (3, 3), in_place=True),
    "swiglu": Elementwise(lambda a, b, beta: a * _swish(b, beta), Cost(3, 1, 1), (6, 0), (*_PAIR, "beta")),
    "geglu": Elementwise(lambda a, b: a * _gelu(b), Cost(6, 1, 1), (4, 0), _PAIR),
    "reglu": Elementwise(
        lambda a, b: a * np.maximum(b, 0), Cost(2), (6, 0), _PAIR, dtypes=(*FLOATS, DataType.BF16)
    ),
    "sin_cos": Elementwise(
        lambda x: (np.sin(x), np.cos(x)), Cost(36), results=("dst0", "dst1"), registers_only=True
    ),
    "hypot": _on_registers(np.hypot, _PAIR, FLOATS, passes=16),
    "rint": _on_registers(np.rint, dtypes=FLOATS),
    "fma": _on_registers(lambda a, b, c: a * b + c, (*_PAIR, "src2"), FLOATS),
    "clamp": _on_registers(
        lambda x, low, high: np.minimum(np.maximum(x, low), high), ("src", "min", "max"), passes=2
    ),
    "where": _on_registers(lambda a, b, on: np.where(on, a, b), (*_PAIR, "condition"), (), ("condition",), 2),
    "is_nan": _on_registers(np.isnan, ("src",), FLOATS, ("dst",), 2),
    "is_inf": _on_registers(np.isinf, ("src",), FLOATS, ("dst",), 3),
    "is_finite": _on_registers(np.isfinite, ("src",), FLOATS, ("dst",), 3),
    "logical_not": _on_registers(np.logical_not, ("src",), (), ("dst",), 2),
    "bitwise_not": _on_registers(np.invert, dtypes=_INTEGERS),
    **{
        f"logical_{name}": _on_registers(getattr(np, f"logical_{name.rstrip('s')}"), _PAIR, (), ("dst",), 4)
        for name in ("and", "ands", "or", "ors", "xor")
    },
    **{
        f"bitwise_{name}": _on_registers(getattr(np, f"bitwise_{name}"), _PAIR, _INTEGERS)
        for name in ("and", "or", "xor")
    },
}
PLAIN_EXP = replace(FUNCTIONS["exp"], cost=Cost(0, 1), temporaries=(0, 0))  # with no Taylor series

Given = Scalar | EllipsisType | None  # a scalar, a tensor's first element, or a whole tensor


def elementwise(call: Call, row: Elementwise, count: int, given: tuple[Given, ...]) -> None:
    """`given` says how each of the row's inputs comes."""
    if row.registers_only:
        call.needs_registers()
    typed = call.present(*(role for role in (*row.results, *row.inputs) if role not in row.any_type))
    if not typed:
        call.refuse("its sources are all scalars; pass a tensor for one of them")
    call.alike(*typed, among=row.dtypes)
    call.positive(count=count)
    dtype, size = call.type(typed[-1]), call.size(typed[-1])
    if dtype.is_float and row.dtypes is _INTEGERS:
        call.refuse(f"its operands are {dtype}; reinterpret them as integers")
    wide = np.float64 if dtype.is_float else dtype.numpy
    inputs = [None if how is None or how is ... else element(how, dtype).astype(wide) for how in given]
    sources = [
        call.row(role, 1 if how is ... else count)
        for role, how, scalar in zip(row.inputs, given, inputs, strict=True)
        if scalar is None
    ]

    def function(*tensors: Array) -> Array | tuple[Array, ...]:
        remaining = iter(tensors)
        return row.function(*(next(remaining) if scalar is None else scalar for scalar in inputs))

    call.compute([call.row(role, count) for role in row.results], sources, function, by_cell, np.float64)
    call.need = row.need(count, size)
    # Only a function that works in float32 needs more room for float16 than for float32.
    widens = size == 2 and dtype.is_float and row.factor(2) > row.factor(4)
    call.spend(row.cost._replace(simple=row.cost.simple + 2 * widens), count, 4 if widens else size)
