// All the host functions of the high-level library.
#pragma once

#include "npusim/library_host.h"
#include "register/tilingdata_base.h"
