// The Matmul library. With ASCENDC_CUBE_ONLY the cube cores make the calls; else the vector cores do.
#pragma once

#include "lib/matmul/matmul.h"

namespace npusim {

// The arguments are objects, each followed by its tiling; one object alone may go without.
inline bool register_matmuls(const void*) { return false; }
template <class Matmul, class... Others>
bool register_matmuls(const void* workspace, Matmul& object, const TCubeTiling* tiling, Others&&... others);
template <class Matmul>
bool register_matmuls(const void* workspace, Matmul& object)
{
#ifndef ASCENDC_CUBE_ONLY
    uses_vector();
#endif
    call("npusim.api.matmul.compiled:register", object.npusim_object(), static_cast<const uint8_t*>(workspace));
    return Matmul::npusim_is_served;
}
template <class Matmul, class... Others>
bool register_matmuls(const void* workspace, Matmul& object, const TCubeTiling* tiling, Others&&... others)
{
    register_matmuls(workspace, object);
    object.Init(tiling);
    register_matmuls(workspace, others...);
    return Matmul::npusim_is_served;
}

// True if this core's part is over.
template <class... Arguments>
bool start_matmuls(AscendC::TPipe*, const void* workspace, Arguments&&... arguments)
{
#ifdef ASCENDC_CUBE_ONLY
    if constexpr (g_coreType == AscendC::AIV) {
        return true;
    } else
#endif
    {
        const bool serves = register_matmuls(workspace, arguments...);
        if (serves) {
            call("npusim.api.matmul.compiled:serve");
        }
        return serves;
    }
}

}  // namespace npusim

namespace AscendC {

template <NPUSIM_MATMUL_PARAMETERS>
#ifdef ASCENDC_CUBE_ONLY
using Matmul = MatmulImpl<A, B, C, Bias, config, Callbacks, Policy>;
#else
using Matmul = MatmulClient<A, B, C, Bias, config, Callbacks, Policy>;
#endif

}  // namespace AscendC

#define REGIST_MATMUL_OBJ(...)                \
    if (npusim::start_matmuls(__VA_ARGS__)) { \
        return;                               \
    }
#define REGIST_MATMUL_OBJ_STATIC REGIST_MATMUL_OBJ
#define REGIST_CUBE_OBJ REGIST_MATMUL_OBJ
