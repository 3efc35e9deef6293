// The words that Ascend C adds to C++.
#ifndef NPUSIM_DIALECT_H
#define NPUSIM_DIALECT_H

#include <cstdint>

// These stay in the text for toolchain/rewrite.py.
#define __global__ __global__
#define __vector__ __vector__
#define __cube__ __cube__
#define __ubuf__ __ubuf__
#define __ssbuf__ __ssbuf__
#define __simd_vf__ __simd_vf__
#define KERNEL_TASK_TYPE_DEFAULT(type) npusim_task_type(default, type)
#define KERNEL_TASK_TYPE(key, type) npusim_task_type(key, type)

// As address spaces these would break the copying of structs, so they are erased.
#define __gm__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __local_mem__ __ubuf__
#define __aicore__
#define __simd_callee__
#define __no_simd_vf_fusion__
#define __host__
#define __host_aicore__
#define __sync_alias__
#define __sync_noalias__
#define __check_sync_alias__
#define __disable_kernel_type_autoinfer__
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __inout_pipe__(...)
#define __forceinline__ inline
#define ASCENDC_AICORE
#define ASCENDC_HOST
#define ASCENDC_HOST_AICORE
#define GM_ADDR uint8_t*
#define UB_ADDR __ubuf__ uint8_t*
#define __BLOCK_LOCAL__ __attribute__((section("npusim_locals")))
#define ENABLE_FEATURE_FOR_COMPILE(feature, value)
#define ENABLE_DETERMINISTIC()
#define DEBUG_CODE(...)
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

enum KernelMetaType : uint8_t {
    KERNEL_TYPE_AIV_ONLY,
    KERNEL_TYPE_AIC_ONLY,
    KERNEL_TYPE_MIX_AIV_1_0,
    KERNEL_TYPE_MIX_AIC_1_0,
    KERNEL_TYPE_MIX_AIC_1_1,
    KERNEL_TYPE_MIX_AIC_1_2,
    KERNEL_TYPE_AICORE,
    KERNEL_TYPE_VECTORCORE,
    KERNEL_TYPE_MIX_AICORE,
    KERNEL_TYPE_MIX_VECTOR_CORE,
    KERNEL_TYPE_MAX,
};

namespace AscendC {
constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
}

#if defined(NPUSIM_CUBE_PASS)
#define SPLIT_CORE_CUBE
constexpr int32_t g_coreType = AscendC::AIC;
#elif defined(NPUSIM_VECTOR_PASS)
#define SPLIT_CORE_VEC
constexpr int32_t g_coreType = AscendC::AIV;
#else
constexpr int32_t g_coreType = AscendC::MIX;
#endif

#define ASCEND_IS_AIC constexpr(g_coreType == AscendC::AIC)
#define ASCEND_IS_AIV constexpr(g_coreType == AscendC::AIV)
#define ASCEND_IS_NOT_AIC constexpr(g_coreType != AscendC::AIC)
#define ASCEND_IS_NOT_AIV constexpr(g_coreType != AscendC::AIV)
#ifdef NPUSIM_HOST_PASS
#define ASCEND_IS_AICORE constexpr(false)
#else
#define ASCEND_IS_AICORE constexpr(true)
#endif

// A macro that a launch sets would be lost without a word if the source defined it again.
#define NPUSIM_TEXT(...) #__VA_ARGS__
#define NPUSIM_KEPT_MACRO(macro, ...)                                                 \
    static_assert(std::string_view(NPUSIM_SPELT(macro)) == NPUSIM_SPELT(__VA_ARGS__), \
                  "the source defines " #macro " itself; put #ifndef " #macro " around that");
#define NPUSIM_SPELT(...) NPUSIM_TEXT(__VA_ARGS__)

// The host object of a file carries its device code.
#define NPUSIM_UNIT(architecture)                                                                       \
    asm(".pushsection .rodata\nnpusim_unit_begin:\n.incbin \"unit\"\nnpusim_unit_end:\n.popsection");   \
    extern "C" __attribute__((visibility("hidden"))) const char npusim_unit_begin[], npusim_unit_end[]; \
    static const npusim::Unit npusim_unit = {npusim_unit_begin, npusim_unit_end, architecture};         \
    __attribute__((constructor(102))) static void npusim_add_unit() { npusim::add_unit(&npusim_unit); }

#endif
