// The figures of util/platform_util.h and op_kernel/platform_util.h.
#pragma once

#include <cstdint>

#ifndef __NPU_DEVICE__
#include "tiling/platform/platform_ascendc.h"
#endif

namespace Ops::Base {

// The host's take a context, and a kernel's take nothing.
template <class... Context>
constexpr uint32_t GetUbBlockSize(Context...)
{
    return 32;
}
template <class... Context>
constexpr uint32_t GetVRegSize(Context...)
{
    return 256;
}

#ifndef __NPU_DEVICE__
inline uint32_t GetAivCoreNum(const void*) { return platform_ascendc::PlatformAscendC(nullptr).GetCoreNumAiv(); }
inline uint32_t GetAicCoreNum(const void*) { return platform_ascendc::PlatformAscendC(nullptr).GetCoreNumAic(); }
inline uint32_t GetWorkspaceSize(const void*)
{
    return platform_ascendc::PlatformAscendC(nullptr).GetLibApiWorkSpaceSize();
}
inline uint32_t GetUbSize(const void*)
{
    uint64_t size = 0;
    platform_ascendc::PlatformAscendC(nullptr).GetCoreMemSize(platform_ascendc::CoreMemType::UB, size);
    return size;
}
#endif

}  // namespace Ops::Base
