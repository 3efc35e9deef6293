"""The parameters of the loads into L1, L0A and L0B."""

from npusim.api.declarations import cpp_enum, cpp_struct, cpp_text
from npusim.api.loads import FmatrixMode
from npusim.isa import load
from npusim.isa.load.registers import IsResetLoad3dConfig

cpp_enum(FmatrixMode, load.AippInputFormat)

cpp_struct(
    load.LoadData2DParams,
    "uint16_t startIndex, dstGap, srcStride; bool ifTranspose; uint8_t repeatTimes, sid, addrMode",
    "startIndex, repeatTimes, srcStride, sid, dstGap, ifTranspose, addrMode",
)
cpp_text("using LoadData2dParams = LoadData2DParams;")
cpp_struct(
    load.LoadData2DParamsV2,
    """uint32_t mStartPosition, kStartPosition; uint16_t mStep, kStep; int32_t srcStride; uint16_t dstStride;
    bool ifTranspose; uint8_t sid""",
    "mStartPosition, kStartPosition, mStep, kStep, srcStride, dstStride, ifTranspose, sid",
)
cpp_struct(
    load.LoadData2dTransposeParams,
    "uint16_t startIndex; uint8_t repeatTimes; uint16_t srcStride, dstGap, dstFracGap; uint8_t addrMode",
    "startIndex, repeatTimes, srcStride, dstGap, dstFracGap, addrMode = 0",
)
cpp_struct(
    load.LoadData2dTransposeParamsV2,
    "uint16_t startIndex; uint8_t repeatTimes; uint16_t srcStride, dstGap, dstFracGap, srcFracGap; uint8_t addrMode",
    "startIndex, repeatTimes, srcStride, dstGap, dstFracGap, srcFracGap, addrMode = 0",
)
cpp_struct(
    load.LoadData3DParamsV1,
    """uint8_t padList[4], strideW, strideH, filterW, filterH, dilationFilterW, dilationFilterH, jumpStride,
    repeatMode, repeatTime, cSize; T padValue; uint8_t fetchFilterW, fetchFilterH; uint16_t l1H, l1W, c1Index;
    int16_t leftTopW, leftTopH""",
    """padList, l1H, l1W, c1Index, fetchFilterW, fetchFilterH, leftTopW, leftTopH, strideW, strideH, filterW, filterH,
    dilationFilterW, dilationFilterH, jumpStride, repeatMode, repeatTime, cSize, padValue""",
    template="typename T",
)
cpp_struct(
    load.LoadData3DParamsV2,
    """uint8_t padList[4]; uint16_t l1H, l1W, channelSize, kExtension, mExtension, kStartPt, mStartPt;
    uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
    bool enTranspose, enSmallK; T padValue; bool filterSizeW, filterSizeH, fMatrixCtrl""",
    """padList, l1H, l1W, channelSize, kExtension, mExtension, kStartPt, mStartPt, strideW, strideH, filterW, filterH,
    dilationFilterW, dilationFilterH, enTranspose, enSmallK, padValue, filterSizeW = false, filterSizeH = false,
    fMatrixCtrl = false""",
    template="typename T",
)
cpp_struct(
    load.LoadData3DParamsV2Pro,
    """uint16_t channelSize; bool enTranspose, enSmallK, filterSizeW, filterSizeH, fMatrixCtrl;
    uint64_t extConfig, filterConfig = 0x10101010101""",
    "channelSize, enTranspose, enSmallK, filterSizeW, filterSizeH, fMatrixCtrl, extConfig, filterConfig",
)
cpp_struct(
    load.InitConstValueParams,
    "uint16_t repeatTimes, blockNum, dstGap; T initValue",
    "repeatTimes, blockNum, dstGap, initValue",
    "repeatTimes, initValue",
    template="typename T",
)
cpp_struct(
    load.LoadDataRepeatParam,
    "uint16_t repeatStride; uint8_t repeatTime = 1, repeatMode, reserved",
    "repeatStride, repeatTime, repeatMode",
)
cpp_struct(
    load.LoadImageToLocalParams,
    """uint16_t horizSize, vertSize, horizStartPos, vertStartPos, srcHorizSize; uint8_t topPadSize, botPadSize;
    uint16_t leftPadSize, rightPadSize; uint8_t sid""",
    "horizSize, vertSize, horizStartPos, vertStartPos, srcHorizSize, topPadSize, botPadSize, leftPadSize, rightPadSize",
)

cpp_struct(
    load.AippPaddingParams,
    "uint32_t paddingMode; T paddingValueCh0, paddingValueCh1, paddingValueCh2, paddingValueCh3",
    template="typename T",
)
cpp_struct(load.AippSwapParams, "bool isSwapRB, isSwapUV, isSwapAX")
cpp_struct(load.AippSingleLineParams, "bool isSingleLineCopy")
cpp_struct(
    load.AippDataTypeConvParams,
    """uint8_t dtcMeanCh0, dtcMeanCh1, dtcMeanCh2; half dtcMinCh0, dtcMinCh1, dtcMinCh2, dtcVarCh0 = 1, dtcVarCh1 = 1,
    dtcVarCh2 = 1; uint32_t dtcRoundMode""",
)
cpp_struct(load.AippChannelPaddingParams, "uint32_t cPaddingMode; T cPaddingValue", template="typename T")
cpp_struct(
    load.AippColorSpaceConvParams,
    """bool isEnableCsc; int16_t cscMatrixR0C0, cscMatrixR0C1, cscMatrixR0C2, cscMatrixR1C0, cscMatrixR1C1,
    cscMatrixR1C2, cscMatrixR2C0, cscMatrixR2C1, cscMatrixR2C2; uint8_t cscBiasIn0, cscBiasIn1, cscBiasIn2,
    cscBiasOut0, cscBiasOut1, cscBiasOut2""",
)
cpp_struct(
    load.AippParams,
    """AippPaddingParams<dtype> paddingParams; AippSwapParams swapParams; AippSingleLineParams singleLineParams;
    AippDataTypeConvParams dtcParams; AippChannelPaddingParams<dtype> cPaddingParams;
    AippColorSpaceConvParams cscParams""",
    template="typename dtype",
)
cpp_struct(IsResetLoad3dConfig, "bool isSetFMatrix = true, isSetPadding = true", "isSetFMatrix, isSetPadding")
cpp_text("constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG = {true, true};")
