// The compiler's vector types and built-in functions on the 950. Each runs as the call of the API that wraps it.
#ifndef NPUSIM_REGISTERS_BUILTINS_H
#define NPUSIM_REGISTERS_BUILTINS_H

#include "npusim/registers/api.h"

#pragma clang attribute push(__attribute__((no_sanitize("thread", "coverage"))), apply_to = function)

namespace npusim::registers {

namespace api = AscendC::Reg;
using api::DefaultType, api::LoadDist;
using Mask = const MaskReg&;

// A built-in takes as an argument what the API takes as a template argument.
template <auto value>
using Tag = std::integral_constant<decltype(value), value>;
using Update = Tag<PostLiteral::POST_MODE_UPDATE>;

// The one of these tags that is of the same kind as `otherwise`.
template <auto otherwise, class... Tags>
constexpr auto tagged()
{
    auto found = otherwise;
    const auto look = [&](auto value) {
        if constexpr (std::is_same_v<decltype(value), decltype(otherwise)>) {
            found = value;
        }
    };
    return (look(Tags::value), ..., found);
}

template <class... Tags>
constexpr MaskMergeMode MERGE = tagged<MaskMergeMode::ZEROING, Tags...>();
template <class... Tags>
constexpr PostLiteral POST = tagged<PostLiteral::POST_MODE_NORMAL, Tags...>();
template <class... Tags>
inline constexpr api::CastTrait TRAIT = {tagged<api::RegLayout::UNKNOWN, Tags...>(),
                                         tagged<api::SatMode::UNKNOWN, Tags...>(), MERGE<Tags...>,
                                         tagged<AscendC::RoundMode::UNKNOWN, Tags...>()};

// NORM serves masks too.
constexpr api::MaskDist mask_dist(api::MaskDist dist) { return dist; }
constexpr api::MaskDist mask_dist(Tag<api::LoadDist::DIST_NORM>) { return api::MaskDist::DIST_NORM; }

namespace builtins {

using vector_bool = MaskReg;
using vector_align = api::UnalignReg;
using vector_address = api::AddrReg;
using vector_u8 = api::RegTensor<uint8_t>;
using vector_s8 = api::RegTensor<int8_t>;
using vector_u16 = api::RegTensor<uint16_t>;
using vector_s16 = api::RegTensor<int16_t>;
using vector_u32 = api::RegTensor<uint32_t>;
using vector_s32 = api::RegTensor<int32_t>;
using vector_u64 = api::RegTensor<uint64_t>;
using vector_s64 = api::RegTensor<int64_t>;
using vector_f16 = api::RegTensor<half>;
using vector_f32 = api::RegTensor<float>;
using vector_bf16 = api::RegTensor<bfloat16_t>;
using vector_hif8 = api::RegTensor<hifloat8_t>;
using vector_f8e4m3 = api::RegTensor<fp8_e4m3fn_t>;
using vector_f8e5m2 = api::RegTensor<fp8_e5m2_t>;
using vector_f8e8m0 = api::RegTensor<fp8_e8m0_t>;
using vector_f4e2m1x2 = api::RegTensor<fp4x2_e2m1_t>;
using vector_f4e1m2x2 = api::RegTensor<fp4x2_e1m2_t>;
using vector_s4x2 = api::RegTensor<int4x2_t>;

#define NPUSIM_TAG(name, value) inline constexpr Tag<value> name{};
#define NPUSIM_LOAD(name, dist) NPUSIM_TAG(name, api::LoadDist::DIST_##dist)
#define NPUSIM_STORE(name, dist) NPUSIM_TAG(name, api::StoreDist::DIST_##dist)
#define NPUSIM_PATTERN(name) NPUSIM_TAG(PAT_##name, api::MaskPattern::name)
#define NPUSIM_ROUND(letter, mode) NPUSIM_TAG(ROUND_##letter, AscendC::RoundMode::CAST_##mode)
#define NPUSIM_BARRIER(name, before, after) \
    inline constexpr std::pair<Tag<api::MemType::before>, Tag<api::MemType::after>> name{};
#define NPUSIM_WIDTHS(kind, name, dist) kind(name##8, dist##8) kind(name##16, dist##16) kind(name##32, dist##32)

// clang-format off
// Programs often have such names of their own, so toolchain/units.py shows these only to those that need them.
namespace plain_words {
NPUSIM_LOAD(NORM, NORM) NPUSIM_LOAD(BLK, BLK)
NPUSIM_TAG(US, api::MaskDist::DIST_US) NPUSIM_TAG(DS, api::MaskDist::DIST_DS) NPUSIM_TAG(PK, api::MaskDist::DIST_PACK)
NPUSIM_TAG(LOWER, api::HighLowPart::LOWEST) NPUSIM_TAG(HIGHER, api::HighLowPart::HIGHEST)
}
NPUSIM_LOAD(UNPK4_B8, UNPACK4_B8)
NPUSIM_LOAD(US_B8, US_B8) NPUSIM_LOAD(US_B16, US_B16) NPUSIM_LOAD(DS_B8, DS_B8) NPUSIM_LOAD(DS_B16, DS_B16)
NPUSIM_LOAD(E2B_B16, E2B_B16) NPUSIM_LOAD(E2B_B32, E2B_B32)
NPUSIM_WIDTHS(NPUSIM_LOAD, BRC_B, BRC_B)
NPUSIM_WIDTHS(NPUSIM_LOAD, UNPK_B, UNPACK_B)
NPUSIM_WIDTHS(NPUSIM_LOAD, DINTLV_B, DINTLV_B)
NPUSIM_WIDTHS(NPUSIM_STORE, NORM_B, NORM_B)
NPUSIM_WIDTHS(NPUSIM_STORE, ONEPT_B, FIRST_ELEMENT_B)
NPUSIM_WIDTHS(NPUSIM_STORE, INTLV_B, INTLV_B)
NPUSIM_STORE(PK_B16, PACK_B16) NPUSIM_STORE(PK_B32, PACK_B32) NPUSIM_STORE(PK_B64, PACK_B64)
NPUSIM_STORE(PK4_B32, PACK4_B32)
NPUSIM_PATTERN(ALL) NPUSIM_PATTERN(ALLF) NPUSIM_PATTERN(H) NPUSIM_PATTERN(Q) NPUSIM_PATTERN(M3) NPUSIM_PATTERN(M4)
NPUSIM_PATTERN(VL1) NPUSIM_PATTERN(VL2) NPUSIM_PATTERN(VL3) NPUSIM_PATTERN(VL4) NPUSIM_PATTERN(VL8)
NPUSIM_PATTERN(VL16) NPUSIM_PATTERN(VL32) NPUSIM_PATTERN(VL64) NPUSIM_PATTERN(VL128)
NPUSIM_ROUND(R, RINT) NPUSIM_ROUND(A, ROUND) NPUSIM_ROUND(F, FLOOR) NPUSIM_ROUND(C, CEIL) NPUSIM_ROUND(Z, TRUNC)
NPUSIM_ROUND(O, ODD) NPUSIM_ROUND(H, HYBRID)
NPUSIM_TAG(RS_ENABLE, api::SatMode::SAT) NPUSIM_TAG(RS_DISABLE, api::SatMode::NO_SAT)
NPUSIM_TAG(PART_EVEN, api::RegLayout::ZERO) NPUSIM_TAG(PART_ODD, api::RegLayout::ONE)
NPUSIM_TAG(PART_P0, api::RegLayout::ZERO) NPUSIM_TAG(PART_P1, api::RegLayout::ONE)
NPUSIM_TAG(PART_P2, api::RegLayout::TWO) NPUSIM_TAG(PART_P3, api::RegLayout::THREE)
NPUSIM_TAG(MODE_UNKNOWN, MaskMergeMode::UNKNOWN) NPUSIM_TAG(MODE_MERGING, MaskMergeMode::MERGING)
NPUSIM_TAG(MODE_ZEROING, MaskMergeMode::ZEROING)
NPUSIM_TAG(MODE_STORED, api::GatherMaskMode::STORE_REG) NPUSIM_TAG(MODE_NO_STORED, api::GatherMaskMode::NO_STORE_REG)
NPUSIM_TAG(POST_UPDATE, PostLiteral::POST_MODE_UPDATE) NPUSIM_TAG(NO_POST_UPDATE, PostLiteral::POST_MODE_NORMAL)
NPUSIM_TAG(POS_LOWEST, api::HighLowPart::LOWEST) NPUSIM_TAG(POS_HIGHEST, api::HighLowPart::HIGHEST)
NPUSIM_TAG(INC_ORDER, api::IndexOrder::INCREASE_ORDER) NPUSIM_TAG(DEC_ORDER, api::IndexOrder::DECREASE_ORDER)
NPUSIM_TAG(Bin_N0, api::HistogramsBinType::BIN0) NPUSIM_TAG(Bin_N1, api::HistogramsBinType::BIN1)
NPUSIM_TAG(SPR_AR, AscendC::SpecialPurposeReg::AR)
NPUSIM_BARRIER(VST_VLD, VEC_STORE, VEC_LOAD) NPUSIM_BARRIER(VLD_VST, VEC_LOAD, VEC_STORE)
NPUSIM_BARRIER(VST_VST, VEC_STORE, VEC_STORE) NPUSIM_BARRIER(VV_ALL, VEC_ALL, VEC_ALL)
NPUSIM_BARRIER(VST_LD, VEC_STORE, SCALAR_LOAD) NPUSIM_BARRIER(VLD_ST, VEC_LOAD, SCALAR_STORE)
NPUSIM_BARRIER(VST_ST, VEC_STORE, SCALAR_STORE) NPUSIM_BARRIER(VS_ALL, VEC_ALL, SCALAR_ALL)
NPUSIM_BARRIER(ST_VLD, SCALAR_STORE, VEC_LOAD) NPUSIM_BARRIER(LD_VST, SCALAR_LOAD, VEC_STORE)
NPUSIM_BARRIER(ST_VST, SCALAR_STORE, VEC_STORE) NPUSIM_BARRIER(SV_ALL, SCALAR_ALL, VEC_ALL)

// `R` and `S` are registers, `P` a pointer that POST_UPDATE moves, `X` anything else, and `Tags` the last arguments.
#define NPUSIM_BUILT_IN(name, types, parameters, ...) \
    template <NPUSIM_BARE types, class... Tags>       \
    std::enable_if_t<(std::is_empty_v<Tags> && ...)> name(NPUSIM_BARE parameters, Tags...) { __VA_ARGS__; }
#define NPUSIM_BARE(...) __VA_ARGS__
#define NPUSIM_ELEMENT std::remove_pointer_t<std::remove_reference_t<P>>
#define NPUSIM_ACCESS(name, types, parameters, ...) \
    NPUSIM_BUILT_IN(name, (class P, NPUSIM_BARE types), parameters, using T = NPUSIM_ELEMENT; __VA_ARGS__)

// Loads and stores.
NPUSIM_ACCESS(vlds, (class R, LoadDist dist), (R& dst, P&& src, int32_t offset, std::integral_constant<LoadDist, dist>),
              api::LoadAlign<T, POST<Tags...>, dist>(dst, src, offset))
NPUSIM_ACCESS(vlds, (class R, LoadDist dist),
              (R& even, R& odd, P&& src, int32_t offset, std::integral_constant<LoadDist, dist>),
              api::LoadAlign<T, POST<Tags...>, dist>(even, odd, src, offset))
NPUSIM_ACCESS(vld, (class R, class X), (R& dst, P&& src, vector_address at, X),
              api::LoadAlign<T, X::value>(dst, src, at))
NPUSIM_ACCESS(vld, (class R, class X), (R& even, R& odd, P&& src, vector_address at, X),
              api::LoadAlign<T, X::value>(even, odd, src, at))
NPUSIM_ACCESS(vsts, (class R, class X), (R& src, P&& dst, int32_t offset, X, Mask mask),
              api::StoreAlign<T, POST<Tags...>, X::value>(dst, src, offset, mask))
NPUSIM_ACCESS(vsts, (class R, class X), (R& even, R& odd, P&& dst, int32_t offset, X, Mask mask),
              api::StoreAlign<T, X::value>((T*)stepped<POST<Tags...>>(dst, offset * sizeof(T)), even, odd, mask))
NPUSIM_ACCESS(vst, (class R, class X), (R& src, P&& dst, vector_address at, X, Mask mask),
              api::StoreAlign<T, X::value>(dst, src, at, mask))
NPUSIM_ACCESS(vst, (class R, class X), (R& even, R& odd, P&& dst, vector_address at, X, Mask mask),
              api::StoreAlign<T, X::value>(dst, even, odd, at, mask))
NPUSIM_ACCESS(vsldb, (class R), (R& dst, P&& src, uint32_t strides, Mask mask),
              api::LoadAlign<T, api::DataCopyMode{}, POST<Tags...>>(dst, src, strides >> 16, strides, mask))
NPUSIM_ACCESS(vsstb, (class R), (R& src, P&& dst, uint32_t strides, Mask mask),
              api::StoreAlign<T, api::DataCopyMode{}, POST<Tags...>>(dst, src, strides >> 16, strides, mask))
NPUSIM_ACCESS(plds, (class X), (MaskReg& dst, P&& src, int32_t bytes, X),
              api::LoadAlign<T, POST<Tags...>, mask_dist(X{})>(dst, src, bytes))
NPUSIM_ACCESS(pld, (class X), (MaskReg& dst, P&& src, vector_address at, X),
              api::LoadAlign<T, mask_dist(X{})>(dst, src, at))
NPUSIM_ACCESS(psts, (class X), (Mask src, P&& dst, int32_t bytes, X),
              api::StoreAlign<T, POST<Tags...>, mask_dist(X{})>(dst, src, bytes))
NPUSIM_ACCESS(pst, (class X), (Mask src, P&& dst, vector_address at, X),
              api::StoreAlign<T, mask_dist(X{})>(dst, src, at))
NPUSIM_BUILT_IN(vldas, (class X), (vector_align& held, X* src), api::LoadUnAlignPre(held, src))
NPUSIM_BUILT_IN(vlda, (class X), (vector_align& held, X* src, vector_address at), api::LoadUnAlignPre(held, src, at))
NPUSIM_BUILT_IN(vldus, (class R, class X), (R& dst, vector_align& held, X* src), api::LoadUnAlign(dst, held, src))
NPUSIM_ACCESS(vldus, (class R, class X), (R& dst, vector_align& held, P&& src, X stride, Update),
              api::LoadUnAlign<T>(dst, held, src, stride))
NPUSIM_ACCESS(vldu, (class R), (R& dst, vector_align& held, vector_address at, P&& src, uint32_t step),
              api::LoadUnAlign<T>(dst, held, src, at, step))
NPUSIM_ACCESS(vstus, (class R), (vector_align& held, uint32_t count, R& src, P&& dst),
              api::StoreUnAlign<T, POST<Tags...>>(dst, src, held, count))
NPUSIM_ACCESS(vstu, (class R), (vector_align& held, vector_address at, R& src, P&& dst),
              api::StoreUnAlign<T, POST<Tags...>>(dst, src, held, at))
NPUSIM_BUILT_IN(vstur, (class R, class X), (vector_align& held, R& src, X* dst),
                api::StoreUnAlign<X, POST<Tags...>>(dst, src, held))
NPUSIM_BUILT_IN(pstu, (class X), (vector_align& held, MaskReg& src, X*& dst), api::StoreUnAlign(dst, src, held))
NPUSIM_BUILT_IN(vstas, (class P), (vector_align& held, P&& dst, int32_t stride),
                api::StoreUnAlignPost<NPUSIM_ELEMENT, POST<Tags...>>(dst, held, stride))
NPUSIM_BUILT_IN(vsta, (class X), (vector_align& held, X* dst, vector_address at), api::StoreUnAlignPost(dst, held, at))
NPUSIM_BUILT_IN(vstar, (class X), (vector_align& held, X* dst), api::StoreUnAlignPost(dst, held))
NPUSIM_BUILT_IN(vgather2, (class R, class X, class S), (R& dst, X* base, S& index, Mask mask),
                api::Gather(dst, base, index, mask))
NPUSIM_BUILT_IN(vgatherb, (class R, class X, class S),
                (R& dst, X* base, S& index, Mask mask = api::CreateMask<uint8_t>()),
                api::GatherB(dst, base, index, mask))
NPUSIM_BUILT_IN(vscatter, (class R, class X, class S), (R& src, X* base, S& index, Mask mask),
                api::Scatter(base, src, index, mask))
NPUSIM_BUILT_IN(mem_bar, (class X), (X), api::LocalMemBar<X::first_type::value, X::second_type::value>())
NPUSIM_BUILT_IN(sprclr, (class X), (X), api::ClearSpr<X::value>())
inline int64_t get_ar() { return AscendC::GetSpr<AscendC::SpecialPurposeReg::AR>(); }

// Masks.
#define NPUSIM_MASKS_OF(bits)                                                                                       \
    template <class X> MaskReg pset_b##bits(X) { return api::CreateMask<uint##bits##_t, X::value>(); }              \
    template <class X> MaskReg pge_b##bits(X pattern) { return pset_b##bits(pattern); }                             \
    inline MaskReg plt_b##bits(uint32_t& count, Update) { return api::UpdateMask<uint##bits##_t>(count); }          \
    inline void pintlv_b##bits(MaskReg& lower, MaskReg& upper, MaskReg a, MaskReg b)                                \
    { api::Interleave<uint##bits##_t>(lower, upper, a, b); }                                                        \
    inline void pdintlv_b##bits(MaskReg& even, MaskReg& odd, MaskReg a, MaskReg b)                                  \
    { api::DeInterleave<uint##bits##_t>(even, odd, a, b); }
NPUSIM_MASKS_OF(8) NPUSIM_MASKS_OF(16) NPUSIM_MASKS_OF(32)
inline MaskReg movp_b16() { return api::MoveMask<uint16_t>(); }
inline MaskReg movp_b32() { return api::MoveMask<uint32_t>(); }
inline void pand(MaskReg& dst, MaskReg a, MaskReg b, Mask mask) { api::And(dst, a, b, mask); }
inline void por(MaskReg& dst, MaskReg a, MaskReg b, Mask mask) { api::Or(dst, a, b, mask); }
inline void pxor(MaskReg& dst, MaskReg a, MaskReg b, Mask mask) { api::Xor(dst, a, b, mask); }
inline void psel(MaskReg& dst, MaskReg a, MaskReg b, Mask mask) { api::Select(dst, a, b, mask); }
inline void pnot(MaskReg& dst, MaskReg src, Mask mask) { api::Not(dst, src, mask); }
inline void pmov(MaskReg& dst, MaskReg src, Mask mask) { api::Move(dst, src, mask); }
inline void pmov(MaskReg& dst, MaskReg src) { dst = src; }
NPUSIM_BUILT_IN(ppack, (class X), (MaskReg& dst, MaskReg src, X), api::Pack<X::value>(dst, src))
NPUSIM_BUILT_IN(punpack, (class X), (MaskReg& dst, MaskReg src, X), api::UnPack<X::value>(dst, src))

// Arithmetic. Sources come by value, since a program may hold them as constants.
#define NPUSIM_OF_ONE(name, call) \
    NPUSIM_BUILT_IN(name, (class R), (R& dst, R src, Mask mask), api::call<DefaultType, MERGE<Tags...>>(dst, src, mask))
#define NPUSIM_OF_TWO(name, call)                                   \
    NPUSIM_BUILT_IN(name, (class R), (R& dst, R a, R b, Mask mask), \
                    api::call<DefaultType, MERGE<Tags...>>(dst, a, b, mask))
#define NPUSIM_OF_MIXED(name, call)                                          \
    NPUSIM_BUILT_IN(name, (class R, class X), (R& dst, R a, X b, Mask mask), \
                    api::call<DefaultType, X, MERGE<Tags...>>(dst, a, b, mask))
#define NPUSIM_OF_ALL(name, call) \
    NPUSIM_BUILT_IN(name, (class R, class S), (R& dst, S src, Mask mask), api::call(dst, src, mask))
#define NPUSIM_COMPARISON(name, mode)                                                            \
    NPUSIM_BUILT_IN(vcmp_##name, (class R), (MaskReg& dst, R a, R b, Mask mask),                 \
                    api::Compare<DefaultType, AscendC::CMPMODE::mode>(dst, a, b, mask))          \
    NPUSIM_BUILT_IN(vcmps_##name, (class R, class X), (MaskReg& dst, R a, X b, Mask mask),       \
                    api::Compares<DefaultType, AscendC::CMPMODE::mode>(dst, a, b, mask))
#define NPUSIM_CONVERSION(name)                                               \
    NPUSIM_BUILT_IN(name, (class R, class S), (R& dst, S src, Mask mask),     \
                    api::Cast<DefaultType, DefaultType, TRAIT<Tags...>>(dst, src, mask))
#define NPUSIM_HISTOGRAM(name, type)                                                      \
    NPUSIM_BUILT_IN(name, (class R, class S, class X), (R& dst, S src, Mask mask, X),     \
                    api::Histograms<DefaultType, DefaultType, X::value, api::HistogramsType::type>(dst, src, mask))
NPUSIM_OF_ONE(vabs, Abs) NPUSIM_OF_ONE(vneg, Neg) NPUSIM_OF_ONE(vnot, Not) NPUSIM_OF_ONE(vrelu, Relu)
NPUSIM_OF_ONE(vexp, Exp) NPUSIM_OF_ONE(vln, Ln) NPUSIM_OF_ONE(vsqrt, Sqrt)
NPUSIM_OF_TWO(vadd, Add) NPUSIM_OF_TWO(vsub, Sub) NPUSIM_OF_TWO(vmul, Mul) NPUSIM_OF_TWO(vdiv, Div)
NPUSIM_OF_TWO(vmax, Max) NPUSIM_OF_TWO(vmin, Min) NPUSIM_OF_TWO(vand, And) NPUSIM_OF_TWO(vor, Or)
NPUSIM_OF_TWO(vxor, Xor) NPUSIM_OF_TWO(vprelu, Prelu) NPUSIM_OF_TWO(vabsdif, AbsSub)
NPUSIM_OF_TWO(vmula, MulAddDst) NPUSIM_OF_TWO(vmadd, MulDstAdd)
NPUSIM_OF_MIXED(vadds, Adds) NPUSIM_OF_MIXED(vmuls, Muls) NPUSIM_OF_MIXED(vmaxs, Maxs) NPUSIM_OF_MIXED(vmins, Mins)
NPUSIM_OF_MIXED(vlrelu, LeakyRelu) NPUSIM_OF_MIXED(vaxpy, Axpy)
NPUSIM_OF_MIXED(vshl, ShiftLeft) NPUSIM_OF_MIXED(vshr, ShiftRight)
NPUSIM_OF_MIXED(vshls, ShiftLefts) NPUSIM_OF_MIXED(vshrs, ShiftRights)
NPUSIM_OF_ALL(vcadd, ReduceSum) NPUSIM_OF_ALL(vcmax, ReduceMax) NPUSIM_OF_ALL(vcmin, ReduceMin)
NPUSIM_OF_ALL(vcgadd, ReduceSumWithDataBlock) NPUSIM_OF_ALL(vcgmax, ReduceMaxWithDataBlock)
NPUSIM_OF_ALL(vcgmin, ReduceMinWithDataBlock) NPUSIM_OF_ALL(vcpadd, PairReduceSum)
NPUSIM_COMPARISON(eq, EQ) NPUSIM_COMPARISON(ne, NE) NPUSIM_COMPARISON(lt, LT) NPUSIM_COMPARISON(le, LE)
NPUSIM_COMPARISON(gt, GT) NPUSIM_COMPARISON(ge, GE)
NPUSIM_CONVERSION(vcvt) NPUSIM_CONVERSION(vcvt_f162s4) NPUSIM_CONVERSION(vcvt_s162s4)
NPUSIM_CONVERSION(vcvt_s42f16) NPUSIM_CONVERSION(vcvt_s42bf16) NPUSIM_CONVERSION(vcvt_s42s16)
NPUSIM_HISTOGRAM(dhistv2, FREQUENCY) NPUSIM_HISTOGRAM(chistv2, ACCUMULATE)
NPUSIM_BUILT_IN(vtrc, (class R, class X), (R& dst, R src, X, Mask mask),
                api::Truncate<DefaultType, X::value, MERGE<Tags...>>(dst, src, mask))
NPUSIM_BUILT_IN(vexpdif, (class R, class S, class X), (R& dst, S a, S b, Mask mask, X),
                api::ExpSub<DefaultType, DefaultType, X::value>(dst, a, b, mask))
NPUSIM_BUILT_IN(vmulscvt, (class R, class S, class X), (R& dst, S src, float scalar, Mask mask, X),
                api::MulsCast<DefaultType, DefaultType, float, X::value>(dst, src, scalar, mask))
NPUSIM_BUILT_IN(vmull, (class R), (R& low, R& high, R a, R b, Mask mask), api::Mull(low, high, a, b, mask))
NPUSIM_BUILT_IN(vaddc, (class R), (MaskReg& carry, R& dst, R a, R b, Mask mask), api::Add(carry, dst, a, b, mask))
NPUSIM_BUILT_IN(vsubc, (class R), (MaskReg& carry, R& dst, R a, R b, Mask mask), api::Sub(carry, dst, a, b, mask))
NPUSIM_BUILT_IN(vaddcs, (class R), (MaskReg& carry, R& dst, R a, R b, MaskReg earlier, Mask mask),
                api::AddC(carry, dst, a, b, earlier, mask))
NPUSIM_BUILT_IN(vsubcs, (class R), (MaskReg& carry, R& dst, R a, R b, MaskReg earlier, Mask mask),
                api::SubC(carry, dst, a, b, earlier, mask))

// Filling and rearranging.
NPUSIM_BUILT_IN(vbr, (class R, class X), (R& dst, X scalar), api::Duplicate(dst, scalar))
NPUSIM_BUILT_IN(vdup, (class R, class X), (R& dst, X scalar, Mask mask),
                api::Duplicate<DefaultType, MERGE<Tags...>>(dst, scalar, mask))
NPUSIM_BUILT_IN(vdup, (class R), (R& dst, R src, Mask mask), constexpr auto end = tagged<POS_LOWEST.value, Tags...>();
                api::Duplicate<DefaultType, end, MERGE<Tags...>>(dst, src, mask))
NPUSIM_BUILT_IN(vci, (class R, class X), (R& dst, X start),
                api::Arange<DefaultType, tagged<api::IndexOrder::INCREASE_ORDER, Tags...>()>(dst, start))
NPUSIM_BUILT_IN(vmov, (class R), (R& dst, R src, Mask mask),
                compute<MERGE<Tags...>>({"Move", "move", RAW<BYTES<R>>}, dst, mask, src))
template <class R> void vmov(R& dst, R src) { dst = src; }
NPUSIM_BUILT_IN(vsel, (class R), (R& dst, R a, R b, Mask mask), api::Select(dst, a, b, mask))
NPUSIM_BUILT_IN(vselr, (class R, class S), (R& dst, R src, S index), api::Gather(dst, src, index))
NPUSIM_BUILT_IN(vintlv, (class R), (R& lower, R& upper, R a, R b), api::Interleave(lower, upper, a, b))
NPUSIM_BUILT_IN(vdintlv, (class R), (R& even, R& odd, R a, R b), api::DeInterleave(even, odd, a, b))
NPUSIM_BUILT_IN(vpack, (class R, class S, class X), (R& dst, S src, X),
                api::Pack<DefaultType, DefaultType, X::value>(dst, src))
NPUSIM_BUILT_IN(vunpack, (class R, class S, class X), (R& dst, S src, X),
                api::UnPack<DefaultType, DefaultType, X::value>(dst, src))
NPUSIM_BUILT_IN(vsqz, (class R), (R& dst, R src, Mask mask),
                api::Squeeze<DefaultType, tagged<api::GatherMaskMode::NO_STORE_REG, Tags...>()>(dst, src, mask))
NPUSIM_BUILT_IN(vusqz, (class R), (R& dst, Mask mask), api::Unsqueeze(dst, mask))
// clang-format on

}  // namespace builtins
}  // namespace npusim::registers

#pragma clang attribute pop

// So a program may still declare such a name for itself.
using namespace npusim::registers::builtins;

#endif
