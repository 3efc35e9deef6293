// All the host functions of the high-level library.
#pragma once

#include "lib/matmul/matmul_tiling.h"
#include "npusim/library_host.h"
#include "register/tilingdata_base.h"
