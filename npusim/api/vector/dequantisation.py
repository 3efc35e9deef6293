"""`set_deq_scale` and `cast_deq`."""

from typing import Any

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.vector.arithmetic import cast
from npusim.api.vector.forms import bind, lanes_and_strides
from npusim.isa.vector import dequantise
from npusim.isa.vector.params import RoundMode
from npusim.program.operands import Operand
from npusim.tensors import DataType

__all__ = ["cast_deq", "set_deq_scale"]


@cpp("""
    void SetDeqScale({half scale|float scale, int16_t offset, bool sign_mode});
    template <typename T> void SetDeqScale(Local<T> vdeq, const VdeqInfo& vdeq_info);
""")
def set_deq_scale(*args: Any, **keywords: Any) -> None:
    """Takes (scale) for int32 to float16; for `cast_deq`, (scale, offset, sign_mode) or (vdeq, vdeq_info)."""
    core, where = here()
    given = bind("set_deq_scale", args, keywords, "scale", "vdeq, vdeq_info", "scale, offset, sign_mode")
    if "vdeq" in given:
        dequantise.set_words(core, where, given["vdeq"], given["vdeq_info"])
    elif "offset" in given:
        dequantise.set_word(core, given["scale"], given["offset"], given["sign_mode"])
    else:
        dequantise.set_scale(core, given["scale"])


@cpp("""
    template <typename T, typename U, bool isVecDeq = true, bool halfBlock = true> void
        {CastDeq|CastDequant}(Local<T> dst, Local<U> src, uint32_t count);
    template <typename T, typename U, bool isSetMask = true, bool isVecDeq = true, bool halfBlock = true> void
        {CastDeq|CastDequant}(Local<T> dst, Local<U> src, Mask mask, uint8_t repeat_times, const UnaryRepeatParams&
        repeat_params);
""")
def cast_deq(dst: Operand, src: Operand, *args: Any, **keywords: Any) -> None:
    """Scale int32 to float16, or int16 to eight bits; the latter fill one half of each block of dst.

    Then come the count or the mask form, and `is_vec_deq` and `half_block` (True: bytes 16 to 31). The form
    of the last `set_deq_scale` decides whether each lane has its own parameters.
    """
    core, where = here()
    options = "is_vec_deq?, half_block?"
    forms = [f"count, {options}", f"mask, repeat_times, repeat_params, is_set_mask?, {options}"]
    if len(args) > 1 and type(args[1]) is not bool:
        del forms[0]
    given = bind("cast_deq", args, keywords, *forms)
    given.pop("is_vec_deq", None)
    high_half = bool(given.pop("half_block", True))
    if src.port.dtype is DataType.INT32 and dst.port.dtype is DataType.FP16:
        cast(dst, src, RoundMode.CAST_NONE, **given)
    else:
        dequantise.cast_deq(core, where, dst, src, *lanes_and_strides(core, given), high_half)
