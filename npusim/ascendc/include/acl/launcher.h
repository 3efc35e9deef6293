// ACLRT_LAUNCH_KERNEL. The header aclrtlaunch_NAME.h, which CANN's build generates, is made from this.
#pragma once

#include "acl/acl.h"
#include "npusim/launch.h"

#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel

#define NPUSIM_DECLARE_LAUNCHER(kernel)                                                         \
    extern "C" uint32_t npusim_launch_##kernel(uint32_t, std::initializer_list<npusim::Loose>); \
    template <class... Arguments>                                                               \
    uint32_t aclrtlaunch_##kernel(uint32_t blocks, aclrtStream, const Arguments&... arguments)  \
    {                                                                                           \
        return npusim_launch_##kernel(blocks, {npusim::Loose(arguments)...});                   \
    }
