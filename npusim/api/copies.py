"""`data_copy` and `data_copy_pad`, with the registers that they read."""

from collections.abc import Callable
from typing import Any

from npusim.api.declarations import cpp
from npusim.api.drains import copy_from_l0c
from npusim.api.dtypes import DataType, element_of
from npusim.api.numeric import integer
from npusim.api.site import here
from npusim.api.tensor import BaseTensor
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.isa.copies import atomics, loop_mode, nddma, pad_register
from npusim.isa.copies.blocks import DataCopyParams, copy_blocks, copy_count
from npusim.isa.copies.enhanced import BlockMode, DataCopyEnhancedParams, DeqScale, copy_enhanced, pad_t
from npusim.isa.copies.fractals import Nd2NzParams, Nz2NdParamsFull, copy_nd2nz, copy_nz2nd
from npusim.isa.copies.loop_mode import LOOP_MODE, DataCopyMVType, Looping, LoopModeParams
from npusim.isa.copies.nddma import NdDmaConfig, NdDmaLoopInfo, NdDmaParams, copy_nddma
from npusim.isa.copies.padded import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    copy_pad_in,
    copy_pad_nd2nz,
    copy_pad_out,
)
from npusim.isa.copies.slices import Shape, SliceInfo, copy_slice
from npusim.isa.copies.transposing import Dn2NzParams, copy_dn2nz, copy_small_c0
from npusim.isa.cube.fixpipe import DataCopyCO12DstParams
from npusim.isa.cube.shared import in_second_ub
from npusim.runtime.memory.positions import TPosition

__all__ = [
    "BlockMode",
    "DataCopyCO12DstParams",
    "DataCopyEnhancedParams",
    "DataCopyExtParams",
    "DataCopyMVType",
    "DataCopyPadExtParams",
    "DataCopyPadParams",
    "DataCopyParams",
    "DeqScale",
    "Dn2NzParams",
    "LoopModeParams",
    "Nd2NzParams",
    "NdDmaConfig",
    "NdDmaLoopInfo",
    "NdDmaParams",
    "Nz2NdParamsFull",
    "SliceInfo",
    "data_copy",
    "data_copy_l1_to_ub",
    "data_copy_pad",
    "nd_dma_dci",
    "pad_t",
    "reset_loop_mode_para",
    "set_atomic_add",
    "set_atomic_max",
    "set_atomic_min",
    "set_atomic_none",
    "set_atomic_type",
    "set_loop_mode_para",
    "set_pad_value",
]

_FORMS: dict[type, Callable[..., None]] = {
    int: copy_count,
    DataCopyParams: copy_blocks,
    Nd2NzParams: copy_nd2nz,
    Nz2NdParamsFull: copy_nz2nd,
    DataCopyCO12DstParams: copy_from_l0c,
    Dn2NzParams: copy_dn2nz,
}
_BURSTS = (DataCopyExtParams, DataCopyParams)
_PADDINGS = (DataCopyPadExtParams, DataCopyPadParams)
_KEYWORDS = (
    "repeat_params",
    "intri_params",
    "enhanced_params",
    "slice_list1",
    "slice_list2",
    "dim_value",
    "params",
    "config",
)


@cpp("""
    template <typename T, typename U> void DataCopy(Local<T> dst, Tensor<U> src, {uint32_t|const
        DataCopyParams&|const Nd2NzParams&} how);
    template <typename T, typename U> void DataCopy(Global<T> dst, Local<U> src, {uint32_t|const
        DataCopyParams&|const Nz2NdParamsFull&} how);
    template <typename T, typename U> void DataCopy(Tensor<T> dst, Local<U> src, const DataCopyCO12DstParams& how);
    template <typename T, typename U> void DataCopy({Local<T> dst, Local<U>|Local<T> dst, Global<U>|Global<T> dst,
        Local<U>} src, const DataCopyParams& how, const DataCopyEnhancedParams& enhanced);
    template <typename T> void DataCopy({Local<T> dst, Global<T>|Global<T> dst, Local<T>} src, const SliceInfo
        to[rank], const SliceInfo from[rank], uint32_t rank = 1);
""")
@cpp(
    """
    template <typename T, bool enableSmallC0> void DataCopy(Local<T> dst, Global<T> src, const Nd2NzParams& how);
    template <typename T, bool enableSmallC0 = false> void DataCopy(Local<T> dst, Global<T> src, const
        Dn2NzParams& how);
    template <typename T, uint8_t Rank, const NdDmaConfig& config = kDefaultNdDmaConfig> void DataCopy(Local<T> dst,
        Global<T> src, const NdDmaParams<T, Rank>& how);
""",
    archs=(3510,),
)
def data_copy(dst: BaseTensor, src: BaseTensor, count: Any = None, *more: Any, **named: Any) -> None:
    """Copy whole 32 B blocks. What follows the tensors picks the form:

    - `count`, in elements;
    - `repeat_params`: a DataCopyParams;
    - `intri_params`: an Nd2NzParams, Dn2NzParams, Nz2NdParamsFull or DataCopyCO12DstParams, and for the
      first two `enable_small_c0`;
    - `params, [config]`: an NdDmaParams and an NdDmaConfig, which copy single elements;
    - `intri_params, enhanced_params`: a DataCopyParams and a DataCopyEnhancedParams;
    - `slice_list1, slice_list2, dim_value`: a SliceInfo per dimension for dst, and for src.
    """
    core, where = here()
    issuer: Any = Looping(core) if LOOP_MODE in core.registers else core
    form = _FORMS.get(type(count))
    if form is not None and not (more or named):
        form(issuer, where, dst, src, count)
        return
    arguments = [*(() if count is None else (count,)), *more]
    arguments += [named.pop(keyword) for keyword in _KEYWORDS if keyword in named]
    small_c0 = named.pop("enable_small_c0", False)
    if named:
        raise InputError(
            f"data_copy has no parameter {next(iter(named))!r}; it has count, {', '.join(_KEYWORDS)}"
        )
    match arguments:
        case [Nd2NzParams() | Dn2NzParams() as params] if small_c0:
            copy_small_c0(core, where, dst, src, params)
        case [NdDmaParams()] | [NdDmaParams(), NdDmaConfig()]:
            copy_nddma(core, where, dst, src, *arguments)
        case [params] if type(params) in _FORMS:
            _FORMS[type(params)](issuer, where, dst, src, params)
        case [number] if hasattr(number, "__index__") or isinstance(number, float):
            copy_count(issuer, where, dst, src, integer(number))
        case [DataCopyParams() as params, DataCopyEnhancedParams() as enhanced]:
            copy_enhanced(core, where, dst, src, params, enhanced)
        case [[*dst_slices], [*src_slices], dim_value]:
            copy_slice(issuer, where, dst, src, dst_slices, src_slices, dim_value, (_shape(dst), _shape(src)))
        case _:
            raise InputError(
                f"data_copy has no form that takes ({_type_names(*arguments)}) after its tensors; pass a whole "
                "count, a DataCopyParams, Nd2NzParams, Nz2NdParamsFull or DataCopyCO12DstParams, or slices"
            )


@cpp(
    """
    template <typename T, uint8_t subBlockId = 0> void DataCopyL1ToUB(Local<T> dst, Local<T> src, {uint32_t|const
        DataCopyParams&} count);
""",
    archs=(3510,),
)
def data_copy_l1_to_ub(
    dst: BaseTensor, src: BaseTensor, count: int | DataCopyParams, sub_block_id: int = 0
) -> None:
    """`data_copy` from L1 into the UB of vector core `sub_block_id`, by a count or a DataCopyParams."""
    if sub_block_id not in (0, 1) or (dst.port.buffer, src.port.buffer) != (Buffer.UB, Buffer.L1):
        raise InputError("data_copy_l1_to_ub takes a dst in UB, a src in L1 and a sub_block_id of 0 or 1")
    core, where = here()
    target = in_second_ub(dst) if sub_block_id else dst
    if isinstance(count, DataCopyParams):
        copy_blocks(core, where, target, src, count)
    else:
        copy_count(core, where, target, src, integer(count))


@cpp("""
    template <typename T> void DataCopyPad(Local<T> dst, Global<T> src, const DataCopyParams& how, const
        DataCopyPadParams& pad);
    template <typename T> void DataCopyPad(Local<T> dst, Global<T> src, const DataCopyExtParams& how, const
        DataCopyPadExtParams<Prim<T>>& pad);
    template <typename T> void DataCopyPad(Global<T> dst, Local<T> src, const {DataCopyParams|DataCopyExtParams}&
        how);
    template <typename T> void DataCopyPad(Local<T> dst, Local<T> src, const {DataCopyParams|DataCopyExtParams}&
        how, const Nd2NzParams& nd2nz_params);
""")
@cpp(
    """
    template <typename T, PaddingMode mode, bool compact = (mode == PaddingMode::Compact)> void DataCopyPad({
        Local<T> dst, Global<T> src, const DataCopyParams& how, const DataCopyPadParams& pad
        |Local<T> dst, Global<T> src, const DataCopyExtParams& how, const DataCopyPadExtParams<Prim<T>>& pad
        |Global<T> dst, Local<T> src, const DataCopyParams& how
        |Global<T> dst, Local<T> src, const DataCopyExtParams& how});
""",
    archs=(3510,),
)
def data_copy_pad(
    dst: BaseTensor,
    src: BaseTensor,
    data_copy_params: DataCopyExtParams | DataCopyParams,
    pad_params: Any = None,
    *,
    nd2nz_params: Nd2NzParams | None = None,
    compact: bool = False,
) -> None:
    """Copy bursts of any length in bytes: from GM with `pad_params`, to GM without, to L1 with `nd2nz_params`.

    `compact` is the C++ API's compact mode, in which the bursts lie end to end in UB.
    """
    core, where = here()
    issuer: Any = Looping(core) if LOOP_MODE in core.registers else core
    extra: Any = pad_params if nd2nz_params is None else nd2nz_params
    if type(data_copy_params) in _BURSTS:
        if extra is None:
            return copy_pad_out(issuer, where, dst, src, data_copy_params, compact)
        if type(extra) in _PADDINGS:
            return copy_pad_in(issuer, where, dst, src, data_copy_params, extra, compact)
        if type(extra) is Nd2NzParams:
            return copy_pad_nd2nz(core, where, dst, src, data_copy_params, extra)
    raise InputError(
        f"data_copy_pad has no form that takes ({_type_names(data_copy_params, extra)}) after its tensors; pass a "
        "DataCopyExtParams or DataCopyParams and, from GM, a DataCopyPadExtParams or DataCopyPadParams"
    )


@cpp("template <typename T, TPosition pos = TPosition::MAX> void SetPadValue(T value)")
def set_pad_value(padding_value: float, pos: TPosition | None = TPosition.MAX) -> None:
    """Set what `data_copy_pad` pads with when `is_pad` is off. VECOUT names the way out, which pads nothing."""
    core, where = here()
    if pos != TPosition.VECOUT:
        pad_register.set_pad_value(core, where, padding_value)


@cpp("void SetLoopModePara(const LoopModeParams& loop_params, DataCopyMVType type)", archs=(3510,))
def set_loop_mode_para(loop_params: LoopModeParams, type: DataCopyMVType) -> None:
    """Put two loops around this core's later copies in one direction, until `reset_loop_mode_para`."""
    loop_mode.set_loop_mode(*here(), loop_params, DataCopyMVType(type))


@cpp("void ResetLoopModePara(DataCopyMVType type)", archs=(3510,))
def reset_loop_mode_para(type: DataCopyMVType) -> None:
    """Make the copies in one direction plain again."""
    loop_mode.reset_loop_mode(*here(), DataCopyMVType(type))


@cpp("void NdDmaDci()", archs=(3510,))
def nd_dma_dci() -> None:
    """Drop what NDDMA has cached of GM."""
    nddma.invalidate_cache(*here())


@cpp("template <typename dtype> void SetAtomicAdd()")
def set_atomic_add(dtype: DataType) -> None:
    """Make this core's later transfers to GM add to what is there, until `set_atomic_none`."""
    atomics.set_atomic(*here(), "add", element_of(dtype))


@cpp("template <typename dtype> void SetAtomicMax()")
def set_atomic_max(dtype: DataType) -> None:
    """Make this core's later transfers to GM keep the larger value, until `set_atomic_none`."""
    atomics.set_atomic(*here(), "max", element_of(dtype))


@cpp("template <typename dtype> void SetAtomicMin()")
def set_atomic_min(dtype: DataType) -> None:
    """Make this core's later transfers to GM keep the smaller value, until `set_atomic_none`."""
    atomics.set_atomic(*here(), "min", element_of(dtype))


@cpp("template <typename dtype> void SetAtomicType()")
def set_atomic_type(dtype: DataType) -> None:
    """Change the type that atomic mode computes in."""
    atomics.set_atomic_type(*here(), element_of(dtype))


@cpp("void {SetAtomicNone|DisableDmaAtomic}()")
def set_atomic_none() -> None:
    """Make this core's later transfers to GM overwrite again."""
    atomics.set_atomic_none(here()[0])


def _shape(tensor: BaseTensor) -> Shape:
    info = getattr(tensor, "shape_info", None)
    return () if info is None else tuple(info.shape)


def _type_names(*arguments: object) -> str:
    return ", ".join(type(argument).__name__ for argument in arguments if argument is not None)
