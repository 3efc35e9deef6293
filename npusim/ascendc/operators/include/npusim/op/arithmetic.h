// The rounding helpers of util/math_util.h and op_kernel/math_util.h. A divisor of zero gives the dividend back.
#pragma once

#include <limits>
#include <type_traits>

namespace Ops::Base {

template <class T>
constexpr T FloorDiv(T value, T divisor)
{
    return divisor == 0 ? value : value / divisor;
}
template <class T>
constexpr T CeilDiv(T value, T divisor)
{
    return divisor == 0 ? value : value / divisor + (value % divisor != 0 && (value > 0) == (divisor > 0));
}
template <class T>
constexpr T CeilAlign(T value, T unit)
{
    return CeilDiv(value, unit) * unit;
}
template <class T>
constexpr T FloorAlign(T value, T unit)
{
    return unit == 0 ? 0 : value / unit * unit;
}
template <class T>
constexpr bool IsFloatEqual(T first, T second)
{
    return (first < second ? second - first : first - second) <= std::numeric_limits<T>::epsilon();
}

}  // namespace Ops::Base
