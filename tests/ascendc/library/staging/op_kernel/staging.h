#pragma once

#include "kernel_operator.h"

template <typename T>
__aicore__ inline void Move(const AscendC::GlobalTensor<T>& to, const AscendC::GlobalTensor<T>& from,
                            const AscendC::LocalTensor<T>& through, uint32_t count)
{
    AscendC::DataCopy(through, from, count);
    AscendC::PipeBarrier<PIPE_ALL>();
    AscendC::DataCopy(to, through, count);  // the store
    AscendC::PipeBarrier<PIPE_ALL>();
}
