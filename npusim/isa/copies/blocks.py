"""DataCopy by a count of elements, and by bursts of whole blocks."""

import numpy as np
from msgspec import Struct

from npusim.chip.hardware import Buffer
from npusim.isa.copies.atomics import ATOMIC, Atomic, under_atomic_mode
from npusim.isa.copies.draft import UNDOCUMENTED_DTYPE, CopyDraft
from npusim.isa.copies.paths import Form, has_path
from npusim.isa.draft import BLOCK, FIELD_RANGE, round_up
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location, rule
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Compute, Move
from npusim.tensors.dtypes import DataType

COUNT_ROUNDED_DOWN = rule(
    "count-rounded-down",
    "alignment",
    "error",
    "The count of a `data_copy` is not a whole number of blocks, so the chip drops the remainder.",
)

MAX_BURSTS = 4095
# Bytes per unit of (block_len, dst_stride), where that is not a block.
_UNITS = {
    (Buffer.BT, 2201): (64, 64),
    (Buffer.BT, 3002): (64, 64),
    (Buffer.FB, 2201): (128, BLOCK),
    (Buffer.FB, 3002): (128, BLOCK),
    (Buffer.FB, 3510): (128, 128),
}
_BIAS_ROW = 64
_BIAS_TYPES = (DataType.INT32, DataType.FP32)


class DataCopyParams(Struct):
    """`block_count` bursts. The strides are the gaps between bursts, not their pitch.

    For `data_copy` the last three count 32 B blocks; for `data_copy_pad` see `DataCopyExtParams`.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


def copy_count(core: Issuer, where: Location, dst: Operand, src: Operand, count: int) -> None:
    core.issue(where, _plan_count, (count, core.registers.get(ATOMIC)), dst, src)


def copy_blocks(core: Issuer, where: Location, dst: Operand, src: Operand, params: DataCopyParams) -> None:
    atomic = core.registers.get(ATOMIC)
    values = (params.block_count, params.block_len, params.src_stride, params.dst_stride, atomic)
    core.issue(where, _plan_blocks, values, dst, src)


def _plan_count(target: Target, ports: tuple[Port, ...], count: int, atomic: Atomic | None) -> Plan:
    draft = CopyDraft("data_copy", target, ports)
    if not draft.route(Form.BLOCKS) or draft.is_empty(count=count):
        return draft.nothing()
    count = draft.field("count", count, bits=32, unit="elements")
    unit, _ = _units(draft)
    block_len, dropped_bits = divmod(count * draft.src.bits, 8 * unit)
    if dropped_bits:
        fix = (
            f"round the count up to {round_up(count, 8 * unit // draft.src.bits):,} if both tensors have room"
        )
        padded = has_path(Form.PADDED, draft.src.buffer, draft.dst.buffer, draft.arch)
        draft.report(
            COUNT_ROUNDED_DOWN,
            f"{count:,} {draft.src.dtype} elements are {draft.nbytes(count):,} B, but the chip moves whole units "
            f"of {unit} B, so only {block_len * unit:,} B move; "
            f"{'use data_copy_pad (DataCopyPad)' if padded else fix}",
            "count" if count * draft.src.bits % (8 * BLOCK) else None,
        )
    block_len = draft.field("the count's block_len", block_len, unit=f"units of {unit} B")
    return _bursts(draft, 1, block_len, 0, 0, atomic)


def _plan_blocks(
    target: Target,
    ports: tuple[Port, ...],
    block_count: int,
    block_len: int,
    src_stride: int,
    dst_stride: int,
    atomic: Atomic | None,
) -> Plan:
    draft = CopyDraft("data_copy", target, ports)
    if not draft.route(Form.BLOCKS) or draft.is_empty(block_count=block_count, block_len=block_len):
        return draft.nothing()
    return _bursts(draft, *block_fields(draft, block_count, block_len, src_stride, dst_stride), atomic)


def block_fields(
    draft: CopyDraft, block_count: int, block_len: int, src_stride: int, dst_stride: int
) -> tuple[int, int, int, int]:
    """Check the fields of a DataCopyParams, and give them as the chip would see them."""
    return (
        draft.field("block_count", block_count, MAX_BURSTS, unit="bursts", vendor="range"),
        draft.field("block_len", block_len, unit="blocks"),
        draft.field("src_stride", src_stride, unit="blocks", fix="copy each burst with a call of its own"),
        draft.field("dst_stride", dst_stride, unit="blocks", fix="copy each burst with a call of its own"),
    )


def _units(draft: CopyDraft) -> tuple[int, int]:
    return _UNITS.get((draft.dst.buffer, draft.arch), (BLOCK, BLOCK))


def _bursts(
    draft: CopyDraft, count: int, block_len: int, src_gap: int, dst_gap: int, atomic: Atomic | None
) -> Plan:
    length_unit, gap_unit = _units(draft)
    length = block_len * length_unit
    src_pitch, dst_gap = length + src_gap * BLOCK, dst_gap * gap_unit
    draft.advise_whole_gm_elements()
    if draft.dst.buffer is Buffer.BT and _check_bias(draft, length):
        narrow = Footprint(1, 0, (count, length // 2), (src_pitch, 2), draft.src.dtype.numpy)
        wide = Footprint(0, 0, narrow.shape, (2 * length + dst_gap, 4), np.float32)
        draft.bounds_hints[0] = "the bias table holds each element as float32"
        widen = Compute(wide, (narrow,), lambda values: values.astype(np.float32))
        return draft.transfer([widen], 2 * count * length, bursts=count, source_bytes=count * length)
    draft.require_one_dtype()
    if count > 1:
        hint = f"block_len counts {length_unit} B, and a stride is the gap from one burst's end to the next"
        draft.bounds_hints = {0: hint, 1: hint}
    move = Move(
        Footprint.bursts(0, 0, length, (count, length + dst_gap)),
        Footprint.bursts(1, 0, length, (count, src_pitch)),
    )
    return draft.transfer(under_atomic_mode(draft, [move], atomic), count * length, bursts=count)


def _check_bias(draft: CopyDraft, length: int) -> bool:
    """Check a copy into the bias table, and say whether it widens 16-bit floats."""
    if length % _BIAS_ROW:
        draft.report(
            FIELD_RANGE,
            f"a burst into the bias table has {length:,} B, not a multiple of {_BIAS_ROW} B; make block_len even",
        )
    source = draft.src.dtype
    widens = draft.dst.dtype is DataType.FP32 and source in (DataType.FP16, DataType.BF16)
    if source not in _BIAS_TYPES and not (widens and source is DataType.FP16):
        draft.report(
            UNDOCUMENTED_DTYPE,
            f"the bias table is documented for int32, float32, and float16 into a float32 tensor, not for "
            f"{source} into {draft.dst.dtype}; use one of those",
        )
    return widens
