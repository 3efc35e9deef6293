// What CANN's build gives an operator's kernel: its tiling data and its tiling key.
#pragma once

#include "npusim/op/kernel_numbers.h"

namespace npusim::op {

template <class T>
void read_tiling(T& data, const void* address)
{
    const std::string bytes =
        call<std::string>("npusim.ascendc.operators.launches:read_tiling", uint64_t(address), sizeof(T));
    __builtin_memcpy(const_cast<std::remove_cv_t<T>*>(&data), bytes.data(), sizeof(T));
}

}  // namespace npusim::op

#undef REGISTER_TILING_DEFAULT
#undef REGISTER_TILING_FOR_TILINGKEY
#ifdef NPUSIM_OPERATOR_KERNEL
// operators/variants.py reads and replaces the names that start with npusim_, and finds the keys by the 0x4B4559.
#undef TILING_KEY_IS
#define TILING_KEY_IS(key) (TILING_KEY_VAR + 0 * 0x4B4559 == (key))
#define REGISTER_TILING_DEFAULT(...) \
    npusim_tiling_struct { "", __VA_ARGS__ }
#define REGISTER_TILING_FOR_TILINGKEY(condition, ...) \
    npusim_tiling_struct { condition, __VA_ARGS__ }
#define GET_TILING_DATA(name, address) GET_TILING_DATA_WITH_STRUCT(npusim_tiling_type, name, address)
#else
// The kernel is compiled without its project, as by a unit test. These hide the two below in its body.
using npusim_default_tiling = void;
using npusim_keyed_tiling = void;
#define REGISTER_TILING_DEFAULT(...) using npusim_default_tiling = __VA_ARGS__
#define REGISTER_TILING_FOR_TILINGKEY(...) using npusim_keyed_tiling = int
#define GET_TILING_DATA(name, address)                                                                   \
    static_assert(!std::is_void_v<npusim_default_tiling> && std::is_void_v<npusim_keyed_tiling>,         \
                  "outside load_op, GET_TILING_DATA needs REGISTER_TILING_DEFAULT and no other struct; " \
                  "use GET_TILING_DATA_WITH_STRUCT");                                                    \
    GET_TILING_DATA_WITH_STRUCT(npusim_default_tiling, name, address)
#endif

#define __tiling_data_ptr__
#define GET_TILING_DATA_WITH_STRUCT(Data, name, address) \
    Data name;                                           \
    ::npusim::op::read_tiling(name, address);
#define GET_TILING_DATA_MEMBER(Data, member, name, address) \
    GET_TILING_DATA_WITH_STRUCT(decltype(((Data*)0)->member), name, &((Data*)(address))->member)
#define GET_TILING_DATA_PTR_WITH_STRUCT(Data, name, address) Data* name = (Data*)(address);
#define COPY_TILING_WITH_STRUCT(Data, source, name)                                       \
    GET_TILING_DATA_WITH_STRUCT(Data, npusim_copy_of_##name, ::npusim::op::place(source)) \
    const Data* name = &npusim_copy_of_##name;
#define COPY_TILING_WITH_ARRAY(Element, count, source, name)                       \
    Element npusim_copy_of_##name[count];                                          \
    ::npusim::op::read_tiling(npusim_copy_of_##name, ::npusim::op::place(source)); \
    const Element(*name)[count] = &npusim_copy_of_##name;

namespace npusim::op {

// The manual passes a member, and libraries pass its address.
template <class T>
const void* place(const T& source)
{
    if constexpr (std::is_pointer_v<T>) {
        return source;
    } else {
        return &source;
    }
}

}  // namespace npusim::op
