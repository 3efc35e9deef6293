"""Sorting, always from the highest score down, with ties in their original order.

A *pair* is an 8-byte record: the score, zeros up to byte 4, and a uint32 index. A *proposal* is a record
of eight elements: x1, y1, x2, y2, score, label and two spare.
"""

from collections.abc import Sequence
from math import ceil, log
from typing import NamedTuple

import numpy as np

from npusim.chip.hardware import Pipe
from npusim.isa.draft import FIELD_RANGE, ceil_div
from npusim.isa.issuer import Issuer
from npusim.isa.vector import overlap
from npusim.isa.vector.checks import FLOATS, REPEAT, VectorDraft
from npusim.isa.vector.lanes import row
from npusim.isa.vector.lookup import Peek
from npusim.isa.vector.overlap import Gap
from npusim.isa.vector.params import MrgSort4Info
from npusim.isa.vector.scratch import spoil
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Move
from npusim.program.work import VectorPass, VectorWork
from npusim.tensors import DataType

_PAIR = 8  # bytes
_PAIRS, _PROPOSALS = 32, 16  # in a repeat
_MAX_QUEUE = 4095


class _Record(NamedTuple):
    """A record, as `fields` elements of the score's type."""

    dtype: DataType
    fields: int
    score: int

    @classmethod
    def of(cls, dtype: DataType, proposals: bool) -> "_Record":
        return cls(dtype, 8, 4) if proposals else cls(dtype, 8 * _PAIR // dtype.bits, 0)

    @property
    def nbytes(self) -> int:
        return self.fields * self.dtype.bits // 8

    def rows(self, operand: int, repeats: int, count: int, pitch: int) -> Footprint:
        """`count` records for each repeat; repeats start `pitch` records apart."""
        strides = (pitch * self.nbytes, self.nbytes, self.dtype.bits // 8)
        return Footprint(operand, 0, (repeats, count, self.fields), strides, self.dtype.numpy)

    def spread(self, *queues: Array) -> Array:
        """An undefined score may displace any record; the other fields only travel."""
        worst: Array = np.concatenate(queues, axis=1)[..., self.score].max(axis=1)[:, None, None]
        return worst


def _descending(scores: Array) -> Array:
    return np.argsort(-scores.astype(np.float32), axis=-1, kind="stable")


def _checked(draft: VectorDraft, repeats: int, scores: int, *alike: int) -> int:
    """The number of repeats, or 0 if there is nothing to do."""
    repeats = draft.repeats("repeat_time", repeats)
    fine = draft.in_ub() and draft.same_dtype(scores, *alike) and draft.takes(scores, FLOATS)
    return repeats if fine and draft.has_width(scores, 2, 4) and draft.has_work(repeat_time=repeats) else 0


def sort_pairs(
    core: Issuer,
    where: Location,
    name: str,
    dst: Operand,
    scores: Operand,
    indices: Operand,
    repeats: int,
    scratch: Operand | None = None,
) -> None:
    """Make pairs and sort each 32 of them; or, given scratch space for merging, all of them."""
    if scratch is None:
        count = repeats * _PAIRS
        gaps = [
            overlap.gap(dst, count * _PAIR, each, count * each.port.bits >> 3) for each in (scores, indices)
        ]
        core.issue(where, _plan_pairs, (name, repeats, None, *gaps), dst, scores, indices)
    else:
        core.issue(where, _plan_pairs, (name, repeats, scratch.nbytes), dst, scores, indices, scratch)


def _plan_pairs(
    target: Target, ports: tuple[Port, ...], name: str, repeats: int, scratch: int | None, *gaps: overlap.Gap
) -> Plan:
    roles = ("dst", "src0", "src1") if name == "sort32" else ("dst", "concat", "index", "tmp")
    draft = VectorDraft(name, target, ports, roles)
    repeats = _checked(draft, repeats, 1, 0)
    if not (repeats and draft.has_width(2, 4)):
        return draft.nothing()
    dtype, count = draft.dtype(1), repeats * _PAIRS
    group, word = _PAIRS if scratch is None else count, f"u{dtype.bits // 8}"

    def function(scores: Array, indices: Array) -> Array:
        pairs = np.stack([scores.view(word).astype(np.uint32), indices], axis=-1).reshape(-1, group, 2)
        return np.take_along_axis(pairs, _descending(scores.reshape(-1, group))[..., None], axis=1)

    def spread(scores: Array, _: Array) -> Array:
        worst: Array = scores.reshape(-1, group).max(axis=1)[:, None, None]
        return worst

    dst = Footprint(0, 0, (count // group, group, 2), (group * _PAIR, _PAIR, 4), np.uint32)
    step = Compute(dst, (row(1, dtype, count), row(2, DataType.UINT32, count)), function, spread)
    for source, distance in zip(step.sources, gaps, strict=False):
        overlap.forbid(draft, dst, source, distance)
    merges = 0 if scratch is None else ceil(log(repeats, 4))
    work = VectorWork((VectorPass("sort", repeats, dtype.bits // 8),) * (1 + merges))
    return draft.finish(Pipe.V, [step, *spoil(3, min(scratch or 0, count * _PAIR))], work)


def extract(
    core: Issuer, where: Location, values: Operand, indices: Operand, src: Operand, repeats: int
) -> None:
    """Split 32 pairs a repeat into scores and indices."""
    core.issue(where, _plan_extract, (repeats,), values, indices, src)


def _plan_extract(target: Target, ports: tuple[Port, ...], repeats: int) -> Plan:
    draft = VectorDraft("extract", target, ports, ("dst_value", "dst_index", "src"))
    repeats = _checked(draft, repeats, 2, 0)
    if not (repeats and draft.has_width(1, 4)):
        return draft.nothing()
    dtype, count = draft.dtype(2), repeats * _PAIRS
    steps = [
        Move(row(1, DataType.UINT32, count), Footprint(2, 4, (count,), (_PAIR,), np.uint32)),
        Move(row(0, dtype, count), Footprint(2, 0, (count,), (_PAIR,), dtype.numpy)),
    ]
    return draft.finish(Pipe.V, steps, VectorWork((VectorPass("simple", repeats, 4),) * 2))


def move_field(
    core: Issuer, where: Location, name: str, dst: Operand, src: Operand, repeats: int, field: int = 0
) -> None:
    """16 elements a repeat: `proposal_concat` into a field, `proposal_extract` out of one, `concat` as they are."""
    core.issue(where, _plan_field, (name, repeats, field), dst, src)


def _plan_field(target: Target, ports: tuple[Port, ...], name: str, repeats: int, field: int) -> Plan:
    draft = VectorDraft(name, target, ports)
    repeats = _checked(draft, repeats, 1, 0)
    if not repeats:
        return draft.nothing()
    field = draft.field(
        "mode_number", int(field), 5, bits=3, fix="0 to 5 are x1, y1, x2, y2, score and label"
    )
    dtype, count = draft.dtype(1), repeats * _PROPOSALS
    size, in_records = dtype.bits // 8, {"proposal_concat": 0, "proposal_extract": 1}.get(name)
    dst, src = (
        Footprint(side, field * size, (count,), (8 * size,), dtype.numpy)
        if side == in_records
        else row(side, dtype, count)
        for side in (0, 1)
    )
    return draft.one_pass([Move(dst, src)], "simple", ceil_div(max(dst.high, src.high), REPEAT))


def sort_proposals(core: Issuer, where: Location, dst: Operand, src: Operand, repeats: int) -> None:
    """`rp_sort16`: sort each 16 proposals."""
    core.issue(where, _plan_proposals, (repeats,), dst, src)


def _plan_proposals(target: Target, ports: tuple[Port, ...], repeats: int) -> Plan:
    draft = VectorDraft("rp_sort16", target, ports)
    repeats = _checked(draft, repeats, 1, 0)
    if not repeats:
        return draft.nothing()
    record = _Record.of(draft.dtype(1), proposals=True)
    dst, src = (record.rows(side, repeats, _PROPOSALS, _PROPOSALS) for side in (0, 1))

    def function(records: Array) -> Array:
        return np.take_along_axis(records, _descending(records[..., record.score])[..., None], axis=1)

    return draft.one_pass([Compute(dst, (src,), function, record.spread)], "sort", repeats)


def merge(
    core: Issuer,
    where: Location,
    peek: Peek,
    proposals: bool,
    dst: Operand,
    queues: Sequence[Operand],
    info: MrgSort4Info,
) -> list[int] | None:
    """Merge up to four sorted queues. Gives how many records each gave up, if that is known."""
    lengths = [
        int(length) if info.valid_bit >> number & 1 else 0
        for number, length in enumerate(info.element_lengths)
    ]
    queues = [queue if length else dst for queue, length in zip(queues, lengths, strict=False)]
    lengths = lengths[: len(queues)]
    taken: list[int] | None = lengths
    if info.if_exhausted_suspension and dst.port.dtype in FLOATS and min(lengths) >= 0 and any(lengths):
        taken = _until_exhausted(peek, _Record.of(dst.port.dtype, proposals), queues, lengths)
    gaps = tuple(overlap.tensor_gap(dst, queue) for queue in queues)
    values = (proposals, tuple(lengths), tuple(taken or lengths), info.valid_bit, info.repeat_times, gaps)
    core.issue(where, _plan_merge, values, dst, *queues)
    return None if taken is None else [*taken, 0, 0, 0][:4]


def _merge_order(scores: Sequence[Array]) -> Array:
    """Only the heads of the queues compete, so a record ranks as the lowest score up to it in its queue."""
    return _descending(np.concatenate([np.minimum.accumulate(queue, axis=-1) for queue in scores], axis=-1))


def _until_exhausted(
    peek: Peek, record: _Record, queues: Sequence[Operand], lengths: list[int]
) -> list[int] | None:
    scores = []
    for queue, length in zip(queues, lengths, strict=True):
        known = peek(queue, length * record.nbytes)
        if known is None:
            return None
        scores.append(np.frombuffer(known, record.dtype.numpy)[record.score :: record.fields])
    origins = np.repeat(np.arange(len(lengths)), lengths)[_merge_order(scores)]
    stop = min(np.flatnonzero(origins == number)[-1] for number, length in enumerate(lengths) if length)
    return [int(count) for count in np.bincount(origins[: stop + 1], minlength=len(lengths))]


def _plan_merge(
    target: Target,
    ports: tuple[Port, ...],
    proposals: bool,
    lengths: tuple[int, ...],
    taken: tuple[int, ...],
    valid_bit: int,
    repeats: int,
    gaps: tuple[Gap, ...],
) -> Plan:
    draft = VectorDraft(
        "mrg_sort4" if proposals else "mrg_sort", target, ports, ("dst", "src1", "src2", "src3", "src4")
    )
    draft.alignments[1:] = [_PAIR] * len(lengths)
    if valid_bit not in (3, 7, 15) or valid_bit.bit_length() > len(lengths):
        draft.report(
            FIELD_RANGE, f"valid_bit is {valid_bit} for {len(lengths)} queues; 3, 7 and 15 merge 2, 3 and 4"
        )
    total = sum(draft.field("an element length", length, _MAX_QUEUE) for length in lengths)
    repeats = _checked(draft, repeats, *range(len(ports)))
    if not (repeats and draft.has_work(element_lengths=total)) or min(lengths) < 0:
        return draft.nothing()
    record = _Record.of(draft.dtype(0), proposals)
    dst = record.rows(0, repeats, sum(taken), total)
    sources = tuple(
        record.rows(number, repeats, count, total) for number, count in enumerate(taken, 1) if count
    )
    for source in sources:
        overlap.forbid(draft, dst, source, gaps[source.operand - 1])

    def function(*queues: Array) -> Array:
        order = _merge_order([queue[..., record.score] for queue in queues])
        return np.take_along_axis(np.concatenate(queues, axis=1), order[..., None], axis=1)

    step = Compute(dst, sources, function, record.spread)
    return draft.one_pass([step], "sort", ceil_div(dst.cells * dst.width, REPEAT))
