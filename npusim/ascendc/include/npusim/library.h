// The high-level calls that only rebind, count or unpack their arguments. All the others are generated.
#ifndef NPUSIM_LIBRARY_H
#define NPUSIM_LIBRARY_H

namespace AscendC {

// Scores need no preparing on these architectures, so `concat` becomes another handle of `src`.
template <typename T>
void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t)
{
    concat = src;
}

// A sorted pair takes 8 B.
template <typename T>
constexpr uint32_t GetSortLen(uint32_t count)
{
    return count * (8 / sizeof(T));
}
template <typename T>
constexpr uint32_t GetSortOffset(uint32_t offset)
{
    return GetSortLen<T>(offset);
}

// No softmax reads its tiling, so this takes all the rows in one round.
constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(const SoftMaxShapeInfo& shape, uint32_t, uint32_t statisticSize,
                                                 uint32_t, bool = false, bool = false, bool = false, bool = false)
{
    const uint32_t m = shape.srcM, k = shape.srcK, block = 32 / statisticSize;
    return {m, k, m * k, m, block, m * block, m, k, m * k, m, block, m * block, 1, 0, 0, 0};
}

struct BroadcastTiling {
    uint32_t rank = 0;
};
template <typename T, int constRank = -1, uint32_t* constDstShape = nullptr, uint32_t* constSrcShape = nullptr>
void GetBroadcastTilingInfo(uint32_t rank, const uint32_t*, const uint32_t*, bool, BroadcastTiling& tiling)
{
    tiling.rank = rank;
}
template <typename T, int constRank = -1, uint32_t* constDstShape = nullptr, uint32_t* constSrcShape = nullptr,
          bool constSrcInnerPad = false>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dstShape, const uint32_t* srcShape,
               const BroadcastTiling* tiling)
{
    npusim::uses_vector();
    npusim::call("npusim.api.adv.movement:broadcast|,,,", dst, src, npusim::span(dstShape, tiling->rank),
                 npusim::span(srcShape, tiling->rank));
}

struct TransDataConfig {
    DataFormat srcFormat;
    DataFormat dstFormat;
};
template <typename T, typename U>
struct TransDataParams {
    T srcLayout;
    U dstLayout;
};
template <const TransDataConfig& config, typename T, typename U, typename S, typename... Scratch>
void npusim_trans_data(const LocalTensor<T>& dst, const LocalTensor<T>& src, const TransDataParams<U, S>& params,
                       const Scratch&... scratch)
{
    const auto plain = std::get<config.srcFormat != DataFormat::NCDHW>(std::tie(params.srcLayout, params.dstLayout));
    const auto shape = std::apply([](auto... size) { return std::array{uint32_t(size)...}; }, plain.GetShape());
    static_assert(std::tuple_size_v<decltype(shape)> == 5, "one side of TransData is NCDHW");
    library::TransData(dst, src, config.srcFormat, config.dstFormat, shape.data(), scratch...);
}
template <const TransDataConfig& config, typename T, typename U, typename S>
void TransData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& scratch,
               const TransDataParams<U, S>& params)
{
    npusim_trans_data<config>(dst, src, params, scratch);
}
template <const TransDataConfig& config, typename T, typename U, typename S>
void TransData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const TransDataParams<U, S>& params)
{
    npusim_trans_data<config>(dst, src, params);
}

}  // namespace AscendC

#endif
