"""The elementwise calls, made from the rows of `npusim.isa.vector.operations`.

Each has a count form and a mask form. The argument after the operands is `count` or `mask`, and the
presence of `repeat_params` tells which.
"""

from collections.abc import Callable, Iterator
from types import NoneType
from typing import Any

from msgspec.structs import astuple

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.vector.forms import DEFAULT_CONFIG, FLEXIBLE_SOURCES, named, no_form, vector_and_scalar
from npusim.api.vector.precisions import PRECISIONS
from npusim.errors import InputError
from npusim.isa.vector import copy as copying
from npusim.isa.vector.dequantise import deq_scale
from npusim.isa.vector.elementwise import counted, masked
from npusim.isa.vector.masks import MaskArgument, choose
from npusim.isa.vector.operations import (
    ADD_DEQ_RELU,
    BINARY,
    CASTS,
    DEQUANTISE,
    DUPLICATE,
    KEEPING_SUBNORMALS,
    ROUNDING_SHIFT,
    SCALAR_FIRST,
    SHIFTS,
    TRUNCATES,
    UNARY,
    WITH_SCALAR,
    Operation,
)
from npusim.isa.vector.params import (
    BinaryConfig,
    BinaryRepeatParams,
    CopyRepeatParams,
    RoundMode,
    UnaryRepeatParams,
)
from npusim.isa.vector.rounding import Scalar, scalar_key
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.runtime.core import Core
from npusim.tensors import DataType

Call = Callable[..., None]

_INT32, _FLOAT16 = DataType.INT32, DataType.FP16
_CPP_NAMES = {
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "bitwise_not": "Not",
    "fused_mul_add_relu": "{FusedMulAddRelu|MulAddRelu}",
    "abs_sub": "{AbsSub|FusedAbsSub}",
    "exp_sub": "{ExpSub|FusedExpSub}",
    "muls_cast": "{MulsCast|FusedMulsCast}",
}
_DENSE = UnaryRepeatParams()
_NO_REPEATS = (NoneType, bool)  # a count form may have is_set_mask in the place of repeat_times


def _mask_form(
    core: Core,
    where: Location,
    operation: Operation,
    form: tuple[Any, Any, Any, bool],
    scalar: Scalar | None,
    *operands: Operand,
) -> None:
    mask, repeats, params, is_set_mask = form
    expected = BinaryRepeatParams if len(operands) == 3 else UnaryRepeatParams
    if mask is None or repeats is None or type(params) is not expected:
        raise no_form(operation.name, "..., count", f"..., mask, repeat_times, {expected.__name__}")
    masked(
        core, where, operation, choose(core, mask, repeats, is_set_mask), astuple(params), scalar, *operands
    )


def _declared(call: Call, operation: Operation, sources: str, strides: str) -> Call:
    """`sources` has U for their element type. Where dst's may differ, that is a second template parameter."""
    converts = operation.into is not None
    types, sources = (
        ("typename T, typename U", sources) if converts else ("typename T", sources.replace("<U>", "<T>"))
    )
    name = _CPP_NAMES.get(operation.name) or operation.name.title().replace("_", "")
    count_head = f"{types}, bool isSetMask = true" if "scalar" in sources and not converts else types
    rounds = ", bool round_en = false" * (operation.name == "shift_right")
    for signature in _forms_of_3510(operation, name, sources, strides):
        cpp(signature, archs=(3510,))(call)
    if "scalar" in sources and not converts:  # a caller may name the scalar's type too
        head = f"template <typename T, typename U, bool isSetMask = true> void {name}"
        masked_end = f"Mask mask, uint8_t repeat_times, const UnaryRepeatParams& repeat_params{rounds}"
        cpp(f"{head}(Local<T> dst, Local<T> src, Prim<U> scalar, {{int32_t count|{masked_end}}})")(call)
    if operation is ADD_DEQ_RELU:
        cpp(f"""template <bool isSetMask> void {name}(Local<half> dst, Local<int32_t> src0, Local<int32_t> src1,
            Mask mask, uint8_t repeat_times, const BinaryRepeatParams& repeat_params)""")(call)
    # Kernels pass the calls of tensors alone as function pointers, which needs the manual's exact types.
    count, mask = (
        ("int32_t", "Mask mask") if "scalar" in sources else ("const int32_t&", "{Mask mask|uint64_t mask}")
    )
    return cpp(
        f"""
        template <{count_head}> void {name}(Local<T> dst, {sources}, {count} count);
        template <{types}, bool isSetMask = true> void {name}(Local<T> dst, {sources}, {mask},
            uint8_t repeat_times, const {strides}RepeatParams& repeat_params{rounds});
    """,
        archs=(3510,) * operation.only_950,
    )(call)


def _forms_of_3510(operation: Operation, name: str, sources: str, strides: str) -> Iterator[str]:
    masked_end = f"Mask mask, uint8_t repeat_times, const {strides}RepeatParams& repeat_params"
    if name in PRECISIONS:
        head = f"const {name}Config& precision, bool keepsSubnormals = precision.npusim_keeps>"
        end = f"{head} void {name}(Local<T> dst, {sources}"
        yield f"template <typename T, {end}, int32_t count); template <typename T, bool isSetMask, {end}, {masked_end})"
    if operation.name in SHIFTS:
        yield f"template <typename T, typename U> void {name}(Local<T> dst, Local<T> src, Local<U> scalar, int32_t n)"
    if operation.name in SCALAR_FIRST:
        second, default = ("typename", "void") if operation.into else ("bool isSetMask", "true")
        end = f"typename T, typename U> void {name}(Local<T> dst"
        ends = f"{{int32_t count|{masked_end}}}"
        yield f"template <typename = void, {second} = {default}, {DEFAULT_CONFIG}, {end}, {FLEXIBLE_SOURCES}, {ends})"
        yield f"template <typename, {second}, const BinaryConfig& config, {end}, Local<U> src, Prim<U> scalar, {ends})"


def _binary(plain: Operation) -> Call:
    scaled = plain is ADD_DEQ_RELU

    def call(
        dst: Operand,
        src0: Operand,
        src1: Operand,
        count: Any = None,
        repeat_times: int | None = None,
        repeat_params: BinaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: MaskArgument | None = None,
        keeps_subnormals: bool = False,
    ) -> None:
        core, where = here()
        operation = KEEPING_SUBNORMALS[plain] if keeps_subnormals else plain
        scale = deq_scale(core, where) if scaled else None
        if repeat_params is None and count is not None and type(repeat_times) in _NO_REPEATS:
            counted(core, where, operation, count, scale, dst, src0, src1)
        else:
            form = (count if mask is None else mask, repeat_times, repeat_params, is_set_mask)
            _mask_form(core, where, operation, form, scale, dst, src0, src1)

    named(call, plain.name, f"Elementwise `{plain.name}` of two tensors.")
    return _declared(call, plain, "Local<U> src0, Local<U> src1", "Binary")


def _unary(plain: Operation) -> Call:
    def call(
        dst: Operand,
        src: Operand,
        count: Any = None,
        repeat_times: int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: MaskArgument | None = None,
        keeps_subnormals: bool = False,
    ) -> None:
        core, where = here()
        operation = KEEPING_SUBNORMALS[plain] if keeps_subnormals else plain
        if repeat_params is None and repeat_times is None and count is not None:
            counted(core, where, operation, count, None, dst, src)
        else:
            form = (count if mask is None else mask, repeat_times, repeat_params, is_set_mask)
            _mask_form(core, where, operation, form, None, dst, src)

    named(call, plain.name, f"Elementwise `{plain.name}` of a tensor.")
    return _declared(call, plain, "Local<U> src", "Unary")


def _with_scalar(plain: Operation) -> Call:
    def call(
        dst: Operand,
        src: Any,
        scalar: Any,
        count: Any = None,
        repeat_times: int | None = None,
        repeat_params: UnaryRepeatParams | None = None,
        is_set_mask: bool = True,
        *,
        mask: MaskArgument | None = None,
        config: BinaryConfig | None = None,
        round_en: bool = False,
    ) -> None:
        core, where = here()
        operation = ROUNDING_SHIFT if round_en and plain.name == "shift_right" else plain
        if not isinstance(scalar, Operand):
            key = scalar_key(scalar)
        elif plain.name in SHIFTS and isinstance(src, Operand) and count is not None and repeat_times is None:
            return counted(core, where, SHIFTS[plain.name], count, None, dst, src, _retyped(scalar, src))
        elif plain.name in SCALAR_FIRST:
            core, src, key, first = vector_and_scalar(plain.name, core, src, scalar, config)
            operation = SCALAR_FIRST[plain.name] if first else plain
        else:
            raise no_form(plain.name, "dst, src, a number, ...")
        if repeat_params is None and count is not None and type(repeat_times) in _NO_REPEATS:
            if (is_set_mask and repeat_times is not False) or core.target.features.more_vector_types:
                counted(core, where, operation, count, key, dst, src)
            else:  # the mask register stands in for the count
                _mask_form(core, where, operation, (count, 1, _DENSE, False), key, dst, src)
        else:
            form = (count if mask is None else mask, repeat_times, repeat_params, is_set_mask)
            _mask_form(core, where, operation, form, key, dst, src)

    summary = f"Elementwise `{plain.name}` with a scalar, which is first converted to the source's dtype."
    return _declared(named(call, plain.name, summary), plain, "Local<U> src, Prim<U> scalar", "Unary")


def _retyped(distances: Operand, src: Operand) -> Operand:
    """The distances of a shift are signed integers as wide as the elements."""
    if distances.port.bits != src.port.bits or distances.port.dtype.is_float:
        return distances
    return Operand(port(distances.port.buffer, src.port.dtype), distances.address, distances.region)


@cpp(
    "template <typename T, RoundMode roundMode> void Truncate(Local<T> dst, Local<T> src, uint32_t count)",
    archs=(3510,),
)
def truncate(dst: Operand, src: Operand, count: int, round_mode: RoundMode) -> None:
    """Round floats to whole numbers of the same type."""
    if round_mode not in TRUNCATES:
        raise InputError(f"truncate: round_mode is {round_mode!r}; pass one from CAST_RINT to CAST_TRUNC")
    counted(*here(), TRUNCATES[round_mode], count, None, dst, src)


@cpp("""
    template <typename T, typename U> void Cast(Local<T> dst, Local<U> src, RoundMode round_mode, uint32_t count);
    template <typename T, typename U, bool isSetMask = true> void Cast(Local<T> dst, Local<U> src, RoundMode
        round_mode, Mask mask, uint8_t repeat_times, const UnaryRepeatParams& repeat_params);
""")
def cast(
    dst: Operand,
    src: Operand,
    round_mode: RoundMode,
    count: Any = None,
    repeat_times: int | None = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: MaskArgument | None = None,
) -> None:
    """Convert to dst's dtype, saturating. From int32 to float16 it scales by `set_deq_scale` instead."""
    core, where = here()
    operation, scale = CASTS.get(round_mode), None
    if operation is None:
        raise InputError(f"cast: round_mode is {round_mode!r}; pass an asc.RoundMode")
    if src.port.dtype is _INT32 and dst.port.dtype is _FLOAT16:
        operation, scale = DEQUANTISE, deq_scale(core, where)
    if repeat_params is None and repeat_times is None and count is not None:
        counted(core, where, operation, count, scale, dst, src)
    else:
        form = (count if mask is None else mask, repeat_times, repeat_params, is_set_mask)
        _mask_form(core, where, operation, form, scale, dst, src)


@cpp("""
    template <typename T> void Duplicate(Local<T> dst, Prim<T> scalar, int32_t count);
    template <typename T, bool isSetMask = true> void Duplicate(Local<T> dst, Prim<T> scalar, Mask mask, uint8_t
        repeat_times, uint16_t dst_block_stride, uint8_t dst_repeat_stride);
""")
@cpp("template <typename T> void Duplicate(Local<T> dst, Local<T> scalar, int32_t count)", archs=(3510,))
def duplicate(
    dst: Operand,
    scalar: float | Operand,
    count: Any = None,
    repeat_times: int | None = None,
    dst_block_stride: int | None = None,
    dst_repeat_stride: int | None = None,
    is_set_mask: bool = True,
    *,
    mask: MaskArgument | None = None,
) -> None:
    """Fill lanes with a scalar, converted to dst's dtype, or on the 950 with a tensor's first element."""
    core, where = here()
    core, _, key, _ = vector_and_scalar("duplicate", core, dst, scalar)
    lanes = count if mask is None else mask
    if dst_block_stride is None and count is not None and type(repeat_times) in _NO_REPEATS:
        counted(core, where, DUPLICATE, count, key, dst)
    elif lanes is None or repeat_times is None or dst_block_stride is None or dst_repeat_stride is None:
        raise no_form(
            "duplicate", "..., count", "..., mask, repeat_times, dst_block_stride, dst_repeat_stride"
        )
    else:
        choice = choose(core, lanes, repeat_times, is_set_mask)
        masked(core, where, DUPLICATE, choice, (dst_block_stride, dst_repeat_stride), key, dst)


@cpp("""
    template <typename T, bool isSetMask = true> void Copy(Local<T> dst, Local<T> src, Mask mask, uint8_t
        repeat_time, const CopyRepeatParams& repeat_params);
""")
@cpp(
    "template <typename T, bool = true> void Copy(Local<T> dst, Local<T> src, uint32_t count)", archs=(3510,)
)
def copy(
    dst: Operand,
    src: Operand,
    mask: Any = None,
    repeat_time: int | None = None,
    repeat_params: CopyRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    count: int | None = None,
) -> None:
    """Copy the selected lanes within UB, or on the 950 as `copy(dst, src, count)` so many elements."""
    core, where = here()
    if repeat_time is not None and repeat_params is not None and mask is not None:
        copying.copy(core, where, dst, src, mask, repeat_time, repeat_params, is_set_mask)
    elif repeat_time is None and repeat_params is None and (mask is None) != (count is None):
        copying.copy_counted(core, where, dst, src, mask if count is None else count)
    else:
        raise no_form("copy", "..., count", "..., mask, repeat_time, CopyRepeatParams")


_CALLS = {
    **{operation.name: _binary(operation) for operation in (*BINARY.values(), ADD_DEQ_RELU)},
    **{operation.name: _unary(operation) for operation in UNARY.values()},
    **{operation.name: _with_scalar(operation) for operation in WITH_SCALAR.values()},
}
globals().update(_CALLS)

__all__ = ["cast", "copy", "duplicate", "truncate"]
__all__ += list(_CALLS)
