// The size and tiling functions of the high-level vector calls. Python answers each.
#pragma once

#include "graph/tensor.h"
#include "npusim/generated/library.types.h"
#include "npusim/generated/library_host.types.h"
#include "tiling/platform/platform_ascendc.h"

namespace AscendC {
using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;
struct TransDataConfig;
}  // namespace AscendC

#include "npusim/generated/library_host.calls.h"
