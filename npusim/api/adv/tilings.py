"""The tiling structs of the library's calls, with the vendor's fields in the vendor's order."""

import re
from typing import Any

from npusim.api.adv.host import HOST
from npusim.api.adv.params import SHARED
from npusim.api.declarations import cpp_struct, cpp_text
from npusim.api.dtypes import float32, int32, uint8, uint16
from npusim.api.structs import Field, Struct

_TYPES = {"": ("uint32_t", int32), "f": ("float", float32), "h": ("uint16_t", uint16), "b": ("bool", uint8)}
_SOFTMAX = (
    "srcM srcK srcSize outMaxM outMaxK outMaxSize splitM splitK splitSize reduceM reduceK reduceSize rangeM tailM "
    "tailSplitSize tailReduceSize"
)
_BSH = "bLength sLength hLength originalHLength"
_STATISTICS = "inputXSize meanVarSize numberOfTmpBuf"
_MEAN, _VARIANCE = "meanTmpTensorPos meanTmpTensorSize", "varianceTmpTensorPos varianceTmpTensorSize"
_THIRDS = "tmpBufSize oneTmpSize firstTmpStartPos secondTmpStartPos thirdTmpStartPos loopRound"
_ROUNDS = (
    f"{_THIRDS} inputRoundSize inputTailSize inputTailPos meanVarRoundSize meanVarTailSize meanVarTailPos"
)
_NORM = f"{_STATISTICS} {_MEAN} {_VARIANCE} {_ROUNDS} bshCurLength bsCurLength"
_BUFFERS = "tmpBuffer1BlockNum tmpBuffer1RowNum tmpBuffer2Offset widthTiling widthFractal widthFractalTail"


def _tiling(name: str, fields: str, cpp_name: str = "") -> Any:
    """A field is an integer of 32 bits, unless a suffix marks it as float (:f), 16 bits (:h) or bool (:b)."""
    cpp_name = cpp_name or name
    members = [(field, *_TYPES[mark]) for field, _, mark in (each.partition(":") for each in fields.split())]
    attributes = {
        re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", field).lower(): Field(dtype, 0, field)
        for field, _, dtype in members
    }
    struct = type(name, (Struct,), attributes | {"__module__": __name__})
    cpp_struct(
        struct,
        "; ".join(f"{kind} {field}" for field, kind, _ in members),
        name=cpp_name,
        members=" ".join(
            f"void set_{field}({kind} value) {{ {field} = value; }} {kind} get_{field}() const {{ return {field}; }}"
            for field, kind, _ in members
        ),
        header=SHARED,
        namespace="AscendC::tiling",
    )
    for namespace, header in (("", SHARED), ("AscendC", SHARED), ("optiling", HOST)):
        cpp_text(f"using {cpp_name} = ::AscendC::tiling::{cpp_name};", header=header, namespace=namespace)
    return struct


SoftmaxTiling = _tiling("SoftmaxTiling", _SOFTMAX, "SoftMaxTiling")
LogSoftmaxTiling = _tiling("LogSoftmaxTiling", _SOFTMAX, "LogSoftMaxTiling")
RmsNormTiling = _tiling(
    "RmsNormTiling",
    f"{_BSH} reciprocalOfHLength:f mainBshLength mainBsLength mainBsLengthAlign loopRound inputTailPos "
    "tailBshLength tailBsLength",
)
LayerNormTiling = _tiling("LayerNormTiling", f"{_BSH} {_NORM} lastDimValueBack:f")
DeepNormTiling = _tiling("DeepNormTiling", f"{_BSH} {_NORM} lastDimValueBack:f")
GroupNormTiling = _tiling(
    "GroupNormTiling", f"n c hw g d hwAlignSize dhwAlignSize {_NORM} factor:f smallShape:b"
)
LayerNormSeparateTiling = _tiling(
    "LayerNormSeparateTiling",
    f"aLength rLength halfAddRepeatTimes rHeadLength k2Rec:f k2RRec:f {_STATISTICS} {_VARIANCE} {_ROUNDS} "
    "arCurLength aCurLength rValueBack:f",
)
BatchNormTiling = _tiling(
    "BatchNormTiling",
    f"originalBLength meanVarSize meanTmpTensorPos varianceTmpTensorPos {_THIRDS} inputTailSize inputTailPos "
    "meanVarTailSize meanVarTailPos bshCurLength shCurLength firstDimValueBack:f castHalfRepStride "
    "shCurLengthBlockNum castHalfOutRepStride",
)
LayerNormGradTiling = _tiling(
    "LayerNormGradTiling",
    f"stackBufferSize {_BSH} oneCalSize nohCalSize loopNum tailSize nohTailSize "
    + " ".join(
        f"{part}Pos {part}Size"
        for part in ("tmpTensorBSH", "pdVarTensor", "pdMeanTensor", "x1Tensor", "x2Tensor", "x3Tensor")
    )
    + " tmpTensorPos tmpTensorSize tmpTensor1Pos tmpTensor1Size tmpTensor2Pos tmpTensor2Size lastDimValueBack "
    "lastDimValueBackMulTwo",
)
LayerNormGradBetaTiling = _tiling(
    "LayerNormGradBetaTiling",
    f"stackBufferSize {_BSH} bshLength bsLength oneCalSize numberOfTmpBuf loopRound inputTailSize inputTailPos "
    "bsTailSize bshCurLength bsCurLength gammaTempTensorPos betaTempTensorPos inputDyTmpTensorPos "
    "resForGammaTmpTensorPos reserved",
)
TopkTiling = _tiling(
    "TopkTiling",
    "tmpLocalSize allDataSize innerDataSize sortRepeat mrgSortRepeat kAlignFourBytes kAlignTwoBytes maskOffset "
    "maskVreducev2FourBytes maskVreducev2TwoBytes mrgSortSrc1offset mrgSortSrc2offset mrgSortSrc3offset "
    "mrgSortTwoQueueSrc1Offset mrgFourQueueTailPara1 mrgFourQueueTailPara2 srcIndexOffset copyUbToUbBlockCount "
    "topkMrgSrc1MaskSizeOffset topkNSmallSrcIndexOffset vreduceValMask0 vreduceValMask1 vreduceIdxMask0 "
    "vreduceIdxMask1 " + " ".join(f"vreducehalfValMask{number}:h" for number in range(8)),
)
UnPadTiling = _tiling("UnPadTiling", f"srcHeight srcWidth {_BUFFERS}")
PadTiling = _tiling(
    "PadTiling",
    "srcHeight srcWidth srcOriWidth widthWithoutLastBlock blocksPerRow heightTiling heightFractal heightFractalTail "
    f"mainLoopOffset tailBlockOffset {_BUFFERS} widthFractalTailAlingned brcbTiling brcbFractal brcbFractalTail "
    "maxRepeatTimes brcbTilingRepeatTimes brcbTilingRepeatTimesTail brcbFractalTailRepeatTimes "
    "brcbFractalTailRepeatTimesTail reserved",
)
ConfusionTransposeTiling = _tiling(
    "ConfusionTransposeTiling", " ".join(f"param{number}" for number in range(18))
)

__all__ = [name for name in globals() if name.endswith("Tiling")]
