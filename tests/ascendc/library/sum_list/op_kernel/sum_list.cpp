// total += TIMES * each tensor of the list, which may go through the workspace first.
#include "../staging/staging.h"
#include "kernel_operator_list_tensor_intf.h"
#include "sum_list_tiling.h"

using namespace AscendC;

template <typename T, uint32_t TIMES, bool STAGED>
__global__ __aicore__ void sum_list(GM_ADDR terms, GM_ADDR unused, GM_ADDR times, GM_ADDR total, GM_ADDR workspace,
                                    GM_ADDR tiling)
{
    static_assert(std::is_same_v<T, DTYPE_TERMS> && FORMAT_TOTAL == FORMAT_ND);
    static_assert((ORIG_DTYPE_TERMS == DT_INT32) == std::is_integral_v<T>);
    REGISTER_TILING_DEFAULT(Echo);
    REGISTER_TILING_FOR_TILINGKEY("(TILING_KEY_VAR >> 13) == 0", SumListTiling);
    GET_TILING_DATA(data, tiling);
    GET_TILING_DATA_MEMBER(SumListTiling, mode, mode, tiling);
    GET_TILING_DATA_PTR_WITH_STRUCT(SumListTiling, stored, tiling);
    COPY_TILING_WITH_STRUCT(Echo, stored->echo, echo);
    COPY_TILING_WITH_ARRAY(float, 2, stored->echo.weights, weights);
    assert(!unused && mode == data.mode && echo->flag == data.echo.flag && (*weights)[1] == data.echo.weights[1]);

    SetSysWorkspace(workspace);
    assert(GetUserWorkspace(workspace) == workspace);
    TPipe pipe;
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, UB_ELEMENTS * sizeof(T));
    GlobalTensor<T> term, staged, sum;
    term.SetGlobalBuffer(ListTensorDesc(terms).GetDataPtr<T>(GetBlockIdx()));
    staged.SetGlobalBuffer((__gm__ T*)workspace + GetBlockIdx() * data.length);
    sum.SetGlobalBuffer((__gm__ T*)total);
    if constexpr (STAGED) {
        Move(staged, term, buffer.Get<T>(), data.length);
    }
    SetAtomicAdd<T>();
    for (uint32_t time = 0; time < TIMES; ++time) {
        Move(sum, STAGED ? staged : term, buffer.Get<T>(), data.length);
    }
    SetAtomicNone();
}
