// In an operator's host code, which g++ builds, CANN's header of this name brings a few names that projects use.
#pragma once

#include_next "tiling/tiling_api.h"

#ifndef __NPU_DEVICE__
namespace AscendC {
constexpr uint32_t BLOCK_CUBE = 16, ONE_BLK_SIZE = 32;
constexpr int32_t CUBE_MAX_SIZE = 256;
}  // namespace AscendC

namespace matmul_tiling {
using half = double;  // so sizeof(half) is 8 there, and some workspace sizes rest on that
}
#endif
