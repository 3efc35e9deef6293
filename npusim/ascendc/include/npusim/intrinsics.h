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
inline void set_ffts_base_addr(uint64_t) {}
inline void set_mask_norm() { AscendC::SetMaskNorm(); }
inline void set_mask_count() { AscendC::SetMaskCount(); }
inline void set_vector_mask(uint64_t high, uint64_t low) { AscendC::SetVectorMask<half>(high, low); }
inline void set_atomic_none() { AscendC::SetAtomicNone(); }
inline void trap() { AscendC::Trap(); }

namespace AscendC {

template <pipe_t source, pipe_t destination>
struct TQueSync {
    void SetFlag(TEventID id) { ::set_flag(source, destination, id); }
    void WaitFlag(TEventID id) { ::wait_flag(source, destination, id); }
};

}  // namespace AscendC

#endif
