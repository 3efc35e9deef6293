// The host's 16-bit floats.
#ifndef NPUSIM_OPDEV_FP16_T_H
#define NPUSIM_OPDEV_FP16_T_H

#include "npusim/numbers.h"

namespace op {

// It computes as a float.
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

}  // namespace op

#endif
