// AscendC::Std, which is the standard library under another name, and the API's small helpers.
#ifndef NPUSIM_STANDARD_H
#define NPUSIM_STANDARD_H

#include <cmath>
#include <tuple>
#include <type_traits>
#include <utility>

#include "npusim/numbers.h"

namespace AscendC {
namespace Std {

using std::add_const, std::add_const_t, std::add_cv, std::add_cv_t, std::add_volatile, std::add_volatile_t;
using std::add_lvalue_reference, std::add_lvalue_reference_t, std::add_rvalue_reference, std::add_rvalue_reference_t;
using std::add_pointer, std::add_pointer_t, std::remove_pointer, std::remove_pointer_t;
using std::bool_constant, std::false_type, std::integral_constant, std::true_type;
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::void_t;
using std::conjunction, std::conjunction_v, std::disjunction, std::disjunction_v;
using std::decay, std::decay_t, std::declval, std::forward, std::move;
using std::forward_as_tuple, std::make_tuple, std::tie, std::get, std::tuple, std::tuple_element, std::tuple_size;
using std::index_sequence, std::integer_sequence, std::make_index_sequence, std::make_integer_sequence;
using std::is_array, std::is_array_v, std::is_base_of, std::is_base_of_v, std::is_class, std::is_class_v;
using std::is_const, std::is_const_v, std::is_convertible, std::is_convertible_v, std::is_enum, std::is_enum_v;
using std::is_integral, std::is_integral_v, std::is_pointer, std::is_pointer_v, std::is_reference, std::is_reference_v;
using std::is_same, std::is_same_v, std::is_signed, std::is_signed_v, std::is_unsigned, std::is_unsigned_v;
using std::is_void, std::is_void_v, std::tuple_element_t, std::tuple_size_v;
using std::remove_const, std::remove_const_t, std::remove_cv, std::remove_cv_t;
using std::remove_reference, std::remove_reference_t, std::remove_volatile, std::remove_volatile_t;

template <class T>
struct remove_cvref : remove_cv<remove_reference_t<T>> {};
template <class T>
using remove_cvref_t = typename remove_cvref<T>::type;

template <class T, class... Others>
struct is_one_of : bool_constant<(is_same_v<T, Others> || ...)> {};
template <class T, class... Others>
constexpr bool is_one_of_v = is_one_of<T, Others...>::value;

template <class T>
struct is_floating_point : is_one_of<remove_cv_t<T>, float, double, long double, half, bfloat16_t> {};
template <class T>
constexpr bool is_floating_point_v = is_floating_point<T>::value;

template <class T>
struct is_tuple : false_type {};
template <class... T>
struct is_tuple<tuple<T...>> : true_type {};
template <class T>
constexpr bool is_tuple_v = is_tuple<T>::value;

template <size_t value>
using Int = integral_constant<size_t, value>;

template <class T, class U>
constexpr T max(const T& first, const U& second)
{
    return first > second ? first : static_cast<T>(second);
}
template <class T, class U>
constexpr T min(const T& first, const U& second)
{
    return first < second ? first : static_cast<T>(second);
}
template <class T>
constexpr T abs(T value)
{
    return value < 0 ? -value : value;
}
template <class T>
T sqrt(T value)
{
    return static_cast<T>(std::sqrt(static_cast<double>(value)));
}
template <class T, class U>
constexpr auto ceil_division(T value, U divisor)
{
    return (value + divisor - 1) / divisor;
}
template <class T, class U>
constexpr auto ceil_div(T value, U divisor)
{
    return ceil_division(value, divisor);
}
template <class T, class U>
constexpr auto ceil_align(T value, U step)
{
    return ceil_division(value, step) * step;
}

}  // namespace Std

template <class T, class U>
struct IsSameType : std::is_same<T, U> {};
template <bool condition, class T, class U>
struct Conditional : std::conditional<condition, T, U> {};

template <class T, class... Supported>
constexpr bool SupportType()
{
    return (std::is_same_v<T, Supported> || ...);
}
template <class T, int... sizes>
constexpr bool SupportBytes()
{
    return ((sizeof(T) == sizes) || ...);
}

constexpr uint32_t DivCeil(uint32_t value, uint32_t divisor) { return (value + divisor - 1) / divisor; }
constexpr uint32_t ConstCeil(uint32_t value, uint32_t divisor) { return DivCeil(value, divisor); }
constexpr uint32_t Ceil(uint32_t value, uint32_t divisor) { return DivCeil(value, divisor); }
constexpr uint32_t AlignUp(uint32_t value, uint32_t step) { return DivCeil(value, step) * step; }
constexpr int32_t CeilDivision(int32_t value, int32_t divisor) { return divisor ? (value + divisor - 1) / divisor : 0; }

template <class From, class To>
constexpr To GetScalarBitcodeValue(From value)
{
    if constexpr (sizeof(From) == sizeof(To)) {
        return __builtin_bit_cast(To, value);
    } else {
        To bits{};
        __builtin_memcpy(&bits, &value, sizeof(From) < sizeof(To) ? sizeof(From) : sizeof(To));
        return bits;
    }
}
template <class T>
uint64_t GetScalarBitcodeValue(T value)
{
    return GetScalarBitcodeValue<T, uint64_t>(value);
}

template <class T>
constexpr float ToFloat(const T& value)
{
    return static_cast<float>(value);
}
constexpr bfloat16_t ToBfloat16(const float& value) { return value; }
constexpr bfloat16_t Cast(const float& value) { return value; }
template <class T, class U = float, std::enable_if_t<npusim::Dtype<T>::is_real, int> = 0>
constexpr U Cast(const T& value)
{
    return static_cast<float>(value);
}

}  // namespace AscendC

// The vendor's compiler offers this, to turn the bytes of a tiling into a constant.
template <class T>
constexpr T convert_from_bytes(const uint8_t* bytes)
{
    std::array<uint8_t, sizeof(T)> copy{};
    for (size_t at = 0; at < sizeof(T); ++at) {
        copy[at] = bytes[at];
    }
    return __builtin_bit_cast(T, copy);
}

#endif
