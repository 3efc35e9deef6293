// The 950's calls that only repack their arguments for another call: built-in loads and the bit-mode parameters.
#ifndef NPUSIM_ARCH3510_H
#define NPUSIM_ARCH3510_H

#include "npusim/tensors.h"

#if NPUSIM_ARCH == 3510

namespace npusim {

// Outside UB, an on-chip pointer is just an address in its buffer.
template <class T>
AscendC::LocalTensor<T> tensor_at(AscendC::TPosition position, uint64_t address)
{
    return call<AscendC::LocalTensor<T>>("npusim.ascendc.bridge.intrinsics:tensor_at", Dtype<T>(), position, address);
}

// The same as OnChip, for a cast to a `__ssbuf__` pointer. bridge/ssbuffer.py has this offset too.
struct InSsbuffer : OnChip {
    template <class T>
    InSsbuffer(const T& given) : OnChip(given)
    {
        address += address >> 32 ? 0 : 0xC0000000;
    }
};

}  // namespace npusim

#define NPUSIM_BUILT_IN_LOADS(name, position)                                                                   \
    template <class T>                                                                                          \
    void name(T* dst, T* src, uint16_t m, uint16_t k, uint8_t rows, uint8_t columns, int16_t from, uint16_t to, \
              bool transposes)                                                                                  \
    {                                                                                                           \
        AscendC::LoadData(npusim::tensor_at<T>(position, uint64_t(dst)),                                        \
                          npusim::tensor_at<T>(AscendC::TPosition::A1, uint64_t(src)),                          \
                          AscendC::LoadData2DParamsV2(m, k, rows, columns, from, to, transposes, 0));           \
    }                                                                                                           \
    template <class T, class... Fields>                                                                         \
    void name##_s4(T* dst, T* src, Fields... fields)                                                            \
    {                                                                                                           \
        name(dst, src, fields...);                                                                              \
    }                                                                                                           \
    inline void name##_mx(uint64_t dst, void* src, uint16_t x, uint16_t y, uint8_t rows, uint8_t length,        \
                          uint16_t from, uint16_t to)                                                           \
    {                                                                                                           \
        npusim::call("npusim.api.loads:load_mx_scales", npusim::tensor_at<uint8_t>(position, 16 * dst),         \
                     npusim::tensor_at<fp8_e8m0_t>(AscendC::TPosition::A1, uint64_t(src)),                      \
                     AscendC::LoadData2DMxParams(x, y, rows, length, from, to));                                \
    }
NPUSIM_BUILT_IN_LOADS(load_cbuf_to_ca, AscendC::TPosition::A2)
NPUSIM_BUILT_IN_LOADS(load_cbuf_to_cb, AscendC::TPosition::B2)
#undef NPUSIM_BUILT_IN_LOADS

namespace npusim {

// An instruction's fields as the chip takes them, in two words.
class Packed {
protected:
    uint64_t get(int word, int first, int width) const { return words_[word] >> first & ~0ULL >> (64 - width); }
    void set(int word, int first, int width, uint64_t value)
    {
        words_[word] ^= (get(word, first, width) ^ (value & ~0ULL >> (64 - width))) << first;
    }

#define NPUSIM_FIELD(type, name, word, first, width)               \
    void Set##name(type value) { set(word, first, width, value); } \
    type Get##name() const { return static_cast<type>(get(word, first, width)); }

public:
    NPUSIM_FIELD(uint64_t, Config0, 0, 0, 64)
    NPUSIM_FIELD(uint64_t, Config1, 1, 0, 64)

private:
    uint64_t words_[2] = {};
};

}  // namespace npusim

namespace AscendC {

struct Load2DBitModeParam : npusim::Packed {
    Load2DBitModeParam(const LoadData2DParamsV2& p = {})
    {
        SetMStartPosition(p.mStartPosition), SetKStartPosition(p.kStartPosition), SetMStep(p.mStep), SetKStep(p.kStep);
        SetSrcStride(p.srcStride), SetDstStride(p.dstStride), SetIfTranspose(p.ifTranspose);
    }
    NPUSIM_FIELD(uint32_t, MStartPosition, 0, 0, 16)
    NPUSIM_FIELD(uint32_t, KStartPosition, 0, 16, 16)
    NPUSIM_FIELD(uint16_t, MStep, 0, 32, 8)
    NPUSIM_FIELD(uint16_t, KStep, 0, 40, 8)
    NPUSIM_FIELD(int32_t, SrcStride, 1, 0, 16)
    NPUSIM_FIELD(uint16_t, DstStride, 1, 16, 16)
    void SetIfTranspose(bool transposes) { transposes_ = transposes; }
    bool GetIfTranspose() const { return transposes_; }

private:
    bool transposes_;
};

struct Load3DBitModeParam : npusim::Packed {
    template <class T = half>
    Load3DBitModeParam(const LoadData3DParamsV2<T>& p = {})
    {
        SetKExtension(p.kExtension), SetMExtension(p.mExtension), SetKStartPt(p.kStartPt), SetMStartPt(p.mStartPt);
        SetStrideW(p.strideW), SetStrideH(p.strideH), SetFilterW(p.filterW), SetFilterH(p.filterH);
        SetDilationFilterW(p.dilationFilterW), SetDilationFilterH(p.dilationFilterH), SetTranspose(p.enTranspose);
        SetFilterSizeW(p.filterSizeW), SetFilterSizeH(p.filterSizeH), SetFMatrixCtrl(p.fMatrixCtrl);
        SetChannelSize(p.channelSize);
    }
    NPUSIM_FIELD(uint16_t, KExtension, 0, 0, 16)
    NPUSIM_FIELD(uint16_t, MExtension, 0, 16, 16)
    NPUSIM_FIELD(uint16_t, KStartPt, 0, 32, 16)
    NPUSIM_FIELD(uint16_t, MStartPt, 0, 48, 16)
    NPUSIM_FIELD(uint8_t, StrideW, 1, 0, 6)
    NPUSIM_FIELD(uint8_t, StrideH, 1, 6, 6)
    NPUSIM_FIELD(uint8_t, FilterW, 1, 12, 8)
    NPUSIM_FIELD(uint8_t, FilterH, 1, 20, 8)
    NPUSIM_FIELD(uint8_t, DilationFilterW, 1, 28, 8)
    NPUSIM_FIELD(uint8_t, DilationFilterH, 1, 36, 8)
    NPUSIM_FIELD(bool, FilterSizeW, 1, 44, 1)
    NPUSIM_FIELD(bool, FilterSizeH, 1, 45, 1)
    NPUSIM_FIELD(bool, Transpose, 1, 46, 1)
    NPUSIM_FIELD(bool, FMatrixCtrl, 1, 47, 1)
    NPUSIM_FIELD(uint16_t, ChannelSize, 1, 48, 16)
};

struct SetFMatrixBitModeParams : npusim::Packed {
    template <class T = half>
    SetFMatrixBitModeParams(const LoadData3DParamsV2<T>& p = {})
    {
        SetL1H(p.l1H), SetL1W(p.l1W), SetPadList(p.padList);
    }
    NPUSIM_FIELD(uint16_t, L1H, 0, 0, 16)
    NPUSIM_FIELD(uint16_t, L1W, 0, 16, 16)
    void SetPadList(const uint8_t pads[4])
    {
        for (int side = 0; side < 4; ++side) {
            set(0, 32 + 8 * side, 8, pads[side]);
        }
    }
};

struct MmadBitModeParams : npusim::Packed {
    MmadBitModeParams(const MmadParams& p = {})
    {
        SetM(p.m), SetK(p.k), SetN(p.n), SetUnitFlag(p.unitFlag), SetDisableGemv(p.disableGemv);
        SetCmatrixSource(p.cmatrixSource), SetCmatrixInitVal(p.cmatrixInitVal);
    }
    NPUSIM_FIELD(uint16_t, M, 0, 0, 12)
    NPUSIM_FIELD(uint16_t, K, 0, 12, 12)
    NPUSIM_FIELD(uint16_t, N, 0, 24, 12)
    NPUSIM_FIELD(uint8_t, UnitFlag, 0, 55, 2)
    NPUSIM_FIELD(bool, DisableGemv, 0, 61, 1)
    NPUSIM_FIELD(bool, CmatrixSource, 0, 62, 1)
    NPUSIM_FIELD(bool, CmatrixInitVal, 0, 63, 1)

    operator MmadParams() const
    {
        MmadParams p(GetM(), GetN(), GetK(), GetUnitFlag(), GetCmatrixSource(), GetCmatrixInitVal());
        p.disableGemv = GetDisableGemv();
        return p;
    }
};
#undef NPUSIM_FIELD

// Unlike MmadParams, these never start from zero when there is a bias.
#define NPUSIM_BIASED(name)                                                                      \
    template <class T, class U, class S, class V>                                                \
    void name(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter, \
              const LocalTensor<V>& bias, MmadBitModeParams& params)                             \
    {                                                                                            \
        params.SetCmatrixInitVal(false);                                                         \
        name(dst, fm, filter, bias, MmadParams(params));                                         \
    }
NPUSIM_BIASED(Mmad)
NPUSIM_BIASED(MmadMx)
#undef NPUSIM_BIASED

template <TPosition, TPosition, class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const Load2DBitModeParam& p)
{
    LoadData(dst, src,
             LoadData2DParamsV2(p.GetMStartPosition(), p.GetKStartPosition(), p.GetMStep(), p.GetKStep(),
                                int16_t(p.GetSrcStride()), p.GetDstStride(), p.GetIfTranspose(), 0));
}

template <TPosition, TPosition, class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const Load3DBitModeParam& p)
{
    const uint64_t filters = p.GetStrideW() | p.GetStrideH() << 8 | (p.GetConfig1() >> 12 & 0xFFFFFFFF) << 16;
    LoadData(dst, src,
             LoadData3DParamsV2Pro(p.GetChannelSize(), p.GetTranspose(), false, p.GetFilterSizeW(), p.GetFilterSizeH(),
                                   p.GetFMatrixCtrl(), p.GetConfig0(), filters));
}

inline void* GetSsbufBaseAddr() { return npusim::InSsbuffer(0); }

// These only label the profiler's trace.
template <pipe_t, uint16_t>
void MarkStamp()
{
}
template <pipe_t>
void MarkStamp(uint16_t)
{
}

template <class T, class U = float, class Format = typename T::Format>
constexpr U Cast(T narrow)
{
    return static_cast<U>(static_cast<float>(narrow));
}

inline void SetFmatrix(const SetFMatrixBitModeParams& p, FmatrixMode mode)
{
    const auto pads = __builtin_bit_cast(std::array<uint8_t, 4>, uint32_t(p.GetConfig0() >> 32));
    SetFmatrix(p.GetL1H(), p.GetL1W(), pads.data(), mode);
}

}  // namespace AscendC

#endif
#endif
