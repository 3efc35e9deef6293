"""The other names under which programs include a header. Each becomes a generated file."""

from npusim.ascendc.signatures import choices

_OTHER_NAMES = {
    "kernel_operator.h": """
        {basic_api/|}kernel_{common|event|macros|tensor|tpipe|type|utils}.h
        {basic_api/|}kernel_{basic|cube|operator|prof_trace|vec}_intf.h
        {basic_api/|}kernel_operator_{atomic|block_sync|cache|common|data_copy|determine_compute_sync}_intf.h
        {basic_api/|}kernel_operator_{dump_tensor|fixpipe|limits|mm|proposal|scalar|set_atomic|sys_var|utils}_intf.h
        {basic_api/|}kernel_operator_vec_{bilinearinterpolation|binary|binary_scalar|brcb|cmpsel|createvecindex}_intf.h
        {basic_api/|}kernel_operator_vec_{duplicate|gather|gather_mask|mulcast|reduce|scatter|ternary_scalar}_intf.h
        {basic_api/|}kernel_operator_vec_{transpose|unary|vconv}_intf.h
        {basic_api/|}kernel_struct_{binary|brcb|data_copy|fixpipe|gather|mm|proposal|transpose|unary|vdeq}.h
        utils/debug/asc_{assert|dump|printf|time}.h
        utils/std/{algorithm|cmath|tuple|type_traits|utility}.h
        impl/dav_c220/kernel_operator_reg_others_impl.h
        {adv_api/|lib/}{kernel_api|index/arithprogression|filter/dropout|utils/init_global_memory|sort/sort|sort/topk}.h
        {adv_api/|lib/}activation/{geglu|gelu|logsoftmax|reglu|sigmoid|silu|simplesoftmax|swiglu|swish}.h
        {adv_api/|lib/}activation/softmax{|flash|flashv2|flashv3|grad}.h
        {adv_api/|lib/}math/{acos|acosh|asin|asinh|atan|atanh|axpy|ceil|clamp|cos|cosh|cumsum|digamma|erf|erfc|exp}.h
        {adv_api/|lib/}math/{floor|fmod|frac|hypot|lgamma|log|power|round|sign|sin|sinh|tan|tanh|trunc|where|xor}.h
        {adv_api/|lib/}normalization/{batchnorm|deepnorm|groupnorm|normalize|rmsnorm|welfordfinalize}.h
        {adv_api/|lib/}normalization/layernorm{|grad|gradbeta}.h
        {adv_api/|lib/}quantization/{ascend_|}{quant|dequant|antiquant}{|ize}.h
        {adv_api/|lib/}{pad/broadcast|pad/pad|select/selectwithbytesmask|transpose/confusion_transpose}.h
        {adv_api/|lib/}reduce/{mean|reduce|reduce_xor_sum|sum}.h
        utils/base/sys_{constants|macros}.h
    """,
    "tikicpulib.h": "{kern_fwk|stub_def|stub_fun}.h",
    "tiling/tiling_api.h": "adv_api/tiling_api.h",
    "aclnn/acl_meta.h": "aclnn/aclnn_base.h",
    "acl/acl.h": "acl/acl_{base|rt|op|op_compiler}.h {experiment/runtime/|}runtime/rt_ffts.h",
    "opdev/fp16_t.h": "{aclnn/|}opdev/bfloat16.h aclnn/opdev/fp16_t.h",
    "tiling/platform/platform_ascendc.h": "utils/tiling/platform/platform_ascendc.h",
    "lib/matmul_intf.h": "{lib/|adv_api/|}matmul/matmul_intf.h adv_api/matmul_intf.h",
    "lib/matmul/matmul.h": "{lib/matrix/|adv_api/|}matmul/matmul.h {lib|lib/matrix|adv_api}/matmul/matmul_client.h",
    "lib/matmul/tiling.h": """
        {lib/matrix|adv_api}/matmul/tiling.h {lib|adv_api}/matmul/{matmul_config|constant_tiling}.h
    """,
    "lib/matmul/matmul_tiling.h": """
        {tiling|adv_api}/matmul/matmul_tiling.h
        {lib|tiling|adv_api}/matmul/{bmm_tiling|matmul_tiling_base|matmul_tilingdata}.h
    """,
}


def alias_files() -> dict[str, str]:
    """The text of each, by its path."""
    return {
        path: f"#include <{header}>\n"
        for header, names in _OTHER_NAMES.items()
        for name in names.split()
        for path in choices(name)
    }
