// The host's tiling classes for Matmul. Python holds each, and does the search.
#pragma once

#include <map>

#include "kernel_tiling/kernel_tiling.h"
#include "npusim/generated/matmul_host.types.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace matmul_tiling {

constexpr int32_t UINT8_BYTES = 1, INT8_BYTES = 1, FP16_BYTES = 2, FP32_BYTES = 4;
constexpr int32_t C0_SIZE = 16, C0_BYTE_SIZE = 32, BITS_PER_BYTE = 8;

inline const auto DTYPE_BYTE_TAB = [] {
    auto bytes = DTYPE_BIT_TAB;
    for (auto& entry : bytes) {
        entry.second = (entry.second + 7) / 8;
    }
    return bytes;
}();

struct SysTilingTempBufSize {
    int32_t ubSize = 0, l1Size = 0, l0cSize = 0;
};

struct PlatformInfo {
    platform_ascendc::SocVersion socVersion;
    uint64_t l1Size = 0, l0CSize = 0, ubSize = 0, l0ASize = 0, l0BSize = 0;
};

class MatmulApiTilingBase {
public:
    MatmulApiTilingBase(const MatmulApiTilingBase& other) { *this = other; }
    MatmulApiTilingBase& operator=(const MatmulApiTilingBase& other)
    {
        self_ = npusim::call<npusim::Object>("npusim.api.matmul.tiler.tilers:copy_of", other.self_);
        return *this;
    }
    virtual ~MatmulApiTilingBase() = default;
    npusim::Object npusim_self() const { return self_; }

    // clang-format off
    NPUSIM_METHODS_MatmulApiTiling

    int32_t SetBias(bool isBias = false) { return EnableBias(isBias); }
    // clang-format on
    void SetMatmulConfigParams(int32_t type = 1, bool cacheInL1 = false,
                               ScheduleType schedule = ScheduleType::INNER_PRODUCT,
                               MatrixTraverse traverse = MatrixTraverse::NOSET, bool byVector = false)
    {
        SetMatmulConfigParams(MatmulConfigParams(type, cacheInL1, schedule, traverse, byVector));
    }
    // These tilings keep no layout of L1 that would avoid conflicts of banks.
    bool EnableL1BankConflictOptimise() { return false; }

protected:
    MatmulApiTilingBase(const char* maker, const PlatformInfo& sizes) : self_(npusim::call<npusim::Object>(maker))
    {
        npusim::call("npusim.api.matmul.tiler.tilers:limit", self_, sizes.l1Size, sizes.l0CSize, sizes.ubSize,
                     sizes.l0ASize, sizes.l0BSize);
    }
    int32_t Triple(const char* getter, int32_t& first, int32_t& second, int32_t& third) const
    {
        int32_t found = -1;
        npusim::call(getter, self_, npusim::out(found), npusim::out(second), npusim::out(third));
        return found < 0 ? -1 : (first = found, 0);
    }

private:
    npusim::Object self_;
};

#define NPUSIM_TILER(name)                                                                                            \
    explicit name(const PlatformInfo& sizes) : MatmulApiTilingBase("npusim.api.matmul.tiler.tilers:" #name, sizes) {} \
    explicit name(const platform_ascendc::PlatformAscendC&) : name() {}                                               \
    name() : name(PlatformInfo{}) {}

class MatmulApiTiling : public MatmulApiTilingBase {
public:
    NPUSIM_TILER(MatmulApiTiling)
};

class BatchMatmulTiling : public MatmulApiTilingBase {
public:
    NPUSIM_TILER(BatchMatmulTiling)
    int32_t GetCoreNum(int32_t& dim, int32_t& mDim, int32_t& nDim, int32_t& batchCoreM, int32_t& batchCoreN)
    {
        batchCoreM = batchCoreN = 1;
        return Triple("npusim.api.matmul.tiler.tilers:BatchMatmulTiling.get_core_num", dim, mDim, nDim);
    }
};

class MultiCoreMatmulTiling : public MatmulApiTilingBase {
public:
    NPUSIM_TILER(MultiCoreMatmulTiling)
    // clang-format off
    NPUSIM_METHODS_MultiCoreMatmulTiling

    void SetSplitK(bool flag) { EnableMultiCoreSplitK(flag); }
    // clang-format on
    int32_t GetCoreNum(int32_t& dim, int32_t& mDim, int32_t& nDim)
    {
        return Triple("npusim.api.matmul.tiler.tilers:BatchMatmulTiling.get_core_num", dim, mDim, nDim);
    }
    int32_t GetSingleShape(int32_t& m, int32_t& n, int32_t& k)
    {
        return Triple("npusim.api.matmul.tiler.tilers:MultiCoreMatmulTiling.get_single_shape", m, n, k);
    }
};
#undef NPUSIM_TILER

}  // namespace matmul_tiling

#define NPUSIM_SPACE_QUERY(name)                                                               \
    inline int32_t name(const TCubeTiling& tiling, matmul_tiling::SysTilingTempBufSize& sizes) \
    {                                                                                          \
        sizes = {tiling.shareUbSize, tiling.shareL1Size, tiling.shareL0CSize};                 \
        return 0;                                                                              \
    }
NPUSIM_SPACE_QUERY(MatmulGetTmpBufSize)
NPUSIM_SPACE_QUERY(MatmulGetTmpBufSizeV2)
NPUSIM_SPACE_QUERY(MultiCoreMatmulGetTmpBufSize)
NPUSIM_SPACE_QUERY(MultiCoreMatmulGetTmpBufSizeV2)
NPUSIM_SPACE_QUERY(BatchMatmulGetTmpBufSize)
NPUSIM_SPACE_QUERY(BatchMatmulGetTmpBufSizeV2)
#undef NPUSIM_SPACE_QUERY
