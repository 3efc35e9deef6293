// All that a file with device code sees before its first line. It is compiled once for each pass.
// Its headers need include guards, not `#pragma once`: the preprocessor is given only their macros.
#ifndef NPUSIM_PRELUDE_H
#define NPUSIM_PRELUDE_H

// Nearly every program includes these, and they take longer to compile than the program does.
#include <algorithm>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <limits>
#include <sstream>
#include <tuple>

// clang-format off
#include "npusim/dialect.h"
#include "npusim/launch.h"
#include "npusim/numbers.h"
#include "npusim/standard.h"
#include "npusim/constants.h"
#include "npusim/arguments.h"
#include "npusim/layout.h"
#include "npusim/generated/library.types.h"
#include "npusim/generated/kernel.types.h"
#include "npusim/traits.h"
#include "npusim/tensors.h"
#include "npusim/queues.h"
#include "npusim/generated/kernel.calls.h"
#include "npusim/library.h"
#include "npusim/system.h"
#include "npusim/intrinsics.h"
#if NPUSIM_ARCH == 2201
#include "npusim/builtins.h"
#endif
#include "npusim/undocumented.h"
#include "npusim/arch3510.h"
#include "npusim/families.h"
#include "npusim/registers/tape.h"
#if NPUSIM_ARCH == 3510
#include "npusim/registers/builtins.h"
#endif
// clang-format on

#endif
