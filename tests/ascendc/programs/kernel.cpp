// The older shape of a project: this file has the kernel, and main.cpp launches it.
#include "kernel_operator.h"

extern "C" __global__ __aicore__ void scale(GM_ADDR x, GM_ADDR y, float factor, uint32_t count)
{
    AscendC::GlobalTensor<float> xGm, yGm;
    xGm.SetGlobalBuffer((__gm__ float*)x);
    yGm.SetGlobalBuffer((__gm__ float*)y);
    const AscendC::LocalTensor<float> tile(AscendC::TPosition::VECIN, 0, count);
    AscendC::DataCopy(tile, xGm, count);
    AscendC::PipeBarrier<PIPE_ALL>();
    AscendC::Muls(tile, tile, factor * EXTRA, count);
    AscendC::PipeBarrier<PIPE_ALL>();
    AscendC::DataCopy(yGm, tile, 8);  // @store
}
