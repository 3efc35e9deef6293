// The helpers of util/shape_util.h, util/const_util.h and the infershape_*_util.h headers.
#pragma once

namespace Ops::Base {

inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{ge::UNKNOWN_DIM_NUM}; }
inline void SetUnknownRank(gert::Shape& shape) { shape = {ge::UNKNOWN_DIM_NUM}; }
inline bool IsUnknownShape(const gert::Shape& shape)
{
    const auto dims = shape.npusim_dims();
    return std::count(dims.begin(), dims.end(), ge::UNKNOWN_DIM);
}
inline void SetUnknownShape(int64_t rank, gert::Shape& shape)
{
    shape.npusim_assign(std::vector<int64_t>(rank, ge::UNKNOWN_DIM));
}

inline bool BroadcastShape(const gert::Shape* first, const gert::Shape* second, gert::Shape* result)
{
    auto longer = first->npusim_dims(), shorter = second->npusim_dims();
    if (longer.size() < shorter.size()) {
        longer.swap(shorter);
    }
    auto dim = longer.end() - shorter.size();
    for (const int64_t other : shorter) {
        if (*dim != other && *dim != 1 && other != 1) {
            return false;
        }
        *dim = *dim == 1 ? other : *dim;
        ++dim;
    }
    return result->npusim_assign(longer), true;
}
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs)
{
    gert::Shape* result = context->GetOutputShape(0);
    for (size_t at = 0; at < inputs; ++at) {
        if (!BroadcastShape(result, context->GetInputShape(at), result)) {
            return ge::GRAPH_FAILED;
        }
    }
    return ge::GRAPH_SUCCESS;
}
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context)
{
    return InferShape4Broadcast(context, 2);
}
inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context)
{
    for (size_t at = 0; at < context->GetComputeNodeOutputNum(); ++at) {
        *context->GetOutputShape(at) = *context->GetInputShape(0);
    }
    return ge::GRAPH_SUCCESS;
}

template <class Context>
bool GetConstIntToShape(Context* context, int64_t index, gert::Shape& values)
{
    const gert::Tensor* tensor = context->GetInputTensor(index);
    const ge::DataType dtype = tensor ? tensor->GetDataType() : ge::DT_UNDEFINED;
    const bool is_wide = dtype == ge::DT_INT64 || dtype == ge::DT_UINT64;
    if (!is_wide && dtype != ge::DT_INT32 && dtype != ge::DT_UINT32) {
        return false;
    }
    values.SetDimNum(0);
    for (int64_t at = 0; at < tensor->GetShapeSize(); ++at) {
        values.AppendDim(is_wide ? tensor->GetData<int64_t>()[at] : tensor->GetData<int32_t>()[at]);
    }
    return true;
}
template <class Context, class T>
bool GetConstInt(Context* context, int64_t index, T& value)
{
    gert::Shape values;
    return GetConstIntToShape(context, index, values) && (value = static_cast<T>(values[0]), true);
}

}  // namespace Ops::Base
