"""Reductions. The order of their arguments differs from one family to the next, as in pyasc."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from npusim.api.declarations import cpp, cpp_enum
from npusim.api.site import here
from npusim.api.vector.accumulators import note_reduction
from npusim.api.vector.forms import bind, named
from npusim.chip import Pipe
from npusim.errors import InputError
from npusim.isa.vector.masks import MaskArgument, choose, restore
from npusim.isa.vector.params import ReduceOrder
from npusim.isa.vector.reduce import Kind, reduce_all, reduce_groups
from npusim.program.operands import Operand
from npusim.runtime.memory.scalar import await_result

__all__ = [
    "ReduceType",
    "block_reduce_max",
    "block_reduce_min",
    "block_reduce_sum",
    "pair_reduce_sum",
    "reduce_data_block",
    "reduce_max",
    "reduce_min",
    "reduce_pair_elem",
    "reduce_repeat",
    "reduce_sum",
    "repeat_reduce_sum",
    "whole_reduce_max",
    "whole_reduce_min",
    "whole_reduce_sum",
]


_HEAD = "template <typename T, bool isSetMask = true> void"
_STRIDES = "int32_t dst_rep_stride, int32_t src_blk_stride, int32_t src_rep_stride"


def _block_reduce(kind: Kind) -> Callable[..., None]:
    def call(
        dst: Operand,
        src: Operand,
        repeat: int,
        mask: MaskArgument,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        is_set_mask: bool = True,
    ) -> None:
        core, where = here()
        strides = (dst_rep_stride, src_blk_stride, src_rep_stride)
        reduce_groups(core, where, "block", kind, dst, src, choose(core, mask, repeat, is_set_mask), strides)

    named(call, f"block_reduce_{kind}", f"The {kind} of each block; dst_rep_stride counts sets of 8 results.")
    return cpp(
        f"{_HEAD} BlockReduce{kind.title()}(Local<T> dst, Local<T> src, int32_t repeat, Mask mask, {_STRIDES})"
    )(call)


def _whole_extreme(kind: Kind) -> Callable[..., None]:
    def call(
        dst: Operand,
        src: Operand,
        mask: MaskArgument,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder | None = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        core, where = here()
        choice = choose(core, mask, repeat_time, is_set_mask)
        strides = (dst_rep_stride, src_blk_stride, src_rep_stride)
        reduce_groups(
            core, where, "whole", kind, dst, src, choice, strides, order or ReduceOrder.ORDER_VALUE_INDEX
        )
        note_reduction(core, kind, dst, repeat_time, dst_rep_stride, order or ReduceOrder.ORDER_VALUE_INDEX)

    named(call, f"whole_reduce_{kind}", f"The {kind} of each repeat and its lane, laid out as `order` says.")
    return cpp(f"""
        {_HEAD} WholeReduce{kind.title()}(Local<T> dst, Local<T> src, Mask mask, int32_t repeat_time, {_STRIDES},
            ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX);
    """)(call)


def _reduce(kind: Kind) -> Callable[..., None]:
    option = "" if kind == "sum" else ", cal_index?"
    forms = (f"count{option}", f"mask, repeat_time, src_rep_stride{option}")

    def call(dst: Operand, src: Operand, shared_tmp_buffer: Operand, *args: Any, **keywords: Any) -> None:
        core, where = here()
        given = bind(f"reduce_{kind}", args, keywords, *forms)
        with_index = bool(given.get("cal_index"))
        if "count" in given:
            restore(core)
            reduce_all(core, where, kind, dst, src, shared_tmp_buffer, given["count"], with_index=with_index)
            if kind == "sum" and core.target.features.scalar_finishes_sum:  # the scalar unit finishes the sum
                await_result(core, where, Pipe.V)
        else:
            choice = choose(core, given["mask"], given["repeat_time"])
            reduce_all(
                core, where, kind, dst, src, shared_tmp_buffer, choice, given["src_rep_stride"], with_index
            )
        note_reduction(core, kind, dst)

    named(call, f"reduce_{kind}", f"The {kind} of a tensor. Then come ({forms[0]}) or ({forms[1]}).")
    indexes = option and ", bool cal_index = false"
    return cpp(f"""
        template <typename T, bool = true> void Reduce{kind.title()}(Local<T> dst, Local<T> src,
            Local<T> shared_tmp_buffer,
            {{int32_t count|Mask mask, int32_t repeat_time, int32_t src_rep_stride}}{indexes});
    """)(call)


block_reduce_sum, block_reduce_max, block_reduce_min = (
    _block_reduce("sum"),
    _block_reduce("max"),
    _block_reduce("min"),
)
whole_reduce_max, whole_reduce_min = _whole_extreme("max"), _whole_extreme("min")
reduce_sum, reduce_max, reduce_min = _reduce("sum"), _reduce("max"), _reduce("min")


@cpp("""
    template <typename T, bool isSetMask = true> void WholeReduceSum(Local<T> dst, Local<T> src, Mask mask, int32_t
        repeat_time, int32_t dst_rep_stride, int32_t src_blk_stride, int32_t src_rep_stride);
""")
def whole_reduce_sum(
    dst: Operand,
    src: Operand,
    mask: MaskArgument,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """The sum of each repeat; dst_rep_stride counts elements."""
    core, where = here()
    strides = (dst_rep_stride, src_blk_stride, src_rep_stride)
    reduce_groups(
        core, where, "whole", "sum", dst, src, choose(core, mask, repeat_time, is_set_mask), strides
    )


@cpp("""
    template <typename T, bool isSetMask = true> void RepeatReduceSum(Local<T> dst, Local<T> src, int32_t
        repeat_time, int32_t mask, int32_t dst_blk_stride, int32_t src_blk_stride, int32_t dst_rep_stride, int32_t
        src_rep_stride);
""")
def repeat_reduce_sum(
    dst: Operand,
    src: Operand,
    repeat_time: int,
    mask: int,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """`whole_reduce_sum` under an older signature; dst_blk_stride has no effect."""
    core, where = here()
    strides = (dst_rep_stride, src_blk_stride, src_rep_stride)
    reduce_groups(
        core, where, "repeat", "sum", dst, src, choose(core, mask, repeat_time, is_set_mask), strides
    )


@cpp("""
    template <typename T, bool isSetMask = true> void PairReduceSum(Local<T> dst, Local<T> src, int32_t repeat_time,
        Mask mask, int32_t dst_rep_stride, int32_t src_blk_stride, int32_t src_rep_stride);
""")
def pair_reduce_sum(
    dst: Operand,
    src: Operand,
    repeat_time: int,
    mask: MaskArgument,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """The sum of each two neighbouring lanes; dst_rep_stride counts units of 128 B."""
    core, where = here()
    strides = (dst_rep_stride, src_blk_stride, src_rep_stride)
    reduce_groups(core, where, "pair", "sum", dst, src, choose(core, mask, repeat_time, is_set_mask), strides)


class ReduceType(IntEnum):
    SUM = 0
    MAX = 1
    MIN = 2


cpp_enum(ReduceType)
_BY_TYPE = f"""template <ReduceType reduceType, typename T, typename U, bool isSetMask = true> void %s(Local<T> dst,
    Local<U> src, Mask mask, int32_t repeat_time, {_STRIDES}%s)"""


@cpp(_BY_TYPE % ("ReduceRepeat", ", ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX"))
def reduce_repeat(
    dst: Operand,
    src: Operand,
    mask: MaskArgument,
    repeat_time: int,
    *strides_and_order: int,
    reduce_type: ReduceType,
    is_set_mask: bool = True,
) -> None:
    """`whole_reduce_sum`, `whole_reduce_max` or `whole_reduce_min`. Not in pyasc."""
    calls: tuple[Callable[..., None], ...] = (whole_reduce_sum, whole_reduce_max, whole_reduce_min)
    more = strides_and_order[:3] if reduce_type == ReduceType.SUM else strides_and_order
    calls[reduce_type](dst, src, mask, repeat_time, *more, is_set_mask=is_set_mask)


@cpp(_BY_TYPE % ("ReduceDataBlock", ""))
def reduce_data_block(
    dst: Operand,
    src: Operand,
    mask: MaskArgument,
    repeat_time: int,
    *strides: int,
    reduce_type: ReduceType,
    is_set_mask: bool = True,
) -> None:
    """`block_reduce_sum`, `block_reduce_max` or `block_reduce_min`, with the mask first. Not in pyasc."""
    call = (block_reduce_sum, block_reduce_max, block_reduce_min)[reduce_type]
    call(dst, src, repeat_time, mask, *strides, is_set_mask=is_set_mask)


@cpp(_BY_TYPE % ("ReducePairElem", ""))
def reduce_pair_elem(
    dst: Operand,
    src: Operand,
    mask: MaskArgument,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    reduce_type: ReduceType = ReduceType.SUM,
    is_set_mask: bool = True,
) -> None:
    """`pair_reduce_sum`, with the mask first. Not in pyasc."""
    if reduce_type != ReduceType.SUM:
        raise InputError("reduce_pair_elem can only add; pass ReduceType.SUM")
    pair_reduce_sum(dst, src, repeat_time, mask, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)
