// The types that declarations use for their parameters; signatures.py has their short names.
#ifndef NPUSIM_ARGUMENTS_H
#define NPUSIM_ARGUMENTS_H

#include "npusim/wire.h"

namespace AscendC {

template <class T>
class LocalTensor;
template <class T>
class GlobalTensor;

template <class T, class = void>
struct ElementOf {
    using type = T;
};
template <class T>
struct ElementOf<T, std::void_t<typename T::LiteType>> : ElementOf<typename T::LiteType> {};  // a TensorTrait
template <class T>
using PrimT = typename ElementOf<T>::type;

using TEventID = int8_t;
using TBufHandle = uint8_t*;

}  // namespace AscendC

namespace npusim {

// A scalar of a tensor's element type, which takes no part in deducing it.
template <class T>
using Prim = AscendC::PrimT<T>;

// A field that is wider on the 950.
template <class Older, class Newer>
using Wide = std::conditional_t<NPUSIM_ARCH == 3510, Newer, Older>;

// What a template's reference parameter refers to. Clang crashes on the address of a template's static constant.
template <const auto& value, int = (std::decay_t<decltype(value)>(value), 0)>
auto value_of(int)
{
    constexpr auto copy = value;
    return copy;
}
template <const auto& value>
const auto& value_of(long)
{
    return value;
}

// A number of lanes, or two words with a bit for each.
class Mask {
public:
    Mask(uint64_t lanes) : words_{lanes, 0}, is_bits_(false) {}
    template <class Word>
    Mask(const Word* words) : words_{uint64_t(words[0]), uint64_t(words[1])}, is_bits_(true)
    {
    }
    void npusim_put() const { is_bits_ ? put(words_) : put_argument(static_cast<int64_t>(words_[0])); }

private:
    uint64_t words_[2];
    bool is_bits_;
};

}  // namespace npusim

#endif
