#pragma once

#include <cstdint>

#include "ascendc/host_api/tiling/template_argument.h"

struct Echo {
    Echo() {}
    int64_t grid[2][2];
    float weights[2];
    bool flag;
};
struct Sizes {
    uint32_t length;
    uint16_t blocks;
};
struct SumListTiling : Sizes {
    char mode;
    Echo echo;
    Sizes others[2];
};

// As in projects for several architectures, the host sees other lists than the kernel.
#ifdef __CCE_AICORE__
#define STAGINGS 0, 1
#else
#define STAGINGS 0
#endif
#define MOST_TIMES 3U
ASCENDC_TPL_ARGS_DECL(SumList, ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, C_DT_INT32),
                      ASCENDC_TPL_UINT_DECL(TIMES, ASCENDC_TPL_4_BW, ASCENDC_TPL_UI_MIX, 1, 1, MOST_TIMES, 8),
                      ASCENDC_TPL_BOOL_DECL(STAGED, STAGINGS), );
ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_KERNEL_TYPE_SEL(ASCENDC_TPL_MIX_AIV_1_0),
                                     ASCENDC_TPL_DATATYPE_SEL(T, C_DT_FLOAT, C_DT_INT32),
                                     ASCENDC_TPL_UINT_SEL(TIMES, ASCENDC_TPL_UI_RANGE, 1, 1, 2),
                                     ASCENDC_TPL_BOOL_SEL(STAGED, STAGINGS)), );
