// What a core knows of itself, its workspace, printing and assertions.
#ifndef NPUSIM_SYSTEM_H
#define NPUSIM_SYSTEM_H

#include <cstdio>
#include <limits>

#include "npusim/constants.h"
#include "npusim/launch.h"

namespace npusim {

inline __BLOCK_LOCAL__ uint8_t* system_workspace = nullptr;

struct TilingKey {
    operator uint64_t() const
    {
        if (!twin().has_key && !twin().workspace) {
            call("npusim.ascendc.bridge.intrinsics:note_missing_key");
        }
        return twin().key;
    }
};

// A pointer is printed as the number that it is.
template <class T>
auto printable(const T& value)
{
    if constexpr (std::is_convertible_v<T, const char*>) {
        return static_cast<const char*>(value);
    } else if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<uint64_t>(value);
    } else if constexpr (std::is_enum_v<T>) {
        return static_cast<int64_t>(value);
    } else {
        return +value;
    }
}

template <class... Values>
[[noreturn]] void fail(const char* condition, const char* format = nullptr, const Values&... values)
{
    if (format) {
        call("npusim.api.debug:printf", format, printable(values)...);
    }
    call("npusim.ascendc.bridge.faults:failed_assertion", condition);
    leave_core();
}

}  // namespace npusim

// C++ runs ahead of the simulation, so a kernel's output goes through Python to keep its order.
template <class... Values>
int npusim_printf(const char* format, const Values&... values)
{
    npusim::call("npusim.api.debug:printf", format, npusim::printable(values)...);
    return 0;
}

namespace std {
using ::npusim_printf;
}

namespace AscendC {

using ::npusim_printf, ::printf;

template <class... Values>
void PRINTF(const char* format, const Values&... values)
{
    npusim_printf(format, values...);
}

inline int64_t GetBlockIdx() { return npusim::this_core().block; }
inline int64_t GetBlockNum() { return npusim::this_core().blocks; }
inline int64_t GetSubBlockIdx() { return npusim::this_core().sub_block; }
inline int64_t GetSubBlockNum() { return npusim::this_core().sub_blocks; }
inline int64_t GetTaskRatio() { return npusim::this_core().sub_blocks; }
inline int64_t GetTaskRation() { return GetTaskRatio(); }
inline uint32_t GetRuntimeUBSize() { return TOTAL_UB_SIZE; }

inline void Trap()
{
    npusim::call("npusim.api.system:trap");
    npusim::leave_core();
}

inline void SetSysWorkspaceForce(uint8_t* workspace)
{
    npusim::system_workspace = workspace;
    npusim::call("npusim.api.system:set_sys_workspace", workspace);
}
// An operator's entry has set it already, and gives the kernel only the user's part.
inline void SetSysWorkspace(uint8_t* workspace)
{
    if (!npusim::system_workspace) {
        SetSysWorkspaceForce(workspace);
    }
}
inline uint8_t* GetSysWorkSpacePtr()
{
    return npusim::system_workspace ? npusim::system_workspace : npusim::twin().workspace;
}
inline void SetSysWorkSpacePtr(uint8_t* workspace) { SetSysWorkspaceForce(workspace); }

// The user's part follows the system's. With no system workspace set, the argument is taken to start with one.
// The CPU twin keeps the two apart.
inline uint8_t* GetUserWorkspace(uint8_t* workspace)
{
    if (npusim::twin().workspace) {
        return workspace;
    }
    return (npusim::system_workspace ? npusim::system_workspace : workspace) + RESERVED_WORKSPACE;
}

// The hardware's cross-core flags need no set-up here, and launches do not overlap.
inline void SetSyncBaseAddr(uint64_t) {}
template <pipe_t = PIPE_MTE3, pipe_t = PIPE_FIX, bool = false>
void SetNextTaskStart()
{
}
template <bool = false>
void WaitPreTaskEnd()
{
}
template <int = 1>
void Nop()
{
}

enum class EngineType : int32_t { AIC = 1, AIV = 2 };
template <EngineType engine, auto function, class... Arguments>
void Async(Arguments... arguments)
{
    if constexpr (static_cast<int32_t>(engine) == g_coreType) {
        function(arguments...);
    }
}

template <class T>
struct NumericLimits {
#define NPUSIM_LIMIT(name, standard, half_bits, bfloat_bits)                                           \
    static constexpr T name()                                                                          \
    {                                                                                                  \
        if constexpr (std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>) {                      \
            return __builtin_bit_cast(T, uint16_t(std::is_same_v<T, half> ? half_bits : bfloat_bits)); \
        } else {                                                                                       \
            return std::numeric_limits<T>::standard;                                                   \
        }                                                                                              \
    }                                                                                                  \
    static void name(const LocalTensor<T>& tensor, uint32_t count) { Duplicate(tensor, name(), count); }
    NPUSIM_LIMIT(Max, max(), 0x7BFF, 0x7F7F)
    NPUSIM_LIMIT(Lowest, lowest(), 0xFBFF, 0xFF7F)
    NPUSIM_LIMIT(Min, min(), 0x0400, 0x0080)
    NPUSIM_LIMIT(Infinity, infinity(), 0x7C00, 0x7F80)
    NPUSIM_LIMIT(NegativeInfinity, infinity() * -1, 0xFC00, 0xFF80)
    NPUSIM_LIMIT(QuietNaN, quiet_NaN(), 0x7E00, 0x7FC0)
    NPUSIM_LIMIT(SignalingNaN, signaling_NaN(), 0x7D00, 0x7FA0)
    NPUSIM_LIMIT(DeNormMin, denorm_min(), 0x0001, 0x0001)
#undef NPUSIM_LIMIT
};

}  // namespace AscendC

namespace npusim {

// The macro covers every kernel of a library, also those with no workspace.
template <class T>
void divide_workspace(T& workspace)
{
    if constexpr (std::is_pointer_v<T> && !std::is_const_v<T>) {
        if (workspace) {
            AscendC::SetSysWorkspaceForce((uint8_t*)workspace);
            workspace = (T)AscendC::GetUserWorkspace((uint8_t*)workspace);
        }
    }
}

}  // namespace npusim

using AscendC::GetSysWorkSpacePtr, AscendC::PRINTF, AscendC::SetSysWorkSpacePtr;

// It is no macro, so that a build can define one of this name and fix the key.
constexpr npusim::TilingKey TILING_KEY_VAR;
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define TILING_KEY_LIST(first, second) (TILING_KEY_IS(first) || TILING_KEY_IS(second))
#define REGISTER_TILING_DEFAULT(...)
#define REGISTER_TILING_FOR_TILINGKEY(...)
#define REGISTER_NONE_TILING

#ifndef NPUSIM_HOST_PASS
#define printf npusim_printf
#endif

#include <assert.h>

#ifdef NPUSIM_HOST_PASS
#define ascendc_assert(condition, ...) assert(condition)
#else
#define ascendc_assert(condition, ...) ((condition) ? (void)0 : npusim::fail(#condition, ##__VA_ARGS__))
#endif

// These act only in the vendor's CPU twin, not on a chip.
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define ASCENDC_DEBUG_ASSERT(...)
#define KERNEL_LOG(...)

#endif
