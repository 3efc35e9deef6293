// Tiling data that is declared by macros. Each class is a plain struct, with the bytes that the kernel reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>

#include "securec.h"

// The host of an operator project has these already; they tell Python the fields.
#ifndef NPUSIM_NOTE_STRUCT
#define NPUSIM_NOTE_STRUCT(Data, address)
#define REGISTER_TILING_DATA_CLASS(op, name)
#endif

namespace optiling {

// In CANN this is the base of every class. As a base it would change their bytes, so they convert to it instead.
struct TilingDef {
    size_t GetDataSize() const { return size; }
    void SaveToBuffer(void* buffer, size_t capacity) const { save(data, buffer, capacity); }

    const void* data;
    size_t size;
    void (*save)(const void* data, void* buffer, size_t capacity);
};

template <class Data>
struct TilingFields {
    operator TilingDef&() const
    {
        static thread_local std::map<const void*, TilingDef> views;
        const auto save = [](const void* data, void* buffer, size_t capacity) {
            static_cast<const TilingFields*>(data)->SaveToBuffer(buffer, capacity);
        };
        return views[this] = {this, sizeof(Data), save};
    }
    size_t GetDataSize() const { return sizeof(Data); }
    void SaveToBuffer(void* buffer, size_t capacity) const
    {
        NPUSIM_NOTE_STRUCT(Data, buffer);
        std::memcpy(buffer, static_cast<const Data*>(this), std::min(capacity, sizeof(Data)));
    }
};

}  // namespace optiling

// As in CANN, the size is a multiple of 8 B, and so is the offset of a nested struct.
#define BEGIN_TILING_DATA_DEF(name) struct alignas(8) name : ::optiling::TilingFields<name> {
#define TILING_DATA_FIELD_DEF(type, name)               \
    type name{};                                        \
    void set_##name(type value) { this->name = value; } \
    type get_##name() const { return this->name; }
#define TILING_DATA_FIELD_DEF_ARR(type, count, name)                                \
    type name[count]{};                                                             \
    void set_##name(const type* values) { std::copy_n(values, count, this->name); } \
    type* get_##name() { return this->name; }
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) alignas(8) type name{};
#define END_TILING_DATA_DEF \
    }                       \
    ;
