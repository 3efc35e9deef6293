// The tiling structs of the high-level library.
#pragma once

#include "npusim/wire.h"
// The generated part needs the wire.
#include "npusim/generated/library.types.h"
