// The 950's register API. The first template parameters of most calls only repeat the registers' own types.
#ifndef NPUSIM_REGISTERS_API_H
#define NPUSIM_REGISTERS_API_H

// A vector function makes a call for every 256 B, and these touch no device memory.
#pragma clang attribute push(__attribute__((no_sanitize("thread", "coverage"))), apply_to = function)

#include "npusim/registers/lowering.h"

#define __VEC_SCOPE__ if (const npusim::registers::Scope npusim_scope; true)

template <auto function, class... Arguments>
void asc_vf_call(Arguments&&... arguments)
{
    if constexpr (g_coreType != AscendC::AIC) {
        __VEC_SCOPE__ { function(arguments...); }
    }
}

namespace AscendC {

using ::asc_vf_call;

template <auto function, class... Arguments>
void VF_CALL(Arguments&&... arguments)
{
    asc_vf_call<function>(arguments...);
}

namespace Reg {

namespace tape = npusim::registers;

#define NPUSIM_NAMED(present, earlier) present
#include "npusim/registers/renamed.h"
#undef NPUSIM_NAMED
#define NPUSIM_NAMED(present, earlier) earlier
#include "npusim/registers/renamed.h"
#undef NPUSIM_NAMED

// Masks and addresses.
template <class T, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne>
MaskReg CreateMask()
{
    return {{tape::emit({__func__, "pattern", tape::RAW<sizeof(T) / trait.REG_NUM>, int64_t(pattern)})}};
}

template <class T, const RegTrait& trait = RegTraitNumOne>
MaskReg UpdateMask(uint32_t& count)
{
    constexpr uint32_t lanes = tape::WIDTH * trait.REG_NUM / sizeof(T);
    const uint32_t taken = count < lanes ? count : lanes;
    count -= taken;
    return {{tape::emit_at({__func__, "first", tape::RAW<sizeof(T) / trait.REG_NUM>}, {nullptr, nullptr, taken})}};
}

template <class = DefaultType, int16_t offset, class U>
void MaskGenWithRegTensor(MaskReg& dst, U& src)
{
    constexpr int64_t lanes = tape::WIDTH / tape::BYTES<U>;
    static_assert(offset >= 0 && offset * lanes < 8 * tape::WIDTH, "the offset lies outside the register");
    dst.reg[0] = tape::emit({__func__, "bits_to_mask", "uint8", lanes | offset * lanes << 16}, 0, src.reg[0]);
}

template <class T>
MaskReg MoveMask()
{
    const auto word = [](int at) { return tape::constant(npusim::call<uint64_t>("npusim.api.regbase:mask_word", at)); };
    const tape::Value low = word(0), words = tape::emit({nullptr, "interleave", "uint64"}, 0, low, word(1));
    return {{tape::emit({__func__, "bits_to_mask", "uint8", tape::WIDTH / sizeof(T)}, 0, words)}};
}

template <class T>
AddrReg CreateAddrReg(uint16_t index, uint32_t stride)
{
    const int64_t step = int32_t(stride) * int64_t(sizeof(T));
    return {index * step, step};
}
template <class T, class... Inner>
AddrReg CreateAddrReg(uint16_t index, uint32_t stride, Inner... inner)
{
    static_assert(sizeof...(inner) <= 6, "an AddrReg follows at most four loops");
    const AddrReg rest = CreateAddrReg<T>(inner...);
    return {CreateAddrReg<T>(index, stride).offset + rest.offset, rest.step};
}

template <MemType before, MemType after>
void LocalMemBar()
{
    tape::emit_at({__func__, "barrier", "uint8", int64_t(before)}, {nullptr, nullptr, int64_t(after)});
}

template <SpecialPurposeReg>
void ClearSpr()
{
    tape::squeezed(true);
}

template <class T = DefaultType, class U>
void Load(U& dst, T* src)
{
    tape::emit({__func__, "prime"});
    tape::load({__func__, "load_unaligned"}, dst, src);
}

template <class T = DefaultType, class U>
void Store(T* dst, U& src, uint32_t count = tape::WIDTH / tape::BYTES<U>)
{
    UnalignReg held;
    tape::store_unaligned(__func__, dst, src, held, count * sizeof(T));
    tape::flush(__func__, held);
}

// Element by element.
#define NPUSIM_UNARY(call, name)                                                                      \
    template <class = DefaultType, auto mode = MaskMergeMode::ZEROING, class U>                       \
    void call(U& dst, U& src, const MaskReg& mask)                                                    \
    {                                                                                                 \
        constexpr bool precise = tape::keeps_subnormals(mode);                                        \
        tape::compute<tape::merge_mode(mode)>({#call, name, tape::TYPE<U>, precise}, dst, mask, src); \
    }
#define NPUSIM_BINARY(call, name)                                                                      \
    template <class = DefaultType, auto mode = MaskMergeMode::ZEROING, class U>                        \
    void call(U& dst, U& a, U& b, const MaskReg& mask)                                                 \
    {                                                                                                  \
        constexpr bool precise = tape::keeps_subnormals(mode);                                         \
        tape::compute<tape::merge_mode(mode)>({#call, name, tape::TYPE<U>, precise}, dst, mask, a, b); \
    }
#define NPUSIM_WITH_SCALAR(call, name, ...)                                                       \
    template <class = DefaultType, class U, MaskMergeMode mode = MaskMergeMode::ZEROING, class S> \
    void call(S& dst, S& src, U scalar, const MaskReg& mask)                                      \
    {                                                                                             \
        using T = typename S::ActualT;                                                            \
        tape::compute<mode>({#call, name, tape::TYPE<S>}, dst, mask, src, __VA_ARGS__);           \
    }
#define NPUSIM_SHIFTS(call, name)                                                                                      \
    NPUSIM_WITH_SCALAR(call##s, name, tape::Scalar<T>(std::min<uint16_t>(scalar, 64)))                                 \
    template <class = DefaultType, class = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, class S, class V> \
    void call(S& dst, S& src, V& bits, const MaskReg& mask)                                                            \
    {                                                                                                                  \
        tape::compute<mode>({#call, name, tape::TYPE<S>}, dst, mask, src, bits);                                       \
    }

NPUSIM_UNARY(Abs, "abs")
NPUSIM_UNARY(Neg, "neg")
NPUSIM_UNARY(Not, "not")
NPUSIM_UNARY(Relu, "relu")
NPUSIM_UNARY(Exp, "exp")
NPUSIM_UNARY(Sqrt, "sqrt")
NPUSIM_UNARY(Ln, "ln")
NPUSIM_UNARY(Log, "ln")
NPUSIM_UNARY(Log2, "log2")
NPUSIM_UNARY(Log10, "log10")
NPUSIM_BINARY(Add, "add")
NPUSIM_BINARY(Sub, "sub")
NPUSIM_BINARY(Mul, "mul")
NPUSIM_BINARY(Div, "div")
NPUSIM_BINARY(Max, "max")
NPUSIM_BINARY(Min, "min")
NPUSIM_BINARY(And, "and")
NPUSIM_BINARY(Or, "or")
NPUSIM_BINARY(Xor, "xor")
NPUSIM_BINARY(Prelu, "prelu")
NPUSIM_WITH_SCALAR(Adds, "add", tape::Scalar<T>(scalar))
NPUSIM_WITH_SCALAR(Muls, "mul", tape::Scalar<T>(scalar))
NPUSIM_WITH_SCALAR(Maxs, "max", tape::Scalar<T>(scalar))
NPUSIM_WITH_SCALAR(Mins, "min", tape::Scalar<T>(scalar))
NPUSIM_WITH_SCALAR(LeakyRelu, "prelu", tape::Scalar<T>(scalar))
NPUSIM_WITH_SCALAR(Axpy, "multiply_add", tape::Scalar<T>(scalar), dst)
NPUSIM_SHIFTS(ShiftLeft, "shift_left")
NPUSIM_SHIFTS(ShiftRight, "shift_right")

template <class = DefaultType, class = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, class S, class T,
          const RegTrait& trait>
void Abs(S& dst, RegTensor<Complex<T>, trait>& src, const MaskReg& mask)
{
    tape::compute<mode>({__func__, "modulus", tape::TYPE<S>, 0, tape::NAME<Complex<T>>}, dst, mask, src);
    if constexpr (trait.REG_NUM == 1) {
        dst.reg[0] = tape::emit({nullptr, "pack", tape::RAW<sizeof(T)>}, 0, dst.reg[0]);
    }
}

template <class = DefaultType, class U>
void Mull(U& low, U& high, U& a, U& b, const MaskReg& mask)
{
    tape::twice(__func__, "long_multiply", tape::TYPE<U>, low, high, a, b, mask.reg[0]);
}

template <class = DefaultType, CMPMODE mode = CMPMODE::EQ, class U>
void Compare(MaskReg& dst, U& a, U& b, const MaskReg& mask)
{
    tape::apply({__func__, "compare", tape::TYPE<U>, int64_t(mode)}, dst, mask, a, b);
}

template <class = DefaultType, class U>
void Select(U& dst, U& a, U& b, const MaskReg& mask)
{
    tape::select(__func__, dst, mask, a, b);
}

// Conversions.
template <class = DefaultType, class = DefaultType, const CastTrait& trait = castTrait, class S, class V>
void Cast(S& dst, V& src, const MaskReg& mask)
{
    constexpr bool in_pairs = S::REG_NUM + V::REG_NUM > 2;
    constexpr int64_t layout = in_pairs || trait.layoutMode == RegLayout::UNKNOWN ? 0 : int64_t(trait.layoutMode);
    constexpr int64_t rounding = trait.roundMode > RoundMode::CAST_HYBRID ? 0 : int64_t(trait.roundMode);
    constexpr int64_t variant = layout | rounding << 2 | (trait.satMode == SatMode::NO_SAT) << 5;
    const S old = dst;
    tape::apply({__func__, "cast", tape::TYPE<S>, variant, tape::TYPE<V>}, dst, mask, src);
    if constexpr (trait.mrgMode == MaskMergeMode::MERGING && in_pairs) {
        tape::select(nullptr, dst, mask, dst, old);
    } else if constexpr (trait.mrgMode == MaskMergeMode::MERGING) {
        tape::apply({nullptr, "merge_cast", tape::TYPE<S>, layout, tape::TYPE<V>}, dst, mask, dst, old);
    }
}

template <class = DefaultType, RoundMode rounding = RoundMode::CAST_NONE, MaskMergeMode mode = MaskMergeMode::ZEROING,
          class S>
void Truncate(S& dst, S& src, const MaskReg& mask)
{
    tape::compute<mode>({__func__, "truncate", tape::TYPE<S>, int64_t(rounding)}, dst, mask, src);
}

// Filling and rearranging.
template <class = DefaultType, class U, class S>
void Duplicate(S& dst, U scalar)
{
    const tape::Scalar<typename S::ActualT> full(scalar);
    dst.reg[0] = tape::emit({__func__, "fill"}, 0, full.reg[0]);
    if constexpr (S::REG_NUM == 2) {
        tape::join<tape::BYTES<S>>(dst, dst.reg[0], dst.reg[0]);
    }
}
template <class = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, class U, class S>
void Duplicate(S& dst, U scalar, const MaskReg& mask)
{
    using T = typename S::ActualT;
    tape::compute<mode>({__func__, "move", tape::RAW<sizeof(T)>}, dst, mask, tape::Scalar<T>(scalar));
}
template <class = DefaultType, HighLowPart end = HighLowPart::LOWEST, MaskMergeMode mode = MaskMergeMode::ZEROING,
          class S>
void Duplicate(S& dst, S& src, const MaskReg& mask)
{
    S full;
    for (int part = 0; part < S::REG_NUM; ++part) {
        full.reg[part] = tape::emit({nullptr, "broadcast", tape::RAW<tape::BYTES<S>>, int64_t(end)}, 0, src.reg[part]);
    }
    tape::compute<mode>({__func__, "spread", tape::RAW<sizeof(typename S::ActualT)>}, dst, mask, full);
}

template <class = DefaultType, IndexOrder order = IndexOrder::INCREASE_ORDER, class U, class S>
void Arange(S& dst, U start)
{
    const tape::Scalar<typename S::ActualT> least(start);
    const tape::Operation operation = {__func__, "arange", tape::TYPE<S>, int64_t(order)};
    dst.reg[0] = tape::emit(operation, 0, least.reg[0]);
    if constexpr (S::REG_NUM == 2) {
        const tape::Value higher = tape::emit(operation, 0, tape::constant(int64_t(start) + tape::WIDTH / 8));
        order == IndexOrder::INCREASE_ORDER ? tape::join<4>(dst, dst.reg[0], higher)
                                            : tape::join<4>(dst, higher, dst.reg[0]);
    }
}

template <class = DefaultType, class U>
void Interleave(U& lower, U& upper, U& a, U& b)
{
    tape::twice(__func__, "interleave", tape::RAW<tape::BYTES<U>>, lower, upper, a, b);
}

template <class = DefaultType, class U>
void DeInterleave(U& even, U& odd, U& a, U& b)
{
    tape::twice(__func__, "deinterleave", tape::RAW<tape::BYTES<U>>, even, odd, a, b);
}

template <class = DefaultType, class = DefaultType, HighLowPart part = HighLowPart::LOWEST, class S, class V>
void Pack(S& dst, V& src)
{
    const tape::Operation operation = {__func__, "pack", tape::RAW<tape::BYTES<S>>, int64_t(part)};
    dst.reg[0] = V::REG_NUM == 2 ? src.reg[0] : tape::emit(operation, 0, src.reg[0]);
}

template <class = DefaultType, class = DefaultType, HighLowPart part = HighLowPart::LOWEST, class S, class V>
void UnPack(S& dst, V& src)
{
    const auto widened = [&](int64_t half) {
        return tape::emit({"UnPack", "unpack", tape::TYPE<V>, half}, 0, src.reg[0]);
    };
    if constexpr (S::REG_NUM == 2) {
        const tape::Value lower = widened(0);
        tape::join<4>(dst, lower, widened(1));
    } else {
        dst.reg[0] = widened(int64_t(part));
    }
}

template <class = DefaultType, class = DefaultType, class S, class V>
void Gather(S& dst, S& src, V& index)
{
    dst.reg[0] = tape::emit({__func__, "permute", tape::RAW<tape::BYTES<S>>}, 0, src.reg[0], index.reg[0]);
}

// Reductions.
template <ReduceType type = ReduceType::SUM, class = DefaultType, class = DefaultType,
          MaskMergeMode = MaskMergeMode::ZEROING, class S, class V>
void Reduce(S& dst, const V& src, const MaskReg& mask)
{
    tape::reduce(__func__, type, false, dst, src, mask);
}

#define NPUSIM_REDUCTION(call, type, blocks, ...)                                    \
    template <__VA_ARGS__, MaskMergeMode = MaskMergeMode::ZEROING, class S, class V> \
    void call(S& dst, const V& src, const MaskReg& mask)                             \
    {                                                                                \
        tape::reduce(#call, type, blocks, dst, src, mask);                           \
    }
NPUSIM_REDUCTION(ReduceDataBlock, type, true, ReduceType type = ReduceType::SUM, class = DefaultType)
NPUSIM_REDUCTION(ReduceDataBlock, type, true, ReduceType type, class, class)
NPUSIM_REDUCTION(ReduceSum, ReduceType::SUM, false, class = DefaultType, class = DefaultType)
NPUSIM_REDUCTION(ReduceMax, ReduceType::MAX, false, class = DefaultType)
NPUSIM_REDUCTION(ReduceMin, ReduceType::MIN, false, class = DefaultType)
NPUSIM_REDUCTION(ReduceSumWithDataBlock, ReduceType::SUM, true, class = DefaultType)
NPUSIM_REDUCTION(ReduceMaxWithDataBlock, ReduceType::MAX, true, class = DefaultType)
NPUSIM_REDUCTION(ReduceMinWithDataBlock, ReduceType::MIN, true, class = DefaultType)

template <PairReduce = PairReduce::SUM, class = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, class U>
void PairReduceElem(U& dst, const U& src, const MaskReg& mask)
{
    tape::apply({__func__, "pair_sum", tape::TYPE<U>}, dst, mask, src);
}
template <class = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, class U>
void PairReduceSum(U& dst, const U& src, const MaskReg& mask)
{
    tape::apply({__func__, "pair_sum", tape::TYPE<U>}, dst, mask, src);
}

template <class = DefaultType, class = DefaultType, HistogramsBinType bins, HistogramsType type, class S, class V>
void Histograms(V& dst, S& src, const MaskReg& mask)
{
    const tape::Value counts = tape::emit(
        {__func__, "histogram", "uint16", int64_t(bins) | int64_t(type) << 1, tape::TYPE<S>}, mask.reg[0], src.reg[0]);
    dst.reg[0] = tape::emit({nullptr, "accumulate", "uint16"}, 0, dst.reg[0], counts);
}

}  // namespace Reg
}  // namespace AscendC

template <class T, class U, const AscendC::Reg::RegTrait& trait>
void asc_dump_reg(AscendC::Reg::RegTensor<U, trait>& shown, uint32_t mark, uint32_t count)
{
    npusim::registers::show(shown.reg[0], npusim::Dtype<T>::name, mark, count);
}
template <class T, const AscendC::Reg::RegTrait& trait>
void asc_dump(AscendC::Reg::RegTensor<T, trait>& shown, uint32_t mark, uint32_t count)
{
    asc_dump_reg<T>(shown, mark, count);
}

#pragma clang attribute pop

#endif
