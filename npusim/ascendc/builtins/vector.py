"""The vector unit. Every built-in takes its lanes from the mask register, and leaves that as it is."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npusim.api.dtypes import DataType
from npusim.api.site import here
from npusim.api.vector import accumulators, arithmetic, movement, reductions, selection, sorting
from npusim.ascendc.builtins.declaring import builtin, field, tensor, typed
from npusim.errors import InputError, Unsupported
from npusim.isa.registers import FULL
from npusim.isa.vector import params
from npusim.isa.vector.params import BinaryRepeatParams, RoundMode, UnaryRepeatParams
from npusim.runtime.memory.positions import TPosition
from npusim.tensors import DataType as Element

Call = Callable[..., Any]

_ONE = "u8 repeats, u16 dstBlock, u16 srcBlock, u16 dstRepeat, u16 srcRepeat"
_TWO = "u8 repeats, u8 dstBlock, u8 src0Block, u8 src1Block, u8 dstRepeat, u8 src0Repeat, u8 src1Repeat"
_REDUCTION = "Ub dst, Ub src, u8 repeats, u16 dstRepeat, u16 srcBlock, u16 srcRepeat"
_BINARY = {
    "vadd": "add", "vsub": "sub", "vmul": "mul", "vdiv": "div", "vmax": "max", "vmin": "min", "vand": "bitwise_and",
    "vor": "bitwise_or", "vaddrelu": "add_relu", "vsubrelu": "sub_relu", "vmla": "mul_add_dst",
    "vmadd": "fused_mul_add", "vmaddrelu": "fused_mul_add_relu", "vmulconv_f162{s8|u8}": "mul_cast",
}  # fmt: skip
_UNARY = {
    "vexp": "exp", "vln": "ln", "vabs": "abs", "vrec": "reciprocal", "vsqrt": "sqrt", "vrsqrt": "rsqrt",
    "vrelu": "relu", "vnot": "bitwise_not",
}  # fmt: skip
_WITH_SCALAR = {
    "vadds": "adds", "vmuls": "muls", "vmaxs": "maxs", "vmins": "mins", "vlrelu": "leaky_relu", "vaxpy": "axpy",
    "vshl": "shift_left", "vshr": "shift_right",
}  # fmt: skip
_ELEMENTS = {
    "f32": Element.FP32, "f16": Element.FP16, "bf16": Element.BF16, "s64": Element.INT64, "s32": Element.INT32,
    "s16": Element.INT16, "s8": Element.INT8, "u8": Element.UINT8, "s4": Element.INT4,
}  # fmt: skip
_ROUNDINGS = {
    "-": RoundMode.CAST_NONE, "r": RoundMode.CAST_RINT, "f": RoundMode.CAST_FLOOR, "c": RoundMode.CAST_CEIL,
    "a": RoundMode.CAST_ROUND, "z": RoundMode.CAST_TRUNC, "o": RoundMode.CAST_ODD,
}  # fmt: skip
# From, to, and the letters that may end the name; "-" is none.
_CONVERSIONS = """
    f32 f16 -rfcazo, f32 f32 rfcaz, f32 bf16 rfcaz, f32 s64 rfcaz, f32 s32 rfcaz, f32 s16 rfcaz, f16 f32 -,
    f16 s32 rfcaz, f16 s16 rfcaz, f16 s8 -rfcaz, f16 u8 -rfcaz, f16 s4 -rfcaz, bf16 f32 -, bf16 s32 rfcaz, s4 f16 -,
    s8 f16 -, u8 f16 -, s16 f16 -rfcaz, s16 f32 -, s32 f32 -rfcaz, s32 s16 -, s32 s64 -, s64 f32 rfcaz, s64 s32 -
"""
_FLAG = "bool option"  # the API never sets those that end some built-ins, so nothing says what they do


def _unset(*options: Any) -> None:
    if any(options):
        raise Unsupported("this built-in with an option after its strides")


def _binary(call: Call, dst: Any, src0: Any, src1: Any, repeats: int, *rest: int) -> None:
    _unset(*rest[6:])
    call(dst, src0, src1, 0, repeats, BinaryRepeatParams(*rest[:6]), False)


def _unary(call: Call, dst: Any, src: Any, repeats: int, *strides: int) -> None:
    call(dst, src, 0, repeats, UnaryRepeatParams(*strides), False)


def _with_scalar(call: Call, dst: Any, src: Any, scalar: float, repeats: int, *rest: int) -> None:
    _unset(*rest[4:])
    call(dst, src, scalar, 0, repeats, UnaryRepeatParams(*rest[:4]), False)


def _convert(
    source: Element, result: Element, mode: RoundMode, dst: Any, src: Any, repeats: int, *strides: int
) -> None:
    arithmetic.cast(
        typed(dst, result), typed(src, source), mode, 0, repeats, UnaryRepeatParams(*strides), False
    )


for _names, _twin in _BINARY.items():
    builtin(_names, f"Ub dst, Ub src0, Ub src1, {_TWO}")(partial(_binary, getattr(arithmetic, _twin)))
for _name in ("add", "sub"):
    builtin(f"v{_name}reluconv_{{f322f16|f162s8|s162s8}}", f"Ub dst, Ub src0, Ub src1, {_TWO}, {_FLAG}")(
        partial(_binary, getattr(arithmetic, f"{_name}_relu_cast"))
    )
for _name, _twin in _UNARY.items():
    builtin(_name, f"Ub dst, Ub src, {_ONE}")(partial(_unary, getattr(arithmetic, _twin)))
for _name, _twin in _WITH_SCALAR.items():
    _more = f"{{|, {_FLAG}, bool other}}" * (_name in ("vmaxs", "vmins"))
    builtin(_name, f"Ub dst, Ub src, Number scalar, {_ONE}{_more}")(
        partial(_with_scalar, getattr(arithmetic, _twin))
    )
for _from, _to, _letters in map(str.split, _CONVERSIONS.split(",")):
    for _letter in _letters:
        builtin(f"vconv_{_from}2{_to}{_letter.strip('-')}", f"Ub dst, Ub src, {_ONE}")(
            partial(_convert, _ELEMENTS[_from], _ELEMENTS[_to], _ROUNDINGS[_letter])
        )
builtin("vconv_deq", f"Ub dst, Ub src, {_ONE}")(
    partial(_convert, Element.INT32, Element.FP16, RoundMode.CAST_NONE)
)


@builtin("vshr", f"Ub dst, Ub src, Number distance, {_ONE}, bool rounds")
def _shift(dst: Any, src: Any, distance: int, repeats: int, *rest: Any) -> None:
    call: Call = vars(arithmetic)["shift_right"]
    call(dst, src, distance, 0, repeats, UnaryRepeatParams(*rest[:4]), False, round_en=rest[4])


@builtin("vector_dup", "Ub dst, Number scalar, u8 repeats, u16 dstBlock, u16, u16 dstRepeat, u16")
def _fill(dst: Any, scalar: float, repeats: int, block_stride: int, repeat_stride: int) -> None:
    arithmetic.duplicate(dst, scalar, 0, repeats, block_stride, repeat_stride, False)


@builtin("vcopy", f"Ub dst, Ub src, {_ONE}")
def _copy(dst: Any, src: Any, repeats: int, *strides: int) -> None:
    arithmetic.copy(dst, src, 0, repeats, params.CopyRepeatParams(*strides), False)


@builtin("vcadd", f"{_REDUCTION}, bool accumulates = false")
def _sum(
    dst: Any, src: Any, repeats: int, dst_stride: int, block: int, repeat: int, accumulates: bool
) -> None:
    if accumulates:
        raise Unsupported("vcadd into the accumulator register")
    reductions.whole_reduce_sum(dst, src, 0, repeats, dst_stride, block, repeat, False)


def _extreme(call: Call, dst: Any, src: Any, repeats: int, *rest: int) -> None:
    call(dst, src, 0, repeats, *rest[:3], params.ReduceOrder[f"ORDER_{_ORDERS[rest[3] & 3]}"], False)


def _groups(call: Call, dst: Any, src: Any, repeats: int, *strides: int) -> None:
    call(dst, src, repeats, 0, *strides, False)


_ORDERS = ("VALUE_INDEX", "INDEX_VALUE", "ONLY_VALUE", "ONLY_INDEX")  # as in builtins.h
for _name in ("max", "min"):
    builtin(f"vc{_name}", f"{_REDUCTION}, Order_t order")(
        partial(_extreme, getattr(reductions, f"whole_reduce_{_name}"))
    )
for _name, _twin in {
    "gadd": "block_reduce_sum",
    "gmax": "block_reduce_max",
    "gmin": "block_reduce_min",
    "padd": "pair_reduce_sum",
}.items():
    builtin(f"vc{_name}", _REDUCTION)(partial(_groups, getattr(reductions, _twin)))


def _packed(register: str, *values: float) -> int:
    """Each value takes 32 bits of the word, in the type of the reduction that left it."""
    element = here()[0].registers[register][1].port.dtype.numpy
    return sum(
        int.from_bytes(np.array(it, element).tobytes(), "little") << 32 * at for at, it in enumerate(values)
    )


builtin("get_acc_val", result="int64_t")(lambda: _packed("sum", accumulators.get_reduce_repeat_sum_spr()))
builtin("get_max_min_cnt", result="int64_t")(
    lambda: _packed("extreme", *accumulators.get_reduce_repeat_max_min_spr())
)


def _compare(mode: params.CMPMODE, dst: Any, src0: Any, src1: Any, repeats: int, *strides: int) -> None:
    selection.compare(dst, src0, src1, mode, 0, repeats, BinaryRepeatParams(*strides), False)


def _compare_scalar(
    mode: params.CMPMODE, dst: Any, src: Any, scalar: float, repeats: int, *strides: int
) -> None:
    selection.compare_scalar(dst, src, scalar, mode, 0, repeats, UnaryRepeatParams(*strides), False)


def _compare_to_register(mode: params.CMPMODE, src0: Any, src1: Any, repeats: int, *strides: int) -> None:
    if repeats != 1:
        raise Unsupported(f"vcmp_{mode.name.lower()} with {repeats} repeats")
    selection.compare(src0, src1, mode, 0, BinaryRepeatParams(*strides), False)


for _mode in params.CMPMODE:
    _name = _mode.name.lower()
    builtin(f"vcmpv_{_name}", f"Ub dst, Ub src0, Ub src1, {_TWO}")(partial(_compare, _mode))
    builtin(f"vcmpvs_{_name}", f"Ub dst, Ub src, Number scalar, {_ONE}")(partial(_compare_scalar, _mode))
    builtin(f"vcmp_{_name}", f"Ub src0, Ub src1, {_TWO}")(partial(_compare_to_register, _mode))
builtin("set_cmpmask", "Ub src")(selection.set_cmp_mask)
builtin("get_cmpmask", "Ub dst")(selection.get_cmp_mask)


@builtin("vsel", f"Ub dst, Ub src0, Ub src1, {_TWO}, u8 mode = 0")
def _select(dst: Any, src0: Any, src1: Any, repeats: int, *rest: int) -> None:
    strides, mode = BinaryRepeatParams(*rest[:6]), rest[6]
    if mode not in list(params.SelMode):
        raise InputError(f"vsel has the modes 0, 1 and 2, not {mode}")
    if mode == params.SelMode.VSEL_TENSOR_SCALAR_MODE:  # src1 has the bits
        selection.select(dst, typed(src1, Element.UINT8), src0, repeats, strides)
    else:
        selection.select(dst, src0, src1, repeats, strides, mode)


@builtin("vbrcb", "Ub dst, Ub src, u16 dstBlock, u16 dstRepeat, u8 repeats")
def _broadcast(dst: Any, src: Any, block_stride: int, repeat_stride: int, repeats: int) -> None:
    movement.brcb(
        dst, src, repeats, params.BrcbRepeatParams(dst_blk_stride=block_stride, dst_rep_stride=repeat_stride)
    )


builtin("vtranspose", "Ub dst, Ub src")(movement.transpose)
builtin("vbitsort", "Ub dst, Ub scores, Ub indices, u8 repeats")(sorting.sort32)


def _beside(dst: Any, address: int) -> Any:
    return tensor(TPosition.VECCALC, dst.dtype, address)


@builtin("vgather", "Ub dst, Ub offsets, u32 src, u16 dstRepeat, u8 repeats")
def _gather(dst: Any, offsets: Any, src: int, stride: int, repeats: int) -> None:
    mask, rest = here()[0].registers.get("mask", FULL), src % 32  # only the API's src must start a block
    movement.gather(dst, _beside(dst, src - rest), offsets, rest, mask, repeats, stride)


@builtin("vgatherb", "Ub dst, Ub offsets, u32 src, u16 dstRepeat, u8 dstBlock, u8 repeats")
def _gather_blocks(
    dst: Any, offsets: Any, src: int, repeat_stride: int, block_stride: int, repeats: int
) -> None:
    strides = params.GatherRepeatParams(dst_blk_stride=block_stride, dst_rep_stride=repeat_stride)
    movement.gatherb(dst, _beside(dst, src), offsets, repeats, strides)


@builtin(
    "vreducev2", "Ub dst, Ub src, Ub bits, u16 repeats, u8 srcBlock, u8 pattern, u16 srcRepeat, u8 bitsRepeat"
)
def _compress(
    dst: Any, src: Any, bits: Any, repeats: int, block_stride: int, pattern: int, *strides: int
) -> None:
    registers = here()[0].registers
    held = {
        name: (registers[name], registers.line_of(name))
        for name in ("mask", "mask_mode")
        if name in registers
    }
    mask, lost = registers.get("mask", FULL), registers.lost_mask
    count = (mask if isinstance(mask, int) else mask[0]) & 0xFFFFFFFF
    how = params.GatherMaskParams(block_stride, repeats, *strides)
    movement.gather_mask(dst, src, pattern or bits, "mask_mode" in held, count, how)
    registers.lost_mask = lost
    for name, (value, line) in held.items():  # GatherMask resets them
        registers.set(name, value, line or here()[1])


builtin("get_rsvd_cnt", result="int64_t")(movement.get_gather_mask_remain_count)


@builtin("vmrgsort4", "Ub dst, Addresses<4> queues, u64 lengths, u64 config")
def _merge(dst: Any, *rest: int) -> None:
    *queues, lengths, config = rest
    counts = [field(lengths, 16 * at, 16) for at in range(4)]
    how = params.MrgSort4Info(counts, bool(field(config, 12, 1)), field(config, 8, 4), field(config, 0, 8))
    sorting.mrg_sort(dst, sorting.MrgSortSrcList(*(_beside(dst, it) for it in queues)), how)


@builtin("get_vms4_sr", result="int64_t")
def _merged() -> int:
    return sum(int(count) << 16 * at for at, count in enumerate(sorting.get_mrg_sort_result()))


@builtin("set_va_reg_sb", "ub_addr8_t number, Addresses<8> blocks")
def _set_addresses(number: int, *blocks: int) -> None:
    here()[0].registers[f"VA{number}"] = blocks


def _transpose_blocks(
    bits: int, dst: int, src: int, repeats: int, dst_stride: int, src_stride: int, *halves: bool
) -> None:
    registers, dtype = here()[0].registers, DataType(f"uint{bits}")
    names = [f"VA{first + at}" for first in (dst, src) for at in (0, 1)]
    if unset := [name for name in names if name not in registers]:
        raise InputError(f"scatter_vnchwconv_b{bits} reads {unset[0]}; set that with set_va_reg_sb first")
    blocks = [tensor(TPosition.VECCALC, dtype, it) for name in names for it in registers[name]]
    dst_high, src_high = halves or (False, False)
    how = params.TransDataTo5HDParams(dst_high, src_high, repeats, dst_stride, src_stride)
    movement.trans_data_to_5hd(blocks[:16], blocks[16:], how)


for _bits in (8, 16, 32):
    builtin(
        f"scatter_vnchwconv_b{_bits}",
        "ub_addr8_t dst, ub_addr8_t src, u8 repeats, u16 dstStride, u16 srcStride"
        + ", bool dstHigh, bool srcHigh" * (_bits == 8),
    )(partial(_transpose_blocks, _bits))
