"""The parameters of the calls that only the 950 has."""

from npusim.api.declarations import cpp_enum, cpp_struct, cpp_text
from npusim.isa.copies.loop_mode import DataCopyMVType, LoopModeParams
from npusim.isa.copies.nddma import NdDmaConfig, NdDmaLoopInfo, NdDmaParams
from npusim.isa.copies.transposing import Dn2NzParams
from npusim.isa.cube.fixpipe_3510 import FixpipeParamsArch3510, Nz2DnParams, Nz2NdParams
from npusim.isa.load.registers import LoadDataRepeatParamWithStride
from npusim.isa.load.scales import LoadData2DMxParams
from npusim.isa.vector.params import BinaryConfig

cpp_enum(DataCopyMVType)

cpp_struct(
    Dn2NzParams,
    """uint16_t dnNum, nValue; uint32_t dValue; uint64_t srcDnMatrixStride, srcDValue;
    uint16_t dstNzC0Stride, dstNzNStride; uint32_t dstNzMatrixStride""",
    "dnNum, nValue, dValue, srcDnMatrixStride, srcDValue, dstNzC0Stride, dstNzNStride, dstNzMatrixStride",
)
cpp_struct(
    LoopModeParams,
    "uint32_t loop1Size, loop2Size; uint64_t loop1SrcStride, loop1DstStride, loop2SrcStride, loop2DstStride",
    "loop1Size, loop2Size, loop1SrcStride, loop1DstStride, loop2SrcStride, loop2DstStride",
)
cpp_struct(
    NdDmaConfig,
    "bool isNearestValueMode; uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad; bool ascOptimize",
    members="static constexpr uint16_t unsetPad = 0xFFFF;",
)
cpp_struct(
    NdDmaLoopInfo,
    """uint64_t loopSrcStride[dim]; uint32_t loopDstStride[dim], loopSize[dim];
    uint8_t loopLpSize[dim], loopRpSize[dim]""",
    template="uint8_t dim",
)
cpp_struct(NdDmaParams, "NdDmaLoopInfo<dim> loopInfo; T constantValue", template="typename T, uint8_t dim")
cpp_text("""
enum class PaddingMode : uint8_t { Normal, Compact };
constexpr NdDmaConfig kDefaultNdDmaConfig, kDefaultMultiCopyConfig;
using MultiCopyConfig = NdDmaConfig;
template <uint8_t dim> using MultiCopyLoopInfo = NdDmaLoopInfo<dim>;
template <typename T, uint8_t dim> using MultiCopyParams = NdDmaParams<T, dim>;
""")

cpp_struct(
    LoadData2DMxParams,
    "uint16_t xStartPosition, yStartPosition; uint8_t xStep, yStep; uint16_t srcStride, dstStride",
    "xStartPosition, yStartPosition, xStep, yStep, srcStride, dstStride",
)
cpp_struct(
    LoadDataRepeatParamWithStride,
    "uint16_t repeatStride; uint8_t repeatTime = 1, repeatMode; uint16_t dstStride",
    "repeatStride, repeatTime, repeatMode, dstStride",
)

cpp_struct(
    Nz2NdParams, "uint16_t ndNum = 1, srcNdStride; uint32_t dstNdStride", "ndNum, srcNdStride, dstNdStride"
)
cpp_struct(
    Nz2DnParams,
    "uint16_t dnNum = 1, srcNzMatrixStride; uint32_t dstDnMatrixStride; uint16_t srcNzC0Stride",
    "dnNum, srcNzMatrixStride, dstDnMatrixStride, srcNzC0Stride",
)
cpp_struct(
    FixpipeParamsArch3510,
    """uint16_t nSize, mSize, srcStride; uint32_t dstStride; QuantMode_t quantPre; uint64_t deqScalar; bool reluEn;
    uint8_t unitFlag, dualDstCtl; bool subBlockId;
    std::tuple_element_t<size_t(format), std::tuple<uint8_t, Nz2NdParams, Nz2DnParams>> params; bool isChannelSplit""",
    "nSize, mSize, srcStride, dstStride",
    template="CO2Layout format = CO2Layout::ROW_MAJOR",
)
cpp_text("""
template <CO2Layout format = CO2Layout::ROW_MAJOR>
struct FixpipeParamsC310 : FixpipeParamsArch3510<format> {
    using FixpipeParamsArch3510<format>::FixpipeParamsArch3510;
};
""")

cpp_struct(BinaryConfig, "int8_t scalarTensorIndex = 1")
cpp_text("""
constexpr BinaryConfig DEFAULT_BINARY_CONFIG;
struct BinaryDefaultType {};
using MutexID = uint8_t;
constexpr uint32_t VECTOR_REG_WIDTH = 256;
constexpr uint32_t GetVecLen() { return VECTOR_REG_WIDTH; }
""")
