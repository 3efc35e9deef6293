// The configuration of a Matmul object, and the functions that make one at compile time.
#pragma once

#include "kernel_operator.h"
#include "kernel_tiling/kernel_tiling.h"
// The generated part needs the two above.
#include "npusim/generated/matmul.types.h"

constexpr uint32_t SHARED_CO1_BUFFER_SIZE = MatmulConfig{}.sharedCO1BufferSize;

enum class MatmulConfigMode { CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE };

// Each group of parameters overwrites its own fields of a configuration.
struct MatmulShapeParams {
    uint32_t singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK;

    constexpr void npusim_apply(MatmulConfig& to) const
    {
        to.singleCoreM = singleCoreM, to.singleCoreN = singleCoreN, to.singleCoreK = singleCoreK;
        to.basicM = basicM, to.basicN = basicN, to.basicK = basicK;
    }
};

struct MatmulQuantParams {
    bool isPerTensor, hasAntiQuantOffset;

    constexpr void npusim_apply(MatmulConfig& to) const
    {
        to.isPerTensor = isPerTensor, to.hasAntiQuantOffset = hasAntiQuantOffset;
    }
};

struct MatmulBatchParams {
    bool isNBatch;
    BatchMode batchMode;
    bool isBiasBatch = true;
    BatchOutMode bmmOutMode = SINGLE_BATCH;

    constexpr void npusim_apply(MatmulConfig& to) const
    {
        to.isNBatch = isNBatch, to.batchMode = batchMode, to.isBiasBatch = isBiasBatch, to.bmmOutMode = bmmOutMode;
    }
};

struct MatmulFuncParams {
    bool intrinsicsCheck, enVecND2NZ, enableDoubleCache, enableL1CacheUB;
    uint32_t doMTE2Preload;
    IterateOrder iterateOrder;
    ScheduleType scheduleType;
    bool enableReuse = true, enableUBReuse = false, isPartialOutput = false, isA2B2Shared = false;
    bool isEnableChannelSplit = false, enableKdimReorderLoad = false, enableL1BankConflictOptimise = false;
    bool enableRelu = false;
    DecompressionMode decompMode = DecompressionMode::DECOMP_NONE;

    constexpr void npusim_apply(MatmulConfig& to) const
    {
        to.intrinsicsCheck = intrinsicsCheck, to.enVecND2NZ = enVecND2NZ, to.enableDoubleCache = enableDoubleCache;
        to.enableL1CacheUB = enableL1CacheUB, to.doMTE2Preload = doMTE2Preload, to.iterateOrder = iterateOrder;
        to.scheduleType = scheduleType, to.enableReuse = enableReuse, to.enableUBReuse = enableUBReuse;
        to.isPartialOutput = isPartialOutput, to.isA2B2Shared = isA2B2Shared;
        to.isEnableChannelSplit = isEnableChannelSplit, to.enableKdimReorderLoad = enableKdimReorderLoad;
        to.enableL1BankConflictOptimise = enableL1BankConflictOptimise, to.enableRelu = enableRelu;
        to.decompMode = decompMode;
    }
};

struct MatmulBiasParams {
    bool enableSetBias = true;

    constexpr void npusim_apply(MatmulConfig& to) const { to.enableSetBias = enableSetBias; }
};

namespace npusim {

// What all templates have in common; `which` is the flag that names one.
constexpr MatmulConfig matmul_template(bool MatmulConfig::*which, bool long_rows, bool n_batch, bool by_vector,
                                       BatchMode batch_mode, bool unit_flag)
{
    MatmulConfig made{};
    made.*which = made.enableUBReuse = true;
    made.intrinsicsCheck = long_rows, made.isNBatch = n_batch, made.enVecND2NZ = by_vector;
    made.batchMode = batch_mode, made.enUnitFlag = unit_flag;
    return made;
}

}  // namespace npusim

constexpr MatmulConfig GetNormalConfig(bool intrinsicsLimit = false, bool batchLoop = false, bool isVecND2NZ = false,
                                       BatchMode bmmMode = BatchMode::BATCH_LESS_THAN_L1, bool isMsgReuse = true,
                                       IterateOrder iterateOrder = IterateOrder::UNDEF,
                                       ScheduleType scheduleType = ScheduleType::INNER_PRODUCT, bool enUnitFlag = true,
                                       bool enableMixDualMaster = false, BatchOutMode bmmOutMode = SINGLE_BATCH)
{
    auto made =
        npusim::matmul_template(&MatmulConfig::doNorm, intrinsicsLimit, batchLoop, isVecND2NZ, bmmMode, enUnitFlag);
    made.enableReuse = isMsgReuse, made.iterateOrder = iterateOrder, made.scheduleType = scheduleType;
    made.enableMixDualMaster = enableMixDualMaster, made.bmmOutMode = bmmOutMode;
    return made;
}

constexpr MatmulConfig GetMDLConfig(bool intrinsicsLimit = false, bool batchLoop = false, uint32_t doMTE2Preload = 0,
                                    bool isVecND2NZ = false, bool isPerTensor = false, bool hasAntiQuantOffset = false,
                                    bool enUnitFlag = false, bool isMsgReuse = true, bool enableUBReuse = true,
                                    bool enableL1CacheUB = false, bool enableMixDualMaster = false,
                                    bool enableKdimReorderLoad = false, bool enableL1BankConflictOptimise = false)
{
    auto made = npusim::matmul_template(&MatmulConfig::doMultiDataLoad, intrinsicsLimit, batchLoop, isVecND2NZ,
                                        BatchMode::NONE, enUnitFlag);
    MatmulQuantParams{isPerTensor, hasAntiQuantOffset}.npusim_apply(made);
    made.doMTE2Preload = doMTE2Preload, made.enableReuse = isMsgReuse, made.enableUBReuse = enableUBReuse;
    made.enableL1CacheUB = enableL1CacheUB, made.enableMixDualMaster = enableMixDualMaster;
    made.enableKdimReorderLoad = enableKdimReorderLoad;
    made.enableL1BankConflictOptimise = enableL1BankConflictOptimise;
    return made;
}

constexpr MatmulConfig GetSpecialMDLConfig(bool intrinsicsLimit = false, bool batchLoop = false,
                                           uint32_t doMTE2Preload = 0, bool isVecND2NZ = false,
                                           bool isPerTensor = false, bool hasAntiQuantOffset = false)
{
    auto made = GetMDLConfig(intrinsicsLimit, batchLoop, doMTE2Preload, isVecND2NZ, isPerTensor, hasAntiQuantOffset);
    made.doMultiDataLoad = false, made.doSpecialMDL = true;
    return made;
}

constexpr MatmulConfig GetBasicConfig(uint32_t basicM, uint32_t basicN, uint32_t basicK, bool intrinsicsLimit = false,
                                      bool batchLoop = false, BatchMode bmmMode = BatchMode::BATCH_LESS_THAN_L1)
{
    auto made = npusim::matmul_template(&MatmulConfig::doBasicBlock, intrinsicsLimit, batchLoop, false, bmmMode, false);
    MatmulShapeParams{0, 0, 0, basicM, basicN, basicK}.npusim_apply(made);
    return made;
}

constexpr MatmulConfig GetSpecialBasicConfig(uint32_t basicM, uint32_t basicN, uint32_t basicK, uint32_t singleCoreM,
                                             uint32_t singleCoreN, uint32_t singleCoreK, uint32_t stepM, uint32_t stepN,
                                             bool intrinsicsLimit = false, bool batchLoop = false,
                                             BatchMode bmmMode = BatchMode::BATCH_LESS_THAN_L1)
{
    auto made =
        npusim::matmul_template(&MatmulConfig::doSpecialBasicBlock, intrinsicsLimit, batchLoop, false, bmmMode, false);
    MatmulShapeParams{singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK}.npusim_apply(made);
    made.stepM = stepM, made.stepN = stepN;
    return made;
}

constexpr MatmulConfig GetIBShareNormConfig(bool intrinsicsLimit = false, bool batchLoop = false,
                                            bool isVecND2NZ = false, BatchMode bmmMode = BatchMode::BATCH_LESS_THAN_L1,
                                            bool isDoubleCache = false, bool enUnitFlag = true)
{
    auto made = npusim::matmul_template(&MatmulConfig::doIBShareNorm, intrinsicsLimit, batchLoop, isVecND2NZ, bmmMode,
                                        enUnitFlag);
    made.enableDoubleCache = isDoubleCache;
    return made;
}

constexpr MatmulConfig CFG_NORM = GetNormalConfig(), CFG_MDL = GetMDLConfig();
constexpr MatmulConfig CFG_IBSHARE_NORM = GetIBShareNormConfig(), MM_CFG_BB = GetBasicConfig(128, 128, 128);

template <MatmulConfigMode mode, class... Groups>
constexpr MatmulConfig GetMMConfig(const Groups&... groups)
{
    const MatmulConfig by_mode[] = {CFG_NORM, CFG_MDL, GetSpecialMDLConfig(), CFG_IBSHARE_NORM};
    MatmulConfig made = by_mode[static_cast<int>(mode)];
    (groups.npusim_apply(made), ...);
    return made;
}

struct MatmulApiStaticTiling : npusim::StaticTilingFields {
    MatmulConfig cfg = CFG_NORM;
};

namespace AscendC {

namespace Impl {
constexpr int32_t L1_SIZE = NPUSIM_L1_CAPACITY, QUEUE_DEPTH = 1;
}

constexpr MatmulConfig ToMatmulConfig(const MatmulConfig& config) { return config; }
constexpr MatmulConfig ToMatmulConfig(const MatmulApiStaticTiling& tiling) { return tiling.cfg; }

// The compile-time twin of get_matmul_api_tiling. The use of L1 stays at -1, and Init chooses it.
template <class A, class B, class C, class Bias>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config, int32_t l1Size = Impl::L1_SIZE)
{
    MatmulApiStaticTiling made;
    made.cfg = config;
    if (config.basicM && config.basicN && config.basicK) {
        made.baseM = config.basicM, made.baseN = config.basicN, made.baseK = config.basicK;
        made.isBias = config.enableSetBias;
    }
    if (config.singleCoreM && config.singleCoreN && config.singleCoreK) {
        made.M = made.singleCoreM = config.singleCoreM;
        made.N = made.singleCoreN = config.singleCoreN;
        made.Ka = made.Kb = made.singleCoreK = config.singleCoreK;
        made.stepM = made.stepN = 1;
        made.iterateOrder = 0, made.shareL1Size = l1Size;
    }
    return made;
}

// Kernels that include the library rely on these two, whose arguments are 16 bits wide in CANN too.
inline uint16_t CeilDiv(uint16_t value, uint16_t divisor) { return (value + divisor - 1) / divisor; }
inline uint16_t CeilAlign(uint16_t value, uint16_t unit) { return CeilDiv(value, unit) * unit; }

}  // namespace AscendC

namespace npusim {

// Sizes along M, N, K of A and K of B, from a tuple of three or four constants.
template <template <class...> class Tuple, class M, class N, class Ka, class... Kb>
constexpr std::array<int32_t, 4> matmul_sizes(const Tuple<M, N, Ka, Kb...>*)
{
    return {M::value, N::value, Ka::value, (Ka::value, ..., Kb::value)};
}

}  // namespace npusim

namespace AscendC {

template <class A, class B, class C, class Bias, class SingleShape, class L1Shape, class BaseShape>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config, int32_t l1Size = Impl::L1_SIZE)
{
    constexpr auto single = npusim::matmul_sizes(static_cast<SingleShape*>(nullptr));
    constexpr auto slab = npusim::matmul_sizes(static_cast<L1Shape*>(nullptr));
    constexpr auto base = npusim::matmul_sizes(static_cast<BaseShape*>(nullptr));
    if (!(slab[0] && slab[1] && slab[2] && slab[3])) {
        return GetMatmulApiTiling<A, B, C, Bias>(config, l1Size);
    }
    const auto tiles = [&](int axis) { return (slab[axis] + base[axis] - 1) / base[axis]; };
    MatmulConfig sized = config;
    MatmulShapeParams{single[0], single[1], single[2], base[0], base[1], base[2]}.npusim_apply(sized);
    MatmulApiStaticTiling made = GetMatmulApiTiling<A, B, C, Bias>(sized, l1Size);
    made.cfg = config, made.Kb = single[3];
    made.stepM = tiles(0), made.stepN = tiles(1), made.stepKa = tiles(2), made.stepKb = tiles(3);
    made.depthA1 = 2 * tiles(0) * tiles(2), made.depthB1 = 2 * tiles(1) * tiles(3);
    return made;
}

}  // namespace AscendC
