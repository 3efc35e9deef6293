// The fields of a tiling struct, found with clang's __builtin_dump_struct. operators/fields.py reads the list.
#ifndef NPUSIM_OP_FIELDS_H
#define NPUSIM_OP_FIELDS_H

namespace npusim::op {

template <class T, class = void>
struct IsComplete : std::false_type {};
template <class T>
struct IsComplete<T, std::enable_if_t<std::is_object_v<T> && sizeof(T)>> : std::true_type {};

class FieldFinder {
public:
    template <class T>
    static Json of()
    {
        static const Json found = [] {
            const std::vector<std::max_align_t> room(sizeof(T) / sizeof(std::max_align_t) + 1);
            FieldFinder finder(room.data(), sizeof(T));
            finder.visit("", "data", *reinterpret_cast<const T*>(room.data()), true);
            return Facts{{"name", finder.name_}, {"size", sizeof(T)}, {"entries", finder.entries_}};
        }();
        return found;
    }

    // The builtin calls these as it would call printf. A member that it cannot print comes by its address.
    void operator()(const char*) {}
    void operator()(const char* format, const char* text);
    void operator()(const char*, const char* indent, const char* base);
    void operator()(const char*, const char*, const char* type, const char* name) { open(type, name); }
    template <class T>
    void operator()(const char* format, const char*, const char* type, const char* name, const T& value)
    {
        if constexpr (!std::is_pointer_v<T>) {
            visit(type, name, value);
        } else if constexpr (IsComplete<std::remove_pointer_t<T>>::value) {
            if (std::strstr(format, "*%p")) {
                visit(type, name, *value);
            }
        }
    }
    template <class BitField>
    void operator()(const char*, const char*, const char*, const char*, size_t, BitField)
    {
    }

private:
    FieldFinder(const void* start, size_t size) : start_(static_cast<const char*>(start)), size_(size) {}

    template <class T>
    void visit(const char* type, const std::string& name, const T& value, bool is_whole = false)
    {
        using Element = std::remove_cv_t<std::remove_all_extents_t<T>>;
        if constexpr (std::is_enum_v<Element> || std::is_arithmetic_v<Element>) {
            using Number = typename std::conditional_t<std::is_enum_v<Element>, std::underlying_type<Element>,
                                                       std::remove_cv<Element>>::type;
            leaf(name, Dtype<Number>::name, &value, std::is_array_v<T> ? int64_t(sizeof(T) / sizeof(Element)) : -1);
        } else if constexpr (std::is_array_v<T>) {
            for (size_t at = 0; at < std::extent_v<T>; ++at) {
                visit(type, name + "[" + std::to_string(at) + "]", value[at]);
            }
        } else if constexpr (std::is_class_v<T> && std::is_trivially_destructible_v<T>) {
            const size_t depth = path_.size();
            is_whole ? (void)path_.emplace_back() : open(type, name);
            __builtin_dump_struct(&value, *this);
            path_.resize(depth);
        }
    }
    void open(const char* type, const std::string& name);
    void leaf(const std::string& name, const char* dtype, const void* address, int64_t count);

    const char* start_;
    size_t size_;
    std::string name_;
    std::vector<std::string> path_;  // each with its dot
    std::vector<Json> entries_;
};

// A struct of this type has been put at this address, which may lie in the tiling data.
void note_struct(const void* address, Json (*fields)());
template <class T>
void note_struct(const void* address)
{
    note_struct(address, FieldFinder::of<T>);
}
// The source of a memcpy that may be into the tiling data; operators/building.py puts this in.
void note_source(size_t size, Json (*fields)());
template <class T>
const void* noted(const T* source)
{
    return note_source(sizeof(T), FieldFinder::of<T>), source;
}
bool add_tiling_class(const char* owner, Json (*fields)());

}  // namespace npusim::op

// For register/tilingdata_base.h.
#define NPUSIM_NOTE_STRUCT(Data, address) ::npusim::op::note_struct<Data>(address)
#define REGISTER_TILING_DATA_CLASS(owner, Data) \
    static const bool NPUSIM_FRESH_NAME = ::npusim::op::add_tiling_class(#owner, ::npusim::op::FieldFinder::of<Data>);

#endif
