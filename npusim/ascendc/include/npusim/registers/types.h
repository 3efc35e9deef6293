// The registers, and the template arguments of their calls. api/regbase.py declares those that Python reads too.
#ifndef NPUSIM_REGISTERS_TYPES_H
#define NPUSIM_REGISTERS_TYPES_H

#include "npusim/registers/tape.h"

namespace AscendC {

template <class T>
struct Complex {
    using EleType = T;
    Complex() = default;
    template <class U, class = decltype(static_cast<T>(std::declval<U>()))>
    constexpr Complex(U real, T imag = 0) : real(real), imag(imag)
    {
    }
    constexpr bool operator==(const Complex& other) const { return real == other.real && imag == other.imag; }
    T real, imag;
};

enum class LogAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
using Log2Algo = LogAlgo;
using Log10Algo = LogAlgo;

namespace Reg {

using AscendC::ReduceType;
enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
enum class MaskDist { DIST_NORM, DIST_US, DIST_DS, DIST_PACK = DIST_US };
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class DataCopyMode { DATA_BLOCK_COPY };
enum class HighLowPart { LOWEST, HIGHEST };
enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
enum class GatherMaskMode { NO_STORE_REG, STORE_REG };
enum class HistogramsBinType { BIN0, BIN1 };
enum class HistogramsType { FREQUENCY, ACCUMULATE };
enum class PairReduce { SUM };

struct CastTrait {
    RegLayout layoutMode = RegLayout::UNKNOWN;
    SatMode satMode = SatMode::UNKNOWN;
    MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
    RoundMode roundMode = RoundMode::UNKNOWN;
};
constexpr CastTrait castTrait;

template <class Algo>
struct SpecificMode {
    MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
    Algo algo = Algo::INTRINSIC;
};
template <class Algo>
struct PreciseMode {
    MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
    bool precisionMode = false;
    Algo algo = Algo::INTRINSIC;
};
using ExpSpecificMode = SpecificMode<ExpAlgo>;
using LnSpecificMode = SpecificMode<LnAlgo>;
using LogSpecificMode = SpecificMode<LogAlgo>;
using Log2SpecificMode = LogSpecificMode;
using Log10SpecificMode = LogSpecificMode;
using DivSpecificMode = PreciseMode<DivAlgo>;
using SqrtSpecificMode = PreciseMode<SqrtAlgo>;

struct DefaultType {};
struct RegTrait {
    int REG_NUM = 1;
};
inline constexpr RegTrait RegTraitNumOne = {1}, RegTraitNumTwo = {2};

// Programs cast a reference to one of these to another, so all have one layout.
template <class T, const RegTrait& regTrait = RegTraitNumOne>
struct RegTensor;

template <class T>
struct RegTensor<T, RegTraitNumOne> {
    using ActualT = T;
    static constexpr RegTrait trait = RegTraitNumOne;
    static constexpr int REG_NUM = 1;
    npusim::registers::Value reg[1] = {};
};

// The low halves of the elements, or their real parts, and then the others.
template <class T>
struct RegTensor<T, RegTraitNumTwo> {
    using ActualT = T;
    static constexpr RegTrait trait = RegTraitNumTwo;
    static constexpr int REG_NUM = 2;
    npusim::registers::Value reg[2] = {};
};

struct MaskReg {
    using ActualT = bool;
    static constexpr int REG_NUM = 1;
    npusim::registers::Value reg[1] = {};
};

struct UnalignReg {
    npusim::registers::Value last = 0;  // the instruction that last filled it
};
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

struct AddrReg {
    int64_t offset = 0, step = 0;  // in bytes; the step is that of the innermost loop
};

}  // namespace Reg

namespace MicroAPI = Reg;

// The manual has none of these, but CANN's headers expose them and its samples use them.
#define NPUSIM_TRAIT(name, saturation, rounding)                                                                  \
    constexpr Reg::CastTrait name = {Reg::RegLayout::ZERO, Reg::SatMode::saturation, Reg::MaskMergeMode::ZEROING, \
                                     RoundMode::rounding};
NPUSIM_TRAIT(layoutZMrgZ, UNKNOWN, UNKNOWN)
NPUSIM_TRAIT(layoutZSatSMrgZ, SAT, UNKNOWN)
NPUSIM_TRAIT(layoutZMrgZRndR, UNKNOWN, CAST_RINT)
NPUSIM_TRAIT(layoutZMrgZRndA, UNKNOWN, CAST_ROUND)
NPUSIM_TRAIT(layoutZMrgZRndC, UNKNOWN, CAST_CEIL)
NPUSIM_TRAIT(layoutZMrgZRndF, UNKNOWN, CAST_FLOOR)
NPUSIM_TRAIT(layoutZMrgZRndZ, UNKNOWN, CAST_TRUNC)
NPUSIM_TRAIT(layoutZSatSMrgZRndR, SAT, CAST_RINT)
NPUSIM_TRAIT(layoutZSatSMrgZRndA, SAT, CAST_ROUND)
NPUSIM_TRAIT(LayoutZMrgZRndRSatS, SAT, CAST_RINT)
NPUSIM_TRAIT(LayoutZMrgZRndASatS, SAT, CAST_ROUND)
NPUSIM_TRAIT(LayoutZMrgZRndRSatNS, NO_SAT, CAST_RINT)
NPUSIM_TRAIT(LayoutZMrgZRndASatNS, NO_SAT, CAST_ROUND)

}  // namespace AscendC

using complex32 = AscendC::Complex<half>;
using complex64 = AscendC::Complex<float>;

#endif
