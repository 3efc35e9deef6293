"""Loads into L1, L0A and L0B, and the registers that steer them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.tensor import BaseTensor, GlobalTensor, LocalTensor
from npusim.errors import InputError
from npusim.isa import load
from npusim.isa.cube import sparse
from npusim.isa.load import (
    AippChannelPaddingParams,
    AippColorSpaceConvParams,
    AippDataTypeConvParams,
    AippInputFormat,
    AippPaddingParams,
    AippParams,
    AippSingleLineParams,
    AippSwapParams,
    InitConstValueParams,
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData2dTransposeParamsV2,
    LoadData3DParamsV1,
    LoadData3DParamsV2,
    LoadData3DParamsV2Pro,
    LoadDataRepeatParam,
    LoadImageToLocalParams,
)
from npusim.isa.load.img2col import load_with_stride
from npusim.isa.load.registers import (
    IsResetLoad3dConfig,
    LoadDataRepeatParamWithStride,
    set_repeat_with_stride,
    with_registers,
)
from npusim.isa.load.scales import LoadData2DMxParams, load_scales, scales_of

__all__ = [
    "AippChannelPaddingParams",
    "AippColorSpaceConvParams",
    "AippDataTypeConvParams",
    "AippInputFormat",
    "AippPaddingParams",
    "AippParams",
    "AippSingleLineParams",
    "AippSwapParams",
    "FmatrixMode",
    "InitConstValueParams",
    "IsResetLoad3dConfig",
    "LoadData2DMxParams",
    "LoadData2DParams",
    "LoadData2DParamsV2",
    "LoadData2dTransposeParams",
    "LoadData2dTransposeParamsV2",
    "LoadData3DParamsV1",
    "LoadData3DParamsV2",
    "LoadData3DParamsV2Pro",
    "LoadDataRepeatParam",
    "LoadDataRepeatParamWithStride",
    "LoadImageToLocalParams",
    "init_const_value",
    "load_data",
    "load_data_with_sparse",
    "load_data_with_stride",
    "load_data_with_transpose",
    "load_image_to_local",
    "load_mx_scales",
    "set_aipp_functions",
    "set_fmatrix",
    "set_load_data_boundary",
    "set_load_data_padding_value",
    "set_load_data_repeat",
    "set_load_data_repeat_with_stride",
]


class FmatrixMode(IntEnum):
    """Which of the two feature map registers `set_fmatrix` sets. Loads read the left one."""

    FMATRIX_LEFT = 0
    FMATRIX_RIGHT = 1


@cpp("""
    template <typename T> void LoadData(Local<T> dst, Tensor<T> src, const {LoadData2DParams|LoadData2DParamsV2}&
        params);
    template <typename T> void LoadData(Local<T> dst, Local<T> src, const LoadData3DParamsV2Pro& params);
    template <typename T, const IsResetLoad3dConfig& defaultConfig = IS_RESER_LOAD3D_DEFAULT_CONFIG, typename U =
        Prim<T>> void LoadData(Local<T> dst, Local<T> src, const
        {LoadData3DParamsV1|LoadData3DParamsV2}<U>& params);
""")
@cpp(
    """
    template <typename T, typename U> void LoadData(Local<U> dst, Local<T> src, Local<fp8_e8m0_t> src_mx, const
        LoadData2DParamsV2& matrix, const LoadData2DMxParams& scales);
""",
    archs=(3510,),
)
def load_data(
    dst: LocalTensor,
    src: BaseTensor,
    params: Any,
    *mx: Any,
    default_config: IsResetLoad3dConfig | None = None,
) -> None:
    """Load fractals (2D, 2Dv2) or an img2col window (3Dv1, 3Dv2, 3Dv2Pro), as the type of `params` says.

    `load_data(dst, src, src_mx, LoadData2DParamsV2, LoadData2DMxParams)` loads a matrix and its block scales.
    """
    core, where = here()
    if default_config is not None:
        params = with_registers(core, where, params, default_config)
    if not mx:
        return load.load_data(core, where, dst, src, params)
    if not isinstance(params, BaseTensor) or tuple(map(type, mx)) != (LoadData2DParamsV2, LoadData2DMxParams):
        raise InputError(
            "load_data with scales takes (dst, src, src_mx, LoadData2DParamsV2, LoadData2DMxParams)"
        )
    matrix, scales = mx
    if (matrix.m_step and matrix.k_step) or not (scales.x_step and scales.y_step):
        load.load_data(core, where, dst, src, matrix)
    load_mx_scales(dst, params, scales)


def load_mx_scales(dst: LocalTensor, src_mx: BaseTensor, params: LoadData2DMxParams) -> None:
    """Load only the block scales of the matrix at `dst`."""
    core, where = here()
    load_scales(core, where, scales_of(dst, core.machine.program.capacities), src_mx, params)


@cpp(
    """
    template <typename T, const IsResetLoad3dConfig& defaultConfig = IS_RESER_LOAD3D_DEFAULT_CONFIG, typename U =
        Prim<T>> void LoadDataWithStride(Local<T> dst, Local<T> src, const LoadData3DParamsV2<U>& params);
""",
    archs=(3510,),
)
def load_data_with_stride(
    dst: LocalTensor, src: LocalTensor, params: Any, *, default_config: IsResetLoad3dConfig | None = None
) -> None:
    """A 3Dv2 load whose columns of fractals lie as far apart as `set_load_data_repeat_with_stride` says."""
    core, where = here()
    if default_config is not None:
        params = with_registers(core, where, params, default_config)
    load_with_stride(core, where, dst, src, params)


@cpp("""
    template <typename T> void LoadDataWithTranspose(Local<T> dst, Local<T> src, const
        {LoadData2dTransposeParams|LoadData2dTransposeParamsV2}& params);
""")
def load_data_with_transpose(dst: LocalTensor, src: LocalTensor, params: load.TransposeParams) -> None:
    """Load squares from L1, transposing each: 64 x 64 of 4 bits, 32 x 32 of 8 bits, else 16 x 16."""
    core, where = here()
    load.load_data_with_transpose(core, where, dst, src, params)


@cpp("""
    template <typename T, typename U = Prim<T>> void {InitConstValue|Fill}(Local<T> dst, const
        InitConstValueParams<U>& params);
""")
def init_const_value(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> None:
    """Fill blocks of L1, L0A or L0B with one value."""
    core, where = here()
    load.init_const_value(core, where, dst, init_const_value_params)


@cpp("void SetFmatrix(uint16_t l1_h, uint16_t l1_w, const uint8_t pad_list[4], FmatrixMode fmatrix_mode)")
def set_fmatrix(
    l1_h: int, l1_w: int, pad_list: Sequence[int], fmatrix_mode: FmatrixMode = FmatrixMode.FMATRIX_LEFT
) -> None:
    """Set the feature map of later 3Dv2Pro loads. `pad_list` is left, right, top, bottom."""
    core, where = here()
    load.set_fmatrix(core, where, l1_h, l1_w, pad_list, fmatrix_mode)


@cpp("template <typename T> void SetLoadDataPaddingValue(T pad_value)")
def set_load_data_padding_value(pad_value: float) -> None:
    """Set the padding value of later 3Dv2Pro loads."""
    core, where = here()
    load.set_load_data_padding_value(core, where, pad_value)


@cpp("void SetLoadDataRepeat(const LoadDataRepeatParam& param)")
def set_load_data_repeat(param: LoadDataRepeatParam) -> None:
    """Make later 3Dv2 and 3Dv2Pro loads join several windows."""
    core, where = here()
    load.set_load_data_repeat(core, where, param)


@cpp("void SetLoadDataRepeatWithStride(const LoadDataRepeatParamWithStride& param)", archs=(3510,))
def set_load_data_repeat_with_stride(param: LoadDataRepeatParamWithStride) -> None:
    """`set_load_data_repeat`, with the stride for `load_data_with_stride`."""
    set_repeat_with_stride(*here(), param)


@cpp("void SetLoadDataBoundary(uint32_t boundary)")
def set_load_data_boundary(boundary: int) -> None:
    """Make later 3D loads wrap to L1 address 0 at `boundary`: bytes for 3Dv2, 32 B for 3Dv1; 0 is off."""
    core, where = here()
    load.set_load_data_boundary(core, where, boundary)


@cpp("""
    template <typename T, typename U> void SetAippFunctions(Global<T> src0, {|Global<T> src1,} AippInputFormat
        format, const AippParams<U>& config);
""")
def set_aipp_functions(src0: GlobalTensor, *args: Any, **kwargs: Any) -> None:
    """`(src0, [src1,] input_format, config)`: name the uint8 image that `load_image_to_local` reads.

    YUV420SP has its Y plane in `src0` and its U, V pairs in `src1`.
    """
    core, where = here()
    names = ("src1", "input_format", "config")[0 if len(args) + len(kwargs) > 2 else 1 :]
    if len(args) > len(names) or set(kwargs) != set(names[len(args) :]):
        raise InputError(
            "set_aipp_functions takes (src0, input_format, config) or (src0, src1, input_format, config)"
        )
    given = dict(zip(names, args, strict=False), **kwargs)
    load.set_aipp_functions(core, where, src0, given.get("src1"), given["input_format"], given["config"])


@cpp("template <typename T> void LoadImageToLocal(Local<T> dst, const LoadImageToLocalParams& params)")
def load_image_to_local(dst: LocalTensor, load_data_params: LoadImageToLocalParams) -> None:
    """Crop, convert and pad the image of `set_aipp_functions` into L1."""
    core, where = here()
    load.load_image_to_local(core, where, dst, load_data_params)


@cpp("""
    template <typename T = int8_t, typename U = uint8_t> void LoadDataWithSparse(Local<T> dst, Local<T> src,
        Local<U> idx, const LoadData2DParams& load_data_params);
""")
def load_data_with_sparse(
    dst: LocalTensor, src: LocalTensor, idx: LocalTensor, load_data_params: LoadData2DParams
) -> None:
    """Load the fractals that a sparse B keeps into L0B, each with its 128 B of `idx`."""
    core, where = here()
    if type(load_data_params) is not LoadData2DParams:
        raise InputError(
            f"load_data_with_sparse takes a LoadData2DParams, not {type(load_data_params).__name__}"
        )
    sparse.load_data_with_sparse(core, where, dst, src, idx, load_data_params)
