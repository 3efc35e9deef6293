"""Compare and select."""

from typing import Any

from msgspec.structs import astuple

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.vector.addresses import tensor_at
from npusim.api.vector.forms import (
    DEFAULT_CONFIG,
    FLEXIBLE_SOURCES,
    bind,
    lanes_and_strides,
    vector_and_scalar,
)
from npusim.api.vector.results import unblock
from npusim.isa.vector import compare as comparing
from npusim.isa.vector.masks import choose
from npusim.isa.vector.params import CMPMODE, BinaryConfig, BinaryRepeatParams, SelMode
from npusim.program.operands import Operand

__all__ = ["compare", "compare_scalar", "get_cmp_mask", "select", "set_cmp_mask"]

_MASK_FORM = "mask, repeat_times, repeat_params, is_set_mask?"
_MIRRORED = {CMPMODE.LT: CMPMODE.GT, CMPMODE.GT: CMPMODE.LT, CMPMODE.LE: CMPMODE.GE, CMPMODE.GE: CMPMODE.LE}


@cpp("""
    template <typename T, typename U> void Compare(Local<U> dst, Local<T> src0, Local<T> src1, CMPMODE cmp_mode,
        uint32_t count);
    template <typename T, typename U, bool isSetMask = true> void Compare(Local<U> dst, Local<T> src0, Local<T>
        src1, CMPMODE cmp_mode, Mask mask, uint8_t repeat_times, const BinaryRepeatParams& repeat_params);
    template <typename T, bool isSetMask = true> void Compare(Local<T> src0, Local<T> src1, CMPMODE cmp_mode, Mask
        mask, const BinaryRepeatParams& repeat_params);
""")
def compare(*args: Any, **keywords: Any) -> None:
    """One bit per lane. Takes (dst, src0, src1, cmp_mode) and then the count or the mask form.

    With (src0, src1, cmp_mode, mask, repeat_params), one repeat goes to the compare register.
    """
    core, where = here()
    if sum(isinstance(value, Operand) for value in (*args, *keywords.values())) == 3:
        head = "dst, src0, src1, cmp_mode"
        given = bind("compare", args, keywords, f"{head}, count", f"{head}, {_MASK_FORM}")
    else:
        given = bind("compare", args, keywords, "src0, src1, cmp_mode, mask, repeat_params, is_set_mask?")
    lanes = lanes_and_strides(core, given)
    mode = CMPMODE(given["cmp_mode"])
    comparing.compare(core, where, mode, *lanes, None, given.get("dst"), given["src0"], given["src1"])


@cpp("""
    template <typename T, typename U> void {CompareScalar|Compares}(Local<U> dst, Local<T> src0, Prim<T>
        src1_scalar, CMPMODE cmp_mode, uint32_t count);
    template <typename T, typename U, bool isSetMask = true> void {CompareScalar|Compares}(Local<U> dst, Local<T>
        src0, Prim<T> src1_scalar, CMPMODE cmp_mode, Mask mask, uint8_t repeat_times, const UnaryRepeatParams&
        repeat_params);
""")
@cpp(
    f"""
    template <typename = void, typename = void, bool IsSetMask = true, {DEFAULT_CONFIG}, typename B, typename U> void
        {{CompareScalar|Compares}}(Local<B> dst, {FLEXIBLE_SOURCES}, CMPMODE cmp_mode, uint32_t count);
    template <typename = void, typename = void, bool isSetMask = true, {DEFAULT_CONFIG}, typename B, typename U> void
        {{CompareScalar|Compares}}(Local<B> dst, {FLEXIBLE_SOURCES}, CMPMODE cmp_mode, Mask mask, uint8_t repeat_times,
        const UnaryRepeatParams& repeat_params);
""",
    archs=(3510,),
)
def compare_scalar(
    dst: Operand,
    src0: Any,
    src1_scalar: Any,
    cmp_mode: CMPMODE,
    *args: Any,
    config: BinaryConfig | None = None,
    **keywords: Any,
) -> None:
    """One bit per lane. Then come (count) or (mask, repeat_times, repeat_params)."""
    core, where = here()
    lanes = lanes_and_strides(core, bind("compare_scalar", args, keywords, "count", _MASK_FORM))
    issuer, vector, scalar, first = vector_and_scalar("compare_scalar", core, src0, src1_scalar, config)
    mode = CMPMODE(cmp_mode)
    comparing.compare(
        issuer, where, _MIRRORED.get(mode, mode) if first else mode, *lanes, scalar, dst, vector
    )


@cpp("template <typename T> void GetCmpMask(Local<T> dst)")
def get_cmp_mask(dst: Operand) -> None:
    """Store the 16 bytes of the compare register."""
    core, where = here()
    comparing.get_cmp_mask(core, where, dst)


@cpp("template <typename T> void SetCmpMask(Local<T> src)")
def set_cmp_mask(src: Operand) -> None:
    """Load the compare register from 16 bytes."""
    core, where = here()
    comparing.set_cmp_mask(core, where, src)


@cpp("""
    template <typename T, typename U> void Select(Local<T> dst, Local<U> sel_mask, Local<T> src0, {Local<T>|Prim<T>}
        src1, SELMODE sel_mode, uint32_t count);
    template <typename T, typename U, bool isSetMask = true> void Select(Local<T> dst, Local<U> sel_mask, Local<T>
        src0, {Local<T>|Prim<T>} src1, SELMODE sel_mode, Mask mask, uint8_t repeat_times, const BinaryRepeatParams&
        repeat_params);
    template <typename T, typename U> void Select(Local<T> dst, Local<U> sel_mask, Local<T> src0, uint8_t
        repeat_times, const BinaryRepeatParams& repeat_params);
    template <typename T, SELMODE selMode> void Select(Local<T> dst, Local<T> src0, Local<T> src1, uint8_t
        repeat_times, const BinaryRepeatParams& repeat_params);
""")
@cpp(
    f"""
    template <typename = void, typename = void, {DEFAULT_CONFIG}, typename U, typename B> void Select(Local<U> dst,
        Local<B> sel_mask, Prim<U> src0, Local<U> src1, SELMODE sel_mode, uint32_t count);
    template <typename, typename, const BinaryConfig& config, typename U, typename B> void Select(Local<U> dst,
        Local<B> sel_mask, Local<U> src0, {{Prim<U>|Local<U>}} src1, SELMODE sel_mode, uint32_t count);
    template <typename = void, typename = void, bool isSetMask = true, {DEFAULT_CONFIG}, typename U, typename B> void
        Select(Local<U> dst, Local<B> sel_mask, Prim<U> src0, Local<U> src1, SELMODE sel_mode, Mask mask, uint8_t
        repeat_times, const BinaryRepeatParams& repeat_params);
    template <typename, typename, bool isSetMask, const BinaryConfig& config, typename U, typename B> void
        Select(Local<U> dst, Local<B> sel_mask, Local<U> src0, {{Prim<U>|Local<U>}} src1, SELMODE sel_mode, Mask mask,
        uint8_t repeat_times, const BinaryRepeatParams& repeat_params);
""",
    archs=(3510,),
)
def select(dst: Operand, *args: Any, config: BinaryConfig | None = None, **keywords: Any) -> None:
    """src0 where a bit is 1, else src1. Takes (sel_mask, src0, src1, sel_mode), then the count or the mask form.

    Two forms use the mask register and the compare register. In (sel_mask, src0, repeat_times, repeat_params)
    the latter holds the scalar. In (src0, src1, repeat_times, repeat_params, sel_mode) it holds the bits, or
    with VSEL_TENSOR_TENSOR_MODE their address.

    On the 950 either source may be the scalar, and `config` names one that a tensor holds.
    """
    core, where = here()
    values = (*args, *keywords.values())
    if len(values) <= 5 and any(isinstance(value, BinaryRepeatParams) for value in values):
        forms = (
            "sel_mask, src0, repeat_times, repeat_params",
            "src0, src1, repeat_times, repeat_params, sel_mode",
        )
        given = bind("select", args, keywords, *forms)
        lanes = choose(core, 0, given["repeat_times"], is_set_mask=False), astuple(given["repeat_params"])
    else:
        head = "sel_mask, src0, src1, sel_mode"
        given = bind("select", args, keywords, f"{head}, count", f"{head}, {_MASK_FORM}")
        lanes = lanes_and_strides(core, given)
    mode = SelMode(given.get("sel_mode", SelMode.VSEL_TENSOR_SCALAR_MODE))
    bits, src1 = given.get("sel_mask"), given.get("src1")
    if bits is None and mode is SelMode.VSEL_TENSOR_TENSOR_MODE:
        unblock(core, where)
        core.machine.catch_up()
        bits = tensor_at(core, int(comparing.CompareRegister.of(core).bytes.view("u4")[0]), "select")
    src0, first = given["src0"], False
    two_vectors = isinstance(src0, Operand) and isinstance(src1, Operand) and config is None
    if src1 is not None and not two_vectors:
        core, src0, src1, first = vector_and_scalar("select", core, src0, src1, config)
    comparing.select(core, where, mode, *lanes, dst, bits, src0, src1, int(not first))
