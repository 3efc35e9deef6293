"""Elementwise instructions: any row of `operations`, in the count, mask and counter forms."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from npusim.isa.draft import BLOCK, FIELD_RANGE, UNSUPPORTED_DTYPE
from npusim.isa.issuer import Issuer
from npusim.isa.vector import overlap
from npusim.isa.vector.checks import DOCUMENTED_ARCH, UNLISTED_DTYPE, VectorDraft, listed
from npusim.isa.vector.lanes import Track, Walk, cells, check_block_stride, lanes_of, plan_walk, row
from npusim.isa.vector.masks import Choice, repeats_of, restore
from npusim.isa.vector.operations import CAST_MODES, Function, Operation
from npusim.isa.vector.overlap import Clash, Gap
from npusim.isa.vector.params import RoundMode
from npusim.isa.vector.rounding import (
    TO_WHOLE,
    Scalar,
    convert,
    convert_or_overflow,
    element,
    flushing,
)
from npusim.isa.vector.types_3510 import MORE_CASTS
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Saturation, Target
from npusim.program.steps import Compute
from npusim.tensors import DataType
from npusim.tensors.dtypes import pack_nibbles, unpack_nibbles

Strides = tuple[int, ...]  # every operand's block stride, then every operand's repeat stride

_ROLES = {1: ("dst",), 2: ("dst", "src"), 3: ("dst", "src0", "src1")}
_FOLDING_TYPES = (DataType.FP16, DataType.FP32, DataType.INT32)

_SATURATING_INTEGERS = (DataType.INT16, DataType.INT32)


def counted(
    core: Issuer,
    where: Location,
    operation: Operation,
    count: int,
    scalar: Scalar | None,
    dst: Operand,
    *sources: Operand,
) -> None:
    """The count form: the first `count` elements of each operand."""
    registers = core.registers
    if "mask" in registers or "mask_mode" in registers or registers.inherited:
        restore(core)
    start, bits = dst.address, dst.port.bits
    for source in sources:
        distance = 8 * (source.address - start)
        if -count * source.port.bits < distance < count * bits and (distance or source.port.bits != bits):
            gaps = [
                overlap.gap(dst, count * bits >> 3, each, count * each.port.bits >> 3) for each in sources
            ]
            core.issue(where, _plan, (operation, count, scalar, tuple(gaps)), dst, *sources)
            return
    core.issue(where, _plan, (operation, count, scalar), dst, *sources)


def masked(
    core: Issuer,
    where: Location,
    operation: Operation,
    choice: Choice,
    strides: Strides,
    scalar: Scalar | None,
    dst: Operand,
    *sources: Operand,
) -> None:
    """The mask and counter forms; `choice` comes from `masks.choose`."""
    gaps = source_gaps(choice, strides, dst, *sources)
    core.issue(where, _plan, (operation, choice, scalar, gaps, strides), dst, *sources)


def source_gaps(choice: Choice, strides: Strides, dst: Operand, *sources: Operand) -> tuple[Gap, ...]:
    """The gap from dst to each source, judged by the furthest that the strides can reach."""
    operands, last = len(sources) + 1, repeats_of(choice, dst, *sources) - 1
    written = BLOCK * (last * strides[operands] + 7 * strides[0] + 1)
    gaps = []
    for number, source in enumerate(sources, 1):
        read = BLOCK * (last * strides[operands + number] + 7 * strides[number] + 1)
        distance = source.address - dst.address
        gaps.append(distance if -read < distance < written else None)
    return tuple(gaps)


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    operation: Operation,
    extent: int | Choice,
    scalar: Scalar | None,
    gaps: tuple[Gap, ...] = (),
    strides: Strides = (),
) -> Plan:
    draft = VectorDraft(operation.name, target, ports, _ROLES[len(ports)])
    if not (draft.in_ub() and check_dtypes(draft, operation, len(ports) - 1)):
        return draft.nothing()
    dtypes = [port.dtype for port in ports]
    walk = plan_walk(draft, lanes_of(*dtypes), extent if isinstance(extent, tuple) else (extent, None))
    if not walk.spans:
        return draft.nothing()
    tracks = plan_tracks(draft, walk, strides, len(ports))
    if any(dtype.bits == 4 for dtype in dtypes):
        _check_pairs(draft, walk)
    if _carries(draft, operation, walk, tracks, gaps):
        groups = [cells(span, tracks) for span in walk.one_by_one()]
    elif isinstance(extent, tuple):
        groups = [cells(span, tracks) for span in walk.spans]
    else:
        groups = [[row(operand, dtype, int(extent)) for operand, dtype in enumerate(dtypes)]]
    constants = () if scalar is None else (element(scalar, operation.scalar_dtype or dtypes[-1]),)
    if operation.flushes and target.features.flushes_subnormals and dtypes[0].is_float:
        operation = replace(operation, function=partial(flushing, operation.function))
    steps = [
        compute_step(operation, target.saturation, dtypes, constants, *footprints) for footprints in groups
    ]
    streams = [walk.stream(track, writes=track.operand == 0) for track in tracks]
    return draft.one_pass(steps, operation.unit, walk.repeats, streams)


def check_dtypes(draft: VectorDraft, operation: Operation, last: int) -> bool:
    """Check dst and the sources up to operand `last`; false if there is no result to give."""
    source, result = draft.dtype(last), draft.dtype(0)
    if operation.only_950 and not draft.is_950("this form"):
        return False
    if not operation.dtypes:
        return _check_cast(draft, source, result, RoundMode(operation.rounding or 0))
    results = (operation.into or {}).get(source)
    if not draft.same_dtype(*range(1 if results else 0, last + 1)):
        return False
    if results and result not in results:
        draft.report(UNSUPPORTED_DTYPE, f"dst is {result}, but {source} sources give {listed(results)}")
        return False
    return draft.takes(last, operation.dtypes, certain=operation.certain)


def _check_cast(draft: VectorDraft, source: DataType, result: DataType, mode: RoundMode) -> bool:
    modes = CAST_MODES.get((source, result))
    computable = all(dtype.is_float or "int" in dtype.label for dtype in (source, result))
    if mode is RoundMode.CAST_HYBRID and result is not DataType.HF8:
        draft.report(
            UNSUPPORTED_DTYPE, f"{mode.name} rounds into hifloat8 only, not into {result}; use CAST_RINT"
        )
        return False
    if computable and draft.target.features.more_vector_types:
        known = MORE_CASTS.get((source, result)) or modes or ()
        if not known:
            draft.report(
                UNLISTED_DTYPE,
                f"the manual lists no conversion from {source} to {result}; go through float32",
            )
        elif mode not in known and RoundMode.CAST_NONE not in known:
            names = listed(RoundMode(each).name for each in known)
            draft.report(
                UNLISTED_DTYPE, f"the manual does not list {mode.name} from {source} to {result}; use {names}"
            )
    elif not computable or (modes is None and draft.target.arch == DOCUMENTED_ARCH):
        ways = [str(to) for start, to in CAST_MODES if start is source and (to, result) in CAST_MODES]
        advice = f"; go through {listed(ways)}" if ways else ""
        draft.report(UNSUPPORTED_DTYPE, f"there is no conversion from {source} to {result}{advice}")
    elif modes and mode not in modes and draft.target.arch == DOCUMENTED_ARCH:
        names = listed(RoundMode(known).name for known in modes)
        draft.report(UNSUPPORTED_DTYPE, f"{source} to {result} does not take {mode.name}; use {names}")
    return computable


def _check_pairs(draft: VectorDraft, walk: Walk) -> None:
    even_lanes = (1 << walk.lanes) // 3
    if any(span.bits & even_lanes != span.bits >> 1 & even_lanes for span in walk.spans):
        draft.report(
            FIELD_RANGE, "two 4-bit elements share a byte, so the count or mask must select whole pairs"
        )


def plan_tracks(draft: VectorDraft, walk: Walk, strides: Strides, operands: int) -> list[Track]:
    """Check the strides of the first `operands` operands, dst first; with no strides, they are dense."""
    if not strides:
        return [walk.dense(operand, draft.dtype(operand)) for operand in range(operands)]
    fields = len(strides) // 2
    block, repeat = ("block", "repeat") if fields == 1 else ("blk", "rep")
    tracks = [
        Track(
            operand,
            draft.dtype(operand),
            draft.stride(f"{role}_{block}_stride", strides[operand], 8 if fields == 3 else 16),
            draft.stride(f"{role}_{repeat}_stride", strides[fields + operand], 8),
        )
        for operand, role in enumerate(draft.roles[:operands])
    ]
    check_block_stride(draft, walk, tracks[0], f"dst_{block}_stride")
    return tracks


def _carries(
    draft: VectorDraft, operation: Operation, walk: Walk, tracks: Sequence[Track], gaps: tuple[Gap, ...]
) -> bool:
    """Check the overlap of dst with each source; say whether a repeat reads what an earlier one wrote."""
    dst = tracks[0]
    carries = operation.reads_dst and Clash.CARRIED in overlap.clashes(walk, dst, dst, 0)
    for source, distance in zip(tracks[1:], gaps, strict=False):
        found = overlap.clashes(walk, dst, source, distance)
        carries |= Clash.CARRIED in found
        folds = operation.folds and source.operand == 2 and dst.dtype in _FOLDING_TYPES
        if folds and 0 in (dst.repeat_stride, source.repeat_stride):
            found.discard(Clash.CARRIED)
        if not operation.reads_dst or source.dtype is dst.dtype:
            overlap.report(draft, found, source.operand, distance)
        elif distance is not None:
            for span in walk.spans:
                written, read = cells(span, (dst, source))
                overlap.forbid(draft, written, read, distance)
    return carries


def compute_step(
    operation: Operation,
    saturation: Saturation,
    dtypes: Sequence[DataType],
    constants: tuple[Array, ...],
    dst: Footprint,
    *sources: Footprint,
) -> Compute:
    result, function, rounding = dtypes[0], operation.function, operation.rounding
    if rounding is not None and result is dtypes[-1] and result.is_float:
        function = TO_WHOLE[rounding]
    if (
        saturation.integers
        and function in (np.add, np.subtract, np.multiply)
        and result in _SATURATING_INTEGERS
    ):
        function = partial(_clipped, function, result)

    def compute(*values: Array) -> Array:
        with np.errstate(all="ignore"):
            exact = function(*values, *constants)
            return (
                exact.astype(result.numpy, copy=False)
                if rounding is None
                else convert_or_overflow(exact, result, rounding, saturation)
            )

    if operation.reads_dst:
        sources = (dst, *sources)
    if 4 in (result.bits, dtypes[-1].bits):
        return _on_nibbles(compute, dst, sources[0], result, dtypes[-1])
    # An integer loses all that it held, but a float might have been NaN.
    clears = operation.zero_clears and not result.is_float and len(constants) == 1 and not constants[0]
    return Compute(dst, sources, compute, np.zeros_like if clears else None)


def _clipped(function: Function, result: DataType, first: Array, second: Array) -> Array:
    return convert(function(first.astype(np.int64), second), result)


def _on_nibbles(
    compute: Function, dst: Footprint, src: Footprint, result: DataType, source: DataType
) -> Compute:
    """A conversion to or from a 4-bit type, whose cells are bytes of two elements."""
    lanes = (src if result.bits == 4 else dst).shape[-1] * (2 if result.bits == source.bits else 1)

    def function(values: Array) -> Array:
        converted = compute(unpack_nibbles(values, source)[..., :lanes] if source.bits == 4 else values)
        return pack_nibbles(converted) if result.bits == 4 else converted

    def spread(tags: Array) -> Array:
        if source.bits == 4:
            tags = np.repeat(tags, 2, axis=-1)[..., :lanes]
        return np.maximum.reduceat(tags, np.arange(0, lanes, 2), axis=-1) if result.bits == 4 else tags

    return Compute(dst, (src,), function, spread)
