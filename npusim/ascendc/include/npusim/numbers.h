// The chip's element types.
#ifndef NPUSIM_NUMBERS_H
#define NPUSIM_NUMBERS_H

#include "npusim/wire.h"

using half = _Float16;

// A float with the low half of its bits rounded off, to the nearest and ties to even. It computes as a float.
struct bfloat16_t {
    bfloat16_t() = default;
    template <class T, class = decltype(static_cast<float>(std::declval<T>()))>
    constexpr bfloat16_t(const T& value) : bits(rounded(__builtin_bit_cast(uint32_t, static_cast<float>(value))))
    {
    }
    constexpr operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
    template <class T, std::enable_if_t<std::is_same_v<T, half>, int> = 0>
    constexpr explicit operator T() const
    {
        return static_cast<T>(operator float());
    }
    constexpr bfloat16_t& operator+=(float other) { return *this = *this + other; }
    constexpr bfloat16_t& operator-=(float other) { return *this = *this - other; }
    constexpr bfloat16_t& operator*=(float other) { return *this = *this * other; }
    constexpr bfloat16_t& operator/=(float other) { return *this = *this / other; }

    uint16_t bits;

private:
    static constexpr uint16_t rounded(uint32_t whole)
    {
        const bool is_nan = (whole & 0x7FFFFFFF) > 0x7F800000;
        return is_nan ? whole >> 16 | 0x40 : (whole + 0x7FFF + (whole >> 16 & 1)) >> 16;
    }
};

namespace npusim {

// An element of a byte or less. The scalar unit only moves these; Python converts them.
template <class Layout>
struct Narrow {
    using Format = Layout;
    Narrow() = default;
    template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_same_v<T, half>>>
    constexpr Narrow(T value)
        : bits(value == 0 && Format::has_zero
                   ? 0
                   : call<uint8_t>("npusim.ascendc.bridge.tensors:narrow_bits", Dtype<Narrow>(), double(value)))
    {
    }
    constexpr operator float() const
    {
        return bits == 0 && Format::has_zero
                   ? 0
                   : call<float>("npusim.ascendc.bridge.tensors:narrow_value", Dtype<Narrow>(), bits);
    }
    uint8_t bits;
};

// How many bits an element takes in a tensor.
template <class T>
constexpr int64_t BITS = 8 * sizeof(T);

}  // namespace npusim

#define NPUSIM_REAL(type, label)                   \
    template <>                                    \
    struct npusim::Dtype<type> {                   \
        static constexpr const char* name = label; \
        static constexpr bool is_real = true;      \
    }

#define NPUSIM_NARROW(type, label, width, zero)                   \
    namespace npusim {                                            \
    struct type##_format {                                        \
        static constexpr bool has_zero = zero;                    \
    };                                                            \
    template <>                                                   \
    inline constexpr int64_t BITS<Narrow<type##_format>> = width; \
    }                                                             \
    using type = npusim::Narrow<npusim::type##_format>;           \
    NPUSIM_REAL(type, label)

NPUSIM_REAL(half, "float16");
NPUSIM_REAL(bfloat16_t, "bfloat16");
NPUSIM_NARROW(int4x2_t, "int4", 4, true);
NPUSIM_NARROW(hifloat8_t, "hifloat8", 8, true);
NPUSIM_NARROW(float8_e4m3_t, "float8_e4m3fn", 8, true);
NPUSIM_NARROW(float8_e5m2_t, "float8_e5m2", 8, true);
NPUSIM_NARROW(float8_e8m0_t, "float8_e8m0fnu", 8, false);
NPUSIM_NARROW(float4_e2m1x2_t, "float4_e2m1", 4, true);
NPUSIM_NARROW(float4_e1m2x2_t, "float4_e1m2", 4, true);
NPUSIM_NARROW(mx_fp8_e4m3_t, "float8_e4m3fn", 8, true);
NPUSIM_NARROW(mx_fp8_e5m2_t, "float8_e5m2", 8, true);

namespace npusim {
// These are float8, but tell Mmad to use block scales.
template <class T>
constexpr bool IS_MX = std::is_same_v<T, mx_fp8_e4m3_t> || std::is_same_v<T, mx_fp8_e5m2_t>;
}  // namespace npusim

using fp8_e4m3fn_t = float8_e4m3_t;
using fp8_e5m2_t = float8_e5m2_t;
using fp8_e8m0_t = float8_e8m0_t;
using fp4x2_e2m1_t = float4_e2m1x2_t;
using fp4x2_e1m2_t = float4_e1m2x2_t;

namespace AscendC {
using int4b_t = ::int4x2_t;
using ::fp4x2_e1m2_t, ::fp4x2_e2m1_t, ::fp8_e4m3fn_t, ::fp8_e5m2_t, ::fp8_e8m0_t;
using ::mx_fp8_e4m3_t, ::mx_fp8_e5m2_t;

template <class T>
struct SizeOfBits : std::integral_constant<uint32_t, npusim::BITS<T>> {};
}  // namespace AscendC
using AscendC::int4b_t;

#endif
