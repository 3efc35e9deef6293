"""LoadData in all its forms, with its registers, the constant fill and the image load."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import astuple

from npusim.errors import InputError
from npusim.isa.issuer import Issuer, Planner
from npusim.isa.load.aipp import (
    AippChannelPaddingParams,
    AippColorSpaceConvParams,
    AippDataTypeConvParams,
    AippInputFormat,
    AippPaddingParams,
    AippParams,
    AippSingleLineParams,
    AippSwapParams,
    set_aipp_functions,
)
from npusim.isa.load.fill import InitConstValueParams, init_const_value
from npusim.isa.load.image import LoadImageToLocalParams, load_image_to_local
from npusim.isa.load.img2col import LoadData3DParamsV2, LoadData3DParamsV2Pro, load_3dv2, load_3dv2_pro
from npusim.isa.load.img2col_v1 import LoadData3DParamsV1, load_3dv1
from npusim.isa.load.matrix import LoadData2DParams, LoadData2DParamsV2, plan_2d, plan_2dv2
from npusim.isa.load.registers import (
    LoadDataRepeatParam,
    set_fmatrix,
    set_load_data_boundary,
    set_load_data_padding_value,
    set_load_data_repeat,
)
from npusim.isa.load.transpose import (
    LoadData2dTransposeParams,
    LoadData2dTransposeParamsV2,
    plan_transpose,
    plan_transpose_v2,
)
from npusim.program.findings import Location
from npusim.program.operands import Operand

__all__ = [
    "AippChannelPaddingParams",
    "AippColorSpaceConvParams",
    "AippDataTypeConvParams",
    "AippInputFormat",
    "AippPaddingParams",
    "AippParams",
    "AippSingleLineParams",
    "AippSwapParams",
    "InitConstValueParams",
    "LoadData2DParams",
    "LoadData2DParamsV2",
    "LoadData2dTransposeParams",
    "LoadData2dTransposeParamsV2",
    "LoadData3DParamsV1",
    "LoadData3DParamsV2",
    "LoadData3DParamsV2Pro",
    "LoadDataRepeatParam",
    "LoadImageToLocalParams",
    "LoadParams",
    "TransposeParams",
    "init_const_value",
    "load_data",
    "load_data_with_transpose",
    "load_image_to_local",
    "set_aipp_functions",
    "set_fmatrix",
    "set_load_data_boundary",
    "set_load_data_padding_value",
    "set_load_data_repeat",
]

LoadParams = (
    LoadData2DParams | LoadData2DParamsV2 | LoadData3DParamsV1 | LoadData3DParamsV2 | LoadData3DParamsV2Pro
)
TransposeParams = LoadData2dTransposeParams | LoadData2dTransposeParamsV2

_2D_PLANNERS: dict[type, Planner] = {LoadData2DParams: plan_2d, LoadData2DParamsV2: plan_2dv2}
_3D_CALLS: dict[type, Callable[[Issuer, Location, Operand, Operand, Any], None]] = {
    LoadData3DParamsV1: load_3dv1,
    LoadData3DParamsV2: load_3dv2,
    LoadData3DParamsV2Pro: load_3dv2_pro,
}
_TRANSPOSE_PLANNERS: dict[type, Planner] = {
    LoadData2dTransposeParams: plan_transpose,
    LoadData2dTransposeParamsV2: plan_transpose_v2,
}


def load_data(core: Issuer, where: Location, dst: Operand, src: Operand, params: LoadParams) -> None:
    """Issue the form of LoadData that the type of `params` selects."""
    form = type(params)
    if form in _2D_PLANNERS:
        core.issue(where, _2D_PLANNERS[form], astuple(params), dst, src)
    elif form in _3D_CALLS:
        _3D_CALLS[form](core, where, dst, src, params)
    else:
        raise _wrong_params("load_data", form, *_2D_PLANNERS, *_3D_CALLS)


def load_data_with_transpose(
    core: Issuer, where: Location, dst: Operand, src: Operand, params: TransposeParams
) -> None:
    """Issue the form of LoadDataWithTranspose that the type of `params` selects."""
    form = type(params)
    if form not in _TRANSPOSE_PLANNERS:
        raise _wrong_params("load_data_with_transpose", form, *_TRANSPOSE_PLANNERS)
    core.issue(where, _TRANSPOSE_PLANNERS[form], astuple(params), dst, src)


def _wrong_params(name: str, given: type, *taken: type) -> InputError:
    return InputError(f"{name} takes {' or '.join(form.__name__ for form in taken)}, not {given.__name__}")
