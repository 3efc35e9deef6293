"""The library's elementwise functions, one row each. Results are correctly rounded; the chip's are close."""

import numpy as np

from npusim.isa.issuer import Issuer
from npusim.isa.vector import library, overlap, special
from npusim.isa.vector.checks import FLOATS, VectorDraft
from npusim.isa.vector.elementwise import check_dtypes, compute_step
from npusim.isa.vector.lanes import checked_count, row
from npusim.isa.vector.library import LIBRARY_OVERLAP, Cost
from npusim.isa.vector.masks import restore
from npusim.isa.vector.operations import WITH_SCALAR, Function, Operation, in_double
from npusim.isa.vector.rounding import Scalar, convert, element
from npusim.program.findings import Location
from npusim.program.footprint import Array
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute
from npusim.tensors import DataType

_FLOAT_FUNCTIONS: dict[str, tuple[Function, Cost]] = {
    "acos": (np.arccos, Cost(36, 1)),
    "acosh": (np.arccosh, Cost(3, 2)),
    "asin": (np.arcsin, Cost(34, 1)),
    "asinh": (np.arcsinh, Cost(6, 2)),
    "atan": (np.arctan, Cost(48, 0, 3)),
    "atanh": (np.arctanh, Cost(4, 1, 1)),
    "ceil": (np.ceil, Cost(1)),
    "cos": (np.cos, Cost(24)),
    "cosh": (np.cosh, Cost(3, 1, 1)),
    "digamma": (special.digamma, Cost(60, 1, 12)),
    "erf": (special.erf, Cost(24, 0, 1)),
    "erfc": (special.erfc, Cost(36, 1, 2)),
    "exp": (np.exp, Cost(12, 1)),
    "floor": (np.floor, Cost(1)),
    "frac": (lambda x: x - np.trunc(x), Cost(2)),
    "lgamma": (special.lgamma, Cost(60, 8, 1)),
    "log": (np.log, Cost(0, 1)),
    "round": (np.rint, Cost(1)),
    "sign": (np.sign, Cost(5)),
    "sin": (np.sin, Cost(24)),
    "sinh": (np.sinh, Cost(3, 1, 1)),
    "tan": (np.tan, Cost(24, 0, 1)),
    "tanh": (np.tanh, Cost(5, 1, 1)),
    "trunc": (np.trunc, Cost(1)),
}


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind not in "iu":
        return in_double(np.power)(base, exponent)
    # An integer's negative power truncates to 0, unless the integer is 1 or -1.
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, base ** np.maximum(exponent, exponent % 2))


UNARY = {
    name: Operation(name, in_double(function), FLOATS, certain=False)
    for name, (function, _) in _FLOAT_FUNCTIONS.items()
}
POWER = Operation("power", _power, (*FLOATS, DataType.INT32), certain=False)
XOR = Operation("xor", np.bitwise_xor, (DataType.INT16, DataType.UINT16), certain=False)
AXPY = WITH_SCALAR["axpy"]

_COSTS = {name: cost for name, (_, cost) in _FLOAT_FUNCTIONS.items()}
_COSTS |= {"power": Cost(24, 2), "xor": Cost(4), "axpy": Cost(2)}


def apply(
    core: Issuer,
    where: Location,
    operation: Operation,
    count: int,
    scalar: Scalar | None,
    scratch: Operand,
    dst: Operand,
    *sources: Operand,
) -> None:
    restore(core)
    written = count * dst.port.bits >> 3
    if any(
        overlap.gap(dst, written, source, count * source.port.bits >> 3) is not None for source in sources
    ):
        core.report(
            LIBRARY_OVERLAP, where, f"{operation.name}: dst overlaps a source; give it a tensor of its own"
        )
    library.issue(core, where, operation.name, _plan, (operation, count, scalar), (dst, *sources), scratch)


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    operation: Operation,
    count: int,
    scalar: Scalar | None,
    scratch: int,
) -> Plan:
    sources = ("src",) if len(ports) == 3 else ("src0", "src1")
    draft = VectorDraft(operation.name, target, ports, ("dst", *sources, "temp_buffer"))
    count = checked_count(draft, count)
    if not (draft.in_ub() and check_dtypes(draft, operation, len(sources)) and count):
        return draft.nothing()
    dtypes = [port.dtype for port in ports[:-1]]
    constants = () if scalar is None else (element(scalar, dtypes[-1]),)
    rows = [row(operand, dtype, count) for operand, dtype in enumerate(dtypes)]
    cost = _COSTS[operation.name]
    if dtypes[-1] is DataType.FP16:  # worked out in float32, between two casts
        cost = cost._replace(simple=cost.simple + 2)
    passes = cost.passes(count, 4 if dtypes[-1].is_float else ports[0].bits // 8)
    return library.finish(draft, [compute_step(operation, dtypes, constants, *rows)], passes, scratch)


def quantise(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    scale: Scalar,
    offset: Scalar,
    count: int,
    scratch: Operand,
) -> None:
    """`rint(x * scale + offset)` as int8, with each step rounded to float16."""
    restore(core)
    library.issue(core, where, "quant", _plan_quantise, (scale, offset, count), (dst, src), scratch)


def _plan_quantise(
    target: Target, ports: tuple[Port, ...], scale: Scalar, offset: Scalar, count: int, scratch: int
) -> Plan:
    draft = VectorDraft("quant", target, ports, ("dst", "src", "temp_buffer"))
    count = checked_count(draft, count)
    if not (draft.in_ub() and draft.has_width(0, 1) and draft.takes(1, FLOATS) and count):
        return draft.nothing()
    dtype = draft.dtype(1)

    @np.errstate(all="ignore")
    def function(values: Array) -> Array:
        x, factor, shift = (
            convert(np.atleast_1d(each), DataType.FP16)
            for each in (values, element(scale, dtype), element(offset, dtype))
        )
        return convert(x * factor + shift, DataType.INT8)

    step = Compute(row(0, DataType.INT8, count), (row(1, dtype, count),), function)
    passes = Cost(int(dtype is DataType.FP32)).passes(count) + Cost(3).passes(count, 2)
    return library.finish(draft, [step], passes, scratch)
