"""Calls that rearrange elements: broadcast, transposes, gathers and scatter."""

from operator import index
from typing import Any

from npusim.api.declarations import cpp
from npusim.api.dtypes import DataType
from npusim.api.site import here
from npusim.api.vector.addresses import as_one, tensor_at
from npusim.api.vector.forms import bind, no_form
from npusim.api.vector.results import peeker, unblock
from npusim.chip import Pipe
from npusim.errors import InputError
from npusim.isa.vector import compress, rearrange
from npusim.isa.vector.gather import by_block, by_element, interpolate
from npusim.isa.vector.indices import count_from
from npusim.isa.vector.masks import Choice, MaskArgument, choose, restore
from npusim.isa.vector.params import (
    BrcbRepeatParams,
    GatherMaskMode,
    GatherMaskParams,
    GatherRepeatParams,
    TransposeParamsExt,
)
from npusim.isa.vector.rounding import scalar_key
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.program.unknown import Unknown
from npusim.runtime.core import Core
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.runtime.memory.scalar import await_result

__all__ = [
    "bilinear_interpolation",
    "brcb",
    "create_vec_index",
    "gather",
    "gather_mask",
    "gatherb",
    "get_gather_mask_remain_count",
    "scatter",
    "trans_data_to_5hd",
    "transpose",
]


@cpp("""
    template <typename T> void CreateVecIndex(Local<T> dst, Prim<T> first_value, {uint32_t count|Mask mask, uint8_t
        repeat_time, uint16_t dst_blk_stride, uint8_t dst_rep_stride});
""")
def create_vec_index(dst: Operand, first_value: float, *args: Any, **keywords: Any) -> None:
    """Count upward. Then come (count) or (mask, repeat_time, dst_blk_stride, dst_rep_stride). Not in pyasc."""
    core, where = here()
    given = bind(
        "create_vec_index", args, keywords, "count", "mask, repeat_time, dst_blk_stride, dst_rep_stride"
    )
    if "count" in given:
        restore(core)
        count_from(core, where, dst, scalar_key(first_value), (given["count"], None), ())
    else:
        choice = choose(core, given["mask"], given["repeat_time"])
        strides = (given["dst_blk_stride"], given["dst_rep_stride"])
        count_from(core, where, dst, scalar_key(first_value), choice, strides)


@cpp("""
    template <typename T> void Brcb(Local<T> dst, Local<T> src0, uint8_t repeat_times, const BrcbRepeatParams&
        repeat_params);
""")
def brcb(dst: Operand, src0: Operand, repeat_times: int, repeat_params: BrcbRepeatParams) -> None:
    """Fill a block with each element of src0, eight to a repeat."""
    core, where = here()
    rearrange.brcb(core, where, dst, src0, repeat_times, repeat_params)


@cpp("""
    template <typename T> void Transpose(Local<T> dst, Local<T> src {|, Local<uint8_t> shared_tmp_buffer, const
        TransposeParamsExt& params});
""")
def transpose(
    dst: Operand,
    src: Operand,
    shared_tmp_buffer: Operand | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """Transpose a 16 x 16 tile of 2-byte elements, or permute an array as `params` says."""
    core, where = here()
    if shared_tmp_buffer is not None and params is not None:
        rearrange.permute(core, where, dst, src, shared_tmp_buffer, params)
    elif shared_tmp_buffer is None and params is None:
        rearrange.transpose(core, where, dst, src)
    else:
        raise no_form("transpose", "dst, src", "dst, src, shared_tmp_buffer, params")


@cpp("""
    template <typename T> void TransDataTo5HD(const LocalTensor<T> dst[16], const LocalTensor<T> src[16], const
        TransDataTo5HDParams& params);
    template <typename dtype> void TransDataTo5HD({const uint64_t dst[16], const uint64_t src[16]|Local<uint64_t>
        dst, Local<uint64_t> src}, const TransDataTo5HDParams& params);
""")
def trans_data_to_5hd(*args: Any, dtype: DataType | None = None, **keywords: Any) -> None:
    """Transpose between two sets of 16 blocks: lists of tensors, lists of addresses, or tensors of addresses."""
    core, where = here()
    forms = ("dst_or_list, src_or_list, params", "dst_list, src_list, params", "dst, src, params")
    given = bind("trans_data_to_5hd", args, keywords, *forms)
    params = given.pop("params")
    sides = [given[name] for name in sorted(given)]
    tables = [side for side in sides if isinstance(side, Operand)]
    if len(tables) == 1:
        raise no_form("trans_data_to_5hd", "list, list, params", "tensor, tensor, params")
    dst, src = (as_one(_blocks(core, side), where) for side in sides)
    if dtype is not None:  # addresses have no type in C++
        dst, src = (
            (Operand(port(it.port.buffer, dtype.element), it.address, it.region), at) for it, at in (dst, src)
        )
    rearrange.transpose_blocks(core, where, *dst, *src, params, *tables)


def _blocks(core: Core, side: Any) -> list[Operand]:
    entries = (
        read_bytes(core, side, 8 * rearrange.SIDE).view("u8") if isinstance(side, Operand) else list(side)
    )
    if len(entries) != rearrange.SIDE:
        raise InputError(f"trans_data_to_5hd: a list has {len(entries)} entries; it needs {rearrange.SIDE}")
    return [
        entry if isinstance(entry, Operand) else tensor_at(core, index(entry), "trans_data_to_5hd")
        for entry in entries
    ]


@cpp("""
    template <typename T> void Gather(Local<T> dst, Local<T> src, Local<uint32_t> src_offset, uint32_t src_base,
        {uint32_t count|Mask mask, uint8_t repeat_times, uint16_t dst_rep_stride});
""")
def gather(
    dst: Operand, src: Operand, src_offset: Operand, src_base: int, *args: Any, **keywords: Any
) -> None:
    """dst[i] is the element `src_base + src_offset[i]` bytes into src.

    Then come (count) or (mask, repeat_times, dst_rep_stride).
    """
    core, where = here()
    lanes = _lanes(core, "gather", "dst_rep_stride", args, keywords)
    by_element(core, where, peeker(core), False, dst, src, src_offset, src_base, *lanes)


@cpp("""
    template <typename T> void Scatter(Local<T> dst, Local<T> src, Local<uint32_t> dst_offset, uint32_t dst_base,
        {uint32_t count|Mask mask, uint8_t repeat_times, uint8_t src_rep_stride});
""")
def scatter(
    dst: Operand, src: Operand, dst_offset: Operand, dst_base: int, *args: Any, **keywords: Any
) -> None:
    """src[i] goes `dst_base + dst_offset[i]` bytes into dst.

    Then come (count) or (mask, repeat_times, src_rep_stride).
    """
    core, where = here()
    lanes = _lanes(core, "scatter", "src_rep_stride", args, keywords)
    by_element(core, where, peeker(core), True, dst, src, dst_offset, dst_base, *lanes)


def _lanes(
    core: Core, name: str, stride: str, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Choice, int]:
    given = bind(name, args, keywords, "count", f"mask, repeat_times, {stride}")
    if "count" in given:
        restore(core)
        return (given["count"], None), 8
    return choose(core, given["mask"], given["repeat_times"]), given[stride]


@cpp("""
    template <typename T> void Gatherb(Local<T> dst, Local<T> src0, Local<uint32_t> offset, uint8_t repeat_times,
        const GatherRepeatParams& repeat_params);
""")
def gatherb(
    dst: Operand, src0: Operand, offset: Operand, repeat_times: int, repeat_params: GatherRepeatParams
) -> None:
    """Fetch the block at each byte offset, eight to a repeat."""
    core, where = here()
    by_block(core, where, peeker(core), dst, src0, offset, repeat_times, repeat_params)


@cpp("""
    template <typename T, typename U, GatherMaskMode gatherMaskMode = GatherMaskMode::VERSION_V2> void
        GatherMask(Local<T> dst, Local<T> src0, Local<U> src1_pattern, bool reduce_mode, uint32_t mask, const
        GatherMaskParams& params, uint64_t& kept);
    template <typename T, GatherMaskMode gatherMaskMode = GatherMaskMode::VERSION_V2> void GatherMask(Local<T> dst,
        Local<T> src0, uint8_t src1_pattern, bool reduce_mode, uint32_t mask, const GatherMaskParams& params,
        uint64_t& kept);
""")
def gather_mask(
    dst: Operand,
    src0: Operand,
    src1_pattern: Operand | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Any:
    """Pack the lanes that a built-in pattern (1 to 7) or a tensor of bits selects; returns how many."""
    core, where = here()
    from_data = isinstance(src1_pattern, Operand)
    if from_data:
        unblock(core, where)
    lanes = mask if reduce_mode else None
    kept = compress.gather_mask(core, where, peeker(core), dst, src0, src1_pattern, lanes, params)
    if from_data:
        await_result(core, where, Pipe.V)
    count = core.registers["gathered"] = Unknown("a result of gather_mask") if kept is None else kept
    return count


@cpp("int64_t GetGatherMaskRemainCount()")
def get_gather_mask_remain_count() -> Any:
    """How many elements the last `gather_mask` kept."""
    core, where = here()
    await_result(core, where, Pipe.V)
    return core.registers.get("gathered", 0)


@cpp("""
    template <typename T> void BilinearInterpolation(Local<T> dst, Local<T> src0, Local<uint32_t> src0_offset,
        Local<T> src1, Mask mask, uint8_t h_repeat, bool repeat_mode, uint16_t dst_blk_stride, uint16_t v_r_offset,
        uint8_t v_repeat, Local<uint8_t> shared_tmp_buffer);
""")
def bilinear_interpolation(
    dst: Operand,
    src0: Operand,
    src0_offset: Operand,
    src1: Operand,
    mask: MaskArgument,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: Operand,
) -> None:
    """Each of `v_repeat` results is the sum of `h_repeat` sets of gathered blocks, weighted by src1."""
    core, where = here()
    lanes, _ = choose(core, mask, v_repeat)
    operands = (dst, src0, src0_offset, src1, shared_tmp_buffer)
    repeats, strides = (v_repeat, h_repeat), (v_r_offset, dst_blk_stride)
    interpolate(core, where, peeker(core), operands, lanes, repeats, bool(repeat_mode), strides)
