"""The parameters of Mmad and Fixpipe."""

from npusim.api.declarations import cpp_enum, cpp_struct, cpp_text
from npusim.isa.cube.conversions import QuantModes
from npusim.isa.cube.drain import CO2Layout
from npusim.isa.cube.fixpipe import DataCopyCO12DstParams, FixpipeConfig, FixpipeParamsV220
from npusim.isa.cube.mmad import MmadParams

cpp_enum(CO2Layout)
cpp_enum(QuantModes, name="QuantMode_t", scoped=False, namespace="")

cpp_struct(
    MmadParams,
    """uint16_t m, n, k; bool isBias; int32_t fmOffset; bool enSsparse, enWinogradA, enWinogradB; uint8_t unitFlag;
    bool kDirectionAlign, cmatrixSource, cmatrixInitVal = true, disableGemv""",
    "m, n, k, isBias, fmOffset, enSsparse, enWinogradA, enWinogradB",
    "m, n, k, unitFlag, cmatrixSource, cmatrixInitVal",
)
cpp_struct(
    FixpipeConfig,
    "CO2Layout format|layout; bool isToUB, enableFixVal",
    "format, isToUB = false, enableFixVal = false",
)
cpp_text("""
constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ}, CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR};
constexpr FixpipeConfig CFG_COLUMN_MAJOR = {CO2Layout::COLUMN_MAJOR};
enum class HF32Mode { DISABLE, ENABLE };
enum class HF32TransMode { NEAREST_EVEN, NEAREST_ZERO };
""")
cpp_struct(
    FixpipeParamsV220,
    """uint16_t nSize, mSize, srcStride; uint32_t dstStride; QuantMode_t quantPre; uint64_t deqScalar;
    uint16_t ndNum = 1, srcNdStride, dstNdStride; bool reluEn; uint8_t unitFlag; bool isChannelSplit""",
    "nSize, mSize, srcStride, dstStride, reluEn",
    """nSize, mSize, srcStride, dstStride, reluEn, quantPre, deqScalar, ndNum, srcNdStride, dstNdStride, unitFlag,
    isChannelSplit = false""",
)
cpp_text("using FixpipeParamsM300 = FixpipeParamsV220;")
cpp_struct(
    DataCopyCO12DstParams,
    """uint8_t sid; uint16_t nSize, mSize; uint32_t dstStride; uint16_t srcStride; uint8_t unitFlag, clipReluPre,
    eltWiseOp; QuantMode_t quantPre; uint8_t reluPre; bool channelSplit, nz2ndEn""",
    "nSize, mSize, dstStride, srcStride, quantPre, reluPre, channelSplit, nz2ndEn",
)
