// The types of the parameters of the compiler's built-in copies, loads and arithmetic; see builtins/declaring.py.
#ifndef NPUSIM_BUILTINS_H
#define NPUSIM_BUILTINS_H

#include "npusim/wire.h"

namespace npusim::builtins {

enum Order_t { VALUE_INDEX, INDEX_VALUE, ONLY_VALUE, ONLY_INDEX };
enum ub_addr8_t { VA0, VA1, VA2, VA3, VA4, VA5, VA6, VA7 };
enum class addr_cal_mode_t { inc, dec };
constexpr addr_cal_mode_t inc = addr_cal_mode_t::inc;

inline uint64_t get_imm(uint64_t value) { return value; }
inline uint64_t sbitset0(uint64_t bits, int64_t at) { return bits & ~(1ULL << at); }
inline uint64_t sbitset1(uint64_t bits, int64_t at) { return bits | 1ULL << at; }

// Address spaces are erased, so the parameter says which buffer a pointer means.
template <AscendC::TPosition position>
struct Into {
    template <class T>
    Into(T* pointer) : dtype(Dtype<T>::name), address(uint64_t(pointer))
    {
    }
    Into(std::conditional_t<position == AscendC::TPosition::C2, uint64_t, std::nullptr_t> plain) : Into((void*)(plain))
    {
    }
    void npusim_put() const
    {
        put_item(Tag::List), put(position), put_item(Tag::Dtype, dtype);
        put_argument(position == AscendC::TPosition::VECCALC ? uint32_t(address) : address), put_item(Tag::End);
    }
    const char* dtype;
    uint64_t address;
};
using Gm = Into<AscendC::TPosition::GM>;
using Ub = Into<AscendC::TPosition::VECCALC>;
using L1 = Into<AscendC::TPosition::A1>;
using L0a = Into<AscendC::TPosition::A2>;
using L0b = Into<AscendC::TPosition::B2>;
using L0c = Into<AscendC::TPosition::CO1>;
using Bt = Into<AscendC::TPosition::C2>;
using Fb = Into<AscendC::TPosition::C2PIPE2GM>;

// An array of addresses in UB, which arrives as so many arguments.
template <int count>
struct Addresses {
    template <class T>
    Addresses(const T* given)
    {
        for (int at = 0; at < count; ++at) {
            all[at] = uint32_t(uint64_t(given[at]));
        }
    }
    void npusim_put() const
    {
        for (const uint32_t address : all) {
            put_argument(address);
        }
    }
    uint32_t all[count];
};

// A scalar of any type, or an enumerator.
struct Number {
    template <class T, class = std::enable_if_t<!std::is_pointer_v<T>>>
    Number(T given) : is_real(std::is_floating_point_v<T> || Dtype<T>::is_real)
    {
        if constexpr (std::is_floating_point_v<T> || Dtype<T>::is_real) {
            real = static_cast<double>(given);
        } else {
            integer = static_cast<int64_t>(given);
        }
    }
    void npusim_put() const { is_real ? put(real) : put_argument(integer); }
    bool is_real;
    double real = 0;
    int64_t integer = 0;
};

}  // namespace npusim::builtins

#include "npusim/generated/builtins.calls.h"

// So a program may still declare such a name for itself.
using namespace npusim::builtins;

#endif
