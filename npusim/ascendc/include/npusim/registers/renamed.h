// The calls that have a present name and an earlier one. api.h includes this once for each, so it has no guard.

// Aligned loads.
template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, class U>
void NPUSIM_NAMED(LoadAlign, DataCopy)(U& dst, T* src)
{
    tape::load({__func__, "load", tape::TYPE<U>, int64_t(dist)}, dst, src);
}
template <class T = DefaultType, PostLiteral post, LoadDist dist = LoadDist::DIST_NORM, class U>
void NPUSIM_NAMED(LoadAlign, DataCopy)(U& dst, T*& src, int32_t stride)
{
    tape::load({__func__, "load", tape::TYPE<U>, int64_t(dist)}, dst, tape::stepped<post>(src, stride * sizeof(T)));
}
template <class T = DefaultType, LoadDist dist = LoadDist::DIST_NORM, class U>
void NPUSIM_NAMED(LoadAlign, DataCopy)(U& dst, T* src, AddrReg at)
{
    tape::load({__func__, "load", tape::TYPE<U>, int64_t(dist)}, dst, tape::shifted(src, at.offset));
}
template <class T = DefaultType, LoadDist dist, class U>
void NPUSIM_NAMED(LoadAlign, DataCopy)(U& even, U& odd, T* src)
{
    tape::load_two(__func__, dist, even, odd, src);
}
template <class T = DefaultType, PostLiteral post, LoadDist dist, class U>
void NPUSIM_NAMED(LoadAlign, DataCopy)(U& even, U& odd, T*& src, int32_t stride)
{
    tape::load_two(__func__, dist, even, odd, tape::stepped<post>(src, stride * sizeof(T)));
}
template <class T = DefaultType, LoadDist dist, class U>
void NPUSIM_NAMED(LoadAlign, DataCopy)(U& even, U& odd, T* src, AddrReg at)
{
    tape::load_two(__func__, dist, even, odd, tape::shifted(src, at.offset));
}
template <class T = DefaultType, DataCopyMode, class U>
void NPUSIM_NAMED(LoadAlign, DataCopy)(U& dst, T* src, uint32_t blockStride, const MaskReg& mask)
{
    dst.reg[0] = tape::emit_at({__func__, "load_blocks", tape::RAW<sizeof(T)>}, {src, &dst, blockStride}, mask.reg[0]);
}
template <class T = DefaultType, DataCopyMode mode, PostLiteral post, class U>
void NPUSIM_NAMED(LoadAlign, DataCopy)(U& dst, T*& src, uint32_t blockStride, uint32_t repeatStride,
                                       const MaskReg& mask)
{
    T* const at = (T*)tape::stepped<post>(src, int16_t(repeatStride) * 32);
    NPUSIM_NAMED(LoadAlign, DataCopy)<T, mode>(dst, at, blockStride, mask);
}
template <class T, MaskDist dist = MaskDist::DIST_NORM>
void NPUSIM_NAMED(LoadAlign, DataCopy)(MaskReg& mask, T* src, AddrReg at)
{
    tape::load_mask(__func__, dist, mask, tape::shifted(src, at.offset));
}
template <class T, MaskDist dist = MaskDist::DIST_NORM>
void NPUSIM_NAMED(LoadAlign, DataCopy)(MaskReg& mask, T* src)
{
    tape::load_mask(__func__, dist, mask, src);
}
template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>
void NPUSIM_NAMED(LoadAlign, DataCopy)(MaskReg& mask, T*& src, int32_t bytes)
{
    tape::load_mask(__func__, dist, mask, tape::stepped<post>(src, bytes));
}

// Aligned stores.
template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, class U>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T* dst, U& src, const MaskReg& mask)
{
    tape::store<T>(__func__, dist, dst, src, mask);
}
template <class T = DefaultType, PostLiteral post, StoreDist dist = StoreDist::DIST_NORM, class U>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T*& dst, U& src, int32_t stride, const MaskReg& mask)
{
    tape::store<T>(__func__, dist, tape::stepped<post>(dst, stride * sizeof(T)), src, mask);
}
template <class T = DefaultType, StoreDist dist = StoreDist::DIST_NORM, class U>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T* dst, U& src, AddrReg at, const MaskReg& mask)
{
    tape::store<T>(__func__, dist, tape::shifted(dst, at.offset), src, mask);
}
template <class T = DefaultType, StoreDist dist, class U>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T* dst, U& even, U& odd, const MaskReg&)
{
    tape::store_two(__func__, dist, dst, even, odd);
}
template <class T = DefaultType, StoreDist dist, class U>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T* dst, U& even, U& odd, AddrReg at, const MaskReg&)
{
    tape::store_two(__func__, dist, tape::shifted(dst, at.offset), even, odd);
}
template <class T = DefaultType, DataCopyMode, class U>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T* dst, U& src, uint32_t blockStride, const MaskReg& mask)
{
    tape::emit_at({__func__, "store_blocks", tape::RAW<sizeof(T)>}, {dst, &src, blockStride}, mask.reg[0], src.reg[0]);
}
template <class T = DefaultType, DataCopyMode mode, PostLiteral post, class U>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T*& dst, U& src, uint32_t blockStride, uint32_t repeatStride,
                                        const MaskReg& mask)
{
    T* const at = (T*)tape::stepped<post>(dst, int16_t(repeatStride) * 32);
    NPUSIM_NAMED(StoreAlign, DataCopy)<T, mode>(at, src, blockStride, mask);
}
template <class T, MaskDist dist = MaskDist::DIST_NORM>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T* dst, const MaskReg& mask, AddrReg at = {})
{
    tape::store_mask(__func__, dist, tape::shifted(dst, at.offset), mask);
}
template <class T, PostLiteral post, MaskDist dist = MaskDist::DIST_NORM>
void NPUSIM_NAMED(StoreAlign, DataCopy)(T*& dst, const MaskReg& mask, int32_t bytes)
{
    tape::store_mask(__func__, dist, tape::stepped<post>(dst, bytes), mask);
}

// Unaligned loads.
template <class T>
void NPUSIM_NAMED(LoadUnAlignPre, DataCopyUnAlignPre)(UnalignReg& held, T*, AddrReg = {})
{
    held.last = tape::emit({__func__, "prime"});
}
template <class T = DefaultType, class U>
void NPUSIM_NAMED(LoadUnAlign, DataCopyUnAlign)(U& dst, UnalignReg& held, T* src)
{
    tape::load({__func__, "load_unaligned"}, dst, src, !tape::is_written(held.last));
    held.last = dst.reg[0];
}
template <class T = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, class U>
void NPUSIM_NAMED(LoadUnAlign, DataCopyUnAlign)(U& dst, UnalignReg& held, T*& src, uint32_t stride)
{
    NPUSIM_NAMED(LoadUnAlign, DataCopyUnAlign)(dst, held, (T*)tape::stepped<post>(src, int32_t(stride) * sizeof(T)));
}
template <class T = DefaultType, class U>
void NPUSIM_NAMED(LoadUnAlign, DataCopyUnAlign)(U& dst, UnalignReg& held, T*& src, AddrReg at, uint32_t)
{
    NPUSIM_NAMED(LoadUnAlign, DataCopyUnAlign)(dst, held, (T*)tape::shifted(src, at.offset));
}

// Unaligned stores.
template <class T = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, class U>
void NPUSIM_NAMED(StoreUnAlign, DataCopyUnAlign)(T*& dst, U& src, UnalignReg& held, uint32_t count)
{
    tape::store_unaligned(__func__, dst, src, held, count * sizeof(T));
    tape::stepped<post>(dst, count * sizeof(T));
}
template <class T = DefaultType, PostLiteral = PostLiteral::POST_MODE_UPDATE, class U>
void NPUSIM_NAMED(StoreUnAlign, DataCopyUnAlign)(T*& dst, U& src, UnalignReg& held, AddrReg at)
{
    tape::store_unaligned(__func__, tape::shifted(dst, at.offset), src, held, std::min(at.step, tape::WIDTH));
}
template <class T = DefaultType, PostLiteral post = PostLiteral::POST_MODE_UPDATE, class U,
          std::enable_if_t<!std::is_same_v<U, MaskReg>, int> = 0>
void NPUSIM_NAMED(StoreUnAlign, DataCopyUnAlign)(T* dst, U& src, UnalignReg& held)
{
    tape::Squeezed& kept = tape::squeezed();
    const tape::Operation operation = {__func__, "store_squeezed", tape::RAW<sizeof(T)>};
    held.last = tape::emit_at(operation, {dst, &src}, kept.mask, src.reg[0], held.last, kept.before);
    kept.total = post == PostLiteral::POST_MODE_UPDATE ? kept.total : kept.before;
}
template <class T>
void NPUSIM_NAMED(StoreUnAlign, DataCopyUnAlign)(T*& dst, MaskReg& mask, UnalignReg& held)
{
    constexpr int64_t bytes = 32 / sizeof(T);
    const tape::Place place = {tape::stepped<PostLiteral::POST_MODE_UPDATE>(dst, bytes), &mask, bytes};
    held.last = tape::emit_at({__func__, "store_unaligned"}, place, 0, tape::bits_of(mask, sizeof(T)), held.last);
}
template <class T, PostLiteral post = PostLiteral::POST_MODE_UPDATE>
void NPUSIM_NAMED(StoreUnAlignPost, DataCopyUnAlignPost)(T*& dst, UnalignReg& held, int32_t stride)
{
    tape::flush(__func__, held);
    tape::stepped<post>(dst, stride * sizeof(T));
}
template <class T>
void NPUSIM_NAMED(StoreUnAlignPost, DataCopyUnAlignPost)(T*, UnalignReg& held, AddrReg = {})
{
    tape::flush(__func__, held);
}

// Loads and stores by index.
template <class = DefaultType, class T, class = DefaultType, class U, class I>
void NPUSIM_NAMED(Gather, DataCopyGather)(U& dst, T* base, I& index, const MaskReg& mask)
{
    const tape::Operation operation = {__func__, "gather", tape::RAW<sizeof(typename U::ActualT)>, sizeof(T),
                                       tape::INDEX<U, I>};
    if constexpr (U::REG_NUM == 2) {
        tape::Value halves[2];
        for (const int64_t part : {0, 1}) {
            halves[part] =
                tape::emit_at(operation, {base, &dst}, tape::half_of<4>(mask, part), tape::indices<U>(index, part));
        }
        tape::join<4>(dst, halves[0], halves[1]);
    } else {
        dst.reg[0] = tape::emit_at(operation, {base, &dst}, mask.reg[0], tape::indices<U>(index, 0));
    }
}
template <class T = DefaultType, class U, class I>
void NPUSIM_NAMED(GatherB, DataCopyGatherB)(U& dst, T* base, I& index, const MaskReg& mask)
{
    dst.reg[0] = tape::emit_at({__func__, "gather_blocks"}, {base, &dst}, mask.reg[0], index.reg[0]);
}
template <class T = DefaultType, class = DefaultType, class U, class I>
void NPUSIM_NAMED(Scatter, DataCopyScatter)(T* base, U& src, I& index, const MaskReg& mask)
{
    const tape::Operation operation = {__func__, "scatter", tape::RAW<std::max<size_t>(sizeof(T), 2)>, sizeof(T),
                                       tape::INDEX<U, I>};
    if constexpr (U::REG_NUM == 2) {
        for (const int64_t part : {0, 1}) {
            tape::emit_at(operation, {base, &src}, tape::half_of<4>(mask, part), tape::half_of<4>(src, part),
                          tape::indices<U>(index, part));
        }
    } else {
        tape::emit_at(operation, {base, &src}, mask.reg[0], src.reg[0], tape::indices<U>(index, 0));
    }
}

// Masks.
inline void NPUSIM_NAMED(Not, MaskNot)(MaskReg& dst, MaskReg& src, const MaskReg& mask)
{
    tape::apply({__func__, "mask_not"}, dst, mask, src);
}
inline void NPUSIM_NAMED(And, MaskAnd)(MaskReg& dst, MaskReg& a, MaskReg& b, const MaskReg& mask)
{
    dst.reg[0] = tape::emit({__func__, "mask_and"}, mask.reg[0], a.reg[0], b.reg[0]);
}
inline void NPUSIM_NAMED(Or, MaskOr)(MaskReg& dst, MaskReg& a, MaskReg& b, const MaskReg& mask)
{
    tape::apply({__func__, "or"}, dst, mask, a, b);
}
inline void NPUSIM_NAMED(Xor, MaskXor)(MaskReg& dst, MaskReg& a, MaskReg& b, const MaskReg& mask)
{
    tape::apply({__func__, "xor"}, dst, mask, a, b);
}
inline void NPUSIM_NAMED(Move, MaskMov)(MaskReg& dst, MaskReg& src, const MaskReg& mask)
{
    tape::apply({__func__, "move"}, dst, mask, src);
}
inline void NPUSIM_NAMED(Move, MaskMov)(MaskReg& dst, MaskReg& src) { dst = src; }
inline void NPUSIM_NAMED(Select, MaskSel)(MaskReg& dst, MaskReg& a, MaskReg& b, const MaskReg& mask)
{
    tape::select(__func__, dst, mask, a, b);
}
template <class T>
void NPUSIM_NAMED(Interleave, MaskInterleave)(MaskReg& lower, MaskReg& upper, MaskReg& a, MaskReg& b)
{
    tape::twice(__func__, "interleave", tape::RAW<sizeof(T)>, lower, upper, a, b);
}
template <class T>
void NPUSIM_NAMED(DeInterleave, MaskDeInterleave)(MaskReg& even, MaskReg& odd, MaskReg& a, MaskReg& b)
{
    tape::twice(__func__, "deinterleave", tape::RAW<sizeof(T)>, even, odd, a, b);
}
template <HighLowPart part = HighLowPart::LOWEST>
void NPUSIM_NAMED(Pack, MaskPack)(MaskReg& dst, MaskReg& src)
{
    dst.reg[0] = tape::emit({__func__, "pack", "uint8", int64_t(part)}, 0, src.reg[0]);
}
template <HighLowPart part = HighLowPart::LOWEST>
void NPUSIM_NAMED(UnPack, MaskUnPack)(MaskReg& dst, MaskReg& src)
{
    dst.reg[0] = tape::emit({__func__, "unpack", "uint8", int64_t(part)}, 0, src.reg[0]);
}

// Moves within and between registers.
template <class = DefaultType, MaskMergeMode = MaskMergeMode::MERGING, class U>
void NPUSIM_NAMED(Move, Copy)(U& dst, U& src, const MaskReg& mask)
{
    tape::select(__func__, dst, mask, src, dst);
}
template <class = DefaultType, class U>
void NPUSIM_NAMED(Move, Copy)(U& dst, U& src)
{
    dst = src;
}
template <class = DefaultType, GatherMaskMode counts = GatherMaskMode::NO_STORE_REG, class U>
void NPUSIM_NAMED(Squeeze, GatherMask)(U& dst, U& src, const MaskReg& mask)
{
    tape::apply({__func__, "squeeze", tape::TYPE<U>}, dst, mask, src);
    if constexpr (counts == GatherMaskMode::STORE_REG) {
        tape::Squeezed& kept = tape::squeezed();
        const tape::Value bytes = tape::emit({nullptr, "count", tape::TYPE<U>}, mask.reg[0]);
        kept = {tape::emit({nullptr, "accumulate", "uint32"}, 0, kept.total, bytes), kept.total, mask.reg[0]};
    }
}
template <class = DefaultType, class U>
void NPUSIM_NAMED(Unsqueeze, PrefixSum)(U& dst, const MaskReg& mask)
{
    dst.reg[0] = tape::emit({__func__, "unsqueeze", tape::TYPE<U>}, mask.reg[0]);
}

// Arithmetic.
template <class = DefaultType, class U>
void NPUSIM_NAMED(Add, AddCarryOut)(MaskReg& carry, U& dst, U& a, U& b, const MaskReg& mask)
{
    tape::with_carry(__func__, false, carry, dst, a, b, tape::constant(0), mask.reg[0]);
}
template <class = DefaultType, class U>
void NPUSIM_NAMED(Sub, SubCarryOut)(MaskReg& carry, U& dst, U& a, U& b, const MaskReg& mask)
{
    tape::with_carry(__func__, true, carry, dst, a, b, tape::Scalar<bool>(true).reg[0], mask.reg[0]);
}
template <class = DefaultType, class U>
void NPUSIM_NAMED(AddC, AddCarryOuts)(MaskReg& carry, U& dst, U& a, U& b, MaskReg& carryIn, const MaskReg& mask)
{
    tape::with_carry(__func__, false, carry, dst, a, b, carryIn.reg[0], mask.reg[0]);
}
template <class = DefaultType, class U>
void NPUSIM_NAMED(SubC, SubCarryOuts)(MaskReg& carry, U& dst, U& a, U& b, MaskReg& carryIn, const MaskReg& mask)
{
    tape::with_carry(__func__, true, carry, dst, a, b, carryIn.reg[0], mask.reg[0]);
}
template <class = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, class U>
void NPUSIM_NAMED(MulAddDst, Mula)(U& dst, U& a, U& b, const MaskReg& mask)
{
    tape::compute<mode>({__func__, "multiply_add", tape::TYPE<U>}, dst, mask, a, b, dst);
}
template <class = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, class U>
void NPUSIM_NAMED(MulDstAdd, FusedMulDstAdd)(U& dst, U& a, U& b, const MaskReg& mask)
{
    tape::compute<mode>({__func__, "multiply_add", tape::TYPE<U>}, dst, mask, dst, a, b);
}
template <class = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, class U>
void NPUSIM_NAMED(AbsSub, FusedAbsSub)(U& dst, U& a, U& b, const MaskReg& mask)
{
    tape::compute<mode>({__func__, "abs_sub", tape::TYPE<U>}, dst, mask, a, b);
}
template <class = DefaultType, class = DefaultType, RegLayout layout = RegLayout::ZERO,
          MaskMergeMode mode = MaskMergeMode::ZEROING, class S, class V>
void NPUSIM_NAMED(ExpSub, FusedExpSub)(S& dst, V& a, V& b, const MaskReg& mask)
{
    tape::compute<mode>({__func__, "exp_sub", tape::TYPE<S>, layout == RegLayout::ONE, tape::TYPE<V>}, dst, mask, a, b);
}
template <class = DefaultType, class = DefaultType, class U, RegLayout layout = RegLayout::ZERO, class S, class V>
void NPUSIM_NAMED(MulsCast, FusedMulsCast)(S& dst, V& src, U scalar, const MaskReg& mask)
{
    tape::apply({__func__, "mul_cast", tape::TYPE<S>, layout == RegLayout::ONE, tape::TYPE<V>}, dst, mask, src,
                tape::Scalar<typename V::ActualT>(scalar));
}
template <class = DefaultType, CMPMODE mode = CMPMODE::EQ, class U, class S>
void NPUSIM_NAMED(Compares, CompareScalar)(MaskReg& dst, U& src, S scalar, const MaskReg& mask)
{
    tape::apply({__func__, "compare", tape::TYPE<U>, int64_t(mode)}, dst, mask, src,
                tape::Scalar<typename U::ActualT>(scalar));
}
