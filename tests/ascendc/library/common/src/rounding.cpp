#include "rounding.h"

#include "util/math_util.h"

uint32_t WholeBlocks(uint32_t elements) { return Ops::Base::CeilAlign(elements, 8U); }
