// Small helpers that come with the Matmul library. The manual has none of them, but kernels use them.
#pragma once

#include "kernel_operator.h"

namespace AscendC {

inline void clearWorkspace(uint8_t*) {}  // the library's messages do not lie there in npusim

#define NPUSIM_ROUNDING(name, result) \
    template <class T>                \
    constexpr T name(T value, T step) \
    {                                 \
        return step ? result : 0;     \
    }
NPUSIM_ROUNDING(Ceil, (value + step - 1) / step)
NPUSIM_ROUNDING(CeilT, Ceil<T>(value, step))
NPUSIM_ROUNDING(CeilAlign, Ceil<T>(value, step) * step)
NPUSIM_ROUNDING(CeilAlignT, CeilAlign(value, step))
NPUSIM_ROUNDING(Align, CeilAlign(value, step))
NPUSIM_ROUNDING(AlignDown, value - value % step)
#undef NPUSIM_ROUNDING

constexpr bool PhyPosIsGM(TPosition at) { return at == TPosition::GM || at == TPosition::CO2; }
constexpr bool PhyPosIsL0C(TPosition at) { return at == TPosition::CO1; }
constexpr bool PhyPosIsL1(TPosition at)
{
    return at == TPosition::A1 || at == TPosition::B1 || at == TPosition::C1 || at == TPosition::TSCM;
}
constexpr bool PhyPosIsUB(TPosition at)
{
    return at == TPosition::VECIN || at == TPosition::VECOUT || at == TPosition::VECCALC;
}

// The elements in a block of 32 B.
template <class T>
constexpr int32_t AuxGetC0Size()
{
    return 256 / npusim::BITS<T>;
}

// The type in which products of T add up.
template <class T>
struct GetMmDstType {
    using Type = std::conditional_t<std::is_integral_v<T> || std::is_same_v<T, int4b_t>, int32_t, float>;
};

}  // namespace AscendC
