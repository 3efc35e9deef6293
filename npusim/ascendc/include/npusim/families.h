// Enough of the families that npusim lacks for a program to mention them; see toolchain/families.py.
#ifndef NPUSIM_FAMILIES_H
#define NPUSIM_FAMILIES_H

#include "npusim/launch.h"

namespace npusim {

[[noreturn]] inline void refuse_family(const char* family)
{
    call<bool>("npusim.ascendc.toolchain.families:refuse", family);
    leave_core();
}

}  // namespace npusim

#if NPUSIM_ARCH == 3510

#define LAUNCH_BOUND(threads)

namespace cce {
struct dim3 {
    constexpr dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
    uint32_t x, y, z;
};
}  // namespace cce
using cce::dim3;

template <auto function, class... Arguments>
void asc_vf_call(dim3, Arguments...)
{
    npusim::refuse_family("the SIMT API");
}

namespace AscendC::Te {
struct Unused;
}

namespace AscendC::Simt {
using Dim3 = dim3;
template <auto function, class... Arguments>
void VF_CALL(const Arguments&...)
{
    npusim::refuse_family("the SIMT API");
}
}  // namespace AscendC::Simt

#endif
#endif
