// Names that the manual leaves out, but that CANN's headers expose and production kernels use.
#ifndef NPUSIM_UNDOCUMENTED_H
#define NPUSIM_UNDOCUMENTED_H

using float16_t = half;
using float32_t = float;
#ifndef NPUSIM_HOST_PASS
#define __bf16 bfloat16_t
#endif
#define PRELOAD(lines) \
    {                  \
    }  // of the instruction cache, which npusim does not model

inline int64_t clz(uint64_t bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int64_t sff1(uint64_t bits) { return __builtin_ffsll(bits) - 1; }
inline int64_t sff0(uint64_t bits) { return sff1(~bits); }
inline int64_t bcnt1(uint64_t bits) { return __builtin_popcountll(bits); }
inline int64_t bcnt0(uint64_t bits) { return bcnt1(~bits); }

// These act only in the vendor's CPU twin.
#define ASCENDC_DEBUG_WARNING(...)
#define ASCENDC_CHECK_VALUE_RANGE(...)
#define ASCENDC_REPORT_NOT_SUPPORT(...)

namespace AscendC {

constexpr uint32_t ONE_BLOCK_SIZE = ONE_BLK_SIZE;
constexpr uint32_t DROPOUT_MODE_BYTE_MISALIGN = 1, DROPOUT_MODE_BYTE_ALIGN = 2, DROPOUT_MODE_BIT_ALIGN = 3;
constexpr uint32_t DROPOUT_MODE_BIT_MISALIGN = 4;
constexpr GatherMaskMode defaultGahterMaskMode = defaultGatherMaskMode;  // as older releases spell it

template <class... T>
struct Tuple {};

template <class T>
half GetScalarBitcodeToHalf(T bits)
{
    return GetScalarBitcodeValue<T, half>(bits);
}

enum class McgShfMode { SINGLE_DST_MODE, DUAL_DST_SPLIT_M, DUAL_DST_SPLIT_N, RESERVED };
namespace Impl {
constexpr FixpipeConfig CFG_ROW_MAJOR_UB = {CO2Layout::ROW_MAJOR, NPUSIM_ARCH == 3510};
constexpr FixpipeConfig CFG_NZ_UB = {CO2Layout::NZ, NPUSIM_ARCH == 3510};
}  // namespace Impl

namespace Std {
template <class T, class U>
using IsSame = is_same<T, U>;
}

inline void Load3DSetFMatrixCal(uint16_t height, uint16_t width, const uint8_t pads[4])
{
    SetFmatrix(height, width, pads, FmatrixMode::FMATRIX_LEFT);
}

#if NPUSIM_ARCH == 3510
enum class OverrideStrategy : uint8_t { USE_API, USE_GLOBAL };
template <OverrideStrategy strategy>
void SetSaturationStrategy()
{
    SetCtrlSpr<60, 60>(int64_t(strategy));
}
inline OverrideStrategy GetSaturationStrategy() { return OverrideStrategy(GetCtrlSpr<60, 60>()); }

// With these, n / divisor is (n + the high half of n * magic) >> shift.
template <class T>
void GetUintDivMagicAndShift(T& magic, T& shift, T divisor)
{
    using Wide = unsigned __int128;
    shift = 64 - clz(divisor - 1);
    magic = T((((Wide(1) << shift) - divisor) << 8 * sizeof(T)) / divisor + 1);
}
#endif

template <pipe_t pipe, uint8_t mode = 2>
void NotifyEvent(uint16_t flag)
{
    CrossCoreSetFlag<mode, pipe>(flag);
}
template <pipe_t pipe = PIPE_S, uint8_t mode = 0>
void WaitEvent(uint16_t flag)
{
    CrossCoreWaitFlag<mode, pipe>(flag);
}

struct AscendCUtils {
    static constexpr int32_t GetBitSize(int32_t bytes) { return bytes * ONE_BYTE_BIT_SIZE; }
    static constexpr int32_t GetC0Size() { return DEFAULT_C0_SIZE; }
    static constexpr int32_t GetC0Count(int32_t elementBytes) { return DEFAULT_C0_SIZE / elementBytes; }
    static constexpr int32_t GetDefaultBlockNum() { return DEFAULT_BLK_NUM; }
    static void SetOverflow(uint64_t overflows) { npusim::call("npusim.api.reset:set_overflow", overflows); }
    template <class T, bool sets = true, class... Mask>
    static void SetMask(Mask... mask)
    {
        if constexpr (sets && g_coreType != AIC) {
            SetVectorMask<T>(mask...);
        }
    }
    template <class T = void>
    static void SetMaskCount()
    {
        AscendC::SetMaskCount();
    }
    template <class T = void>
    static void SetMaskNorm()
    {
        AscendC::SetMaskNorm();
    }
    static void ResetMask() { AscendC::ResetMask(); }
};

// The first form of Fixpipe. Kernels keep it in branches for other cores, where it only has to compile.
template <class T = int32_t>
struct FixpipeParams {
    struct Ignored {
        template <class... Values>
        Ignored(const Values&...)
        {
        }
    };
    FixpipeParams(uint16_t = 1, uint16_t = 1, uint16_t = 0, uint32_t = 0) {}
    Ignored nz2ndParams, quantParams, reluEn, unitFlag, cburstNum, burstLen, srcStride, dstStride;
};
template <class To, class From, class T>
void Fixpipe(const To&, const From&, const FixpipeParams<T>&)
{
    npusim::call("npusim.ascendc.bridge.intrinsics:refuse", "Fixpipe with FixpipeParams in place of FixpipeParamsV220");
}

}  // namespace AscendC

#endif
