#pragma once

#include <cstdint>

uint32_t WholeBlocks(uint32_t elements);
