#include <iostream>

#ifdef ASCENDC_CPU_DEBUG
#include "tikicpulib.h"
extern "C" __global__ __aicore__ void fill(GM_ADDR out, GM_ADDR workspace, GM_ADDR tiling);
#endif

int main()
{
    uint8_t* const out = (uint8_t*)AscendC::GmAlloc(8);
    uint8_t* const workspace = (uint8_t*)AscendC::GmAlloc(8);
    uint8_t* const tiling = (uint8_t*)AscendC::GmAlloc(8);
    *(int64_t*)tiling = 100;
    const auto wrapped = [](GM_ADDR first, GM_ADDR second, GM_ADDR third) { ::fill(first, second, third); };
    for (const int key : {0, 1, 7, 8}) {
        ICPU_SET_TILING_KEY(key);
        ICPU_RUN_KF(wrapped, 1, out, workspace, tiling);
        std::cout << "key " << key << " gives " << *(int64_t*)out << std::endl;
    }
}
