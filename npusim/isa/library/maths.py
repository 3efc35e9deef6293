"""The library's elementwise functions, one row each. Results are correctly rounded; the chip's are close."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from types import EllipsisType

import numpy as np

from npusim.isa.library import needs, special
from npusim.isa.library.call import Call, Function, by_cell
from npusim.isa.library.costs import Cost, repeats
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
) -> Elementwise:
    return Elementwise(function, (0, 0), inputs, ("dst",), dtypes, any_type, True, True)


FUNCTIONS = {
    "acos": Elementwise(np.arccos, (6, 2)),
    "acosh": Elementwise(np.arccosh, (2, 1)),
    "asin": Elementwise(np.arcsin, (6, 2)),
    "asinh": Elementwise(np.arcsinh, (3, 3)),
    "atan": Elementwise(np.arctan, (12, 5)),
    "atanh": Elementwise(np.arctanh, (4, 1)),
    "ceil": Elementwise(np.ceil, (2, 1)),
    "cos": Elementwise(np.cos, (8, 3)),
    "cosh": Elementwise(np.cosh, (6, 2)),
    "digamma": Elementwise(special.digamma, (16, 7)),
    "erf": Elementwise(special.erf, (8, 3)),
    "erfc": Elementwise(special.erfc, (16, 7)),
    "exp": Elementwise(np.exp, (8, 3)),
    "floor": Elementwise(np.floor, (2, 0)),
    "frac": Elementwise(lambda x: x - np.trunc(x), (4, 0)),
    "lgamma": Elementwise(special.lgamma, (13, 8)),
    "log": Elementwise(np.log),
    "log2": Elementwise(np.log2, (2, 0)),
    "log10": Elementwise(np.log10),
    "round": Elementwise(np.rint, (1, 0)),
    "sign": Elementwise(np.sign, (3, 3), dtypes=(*FLOATS, DataType.INT64)),
    "sin": Elementwise(np.sin, (8, 3)),
    "sinh": Elementwise(np.sinh, (4, 1)),
    "tan": Elementwise(np.tan, (10, 4)),
    "tanh": Elementwise(np.tanh, (4, 1)),
    "trunc": Elementwise(np.trunc, (2, 1)),
    "power": Elementwise(_power, (14, 5), _PAIR, dtypes=(*FLOATS, DataType.INT32)),
    "fmod": Elementwise(np.fmod, (6, 0), _PAIR),
    "xor": Elementwise(np.bitwise_xor, (1, 1), _PAIR, dtypes=(DataType.INT16, DataType.UINT16)),
    "axpy": Elementwise(lambda y, x, a: y + x * a, (4, 1), ("dst", "src", "scalar"), any_type=("dst",)),
    "clamp_max": Elementwise(np.minimum, (1, 1), ("src", "scalar"), in_place=True),
    "clamp_min": Elementwise(np.maximum, (1, 1), ("src", "scalar"), in_place=True),
    "sigmoid": Elementwise(lambda x: 1 / (1 + np.exp(-x)), (1, 1)),
    "silu": Elementwise(_swish),
    "swish": Elementwise(_swish, inputs=("src", "beta")),
    "gelu": Elementwise(_gelu, (3, 3), in_place=True),
    "faster_gelu": Elementwise(lambda x: _swish(x, 1.702), (3, 3), in_place=True),
    "faster_gelu_v2": Elementwise(_faster_gelu_v2, (3, 3), in_place=True),
    "swiglu": Elementwise(lambda a, b, beta: a * _swish(b, beta), (6, 0), (*_PAIR, "beta")),
    "geglu": Elementwise(lambda a, b: a * _gelu(b), (4, 0), _PAIR),
    "reglu": Elementwise(lambda a, b: a * np.maximum(b, 0), (6, 0), _PAIR, dtypes=(*FLOATS, DataType.BF16)),
    "sin_cos": Elementwise(lambda x: (np.sin(x), np.cos(x)), results=("dst0", "dst1"), registers_only=True),
    "hypot": _on_registers(np.hypot, _PAIR, FLOATS),
    "rint": _on_registers(np.rint, dtypes=FLOATS),
    "fma": _on_registers(lambda a, b, c: a * b + c, (*_PAIR, "src2"), FLOATS),
    "clamp": _on_registers(lambda x, low, high: np.minimum(np.maximum(x, low), high), ("src", "min", "max")),
    "where": _on_registers(lambda a, b, on: np.where(on, a, b), (*_PAIR, "condition"), (), ("condition",)),
    "is_nan": _on_registers(np.isnan, ("src",), FLOATS, ("dst",)),
    "is_inf": _on_registers(np.isinf, ("src",), FLOATS, ("dst",)),
    "is_finite": _on_registers(np.isfinite, ("src",), FLOATS, ("dst",)),
    "logical_not": _on_registers(np.logical_not, ("src",), (), ("dst",)),
    "bitwise_not": _on_registers(np.invert, dtypes=_INTEGERS),
    **{
        f"logical_{name}": _on_registers(getattr(np, f"logical_{name.rstrip('s')}"), _PAIR, (), ("dst",))
        for name in ("and", "ands", "or", "ors", "xor")
    },
    **{
        f"bitwise_{name}": _on_registers(getattr(np, f"bitwise_{name}"), _PAIR, _INTEGERS)
        for name in ("and", "or", "xor")
    },
}
PLAIN_EXP = replace(FUNCTIONS["exp"], temporaries=(0, 0))  # with no Taylor series

# On 2201 and on 3510, with the default algorithm. On 3510 all the slow operations cost alike.
_COSTS = {
    "acos": (Cost(55, 2, 1, paired=18), Cost(57, 3, depth=27)),
    "acosh": (Cost(4, 2, 1, paired=2), Cost(3, 2)),
    "asin": (Cost(53, 2, 1, paired=18), Cost(55, 3, depth=25)),
    "asinh": (Cost(8, 2, 1, paired=2), Cost(7, 2, depth=7)),
    "atan": (Cost(73, 0, 4, paired=22), Cost(80, 4, depth=29)),
    "atanh": (Cost(4, 1, 1), Cost(3, 2)),
    "axpy": (Cost(1), Cost(1, narrow=True)),
    "ceil": (Cost(1), Cost(2, depth=1, narrow=True)),
    "clamp_max": (Cost(1, narrow=True), Cost(1, narrow=True)),
    "clamp_min": (Cost(1, narrow=True), Cost(1, narrow=True)),
    "cos": (Cost(34, paired=11), Cost(36, depth=24)),
    "cosh": (Cost(3, 1, 1, paired=1), Cost(2, 2)),
    "digamma": (Cost(164, 2, 23, paired=78), Cost(177, 25, depth=26)),
    "erf": (Cost(23, 0, 1, paired=9), Cost(24, 1, depth=15)),
    "erfc": (Cost(37, 1, 2, paired=14), Cost(38, 3, depth=24)),
    "faster_gelu": (Cost(2, 1, 1, narrow=True), Cost(2, 2, narrow=True)),
    "faster_gelu_v2": (Cost(12, 0, 1, paired=2, narrow=True), Cost(12, 1, depth=10, narrow=True)),
    "floor": (Cost(1), Cost(2, depth=1, narrow=True)),
    "fmod": (Cost(3, 0, 1, paired=2), Cost(25, 1, depth=7)),
    "frac": (Cost(2, paired=1), Cost(3, depth=2)),
    "geglu": (Cost(6, 1, 1, paired=2), Cost(6, 2)),
    "gelu": (Cost(10, 2, 1, paired=3, narrow=True), Cost(10, 3, depth=11, narrow=True)),
    "lgamma": (Cost(193, 4, 1, paired=82), Cost(330, 22, depth=30)),
    "log": (Cost(0, 1, narrow=True), Cost(0, 1, narrow=True)),
    "log10": (Cost(1, 1, narrow=True), Cost(1, 1)),
    "log2": (Cost(1, 1), Cost(1, 1)),
    "power": (Cost(31, 2, paired=4), Cost(45, 2, depth=18)),
    "reglu": (Cost(2, paired=1), Cost(2)),
    "round": (Cost(1), Cost(2, depth=1, narrow=True)),
    "sigmoid": (Cost(3, 1, 1, narrow=True), Cost(3, 2, depth=4)),
    "sign": (Cost(8, paired=3, narrow=True), Cost(4, depth=3, narrow=True)),
    "silu": (Cost(2, 1, 1, narrow=True), Cost(2, 2, narrow=True)),
    "sin": (Cost(27, paired=10), Cost(29, depth=18)),
    "sinh": (Cost(4, 2, paired=1), Cost(2, 2)),
    "swiglu": (Cost(3, 1, 1, paired=1), Cost(3, 2)),
    "swish": (Cost(2, 1, 1, narrow=True), Cost(2, 2, narrow=True)),
    "tan": (Cost(32, 0, 1, paired=15), Cost(32, 1, depth=15)),
    "tanh": (Cost(5, 1, 1), Cost(5, 2, depth=6)),
    "trunc": (Cost(1), Cost(2, depth=1, narrow=True)),
    "xor": (Cost(4, paired=3), Cost(1)),
}
_ON_REGISTERS_ONLY = {
    "sin_cos": Cost(142, depth=15),
    "hypot": Cost(37, 1, depth=18),
    "rint": Cost(2, depth=1, narrow=True),
    "fma": Cost(1, narrow=True),
    "clamp": Cost(2, narrow=True),
    "where": Cost(4, narrow=True),
    "is_nan": Cost(2, narrow=True),
    "is_inf": Cost(4, depth=3, narrow=True),
    "is_finite": Cost(6, depth=4, narrow=True),
    "logical_not": Cost(6, depth=4, narrow=True),
    **{f"logical_{name}": Cost(8, depth=5, narrow=True) for name in ("and", "ands", "or", "ors", "xor")},
    **{f"bitwise_{name}": Cost(1) for name in ("and", "or", "xor", "not")},
}
_IN_FLOAT16 = {  # where that has an algorithm of its own, by whether it is on registers
    ("axpy", False): Cost(2, paired=1),
    ("lgamma", False): Cost(93, 13, 5, paired=34),
    ("sin_cos", True): Cost(49, depth=16),
}
_TEMPORARIES_USED = {"gelu": 2, "faster_gelu": 1}  # fewer than their size functions ask for

Given = Scalar | EllipsisType | None  # a scalar, a tensor's first element, or a whole tensor


def elementwise(call: Call, row: Elementwise, count: int, given: tuple[Given, ...], terms: int) -> None:
    """`given` says how each of the row's inputs comes, and `terms` is the length of exp's Taylor series."""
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
    if used := _TEMPORARIES_USED.get(call.name):
        call.need = call.need._replace(most=needs.copies(used, count * size).most)
    _spend(call, count, dtype, len(sources), terms)


def _spend(call: Call, count: int, dtype: DataType, sources: int, terms: int) -> None:
    size = max(dtype.bits // 8, 1)
    if call.name != "exp":
        cost = _ON_REGISTERS_ONLY.get(call.name) or _COSTS[call.name][call.on_registers]
    elif terms:
        cost = Cost(3 * terms + 4, 1, paired=2 * terms, depth=2 * terms + 4)
    else:  # the basic call, on both architectures
        call.bill.instruction("transcendental", repeats(count, size), size)
        return
    if size == 2:
        cost = _IN_FLOAT16.get((call.name, call.on_registers), cost)
    if size == 2 and dtype.is_float and not cost.narrow:
        cost, size = cost._replace(simple=cost.simple + sources + 1, depth=cost.depth and cost.depth + 2), 4
    call.bill.spend(cost, count, size, sources)
