// Each block takes a range of rows, and works through it in tiles of `tileRows`.
#include "kernel_operator.h"

using namespace AscendC;

template <typename T, bool hasBias>
__aicore__ inline void ScaleRows(GM_ADDR x, GM_ADDR bias, GM_ADDR y, const RowScaleTilingData& tiling)
{
    const uint32_t columns = tiling.columns, share = (tiling.rows + GetBlockNum() - 1) / GetBlockNum();
    const uint32_t first = GetBlockIdx() * share, end = first + share < tiling.rows ? first + share : tiling.rows;
    if (first >= end) {
        return;
    }
    GlobalTensor<T> xGm, biasGm, yGm;
    xGm.SetGlobalBuffer((__gm__ T*)x);
    yGm.SetGlobalBuffer((__gm__ T*)y);

    TPipe pipe;
    TQue<TPosition::VECIN, 1> inputs;
    TQue<TPosition::VECOUT, 1> outputs;
    TBuf<TPosition::VECCALC> biasBuffer;
    pipe.InitBuffer(inputs, 2, tiling.tileRows * columns * sizeof(T));
    pipe.InitBuffer(outputs, 2, tiling.tileRows * columns * sizeof(T));
    pipe.InitBuffer(biasBuffer, columns * sizeof(T));
    LocalTensor<T> biasRow = biasBuffer.Get<T>();

    for (uint32_t row = first; row < end; row += tiling.tileRows) {
        const uint32_t rows = end - row < tiling.tileRows ? end - row : tiling.tileRows;
        LocalTensor<T> in = inputs.AllocTensor<T>();
        DataCopy(in, xGm[row * columns], rows * columns);
        inputs.EnQue(in);
        if (hasBias && row == first) {
            biasGm.SetGlobalBuffer((__gm__ T*)bias);
            DataCopy(biasRow, biasGm, columns);
#ifndef FORGET_THE_FLAG  // for docs/operators.md
            const event_t loaded = static_cast<event_t>(pipe.FetchEventID(HardEvent::MTE2_V));
            SetFlag<HardEvent::MTE2_V>(loaded);
            WaitFlag<HardEvent::MTE2_V>(loaded);
#endif
        }

        in = inputs.DeQue<T>();
        LocalTensor<T> out = outputs.AllocTensor<T>();
        Muls(out, in, static_cast<T>(tiling.scale), rows * columns);
        inputs.FreeTensor(in);
        PipeBarrier<PIPE_V>();
        for (uint32_t at = 0; hasBias && at < rows; ++at) {
            Add(out[at * columns], out[at * columns], biasRow, columns);
        }
        outputs.EnQue(out);

        out = outputs.DeQue<T>();
        DataCopy(yGm[row * columns], out, rows * columns);
        outputs.FreeTensor(out);
    }
}

extern "C" __global__ __aicore__ void row_scale(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    GET_TILING_DATA(tilingData, tiling);
    if (TILING_KEY_IS(0)) {
        ScaleRows<DTYPE_X, false>(x, bias, y, tilingData);
    } else if (TILING_KEY_IS(1)) {
        ScaleRows<DTYPE_X, true>(x, bias, y, tilingData);
    }
}
