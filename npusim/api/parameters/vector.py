"""The parameters of the vector unit's calls."""

from npusim.api.declarations import cpp_enum, cpp_struct, cpp_text
from npusim.api.vector.sorting import MrgSortSrcList
from npusim.isa.vector import params
from npusim.program.operands import Operand

cpp_enum(params.CMPMODE, params.MaskMode, params.ReduceOrder, params.TransposeType)
cpp_enum(params.RoundMode, lacking=["UNKNOWN"])
cpp_enum(params.SelMode, name="SELMODE")
cpp_enum(params.GatherMaskMode, aliases={"VERSION_V2": "DEFAULT"}, lacking=["VERSION_V1"])
cpp_text("constexpr GatherMaskMode defaultGatherMaskMode = GatherMaskMode::VERSION_V2;")

_RESERVED = "blockNumber, repeatStrideMode, strideSizeMode"
_UNUSED = "src0BlkStride, src1BlkStride, src0RepStride, src1RepStride"
_SPARE = f"uint8_t {_UNUSED}; bool repeatStrideMode, strideSizeMode"

cpp_struct(
    params.BinaryRepeatParams,
    """uint32_t blockNumber = 8; uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1, dstRepStride = 8,
    src0RepStride = 8, src1RepStride = 8; bool repeatStrideMode, strideSizeMode""",
    "dstBlkStride, src0BlkStride, src1BlkStride, dstRepStride, src0RepStride, src1RepStride",
    ignored=_RESERVED,
)
cpp_struct(
    params.UnaryRepeatParams,
    """uint32_t blockNumber = 8; uint16_t dstBlkStride = 1, srcBlkStride = 1; uint8_t dstRepStride = 8,
    srcRepStride = 8; bool repeatStrideMode, strideSizeMode, halfBlock""",
    "dstBlkStride, srcBlkStride, dstRepStride, srcRepStride, halfBlock = false",
    ignored=f"{_RESERVED}, halfBlock",
)
cpp_struct(
    params.BrcbRepeatParams,
    f"uint32_t blockNumber = 8; uint16_t dstRepStride = 8, dstBlkStride = 1; {_SPARE}",
    "dstBlkStride, dstRepStride",
    ignored=f"{_RESERVED}, {_UNUSED}",
)
cpp_struct(
    params.GatherRepeatParams,
    f"uint32_t blockNumber = 8; uint16_t dstRepStride = 8; uint8_t dstBlkStride = 1; {_SPARE}",
    "dstBlkStride, dstRepStride",
    ignored=f"{_RESERVED}, {_UNUSED}",
)
cpp_struct(
    params.CopyRepeatParams,
    "uint16_t dstStride, srcStride, dstRepeatSize = 8, srcRepeatSize = 8",
    "dstStride, srcStride, dstRepeatSize, srcRepeatSize",
)
cpp_struct(
    params.GatherMaskParams,
    "uint8_t src0BlockStride = 1; uint16_t repeatTimes, src0RepeatStride = 8; uint8_t src1RepeatStride = 8",
    "src0BlockStride, repeatTimes, src0RepeatStride, src1RepeatStride",
)
cpp_struct(
    params.TransDataTo5HDParams,
    "bool dstHighHalf, srcHighHalf; uint8_t repeatTimes = 1; uint16_t dstRepStride, srcRepStride",
    "dstHighHalf, srcHighHalf, repeatTimes, dstRepStride, srcRepStride",
)
cpp_struct(
    params.TransposeParamsExt,
    "uint16_t nSize, cSize, hSize, wSize; TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16",
    "nSize, cSize, hSize, wSize, transposeType",
)
cpp_struct(
    params.MrgSort4Info,
    "uint16_t elementLengths[4]; bool ifExhaustedSuspension; uint16_t validBit; uint8_t repeatTimes = 1",
    "elementLengths, ifExhaustedSuspension, validBit, repeatTimes",
)
cpp_struct(
    lambda vdeq_scale, vdeq_offset, vdeq_sign_mode: params.VdeqInfo(vdeq_scale, vdeq_offset, vdeq_sign_mode),
    "float vdeqScale[16]; int16_t vdeqOffset[16]; bool vdeqSignMode[16]",
    "vdeqScale, vdeqOffset, vdeqSignMode",
    name="VdeqInfo",
)


def _queues(src1: Operand, src2: Operand, src3: Operand, src4: Operand) -> MrgSortSrcList:
    return MrgSortSrcList(src1, src2, src3, src4)


cpp_struct(
    _queues,
    "LocalTensor<T> src1, src2, src3, src4",
    "src1, src2, src3, src4",
    name="MrgSortSrcList",
    template="typename T",
)
