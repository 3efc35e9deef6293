// The graph engine's element types, which host code uses to describe tensors.
#pragma once

#include "npusim/wire.h"
// The generated part needs the wire.
#include "npusim/generated/graph.types.h"
