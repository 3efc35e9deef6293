// The same kernel, launched as the vendor's CPU twin does.
#include <algorithm>
#include <cstdio>

#include "tikicpulib.h"

extern "C" __global__ __aicore__ void scale(GM_ADDR x, GM_ADDR y, float factor, uint32_t count);

int main()
{
    uint8_t *x = (uint8_t*)AscendC::GmAlloc(32), *y = (uint8_t*)AscendC::GmAlloc(32);
    ((float*)x)[7] = 3;
    AscendC::SetKernelMode(KernelMode::AIV_MODE);
    ICPU_RUN_KF(scale, 1, x, y, 2.0f, 8);
    std::printf("the twin gives %g\n", ((float*)y)[7]);
    const bool is_same = std::equal(x, x + 32, y);
    AscendC::GmFree(x);
    AscendC::GmFree(y);
    return is_same;
}
