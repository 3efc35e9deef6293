// The compiler's built-in functions that programs call beside the API.
#ifndef NPUSIM_INTRINSICS_H
#define NPUSIM_INTRINSICS_H

#include "npusim/system.h"

inline void pipe_barrier(pipe_t pipe) { npusim::call("npusim.api.sync:pipe_barrier", pipe); }

inline void set_flag(pipe_t source, pipe_t destination, int32_t id)
{
    npusim::call("npusim.ascendc.bridge.intrinsics:set_flag", source, destination, id);
}

inline void wait_flag(pipe_t source, pipe_t destination, int32_t id)
{
    npusim::call("npusim.ascendc.bridge.intrinsics:wait_flag", source, destination, id);
}

// Unlike GetBlockIdx, this is the same on all the cores of a block.
inline int64_t get_block_idx() { return AscendC::GetBlockIdx() / AscendC::GetSubBlockNum(); }
inline int64_t get_block_num() { return AscendC::GetBlockNum(); }
inline int64_t get_subblockid() { return AscendC::GetSubBlockIdx(); }
inline int64_t get_subblockdim() { return AscendC::GetSubBlockNum(); }
inline __BLOCK_LOCAL__ int64_t block_idx = 0, block_num = 0;
inline void set_ffts_base_addr(uint64_t) {}
inline void set_mask_norm() { AscendC::SetMaskNorm(); }
inline void set_mask_count() { AscendC::SetMaskCount(); }
inline void set_vector_mask(uint64_t high, uint64_t low) { AscendC::SetVectorMask<half>(high, low); }
inline void set_atomic_none() { AscendC::SetAtomicNone(); }
inline void set_padding(uint64_t bits)
{
    if (bits) {  // the model's register holds a number, not bits
        npusim::call("npusim.ascendc.bridge.intrinsics:refuse", "set_padding of anything but 0");
    }
    AscendC::SetLoadDataPaddingValue(0U);
}
template <class T>
void set_deqscale(T scale)
{
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
        npusim::call("npusim.ascendc.bridge.intrinsics:refuse", "set_deqscale of a word of bits");
    }
    AscendC::SetDeqScale(half(scale));
}
inline void set_nd_para(uint64_t bits) { AscendC::SetFixpipeNz2ndFlag(bits & 0xFFFF, bits >> 16 & 0xFFFF, bits >> 32); }
inline int64_t get_sys_cnt() { return AscendC::GetSystemCycle(); }
inline void icache_preload(int64_t length) { AscendC::ICachePreLoad(length); }
inline void trap() { AscendC::Trap(); }

// The message has the mode in bits 4 and 5, and the flag's id from bit 8.
inline void ffts_cross_core_sync(pipe_t pipe, uint64_t message)
{
    npusim::call("npusim.api.cross_core:cross_core_set_flag", message >> 8 & 15, message >> 4 & 3, pipe);
}
inline void wait_flag_dev(int64_t id) { AscendC::CrossCoreWaitFlag(id); }

enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
enum mem_dsb_t { DSB_ALL, DSB_DDR, DSB_UB, DSB_SEQ };
inline void dcci(const volatile void* address, uint64_t lines, uint64_t memory = CACHELINE_OUT)
{
    npusim::call("npusim.api.scalar:data_cache_clean_and_invalid", AscendC::CacheLine(lines), (uint8_t*)address,
                 AscendC::DcciDst(memory));
}
inline void dsb(mem_dsb_t memory) { npusim::call("npusim.api.scalar:data_sync_barrier", AscendC::MemDsbT(memory)); }

// The scalar unit has these. The empty pack lets a program's own templates of the same names win.
namespace npusim::scalars {
template <class T, class U, class... None>
constexpr auto min(T first, U second, None...) -> std::decay_t<decltype(first < second ? first : second)>
{
    return first < second ? first : second;
}
template <class T, class U, class... None>
constexpr auto max(T first, U second, None...) -> std::decay_t<decltype(first < second ? first : second)>
{
    return first < second ? second : first;
}
}  // namespace npusim::scalars
using namespace npusim::scalars;

namespace npusim {

inline void enter_kernel() { block_idx = get_block_idx(), block_num = get_block_num(); }

template <class T>
void dump_at(AscendC::TPosition position, T* address, uint32_t label, uint32_t count)
{
    using Element = std::remove_cv_t<T>;
    AscendC::DumpTensor(call<AscendC::LocalTensor<Element>>("npusim.ascendc.bridge.intrinsics:tensor_at",
                                                            Dtype<Element>(), position, uint32_t(uint64_t(address))),
                        label, count);
}

}  // namespace npusim

// A pointer tells GM from UB, but not L1 from L0C.
template <class T>
void asc_dump(T* address, uint32_t label, uint32_t count)
{
    npusim::call("npusim.ascendc.bridge.intrinsics:dump", uint64_t(address), npusim::Dtype<T>(), label, count);
}
template <class T>
void asc_dump_gm(T* address, uint32_t label, uint32_t count)
{
    asc_dump(address, label, count);
}
template <class T>
void asc_dump_ubuf(T* address, uint32_t label, uint32_t count)
{
    npusim::dump_at(AscendC::TPosition::VECCALC, address, label, count);
}
template <class T>
void asc_dump_l1buf(T* address, uint32_t label, uint32_t count)
{
    npusim::dump_at(AscendC::TPosition::A1, address, label, count);
}
template <class T>
void asc_dump_cbuf(T* address, uint32_t label, uint32_t count)
{
    npusim::dump_at(AscendC::TPosition::CO1, address, label, count);
}
inline void asc_prof_start() { AscendC::MetricsProfStart(); }
inline void asc_prof_stop() { AscendC::MetricsProfStop(); }
inline void asc_time_stamp(uint32_t label) { AscendC::PrintTimeStamp(label); }

// These mark a stretch of code for the vendor's simulator.
#define TRACE_START(...)
#define TRACE_STOP(...)

namespace AscendC {

template <pipe_t source, pipe_t destination>
struct TQueSync {
    void SetFlag(TEventID id) { ::set_flag(source, destination, id); }
    void WaitFlag(TEventID id) { ::wait_flag(source, destination, id); }
};

enum class PipeMode : uint8_t { SCALAR_MODE, MTE3_MODE, MAX };

template <PipeMode mode>
class GroupBarrier {
public:
    GroupBarrier(uint8_t* workspace, uint32_t arrivers, uint32_t waiters)
        : workspace_(workspace), arrivers_(arrivers), waiters_(waiters)
    {
        static_assert(mode == PipeMode::MTE3_MODE, "a GroupBarrier works only in MTE3_MODE");
    }
    void Arrive(uint32_t index) { meet(index, true); }
    void Wait(uint32_t index) { meet(index, false); }
    uint64_t GetWorkspaceLen() const { return 512 * std::max(arrivers_, waiters_); }

private:
    void meet(uint32_t index, bool arrives)
    {
        npusim::call("npusim.ascendc.bridge.intrinsics:meet_group", workspace_, arrivers_, waiters_, index, arrives);
    }
    uint8_t* workspace_;
    uint32_t arrivers_, waiters_;
};

}  // namespace AscendC

#endif
