"""The parameters of DataCopy and DataCopyPad."""

from npusim.api.declarations import cpp_enum, cpp_struct
from npusim.isa.copies.blocks import DataCopyParams
from npusim.isa.copies.enhanced import BlockMode, DataCopyEnhancedParams, DeqScale, pad_t
from npusim.isa.copies.fractals import Nd2NzParams, Nz2NdParamsFull
from npusim.isa.copies.padded import DataCopyExtParams, DataCopyPadExtParams, DataCopyPadParams
from npusim.isa.copies.slices import SliceInfo

cpp_enum(BlockMode, DeqScale)
cpp_enum(pad_t, scoped=False, namespace="")

cpp_struct(
    DataCopyParams,
    "uint16_t blockCount = 1, blockLen, srcStride|srcGap, dstStride|dstGap",
    "blockCount, blockLen, srcStride, dstStride",
)
cpp_struct(
    DataCopyExtParams,
    "uint16_t blockCount = 1; uint32_t blockLen; Wide<uint32_t, int64_t> srcStride, dstStride; uint32_t rsv",
    "blockCount, blockLen, srcStride, dstStride, rsv",
)
cpp_struct(
    DataCopyPadParams,
    "bool isPad; uint8_t leftPadding, rightPadding; uint64_t paddingValue",
    "isPad, leftPadding, rightPadding, paddingValue",
)
cpp_struct(
    DataCopyPadExtParams,
    "bool isPad; uint8_t leftPadding, rightPadding; dtype paddingValue",
    "isPad, leftPadding, rightPadding, paddingValue",
    template="typename dtype",
)
cpp_struct(
    DataCopyEnhancedParams,
    """BlockMode blockMode; DeqScale deqScale; uint64_t deqValue; uint8_t sidStoreMode; bool isRelu; pad_t padMode;
    uint64_t padValue, deqTensorAddr""",
    "blockMode, deqScale, deqValue, sidStoreMode, isRelu, padMode, padValue",
)
cpp_struct(
    Nd2NzParams,
    """uint16_t ndNum, nValue; Wide<uint16_t, uint32_t> dValue; Wide<uint16_t, uint64_t> srcNdMatrixStride, srcDValue;
    uint16_t dstNzC0Stride, dstNzNStride; Wide<uint16_t, uint32_t> dstNzMatrixStride""",
    "ndNum, nValue, dValue, srcNdMatrixStride, srcDValue, dstNzC0Stride, dstNzNStride, dstNzMatrixStride",
)
cpp_struct(
    Nz2NdParamsFull,
    "uint16_t ndNum = 1, nValue, dValue, srcNdMatrixStride = 1, srcNStride, dstDStride, dstNdMatrixStride = 1",
    "ndNum, nValue, dValue, srcNdMatrixStride, srcNStride, dstDStride, dstNdMatrixStride",
)
cpp_struct(
    SliceInfo,
    "uint32_t startIndex, endIndex = 31, stride, burstLen = 32, shapeValue",
    "startIndex, endIndex, stride, burstLen, shapeValue = 0",
)
