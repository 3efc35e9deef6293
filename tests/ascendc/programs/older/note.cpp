#include "kernel_operator.h"

struct Tiling {
    int64_t added;
};

// It notes how far behind the system's workspace its own starts. Its name comes from CMake.
__global__ __aicore__ void NAME(GM_ADDR __restrict out, GM_ADDR __restrict__ workspace, Tiling tiling)
{
    AscendC::WriteGmByPassDCache((__gm__ int64_t*)out, workspace - GetSysWorkSpacePtr() + tiling.added);
}
