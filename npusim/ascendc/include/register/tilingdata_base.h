// Tiling data that is declared by macros. Each class is a plain struct, with the bytes that the kernel reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace optiling {

template <class Data>
struct TilingFields {
    size_t GetDataSize() const { return (sizeof(Data) + 7) / 8 * 8; }
    void SaveToBuffer(void* buffer, size_t capacity) const
    {
        std::memset(buffer, 0, std::min(capacity, GetDataSize()));
        std::memcpy(buffer, static_cast<const Data*>(this), std::min(capacity, sizeof(Data)));
    }
};

}  // namespace optiling

#define BEGIN_TILING_DATA_DEF(name) struct name : ::optiling::TilingFields<name> {
#define TILING_DATA_FIELD_DEF(type, name)               \
    type name{};                                        \
    void set_##name(type value) { this->name = value; } \
    type get_##name() const { return this->name; }
#define TILING_DATA_FIELD_DEF_ARR(type, count, name)                                \
    type name[count]{};                                                             \
    void set_##name(const type* values) { std::copy_n(values, count, this->name); } \
    type* get_##name() { return this->name; }
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) type name{};
#define END_TILING_DATA_DEF \
    }                       \
    ;
#define REGISTER_TILING_DATA_CLASS(op, name)
