// Tiling data that is declared by macros. Each class is a plain struct, with the bytes that the kernel reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

// The host of an operator project has these already; they tell Python the fields.
#ifndef NPUSIM_NOTE_STRUCT
#define NPUSIM_NOTE_STRUCT(Data, address)
#define REGISTER_TILING_DATA_CLASS(op, name)
#endif

namespace optiling {

template <class Data>
struct TilingFields {
    size_t GetDataSize() const { return sizeof(Data); }
    void SaveToBuffer(void* buffer, size_t capacity) const
    {
        NPUSIM_NOTE_STRUCT(Data, buffer);
        std::memcpy(buffer, static_cast<const Data*>(this), std::min(capacity, sizeof(Data)));
    }
};

}  // namespace optiling

// As in CANN, every struct starts and ends at a multiple of 8 B.
#define BEGIN_TILING_DATA_DEF(name) struct alignas(8) name : ::optiling::TilingFields<name> {
#define TILING_DATA_FIELD_DEF(type, name)               \
    type name{};                                        \
    void set_##name(type value) { this->name = value; } \
    type get_##name() const { return this->name; }
#define TILING_DATA_FIELD_DEF_ARR(type, count, name)                                \
    type name[count]{};                                                             \
    void set_##name(const type* values) { std::copy_n(values, count, this->name); } \
    type* get_##name() { return this->name; }
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) \
    alignas(8) type name{};                      \
    __extension__ alignas(8) char npusim_after_##name[0];
#define END_TILING_DATA_DEF \
    }                       \
    ;
