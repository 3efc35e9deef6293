// How C++ calls a Python function of npusim: `call<Result>("module:function|keywords", arguments...)`.
// Host code that another compiler builds includes this too, so it is plain C++17.
#ifndef NPUSIM_WIRE_H
#define NPUSIM_WIRE_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

// Device code calls a hook at every block, load and store. Code that only hands values to the runtime does without
// those, since the runtime looks at each value itself. Reads through device pointers are still trapped.
#ifdef __clang__
#define NPUSIM_UNWATCHED __attribute__((no_sanitize("coverage")))
#else
#define NPUSIM_UNWATCHED
#endif

namespace npusim {

// bridge/forms.py reads these. Those up to End are part of a call's form; the others stand for words of its record.
enum class Tag : uint8_t {
    None,
    Bool,
    Signed,
    Unsigned,
    Real,
    Enum,
    Dtype,
    Struct,
    List,
    End,
    SignedWord,
    UnsignedWord,
    Pointer,
    Object,
    Tensor,
    Bytes,
    Text,
    Callback,
    Updated,
    Keep,
    Result,
};

// A value in a reply. A field that Python does not have is not `given`.
struct Value {
    bool given;
    bool real;
    int64_t integer;
    double number;
};

void begin_call(const char* target);
void put_item(Tag tag, const char* name = nullptr, uint64_t bits = 0);
void put_word(Tag tag, uint64_t word, const char* name = nullptr);
void put_tensor(uint64_t handle, int64_t offset, const char* dtype, uint64_t kind_if_empty);
void put_blob(Tag tag, const void* data, size_t size);
uint64_t put_keep(bool changes_first);
void end_call(bool await_reply);
Value next_value();
std::string next_text();
void close_call();

// The kernel type is deduced from which of these two a kernel can reach.
void uses_cube();
void uses_vector();

// A Python object that a call returned. It lives until its core, or the program, ends.
struct Object {
    uint64_t handle = 0;
};

// The result of a call that Python makes on a copy of its first argument, which is a tensor.
struct Changed : Object {};

// A function that Python may call. It runs as the core that is then running, and reads its arguments with `get`.
struct Callback {
    void (*function)();
};

struct Bytes {
    const void* data;
    size_t size;
};

template <class T>
struct Span {
    T* data;
    size_t size;
};
template <class T>
Span<T> span(T* data, size_t size)
{
    return {data, size};
}

// Filled from what the function returns, after the result.
template <class T>
struct Out {
    T& target;
};
template <class T>
Out<std::remove_reference_t<T>> out(T&& target)
{
    return {target};
}

// Sent, and read back after the function has changed it in place.
template <class T>
struct InOut {
    T& target;
};
template <class T>
InOut<std::remove_reference_t<T>> in_out(T&& target)
{
    return {target};
}

// Names an element type. Any other type counts as the unsigned integer of its size.
template <class T>
struct Dtype {
    static constexpr const char* names[3][4] = {
        {"uint8", "uint16", "uint32", "uint64"}, {"int8", "int16", "int32", "int64"}, {"", "", "float32", "float64"}};
    static constexpr int kind = std::is_floating_point_v<T> ? 2 : std::is_signed_v<T>;
    static constexpr int width = sizeof(T) == 8 ? 3 : sizeof(T) == 4 ? 2 : sizeof(T) == 2;
    static constexpr const char* name = std::is_same_v<T, bool> ? "bool" : names[kind][width];
    static constexpr bool is_real = false;
};
template <class T>
struct Dtype<const T> : Dtype<T> {};
template <class T>
struct Dtype<volatile T> : Dtype<T> {};
template <class T>
struct Dtype<const volatile T> : Dtype<T> {};
template <>
struct Dtype<void> : Dtype<uint8_t> {};

template <class T>
struct IsSequence : std::false_type {};
template <class T>
struct IsSequence<std::vector<T>> : std::true_type {};
template <class T, size_t N>
struct IsSequence<std::array<T, N>> : std::true_type {};
template <class T, size_t N>
struct IsSequence<T[N]> : std::true_type {};

// An enumeration that was not declared travels as a number.
template <class T>
const char* npusim_enum_name(T)
{
    return nullptr;
}

// A class takes part through `npusim_put() const` and `npusim_get()`.
template <class T>
NPUSIM_UNWATCHED void put(const T& value);
template <class T>
NPUSIM_UNWATCHED void put(const Dtype<T>&)
{
    put_item(Tag::Dtype, Dtype<T>::name);
}
template <class T>
void put(const Span<T>& values)
{
    put_item(Tag::List);
    for (size_t at = 0; at < values.size; ++at) {
        put(values.data[at]);
    }
    put_item(Tag::End);
}
template <class T>
void put(const Out<T>&)
{
}
template <class T>
void put(const InOut<T>& both)
{
    put_item(Tag::Updated);
    put(both.target);
}

template <class T>
void put(const T& value)
{
    if constexpr (std::is_same_v<T, bool>) {
        put_item(Tag::Bool, nullptr, value);
    } else if constexpr (std::is_integral_v<T>) {
        put_item(std::is_signed_v<T> ? Tag::Signed : Tag::Unsigned, nullptr, static_cast<uint64_t>(value));
    } else if constexpr (std::is_enum_v<T>) {
        const char* const name = npusim_enum_name(value);
        put_item(name ? Tag::Enum : Tag::Signed, name, static_cast<uint64_t>(value));
    } else if constexpr (std::is_floating_point_v<T> || Dtype<T>::is_real) {
        double number = static_cast<double>(value);
        uint64_t bits;
        __builtin_memcpy(&bits, &number, sizeof bits);
        put_item(Tag::Real, nullptr, bits);
    } else if constexpr (std::is_null_pointer_v<T>) {
        put_item(Tag::None);
    } else if constexpr (std::is_same_v<T, std::string>) {
        put_blob(Tag::Text, value.data(), value.size());
    } else if constexpr (std::is_same_v<std::decay_t<const T>, const char*> || std::is_same_v<T, char*>) {
        const char* text = value;
        text ? put_blob(Tag::Text, text, std::strlen(text)) : put_item(Tag::None);
    } else if constexpr (std::is_pointer_v<T>) {
        put_word(Tag::Pointer, reinterpret_cast<uint64_t>(value), Dtype<std::remove_pointer_t<T>>::name);
    } else if constexpr (IsSequence<T>::value) {
        put(span(std::data(value), std::size(value)));
    } else if constexpr (std::is_same_v<T, Bytes>) {
        put_blob(Tag::Bytes, value.data, value.size);
    } else if constexpr (std::is_base_of_v<Object, T>) {
        put_word(Tag::Object, value.handle);
    } else if constexpr (std::is_same_v<T, Callback>) {
        put_item(Tag::Callback, nullptr, reinterpret_cast<uint64_t>(value.function));
    } else {
        value.npusim_put();
    }
}

// A plain integer argument often differs from call to call, so it is no part of the form.
template <class T>
NPUSIM_UNWATCHED void put_argument(const T& value)
{
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
        put_word(std::is_signed_v<T> ? Tag::SignedWord : Tag::UnsignedWord, static_cast<uint64_t>(value));
    } else {
        put(value);
    }
}

template <class T>
void get(T& value);
template <class T>
void get(Span<T>& values)
{
    const size_t count = static_cast<size_t>(next_value().integer);
    for (size_t at = 0; at < count; ++at) {
        T spare{};
        get(at < values.size ? values.data[at] : spare);
    }
}
template <class T>
void get(std::vector<T>& values)
{
    values.resize(static_cast<size_t>(next_value().integer));
    for (T& value : values) {
        get(value);
    }
}

template <class T>
void get(T& value)
{
    if constexpr (std::is_same_v<T, std::string>) {
        value = next_text();
    } else if constexpr (IsSequence<T>::value) {
        auto values = span(std::data(value), std::size(value));
        get(values);
    } else if constexpr (std::is_class_v<T> && !Dtype<T>::is_real) {
        value.npusim_get();
    } else if (const Value got = next_value(); got.given) {
        if constexpr (std::is_pointer_v<T>) {
            value = reinterpret_cast<T>(got.integer);
        } else if constexpr (std::is_enum_v<T>) {
            value = static_cast<T>(got.integer);
        } else {
            value = got.real ? static_cast<T>(got.number) : static_cast<T>(got.integer);
        }
    }
}

template <template <class> class Kind, class T>
struct IsKind : std::false_type {};
template <template <class> class Kind, class T>
struct IsKind<Kind, Kind<T>> : std::true_type {};

template <template <class> class Kind, class T>
void get_if(const T& argument)
{
    if constexpr (IsKind<Kind, T>::value) {
        get(argument.target);
    }
}

// A result that stays in Python needs no reply. Such a class has `npusim_keep(handle)`, or is an Object.
template <class T, class = void>
struct StaysInPython : std::is_base_of<Object, T> {};
template <class T>
struct StaysInPython<T, decltype(std::declval<T&>().npusim_keep(0))> : std::true_type {};

template <class Result = void, class... Arguments>
NPUSIM_UNWATCHED Result call(const char* target, const Arguments&... arguments)
{
    constexpr bool has_out = (IsKind<Out, Arguments>::value || ...);
    constexpr bool replies = has_out || (IsKind<InOut, Arguments>::value || ...);
    begin_call(target);
    (put_argument(arguments), ...);
    if constexpr (std::is_void_v<Result>) {
        if constexpr (has_out) {
            put_item(Tag::Result);
        }
        end_call(replies);
        if constexpr (replies) {
            (get_if<Out>(arguments), ...);
            (get_if<InOut>(arguments), ...);
        }
        close_call();
    } else if constexpr (StaysInPython<Result>::value) {
        static_assert(!replies, "a call that makes an object or a tensor has no other output");
        Result result;
        const uint64_t handle = put_keep(std::is_same_v<Result, Changed>);
        if constexpr (std::is_base_of_v<Object, Result>) {
            result.handle = handle;
        } else {
            result.npusim_keep(handle);
        }
        end_call(false);
        close_call();
        return result;
    } else {
        Result result{};
        put_item(Tag::Result);
        end_call(true);
        get(result);
        (get_if<Out>(arguments), ...);
        (get_if<InOut>(arguments), ...);
        close_call();
        return result;
    }
}

}  // namespace npusim

#endif
