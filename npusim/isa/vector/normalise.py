"""The library's calls along rows: softmax and RMS normalisation. Both work in float32."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from npusim.isa.draft import BLOCK, FIELD_RANGE, ceil_div, round_up
from npusim.isa.issuer import Issuer
from npusim.isa.vector import library
from npusim.isa.vector.checks import FLOATS, REPEAT, VectorDraft
from npusim.isa.vector.lanes import checked_count, row
from npusim.isa.vector.library import Cost
from npusim.isa.vector.masks import restore
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute
from npusim.program.work import VectorPass
from npusim.tensors import DataType


def _rows(draft: VectorDraft, operand: int, rows: int, length: int, pitch: int, start: int = 0) -> Footprint:
    dtype = draft.dtype(operand).numpy
    return Footprint(
        operand, start * dtype.itemsize, (rows, length), (pitch * dtype.itemsize, dtype.itemsize), dtype
    )


def _in_float32(dst: Footprint, function: Callable[..., Array]) -> Callable[..., Array]:
    def compute(*values: Array) -> Array:
        with np.errstate(all="ignore"):
            return function(*(value.astype(np.float32) for value in values)).astype(dst.dtype)

    return compute


def _whole_row(tags: Array) -> Array:
    worst: Array = tags.max(axis=1, keepdims=True)
    return worst


def _row_reduction(rows: int, length: int) -> list[VectorPass]:
    """Fold each row to one repeat, reduce that, and broadcast the results."""
    folds = rows * (ceil_div(4 * length, REPEAT) - 1)
    passes = [
        VectorPass("simple", folds, 4),
        VectorPass("reduce_repeat", rows, 4),
        VectorPass("simple", ceil_div(rows, 8), 4),
    ]
    return passes if folds else passes[1:]


def _casts(dtype: DataType) -> int:
    return 0 if dtype is DataType.FP32 else 2


def softmax(
    core: Issuer,
    where: Location,
    operands: tuple[Operand, Operand, Operand, Operand],
    shape: Sequence[int],
    live_shape: Sequence[int],
    scratch: Operand,
) -> None:
    """Over the last axis, on (dst, sum, max, src). Rows are padded to a block; the padding is left alone."""
    restore(core)
    sizes = (prod(live_shape[:-1]), live_shape[-1], shape[-1]) if shape and live_shape else None
    library.issue(core, where, "softmax", _plan_softmax, (sizes,), operands, scratch)


def _plan_softmax(
    target: Target, ports: tuple[Port, ...], sizes: tuple[int, int, int] | None, scratch: int
) -> Plan:
    draft = VectorDraft("softmax", target, ports, ("dst", "sum", "max", "src", "temp_buffer"))
    if sizes is None:
        draft.report(FIELD_RANGE, "src has no shape; call src.set_shape_info(asc.ShapeInfo(...)) first")
        return draft.nothing()
    rows, length = (
        checked_count(draft, sizes[0], "the number of rows"),
        checked_count(draft, sizes[1], "a row's length"),
    )
    typed = (
        draft.same_dtype(0, 3)
        and draft.same_dtype(1, 2)
        and draft.takes(3, FLOATS)
        and draft.takes(1, FLOATS)
    )
    if not (draft.in_ub() and typed and rows and length):
        return draft.nothing()
    pitch = round_up(int(sizes[2]), 8 * BLOCK // ports[3].bits)
    dst, src = (_rows(draft, operand, rows, length, pitch) for operand in (0, 3))
    per_block = 8 * BLOCK // ports[1].bits
    sums, maxima = (_rows(draft, operand, rows, per_block, per_block) for operand in (1, 2))
    draft.bounds_hints |= dict.fromkeys((1, 2), f"each of the {rows:,} rows fills a 32 B block")

    def peak(x: Array) -> Array:
        highest: Array = x.max(axis=1, keepdims=True)
        return highest

    def total(x: Array) -> Array:
        summed: Array = np.exp(x - peak(x)).sum(axis=1, keepdims=True)
        return summed

    # dst comes last, as it may be src.
    results = ((maxima, peak), (sums, total), (dst, lambda x: np.exp(x - peak(x)) / total(x)))
    steps = [Compute(out, (src,), _in_float32(out, function), _whole_row) for out, function in results]
    passes = Cost(1 + _casts(draft.dtype(3)), 1, 1).passes(rows * pitch) + 2 * _row_reduction(rows, length)
    return library.finish(draft, steps, passes, scratch)


def rmsnorm(
    core: Issuer,
    where: Location,
    operands: tuple[Operand, Operand, Operand],
    epsilon: Scalar,
    main: tuple[int, int],
    tail: tuple[int, int],
    row_shape: tuple[int, int, float],
    scratch: Operand,
) -> None:
    """On (dst, src, gamma). `main` is (chunks, rows in each) and `tail` is (first element, rows).

    `row_shape` is (pitch, live length, the factor that turns a sum of squares into their mean).
    """
    restore(core)
    library.issue(core, where, "rmsnorm", _plan_rmsnorm, (epsilon, main, tail, *row_shape), operands, scratch)


def _plan_rmsnorm(
    target: Target,
    ports: tuple[Port, ...],
    epsilon: Scalar,
    main: tuple[int, int],
    tail: tuple[int, int],
    pitch: int,
    length: int,
    factor: float,
    scratch: int,
) -> Plan:
    draft = VectorDraft("rmsnorm", target, ports, ("dst", "src", "gamma", "temp_buffer"))
    if min(*main, *tail, length) < 0 or length > pitch:
        draft.report(
            FIELD_RANGE, "the tiling has a negative size, or an original_h_length above its h_length"
        )
        return draft.nothing()
    has_work = draft.has_work(
        **{"the tiling's number of rows": prod(main) + tail[1], "original_h_length": length}
    )
    if not (draft.in_ub() and draft.same_dtype(0, 1, 2) and draft.takes(1, FLOATS) and has_work):
        return draft.nothing()
    dtype = draft.dtype(1)
    floor = element(epsilon, dtype).astype(np.float32)

    def function(x: Array, gamma: Array) -> Array:
        mean = np.square(x[:, :length]).sum(axis=1, keepdims=True) * np.float32(factor)
        result: Array = x / np.sqrt(mean + floor) * gamma
        return result

    def spread(x: Array, gamma: Array) -> Array:
        worst: Array = np.maximum(np.maximum(x, gamma), _whole_row(x[:, :length]))
        return worst

    steps = []
    for start, rows in ((0, prod(main)), tail):
        if rows:
            dst, src = (_rows(draft, operand, rows, pitch, pitch, start) for operand in (0, 1))
            steps.append(Compute(dst, (src, row(2, dtype, pitch)), _in_float32(dst, function), spread))

    def chunk(rows: int) -> list[VectorPass]:
        whole = Cost(2 + _casts(dtype), 0, 1).passes(rows * pitch)
        return whole + _row_reduction(rows, length) + Cost(2, 1).passes(rows) if rows else []

    # No UB holds more chunks than it has blocks; a tiling that says so has failed the bounds check.
    return library.finish(draft, steps, chunk(main[1]) * min(main[0], 1 << 13) + chunk(tail[1]), scratch)
