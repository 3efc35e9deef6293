// The calls of CANN's CPU twin. Its memory is the host's own, so a launch copies it to the device and back.
#pragma once

#include <cstdlib>
#include <map>

#include "acl/acl.h"
#include "kernel_operator.h"
#include "securec.h"

enum class KernelMode { MIX_MODE, AIC_MODE, AIV_MODE, MIX_AIC_1_1 };

namespace npusim {

struct SharedBlock {
    size_t size;
    char* device;
};
inline std::map<char*, SharedBlock> shared_blocks;

template <class T>
T to_device(T value)
{
    if constexpr (std::is_pointer_v<T>) {
        char* const address = (char*)value;
        auto block = shared_blocks.upper_bound(address);
        if (block != shared_blocks.begin() && size_t(address - (--block)->first) <= block->second.size) {
            return (T)(block->second.device + (address - block->first));
        }
    }
    return value;
}

template <class Kernel, class... Arguments>
void run_shared(Kernel kernel, int64_t blocks, Arguments... arguments)
{
    for (const auto& [host, block] : shared_blocks) {
        aclrtMemcpy(block.device, block.size, host, block.size, ACL_MEMCPY_HOST_TO_DEVICE);
    }
    static void* workspace = nullptr;
    if (!workspace) {
        aclrtMalloc(&workspace, AscendC::RESERVED_WORKSPACE, ACL_MEM_MALLOC_HUGE_FIRST);
    }
    twin().workspace = static_cast<uint8_t*>(workspace);
    kernel(to_device(arguments)...), launch(blocks);
    twin().workspace = nullptr;
    for (const auto& [host, block] : shared_blocks) {
        aclrtMemcpy(host, block.size, block.device, block.size, ACL_MEMCPY_DEVICE_TO_HOST);
    }
}

}  // namespace npusim

namespace AscendC {

using ::KernelMode;

inline void* GmAlloc(size_t size)
{
    char* const host = static_cast<char*>(calloc(size + 1, 1));
    void* device = nullptr;
    aclrtMalloc(&device, size, ACL_MEM_MALLOC_HUGE_FIRST);
    npusim::shared_blocks[host] = {size, static_cast<char*>(device)};
    return host;
}

inline void GmFree(void* host)
{
    if (const auto block = npusim::shared_blocks.extract(static_cast<char*>(host))) {
        aclrtFree(block.mapped().device);
        free(host);
    }
}

inline void SetKernelMode(KernelMode mode)
{
    const char* const types[] = {"MIX_AIC_1_2", "AIC_ONLY", "AIV_ONLY", "MIX_AIC_1_1"};
    npusim::call("npusim.ascendc.host.acl:set_kernel_mode", types[static_cast<int>(mode)]);
}

}  // namespace AscendC

#define ICPU_SET_TILING_KEY(tilingKey) npusim::twin() = {true, uint64_t(tilingKey), nullptr}
#define ICPU_RUN_KF(kernel, blocks, ...) \
    npusim::run_shared([&](auto... npusim_given) { kernel(npusim_given...); }, blocks, ##__VA_ARGS__)
