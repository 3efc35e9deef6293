#include "kernel_operator.h"

extern "C" __global__ __aicore__ void count_up(GM_ADDR, GM_ADDR, GM_ADDR y, GM_ADDR, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    GET_TILING_DATA(data, tiling);
    for (uint32_t at = 0; at < data.length; ++at) {
        ((__gm__ int32_t*)y)[at] = SIGN * (data.cube.M + data.first + at * data.steps.step);
    }
}
