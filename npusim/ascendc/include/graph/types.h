// The graph engine's element types, formats and statuses, which host code uses to describe tensors.
#ifndef NPUSIM_GRAPH_TYPES_H
#define NPUSIM_GRAPH_TYPES_H

#include "npusim/wire.h"
// The generated part needs the wire.
#include "npusim/generated/graph.types.h"

namespace ge {

using graphStatus = uint32_t;
using Status = uint32_t;
using char_t = char;
using float32_t = float;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649;
constexpr Status SUCCESS = 0, FAILED = 0xFFFFFFFF;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
constexpr int32_t kDataTypeSizeBitOffset = 1000;

// For a type that is narrower than a byte, this is its bits plus kDataTypeSizeBitOffset.
inline int GetSizeByDataType(DataType dtype) { return npusim::call<int>("npusim.ascendc.host.graph:size_of", dtype); }
inline int64_t GetSizeInBytes(int64_t count, DataType dtype)
{
    const int size = GetSizeByDataType(dtype);
    return size > kDataTypeSizeBitOffset ? (count * (size - kDataTypeSizeBitOffset) + 7) / 8 : count * size;
}
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }

class AscendString {
public:
    AscendString(const char* text = "") : text_(text ? text : "") {}
    const char* GetString() const { return text_.c_str(); }
    size_t GetLength() const { return text_.size(); }
    bool operator==(const AscendString& other) const { return text_ == other.text_; }
    bool operator<(const AscendString& other) const { return text_ < other.text_; }

private:
    std::string text_;
};

struct TypeUtils {
    static std::string DataTypeToSerialString(DataType dtype)
    {
        return npusim::call<std::string>("npusim.ascendc.host.graph:type_name", int(dtype));
    }
    static std::string FormatToSerialString(Format format)
    {
        return npusim::call<std::string>("npusim.ascendc.host.graph:format_name", GetPrimaryFormat(format));
    }
    static AscendString DataTypeToAscendString(DataType dtype) { return DataTypeToSerialString(dtype).c_str(); }
    static AscendString FormatToAscendString(Format format) { return FormatToSerialString(format).c_str(); }
    static bool GetDataTypeLength(DataType dtype, uint32_t& length)
    {
        const int size = GetSizeByDataType(dtype);
        return size > 0 && (length = size);
    }
};

}  // namespace ge

#endif
