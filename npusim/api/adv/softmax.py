"""Softmax and its relatives, over the last axis. The chip recomputes a tiling that does not fit, so none is read."""

from math import prod
from typing import Any

import numpy as np

from npusim.api.adv.calls import REUSE, TMP, run, sizes, tensors
from npusim.api.adv.params import SoftmaxConfig, SoftmaxMode, SoftmaxParams, SoftmaxShapeInfo
from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.tensor import LocalTensor
from npusim.api.vector.results import peeker
from npusim.chip import Pipe
from npusim.isa.draft import BLOCK, round_up
from npusim.isa.library import softmax as recipes
from npusim.isa.library.softmax import Tile
from npusim.isa.vector.rounding import scalar_key
from npusim.program.unknown import Unknown
from npusim.runtime.memory.scalar import await_result

__all__ = [
    "adjust_softmax_res", "log_softmax", "simple_softmax", "softmax", "softmax_flash", "softmax_flash_v2",
    "softmax_flash_v3", "softmax_grad", "softmax_grad_front",
]  # fmt: skip

Optional = LocalTensor | None
Shape = SoftmaxShapeInfo | None

_NZ, _BASIC = "bool dataFormatNz = false", "bool basicBlock = false"
_CONFIG = "const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG"
_OPTIONS = f"{REUSE}, {_BASIC}, {_NZ}, {_CONFIG}"
_SHAPE = "const SoftMaxShapeInfo& shape = {}"
_END = f"{TMP}const SoftMaxTiling&, {_SHAPE})"
_FLASH = "Local<T> dst, Local<U> sum, Local<U> max, Local<T> src, Local<T> exp_max, Local<U> in_sum, Local<U> in_max"


def _tile(src: LocalTensor, shape: Shape, nz: bool, config: SoftmaxConfig | None = None) -> Tile:
    """By `shape`, or else by the config's constants, or else by src's own `ShapeInfo`."""
    unit, info = 8 * BLOCK // src.port.bits, src.get_shape_info()
    packed = config is not None and config.mode == SoftmaxMode.SOFTMAX_OUTPUT_WITHOUT_BRC
    if shape is not None and shape.src_m and shape.src_k:
        rows, length, pitch = sizes(shape.src_m, shape.ori_src_k or shape.src_k, shape.src_k)
    elif config is not None and config.ori_src_m and config.ori_src_k:
        rows, length, pitch = config.ori_src_m, config.ori_src_k, round_up(config.ori_src_k, unit)
    elif nz and len(info.shape) >= 4:
        rows, pitch = prod(info.shape[-3:-1]), info.shape[-4] * info.shape[-1]
        length = info.original_shape[-1] if len(info.original_shape) < len(info.shape) else pitch
    elif info.shape and info.original_shape:
        rows = prod((info.shape if nz else info.original_shape)[:-1])
        length, pitch = info.original_shape[-1], round_up(info.shape[-1], unit)
    else:
        rows, length, pitch = 0, 0, 0 if shape is not None and (shape.src_m or shape.src_k) else -1
    return Tile(rows, length, pitch, bool(nz), packed)


@cpp(
    f"template <typename T, {_OPTIONS}, typename U> void SoftMax(Local<T> dst, Local<U> sum, Local<U> max, "
    f"Local<T> src, {_END}",
    f"template <typename T, {REUSE}, {_BASIC}, {_CONFIG}> void SoftMax({tensors('dst src')}, {_END}",
)
def softmax(
    dst: LocalTensor,
    sum: Optional = None,
    max: Optional = None,
    src: Optional = None,
    tiling: Any = None,
    temp_buffer: Optional = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
    shape: Shape = None,
    config: SoftmaxConfig | None = None,
) -> None:
    """Each row fills a block of `max` and one of `sum`, if they are given. With no `src`, it works on dst."""
    src = dst if src is None else src
    tile = _tile(src, shape, data_format_nz, config)._replace(packed=False, basic=bool(basic_block))
    run("softmax", recipes.softmax, (False, tile), temp_buffer, dst=dst, sum=sum, max=max, src=src)


@cpp(
    f"template <typename T, {REUSE}, {_NZ}> void LogSoftMax({tensors('dst sum max src')}, "
    f"Local<uint8_t> temp_buffer, const LogSoftMaxTiling&, {_SHAPE})"
)
def log_softmax(
    dst: LocalTensor,
    sum: Optional,
    max: Optional,
    src: LocalTensor,
    shape: Shape = None,
    temp_buffer: Optional = None,
    data_format_nz: bool = False,
) -> None:
    """The logarithm of `softmax`, to base 10 as in the vendor's library."""
    tile = _tile(src, shape, data_format_nz)
    run("log_softmax", recipes.softmax, (True, tile), temp_buffer, dst=dst, sum=sum, max=max, src=src)


@cpp(
    f"template <typename T, {_OPTIONS}, typename U> void SimpleSoftMax(Local<T> dst, Local<U> in_sum, "
    f"Local<U> in_max, Local<T> src, {_END}"
)
def simple_softmax(
    dst: LocalTensor,
    in_sum: LocalTensor,
    in_max: LocalTensor,
    src: LocalTensor,
    shape: Shape = None,
    temp_buffer: Optional = None,
    data_format_nz: bool = False,
    config: SoftmaxConfig | None = None,
    basic_block: bool = False,
) -> None:
    """`exp(src - in_max) / in_sum`."""
    tile = _tile(src, shape, data_format_nz, config)._replace(packed=False, basic=bool(basic_block))
    run(
        "simple_softmax", recipes.simple, (tile,), temp_buffer, dst=dst, in_sum=in_sum, in_max=in_max, src=src
    )


@cpp(
    f"template <typename T, {REUSE}, {_BASIC}, typename U> void SoftmaxFlash({_FLASH}, {TMP}const SoftMaxTiling&, "
    f"bool is_update = false, {_SHAPE})"
)
def softmax_flash(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    exp_max: Optional = None,
    in_sum: Optional = None,
    in_max: Optional = None,
    shape: Shape = None,
    temp_buffer: Optional = None,
    is_update: bool = False,
) -> None:
    """`softmax` of a part of each row. With `is_update`, `exp_max` is the factor that corrects the earlier parts."""
    operands = _earlier(is_update, exp_max=exp_max, in_sum=in_sum, in_max=in_max)
    values = (False, _tile(src, shape, False))
    run("softmax_flash", recipes.softmax, values, temp_buffer, dst=dst, sum=sum, max=max, src=src, **operands)


@cpp(
    f"template <typename T, bool isUpdate = false, {_OPTIONS}, typename U> void SoftmaxFlashV2({_FLASH}, {_END}",
    f"template <typename T, bool isUpdate = false, {_OPTIONS}> void SoftmaxFlashV2("
    f"{tensors('dst reduce_max sum max src exp_max in_sum in_max')}, {_END}",
)
def softmax_flash_v2(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    exp_max: Optional = None,
    in_sum: Optional = None,
    in_max: Optional = None,
    shape: Shape = None,
    temp_buffer: Optional = None,
    is_update: bool = False,
    data_format_nz: bool = False,
    config: SoftmaxConfig | None = None,
    reduce_max: Optional = None,
    basic_block: bool = False,
) -> None:
    """The step of FlashAttention-2: `exp(src - max)`, undivided. `reduce_max` gets the maxima of src alone."""
    operands = _earlier(is_update, exp_max=exp_max, in_sum=in_sum, in_max=in_max)
    operands |= {
        "dst": dst,
        "sum": sum,
        "max": max,
        "src": src,
        "reduce_max": reduce_max if is_update else None,
    }
    run(
        "softmax_flash_v2",
        recipes.flash_v2,
        (_tile(src, shape, data_format_nz, config)._replace(basic=bool(basic_block)),),
        temp_buffer,
        **operands,
    )


@cpp(
    f"template <typename T, typename U, bool isUpdate = false, {_OPTIONS}> void SoftmaxFlashV3(Local<T> dst, "
    f"{tensors('mean sum max', 'U')}, {tensors('src exp_max')}, {tensors('in_mean in_sum in_max', 'U')}, "
    f"{TMP}const SoftMaxTiling&, const SoftMaxParams& params)"
)
def softmax_flash_v3(
    dst: LocalTensor,
    mean: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    exp_max: Optional,
    in_mean: Optional,
    in_sum: Optional,
    in_max: Optional,
    params: SoftmaxParams,
    temp_buffer: Optional = None,
    is_update: bool = False,
) -> None:
    """Like `softmax_flash_v2`, after a shift by running means that keeps float16 in range."""
    operands = _earlier(is_update, exp_max=exp_max, in_mean=in_mean, in_sum=in_sum, in_max=in_max)
    operands |= {"dst": dst, "mean": mean, "sum": sum, "max": max, "src": src}
    values = (params.loop_cnt, params.alpha, _tile(src, params, False))
    run("softmax_flash_v3", recipes.flash_v3, values, temp_buffer, **operands)


def _earlier(is_update: bool, **operands: Optional) -> dict[str, object]:
    """The operands that only an update uses. There, `run` refuses one that is missing."""
    return {role: "nothing" if tensor is None else tensor for role, tensor in operands.items() if is_update}


@cpp(
    f"template <typename T, {REUSE}, {_NZ}> void SoftmaxGrad({tensors('dst grad src')}, {TMP}const SoftMaxTiling&, "
    f"bool is_front = false, {_SHAPE})"
)
def softmax_grad(
    dst: LocalTensor,
    grad: LocalTensor,
    src: LocalTensor,
    shape: Shape = None,
    temp_buffer: Optional = None,
    is_front: bool = False,
    data_format_nz: bool = False,
) -> None:
    """`(grad - sum(grad * src)) * src`; with `is_front`, only that sum, in a block for each row."""
    values = (is_front, _tile(src, shape, data_format_nz))
    run("softmax_grad", recipes.grad, values, temp_buffer, dst=dst, grad=grad, src=src)


@cpp(f"template <typename T, {_BASIC}, {_NZ}> void SoftmaxGradFront({tensors('dst grad src')}, {_END}")
def softmax_grad_front(
    dst: LocalTensor,
    grad: LocalTensor,
    src: LocalTensor,
    shape: Shape = None,
    temp_buffer: Optional = None,
    data_format_nz: bool = False,
) -> None:
    """`sum(grad * src)`, in a block for each row."""
    values = (True, _tile(src, shape, data_format_nz))
    run("softmax_grad_front", recipes.grad, values, temp_buffer, dst=dst, grad=grad, src=src)


@cpp(
    f"template <typename T, typename U, {_NZ}, uint8_t stepSizeMode = 0> bool AdjustSoftMaxRes(Local<T> dst, "
    "Local<U> max, uint32_t bits, Prim<T> to, const SoftMaxShapeInfo& shape)"
)
def adjust_softmax_res(
    dst: LocalTensor,
    max: LocalTensor,
    bits: int,
    to: float,
    shape: Shape = None,
    data_format_nz: bool = False,
    step_size_mode: int = 0,
) -> Any:
    """Set the rows whose maximum has these `bits` to `to`, and say whether there were any."""
    tile = _tile(dst, shape, data_format_nz)._replace(packed=bool(step_size_mode))
    run("adjust_softmax_res", recipes.adjust, (bits, scalar_key(to), tile), None, dst=dst, max=max)
    core, where = here()
    await_result(core, where, Pipe.V)
    dtype = max.port.dtype.numpy
    step = 1 if tile.packed else BLOCK // dtype.itemsize
    maxima = peeker(core)(max, tile.rows * step * dtype.itemsize)
    if maxima is None:
        return Unknown("a result of adjust_softmax_res")
    return bool(recipes.has_bits(np.frombuffer(maxima, dtype)[::step], bits).any())
