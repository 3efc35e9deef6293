"""Loads, products and the way out of L0C."""

from functools import partial
from typing import Any

from npusim.api import copies, cube, loads
from npusim.api.dtypes import DataType
from npusim.ascendc.builtins.copies import atomic_element
from npusim.ascendc.builtins.declaring import builtin, field, tensor, typed
from npusim.errors import Unsupported
from npusim.runtime.memory.positions import TPosition
from npusim.tensors import DataType as Element

_SIDES = {"ca": "L0a", "cb": "L0b", "cbuf": "L1"}
_FRACTALS = "u16 first, u8 repeats, u16 srcStride"
_WINDOW = """u16 kSize, u16 mSize, u16 kStart, u16 mStart, u8 strideW, u8 strideH, u8 filterW, u8 filterH, u8 dilationW,
    u8 dilationH, bool filterWHigh, bool filterHHigh, bool transposes, bool usesRightMap, u16 channels"""
_PRODUCT = "u16 m, u16 k, u16 n, u8 unitFlag, bool alignsK, bool startsFromBias, bool startsFromZero"
_DRAIN = """L0c src, u8, u16 n, u16 m, u32 dstStride, u16 srcStride, u8 unitFlag, Number quantisation, u8 relu,
    bool splitsChannels, bool toRows"""


def _alike(dst: Any, src: Any) -> tuple[Any, Any]:
    element = max(dst.port.dtype, src.port.dtype, key=lambda it: it.bits)
    return typed(dst, element), typed(src, element)


def _load(
    dst: Any, src: Any, first: int, repeats: int, stride: int, gap: int, transposes: int, mode: int
) -> None:
    loads.load_data(
        *_alike(dst, src), loads.LoadData2DParams(first, repeats, stride, 0, gap, bool(transposes), mode)
    )


def _load_nibbles(dst: Any, src: Any, *fields: int) -> None:
    _load(typed(dst, Element.INT4), typed(src, Element.INT4), *fields)


def _load_from_gm(dst: Any, src: Any, first: int, repeats: int, stride: int, gap: int, mode: int) -> None:
    _load(dst, src, first, repeats, stride, gap, False, mode)


def _transpose(
    dst: Any, src: Any, first: int, repeats: int, stride: int, gap: int, mode: int, inner_gap: int
) -> None:
    params = loads.LoadData2dTransposeParams(first, repeats, stride, gap, inner_gap, mode)
    loads.load_data_with_transpose(*_alike(dst, src), params)


def _window(dst: Any, src: Any, *fields: Any) -> None:
    names = """k_extension m_extension k_start_pt m_start_pt stride_w stride_h filter_w filter_h dilation_filter_w
        dilation_filter_h filter_size_w filter_size_h en_transpose f_matrix_ctrl channel_size"""
    params = loads.LoadData3DParamsV2(**dict(zip(names.split(), fields, strict=True)))
    loads.load_data(*_alike(dst, src), params, default_config=loads.IsResetLoad3dConfig(False, False))


def _fill(real: Element, dst: Any, config: int, value: float) -> None:
    """The value's type, not the pointer's, says how wide the pattern is."""
    params = loads.InitConstValueParams(
        field(config, 0, 16), field(config, 16, 16), field(config, 32, 16), value
    )
    loads.init_const_value(typed(dst, real if isinstance(value, float) else Element.UINT32), params)


_SQUARES = f"L1 src, {_FRACTALS}, u16 dstGap, Number addressMode, u16 dstFractalGap"
for _side, _type in _SIDES.items():
    builtin(f"load_gm_to_{_side}", f"{_type} dst, Gm src, {_FRACTALS}, u16 dstGap, u8, Number addressMode")(
        _load_from_gm
    )
    builtin(f"create_{_side}_matrix", f"{_type} dst, u64 config, Number value")(partial(_fill, Element.FP16))
    builtin(f"create_{_side}_matrix_bf16", f"{_type} dst, u64 config, float value")(
        partial(_fill, Element.BF16)
    )
    if _side != "cbuf":
        _plain = f"{_type} dst, L1 src, {_FRACTALS}, u16 dstGap, u8, bool transposes, Number addressMode"
        builtin(f"load_cbuf_to_{_side}", _plain)(_load)
        builtin(f"load_cbuf_to_{_side}_s4", _plain)(_load_nibbles)
        builtin(f"load_cbuf_to_{_side}_transpose", f"{_type} dst, {_SQUARES}")(_transpose)
        builtin(f"img2colv2_cbuf_to_{_side}", f"{_type} dst, L1 src, {_WINDOW}")(_window)


@builtin("load_cbuf_to_cb_transpose_s4", f"L0b dst, {_SQUARES}")
def _transpose_nibbles(dst: Any, src: Any, *fields: int) -> None:
    _transpose(typed(dst, Element.INT4), typed(src, Element.INT4), *fields)


@builtin("set_fmatrix", "u64 config")
def _map(config: int) -> None:
    pads = [field(config, first, 8) for first in (32, 40, 48, 56)]
    loads.set_fmatrix(field(config, 16, 16), field(config, 0, 16), pads)


@builtin("set_l3d_rpt", "u64 config")
def _repeat(config: int) -> None:
    loads.set_load_data_repeat(
        loads.LoadDataRepeatParam(field(config, 16, 8), field(config, 0, 16), field(config, 24, 8))
    )


builtin("set_l1_3d_size", "u32 boundary")(loads.set_load_data_boundary)


def _params(
    m: int, k: int, n: int, flag: int, aligns: bool, from_bias: bool, from_zero: bool
) -> cube.MmadParams:
    return cube.MmadParams(
        m,
        n,
        k,
        unit_flag=flag,
        k_direction_align=aligns,
        cmatrix_source=from_bias,
        cmatrix_init_val=from_zero,
    )


@builtin("mad", f"L0c dst, L0a left, L0b right, {_PRODUCT}")
def _product(dst: Any, left: Any, right: Any, *fields: Any) -> None:
    if dst.address >> 32:
        raise Unsupported("mad with the address of the bias in the upper half of its first pointer")
    cube.mmad(dst, left, right, _params(*fields))


@builtin("mad", f"L0c dst, L0a left, L0b right, Bt bias, {_PRODUCT}")
def _biased_product(dst: Any, left: Any, right: Any, bias: Any, *fields: Any) -> None:
    params = _params(*fields)
    cube.mmad(dst, left, right, typed(bias, dst.port.dtype) if params.cmatrix_source else None, params)


@builtin("mad_s4", f"L0c dst, L0a left, L0b right, {_PRODUCT}")
def _product_of_nibbles(dst: Any, left: Any, right: Any, *fields: Any) -> None:
    _product(dst, typed(left, Element.INT4), typed(right, Element.INT4), *fields)


@builtin("copy_matrix_cc_to_gm", f"Gm dst, {_DRAIN}")
@builtin("copy_matrix_cc_to_cbuf", f"L1 dst, {_DRAIN}")
def _drain(
    dst: Any, src: Any, n: int, m: int, dst_stride: int, src_stride: int, flag: int, mode: int, *options: Any
) -> None:
    if mode not in list(cube.QuantModes):
        raise Unsupported(f"the quantisation mode {mode}")
    relu, splits, to_rows = options
    atomic_element()
    params = copies.DataCopyCO12DstParams(
        n, m, dst_stride, src_stride, cube.QuantModes(mode), relu, splits, to_rows, flag
    )
    copies.data_copy(dst, src, params)


builtin("set_quant_pre", "u64 config")(cube.set_fix_pipe_pre_quant_flag)


@builtin("set_fpc", "u64 config")
def _scales(config: int) -> None:
    if field(config, 0, 8):
        raise Unsupported("set_fpc with an address of ReLU's parameters")
    scales = tensor(TPosition.C2PIPE2GM, DataType("uint64"), 128 * field(config, 8, 8))
    cube.set_fix_pipe_config(scales, bool(config >> 63))
