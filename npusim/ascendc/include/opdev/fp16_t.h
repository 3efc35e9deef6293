// The host's 16-bit floats.
#ifndef NPUSIM_OPDEV_FP16_T_H
#define NPUSIM_OPDEV_FP16_T_H

#include "npusim/numbers.h"

namespace op {

struct fp16_t {
    fp16_t() = default;
    template <class T, class = decltype(static_cast<float>(std::declval<T>()))>
    fp16_t(const T& value) : val(__builtin_bit_cast(uint16_t, static_cast<half>(static_cast<float>(value))))
    {
    }
    operator float() const { return __builtin_bit_cast(half, val); }
    template <class T, std::enable_if_t<std::is_same_v<T, half>, int> = 0>
    explicit operator T() const
    {
        return __builtin_bit_cast(half, val);
    }
    float toFloat() const { return *this; }
    fp16_t& operator+=(float other) { return *this = *this + other; }
    fp16_t& operator-=(float other) { return *this = *this - other; }
    fp16_t& operator*=(float other) { return *this = *this * other; }
    fp16_t& operator/=(float other) { return *this = *this / other; }

    uint16_t val = 0;
};

struct bfloat16 : bfloat16_t {
    using bfloat16_t::bfloat16_t;
};

// Two of one type give that type, so each step is rounded. Anything else computes as a float.
#define NPUSIM_ROUNDED(symbol)                                                                             \
    template <class T, class = std::enable_if_t<std::is_same_v<T, fp16_t> || std::is_same_v<T, bfloat16>>> \
    T operator symbol(const T& first, const T& second)                                                     \
    {                                                                                                      \
        return static_cast<float>(first) symbol static_cast<float>(second);                                \
    }
NPUSIM_ROUNDED(+)
NPUSIM_ROUNDED(-)
NPUSIM_ROUNDED(*)
NPUSIM_ROUNDED(/)
#undef NPUSIM_ROUNDED

}  // namespace op

#endif
