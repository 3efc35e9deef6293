// An operator's kernel with no project around it.
#include "ascendc/host_api/tiling/template_argument.h"
#include "kernel_operator.h"

ASCENDC_TPL_ARGS_DECL(Fill, ASCENDC_TPL_BOOL_DECL(unused, 0, 1));

struct FillTiling {
    int64_t value;
};

extern "C" __global__ __aicore__ void fill(GM_ADDR out, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(FillTiling);
    GET_TILING_DATA(data, tiling);
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    KERNEL_TASK_TYPE(7, KERNEL_TYPE_AIC_ONLY);
    __gm__ int64_t* const words = (__gm__ int64_t*)out;
    if (TILING_KEY_IS(1)) {
        const bool is_apart = GetSysWorkSpacePtr() && AscendC::GetUserWorkspace(workspace) == workspace;
        AscendC::WriteGmByPassDCache(words, data.value + is_apart);
    } else if (TILING_KEY_LIST(7, 8)) {
        AscendC::WriteGmByPassDCache(words, data.value * g_coreType);
    }
}
