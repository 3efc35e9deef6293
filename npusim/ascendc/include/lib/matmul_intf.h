// The Matmul library. With ASCENDC_CUBE_ONLY the cube cores make the calls; else the vector cores do.
#pragma once

#include "lib/matmul/matmul.h"

namespace npusim {

// A vector core's use of its cube core, which lasts until the end of the scope.
class MatmulService {
public:
    // The arguments are objects, each followed by its tiling; one object alone may go without.
    template <class First, class... Others>
    MatmulService(AscendC::TPipe*, const void* workspace, First& first, Others&&... others)
    {
        Register(workspace, first, others...);
        if constexpr (First::npusim_is_served) {
            call("npusim.api.matmul.compiled:serve");
            has_served = true;
        } else if constexpr (!First::npusim_is_direct && !First::enableMixDualMaster) {
            client_ = first.npusim_object();
        }
    }
    ~MatmulService()
    {
        if (client_.handle) {
            call("npusim.api.matmul.setters:Setters._quit", client_);
        }
    }

    bool has_served = false;

private:
    static void Register(const void*) {}
    template <class Matmul>
    static void Register(const void* workspace, Matmul& object)
    {
        if constexpr (!Matmul::npusim_is_direct) {
            uses_vector();
            call("npusim.api.matmul.compiled:register", object.npusim_object(), static_cast<const uint8_t*>(workspace));
        }
    }
    template <class Matmul, class... Others>
    static void Register(const void* workspace, Matmul& object, const TCubeTiling* tiling, Others&&... others)
    {
        Register(workspace, object);
        object.Init(tiling);
        Register(workspace, others...);
    }

    Object client_;
};

}  // namespace npusim

namespace AscendC {

template <NPUSIM_MATMUL_PARAMETERS>
#ifdef ASCENDC_CUBE_ONLY
using Matmul = MatmulImpl<A, B, C, Bias, config, Callbacks, Policy>;
#else
using Matmul = MatmulClient<A, B, C, Bias, config, Callbacks, Policy>;
#endif

}  // namespace AscendC

#if !defined(ASCENDC_CUBE_ONLY)
#define REGIST_MATMUL_OBJ(...)                               \
    const npusim::MatmulService npusim_service(__VA_ARGS__); \
    if (npusim_service.has_served) {                         \
        return;                                              \
    }
#elif defined(NPUSIM_VECTOR_PASS)
#define REGIST_MATMUL_OBJ(...) return
#else
#define REGIST_MATMUL_OBJ(...) static_cast<void>(npusim::MatmulService(__VA_ARGS__))
#endif
#define REGIST_MATMUL_OBJ_STATIC REGIST_MATMUL_OBJ
#define REGIST_CUBE_OBJ REGIST_MATMUL_OBJ
