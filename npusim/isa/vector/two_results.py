"""The 950's calls that write two tensors: interleaving, its inverse, and the full product of integers."""

from collections.abc import Callable

import numpy as np

from npusim.isa.draft import FIELD_RANGE, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.vector import overlap
from npusim.isa.vector.checks import VectorDraft
from npusim.isa.vector.lanes import checked_count, lanes_of, row
from npusim.isa.vector.masks import restore
from npusim.isa.vector.overlap import Clash, Gap
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Move, Step
from npusim.tensors import DataType

_SOURCES = 2  # the first source's place among the operands


def two_results(core: Issuer, where: Location, name: str, count: int, *operands: Operand) -> None:
    """`operands` are dst0, dst1 and one or two sources."""
    restore(core)
    nbytes = count * operands[0].port.bits >> 3
    gaps = tuple(
        overlap.gap(dst, nbytes, src, nbytes) for dst in operands[:_SOURCES] for src in operands[_SOURCES:]
    )
    core.issue(where, _plan, (name, count, gaps), *operands)


def _plan(target: Target, ports: tuple[Port, ...], name: str, count: int, gaps: tuple[Gap, ...]) -> Plan:
    sources = range(_SOURCES, len(ports))
    draft = VectorDraft(
        name, target, ports, ("dst0", "dst1", *(("src0", "src1") if len(sources) > 1 else ("src",)))
    )
    usable = draft.is_950() and draft.in_ub() and draft.same_dtype(*range(len(ports)))
    if not (
        usable
        and draft.takes(0, (DataType.INT32, DataType.UINT32))
        and (count := checked_count(draft, count))
    ):
        return draft.nothing()
    if name != "mull" and count % 2:
        draft.report(FIELD_RANGE, f"count is {count:,}, but must be even; pad the tensors by one element")
        count -= 1
    dtype = draft.dtype(0)
    written = count * len(sources) // 2
    for distance, (dst, src) in zip(
        gaps, ((dst, src) for dst in range(_SOURCES) for src in sources), strict=True
    ):
        if name != "mull":
            overlap.forbid(draft, row(dst, dtype, written), row(src, dtype, count), distance)
        elif distance:
            overlap.report(draft, {Clash.PARTIAL}, src, distance)
    steps = _STEPS[name](dtype, count, sources)
    return draft.one_pass(steps, "simple", _SOURCES * ceil_div(written, lanes_of(dtype)))


def _every_other(operand: int, dtype: DataType, count: int, start: int) -> Footprint:
    size = dtype.bits // 8
    return Footprint(operand, start * size, (count,), (2 * size,), dtype.numpy)


def _interleave(dtype: DataType, count: int, sources: range) -> list[Step]:
    half = count // 2
    return [
        Move(_every_other(dst, dtype, half, odd), row(src, dtype, half, dst * half))
        for dst in range(_SOURCES)
        for odd, src in enumerate(sources)
    ]


def _de_interleave(dtype: DataType, count: int, sources: range) -> list[Step]:
    half = count // 2
    return [
        Move(row(dst, dtype, half, second * half), _every_other(src, dtype, half, dst))
        for dst in range(_SOURCES)
        for second, src in enumerate(sources)
    ]


def _full_product(dtype: DataType, count: int, sources: range) -> list[Step]:
    # The low halves may overwrite a source, so the step that writes them keeps the high halves for the next.
    kept = [np.zeros(count, dtype.numpy)]

    def low(a: Array, b: Array) -> Array:
        product: Array = a.astype(f"{a.dtype.kind}8") * b
        kept[0] = (product >> 32).astype(a.dtype)
        return product.astype(a.dtype)

    inputs = tuple(row(src, dtype, count) for src in sources)
    return [
        Compute(row(0, dtype, count), inputs, low),
        Compute(row(1, dtype, count), inputs, lambda *_: kept[0]),
    ]


_STEPS: dict[str, Callable[[DataType, int, range], list[Step]]] = {
    "interleave": _interleave,
    "de_interleave": _de_interleave,
    "mull": _full_product,
}
