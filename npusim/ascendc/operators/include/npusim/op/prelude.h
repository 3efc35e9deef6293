// What every host file of an operator project sees before its first line. It is compiled once.
// Its headers need include guards, not `#pragma once`: the preprocessor is given only their macros.
#ifndef NPUSIM_OP_PRELUDE_H
#define NPUSIM_OP_PRELUDE_H

// CANN's headers bring these in, and projects rely on that.
#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

// clang-format off
#include "graph/tensor.h"
#include "npusim/op/facts.h"
#include "npusim/op/fields.h"
#include "npusim/op/secure.h"
#include "npusim/op/tensors.h"
#include "npusim/op/platform.h"
#include "npusim/op/contexts.h"
#include "npusim/op/registry.h"
#include "npusim/op/definition.h"
// clang-format on

namespace AscendC {
}

#endif
