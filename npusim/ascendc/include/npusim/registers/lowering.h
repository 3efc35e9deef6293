// From typed registers to operations on the tape. A pair of registers is worked on as two of whole elements.
#ifndef NPUSIM_REGISTERS_LOWERING_H
#define NPUSIM_REGISTERS_LOWERING_H

#include "npusim/registers/types.h"

namespace npusim::registers {

using AscendC::Reg::MaskMergeMode, AscendC::Reg::MaskReg, AscendC::Reg::PostLiteral;

constexpr int64_t WIDTH = 256;

template <class T>
constexpr const char* NAME = Dtype<T>::name;
template <>
inline constexpr const char* NAME<complex32> = "complex32";
template <>
inline constexpr const char* NAME<complex64> = "complex64";

template <class R>
constexpr const char* TYPE = NAME<typename R::ActualT>;
template <class R>
constexpr int64_t BYTES = sizeof(typename R::ActualT) / R::REG_NUM;  // of an element in one register
template <int64_t bytes>
constexpr const char* RAW = Dtype<void>::names[0][__builtin_ctz(bytes)];

// A scalar operand, as a register that is full of it.
template <class T>
struct Scalar {
    using ActualT = T;
    static constexpr int REG_NUM = 1;
    template <class U>
    explicit Scalar(const U& given)
    {
        const T element = static_cast<T>(given);
        uint64_t bits = 0;
        __builtin_memcpy_inline(&bits, &element, sizeof element);
        reg[0] = constant(bits * (~0ULL / (~0ULL >> (64 - 8 * sizeof(T)))));
    }
    Value reg[1];
};

// The lower or upper elements of an operand, each twice `bytes` wide.
template <int64_t bytes, class R>
Value half_of(const R& operand, int64_t part)
{
    if constexpr (IsKind<Scalar, R>::value) {
        return operand.reg[0];
    } else if constexpr (R::REG_NUM == 2) {
        return emit({nullptr, "interleave", RAW<bytes>, part}, 0, operand.reg[0], operand.reg[1]);
    } else {
        return emit({nullptr, "unpack", RAW<bytes>, part}, 0, operand.reg[0]);
    }
}

template <int64_t bytes, class R>
void join(R& dst, Value lower, Value upper)
{
    for (int part = 0; part < R::REG_NUM; ++part) {
        dst.reg[part] = emit({nullptr, "deinterleave", RAW<bytes>, part}, 0, lower, upper);
    }
}

template <class D, class... S>
void apply(const Operation& operation, D& dst, const MaskReg& mask, const S&... sources)
{
    if constexpr (D::REG_NUM == 1 && ((S::REG_NUM == 1) && ...)) {
        dst.reg[0] = emit(operation, mask.reg[0], sources.reg[0]...);
    } else {
        constexpr int64_t bytes = std::max({sizeof(typename D::ActualT), sizeof(typename S::ActualT)...}) / 2;
        const Value lower = emit(operation, half_of<bytes>(mask, 0), half_of<bytes>(sources, 0)...);
        join<bytes>(dst, lower, emit(operation, half_of<bytes>(mask, 1), half_of<bytes>(sources, 1)...));
    }
}

template <class D>
void select(const char* label, D& dst, const MaskReg& mask, const D& chosen, const D& other)
{
    for (int part = 0; part < D::REG_NUM; ++part) {
        dst.reg[part] = emit({label, "select", RAW<BYTES<D>>}, mask.reg[0], chosen.reg[part], other.reg[part]);
    }
}

template <MaskMergeMode mode, class D, class... S>
void compute(const Operation& operation, D& dst, const MaskReg& mask, const S&... sources)
{
    if constexpr (mode == MaskMergeMode::MERGING) {
        D fresh;
        apply(operation, fresh, mask, sources...);
        select(operation.label, dst, mask, fresh, dst);
    } else {
        apply(operation, dst, mask, sources...);
    }
}

// The `mode` of a slow operation is a MaskMergeMode, or a pointer to a struct that also names an algorithm.
constexpr MaskMergeMode merge_mode(MaskMergeMode mode) { return mode; }
template <class Specific>
constexpr MaskMergeMode merge_mode(const Specific* mode)
{
    return mode->mrgMode;
}

constexpr bool keeps_subnormals(MaskMergeMode) { return false; }
template <class Algo>
constexpr bool keeps_subnormals(const AscendC::Reg::SpecificMode<Algo>* mode)
{
    return mode->algo == Algo::PRECISION_1ULP_FTZ_FALSE;
}
template <class Algo>
constexpr bool keeps_subnormals(const AscendC::Reg::PreciseMode<Algo>* mode)
{
    if constexpr (std::is_same_v<Algo, AscendC::SqrtAlgo>) {
        if (mode->precisionMode || mode->algo == Algo::FAST_INVERSE) {
            return true;
        }
    }
    return mode->algo == Algo::PRECISION_1ULP_FTZ_FALSE || mode->algo == Algo::PRECISION_0ULP_FTZ_FALSE;
}

// An operation with two results, each from both sources.
template <class R>
void twice(const char* label, const char* name, const char* dtype, R& first, R& second, const R& a, const R& b,
           Value mask = 0)
{
    for (int part = 0; part < R::REG_NUM; ++part) {
        const Value one = emit({label, name, dtype, 0}, mask, a.reg[part], b.reg[part]);
        second.reg[part] = emit({nullptr, name, dtype, 1}, mask, a.reg[part], b.reg[part]);
        first.reg[part] = one;
    }
}

template <class R>
void with_carry(const char* label, bool subtracts, MaskReg& carry, R& dst, const R& a, const R& b, Value carry_in,
                Value mask)
{
    const Value sum = emit({label, "carried", TYPE<R>, subtracts}, mask, a.reg[0], b.reg[0], carry_in);
    carry.reg[0] = emit({nullptr, "carry", TYPE<R>, subtracts}, mask, a.reg[0], b.reg[0], carry_in);
    dst.reg[0] = sum;
}

template <class D, class S>
void reduce(const char* label, AscendC::ReduceType type, bool blocks, D& dst, const S& src, const MaskReg& mask)
{
    constexpr const char* names[] = {"reduce_sum", "reduce_max", "reduce_min"};
    const Operation operation = {label, names[int(type)], TYPE<D>, S::REG_NUM == 2 ? 2 : blocks, TYPE<S>};
    if constexpr (S::REG_NUM == 2) {
        join<BYTES<S>>(dst, emit(operation, mask.reg[0], src.reg[0], src.reg[1]), constant(0));
    } else {
        dst.reg[0] = emit(operation, mask.reg[0], src.reg[0]);
    }
}

inline const volatile char* shifted(const volatile void* address, int64_t bytes)
{
    return static_cast<const volatile char*>(address) + bytes;
}

// The address of an access, with the pointer moved on afterwards, or the address moved instead.
template <PostLiteral mode, class T>
const volatile void* stepped(T*& pointer, int64_t bytes)
{
    T* const before = pointer;
    T* const after = (T*)shifted(pointer, bytes);
    return mode == PostLiteral::POST_MODE_UPDATE ? (pointer = after, before) : after;
}

template <class R>
void load(const Operation& operation, R& dst, const volatile void* address, int64_t amount = 0)
{
    if constexpr (R::REG_NUM == 2) {
        const Value lower = emit_at(operation, {address, &dst, amount});
        join<BYTES<R>>(dst, lower, emit_at(operation, {shifted(address, WIDTH), &dst, amount}));
    } else {
        dst.reg[0] = emit_at(operation, {address, &dst, amount});
    }
}

template <class R>
void load_two(const char* label, AscendC::Reg::LoadDist dist, R& even, R& odd, const volatile void* address)
{
    even.reg[0] = emit_at({label, "load", TYPE<R>, int64_t(dist)}, {address, &even, 0});
    odd.reg[0] = emit_at({label, "load", TYPE<R>, int64_t(dist)}, {address, &odd, 1});
}

template <class T, class R>
void store(const char* label, AscendC::Reg::StoreDist dist, const volatile void* address, const R& src,
           const MaskReg& mask)
{
    const Operation operation = {label, "store", RAW<sizeof(T)>, int64_t(dist)};
    if constexpr (R::REG_NUM == 2) {
        for (const int64_t part : {0, 1}) {
            emit_at(operation, {shifted(address, part * WIDTH), &src}, half_of<BYTES<R>>(mask, part),
                    half_of<BYTES<R>>(src, part));
        }
    } else {
        emit_at(operation, {address, &src}, mask.reg[0], src.reg[0]);
    }
}

template <class R>
void store_two(const char* label, AscendC::Reg::StoreDist dist, const volatile void* address, const R& even,
               const R& odd)
{
    emit_at({label, "store", TYPE<R>, int64_t(dist)}, {address, &even, 0}, 0, even.reg[0]);
    emit_at({label, "store", TYPE<R>, int64_t(dist)}, {address, &odd, 1}, 0, odd.reg[0]);
}

template <class R>
void store_unaligned(const char* label, const volatile void* address, const R& src, AscendC::Reg::UnalignReg& held,
                     int64_t bytes)
{
    const Operation operation = {label, "store_unaligned"};
    if constexpr (R::REG_NUM == 2) {
        held.last =
            emit_at(operation, {address, &src, std::min(bytes, WIDTH)}, 0, half_of<BYTES<R>>(src, 0), held.last);
        if (bytes > WIDTH) {
            const Place upper = {shifted(address, WIDTH), &src, bytes - WIDTH};
            held.last = emit_at(operation, upper, 0, half_of<BYTES<R>>(src, 1), held.last);
        }
    } else {
        held.last = emit_at(operation, {address, &src, bytes}, 0, src.reg[0], held.last);
    }
}

inline void flush(const char* label, AscendC::Reg::UnalignReg& held)
{
    emit({label, "flush"}, 0, 0, std::exchange(held.last, 0));
}

inline void load_mask(const char* label, AscendC::Reg::MaskDist dist, MaskReg& mask, const volatile void* address)
{
    constexpr int64_t bytes[] = {32, 16, 64};
    const int64_t count = bytes[int(dist)];
    const Value bits = emit_at({label, "load_bytes", "uint8", std::min<int64_t>(count, 32)}, {address, &mask, count});
    mask.reg[0] = emit({nullptr, "bits_to_mask", "uint8", 8 * count}, 0, bits);
}

// Every `step`th bit.
inline Value bits_of(const MaskReg& mask, int64_t step)
{
    return emit({nullptr, "mask_to_bits", "uint8", step}, 0, mask.reg[0]);
}

inline void store_mask(const char* label, AscendC::Reg::MaskDist dist, const volatile void* address,
                       const MaskReg& mask)
{
    const int64_t step = dist == AscendC::Reg::MaskDist::DIST_PACK ? 2 : 1;
    emit_at({label, "store_bytes", "uint8", 32 / step}, {address, &mask, 32 / step}, 0, bits_of(mask, step));
}

// The indices for one register of elements.
template <class R, class I>
Value indices(const I& index, int64_t part)
{
    if constexpr (R::REG_NUM == 2 || I::REG_NUM == 2) {
        return half_of<4>(index, part);
    }
    return index.reg[0];
}
template <class R, class I>
constexpr const char* INDEX = RAW < R::REG_NUM == 2 ? 8 : sizeof(typename I::ActualT) > ;

}  // namespace npusim::registers

#endif
