"""The dequantisation register, and `cast_deq` from int16 to eight bits.

A parameter word holds a float32 scale in bits 0-31, an offset in bits 37-45 and "signed" in bit 46.
"""

import numpy as np

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, FIELD_RANGE, UNSUPPORTED_DTYPE
from npusim.isa.issuer import Issuer
from npusim.isa.vector import overlap
from npusim.isa.vector.checks import VectorDraft
from npusim.isa.vector.elementwise import Strides, plan_tracks, source_gaps
from npusim.isa.vector.lanes import Span, Track, lanes_of, plan_walk, row
from npusim.isa.vector.masks import Choice
from npusim.isa.vector.params import VdeqInfo
from npusim.isa.vector.rounding import Scalar, scalar_key
from npusim.program.findings import Location, rule
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Fill
from npusim.tensors import DataType

NO_DEQ_SCALE = rule(
    "deq-scale-unset",
    "uninitialised",
    "warning",
    "A conversion scales by the dequantisation register, which `set_deq_scale` has not set in that form.",
)

_DENSE = (1, 1, 8, 8)
_LANES = 16  # int16 lanes in a block; each may have a word of its own
_SCALE_BITS = 0xFFFFE000  # the low 13 are ignored


def set_scale(core: Issuer, scale: float) -> None:
    core.registers["deq_scale"] = scalar_key(scale)


def set_word(core: Issuer, scale: float, offset: int, signed: bool) -> None:
    core.registers["deq_words"] = _word(scale, offset, signed)


def set_words(core: Issuer, where: Location, table: Operand, info: VdeqInfo) -> None:
    """Write a word for each lane of a block into `table`, which `cast_deq` then reads."""
    words = tuple(map(_word, info.scale, info.offset, info.sign_mode))
    core.registers["deq_words"] = table
    core.issue(where, _plan_table, (words,), table)


def deq_scale(core: Issuer, where: Location) -> Scalar:
    """The scale of a conversion from int32 to float16."""
    if "deq_scale" not in core.registers:
        core.report(
            NO_DEQ_SCALE,
            where,
            "int32 to float16 is scaled; call set_deq_scale(scale) first (1.0 is assumed)",
        )
    scale: Scalar = core.registers.get("deq_scale", 1.0)
    return scale


def cast_deq(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    choice: Choice,
    strides: Strides,
    high_half: bool,
) -> None:
    """Each block of src fills one half of a block of dst."""
    words = core.registers.get("deq_words")
    if words is None:
        message = "cast_deq: call set_deq_scale(scale, offset, sign_mode) first (1.0 and 0 are assumed)"
        core.report(NO_DEQ_SCALE, where, message)
        words = _word(1.0, 0, dst.port.dtype is DataType.INT8)
    (distance,) = source_gaps(choice, strides or _DENSE, dst, src)
    if isinstance(words, Operand):
        core.issue(where, _plan, (choice, strides, high_half, None, distance), dst, src, words)
    else:
        core.issue(where, _plan, (choice, strides, high_half, words, distance), dst, src)


def _word(scale: float, offset: int, signed: bool) -> int:
    return int(np.float32(scale).view(np.uint32)) | (int(offset) & 0x1FF) << 37 | bool(signed) << 46


def _plan_table(target: Target, ports: tuple[Port, ...], words: tuple[int, ...]) -> Plan:
    draft = VectorDraft("set_deq_scale", target, ports, ("vdeq",))
    if len(words) != _LANES:
        draft.report(FIELD_RANGE, f"VdeqInfo has {len(words)} sets of parameters; give {_LANES}")
    if len(words) != _LANES or not draft.in_ub():
        return draft.nothing()
    return draft.finish(Pipe.V, [Fill(row(0, DataType.UINT64, _LANES), np.array(words, np.uint64))])


def _plan(
    target: Target,
    ports: tuple[Port, ...],
    choice: Choice,
    strides: Strides,
    high_half: bool,
    word: int | None,
    distance: overlap.Gap,
) -> Plan:
    draft = VectorDraft("cast_deq", target, ports, ("dst", "src", "vdeq"))
    if draft.dtype(1) is not DataType.INT16 or draft.dtype(0) not in (DataType.INT8, DataType.UINT8):
        given = f"{draft.dtype(1)} to {draft.dtype(0)}"
        draft.report(
            UNSUPPORTED_DTYPE, f"it converts int16 to int8 or uint8, and int32 to float16, not {given}"
        )
        return draft.nothing()
    walk = plan_walk(draft, lanes_of(DataType.INT16), choice)
    if not (draft.in_ub() and walk.spans):
        return draft.nothing()
    to, origin = plan_tracks(draft, walk, strides or _DENSE, 2)
    overlap.check(draft, walk, to._replace(dtype=origin.dtype), origin, distance)
    draft.bounds_hints[0] = "the results fill only half of each block"
    table = () if word is not None else (row(2, DataType.UINT64, _LANES),)
    steps = [
        Compute(
            _blocks(span, to, _LANES if high_half else 0, "u1"),
            (_blocks(span, origin, 0, "i2"), *table),
            lambda values, words=word: _quantise(values, np.asarray(words, np.uint64)),
        )
        for span in walk.spans
    ]
    streams = [walk.stream(to._replace(dtype=origin.dtype), writes=True), walk.stream(origin)]
    return draft.one_pass(steps, "simple", walk.repeats, streams, sized_by=1)


def _blocks(span: Span, track: Track, start: int, cell: str) -> Footprint:
    strides = (track.repeat_stride * BLOCK, track.block_stride * BLOCK, np.dtype(cell).itemsize)
    mask = span.selected(8 * _LANES).reshape(8, _LANES)
    return Footprint(
        track.operand, span.first * strides[0] + start, (span.repeats, 8, _LANES), strides, cell, mask
    )


def _quantise(values: Array, words: Array) -> Array:
    scale = np.asarray(words & _SCALE_BITS).astype(np.uint32).view(np.float32)
    offset = ((words >> 37 & 0x1FF).astype(np.int32) ^ 0x100) - 0x100
    low = np.where(words >> 46 & 1, -128, 0)
    with np.errstate(all="ignore"):
        scaled = np.rint(np.clip(values * scale, -256, 255)).astype(np.int32)
    codes: Array = np.clip(scaled + offset, low, low + 255).astype(np.uint8)
    return codes
