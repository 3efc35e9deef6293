"""Comparisons that give one bit per lane, lowest bit first, and `select`, which consumes such bits."""

import numpy as np

from npusim.chip.hardware import Pipe
from npusim.isa.draft import FIELD_RANGE, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.vector import overlap
from npusim.isa.vector.checks import FLOATS, VectorDraft
from npusim.isa.vector.elementwise import Strides, plan_tracks, source_gaps
from npusim.isa.vector.lanes import Span, Track, Walk, by_lane, cells, lanes_of, plan_walk
from npusim.isa.vector.masks import Choice
from npusim.isa.vector.overlap import Gap
from npusim.isa.vector.params import CMPMODE, SelMode
from npusim.isa.vector.rounding import Scalar, element
from npusim.program.findings import Location
from npusim.program.footprint import POISON, Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute
from npusim.tensors import DataType

_TESTS = {
    CMPMODE.LT: np.less,
    CMPMODE.GT: np.greater,
    CMPMODE.EQ: np.equal,
    CMPMODE.LE: np.less_equal,
    CMPMODE.GE: np.greater_equal,
    CMPMODE.NE: np.not_equal,
}
_REGISTER_BYTES = 16
_NOWHERE = Footprint.bursts(0, 0, 0)
_DENSE = (1, 1, 1, 8, 8, 8)


class CompareRegister:
    """A core's 128-bit compare register.

    Effects may run long after their calls, so they, not the calls, read and write it. It is part of the key
    of each plan that does, and such a plan serves one core only.
    """

    def __init__(self) -> None:
        self.bytes: Array = np.full(_REGISTER_BYTES, POISON, np.uint8)

    @classmethod
    def of(cls, core: Issuer) -> "CompareRegister":
        if "compare" not in core.registers:
            core.registers["compare"] = cls()
        register: CompareRegister = core.registers["compare"]
        return register

    def load(self, bits: Array) -> Array:
        """The effect of a step whose only result is this register."""
        flat = bits.ravel()[:_REGISTER_BYTES]
        self.bytes[: len(flat)] = flat
        return flat[:0]


def compare(
    core: Issuer,
    where: Location,
    mode: CMPMODE,
    choice: Choice,
    strides: Strides,
    scalar: Scalar | None,
    dst: Operand | None,
    *sources: Operand,
) -> None:
    """Compare two sources, or one with `scalar`, in whole repeats. With no dst, into the register."""
    if dst is None:
        core.issue(where, _plan_compare, (mode, (0, 1), strides, scalar, CompareRegister.of(core)), *sources)
    else:
        core.issue(where, _plan_compare, (mode, choice, strides, scalar, None), dst, *sources)


def _plan_compare(
    target: Target,
    ports: tuple[Port, ...],
    mode: CMPMODE,
    choice: Choice,
    strides: Strides,
    scalar: Scalar | None,
    register: CompareRegister | None,
) -> Plan:
    roles = ("src0", "src1") if register else ("dst", "src0", "src1")
    draft = VectorDraft("compare" if scalar is None else "compare_scalar", target, ports, roles)
    sources = range(roles.index("src0"), len(ports))
    dtypes = (*FLOATS, DataType.INT32) if mode == CMPMODE.EQ else FLOATS
    if not (draft.in_ub() and draft.same_dtype(*sources) and draft.takes(sources[0], dtypes)):
        return draft.nothing()
    dtype = draft.dtype(sources[0])
    if target.features.more_vector_types and not register:  # it heeds the mask, and other lanes give 0
        walk = plan_walk(draft, lanes_of(dtype), choice)
    else:
        walk = _whole_repeats(draft, lanes_of(dtype), choice, counted=not strides)
    if not walk.spans:
        return draft.nothing()
    blocks, repeats = (half[1:] for half in np.reshape(strides or _DENSE, (2, -1)))
    tracks = [
        Track(
            operand,
            dtype,
            draft.stride(f"{roles[operand]}_blk_stride", block, 8),
            draft.stride(f"{roles[operand]}_rep_stride", repeat, 8),
        )
        for operand, block, repeat in zip(sources, blocks, repeats, strict=False)
    ]
    constants = () if scalar is None else (element(scalar, dtype),)

    def step(span: Span) -> Compute:
        selected, width = span.selected(walk.lanes), walk.lanes // 8

        def function(*values: Array) -> Array:
            with np.errstate(all="ignore"):
                holds = by_lane(_TESTS[mode](*values, *constants), walk.lanes) & selected
            bits = np.packbits(holds.ravel(), bitorder="little")
            return register.load(bits) if register else bits

        def spread(*tags: Array) -> Array:
            # Padding lanes share bytes with live ones, so a byte is undefined only if all its lanes are.
            least: Array = by_lane(np.maximum.reduce(tags), walk.lanes).reshape(-1, 8).min(axis=1)
            return least[:0] if register else least

        dst = _NOWHERE if register else Footprint.bursts(0, span.first * width, span.repeats * width)
        return Compute(dst, tuple(cells(span, tracks)), function, spread)

    steps = map(step, walk.spans)
    return draft.one_pass(steps, "simple", walk.repeats, map(walk.stream, tracks), sized_by=sources[0])


def _whole_repeats(draft: VectorDraft, lanes: int, choice: Choice, *, counted: bool) -> Walk:
    count, repeats = choice
    if repeats is not None or isinstance(count, tuple):
        return plan_walk(draft, lanes, (lanes, repeats))
    if counted and count > 0 and count % lanes:
        message = (
            f"count is {count:,}, not a multiple of {lanes} (256 B), so the rest is not compared; round it up"
        )
        draft.report(FIELD_RANGE, message)
        return Walk.counted(lanes, int(count - count % lanes))
    return plan_walk(draft, lanes, (ceil_div(count, lanes) * lanes, None))


def get_cmp_mask(core: Issuer, where: Location, dst: Operand) -> None:
    core.issue(where, _plan_register, (CompareRegister.of(core), False), dst)


def set_cmp_mask(core: Issuer, where: Location, src: Operand) -> None:
    core.issue(where, _plan_register, (CompareRegister.of(core), True), src)


def _plan_register(target: Target, ports: tuple[Port, ...], register: CompareRegister, sets: bool) -> Plan:
    draft = VectorDraft(
        "set_cmp_mask" if sets else "get_cmp_mask", target, ports, ("src" if sets else "dst",)
    )
    if not draft.in_ub():
        return draft.nothing()
    tensor = Footprint.bursts(0, 0, _REGISTER_BYTES)
    if sets:
        return draft.finish(Pipe.V, [Compute(_NOWHERE, (tensor,), register.load, lambda tags: tags[:0])])
    return draft.one_pass([Compute(tensor, (), lambda: register.bytes)], "simple", 1)


def select(
    core: Issuer,
    where: Location,
    mode: SelMode,
    choice: Choice,
    strides: Strides,
    dst: Operand,
    bits: Operand | None,
    src0: Operand,
    src1: Operand | Scalar | None,
    wanted: int = 1,
) -> None:
    """src0 where the bit is `wanted`, else src1. The compare register stands in for `bits` or `src1` if None."""
    strides = strides or _DENSE
    sources = (src0, src1) if isinstance(src1, Operand) else (src0,)
    if len(sources) == 1:
        strides = (*strides[:2], *strides[3:5])
    scalar = None if isinstance(src1, Operand) else src1
    register = CompareRegister.of(core) if bits is None or src1 is None else None
    values = (mode, choice, strides, source_gaps(choice, strides, dst, *sources), scalar, register, wanted)
    core.issue(where, _plan_select, values, dst, *sources, *([] if bits is None else [bits]))


def _plan_select(
    target: Target,
    ports: tuple[Port, ...],
    mode: SelMode,
    choice: Choice,
    strides: Strides,
    gaps: tuple[Gap, ...],
    scalar: Scalar | None,
    register: CompareRegister | None,
    wanted: int,
) -> Plan:
    tensors = len(gaps) + 1
    draft = VectorDraft("select", target, ports, (*("dst", "src0", "src1")[:tensors], "sel_mask"))
    if not (draft.in_ub() and draft.same_dtype(*range(tensors)) and draft.takes(0, FLOATS)):
        return draft.nothing()
    if (mode == SelMode.VSEL_TENSOR_SCALAR_MODE) != (tensors == 2):
        draft.report(
            FIELD_RANGE, "VSEL_TENSOR_SCALAR_MODE goes with a scalar src1, and the other modes with a tensor"
        )
    dtype = draft.dtype(0)
    walk = plan_walk(draft, lanes_of(dtype), choice)
    if not walk.spans:
        return draft.nothing()
    tracks = plan_tracks(draft, walk, strides, tensors)
    for track, distance in zip(tracks[1:], gaps, strict=True):
        overlap.check(draft, walk, tracks[0], track, distance)
    pitch = 0 if mode == SelMode.VSEL_CMPMASK_SPR else walk.lanes // 8
    constant = None if scalar is None else element(scalar, dtype)
    steps = [
        _choose(span, tracks, pitch if len(ports) > tensors else None, constant, register, wanted)
        for span in walk.spans
    ]
    streams = [walk.stream(track, writes=track.operand == 0) for track in tracks]
    return draft.one_pass(steps, "simple", walk.repeats, streams, sized_by=0)


def _choose(
    span: Span,
    tracks: list[Track],
    pitch: int | None,
    constant: Array | None,
    register: CompareRegister | None,
    wanted: int,
) -> Compute:
    """One span of `select`. Its bits lie `pitch` bytes apart for each repeat, or with None in the register."""
    dst, *sources = cells(span, tracks)
    lanes, tensors = dst.cells // span.repeats, len(sources)
    if pitch is not None:
        sources.append(
            Footprint.bursts(len(tracks), span.first * pitch, ceil_div(span.reach, 8), (span.repeats, pitch))
        )

    def shaped(per_lane: Array) -> Array:
        return by_lane(per_lane, lanes).reshape(-1, *dst.shape[1:])

    def function(first: Array, *rest: Array) -> Array:
        held = register.bytes[None] if register else np.zeros((1, _REGISTER_BYTES), np.uint8)
        bits = shaped(np.unpackbits(held if pitch is None else rest[-1], axis=1, bitorder="little"))
        other = rest[0] if tensors == 2 else held.view(dst.dtype)[0, 0] if constant is None else constant
        return np.where(bits == wanted, first, other)

    def spread(first: Array, *rest: Array) -> Array:
        # Selecting is how undefined lanes are dropped, so only a choice between two of them is undefined.
        tags = np.minimum(first, rest[0]) if tensors == 2 else np.zeros_like(first)
        return tags if pitch is None else np.maximum(tags, shaped(np.repeat(rest[-1], 8, axis=1)))

    return Compute(dst, tuple(sources), function, spread)
