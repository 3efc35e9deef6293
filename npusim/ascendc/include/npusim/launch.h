// What the rewritten text of a kernel and of a launch refers to; see toolchain/rewrite.py.
#ifndef NPUSIM_LAUNCH_H
#define NPUSIM_LAUNCH_H

#include <initializer_list>
#include <tuple>
#include <typeinfo>
#include <utility>

#include "npusim/wire.h"

namespace npusim {

// The device code of one source file, which its host object carries.
struct Unit {
    const char* begin;
    const char* end;
    int architecture;
};
void add_unit(const Unit* unit);

// What a core knows of itself without asking.
struct CoreFacts {
    int64_t block;
    int64_t blocks;
    int64_t sub_block;
    int64_t sub_blocks;
};
const CoreFacts& this_core();
[[noreturn]] void leave_core();
uint64_t on_chip_base();

// What the CPU twin gives its kernels; see tikicpulib.h.
struct Twin {
    bool has_key;
    uint64_t key;
    uint8_t* workspace;  // null but in ICPU_RUN_KF
};
Twin& twin();

// Each argument of a kernel starts at a multiple of this in its launch's bytes.
constexpr size_t ARGUMENT_ALIGNMENT = 64;
constexpr size_t argument_room(size_t size)
{
    return (size + ARGUMENT_ALIGNMENT - 1) / ARGUMENT_ALIGNMENT * ARGUMENT_ALIGNMENT;
}

// A parameter as Python reads it: "*" and the element type, a scalar's type, or "struct".
struct Parameter {
    const char* dtype;
    size_t size;
    bool is_pointer;
    void npusim_put() const
    {
        put_item(Tag::List);
        put(dtype), put(size), put(is_pointer);
        put_item(Tag::End);
    }
};
template <class T>
Parameter parameter_of()
{
    if constexpr (std::is_pointer_v<T>) {
        using Element = std::remove_pointer_t<T>;
        return {Dtype<std::conditional_t<std::is_class_v<Element> && !Dtype<Element>::is_real, void, Element>>::name,
                sizeof(T), true};
    } else if constexpr (std::is_enum_v<T>) {
        return parameter_of<std::underlying_type_t<T>>();
    } else {
        return {std::is_class_v<T> && !Dtype<T>::is_real ? "struct" : Dtype<T>::name, sizeof(T), false};
    }
}

// A kernel in a device image.
struct Entry {
    const std::type_info* identity;
    void (*run)(const char* arguments);
    void (*describe)();
};

template <auto function>
struct Caller;
template <class... Parameters, void (*function)(Parameters...)>
struct Caller<function> {
    template <size_t... index>
    static void unpack(const char* bytes, std::index_sequence<index...>)
    {
        const size_t rooms[] = {argument_room(sizeof(Parameters))..., 0};
        size_t starts[sizeof...(Parameters) + 1] = {};
        for (size_t at = 0; at < sizeof...(Parameters); ++at) {
            starts[at + 1] = starts[at] + rooms[at];
        }
        function(*reinterpret_cast<std::decay_t<Parameters>*>(const_cast<char*>(bytes) + starts[index])...);
    }
    static void run(const char* bytes) { unpack(bytes, std::index_sequence_for<Parameters...>()); }
    static void describe()
    {
        const Parameter all[] = {parameter_of<std::decay_t<Parameters>>()..., {}};
        call("npusim.ascendc.bridge.images:describe", span(all, sizeof...(Parameters)));
    }
};

template <class Kernel, auto function = &Kernel::run>
struct Listed {
    __attribute__((used, section("npusim_kernels"))) static inline Entry entry = {
        &typeid(Kernel), &Caller<function>::run, &Caller<function>::describe};
};

void stage_kernel(const Unit* unit, int number, const char* identity);
void stage_argument(const void* value, Parameter parameter);

// On the host, a kernel's body only notes its arguments. The launch that follows it sends them.
template <class Kernel, class... Arguments>
void stage(const Unit* unit, int number, const Arguments&... arguments)
{
    stage_kernel(unit, number, typeid(Kernel).name());
    (stage_argument(&arguments, parameter_of<Arguments>()), ...);
}

void launch_staged(int64_t blocks);
template <class... Ignored>
void launch(int64_t blocks, const Ignored&...)
{
    launch_staged(blocks);
}

// A launch's argument of type void*; see toolchain/rewrite.py.
struct AnyPointer {
    AnyPointer(void* given) : address(given) {}
    template <class T, class = std::enable_if_t<!std::is_convertible_v<T, void*>>>
    AnyPointer(const T&);  // for the branch that is not chosen
    template <class T>
    operator T*() const
    {
        return static_cast<T*>(address);
    }
    void* address;
};

// An argument of ACLRT_LAUNCH_KERNEL, whose caller does not see the kernel's parameters. A struct goes by pointer.
struct Loose {
    template <class T>
    Loose(const T& given)
    {
        if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T> || std::is_array_v<T>) {
            address = (void*)given;
        } else if constexpr (std::is_class_v<T> && !Dtype<T>::is_real) {
            address = const_cast<T*>(&given);
        } else {
            integer = static_cast<int64_t>(given);
            number = static_cast<double>(given);
        }
    }
    template <class T>
    T as() const
    {
        if constexpr (std::is_pointer_v<T>) {
            return static_cast<T>(address);
        } else if constexpr (std::is_floating_point_v<T> || Dtype<T>::is_real) {
            return static_cast<T>(number);
        } else if constexpr (std::is_class_v<T>) {
            return *static_cast<T*>(address);
        } else {
            return static_cast<T>(integer);
        }
    }
    void* address = nullptr;
    int64_t integer = 0;
    double number = 0;
};

template <size_t index, class... Parameters,
          class T = std::decay_t<std::tuple_element_t<index, std::tuple<Parameters...>>>>
std::conditional_t<std::is_class_v<T> && !Dtype<T>::is_real, T*, T> passed(void (*kernel)(Parameters...));
template <class Kernel, size_t index>
using Passed = decltype(passed<index>(Kernel()));

template <class... Parameters>
uint32_t launch_loosely(void (*kernel)(Parameters...), uint32_t blocks, std::initializer_list<Loose> arguments)
{
    if (arguments.size() != sizeof...(Parameters)) {
        call<bool>("npusim.ascendc.program:refuse_arguments", arguments.size(), sizeof...(Parameters));
    }
    [[maybe_unused]] const Loose* next = arguments.begin();
    struct InOrder {
        InOrder(void (*staged)(Parameters...), Parameters... values) { staged(values...); }
    } in_order{kernel, next++->template as<std::decay_t<Parameters>>()...};
    launch_staged(blocks);
    return 0;
}

// Makes a pointer into an on-chip buffer from a plain byte address, in a cast to a `__ubuf__` pointer.
struct OnChip {
    template <class T>
    OnChip(const T& given) : address((uint64_t)given)
    {
    }
    template <class T>
    operator T*() const
    {
        return reinterpret_cast<T*>(address >> 32 ? address : on_chip_base() + address);
    }
    uint64_t address;
};

}  // namespace npusim

#endif
