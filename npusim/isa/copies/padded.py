"""DataCopyPad: bursts of any length, each in a slot of whole blocks on the chip."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from npusim.chip.hardware import Buffer
from npusim.isa.copies.atomics import ATOMIC, Atomic, under_atomic_mode
from npusim.isa.copies.blocks import MAX_BURSTS, DataCopyParams
from npusim.isa.copies.draft import UNDOCUMENTED_DTYPE, CopyDraft
from npusim.isa.copies.fractals import Nd2NzParams, checked_nd2nz, nd2nz_steps, nd2nz_transfer
from npusim.isa.copies.pad_register import PAD, Number, PadValue, is_zero, number_key, pad_element
from npusim.isa.copies.paths import Form
from npusim.isa.draft import BLOCK, DTYPE_MISMATCH, NO_PATH, round_up
from npusim.isa.issuer import Issuer
from npusim.program.findings import Location, Rule, rule
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Fill, Move, Step
from npusim.tensors.dtypes import DataType

PADDING_LIMIT = rule(
    "padding-limit",
    "range",
    "error",
    "`data_copy_pad` cannot write this much padding, or this padding value.",
)
SPLIT_ELEMENT_IN = rule(
    "split-element-in", "alignment", "error", "The bursts of a padded copy from GM end inside an element."
)
SPLIT_ELEMENT_OUT = rule(
    "split-element-out",
    "alignment",
    "warning",
    "The bursts of a padded copy from UB end inside an element, which the manual forbids and nothing enforces.",
)

_MAX_LENGTH = (1 << 21) - 1
_MAX_STAGED = 1 << 20


class DataCopyExtParams(Struct):
    """`block_count` bursts of `block_len` bytes. Strides are gaps: bytes in GM, 32 B blocks on the chip."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


class DataCopyPadExtParams(Struct):
    """Elements to add on each side of a burst: `padding_value` if `is_pad`, else the pad register."""

    dtype: Any
    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


class DataCopyPadParams(Struct):
    """Like `DataCopyPadExtParams`, but `padding_value` is the element's raw bits."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: int = 0


CopyParams = DataCopyParams | DataCopyExtParams


class _Bursts(NamedTuple):
    number: int
    length: int
    src_gap: int
    dst_gap: int


def copy_pad_in(
    core: Issuer,
    where: Location,
    dst: Operand,
    src: Operand,
    params: CopyParams,
    padding: DataCopyPadExtParams | DataCopyPadParams,
    compact: bool = False,
) -> None:
    """From GM. `compact` packs the bursts end to end instead of giving each a slot."""
    named = padding.dtype if isinstance(padding, DataCopyPadExtParams) else None
    number = number_key(padding.padding_value)
    if padding.is_pad:
        core.registers[PAD] = (DataType.UINT64 if named is None else named, number)
    sides = (padding.left_padding, padding.right_padding)
    values = (astuple(params), compact, named, padding.is_pad, sides, number, core.registers.get(PAD))
    core.issue(where, _plan_in, values, dst, src)


def copy_pad_out(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: CopyParams, compact: bool = False
) -> None:
    """From UB to GM."""
    core.issue(where, _plan_out, (astuple(params), compact, core.registers.get(ATOMIC)), dst, src)


def copy_pad_nd2nz(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: CopyParams, nd2nz: Nd2NzParams
) -> None:
    """From UB to L1: as if written to GM by `params`, then read from there by `nd2nz`."""
    core.issue(where, _plan_nd2nz, (astuple(params), astuple(nd2nz)), dst, src)


def _plan_in(
    target: Target,
    ports: tuple[Port, ...],
    fields: tuple[int, ...],
    compact: bool,
    named: object,
    is_pad: bool,
    sides: tuple[int, int],
    number: Number,
    register: PadValue | None,
) -> Plan:
    draft = CopyDraft("data_copy_pad", target, ports)
    bursts = _checked_bursts(draft, Form.PADDED, fields, compact, inbound=True)
    if bursts is None:
        return draft.nothing()
    count, length, src_gap, dst_gap = bursts
    left, right = _checked_padding(draft, named, sides, number)
    source = Footprint.bursts(1, 0, length, (count, length + src_gap))
    if compact:
        left = right = 0
        data = Footprint.bursts(0, 0, length, (count, length))
        slots, end = 1, count * length
    else:
        data = Footprint.bursts(
            0, left, length, (count, round_up(left + length + right, BLOCK) + dst_gap * BLOCK)
        )
        slots, end = count, left + length
    slot, pitch = round_up(end + right, BLOCK), data.strides[0]
    steps: list[Step] = [Move(data, source)]
    if left or right or (is_pad and draft.target.features.extended_padding):
        element = None if register is None else pad_element(register, draft.src.dtype)
        steps += _fill(0, left, (slots, pitch), element) + _fill(end, slot, (slots, pitch), element)
    else:
        steps += _repeat_first_element(end, slot, (slots, pitch), max(draft.nbytes(1), 1))
    if slots * slot > count * length:
        draft.bounds_hints[0] = (
            f"{end - left:,} B of data fill a slot of {slot:,} B, in whole blocks of {BLOCK} B"
        )
    return draft.transfer(steps, count * length, padding=slots * slot - count * length, bursts=count)


def _fill(start: int, stop: int, slots: tuple[int, int], element: Array | None) -> list[Step]:
    if start == stop:
        return []
    value = None if element is None else element[np.arange(start, stop) % len(element)]
    return [Fill(Footprint.bursts(0, start, stop - start, slots), value)]


def _repeat_first_element(start: int, stop: int, slots: tuple[int, int], width: int) -> list[Step]:
    first = round_up(start, width)
    steps = _fill(start, first, slots, None)
    if first < stop:
        shape, cell = (slots[0], (stop - first) // width), f"u{width}"
        # Taken from the copy in dst, so that GM is read once.
        steps.append(
            Move(
                Footprint(0, first, shape, (slots[1], width), cell),
                Footprint(0, 0, shape, (slots[1], 0), cell),
            )
        )
    return steps


def _plan_out(
    target: Target, ports: tuple[Port, ...], fields: tuple[int, ...], compact: bool, atomic: Atomic | None
) -> Plan:
    draft = CopyDraft("data_copy_pad", target, ports)
    bursts = _checked_bursts(draft, Form.PADDED, fields, compact, inbound=False)
    if bursts is None:
        return draft.nothing()
    count, length, src_gap, dst_gap = bursts
    pitch = length if compact else round_up(length, BLOCK) + src_gap * BLOCK
    move = Move(
        Footprint.bursts(0, 0, length, (count, length + dst_gap)),
        Footprint.bursts(1, 0, length, (count, pitch)),
    )
    draft.vendor_extent(1, round_up(move.src.high, BLOCK))
    if count > 1 and pitch != length:
        draft.bounds_hints[1] = f"in UB the bursts of {length:,} B start {pitch:,} B apart, on whole blocks"
    return draft.transfer(under_atomic_mode(draft, [move], atomic), count * length, bursts=count)


def _plan_nd2nz(
    target: Target, ports: tuple[Port, ...], fields: tuple[int, ...], nz: tuple[int, ...]
) -> Plan:
    draft, p = CopyDraft("data_copy_pad", target, ports), Nd2NzParams(*nz)
    bursts = _checked_bursts(draft, Form.PADDED_ND2NZ, fields, compact=False, inbound=False)
    if bursts is None or draft.is_empty(nd_num=p.nd_num, n_value=p.n_value, d_value=p.d_value):
        return draft.nothing()
    p = checked_nd2nz(draft, p)
    steps = nd2nz_steps(draft, p)
    if (
        0 < p.nd_num * p.n_value * p.d_value <= _MAX_STAGED
    ):  # more overflows any L1, and only that is reported
        steps = [part for step in steps for part in _through_staging(step, bursts)]
    return nd2nz_transfer(draft, p, steps)


def _through_staging(step: Step, bursts: _Bursts) -> list[Step]:
    """Trace what a step would read in the staging area back to UB. What no burst put there is undefined."""
    if not isinstance(step, Move):
        return [step]
    within = np.arange(step.src.width)
    burst, byte = np.divmod(step.src.offsets()[..., None] + within, max(bursts.length + bursts.dst_gap, 1))
    staged = (burst < bursts.number) & (byte < bursts.length)
    origins = burst * (round_up(bursts.length, BLOCK) + bursts.src_gap * BLOCK) + byte
    targets = step.dst.offsets()[..., None] + within
    return [
        Move(
            Footprint.scattered(0, targets[staged], np.uint8),
            Footprint.scattered(1, origins[staged], np.uint8),
        ),
        Fill(Footprint.scattered(0, targets[~staged], np.uint8), None),
    ]


def _checked_bursts(
    draft: CopyDraft, form: Form, fields: tuple[int, ...], compact: bool, inbound: bool
) -> _Bursts | None:
    """Check all but the padding. None if nothing moves."""
    count, length, src_gap, dst_gap = fields[:4]
    if not draft.route(form):
        return None
    if inbound != (draft.src.buffer is Buffer.GM):
        fix = "drop the padding parameters" if inbound else "add a DataCopyPadExtParams or DataCopyPadParams"
        draft.report(
            NO_PATH, f"only a copy from GM pads, and this is from {draft.src.buffer.name}; {fix}", "path"
        )
        return None
    if compact and not draft.target.features.extended_padding:
        draft.report(
            NO_PATH, f"architecture {draft.target.arch} has no compact mode; use one long burst", "path"
        )
    if draft.is_empty(block_count=count, block_len=length):
        return None
    is_ext = len(fields) > len(DataCopyParams.__struct_fields__)
    bits, fix = (32, "split the call") if is_ext else (16, "use DataCopyExtParams")
    count = draft.field("block_count", count, MAX_BURSTS, unit="bursts", vendor="range")
    length = draft.field(
        "block_len", length, _MAX_LENGTH if is_ext else None, bits=bits, unit="B", fix=fix, vendor="range"
    )
    src_unit, dst_unit = ("B", "blocks") if inbound else ("blocks", "B")
    if is_ext and draft.target.features.extended_padding:
        src_gap = draft.wide_stride("src_stride", src_gap, -length if inbound else 0, src_unit)
        dst_gap = draft.wide_stride("dst_stride", dst_gap, 0, dst_unit)
        on_chip = ("dst_stride", dst_gap) if inbound else ("src_stride", src_gap)
        if count > 1 and not compact:
            draft.field(*on_chip, 65535, bits=64, unit="blocks")
    else:
        src_gap = draft.field("src_stride", src_gap, bits=bits, unit=src_unit, fix=fix)
        dst_gap = draft.field("dst_stride", dst_gap, bits=bits, unit=dst_unit, fix=fix)
    _check_elements(draft, length, SPLIT_ELEMENT_IN if inbound else SPLIT_ELEMENT_OUT)
    return _Bursts(count, length, src_gap, dst_gap)


def _check_elements(draft: CopyDraft, length: int, split: Rule) -> None:
    draft.require_one_dtype()
    dtype = draft.src.dtype
    if dtype.bits == 64 and not draft.target.features.pads_8_byte_types:
        message = f"architecture {draft.target.arch} lists no 8-byte types; reinterpret {dtype} as int32"
        draft.report(UNDOCUMENTED_DTYPE, message)
    if 8 * length % dtype.bits:
        draft.report(
            split,
            f"block_len is {length:,} B, not a multiple of the {dtype.bits // 8} B of a {dtype}; it counts bytes, "
            "so multiply the elements by their size",
            "pad" if split is SPLIT_ELEMENT_IN else None,
        )


def _checked_padding(draft: CopyDraft, named: object, sides: tuple[int, int], number: Number) -> list[int]:
    """The left and right padding in bytes."""
    dtype, sizes = draft.src.dtype, []
    if named is not None and DataType.of(named) is not dtype:
        draft.report(
            DTYPE_MISMATCH, f"the padding is for {named} but src is {dtype}; give it the tensor's dtype"
        )
    for name, elements in zip(("left_padding", "right_padding"), sides, strict=True):
        sizes.append(draft.nbytes(draft.field(name, elements, bits=8, unit="elements")))
        if sizes[-1] > BLOCK:
            draft.report(
                PADDING_LIMIT,
                f"{name} is {elements:,} elements, {draft.nbytes(elements):,} B, above the limit of {BLOCK} B; "
                "fill the tensor with duplicate first",
                "pad",
            )
    if not is_zero(number):
        if dtype.bits == 64:
            draft.report(PADDING_LIMIT, f"{dtype} can be padded with 0 only; set padding_value to 0", "pad")
        elif named is None and not draft.target.features.pads_with_raw_value:
            draft.report(
                PADDING_LIMIT,
                f"DataCopyPadParams.padding_value is {number}, but must be 0 on architecture {draft.target.arch}; "
                "use DataCopyPadExtParams",
                "pad",
            )
    return sizes
